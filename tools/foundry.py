"""What LLM Foundry has and PyTorch with Transformers lacks: the other forms of MPT, and Lion."""

import json
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from transformers import MptConfig, MptForCausalLM
from transformers.models.mpt.modeling_mpt import build_mpt_alibi_tensor


def new_mpt(config: dict[str, Any]) -> Any:
    """Transformers' MPT, which is always the one with ALiBi and no biases, altered to follow the config."""
    attention = config["attn_config"]
    model: Any = MptForCausalLM(MptConfig(**json.loads(json.dumps(config))))
    body = model.transformer
    if not config["no_bias"]:
        for module in body.modules():
            if isinstance(module, torch.nn.Linear | torch.nn.LayerNorm):
                module.bias = torch.nn.Parameter(torch.zeros(len(module.weight)))

    def penalties(heads: int, length: int, **_: object) -> Any:
        return build_mpt_alibi_tensor(heads, length, attention.get("alibi_bias_max", 8)) * attention["alibi"]

    body.build_mpt_alibi_tensor = penalties
    if not attention["alibi"]:
        body.wpe = torch.nn.Embedding(config["max_seq_len"], config["d_model"])
        body.wte.register_forward_hook(lambda _module, _ids, rows: rows + body.wpe.weight[: rows.shape[1]])
    if config.get("logit_scale"):
        model.lm_head.register_forward_hook(lambda _module, _hidden, logits: logits * config["logit_scale"])
    return model


def load_mpt(folder: Path) -> Any:
    model = new_mpt(json.loads((folder / "config.json").read_text()))
    weights = load_file(folder / "model.safetensors")
    model.load_state_dict({"lm_head.weight": weights["transformer.wte.weight"], **weights})
    return model


class Lion(torch.optim.Optimizer):  # type: ignore[misc]
    """Decays as torch.optim.AdamW does."""

    def __init__(self, groups: list[dict[str, Any]], lr: float, betas: tuple[float, float] = (0.9, 0.99)) -> None:
        super().__init__(groups, {"lr": lr, "betas": betas})

    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            beta1, beta2 = group["betas"]
            for parameter in group["params"]:
                mean = self.state[parameter].setdefault("mean", torch.zeros_like(parameter))
                parameter.data *= 1 - group["lr"] * group["weight_decay"]
                parameter.data -= group["lr"] * (beta1 * mean + (1 - beta1) * parameter.grad).sign()
                mean.lerp_(parameter.grad, 1 - beta2)
