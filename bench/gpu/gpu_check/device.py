"""The card itself: what it is, whether it computes rightly, and NCCL on it."""

from __future__ import annotations

import os
import shutil

from .errors import SkipError, refuse, require
from .runner import Runner


def require_gpu(runner: Runner) -> None:
    ended = runner.trireme("doctor", "--json", runner.report.out)
    found = {check["name"]: check["finding"] for check in ended.facts().get("checks", [])}
    if not found:
        refuse(f"trireme does not run here: {ended.err.strip()}", "build it on a system no newer than this")
    if ended.facts()["gpus"] == 0:
        refuse(f"GPU: {found['GPU']}", "run `trireme doctor`, which says what to do")
    runner.report.heading["gpus"] = ended.facts()["gpus"]
    runner.report.say("", "", "; ".join([runner.report.heading["started"], found["GPU"], found["GPU libraries"]]))


def card(runner: Runner) -> None:
    with runner.check("the card opens, copies and multiplies"):
        ended = runner.probe("card", *(["tiny"] if runner.tiny else []))
        facts = runner.facts
        facts.update(ended.facts())
        ended.require_success()
        runner.say("card", f"{facts['name']}; driver {facts['driver']}; {facts['libraries']}")
        copy, matmul = facts["copy_bytes_per_second"] / 1e12, facts["bf16_flops"] / 1e12
        runner.say("speed", f"a copy moves {copy:.2f} TB/s, and a bf16 matmul runs at {matmul:.0f} TFLOP/s")


def self_test(runner: Runner) -> None:
    with runner.check("every op and tiny model matches the reference"):
        ended = runner.probe("self-test", "attention_head_64" if runner.tiny else "full")
        runner.facts.update(ended.facts())
        failures = runner.facts.get("failures", [])
        require(not failures, f"{len(failures)} failed, first: {''.join(failures[:1])}")
        ended.require_success()


def nccl(runner: Runner) -> None:
    with runner.check("NCCL starts on one rank, and its collectives are exact"):
        ended = runner.probe("nccl")
        runner.facts.update(ended.facts())
        ended.require_success()


def sanitize(runner: Runner, tool: str) -> None:
    """Only memcheck also watches the libraries' kernels, since it is Trireme that hands them their buffers."""
    with runner.check("the self-test is clean"):
        folders = f"{os.environ.get('PATH', '')}:{os.environ.get('CUDA_HOME', '/usr/local/cuda')}/bin"
        sanitizer = shutil.which("compute-sanitizer", path=folders)
        if sanitizer is None:
            raise SkipError("compute-sanitizer is not on the PATH")
        # Trireme checks each call's status itself, and the libraries make calls that are meant to fail.
        under = [sanitizer, "--tool", tool, "--error-exitcode", "1", "--report-api-errors", "no"]
        if tool != "memcheck":
            under += ["--kernel-name", "kns=trireme"]
        ended = runner.probe("self-test", "full" if tool == "memcheck" else "short", under=under)
        runner.facts.update(ended.facts())
        runner.facts["sanitizer"] = [line for line in ended.out.splitlines() if line.startswith("=====")][:200]
        ended.require_success()
