"""Stores what the PyTorch module of life2vec computes, in fp64, as jobs of tests/golden/objectives.

scripts/with-oracle tools/make_life2vec_goldens.py
"""

import json
from pathlib import Path
from typing import Any

import torch
from life2vec import ROOT, Population, adamw, modeling, read_rows
from safetensors.torch import save_file

GOLDEN = ROOT / "tests/golden/objectives"
LIVES = GOLDEN / "lives"
BATCH, HELD_OUT = 4, 5
CONFIG = {"hidden_size": 15, "hidden_ff": 11, "n_encoders": 2, "n_heads": 3, "n_local": 2, "local_window_size": 5}
CONFIG |= {"num_random_features": 13, "max_length": 40}
CONFIG |= dict.fromkeys(["att_dropout", "fw_dropout", "dc_dropout", "emb_dropout"], 0)
EPSILON = 1e6  # with it and no moments, AdamW is SGD, and a weight's change is the sum of its gradients


def write_model(folder: Path, config: dict[str, Any]) -> Any:
    """Gains start at 0, where they would hide most gradients."""
    torch.manual_seed(0)
    model = modeling.Life2Vec(modeling.Config(**config))
    with torch.no_grad():
        for name, parameter in model.named_parameters():
            if name.endswith(".weights"):
                parameter.uniform_(0.3, 0.8)
            elif name.endswith(("token.weight", "segment.weight")):
                parameter.normal_(0.2, 0.5)
        model.transformer.embedding.abspos.w0.fill_(1e-4)
        model.transformer.embedding.abspos.w.mul_(0.02)
    folder.mkdir(exist_ok=True)
    (folder / "config.json").write_text(json.dumps({"model_type": "life2vec", **config}, indent=1) + "\n")
    save_file(model.state_dict(), folder / "model.safetensors")
    return model.double()


def figures(model: Any, rows: dict[str, Any]) -> tuple[Any, dict[str, float]]:
    loss, tokens, order = model.losses(rows)
    return loss, {"loss": loss.item(), "token_loss": tokens.item(), "order_loss": order.item()}


def make(name: str, config: dict[str, Any], updates: int, is_recipe: bool = False) -> None:
    """The days' weights train only in a job of one small update, since their rounding would soon turn a phase."""
    folder = GOLDEN / name
    model = write_model(folder, config)
    people = read_rows(LIVES / "people.h5", 0, 3)
    hidden = model(people["input_ids"], people["padding_mask"])
    expected = {"first": hidden[:, 0].tolist(), "mean": model.pool(hidden, people["padding_mask"]).tolist()}
    before = {key: value.clone() for key, value in model.state_dict().items()}

    rate = EPSILON * (1e-4 if updates == 1 else 0.02)
    data = {"train": "../lives/train.h5", "eval": "../lives/train.h5", "shuffle": False}
    job: dict[str, Any] = {
        "model": {"source": ".", "tokenizer": "../lives/vocab.csv"},
        "data": {**data, "train_rows": f"{HELD_OUT}:", "eval_rows": f":{HELD_OUT}"},
        "train": {"duration": f"{updates}ba", "batch": BATCH, "precision": "fp32", "clip_norm": 0},
        "optimizer": {"lr": rate, "eps": EPSILON, "betas": [0, 0]},
        "schedule": {"name": "constant"},
    }
    optimizer = adamw(model, 0, lr=rate, eps=EPSILON, betas=(0.0, 0.0))
    schedule = torch.optim.lr_scheduler.ConstantLR(optimizer, factor=1)
    if updates > 1:
        for times in ("abspos", "age"):
            getattr(model.transformer.embedding, times).requires_grad_(False)
        job["model"]["freeze"] = ["abspos", "age"]
    if is_recipe:
        exempt = ["embedding.token", "!res_abs", "!res_seg"]
        job["optimizer"] = {"lr": 0.003, "eps": 1e-3, "weight_decay": 0.5, "no_decay": exempt}
        job["schedule"] = {"name": "one_cycle", "warmup": "0.35dur", "warmup_start": 1 / 30, "final": 1 / 3e5}
        optimizer = adamw(model, 0.5, eps=1e-3)
        schedule = torch.optim.lr_scheduler.OneCycleLR(
            optimizer, 0.003, updates, pct_start=0.35, max_momentum=0.9, div_factor=30
        )
    expected["steps"] = []
    for first in range(HELD_OUT, HELD_OUT + updates * BATCH, BATCH):
        loss, step = figures(model, read_rows(LIVES / "train.h5", first, first + BATCH))
        optimizer.zero_grad()
        loss.backward()
        norm = torch.nn.utils.get_total_norm([p.grad for p in model.parameters() if p.grad is not None])
        expected["steps"].append({**step, "grad_norm": norm.item()})
        optimizer.step()
        schedule.step()
    expected["eval"] = figures(model, read_rows(LIVES / "train.h5", 0, HELD_OUT))[1]

    save_file(
        {key: (value - before[key]).float() for key, value in model.state_dict().items()},
        folder / "changes.safetensors",
    )
    (folder / "expected.json").write_text(json.dumps(expected) + "\n")
    (folder / "job.json").write_text(json.dumps(job, indent=1) + "\n")


def main() -> None:
    population = Population(employers=16, events=14, length=CONFIG["max_length"], seed=3)
    population.write(LIVES, HELD_OUT + 10 * BATCH)
    (LIVES / "outcomes.csv").unlink()
    config = {**CONFIG, "vocab_size": len(population.vocabulary)}
    make("life2vec", config, 3)
    make("life2vec_softmax", {**config, "attention_type": "softmax", "zeroed_token_ids": [0, 4, 5, 6, 7, 8]}, 3)
    make("life2vec_days", config, 1)
    make("life2vec_recipe", config, 10, is_recipe=True)


if __name__ == "__main__":
    main()
