"""What the checks have found, kept on disk as they go."""

from __future__ import annotations

import contextlib
import json
import math
import os
import sys
import tarfile
import time
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from .errors import refuse


@dataclass
class Part:
    status: str = "unfinished"  # then ok, failed or skipped
    seconds: float = 0
    checks: list[dict[str, str]] = field(default_factory=list)
    facts: dict[str, Any] = field(default_factory=dict)


class Report:
    def __init__(self, out: Path, logs: Path) -> None:
        try:
            out.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            refuse(f"--out {out} cannot be made: {error.strerror}", "name a folder that you can write to")
        self.out = out
        self.logs = logs
        self.heading: dict[str, Any] = {"started": time.strftime("%FT%TZ", time.gmtime())}
        self.parts: dict[str, Part] = {}
        self.is_finished = False

    def log_of(self, part: str) -> Path:
        return self.logs / f"{part}.log"

    def has_passed(self) -> bool:
        """Not if everything was skipped."""
        return {part.status for part in self.parts.values()} - {"skipped"} == {"ok"}

    def say(self, status: str, part: str, text: str) -> str:
        """Prints a line of the summary, and returns it."""
        line = f"{status:<8}{part:<11} {text}"
        with contextlib.suppress(BrokenPipeError):  # the files matter more
            os.write(sys.stdout.fileno(), f"{line}\n".encode())
        return line

    def save(self) -> None:
        """Brings the files up to date."""

    def finish(self) -> None:
        self.is_finished = True
        self.save()


class TextFiles(Report):
    """summary.txt, and a log for each part."""

    def __init__(self, out: Path) -> None:
        super().__init__(out, logs=out)

    def say(self, status: str, part: str, text: str) -> str:
        line = super().say(status, part, text)
        with (self.out / "summary.txt").open("a") as summary:
            print(line, file=summary)
        return line


class Archive(Report):
    """results.json and logs.tar.gz, for a machine from which few files come back. Each is replaced whole."""

    def __init__(self, out: Path, scratch: Path) -> None:
        super().__init__(out, logs=scratch / "logs")
        self.logs.mkdir()

    def save(self) -> None:
        results = {
            **self.heading,
            "finished": self.is_finished,
            "passed": self.is_finished and self.has_passed(),
            "parts": {name: asdict(part) for name, part in self.parts.items()},
        }
        partial = self.out / ".partial"
        partial.write_text(json.dumps(without_non_finite(results), indent=1) + "\n")
        partial.replace(self.out / "results.json")
        with tarfile.open(partial, "w:gz") as archive:
            archive.add(self.logs, "logs")
        partial.replace(self.out / "logs.tar.gz")


def without_non_finite(value: Any) -> Any:
    """JSON has no NaN or infinity, so those become null."""
    if isinstance(value, dict):
        return {key: without_non_finite(item) for key, item in value.items()}
    if isinstance(value, list):
        return [without_non_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
