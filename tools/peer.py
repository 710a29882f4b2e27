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
from foundry import Lion
from safetensors.torch import load_file
from transformers import (
    AutoConfig,
    AutoModelForCausalLM,
    AutoModelForImageTextToText,
    AutoModelForMaskedLM,
    get_scheduler,
)

Sample = dict[str, list[int]]
NO_TARGET = -100
MASKED_FAMILIES = ("bert", "roberta", "xlm-roberta", "modernbert")


@dataclass
class Settings:
    updates: int
    batch: int
    lr: float = 2e-5
    warmup: int = 0
    weight_decay: float = 0.0
    clip_norm: float = 1.0
    bf16: bool = False
    optimizer: str = "adamw"
    microbatch: int = 0  # samples in a pass; 0 for the whole batch


def read_samples(path: Path) -> list[Sample]:
    return [json.loads(line) for line in path.read_text().splitlines()]


def is_wrapped(config: Any) -> bool:
    return hasattr(config, "vision_config")


def auto_class(config: Any) -> Any:
    if is_wrapped(config):
        return AutoModelForImageTextToText
    return AutoModelForMaskedLM if config.model_type in MASKED_FAMILIES else AutoModelForCausalLM


def attention_for(config: Any) -> dict[str, str]:
    """Transformers' default attention ignores a cap on the scores, without a word."""
    return {"attn_implementation": "eager"} if getattr(config, "attn_logit_softcapping", None) else {}


def short_context(config: Any) -> int:
    """The length past which LongRoPE turns a whole batch differently, or 0."""
    rope = getattr(config, "rope_parameters", None) or {}
    return int(rope["original_max_position_embeddings"]) if rope.get("rope_type") == "longrope" else 0


def load_model(source: str | Path, **options: Any) -> Any:
    config = AutoConfig.from_pretrained(source)
    options = attention_for(config) | options
    model = auto_class(config).from_pretrained(source, dtype=torch.float32, **options).train()
    for name, table in add_channels(model).items():
        table.weight.data = load_file(Path(source) / "model.safetensors")[name].float()
    return model


def add_channels(model: Any) -> dict[str, Any]:
    """Gives an encoder the embeddings of Trireme's `id_channels`, and returns them by their tensors' names."""
    tables = {}
    for channel, size in getattr(model.config, "id_channels", {}).items():
        table = torch.nn.Embedding(size, model.config.hidden_size)
        model.base_model.embeddings.add_module(f"{channel}_embeddings", table)
        tables[f"{model.base_model_prefix}.embeddings.{channel}_embeddings.weight"] = table
    return tables


def with_lora(model: Any, rank: int, alpha: float, targets: list[str], tokens: list[int] | None = None) -> Any:
    from peft import LoraConfig, get_peft_model

    rows = {"embed_tokens": tokens, "lm_head": tokens} if tokens and not model.config.tie_word_embeddings else tokens
    stacks = [target for target in targets if target.startswith("experts.")]
    config = LoraConfig(
        r=rank,
        lora_alpha=alpha,
        target_modules=[target for target in targets if target not in stacks],
        target_parameters=stacks or None,
        trainable_token_indices=rows,
    )
    if is_wrapped(model.config):
        config.target_modules = rf".*language_model.*\.({'|'.join(targets)})"
    return get_peft_model(model, config)


def is_masked(model: Any) -> bool:
    return model.config.model_type in MASKED_FAMILIES


def count_targets(model: Any, samples: list[Sample]) -> int:
    first = 0 if is_masked(model) else 1
    return sum(label != NO_TARGET for sample in samples for label in sample["labels"][first:])


def outputs_of(model: Any, samples: list[Sample]) -> Any:
    """Of one padded batch."""
    longest = max(len(sample["input_ids"]) for sample in samples)

    def padded(rows: list[list[int]], filler: int) -> torch.Tensor:
        return torch.tensor([row + [filler] * (longest - len(row)) for row in rows])

    def column(name: str) -> torch.Tensor:
        return padded([sample[name] for sample in samples], NO_TARGET if name == "labels" else 0)

    names: list[str] = ["input_ids", "labels", "token_type_ids"]
    inputs = {name: column(name) for name in names if name in samples[0]}
    inputs["attention_mask"] = padded([[1] * len(sample["input_ids"]) for sample in samples], 0)
    if channels := getattr(model.config, "id_channels", {}):
        tables = model.base_model.embeddings
        further = sum(getattr(tables, f"{channel}_embeddings")(column(channel)) for channel in channels)
        inputs["inputs_embeds"] = tables.word_embeddings(inputs.pop("input_ids")) + further
    return model(**inputs, use_cache=False)


