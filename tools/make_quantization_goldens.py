"""Stores what PEFT makes of adapters on quantised bases, as jobs of tests/golden/objectives.

  scripts/with-oracle tools/make_quantization_goldens.py

NF4 is bitsandbytes' own, through Transformers. The jobs train by SGD, so a weight's change is the sum of its gradients.
"""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import peer
import torch
from bitsandbytes.functional import dequantize_4bit, quantize_4bit
from golden_configs import EVERY_PROJECTION, LLAMA, STACKS
from make_model_goldens import randomise
from make_objective_goldens import BATCH, GOLDEN, RATE, saved
from safetensors.torch import load_file, save_file
from transformers import AutoConfig, AutoModelForCausalLM, BitsAndBytesConfig, FineGrainedFP8Config, Mxfp4Config

UPDATES = 2
SAMPLES = "../../models/samples.jsonl"
# The MLP's matrices have more than one span of 256 scales, and no row is whole blocks of 64 values.
WIDE = {**LLAMA, "hidden_size": 72, "intermediate_size": 232, "head_dim": 6}
WIDE |= {"num_attention_heads": 4, "num_key_value_heads": 2}
NARROW = {**WIDE, "hidden_size": 32, "intermediate_size": 48, "head_dim": 8}
FP8_BLOCK = (8, 16)


@dataclass
class Job:
    base: str  # from the job's folder
    targets: list[str]
    quantizes: bool = False  # on loading


JOBS = {
    "nf4_lora": Job("../wide", [*EVERY_PROJECTION, "lm_head"], quantizes=True),
    "nf4_phi3_lora": Job("../../models/phi3", ["qkv_proj", "gate_up_proj"], quantizes=True),
    "nf4_gpt2_lora": Job("../../models/gpt2", ["c_attn", "c_proj"], quantizes=True),
    "nf4_experts_lora": Job("../../models/mixtral", ["q_proj", *STACKS], quantizes=True),
    "stored_nf4_lora": Job("../wide_nf4", ["q_proj", "up_proj", "down_proj"]),
    "stored_single_nf4_lora": Job("../narrow_nf4", ["v_proj", "down_proj"]),
    "stored_fp8_lora": Job("../narrow_fp8", ["v_proj", "down_proj"]),
    "stored_mxfp4_lora": Job("../../models/gpt_oss_mxfp4", ["v_proj", *STACKS]),
}


def nf4(double: bool = True, **more: Any) -> Any:
    return BitsAndBytesConfig(load_in_4bit=True, bnb_4bit_quant_type="nf4", bnb_4bit_use_double_quant=double, **more)


def load(folder: Path, quantization: Any = None) -> Any:
    options = {"attn_implementation": "eager", "experts_implementation": "eager", "device_map": "cpu"}
    return peer.load_model(folder, **options, **({"quantization_config": quantization} if quantization else {}))


def save(model: Any, name: str) -> Path:
    shutil.rmtree(GOLDEN / name, ignore_errors=True)
    model.save_pretrained(GOLDEN / name)
    (GOLDEN / name / "generation_config.json").unlink()
    return GOLDEN / name


def write_plain(name: str, config: dict[str, Any]) -> Path:
    torch.manual_seed(17)
    model = AutoModelForCausalLM.from_config(AutoConfig.for_model(**config))
    randomise(model, 0.1)
    return save(model.to(torch.bfloat16), name)


