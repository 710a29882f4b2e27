"""Writes data that is in memory as JSON Lines, which the program reads like any file."""

import json
import math
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from ._errors import InputError

# A path or a list of them, a datasets.Dataset, a data frame, an Arrow table, or rows: dicts, texts or conversations.
Data = str | os.PathLike[str] | Iterable[Any]


def plain(value: Any) -> Any:
    """What JSON has no form for: paths, arrays, NumPy's numbers and dates."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        return dict(value)
    for method in ("tolist", "isoformat"):
        if hasattr(value, method):
            return getattr(value, method)()
    raise TypeError(f"a value of type {type(value).__name__} cannot be written as JSON")


def as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, allow_nan=False, default=plain)


def name_of_class(feature: Any, value: Any) -> Any:
    """`datasets` numbers classes, with -1 for none."""
    if isinstance(value, list) and hasattr(feature, "feature"):
        return [name_of_class(feature.feature, each) for each in value]
    if value is None or not hasattr(feature, "names"):
        return value
    return feature.names[value] if value >= 0 else None


def rows_of(data: Any) -> Iterable[Any]:
    if hasattr(data, "features") and hasattr(data, "with_format"):
        features = data.features or {}
        return ({key: name_of_class(features.get(key), row[key]) for key in row} for row in data.with_format(None))
    if hasattr(data, "notna"):
        table = data.astype(object).where(data.notna(), None)
        data = table.to_dict("records") if table.ndim == 2 else table.tolist()
    elif hasattr(data, "iter_rows"):
        data = data.iter_rows(named=True)
    elif hasattr(data, "to_pylist"):
        data = data.to_pylist()
    rows: Iterable[Any] = data
    return rows


def without_nan(row: Any) -> Any:
    """In a table, NaN stands for a missing value."""
    if not isinstance(row, Mapping):
        return row
    return {key: None if isinstance(value, float) and math.isnan(value) else value for key, value in row.items()}


def are_files(data: Data) -> bool:
    if not isinstance(data, list | tuple) or not data:
        return False
    return all(isinstance(each, os.PathLike) or (isinstance(each, str) and names_a_file(each)) for each in data)


def names_a_file(text: str) -> bool:
    return "." in text and os.path.isfile(text)  # noqa: PTH113, since Path raises for a long text


def sources_of(data: Data, file: Path, text_column: str) -> list[str]:
    """What a job takes as sources. `file` is written unless `data` names some."""
    if isinstance(data, str | os.PathLike):
        return [os.fspath(data)]
    if are_files(data):
        return [os.fspath(each) for each in data]
    if isinstance(data, Mapping) or not (isinstance(data, Iterable) or hasattr(data, "to_pylist")):
        raise InputError(
            f"{file.stem} is a {type(data).__name__}, and not rows",
            'give one split, as dataset["train"], a data frame, or a list of dicts',
        )
    with file.open("wb") as lines:
        for number, row in enumerate(rows_of(data)):
            try:
                lines.write(as_json({text_column: row} if isinstance(row, str) else without_nan(row)).encode() + b"\n")
            except (TypeError, ValueError) as error:
                raise InputError(
                    f"{file.stem}[{number}]: {error}", "leave that column out, or turn it into text"
                ) from None
    return [str(file)]
