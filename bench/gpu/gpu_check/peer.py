"""The same work in PyTorch with Transformers, on the GPU if it sees one. It prints lines of JSON as it goes."""

from __future__ import annotations

import argparse
import contextlib
import gc
import json
import sys
import time
import traceback
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from .runner import PEER_IS_ABSENT, json_lines

try:
    import torch
    import transformers
except ImportError as absence:
    print(f"{sys.executable} has no {absence.name}; name another with --python", file=sys.stderr)
    sys.exit(PEER_IS_ABSENT)

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
NO_TARGET = -100

# As bench/gpu/qwen2.5-0.5b.yaml.
QWEN_CONFIG = {"vocab_size": 151936, "hidden_size": 896, "intermediate_size": 4864, "num_hidden_layers": 24}
QWEN_CONFIG |= {"num_attention_heads": 14, "num_key_value_heads": 2, "tie_word_embeddings": True}
MICROBATCH_ROWS = 16


def report(name: str, value: object) -> None:
    print(json.dumps({name: value}), flush=True)


def load(folder: Path) -> Any:
    return transformers.AutoModelForCausalLM.from_pretrained(folder).float().to(DEVICE)


def mean_loss(model: Any, samples: list[dict[str, list[int]]]) -> float:
    """Over all targets, one sample at a time. Where gradients are on, it adds the loss's."""
    targets = sum(label != NO_TARGET for sample in samples for label in sample["labels"][1:])
    total = 0.0
    for sample in samples:
        ids, labels = (torch.tensor(sample[name], device=DEVICE) for name in ("input_ids", "labels"))
        with torch.autocast(DEVICE, torch.bfloat16):
            logits = model(input_ids=ids[None], use_cache=False).logits[0, :-1]
        loss = torch.nn.functional.cross_entropy(logits.float(), labels[1:], reduction="sum") / targets
        if loss.requires_grad:
            loss.backward()
        total += loss.item()
    return total


def train_as_main_job(folder: Path, updates: int) -> dict[str, Any]:
    """With the settings of bench/gpu/main-job.yaml."""
    samples = json_lines((folder / "samples.jsonl").read_text())
    model = load(folder / "start/model").train()
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-5, weight_decay=0)
    steps = []
    for _ in range(updates):
        loss = mean_loss(model, samples)
        steps.append({"loss": loss, "grad_norm": torch.nn.utils.clip_grad_norm_(model.parameters(), 1).item()})
        optimizer.step()
        optimizer.zero_grad()
    with torch.no_grad():
        return {"steps": steps, "loss_of_export": mean_loss(load(folder / "run/model"), samples)}


def head_loss(hidden: Any, table: Any, labels: Any) -> Any:
    """Compiled, the cross-entropy is fused and the logits never exist in fp32."""
    return torch.nn.functional.cross_entropy((hidden @ table.T).float(), labels)


def time_updates(model: Any, rows: Any, loss_of: Callable[..., Any], lr: float) -> list[dict[str, float]]:
    """The first update has one microbatch, since it is not timed."""
    optimizer = torch.optim.AdamW(model.parameters(), lr=lr, weight_decay=0, fused=True)
    labels = torch.nn.functional.pad(rows[:, 1:], (0, 1), value=NO_TARGET)
    steps = []
    for count in (min(MICROBATCH_ROWS, len(rows)), len(rows), len(rows)):
        started = time.perf_counter()
        total = torch.zeros((), device=DEVICE)
        for first in range(0, count, MICROBATCH_ROWS):
            ids = rows[first : first + MICROBATCH_ROWS]
            hidden = model.model(input_ids=ids, use_cache=False).last_hidden_state
            targets = labels[first : first + MICROBATCH_ROWS].flatten()
            loss = loss_of(hidden.flatten(0, 1), model.lm_head.weight, targets) * (len(ids) / count)
            loss.backward()
            total += loss.detach()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimizer.step()
        optimizer.zero_grad()
        loss_now = total.item()  # waits for the GPU
        steps.append({"loss": loss_now, "tokens": rows[:count].numel(), "seconds": time.perf_counter() - started})
    return steps


def time_form(rows: Any, config: dict[str, Any], lr: float, compiled: bool, cudnn: bool) -> list[dict[str, float]]:
    """All in bf16, as the benchmark is. Blocks are compiled one by one, which is far quicker than the whole."""
    from torch.nn.attention import SDPBackend, sdpa_kernel

    torch.compiler.reset()
    with torch.device(DEVICE):
        model = transformers.Qwen2ForCausalLM(transformers.Qwen2Config(**QWEN_CONFIG | config)).bfloat16().train()
    for module in (*model.model.layers, model.model.norm) if compiled else ():
        module.compile()
    with sdpa_kernel(SDPBackend.CUDNN_ATTENTION) if cudnn else contextlib.nullcontext():
        return time_updates(model, rows, torch.compile(head_loss) if compiled else head_loss, lr)


def forms(path: Path, config: dict[str, Any], lr: float) -> dict[str, Callable[[], object]]:
    """Those that are likely to be fastest come first, in case the time runs out."""
    rows = torch.tensor([row["input_ids"] for row in json_lines(path.read_text())], device=DEVICE)
    form = partial(time_form, rows, config, lr)
    found: dict[str, Callable[[], object]] = {"compiled": partial(form, compiled=True, cudnn=False)}
    if DEVICE == "cuda" and torch.cuda.get_device_capability()[0] >= 9:
        found["compiled, with cuDNN's attention"] = partial(form, compiled=True, cudnn=True)
    return {**found, "eager": partial(form, compiled=False, cudnn=False)}


def run_each(jobs: Mapping[str, Callable[[], object]]) -> bool:
    """One that fails, for want of memory say, does not cost the others."""
    all_ran = True
    for name, job in jobs.items():
        try:
            report(name, job())
        except Exception:
            traceback.print_exc()
            all_ran = False
        gc.collect()
    return all_ran


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", choices=["train", "time"])
    parser.add_argument("paths", type=Path, nargs="+")
    parser.add_argument("--updates", type=int, default=4)
    parser.add_argument("--lr", type=float, default=1e-4, help="smaller steps would be lost in bf16 weights")
    parser.add_argument("--config", type=json.loads, default={})
    arguments = parser.parse_args()
    report("versions", f"PyTorch {torch.__version__} and Transformers {transformers.__version__}, on {DEVICE}")
    if arguments.work == "time":
        jobs = forms(arguments.paths[0], arguments.config, arguments.lr)
    else:
        jobs = {folder.name: partial(train_as_main_job, folder, arguments.updates) for folder in arguments.paths}
    return 0 if run_each(jobs) else 1


if __name__ == "__main__":
    sys.exit(main())
