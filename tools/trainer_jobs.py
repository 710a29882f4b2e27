"""The tiny jobs that tools/make_trainer_goldens.py runs: their rows, their flags and their DeepSpeed configs."""

import random
from typing import Any

Row = dict[str, str]

THINGS = ["oar", "sail", "mast", "rope", "hull", "deck", "ram"]


def alpaca_rows() -> list[Row]:
    """23, so that an epoch ends on a short batch. One answer is cut short, and one prompt leaves no room for any."""
    draw = random.Random(17)
    rows = []
    for _ in range(23):
        things = draw.sample(THINGS, draw.randint(1, 5))
        if draw.random() < 0.4:
            rows.append({"instruction": "Sort.", "input": " ".join(things), "output": ", ".join(sorted(things))})
        else:
            rows.append({"instruction": f"Name {len(things)} parts.", "input": "", "output": " and ".join(things)})
    rows[4]["output"] = "the oar and " * 20
    rows[9]["input"] = "a long rope " * 20
    return rows


def query_rows() -> list[Row]:
    return [
        {"query": "\n".join(filter(None, [row["instruction"], row["input"]])), "response": row["output"]}
        for row in alpaca_rows()
    ]


def text_rows() -> list[Row]:
    draw = random.Random(17)
    return [{"text": "The " + " and the ".join(draw.choices(THINGS, k=draw.randint(1, 6))) + "."} for _ in range(40)]


def deepspeed(scheduler: str | None, params: dict[str, Any], *, stage: int, optimizer: bool) -> dict[str, Any]:
    sizes = ("train_batch_size", "train_micro_batch_size_per_gpu", "gradient_accumulation_steps", "gradient_clipping")
    config: dict[str, Any] = dict.fromkeys(sizes, "auto")
    config["zero_optimization"] = {"stage": stage, "reduce_bucket_size": "auto", "allgather_bucket_size": 100_000}
    if optimizer:
        # PyTorch's AdamW stands in for the fused one, which would have to be compiled.
        settings = dict.fromkeys(("lr", "betas", "eps", "weight_decay"), "auto")
        config["optimizer"] = {"type": "AdamW", "params": {**settings, "torch_adam": True}}
    if scheduler:
        config["scheduler"] = {"type": scheduler, "params": {"warmup_num_steps": "auto", **params}}
    return config


RATES = {"warmup_min_lr": "auto", "warmup_max_lr": "auto"}
TOTAL = {"total_num_steps": "auto"}
CONFIGS = {
    "ds_decay.json": deepspeed("WarmupDecayLR", RATES | TOTAL, stage=2, optimizer=True),
    "ds_warmup.json": deepspeed(
        "WarmupLR", RATES | {"warmup_min_lr": 1e-3, "warmup_type": "linear"}, stage=1, optimizer=False
    ),
    "ds_cosine.json": deepspeed("WarmupCosineLR", TOTAL | {"warmup_min_ratio": 0.1}, stage=0, optimizer=True),
    "ds_plain.json": deepspeed(None, {}, stage=2, optimizer=False),
}

COMMON = "--model_name_or_path model --train_sampling_strategy sequential --learning_rate 1e-2 --adam_epsilon 1e-6"
ALPACA = f"{COMMON} --data_path alpaca.json --model_max_length 208 --weight_decay 0.1"
QUERIES = f"{COMMON} --data_path queries.jsonl --model_max_length 208 --weight_decay 0.5"
TEXT = f"{COMMON} --train_file text.jsonl --block_size 16 --per_device_train_batch_size 2 --max_steps 20"
ACCUMULATED = "--per_device_train_batch_size 2 --gradient_accumulation_steps 2"

# The flags of each run, as a shell would take them. Every run makes 20 updates.
RUNS = {
    # Six updates an epoch. Counted in samples, 3.17 epochs would end one update sooner.
    "alpaca": f"{ALPACA} {ACCUMULATED} --num_train_epochs 3.17 --lr_scheduler_type cosine --warmup_steps 0.12 "
    "--max_grad_norm 0.5",
    # Seven microbatches an epoch, so every fourth update has only one.
    "drop_last": f"{QUERIES} --per_device_train_batch_size 3 --gradient_accumulation_steps 2 --dataloader_drop_last "
    "--num_train_epochs 5 --warmup_steps 3 --max_grad_norm 0 --adam_beta2 0.95",
    "constant": f"{TEXT} --lr_scheduler_type constant --warmup_steps 5",
    "constant_with_warmup": f"{TEXT} --lr_scheduler_type constant_with_warmup --warmup_steps 5",
    "inverse_sqrt": f"{TEXT} --lr_scheduler_type inverse_sqrt --warmup_steps 4",
    "polynomial": f"{TEXT} --lr_scheduler_type polynomial --warmup_steps 2 "
    """--lr_scheduler_kwargs '{"power": 2, "lr_end": 1e-3}'""",
    "cosine_with_restarts": f"{TEXT} --lr_scheduler_type cosine_with_restarts --warmup_steps 2 "
    """--lr_scheduler_kwargs '{"num_cycles": 3}'""",
    "cosine_with_min_lr": f"{TEXT} --lr_scheduler_type cosine_with_min_lr --warmup_steps 2 "
    """--lr_scheduler_kwargs '{"min_lr": 2e-3}'""",
    "cosine_warmup_with_min_lr": f"{TEXT} --lr_scheduler_type cosine_warmup_with_min_lr --warmup_steps 4 "
    """--lr_scheduler_kwargs '{"min_lr_rate": 0.1}'""",
    "warmup_stable_decay": f"{TEXT} --lr_scheduler_type warmup_stable_decay --warmup_steps 3 "
    """--lr_scheduler_kwargs '{"num_decay_steps": 8, "min_lr_ratio": 0.1}'""",
    # A warm-up of one update, which DeepSpeed makes two.
    "deepspeed_decay": f"{QUERIES} {ACCUMULATED} --num_train_epochs 3.3 --lr_scheduler_type cosine "
    "--warmup_steps 0.03 --max_grad_norm 0.5 --deepspeed ds_decay.json",
    "deepspeed_warmup": f"{TEXT} --weight_decay 0.5 --warmup_steps 5 --deepspeed ds_warmup.json",
    "deepspeed_cosine": f"{TEXT} --weight_decay 0.5 --warmup_steps 6 --deepspeed ds_cosine.json",
    "deepspeed_plain": f"{TEXT} --gradient_accumulation_steps 3 --weight_decay 0.5 --warmup_steps 2 "
    "--lr_scheduler_type cosine --deepspeed ds_plain.json",
}
