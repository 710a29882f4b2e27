"""Runs a part's commands against its deadline, and turns whatever goes wrong into a failed check."""

from __future__ import annotations

import argparse
import contextlib
import json
import os
import shlex
import shutil
import signal
import subprocess
import time
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .errors import CheckError, SkipError, refuse, require
from .report import Part, Report

ROOT = Path(__file__).resolve().parents[3]
JOBS = ROOT / "bench/gpu"
PEER_IS_ABSENT = 3  # the exit status of `peer`


def commit() -> str:
    """Of this checkout, or the one that the bundle was made from."""
    if (ROOT / "COMMIT").exists():
        return (ROOT / "COMMIT").read_text().strip()
    with contextlib.suppress(OSError, subprocess.CalledProcessError):
        describe = ["git", "-C", str(ROOT), "describe", "--always", "--dirty"]
        return subprocess.check_output(describe, text=True, stderr=subprocess.DEVNULL).strip()
    return "unknown"


def library_path(python: str) -> str:
    """The bundle's libraries, the user's, and then those that PyTorch installs, which may be a machine's only cuDNN."""
    try:
        found = subprocess.run(
            [python, "-c", "import nvidia; print(*nvidia.__path__, sep='\\n')"],
            capture_output=True,
            text=True,
            check=False,
        )
    except OSError as error:
        refuse(f"--python {python} does not run: {error.strerror}", "name an interpreter")
    of_pytorch = [
        str(folder) for package in found.stdout.splitlines() for folder in sorted(Path(package).glob("*/lib"))
    ]
    return ":".join(filter(None, [str(ROOT / "libraries"), os.environ.get("LD_LIBRARY_PATH"), *of_pytorch]))


def json_lines(text: str) -> list[Any]:
    """Libraries print among them, and a process that was ended may have written half of its last."""
    return [json.loads(line) for line in text.split("\n")[:-1] if line.startswith("{")]


@dataclass
class Ended:
    status: int | None  # None if it was ended from here
    is_late: bool
    out: str
    err: str

    def facts(self) -> dict[str, Any]:
        return {key: value for line in json_lines(self.out) for key, value in line.items()}

    def require_success(self) -> Ended:
        running = self.facts().get("running") if self.status != 0 else None
        where = f", in {running}" if running else ""
        require(not self.is_late, f"out of time{where}")
        lines = self.err.strip().splitlines() or self.out.strip().splitlines() or ["it printed nothing"]
        reason = next((line for line in lines if line.startswith("error")), lines[-1])
        require(not self.status, f"exit status {self.status}{where}: {reason[:500]}")
        return self


