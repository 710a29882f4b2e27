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
BERT = "google-bert/bert-base-uncased"
BERT_WORDS = range(1000, 30522)
BERT_START, BERT_END = 101, 102
LORA_TARGETS = {
    "lora": ["q_proj", "k_proj", "v_proj", "o_proj", "gate_proj", "up_proj", "down_proj"],
    "lora-qv": ["q_proj", "v_proj"],
}
ON_GSM8K = ("gsm8k", *LORA_TARGETS)
WORKS = ("full", *ON_GSM8K, "bert", "fsdp", "ranks")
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


def write_rows(path: Path, rows: list[list[int]]) -> Path:
    path.write_text("".join(json.dumps({"input_ids": ids}) + "\n" for ids in rows))
    return path


def job_for(work: str, folder: Path, gsm8k: Path, updates: int) -> tuple[str, Job]:
    draw = random.Random(17)
    if work == "gsm8k":
        return "GSM8K, 16 rows per update, loss on answers", Job(folder, MODEL, gsm8k, 16, updates, "bf16")
    if work in LORA_TARGETS:
        lora = {"rank": 8, "alpha": 16, "targets": LORA_TARGETS[work]}
        title = f"GSM8K, 16 rows per update, LoRA of rank 8 on {', '.join(LORA_TARGETS[work])}"
        return title, Job(folder, MODEL, gsm8k, 16, updates, "bf16", {"model.lora": lora})
    if work == "bert":
        rows = [[BERT_START, *draw.choices(BERT_WORDS, k=126), BERT_END] for _ in range(16 * updates)]
        title = "BERT-base masked LM, 16 x 128 tokens per update, with dropout"
        return title, Job(folder, BERT, write_rows(folder / "rows.jsonl", rows), 16, updates, "bf16")
    rows = [draw.choices(range(VOCABULARY), k=512) for _ in range(4 * updates)]
    title = "4 x 512 tokens per update, all targets"
    return title, Job(folder, MODEL, write_rows(folder / "rows.jsonl", rows), 4, updates, "bf16")


def measure(work: str, folder: Path, arguments: argparse.Namespace) -> None:
    title, job = job_for(work, folder, arguments.gsm8k, WARM_UP + arguments.updates)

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
        if work in ON_GSM8K and arguments.gsm8k is None:
            print(f"\n{work} was not run: name GSM8K's file with --gsm8k")
            continue
        with tempfile.TemporaryDirectory() as folder:
            measure(work, Path(folder), arguments)


if __name__ == "__main__":
    main()
