"""Writes tests/golden/models: tiny models, and what PyTorch with Transformers and peft computes with them in fp32.

With names, it writes only those models and adapters.
"""

import json
import random
import shutil
import sys
from collections.abc import Callable
from dataclasses import replace
from fnmatch import fnmatch
from functools import partial
from pathlib import Path
from typing import Any

import foundry
import peer
import torch
from golden_configs import ADAPTERS, AGES, GENTLE, MODELS, STACKED, VARIANTS, VOCABULARY
from peft import PeftModel
from safetensors.torch import load_file, save_file
from transformers import AutoConfig, Mxfp4Config

GOLDEN = Path(__file__).resolve().parent.parent / "tests/golden/models"
SETTINGS = peer.Settings(updates=10, batch=4, lr=3e-3, warmup=2, weight_decay=0.1, clip_norm=0.5)
# Larger adapters would swamp their weights, and make attention so sharp that bf16 loses a third of some gradients.
ADAPTER_DEVIATION = 0.1
KEPT_LOGITS = 8  # per token, to keep the files small; the Llamas have all


def make_samples() -> list[peer.Sample]:
    """Ten of unequal length, so that an epoch ends on a short batch; most have a prompt that is not a target."""
    draw = random.Random(17)
    samples = []
    for length, prompt in [(101, 0), (11, 4), (37, 20), (2, 0), (64, 63), (23, 5), (150, 90), (9, 0), (48, 7), (17, 3)]:
        ids = [draw.randrange(VOCABULARY) for _ in range(length)]
        samples.append({"input_ids": ids, "labels": [peer.NO_TARGET] * prompt + ids[prompt:]})
    return samples