class Runner:
    def __init__(self, arguments: argparse.Namespace, scratch: Path, report: Report) -> None:
        self.programs: Path = (arguments.build or ROOT / "build/release").resolve() / "bin"
        if not (self.programs / "trireme").exists():
            refuse(f"there is no {self.programs / 'trireme'}", "run scripts/build, or bring a bundle")
        self.tiny: bool = arguments.tiny
        self.report = report
        self.work = scratch / "work"  # emptied after each part
        self.name = ""
        self.deadline = time.monotonic() + 60
        self._scratch = scratch
        self._python: str = arguments.python
        self._overrides: list[str] = arguments.overrides
        self._variables = {
            "LD_LIBRARY_PATH": library_path(self._python),
            "TRIREME_CACHE": str(scratch / "cache"),
            "NO_COLOR": "1",
        }
        report.heading.update(commit=commit(), budget_seconds=arguments.budget, tiny=self.tiny)
        report.heading.update(overrides=self._overrides)

    @property
    def facts(self) -> dict[str, Any]:
        """Of the present part."""
        return self.report.parts[self.name].facts

    def facts_of(self, part: str) -> dict[str, Any]:
        return self.report.parts.get(part, Part()).facts

    def run_part(self, name: str, body: Callable[[Runner], None], deadline: float) -> None:
        started = time.monotonic()
        self.name, self.deadline = name, deadline
        part = self.report.parts[name] = Part()
        self.report.log_of(name).write_text("")
        self.report.save()
        self.work.mkdir()
        try:
            with self.check("it runs to its end", is_said_if_ok=False):
                body(self)
            statuses = {check["status"] for check in part.checks}
            part.status = next((status for status in ("failed", "ok") if status in statuses), "skipped")
        finally:
            part.seconds = round(time.monotonic() - started, 1)
            self.log(json.dumps(part.facts))
            self.report.save()
            shutil.rmtree(self.work, ignore_errors=True)

    @contextlib.contextmanager
    def check(self, claim: str, is_said_if_ok: bool = True) -> Iterator[None]:
        """Records whether the block runs through. Its exceptions end here."""
        status, reason = "ok", ""
        try:
            yield
        except SkipError as absence:
            status, reason = "skipped", str(absence)
        except Exception as error:
            status, reason = "failed", str(error) if isinstance(error, CheckError) else repr(error)
            self.log(traceback.format_exc())
        if status != "ok" or is_said_if_ok:
            self.report.parts[self.name].checks.append({"claim": claim, "status": status, "reason": reason})
            self.say("FAILED" if status == "failed" else status, f"{claim}: {reason}" if reason else claim)
            self.report.save()

    def say(self, status: str, text: str) -> None:
        self.report.say(status, self.name, text)

    def log(self, text: str) -> None:
        most = 200_000  # characters from each end, so that the archive stays small
        if self.name:
            with self.report.log_of(self.name).open("a") as log:
                print(text if len(text) < 2 * most else f"{text[:most]}\n[...]\n{text[-most:]}", file=log)

    def run(
        self, command: Sequence[object], variables: Mapping[str, str], is_done: Callable[[], bool] = lambda: False
    ) -> Ended:
        """Ends the command and all that it has started at the deadline, or once `is_done`."""
        words = [str(word) for word in command]
        self.log(f"$ {shlex.join(words)}")
        require(time.monotonic() < self.deadline, "out of time")
        out, err = self._scratch / "out", self._scratch / "err"
        with out.open("w") as to_out, err.open("w") as to_err:
            process = subprocess.Popen(
                words,
                env={**os.environ, **variables},
                stdin=subprocess.DEVNULL,
                stdout=to_out,
                stderr=to_err,
                start_new_session=True,
            )
        try:
            while (status := process.poll()) is None and time.monotonic() < self.deadline and not is_done():
                time.sleep(0.02)
        finally:
            if process.returncode is None:
                os.killpg(process.pid, signal.SIGKILL)
            # A process that is stuck in the driver may never go.
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(timeout=5)
            texts = out.read_text(errors="replace"), err.read_text(errors="replace")
            self.log("".join(texts))
        return Ended(status, status is None and not is_done(), *texts)

    def probe(self, *arguments: str, under: Sequence[str] = ()) -> Ended:
        return self.run([*under, self.programs / "trireme-gpu-probe", *arguments], self._variables)

    def trireme(self, *arguments: object) -> Ended:
        return self.run([self.programs / "trireme", *arguments], self._variables)

    def peer(self, *arguments: object) -> Ended:
        ended = self.run([self._python, "-B", "-m", "gpu_check.peer", *arguments], {"HF_HUB_OFFLINE": "1"})
        if ended.status == PEER_IS_ABSENT:
            raise SkipError(ended.err.strip().splitlines()[-1])
        return ended

    def start_training(
        self,
        job: str,
        run: str,
        *arguments: object,
        variables: Mapping[str, str] | None = None,
        updates: int | None = None,
    ) -> Ended:
        """Trains bench/gpu/JOB.yaml on rows.jsonl, into the folder `run`. After `updates`, it is ended unsaved.

        The short self-test is skipped unless `variables` are given, since its failure would hide all the rest.
        """
        command = [self.programs / "trireme", "train", JOBS / f"{job}.yaml", f"data.train={self.work / 'rows.jsonl'}"]
        command += [f"output={self.work / run}", "train.device=cuda", *arguments, *self._overrides]
        ended = self.run(
            command,
            {**self._variables, **({"TRIREME_SELF_TEST": "skip"} if variables is None else variables)},
            lambda: updates is not None and len(self.steps(run)) >= updates,
        )
        for name in ("job.yaml", "metrics.jsonl", "status.json"):
            with contextlib.suppress(OSError):
                self.log((self.work / run / name).read_text())
        return ended

    def train(self, job: str, run: str, *arguments: object, **options: Any) -> list[dict[str, Any]]:
        """The same, which must succeed. Returns the updates' metrics."""
        self.start_training(job, run, *arguments, **options).require_success()
        return self.steps(run)

    def steps(self, run: str) -> list[dict[str, Any]]:
        metrics = self.work / run / "metrics.jsonl"
        return [line for line in json_lines(metrics.read_text() if metrics.exists() else "") if line["event"] == "step"]
