"""Trains the same job in Trireme and in PyTorch, compares every update, and checks the export in Transformers."""

import argparse
import json
import sys
import tempfile
from pathlib import Path

import peer
from runs import PROGRAM, Job, output_of

# Relative. In bf16 the two round at different places, so gradient norms are shown but not held to a limit.
LIMITS = {"fp32": {"loss": 1e-4, "grad_norm": 1e-3, "lr": 1e-9}, "bf16": {"loss": 2e-2, "lr": 1e-9}}
EXPORT_LIMIT = 1e-4
EXPORT_SAMPLES = 16


def distance(ours: float, theirs: float) -> float:
    return abs(ours - theirs) / max(abs(theirs), 1e-30)


def export_distance(job: Job, folder: Path) -> float:
    held_out = folder / "held-out.jsonl"
    held_out.write_text("\n".join(job.samples.read_text().splitlines()[-EXPORT_SAMPLES:]))
    model = job.output / "model"
    overrides = [f"model.source={model}", f"data.eval={held_out}", "train.precision=fp32"]
    ours = json.loads(output_of([PROGRAM, "eval", str(job.file), *overrides, "--json"]))["loss"]
    theirs = peer.evaluate(peer.load_model(model), peer.read_samples(held_out))
    print(f"exported model: loss {ours:.6f} in Trireme, {theirs:.6f} in Transformers")
    return distance(ours, theirs)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a JSON Lines file, such as GSM8K's train.jsonl")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M")
    parser.add_argument("--precision", choices=list(LIMITS), default="bf16")
    parser.add_argument("--updates", type=int, default=50)
    parser.add_argument("--batch", type=int, default=16)
    arguments = parser.parse_args()

    with tempfile.TemporaryDirectory() as name:
        job = Job(Path(name), arguments.model, arguments.data, arguments.batch, arguments.updates, arguments.precision)
        pairs = list(zip(job.in_trireme().steps, job.in_pytorch().steps, strict=True))
        print("update  loss: Trireme  PyTorch   gradient norm: Trireme  PyTorch")
        for update, (ours, theirs) in enumerate(pairs, 1):
            print(f"{update:6} {ours['loss']:14.6f} {theirs['loss']:9.6f}", end="")
            print(f" {ours['grad_norm']:23.5f} {theirs['grad_norm']:9.5f}")
        worst = {key: max(distance(a[key], b[key]) for a, b in pairs) for key in ("loss", "grad_norm", "lr")}
        worst["export"] = export_distance(job, Path(name))

    limits = {**LIMITS[arguments.precision], "export": EXPORT_LIMIT}
    for key, value in worst.items():
        print(f"{key}: at most {value:.2e} apart" + (f" (limit {limits[key]:g})" if key in limits else ""))
    return 0 if all(worst[key] <= limit for key, limit in limits.items()) else 1


if __name__ == "__main__":
    sys.exit(main())