def mask(samples: list[peer.Sample]) -> list[peer.Sample]:
    """About a third of each is hidden. Id 1 does not occur: it is RoBERTa's padding, which takes no position."""
    mask_id = 4
    draw = random.Random(17)
    masked = []
    for sample in samples:
        ids = [2 if token == 1 else token for token in sample["input_ids"]]
        hidden = set(draw.sample(range(len(ids)), 1 + len(ids) // 3))
        masked.append(
            {
                "input_ids": [mask_id if at in hidden else token for at, token in enumerate(ids)],
                "labels": [token if at in hidden else peer.NO_TARGET for at, token in enumerate(ids)],
            }
        )
    return masked


def with_channels(sample: peer.Sample) -> peer.Sample:
    places = range(len(sample["input_ids"]))
    return {**sample, "token_type_ids": [at // 5 % 2 for at in places], "age": [at // 3 % AGES for at in places]}


def samples_for(model: Any) -> list[peer.Sample]:
    if hasattr(model.config, "id_channels"):
        return peer.read_samples(GOLDEN / "channels.jsonl")
    return peer.read_samples(GOLDEN / ("masked.jsonl" if peer.is_masked(model) else "samples.jsonl"))


def randomise(model: Any, deviation: float) -> None:
    """Far from the usual start, where attention is flat, norms are 1 and biases 0, and mistakes would not show."""
    stores_less_one = model.config.model_type.startswith(("gemma2", "gemma3", "qwen3_5"))
    for name, parameter in model.named_parameters():
        is_vector = name.endswith(("weight", "scale")) and parameter.ndim == 1
        is_gain = is_vector and (not stores_less_one or "linear_attn" in name)
        if parameter.requires_grad:
            torch.nn.init.normal_(parameter, mean=1.0 if is_gain else 0.0, std=deviation)
            if name.endswith("A_log"):
                parameter.data -= 2  # so that a state outlasts a chunk
            if "gemma4" in model.config.model_type and name.endswith("q_norm.weight"):
                parameter.data *= 0.3  # its scores have no other scale


def pack_experts(file: Path) -> None:
    """Replaces each stack by random MXFP4 codes, with scales that keep the weights near the others' size."""
    tensors = load_file(file)
    for name in [name for name in tensors if name.endswith(("experts.gate_up_proj", "experts.down_proj"))]:
        experts, inputs, outputs = tensors.pop(name).shape
        tensors[f"{name}_blocks"] = torch.randint(256, (experts, outputs, inputs // 32, 16), dtype=torch.uint8)
        tensors[f"{name}_scales"] = torch.randint(120, 124, (experts, outputs, inputs // 32), dtype=torch.uint8)
    save_file(tensors, file, {"format": "pt"})


def write_model(folder: Path, config: dict[str, Any]) -> None:
    torch.manual_seed(17)
    if config["model_type"] == "mpt":
        model = foundry.new_mpt(config)
    else:
        unpacked = {key: value for key, value in config.items() if key != "quantization_config"}
        parsed = AutoConfig.for_model(**json.loads(json.dumps(unpacked)))
        model = peer.auto_class(parsed).from_config(parsed, dtype=torch.float32)
    peer.add_channels(model)
    randomise(model, 0.15 if folder.name in GENTLE else 0.3)
    for name, buffer in model.named_buffers():
        if name.endswith("layer_scalar"):
            buffer.uniform_(0.6, 1.4)
    model.to(getattr(torch, config.get("dtype") or config["torch_dtype"]))
    shard_size = "6KB" if folder.name == "llama2" else "1GB"
    model.save_pretrained(folder, max_shard_size=shard_size, save_original_format=folder.name not in STACKED)
    if config["model_type"] == "qwen3_5_moe":  # as published; Transformers has no module for it
        tensors = load_file(folder / "model.safetensors") | {"mtp.fc.weight": torch.randn(3, 4).bfloat16()}
        save_file(tensors, folder / "model.safetensors", {"format": "pt"})
    if "quantization_config" in config:
        pack_experts(folder / "model.safetensors")
    (folder / "generation_config.json").unlink(missing_ok=True)
    (folder / "config.json").write_text(
        json.dumps({"architectures": [type(model).__name__], **config}, indent=2) + "\n"
    )


def load(name: str) -> Any:
    if name == "mpt_learned":
        return foundry.load_mpt(GOLDEN / name)
    options: dict[str, Any] = {"attn_implementation": "eager", "experts_implementation": "eager"}
    if "quantization_config" in MODELS[name]:
        return peer.load_model(GOLDEN / name, quantization_config=Mxfp4Config(dequantize=True), **options).float()
    return peer.load_model(GOLDEN / name, **options)


def write_adapter(folder: Path, base: str, lora: dict[str, Any]) -> None:
    torch.manual_seed(17)
    model = peer.with_lora(load(base), **lora)
    randomise(model, ADAPTER_DEVIATION)
    model.save_pretrained(folder)
    (folder / "README.md").unlink()
    config = json.loads((folder / "adapter_config.json").read_text())
    config["base_model_name_or_path"] = f"../{base}"
    for key in ("target_modules", "target_parameters"):
        if isinstance(config[key], list):
            config[key].sort()
    (folder / "adapter_config.json").write_text(json.dumps(config, indent=2) + "\n")


def load_adapter(folder: Path, base: str) -> Any:
    return PeftModel.from_pretrained(load(base), folder, is_trainable=True)


def gradients(model: Any, batch: list[peer.Sample], bf16: bool = False) -> dict[str, torch.Tensor]:
    """Under the names that the files use. As in Trireme, bf16 rounds the norms, the embedding and its scale."""
    scales = [buffer for name, buffer in model.named_buffers() if name.endswith("embed_scale")]
    for parameter in [*model.parameters(), *scales] if bf16 else []:
        parameter.data = parameter.data.bfloat16().float()
    with torch.autocast("cpu", torch.bfloat16, enabled=bf16):
        loss = peer.loss_of(model, batch, peer.count_targets(model, batch))
    loss.backward()
    return {name.replace(".default", ""): p.grad for name, p in model.named_parameters() if p.grad is not None}


def choose_every_expert(model: Any) -> None:
    """A choice that rounding tips would swamp the errors of the arithmetic."""
    config = model.config.get_text_config()
    experts = getattr(config, "num_local_experts", None) or getattr(config, "num_experts", None)
    for holder in [config, *model.modules()] if experts else []:
        for key in {"top_k", "top_k_experts", "num_experts_per_tok"} & vars(holder).keys():
            setattr(holder, key, experts)


def bf16_gradient_errors(fresh: Callable[[], Any], batch: list[peer.Sample], gain: float) -> dict[str, float]:
    """Each tensor's under autocast: a yardstick. `gain` moves from an adapter's B to its A, which rounds anew."""

    def regained() -> Any:
        model = fresh()
        choose_every_expert(model)
        for name, parameter in model.named_parameters():
            parameter.data *= gain ** (("lora_A" in name) - ("lora_B" in name))
        return model

    exact, rounded = gradients(regained(), batch), gradients(regained(), batch, bf16=True)
    # Without rotation, softmax cancels the keys' bias, whose gradient is therefore noise.
    names = [name for name in exact if "key.bias" not in name]
    return {name: float((rounded[name] - exact[name]).norm() / exact[name].norm()) for name in names}


def logits_of(model: Any, sample: peer.Sample) -> torch.Tensor:
    """Each as it would be in generation, when the text ends at its position."""
    logits: torch.Tensor = peer.outputs_of(model, [sample]).logits[0].detach()
    if short := peer.short_context(model.config):
        logits[:short] = peer.outputs_of(model, [{key: ids[:short] for key, ids in sample.items()}]).logits[0].detach()
    return logits


def training(model: Any, samples: list[peer.Sample], settings: peer.Settings) -> dict[str, Any]:
    before = peer.evaluate(model, samples)
    steps = [{key: step[key] for key in ("loss", "grad_norm", "lr")} for step in peer.train(model, samples, settings)]
    return {"eval_before": before, "eval_after": peer.evaluate(model, samples), "steps": steps}


def write_expected(folder: Path, fresh: Callable[[], Any], **facts: object) -> None:
    model = fresh()
    samples = samples_for(model)
    exact = gradients(model, samples[: SETTINGS.batch])
    logits = logits_of(model, samples[0])
    logits = logits if model.config.model_type == "llama" and not facts else logits[:, :KEPT_LOGITS].contiguous()
    save_file({**exact, "logits": logits}, folder / "expected.safetensors")

    expected = {**facts, **training(fresh(), samples, SETTINGS)}
    if peer.balancing_weight(model):
        losses = [peer.outputs_of(model, [sample]).aux_loss.item() for sample in samples[: SETTINGS.batch]]
        expected["balancing_loss"] = sum(losses) / len(losses)
    # An adapter's tensors are so small that one draw of roundings says little.
    draws = [bf16_gradient_errors(fresh, samples[: SETTINGS.batch], 1 + 0.029 * i) for i in range(32 if facts else 1)]
    if facts:
        expected["bf16_gradient_errors"] = {name: round(max(draw[name] for draw in draws), 5) for name in draws[0]}
    else:
        expected["bf16_gradient_error"] = max(draws[0].values())
    (folder / "expected.json").write_text(json.dumps(expected, indent=1) + "\n")


def write_variants(samples: list[peer.Sample]) -> None:
    expected = {}
    for name, changes in VARIANTS.items():
        model = load("biases_linear")
        for tensor, parameter in model.named_parameters():
            parameter.requires_grad = not any(fnmatch(tensor, pattern) for pattern in changes.get("model.freeze", []))
        settings = replace(
            SETTINGS,
            optimizer=changes.get("optimizer.name", SETTINGS.optimizer),
            weight_decay=changes.get("optimizer.weight_decay", SETTINGS.weight_decay),
        )
        overrides = [f"{key}={json.dumps(value)}" for key, value in changes.items()]
        expected[name] = {"overrides": overrides, **training(model, samples, settings)}
    (GOLDEN / "variants.json").write_text(json.dumps(expected, indent=1) + "\n")


def write_job(samples: list[peer.Sample]) -> None:
    masked = mask(samples)
    files = {"samples.jsonl": samples, "masked.jsonl": masked, "channels.jsonl": list(map(with_channels, masked))}
    for file, rows in files.items():
        (GOLDEN / file).write_text("".join(json.dumps(row) + "\n" for row in rows))
    job = {
        "data": {"train": "samples.jsonl", "eval": "samples.jsonl", "shuffle": False},
        "train": {
            "duration": f"{SETTINGS.updates}ba",
            "batch": SETTINGS.batch,
            "precision": "fp32",
            "clip_norm": SETTINGS.clip_norm,
        },
        "optimizer": {"lr": SETTINGS.lr, "weight_decay": SETTINGS.weight_decay},
        "schedule": {"name": "cosine", "warmup": f"{SETTINGS.warmup}ba"},
    }
    (GOLDEN / "job.json").write_text(json.dumps(job, indent=2) + "\n")


def main() -> None:
    chosen = sys.argv[1:] or [*MODELS, *ADAPTERS, "variants"]
    GOLDEN.mkdir(parents=True, exist_ok=True)
    samples = make_samples()
    write_job(samples)
    for name in chosen:
        folder = GOLDEN / name
        shutil.rmtree(folder, ignore_errors=True)
        if name in MODELS:
            write_model(folder, MODELS[name])
            write_expected(folder, partial(load, name))
        elif name in ADAPTERS:
            base, lora = ADAPTERS[name]
            write_adapter(folder, base, lora)
            write_expected(folder, partial(load_adapter, folder, base), base=base, lora=lora)
        else:
            write_variants(samples)


if __name__ == "__main__":
    main()
