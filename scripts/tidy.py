"""Runs clang-tidy on a build's files, skipping those that passed before with the same content.

A pass is recorded under a hash of the tool's version, its settings, the compiler's flags and every file included.
Paths are taken relative to the repository, so that all checkouts share the records.
"""

import argparse
import functools
import hashlib
import json
import re
import shlex
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CLANG_TIDY = "clang-tidy-14"


@dataclass(frozen=True)
class Unit:
    """A source file and the command that compiles it, less its output."""

    source: Path
    folder: Path
    command: list[str]


def read_units(build: Path) -> list[Unit]:
    units = []
    for entry in json.loads((build / "compile_commands.json").read_text()):
        command = shlex.split(entry["command"])
        output = command.index("-o")
        del command[output : output + 2]
        units.append(Unit(Path(entry["file"]).resolve(), Path(entry["directory"]), command))
    return units


@functools.cache
def digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


@functools.cache
def tool_identity() -> str:
    version = subprocess.check_output([CLANG_TIDY, "--version"], text=True)
    return re.sub(r"Host CPU:.*", "", version) + digest(Path(__file__))


def fingerprint(unit: Unit) -> str | None:
    """Returns None if the file does not get through the preprocessor."""
    rule = subprocess.run([*unit.command, "-M"], cwd=unit.folder, capture_output=True, text=True, check=False)
    if rule.returncode != 0:
        return None
    included = [unit.folder / name for name in shlex.split(rule.stdout.replace("\\\n", " "))[1:]]
    settings = [path for folder in unit.source.parents if (path := folder / ".clang-tidy").exists()]
    text = "\n".join([tool_identity(), *unit.command, *map(digest, settings + included)])
    return hashlib.sha256(text.replace(str(ROOT), "").encode()).hexdigest()


def check(unit: Unit, build: Path, cache: Path) -> bool:
    key = fingerprint(unit)
    if key and (cache / key).exists():
        return True
    start = time.monotonic()
    result = subprocess.run(
        [CLANG_TIDY, "--quiet", "-p", build, unit.source], capture_output=True, text=True, check=False
    )
    passed = result.returncode == 0
    print(
        f"{'ok' if passed else 'FAILED':6} {time.monotonic() - start:5.1f} s  {unit.source.relative_to(ROOT)}\n"
        + ("" if passed else result.stdout + result.stderr),
        end="",
        flush=True,
    )
    if passed and key:
        (cache / key).touch()
    return passed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, required=True, help="the folder of compile_commands.json")
    parser.add_argument("--cache", type=Path, required=True, help="where passes are recorded")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("files", type=Path, nargs="*", help="default: all that the build compiles")
    arguments = parser.parse_args()

    units = read_units(arguments.build)
    if wanted := {path.resolve() for path in arguments.files}:
        if unknown := wanted - {unit.source for unit in units}:
            parser.error(f"the build does not compile {min(unknown)}")
        units = [unit for unit in units if unit.source in wanted]

    arguments.cache.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(arguments.jobs) as pool:
        passed = sum(pool.map(lambda unit: check(unit, arguments.build, arguments.cache), units))
    print(f"{passed} of {len(units)} files passed")
    return 0 if passed == len(units) else 1


if __name__ == "__main__":
    sys.exit(main())
