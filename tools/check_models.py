"""Checks models against Transformers and peft: their loss as they come, and that of each form of export.

  scripts/with-oracle tools/check_models.py text.txt [MODEL ...]

A model with no tokenizer, such as one of tests/golden/models, needs rows of ids in place of the text.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path
from typing import Any

import peer
from peft import PeftModel
from runs import PROGRAM, Job, output_of

MODELS = ["openai-community/gpt2", "google-bert/bert-base-uncased", "FacebookAI/roberta-base"]
LIMIT = 1e-3  # absolute
SAMPLES = 8
LONGEST_SAMPLE = 128
# The rates are high, so that an export that lost its training is far off.
LORA = {"model.lora": {"rank": 4, "alpha": 8}, "optimizer.lr": 1e-3}
EXPORTS: dict[str, dict[str, Any]] = {
    "full": {"optimizer.lr": 1e-4},
    "adapter": {**LORA, "export.lora": "adapter"},
    "merged": {**LORA, "export.lora": "merged"},
}


def agree(title: str, ours: float, theirs: float) -> bool:
    print(
        f"  {title:10} {ours:.6f} in Trireme, {theirs:.6f} in Transformers: {abs(ours - theirs):.1e} apart", flush=True
    )
    return abs(ours - theirs) <= LIMIT


def check(model: str, data: Path, folder: Path) -> bool:
    print(model, flush=True)
    # Both sides score the same ids, masked once.
    short = {"data.max_length": LONGEST_SAMPLE, "data.long_samples": "truncate"}
    source = Job(folder, model, data, SAMPLES, 1, "fp32", short)
    rows = folder / "rows.jsonl"
    rows.write_text("\n".join(source.samples.read_text().splitlines()[:SAMPLES]))
    samples = peer.read_samples(rows)

    ours = json.loads(output_of([PROGRAM, "eval", str(source.file), f"data.eval={rows}", "--json"]))["loss"]
    results = [agree("as it is", ours, peer.evaluate(peer.load_model(model), samples))]
    for form, changes in EXPORTS.items():
        job = Job(folder, model, rows, 2, 2, "fp32", {**changes, "data.eval": str(rows), "export.dtype": "fp32"})
        job.in_trireme()
        export = job.output / "model"
        loaded = (
            PeftModel.from_pretrained(peer.load_model(model), export) if form == "adapter" else peer.load_model(export)
        )
        results.append(agree(form, job.events("eval")[-1]["loss"], peer.evaluate(loaded, samples)))
    return all(results)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("models", nargs="*", default=MODELS, help="Hub names or folders")
    arguments = parser.parse_args()

    results = []
    for model in arguments.models:
        with tempfile.TemporaryDirectory() as folder:
            source = str(Path(model).resolve()) if Path(model).is_dir() else model
            results.append(check(source, arguments.data, Path(folder)))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