def store_in_fp8(folder: Path) -> None:
    """In the layout of Qwen3's FP8 releases. Transformers makes it only on a GPU."""
    tensors = load_file(folder / "model.safetensors")
    for name in [name for name in tensors if name.endswith("_proj.weight")]:
        rows, cols = tensors[name].shape
        blocks = tensors[name].float().view(-1, FP8_BLOCK[0], cols // FP8_BLOCK[1], FP8_BLOCK[1])
        scales = blocks.abs().amax(dim=(1, 3), keepdim=True) / torch.finfo(torch.float8_e4m3fn).max
        tensors[name] = (blocks / scales).view(rows, cols).to(torch.float8_e4m3fn)
        tensors[f"{name}_scale_inv"] = scales[:, 0, :, 0].contiguous()
    save_file(tensors, folder / "model.safetensors", {"format": "pt"})
    config = json.loads((folder / "config.json").read_text())
    config["quantization_config"] = {"quant_method": "fp8", "fmt": "e4m3", "weight_block_size": FP8_BLOCK}
    (folder / "config.json").write_text(json.dumps(config, indent=2) + "\n")


def write_bases() -> None:
    save(load(write_plain("wide", WIDE), nf4()), "wide_nf4")
    narrow = write_plain("narrow_fp8", NARROW)
    save(load(narrow, nf4(double=False, llm_int8_skip_modules=["lm_head", "model.layers.1.mlp"])), "narrow_nf4")
    store_in_fp8(narrow)


def quantize_experts(model: Any) -> None:
    """Transformers leaves stacked experts whole. Here each matrix that their files hold is quantised."""
    for name, stack in model.named_parameters():
        if name.endswith(tuple(STACKS)):
            for matrix in stack.data.view(len(stack) * (2 if "gate_up" in name else 1), -1, stack.shape[-1]):
                matrix.copy_(dequantize_4bit(*quantize_4bit(matrix, quant_type="nf4", compress_statistics=True)))


def load_base(folder: Path, quantizes: bool) -> Any:
    if quantizes:
        model = load(folder, nf4())
        quantize_experts(model)
        return model
    method = json.loads((folder / "config.json").read_text())["quantization_config"]["quant_method"]
    if method == "bitsandbytes":
        return load(folder)
    expanded = FineGrainedFP8Config(weight_block_size=FP8_BLOCK, dequantize=True)
    return load(folder, expanded if method == "fp8" else Mxfp4Config(dequantize=True)).float()


def adapter_of(model: Any) -> dict[str, torch.Tensor]:
    return {name: tensor for name, tensor in saved(model).items() if "lora_" in name}


def train(model: Any, samples: list[peer.Sample]) -> dict[str, Any]:
    """It never calls eval(), in which bitsandbytes may multiply in bf16."""
    trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
    optimizer, steps = torch.optim.SGD(trained, RATE), []
    for first in range(0, UPDATES * BATCH, BATCH):
        batch = samples[first : first + BATCH]
        loss = peer.loss_of(model, batch, peer.count_targets(model, batch))
        optimizer.zero_grad()
        loss.backward()
        norm = torch.nn.utils.get_total_norm([parameter.grad for parameter in trained])
        steps.append({"loss": loss.item(), "grad_norm": norm.item()})
        optimizer.step()
    return {"steps": steps, "eval": {"loss": peer.loss_of(model, samples, peer.count_targets(model, samples)).item()}}


def write_job(name: str, job: Job) -> None:
    folder = GOLDEN / name
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    lora: dict[str, Any] = {"rank": 2, "alpha": 4, "targets": job.targets}
    model = peer.with_lora(load_base((folder / job.base).resolve(), job.quantizes), **lora)
    torch.manual_seed(17)
    randomise(model, 0.1)
    model.save_pretrained(folder, save_embedding_layers=False)
    (folder / "README.md").unlink()
    config = json.loads((folder / "adapter_config.json").read_text()) | {"base_model_name_or_path": job.base}
    config |= {key: sorted(config[key]) for key in ("target_modules", "target_parameters") if config[key]}
    (folder / "adapter_config.json").write_text(json.dumps(config, indent=2) + "\n")

    before = adapter_of(model)
    expected = train(model, peer.read_samples(folder / SAMPLES))
    save_file({key: after - before[key] for key, after in adapter_of(model).items()}, folder / "changes.safetensors")
    (folder / "expected.json").write_text(json.dumps(expected, indent=1) + "\n")
    keys = {
        "model": {"source": ".", "lora": lora} | ({"quantize": "nf4"} if job.quantizes else {}),
        "data": {"train": SAMPLES, "eval": SAMPLES, "shuffle": False},
        "train": {"duration": f"{UPDATES}ba", "batch": BATCH, "precision": "fp32", "clip_norm": 0},
        "optimizer": {"lr": RATE * 1e6, "eps": 1e6, "betas": [0, 0], "weight_decay": 0},
        "schedule": {"name": "constant", "warmup": "0ba"},
        "export": {"dtype": "fp32"},
    }
    (folder / "job.json").write_text(json.dumps(keys, indent=1) + "\n")


def main() -> None:
    torch.set_num_threads(1)
    write_bases()
    for name, job in JOBS.items():
        write_job(name, job)


if __name__ == "__main__":
    main()
