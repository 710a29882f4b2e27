"""Writes data that is in memory as JSON Lines, which the program reads like any file."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from ._errors import InputError

# A path, a datasets.Dataset, a data frame, an Arrow table, or rows: dicts, texts or conversations.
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


def rows_of(data: Any) -> Iterator[Any]:
    if hasattr(data, "features") and hasattr(data, "with_format"):
        features = (data.features or {}).items()
        classes = {column: feature.names for column, feature in features if hasattr(feature, "names")}
        for row in data.with_format(None):
            known = {column: row[column] for column in classes if row[column] is not None and row[column] >= 0}
            yield row | {column: classes[column][known[column]] if column in known else None for column in classes}
    elif hasattr(data, "notna"):  # pandas has NaN for a missing value
        yield from data.astype(object).where(data.notna(), None).pipe(pandas_rows)
    elif hasattr(data, "iter_rows"):
        yield from data.iter_rows(named=True)
    elif hasattr(data, "to_pylist"):
        yield from data.to_pylist()
    else:
        yield from data


def pandas_rows(table: Any) -> Any:
    return table.to_dict("records") if table.ndim == 2 else table.tolist()


def source_of(data: Data, file: Path, text_column: str) -> str:
    """What a job takes as a source. `file` is written unless `data` is one already."""
    if isinstance(data, str | os.PathLike):
        return os.fspath(data)
    if isinstance(data, Mapping) or not (isinstance(data, Iterable) or hasattr(data, "to_pylist")):
        raise InputError(
            f"{file.stem} is a {type(data).__name__}, and not rows",
            'give one split, as dataset["train"], a data frame, or a list of dicts',
        )
    with file.open("wb") as lines:
        for number, row in enumerate(rows_of(data)):
            try:
                lines.write(as_json({text_column: row} if isinstance(row, str) else row).encode() + b"\n")
            except (TypeError, ValueError) as error:
                raise InputError(
                    f"{file.stem}[{number}]: {error}", "leave that column out, or turn it into text"
                ) from None
    return str(file)
