#!/usr/bin/env python3
"""Trains tiny models in seeded random layouts, and holds each run against one process and against its plan."""

import argparse
import json
import random
import shutil
import subprocess
import sys
import tempfile
from dataclasses import astuple, dataclass
from pathlib import Path

from tiny_job import LONGEST_SAMPLE, MODELS, Difference, Model, compare, write_job

TIME_LIMIT = "300s"


@dataclass(frozen=True)
class Layout:
    ranks: int
    tensor: int = 1
    pipeline: int = 1
    interleave: int = 1
    zero: int = 0
    shard_group: int | str = "auto"
    offload: str = "none"
    recompute: str = "none"
    microbatch_tokens: int | str = "auto"

    def arguments(self) -> list[str]:
        keys = ("tensor", "pipeline", "interleave", "zero", "shard_group", "offload", "recompute")
        overrides = [f"parallel.{key}={getattr(self, key)}" for key in keys]
        return [*overrides, f"train.microbatch_tokens={self.microbatch_tokens}", f"--ranks={self.ranks}"]


ALWAYS = (
    (MODELS[0], Layout(16, tensor=8, pipeline=2)),
    (MODELS[1], Layout(32, zero=3, offload="all", recompute="full")),
)


def divisors(number: int) -> list[int]:
    return [each for each in range(1, number + 1) if number % each == 0]


def random_case(rng: random.Random, most_ranks: int) -> tuple[Model, Layout]:
    model = rng.choice(MODELS)
    while True:
        tensor, pipeline, data = rng.choice(divisors(model.kv_heads)), rng.randint(1, 4), rng.randint(1, 8)
        if tensor * pipeline * data <= most_ranks:
            break
    zero = rng.randint(0, 3)
    return model, Layout(
        ranks=tensor * pipeline * data,
        tensor=tensor,
        pipeline=pipeline,
        interleave=rng.randint(1, min(3, model.blocks // pipeline)) if pipeline > 1 else 1,
        zero=zero,
        shard_group=rng.choice([data, *divisors(data)]) if zero > 0 else "auto",
        offload=rng.choice(["none", "optimizer", "all"]),
        recompute=rng.choice(["none", "selective", "full"]),
        microbatch_tokens="auto" if rng.random() < 0.25 else rng.randint(LONGEST_SAMPLE, 4 * LONGEST_SAMPLE),
    )


def arena_bytes(program: Path, *arguments: str | Path) -> list[int]:
    """Runs `plan` or `train`; both give each rank's arena."""
    # Python's own time-out would use SIGKILL, and so lose what the program says as it stops.
    command = ["timeout", "--foreground", TIME_LIMIT, program, *arguments, "--json"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        raise ValueError(f"`{arguments[0]}` exited with {result.returncode}:\n{result.stderr}")
    return [rank["arena_bytes"] for rank in json.loads(result.stdout)["ranks"]]


def check(program: Path, job: Path, layout: Layout) -> Difference:
    run = job.parent / "layout"
    shutil.rmtree(run, ignore_errors=True)
    planned = arena_bytes(program, "plan", job, *layout.arguments())
    real = arena_bytes(program, "train", job, f"output={run}", *layout.arguments())
    if planned != real or len(real) != layout.ranks:
        raise ValueError(f"the plan's arenas are {planned}, but the run's {real}")
    difference = compare(run, job.parent / "run")
    if not difference.is_tolerable():
        raise ValueError(f"it differs from one process: {difference}")
    return difference


def sweep(program: Path, cases: list[tuple[Model, Layout]], folder: Path) -> bool:
    jobs = {model: write_job(folder / model.name, model) for model in MODELS}
    for job in jobs.values():
        arena_bytes(program, "train", job)

    passed: list[Difference] = []
    for model, layout in cases:
        print(model.name, *layout.arguments(), flush=True)
        try:
            passed.append(check(program, jobs[model], layout))
            print(f"  ok: {passed[-1]}")
        except ValueError as failure:
            print(f"  FAILED: {failure}")
    if passed:
        print("worst:", Difference(*map(max, zip(*map(astuple, passed), strict=True))))
    print(f"{len(passed)} passed, {len(cases) - len(passed)} failed")
    return len(passed) == len(cases)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("--program", type=Path, required=True, help="the trireme to test")
    parser.add_argument("--seed", type=int, default=1, help="the same seed gives the same layouts")
    parser.add_argument("--count", type=int, default=60, help="random layouts, beside the two that always run")
    parser.add_argument("--most-ranks", type=int, default=16, help="in a random layout")
    options = parser.parse_args()
    if options.most_ranks < 1:
        parser.error("--most-ranks must be at least 1")

    rng = random.Random(options.seed)
    cases = [*ALWAYS, *(random_case(rng, options.most_ranks) for _ in range(options.count))]
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(0 if sweep(options.program, cases, Path(folder)) else 1)


if __name__ == "__main__":
    main()