def balancing_weight(model: Any) -> float:
    config = model.config.get_text_config()
    return float(config.router_aux_loss_coef) if getattr(config, "output_router_logits", False) else 0.0


def loss_of(model: Any, samples: list[Sample], targets: int) -> torch.Tensor:
    """The batch's summed loss, over `targets`. Its gradient includes that of the samples' mean balancing loss."""
    weight = balancing_weight(model)
    parts = [[sample] for sample in samples] if weight or short_context(model.config) else [samples]
    losses = []
    for part in parts:
        outputs = outputs_of(model, part)
        loss, share = outputs.loss, count_targets(model, part) / targets
        if weight:
            balancing = weight * outputs.aux_loss
            losses.append((balancing - balancing.detach()) / len(samples))
            loss = loss - balancing
        losses.append(loss * share)
    return torch.stack(losses).sum()


def evaluate(model: Any, samples: list[Sample]) -> float:
    targets = count_targets(model, samples)
    model.eval()
    with torch.no_grad():
        loss = sum(loss_of(model, [sample], targets).item() for sample in samples if count_targets(model, [sample]))
    model.train()
    return loss


def make_optimizer(model: Any, settings: Settings) -> torch.optim.Optimizer:
    decoupled = settings.optimizer.startswith("decoupled")
    decay = settings.weight_decay / settings.lr if decoupled else settings.weight_decay
    trained = [(name, p) for name, p in model.named_parameters() if p.requires_grad]
    is_matrix = {name: p.ndim > 1 and not name.endswith("bias") for name, p in trained}
    groups = [
        {"params": [p for name, p in trained if is_matrix[name]], "weight_decay": decay},
        {"params": [p for name, p in trained if not is_matrix[name]], "weight_decay": decay if decoupled else 0.0},
    ]
    if "lion" in settings.optimizer:
        return Lion(groups, lr=settings.lr)
    return torch.optim.AdamW(groups, lr=settings.lr, betas=(0.9, 0.95 if decoupled else 0.999), fused=True)


def shard(model: Any, bf16: bool) -> None:
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard

    mesh = init_device_mesh("cpu", (dist.get_world_size(),))
    policy = MixedPrecisionPolicy(param_dtype=torch.bfloat16 if bf16 else None, reduce_dtype=torch.float32)
    for module in [*model.model.layers, model]:
        fully_shard(module, mesh=mesh, mp_policy=policy)


def train(model: Any, samples: list[Sample], settings: Settings) -> Iterator[dict[str, float]]:
    rank, ranks = (dist.get_rank(), dist.get_world_size()) if dist.is_initialized() else (0, 1)
    optimizer = make_optimizer(model, settings)
    schedule = get_scheduler("cosine", optimizer, settings.warmup, settings.updates)
    batches = [samples[first : first + settings.batch] for first in range(0, len(samples), settings.batch)]

    for update in range(settings.updates):
        started = time.time()
        batch = batches[update % len(batches)]
        own, total = batch[rank::ranks], torch.zeros(())
        size = settings.microbatch or len(own)
        for first in range(0, len(own), size):
            with torch.autocast("cpu", torch.bfloat16, enabled=settings.bf16):
                loss = loss_of(model, own[first : first + size], count_targets(model, batch))
            (loss * ranks).backward()  # FSDP takes the mean over ranks
            total += loss.detach()
        norm = torch.nn.utils.clip_grad_norm_(model.parameters(), settings.clip_norm)
        lr = schedule.get_last_lr()[0]
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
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
    parser.add_argument("--microbatch", type=int, default=0)
    parser.add_argument("--bf16", action="store_true")
    parser.add_argument("--compile", action="store_true", help="with torch.compile, in the first update")
    parser.add_argument("--lora", type=json.loads, help="as model.lora in a job, with rank, alpha and targets")
    parser.add_argument("--experts", help="Transformers' experts_implementation")
    arguments = parser.parse_args()

    model = load_model(arguments.model, **({"experts_implementation": arguments.experts} if arguments.experts else {}))
    if arguments.lora:
        model = with_lora(model, **arguments.lora)
    if arguments.compile:
        model.compile()
    if "RANK" in os.environ:
        dist.init_process_group("gloo")
        shard(model, arguments.bf16)
    settings = Settings(arguments.updates, arguments.batch, bf16=arguments.bf16, microbatch=arguments.microbatch)
    for step in train(model, read_samples(arguments.samples), settings):
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
        os.write(1, (json.dumps({**step, "rank": int(os.environ.get("RANK", 0)), "peak_bytes": peak}) + "\n").encode())
    if dist.is_initialized():
        dist.destroy_process_group()


if __name__ == "__main__":
    main()
