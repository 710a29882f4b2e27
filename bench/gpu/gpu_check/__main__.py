"""Tests and times Trireme on this machine's GPUs, with no network.

  quick      one visit's worth, most valuable first, within one budget
  sanitize   the self-test under compute-sanitizer, within a budget of its own
  bundle     builds, and packs all that those need for a machine that cannot build

The first two write results.json and logs.tar.gz in --out as they go, and go on after a failure.

Or name parts, or none for the first nine. Each has the whole budget, writes PART.log and adds to summary.txt:
  self-test training ranks memcheck racecheck synccheck bench-0.5b bench-1.5b bench-7b
  card main-job resume short-0.5b short-0.5b-without-cudnn short-7b pytorch nccl objectives
  bench-KIND short-KIND, where KIND is gated-delta, experts, gemma4 or gpt-oss

KEY=VALUE changes every job. The exit status is 1 if a check failed.
"""

from __future__ import annotations

import argparse
import signal
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from . import device, objectives, speed, training
from .bundle import make_bundle
from .errors import refuse
from .report import Archive, Report, TextFiles
from .runner import ROOT, Runner

PARTS: dict[str, Callable[[Runner], None]] = {
    "self-test": device.self_test,
    "training": training.against_the_cpu,
    "ranks": training.on_several_gpus,
    **{tool: partial(device.sanitize, tool=tool) for tool in ("memcheck", "racecheck", "synccheck")},
    **{f"bench-{size}": partial(speed.benchmark, size=size) for size in speed.LLMQ_TOKENS_PER_SECOND},
    "card": device.card,
    "main-job": training.main_job,
    "resume": training.resume,
    "short-0.5b": partial(speed.short_small_run, with_cudnn=True),
    "short-0.5b-without-cudnn": partial(speed.short_small_run, with_cudnn=False),
    "short-7b": speed.short_large_run,
    "pytorch": speed.beside_pytorch,
    "nccl": device.nccl,
    "objectives": objectives.objectives,
    **{f"bench-{job}": partial(speed.run_other_kind, job=job, short=False) for job in speed.OTHER_KINDS},
    **{f"short-{job}": partial(speed.run_other_kind, job=job, short=True) for job in speed.OTHER_KINDS},
}
DEFAULT_PARTS = list(PARTS)[:9]

# Each part's share of the budget. See `run_within_budget` for when it may take more.
MODES = {
    "quick": {
        "card": 20,
        "self-test": 95,
        "main-job": 95,
        "resume": 30,
        "short-0.5b": 35,
        "short-0.5b-without-cudnn": 35,
        "short-7b": 60,
        "pytorch": 85,
        "nccl": 15,
        "objectives": 30,
        **{f"short-{job}": 20 for job in speed.OTHER_KINDS},
    },
    "sanitize": {"memcheck": 2, "racecheck": 2, "synccheck": 1},
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "scripts/gpu-check", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("words", nargs="*", metavar="quick | sanitize | bundle | PART | KEY=VALUE")
    parser.add_argument("--out", type=Path, metavar="FOLDER", help="runs/gpu-check, or for bundle the build's")
    parser.add_argument("--build", type=Path, metavar="FOLDER", help="a finished build; build/release by default")
    parser.add_argument("--budget", type=float, default=540, metavar="SECONDS", help="540 by default")
    parser.add_argument("--python", default=sys.executable, help="the Python that has PyTorch and Transformers")
    parser.add_argument("--tiny", action="store_true", help="shrinks what quick runs, to try the script itself")
    arguments = parser.parse_intermixed_args()
    arguments.overrides = [word for word in arguments.words if "=" in word]
    arguments.names = [word for word in arguments.words if "=" not in word] or DEFAULT_PARTS
    for name in arguments.names:
        if name in (*MODES, "bundle") and len(arguments.names) > 1:
            refuse(f"{name} cannot go with other parts", "run it by itself")
        if name not in (*MODES, "bundle", *PARTS):
            refuse(f"there is no part '{name}'", f"name quick, sanitize or bundle, or some of: {' '.join(PARTS)}")
    return arguments


def run_within_budget(runner: Runner, shares: dict[str, int], started: float, budget: float) -> None:
    """A part has what those before it have left, and twice its share if that leaves the later ones half of theirs."""
    end = started + 0.98 * budget  # the rest is for writing the files
    seconds = {name: (end - started) * share / sum(shares.values()) for name, share in shares.items()}
    for name in shares:
        own = seconds.pop(name)
        later = sum(seconds.values())
        deadline = min(max(end - later, time.monotonic() + 2 * own), end - later / 2)
        runner.run_part(name, PARTS[name], deadline)


def main() -> int:
    started = time.monotonic()
    arguments = parse_arguments()
    if arguments.names == ["bundle"]:
        make_bundle(arguments.build, arguments.out)
        return 0

    # Like Ctrl-C, so that the running job is ended and the files are written.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    out = arguments.out or ROOT / "runs/gpu-check"
    shares = MODES.get(arguments.names[0])
    with tempfile.TemporaryDirectory(prefix="trireme-gpu-check-") as scratch:
        report: Report = Archive(out, Path(scratch)) if shares else TextFiles(out)
        runner = Runner(arguments, Path(scratch), report)
        if shares:
            run_within_budget(runner, shares, started, arguments.budget)
        else:
            device.require_gpu(runner)
            for name in arguments.names:
                runner.run_part(name, PARTS[name], deadline=time.monotonic() + arguments.budget)
        report.finish()
    return 0 if report.has_passed() else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
