"""The program's commands as functions. `options` are a command's flags, as `ranks=2` for --ranks=2."""

import json
import os
from pathlib import Path
from typing import Any, overload

from ._call import Call, Keys
from ._rows import Data
from ._run import Run

Location = str | os.PathLike[str]
Job = Location | Keys


def on_job(
    command: str,
    job: Job,
    overrides: Keys | None,
    data: Data | None,
    eval_data: Data | None,
    quiet: bool,
    options: Keys,
) -> dict[str, Any]:
    with Call(command) as call:
        if isinstance(job, str | os.PathLike):
            call.add(job)
        else:  # as overrides, so that its paths start from the current folder
            (call.folder / "job.json").write_text("{}")
            call.add(call.folder / "job.json")
            call.add_keys(job)
        call.add_keys(overrides)
        for key, name, rows in (("data.train", "data", data), ("data.eval", "eval_data", eval_data)):
            if rows is not None:
                call.add_keys({key: call.sources(name, rows)})
        call.add_flags(options)
        return dict(call.run(quiet)[-1])


def train(
    job: Job,
    overrides: Keys | None = None,
    *,
    data: Data | None = None,
    eval_data: Data | None = None,
    quiet: bool = False,
    **options: Any,
) -> Run:
    """Trains, or resumes. `job` is a file or a dict, and a scorer in it or in `overrides` may be a function."""
    return Run(on_job("train", job, overrides, data, eval_data, quiet, options)["output"])


def plan(
    job: Job, overrides: Keys | None = None, *, data: Data | None = None, quiet: bool = False, **options: Any
) -> dict[str, Any]:
    """The memory and traffic of a job that fits. Otherwise a DoesNotFitError has the plan, and what would fit."""
    return on_job("plan", job, overrides, data, None, quiet, options)


def evaluate(
    job: Job, overrides: Keys | None = None, *, data: Data | None = None, quiet: bool = False, **options: Any
) -> dict[str, Any]:
    """The loss and any score of the job's model, on `data` or the job's data.eval."""
    return on_job("eval", job, overrides, None, data, quiet, options)


@overload
def generate(
    model: Location, prompts: str, overrides: Keys | None = None, *, quiet: bool = False, **options: Any
) -> str: ...
@overload
def generate(
    model: Location, prompts: Data, overrides: Keys | None = None, *, quiet: bool = False, **options: Any
) -> list[dict[str, Any]]: ...
def generate(
    model: Location, prompts: Data, overrides: Keys | None = None, *, quiet: bool = False, **options: Any
) -> str | list[dict[str, Any]]:
    """The reply to one text; or, for rows or a Path, each row with its `response`, `finish` and any `score`."""
    with Call("generate") as call:
        call.add(model)
        call.add_keys(overrides)
        if isinstance(prompts, str):
            call.add_flags({"prompt": prompts})
        else:
            call.add_input("prompts", prompts, "prompt")
        call.add_flags(options)
        replies = call.run(quiet)
    return str(replies[0]["text"]) if isinstance(prompts, str) else replies


@overload
def embed(
    model: Location,
    data: Data,
    overrides: Keys | None = None,
    *,
    output: None = None,
    quiet: bool = False,
    **options: Any,
) -> list[list[float]]: ...
@overload
def embed(
    model: Location, data: Data, overrides: Keys | None = None, *, output: Location, quiet: bool = False, **options: Any
) -> Path: ...
def embed(
    model: Location,
    data: Data,
    overrides: Keys | None = None,
    *,
    output: Location | None = None,
    quiet: bool = False,
    **options: Any,
) -> list[list[float]] | Path:
    """A vector for each row, in order. With `output` they go to that file, with their ids, and not into memory."""
    with Call("embed") as call:
        file = Path(output or call.folder / "vectors.jsonl")
        call.add(model)
        call.add_keys(overrides)
        call.add_input("data", data)
        call.add_flags({"output": file} | options)
        call.run(quiet)
        return file if output else [json.loads(line)["embedding"] for line in file.read_bytes().splitlines()]


def export(source: Location, destination: Location, *, dtype: str | None = None, quiet: bool = False) -> Path:
    """Writes a run, a model or an adapter as a new folder, or as a file that ends in .gguf."""
    with Call("export") as call:
        call.add(source, destination, *([f"export.dtype={dtype}"] if dtype else []))
        call.run(quiet)
    return Path(destination)
