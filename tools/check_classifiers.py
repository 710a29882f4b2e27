"""Checks that classifiers and reward models load in Transformers' pipeline, and give there what their runs reported.

  scripts/with-oracle tools/check_classifiers.py [WORD ...]

Each tiny language model of check_exports.py gets a head, in full and with an adapter.
"""

import json
import math
import sys
import tempfile
import warnings
from pathlib import Path
from typing import Any

import peer
import torch
import transformers
from check_exports import BASES, check_loss, config_of, write_base
from runs import PROGRAM, output_of

TEXTS = ["Row on", "The tide is like a rope", "What is the Sun?", "Ahoy, shipmate"]
LABELS: dict[str, list[Any]] = {
    "single_label": ["calm", "storm", "fog", "calm"],
    "multi_label": [["calm"], ["storm", "fog"], [], ["fog"]],
    "regression": [0.5, -1.25, 2.5, 0.75],
    "reward": TEXTS[::-1],
}


def loss_of(kind: str, classify: Any) -> float:
    def scores(text: str, **options: Any) -> dict[str, float]:
        return {each["label"]: each["score"] for each in classify(text, top_k=None, **options)}

    def term(text: str, label: Any) -> float:
        if kind == "reward":
            end = "" if peer.is_masked(classify.model) else classify.tokenizer.eos_token
            chosen, rejected = (scores(each + end, function_to_apply="none")["LABEL_0"] for each in (text, label))
            return math.log1p(math.exp(rejected - chosen))
        found = scores(text)
        if kind == "multi_label":
            return -sum(math.log(p if name in label else 1 - p) for name, p in found.items()) / len(found)
        return float((found["LABEL_0"] - label) ** 2 if kind == "regression" else -math.log(found[label]))

    return sum(map(term, TEXTS, LABELS[kind])) / len(TEXTS)


def check(base: Path, kind: str, keys: list[str], folder: Path) -> None:
    columns = ("chosen", "rejected") if kind == "reward" else ("text", "label")
    rows = [dict(zip(columns, row, strict=True)) for row in zip(TEXTS, LABELS[kind], strict=True)]
    (folder / "rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    job = {"model.source": str(base), "objective.name": "reward" if kind == "reward" else "classification"}
    job |= {"data.train": "rows.jsonl", "data.eval": "rows.jsonl", "train.duration": "4ba", "optimizer.lr": "3e-3"}
    job |= {"train.precision": "fp32", "export.dtype": "fp32", "output": "out"}
    (folder / "job.json").write_text(json.dumps(job))
    status = json.loads(output_of([PROGRAM, "train", str(folder / "job.json"), *keys, "--overwrite=always", "--json"]))
    options = peer.attention_for(config_of(base.name))
    classify = transformers.pipeline("text-classification", str(folder / "out/model"), model_kwargs=options)
    check_loss("the pipeline", loss_of(kind, classify), status["eval_loss"])
    if not peer.is_masked(classify.model):
        classify(TEXTS, batch_size=len(TEXTS))  # which needs the pad token that the export names


def main() -> int:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    passed = failed = 0
    with tempfile.TemporaryDirectory() as top:
        for name in (name for name in BASES if any(word in name for word in sys.argv[1:] or [""])):
            if type(config_of(name)) not in transformers.MODEL_FOR_SEQUENCE_CLASSIFICATION_MAPPING:
                continue
            write_base(Path(top) / name, name)
            for kind in LABELS if name in ("llama", "bert", "modernbert") else ["single_label"]:
                for keys in ([], ["model.lora={}"]):
                    try:
                        check(Path(top) / name, kind, keys, Path(top))
                        passed += 1
                    except (Exception, SystemExit) as error:
                        failed += 1
                        print(f"{name}: {kind} {keys}: {error!r}", flush=True)
    print(f"{passed} of {passed + failed} classifiers give in the pipeline what they reported")
    return 1 if failed or not passed else 0


if __name__ == "__main__":
    sys.exit(main())
