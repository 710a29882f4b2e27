"""Runs Trireme and its peer in turns on the same work, and prints the ratios. Start it through bench/run."""

import argparse
import json
import random
import statistics
import tempfile
from collections.abc import Callable
from pathlib import Path

from runs import Job, Run

MODEL = "HuggingFaceTB/SmolLM2-135M"
VOCABULARY = 49152
WARM_UP = 1  # updates that are not timed, on both sides
WORKS = ("full", "gsm8k", "fsdp", "ranks")
Contender = tuple[str, Callable[[], Run]]


def speed(run: Run) -> float:
    """Real tokens per second, in the median update."""
    return statistics.median(step["tokens"] / step["seconds"] for step in run.steps[WARM_UP:])


def race(title: str, rounds: int, *contenders: Contender) -> None:
    """The last contender is the one that the others are measured against, round by round."""
    print(f"\n{title}", flush=True)
    results = [[run() for _, run in contenders] for _ in range(rounds)]
    for index, (name, _) in enumerate(contenders):
        own = [runs[index] for runs in results]
        peak = max(run.peak_bytes for run in own)
        line = f"  {name:24} {statistics.median(map(speed, own)):6.0f} tokens/s {peak / 2**30:6.2f} GiB"
        line += f" {statistics.median(run.startup_seconds for run in own):5.1f} s to start"
        if index + 1 < len(contenders):
            ratios = [speed(runs[index]) / speed(runs[-1]) for runs in results]
            line += f"   {statistics.median(ratios):.2f}x the speed ({min(ratios):.2f} to {max(ratios):.2f}),"
            line += f" {peak / max(runs[-1].peak_bytes for runs in results):.2f}x the memory"
        print(line, flush=True)


def full_length_samples(path: Path, count: int) -> Path:
    draw = random.Random(17)
    rows = ({"input_ids": [draw.randrange(VOCABULARY) for _ in range(512)]} for _ in range(count))
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def measure(work: str, folder: Path, arguments: argparse.Namespace) -> None:
    updates = WARM_UP + arguments.updates
    if work == "gsm8k":
        title = "GSM8K, 16 rows per update, loss on answers"
        job = Job(folder, MODEL, arguments.gsm8k, 16, updates, "bf16")
    else:
        title = "4 x 512 tokens per update, all targets"
        job = Job(folder, MODEL, full_length_samples(folder / "full.jsonl", 4 * updates), 4, updates, "bf16")

    def on_two_ranks(zero: int) -> Contender:
        return f"Trireme, 2 ranks, ZeRO {zero}", lambda: job.in_trireme(f"parallel.zero={zero}", "--ranks=2")

    if work == "fsdp":
        race(title, arguments.rounds, on_two_ranks(3), ("PyTorch FSDP, 2 ranks", lambda: job.in_pytorch(ranks=2)))
    elif work == "ranks":
        race(title, arguments.rounds, on_two_ranks(0), on_two_ranks(3), ("Trireme, 1 rank", job.in_trireme))
    else:
        race(title, arguments.rounds, ("Trireme", job.in_trireme), ("PyTorch", job.in_pytorch))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", choices=WORKS, action="append", help="may be repeated; default: all")
    parser.add_argument("--gsm8k", type=Path, help="train.jsonl from github.com/openai/grade-school-math")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--updates", type=int, default=5, help="timed, per run")
    arguments = parser.parse_args()

    for work in arguments.work or WORKS:
        if work == "gsm8k" and arguments.gsm8k is None:
            print("\nGSM8K was not run: name its file with --gsm8k")
            continue
        with tempfile.TemporaryDirectory() as folder:
            measure(work, Path(folder), arguments)


if __name__ == "__main__":
    main()
