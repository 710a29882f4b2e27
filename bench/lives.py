"""The works of bench/run on life2vec's medium preset, beside the PyTorch module that its exports carry."""

import argparse
import json
import sys
import time
from pathlib import Path

from racing import WARM_UP, race
from runs import ROOT, Job, Run, peer_lines

WORKS = ("life2vec", "life2vec-softmax")
BATCH = 16


def measure(work: str, folder: Path, arguments: argparse.Namespace) -> None:
    from life2vec import Population

    precision, updates = arguments.precision, WARM_UP + arguments.updates
    population = Population(employers=2300, events=400, length=512)  # so many that every row is full
    population.write(folder, BATCH * updates)
    kind = "softmax" if work.endswith("softmax") else "performer"
    config = {"vocab_size": len(population.vocabulary), "attention_type": kind}
    keys = {"model": {"init": "random", "config": {"model_type": "life2vec", **config}}, "train.clip_norm": 0}
    job = Job(folder, "", folder / "train.h5", BATCH, updates, precision, keys)

    def in_pytorch() -> Run:
        launched = time.time()
        script = [sys.executable, str(ROOT / "tools/life2vec.py"), json.dumps(config), str(folder / "train.h5")]
        steps = peer_lines([*script, precision, str(BATCH), str(updates)])
        return Run(steps, steps[-1]["peak_bytes"], steps[0]["started"] - launched)

    title = f"life2vec's medium preset with {kind} heads, {BATCH} x 512 tokens per update ({precision})"
    race(title, arguments.rounds, ("Trireme", job.in_trireme), ("PyTorch", in_pytorch))
