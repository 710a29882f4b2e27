"""The same training in PyTorch with Transformers: Trireme's oracle, and the peer that it is timed against.

Run as a program, it trains on samples as `trireme data --json` prints them, in their order, and prints a line of
JSON per update. Under torchrun it shards the model with FSDP over Gloo.
"""

import argparse
import json
import os
import resource
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from transformers import AutoModelForCausalLM, get_scheduler

Sample = dict[str, list[int]]
NO_TARGET = -100


@dataclass
class Settings:
    updates: int
    batch: int
    lr: float = 2e-5
    warmup: int = 0
    weight_decay: float = 0.0
    clip_norm: float = 1.0
    bf16: bool = False


def read_samples(path: Path) -> list[Sample]:
    return [json.loads(line) for line in path.read_text().splitlines()]


def load_model(source: str | Path) -> Any:
    return AutoModelForCausalLM.from_pretrained(source, dtype=torch.float32).train()


def count_targets(samples: list[Sample]) -> int:
    return sum(label != NO_TARGET for sample in samples for label in sample["labels"][1:])


def loss_of(model: Any, samples: list[Sample], targets: int) -> torch.Tensor:
    """The summed loss of one padded batch, over `targets`."""
    longest = max(len(sample["input_ids"]) for sample in samples)

    def padded(rows: list[list[int]], filler: int) -> torch.Tensor:
        return torch.tensor([row + [filler] * (longest - len(row)) for row in rows])

    loss: torch.Tensor = model(
        input_ids=padded([sample["input_ids"] for sample in samples], 0),
        attention_mask=padded([[1] * len(sample["input_ids"]) for sample in samples], 0),
        labels=padded([sample["labels"] for sample in samples], NO_TARGET),
        num_items_in_batch=targets,
        use_cache=False,
    ).loss
    return loss


def evaluate(model: Any, samples: list[Sample]) -> float:
    targets = count_targets(samples)
    with torch.no_grad():
        return sum(loss_of(model, [sample], targets).item() for sample in samples)


def shard(model: Any, bf16: bool) -> None:
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard

    mesh = init_device_mesh("cpu", (dist.get_world_size(),))
    policy = MixedPrecisionPolicy(param_dtype=torch.bfloat16 if bf16 else None, reduce_dtype=torch.float32)
    for module in [*model.model.layers, model]:
        fully_shard(module, mesh=mesh, mp_policy=policy)


def train(model: Any, samples: list[Sample], settings: Settings) -> Iterator[dict[str, float]]:
    rank, ranks = (dist.get_rank(), dist.get_world_size()) if dist.is_initialized() else (0, 1)
    groups = [
        {"params": [p for p in model.parameters() if p.ndim > 1], "weight_decay": settings.weight_decay},
        {"params": [p for p in model.parameters() if p.ndim == 1], "weight_decay": 0.0},
    ]
    optimizer = torch.optim.AdamW(groups, lr=settings.lr, fused=True)
    schedule = get_scheduler("cosine", optimizer, settings.warmup, settings.updates)
    batches = [samples[first : first + settings.batch] for first in range(0, len(samples), settings.batch)]

    for update in range(settings.updates):
        started = time.time()
        batch = batches[update % len(batches)]
        with torch.autocast("cpu", torch.bfloat16, enabled=settings.bf16):
            loss = loss_of(model, batch[rank::ranks], count_targets(batch))
        (loss * ranks).backward()  # FSDP takes the mean over ranks
        norm = torch.nn.utils.clip_grad_norm_(model.parameters(), settings.clip_norm)
        lr = schedule.get_last_lr()[0]
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
        total = loss.detach()
        if ranks > 1:
            dist.all_reduce(total)
        yield {
            "loss": total.item(),
            "grad_norm": norm.item(),
            "lr": lr,
            "tokens": sum(len(sample["input_ids"]) for sample in batch),
            "started": started,
            "seconds": time.time() - started,
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("samples", type=Path)
    parser.add_argument("--updates", type=int, required=True)
    parser.add_argument("--batch", type=int, required=True)
    parser.add_argument("--bf16", action="store_true")
    arguments = parser.parse_args()

    model = load_model(arguments.model)
    if "RANK" in os.environ:
        dist.init_process_group("gloo")
        shard(model, arguments.bf16)
    settings = Settings(arguments.updates, arguments.batch, bf16=arguments.bf16)
    for step in train(model, read_samples(arguments.samples), settings):
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
        os.write(1, (json.dumps({**step, "rank": int(os.environ.get("RANK", 0)), "peak_bytes": peak}) + "\n").encode())
    if dist.is_initialized():
        dist.destroy_process_group()


if __name__ == "__main__":
    main()
