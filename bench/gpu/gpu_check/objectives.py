"""Whether the other objectives, QLoRA, life2vec, generation and embedding give on the GPU what they give on the CPU."""

from __future__ import annotations

import json
from typing import Any

from . import inputs
from .errors import require
from .runner import Runner, json_lines
from .training import require_alike


def write_rows(runner: Runner, vocabulary: int, longest: int) -> None:
    """Each has the columns of every objective."""
    rows = inputs.zipf_rows(inputs.mixed_lengths(12, longest), vocabulary)
    texts = ["".join(f"w{token} " for token in row) for row in rows]
    with (runner.work / "rows.jsonl").open("w") as file:
        for i in range(0, len(texts), 3):
            row = {"prompt": texts[i], "chosen": texts[i + 1], "rejected": texts[i + 2], "label": i % 2}
            print(json.dumps(row), file=file)


def life2vec_job(runner: Runner) -> tuple[str, ...]:
    """The medium preset, unless all is to be tiny."""
    config: dict[str, object] = {"model_type": "life2vec", "vocab_size": 24 if runner.tiny else 2918}
    if runner.tiny:
        config |= {
            "hidden_size": 8,
            "hidden_ff": 8,
            "n_encoders": 1,
            "n_heads": 2,
            "n_local": 1,
            "num_random_features": 4,
        }
    (model := runner.work / "lives").mkdir()
    (model / "config.json").write_text(json.dumps(config))
    with (model / "rows.jsonl").open("w") as file:
        for i, ids in enumerate(inputs.zipf_rows(inputs.mixed_lengths(4, 8 if runner.tiny else 500), 24)):
            times = {"day": [31 * t for t in range(len(ids))], "age": [t // 12 for t in range(len(ids))]}
            print(json.dumps({"input_ids": ids, "labels": ids, **times, "segment": 2, "target_cls": i % 3}), file=file)
    data = (f"model.source={model}", "model.init=random", f"data.train={model / 'rows.jsonl'}", "train.batch=4")
    return (*data, "train.duration=3ba", "train.precision=fp32", "optimizer.lr=1e-5", "optimizer.eps=1e-4")


def objectives(runner: Runner) -> None:
    vocabulary, width, longest = (24, 16, 4) if runner.tiny else (4099, 256, 200)
    sizes = {"hidden_size": width, "intermediate_size": width, "num_attention_heads": 2, "num_hidden_layers": 1}
    config = {"model_type": "llama", "vocab_size": vocabulary, **sizes, "eos_token_id": 0, "initializer_range": 0.1}
    (model := runner.work / "model").mkdir()
    (model / "config.json").write_text(json.dumps(config))
    inputs.write_tokenizer(model, vocabulary)
    write_rows(runner, vocabulary, longest)
    keys = [f"model.source={model}", "model.init=random", f"data.train={runner.work / 'rows.jsonl'}", "train.batch=4"]
    keys += ["train.duration=2ba", "train.precision=fp32", "optimizer.lr=1e-3", "optimizer.eps=1e-4"]
    further: dict[str, list[str]] = {
        "dpo": [],
        "reward": [],
        "classification": ["data.columns.text=prompt"],
        "grpo": [
            "objective.reward={regex: '[0-4]$'}",
            "objective.generations=3",
            f"objective.max_tokens={longest // 2}",
        ],
    }
    for name, more in further.items():
        with runner.check(f"{name} trains as on the CPU"):
            job = (*keys, f"objective.name={name}", *more)
            expected = runner.train("main-job", f"{name}-cpu", *job, "train.device=cpu")
            require_alike(runner.train("main-job", name, *job), expected, loss=0.002, grad_norm=0.002)

    with runner.check("QLoRA trains as on the CPU, with its inputs on the host"):
        job = (
            *keys,
            "data.columns.text=prompt",
            "model.lora.rank=4",
            "model.quantize=nf4",
            f"model.source={runner.work / 'dpo/model'}",
            "model.init=pretrained",
        )
        expected = runner.train("main-job", "qlora-cpu", *job, "train.device=cpu")
        require_alike(
            runner.train("main-job", "qlora", *job, "parallel.recompute=offload"), expected, loss=0.002, grad_norm=0.002
        )

    with runner.check("life2vec trains as on the CPU"):
        job = life2vec_job(runner)
        expected = runner.train("main-job", "life2vec-cpu", *job, "train.device=cpu")
        require_alike(runner.train("main-job", "life2vec", *job), expected, loss=0.002, grad_norm=0.002)

    def replies(device: str) -> list[Any]:
        rows = (f"--input={runner.work / 'rows.jsonl'}", "--samples=2", f"--max-tokens={longest // 2}", "--top-p=0.9")
        flags = ("--temperature=1", "--precision=fp32", f"--device={device}", "--json")
        return json_lines(runner.trireme("generate", runner.work / "dpo/model", *rows, *flags).require_success().out)

    def vectors(device: str) -> list[float]:
        files = (f"--input={runner.work / 'rows.jsonl'}", f"--output={runner.work / 'vectors.jsonl'}")
        flags = ("data.columns.text=prompt", "--pooling=mean", "--precision=fp32", f"--device={device}")
        runner.trireme("embed", runner.work / "dpo/model", *files, *flags).require_success()
        return [value for row in json_lines((runner.work / "vectors.jsonl").read_text()) for value in row["embedding"]]

    with runner.check("rows get the vectors that they get on the CPU"):
        ours, wanted = vectors("cuda"), vectors("cpu")
        require(len(ours) == len(wanted) and all(abs(ours[i] - x) < 1e-3 for i, x in enumerate(wanted)), "they differ")
    with runner.check("rows get the replies that they get on the CPU"):
        require(replies("cuda") == replies("cpu") != [], "they differ")
