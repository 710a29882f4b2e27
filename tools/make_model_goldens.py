"""Writes tests/golden/models: tiny Llamas, and what PyTorch with Transformers computes with them in fp32."""

import json
import random
import shutil
from pathlib import Path
from typing import Any

import peer
import torch
from safetensors.torch import save_file
from transformers import LlamaConfig, LlamaForCausalLM

GOLDEN = Path(__file__).resolve().parent.parent / "tests/golden/models"
VOCABULARY = 67
SETTINGS = peer.Settings(updates=10, batch=4, lr=3e-3, warmup=2, weight_decay=0.1, clip_norm=0.5)
COMMON = {
    "architectures": ["LlamaForCausalLM"],
    "model_type": "llama",
    "vocab_size": VOCABULARY,
    "hidden_size": 16,
    "intermediate_size": 24,
    "num_hidden_layers": 2,
    "max_position_embeddings": 512,
}


def llama3_scaling(factor: float) -> dict[str, Any]:
    """The original context is far shorter than the samples, so that every band of frequencies matters."""
    bands = {"low_freq_factor": 1.0, "high_freq_factor": 4.0, "original_max_position_embeddings": 32}
    return {"rope_type": "llama3", "factor": factor, **bands}


# Each config is spelled as one generation of Transformers writes it.
MODELS: dict[str, dict[str, Any]] = {
    "llama2": {"num_attention_heads": 2, "pad_token_id": 0, "rope_scaling": None, "torch_dtype": "float16"},
    "llama3_1": {
        "hidden_size": 32,
        "num_attention_heads": 8,
        "num_key_value_heads": 2,
        "rms_norm_eps": 1e-2,
        "rope_theta": 50.0,
        "rope_scaling": llama3_scaling(8.0),
        "torch_dtype": "bfloat16",
    },
    "llama3_2": {
        "num_attention_heads": 3,
        "num_key_value_heads": 1,
        "hidden_size": 18,
        "head_dim": 12,
        "tie_word_embeddings": True,
        "pad_token_id": 5,
        "rope_parameters": {"rope_theta": 500.0, **llama3_scaling(32.0)},
        "dtype": "bfloat16",
    },
    "biases_linear": {
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "attention_bias": True,
        "mlp_bias": True,
        "rope_scaling": {"type": "linear", "factor": 4.0},
        "torch_dtype": "float32",
    },
    "yarn": {
        "num_attention_heads": 1,
        "rope_theta": 100.0,
        "rope_scaling": {"rope_type": "yarn", "factor": 8.0, "original_max_position_embeddings": 64},
        "torch_dtype": "bfloat16",
    },
}


def make_samples() -> list[peer.Sample]:
    """Ten of unequal length, so that an epoch ends on a short batch; most have a prompt that is not a target."""
    draw = random.Random(17)
    samples = []
    for length, prompt in [(101, 0), (11, 4), (37, 20), (2, 0), (64, 63), (23, 5), (150, 90), (9, 0), (48, 7), (17, 3)]:
        ids = [draw.randrange(VOCABULARY) for _ in range(length)]
        samples.append({"input_ids": ids, "labels": [peer.NO_TARGET] * prompt + ids[prompt:]})
    return samples


def write_model(folder: Path, config: dict[str, Any]) -> None:
    torch.manual_seed(17)
    model = LlamaForCausalLM(LlamaConfig(**json.loads(json.dumps(config))))
    # Far from the usual start, where attention is flat, norms are 1 and biases 0, and mistakes would not show.
    for name, parameter in model.named_parameters():
        torch.nn.init.normal_(parameter, mean=1.0 if "norm" in name else 0.0, std=0.3)
    model.to(getattr(torch, config.get("dtype") or config["torch_dtype"]))
    model.save_pretrained(folder, max_shard_size="6KB" if folder.name == "llama2" else "1GB")
    (folder / "generation_config.json").unlink(missing_ok=True)
    (folder / "config.json").write_text(json.dumps(config, indent=2) + "\n")


def bf16_gradient_error(folder: Path, batch: list[peer.Sample], exact: dict[str, torch.Tensor]) -> float:
    """The worst tensor's, in PyTorch under autocast: a yardstick. As in Trireme, norms and the embedding round too."""
    model = peer.load_model(folder)
    for parameter in model.parameters():
        parameter.data = parameter.data.bfloat16().float()
    with torch.autocast("cpu", torch.bfloat16):
        loss = peer.loss_of(model, batch, peer.count_targets(batch))
    loss.backward()
    return max(float((p.grad - exact[name]).norm() / exact[name].norm()) for name, p in model.named_parameters())


def write_expected(folder: Path, samples: list[peer.Sample]) -> None:
    model = peer.load_model(folder)
    first_batch = samples[: SETTINGS.batch]
    peer.loss_of(model, first_batch, peer.count_targets(first_batch)).backward()
    tensors = {name: parameter.grad.clone() for name, parameter in model.named_parameters()}
    tensors["logits"] = model(torch.tensor([samples[0]["input_ids"]])).logits[0].detach()
    save_file(tensors, folder / "expected.safetensors")

    model.zero_grad()
    before = peer.evaluate(model, samples)
    steps = [{key: step[key] for key in ("loss", "grad_norm", "lr")} for step in peer.train(model, samples, SETTINGS)]
    expected = {"eval_before": before, "eval_after": peer.evaluate(model, samples), "steps": steps}
    expected["bf16_gradient_error"] = bf16_gradient_error(folder, first_batch, tensors)
    (folder / "expected.json").write_text(json.dumps(expected, indent=1) + "\n")


def main() -> None:
    shutil.rmtree(GOLDEN, ignore_errors=True)
    GOLDEN.mkdir(parents=True)
    samples = make_samples()
    (GOLDEN / "samples.jsonl").write_text("".join(json.dumps(sample) + "\n" for sample in samples))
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
    for name, changes in MODELS.items():
        write_model(GOLDEN / name, {**COMMON, **changes})
        write_expected(GOLDEN / name, samples)


if __name__ == "__main__":
    main()
