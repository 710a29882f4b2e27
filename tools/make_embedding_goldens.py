"""Writes tests/golden/models/pooled.json: each golden model's last hidden states in Transformers, on one sample."""

import json

import torch
from golden_configs import MODELS
from make_model_goldens import GOLDEN, load

IDS = [5, 9, 33, 2, 61, 17, 40]
FEATURES = 6  # to keep the file small


def pooled(name: str) -> dict[str, list[float]]:
    with torch.no_grad():
        hidden = load(name).eval().base_model(input_ids=torch.tensor([IDS])).last_hidden_state[0, :, :FEATURES]
    vectors = {"first": hidden[0], "mean": hidden.mean(dim=0), "last": hidden[-1]}
    return {pooling: [round(value, 6) for value in vector.tolist()] for pooling, vector in vectors.items()}


def main() -> None:
    names = [name for name, config in MODELS.items() if "id_channels" not in config and name != "mpt_learned"]
    lines = [f"{json.dumps(name)}: {json.dumps(pooled(name))}" for name in names]
    (GOLDEN / "pooled.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
