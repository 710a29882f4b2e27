#!/usr/bin/env python3
"""A job that trains in a moment, and the test of whether two runs of it gave the same training.

tools/tiny_job.py write FOLDER           writes FOLDER/job.json, with its model and data
tools/tiny_job.py compare RUN REFERENCE  exits with 1 if the two output folders differ
"""

import json
import math
import random
import sys
from array import array
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

UPDATES = 5
BATCH = 37
LONGEST_SAMPLE = 48
CLIP_NORM = 0.05
LEARNING_RATE = 1e-2

LOSS_TOLERANCE = 1e-5
NORM_TOLERANCE = 1e-4
# Absolute: a hundredth of what one update moves a weight.
WEIGHT_TOLERANCE = LEARNING_RATE / 100


@dataclass(frozen=True)
class Model:
    name: str
    blocks: int
    kv_heads: int
    vocabulary: int
    tied: bool
    biases: bool

    def config(self) -> dict[str, object]:
        return {
            "model_type": "llama",
            "vocab_size": self.vocabulary,
            "hidden_size": 8 * self.kv_heads,
            "intermediate_size": 12 * self.kv_heads,
            "num_hidden_layers": self.blocks,
            "num_attention_heads": 2 * self.kv_heads,
            "num_key_value_heads": self.kv_heads,
            "head_dim": 8,
            "max_position_embeddings": LONGEST_SAMPLE,
            "tie_word_embeddings": self.tied,
            "attention_bias": self.biases,
            "mlp_bias": self.biases,
        }


# The block counts and vocabularies are primes, so that no layout divides them.
MODELS = (
    Model("tied", blocks=5, kv_heads=8, vocabulary=211, tied=True, biases=False),
    Model("untied-biases", blocks=7, kv_heads=8, vocabulary=131, tied=False, biases=True),
    Model("tied-biases", blocks=11, kv_heads=6, vocabulary=97, tied=True, biases=True),
)


def write_job(folder: Path, model: Model) -> Path:
    (folder / "model").mkdir(parents=True)
    (folder / "model/config.json").write_text(json.dumps(model.config()))
    rng = random.Random(0)
    with (folder / "train.jsonl").open("w") as rows:
        for _ in range(UPDATES * BATCH):
            # Skewed, so that there is something to learn.
            ids = [int(model.vocabulary * rng.random() ** 3) for _ in range(rng.randint(2, LONGEST_SAMPLE))]
            prompt = rng.randrange(len(ids))
            print(json.dumps({"input_ids": ids, "labels": [-100] * prompt + ids[prompt:]}), file=rows)
    job = {
        "model": {"source": "./model", "init": "random"},
        "data": {"train": "train.jsonl"},
        "train": {"duration": f"{UPDATES}ba", "batch": BATCH, "precision": "fp32", "clip_norm": CLIP_NORM},
        # A smaller eps would turn the rounding of a gradient near zero into a whole step.
        "optimizer": {"lr": LEARNING_RATE, "eps": 1e-6, "weight_decay": 0.1},
        "export": {"dtype": "fp32"},
        "output": "run",
    }
    (folder / "job.json").write_text(json.dumps(job))
    return folder / "job.json"


def read_metric(run: Path, name: str) -> list[float]:
    events = map(json.loads, (run / "metrics.jsonl").read_text().splitlines())
    return [math.nan if event[name] is None else event[name] for event in events if event["event"] == "step"]


def read_weights(run: Path) -> tuple[object, "array[float]"]:
    """The safetensors header, and the values of all tensors end to end."""
    contents = (run / "model/model.safetensors").read_bytes()
    start = 8 + int.from_bytes(contents[:8], "little")
    return json.loads(contents[8:start]), array("f", contents[start:])


def largest(errors: Iterable[float]) -> float:
    return max(math.inf if math.isnan(error) else error for error in errors)  # max() alone would ignore a NaN


@dataclass(frozen=True)
class Difference:
    loss: float
    norm: float
    weights: float

    def is_tolerable(self) -> bool:
        return self.loss <= LOSS_TOLERANCE and self.norm <= NORM_TOLERANCE and self.weights <= WEIGHT_TOLERANCE

    def __str__(self) -> str:
        return f"loss {self.loss:.1e}, gradient norm {self.norm:.1e}, weights {self.weights:.1e}"


def compare(run: Path, reference: Path) -> Difference:
    def relative(metric: str) -> float:
        pairs = zip(read_metric(run, metric), read_metric(reference, metric), strict=True)
        return largest(abs(ours / theirs - 1) for ours, theirs in pairs)

    if sum(norm > CLIP_NORM for norm in read_metric(reference, "grad_norm")) != UPDATES:
        raise ValueError(f"{reference} did not make {UPDATES} clipped updates")
    (header, values), (reference_header, reference_values) = read_weights(run), read_weights(reference)
    if header != reference_header:
        raise ValueError(f"{run} and {reference} exported different tensors")
    weights = largest(abs(ours - theirs) for ours, theirs in zip(values, reference_values, strict=True))
    return Difference(relative("loss"), relative("grad_norm"), weights)


def main() -> None:
    match sys.argv[1:]:
        case ["write", folder]:
            write_job(Path(folder), MODELS[0])
        case ["compare", run, reference]:
            difference = compare(Path(run), Path(reference))
            print(difference)
            sys.exit(0 if difference.is_tolerable() else 1)
        case _:
            sys.exit(__doc__)


if __name__ == "__main__":
    main()
