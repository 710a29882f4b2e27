"""Trains the jobs of tests/golden/import/foundry with LLM Foundry, on a CPU, and stores what it reports.

Run it in an environment with tools/foundry-requirements.txt.
"""

import json
import shutil
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from composer import Callback
from foundry_data import TEMPLATE, write_data
from llmfoundry.command_utils import train_from_yaml
from llmfoundry.registry import callbacks
from safetensors.torch import load_file

GOLDEN = Path(__file__).resolve().parent.parent / "tests/golden"
FOLDER = GOLDEN / "import/foundry"


@dataclass
class Case:
    job: str
    overrides: list[str] = field(default_factory=list)
    weights: str = ""  # of an MPT, which Foundry would otherwise draw at random


def both_loaders(*overrides: str) -> list[str]:
    return [f"{loader}.{override}" for loader in ("train_loader", "eval_loader") for override in overrides]


CHATS = both_loaders("dataset.hf_kwargs.data_dir=${variables.here}/chats")
CASES = {
    "pairs": Case("finetune.yaml"),
    "mean_of_microbatches": Case(
        "finetune.yaml",
        [
            *both_loaders("drop_last=false"),
            *["accumulate_train_batch_on_tokens=false", "max_duration=4ep", "eval_interval=2", "algorithms=null"],
            *["scheduler.t_warmup=0.3dur", "scheduler.alpha_i=0.5", "scheduler.alpha_f=0.2"],
        ],
    ),
    "chat_lion": Case(
        "finetune.yaml",
        [
            *CHATS,
            f"tokenizer.kwargs.chat_template={json.dumps(TEMPLATE)}",
            *["optimizer.name=decoupled_lionw", "optimizer.lr=5e-4", "eval_subset_num_batches=1"],
            *["scheduler.name=cosine_with_warmup", "scheduler.t_warmup=1ep", "scheduler.t_max=30ba"],
        ],
    ),
    "chatml_all_turns": Case(
        "finetune.yaml",
        [
            *CHATS,
            *both_loaders("dataset.target_responses=all", "dataset.target_prompts=length>=25"),
            *["variables.length=72", "scheduler.name=constant_with_warmup", "scheduler.alpha=0.5"],
        ],
    ),
    "alpaca_inv_sqrt": Case(
        "finetune.yaml",
        [
            "train_loader.dataset.hf_kwargs={data_dir: '${variables.here}', data_files: alpaca.jsonl}",
            "train_loader.dataset.preprocessing_fn=tatsu-lab/alpaca",
            "scheduler={name: inv_sqrt_with_warmup, t_scale: 3ba, t_cooldown: 6ba}",
            *["scheduler.alpha_f_decay=0.2", "scheduler.alpha_f_cooldown=0.05", "optimizer.disable_grad=[norm,0.mlp]"],
        ],
    ),
    "token_clock": Case(
        "finetune.yaml",
        ["max_duration=3000tok", "scheduler.t_warmup=500tok", "eval_interval=1000tok", "train_subset_num_batches=3"],
    ),
    "tokenised_turns": Case(
        "finetune.yaml",
        [
            "train_loader.dataset={hf_name: null, hf_kwargs: null, split: turns}",
            "train_loader.dataset.streams.only.local=${variables.here}/shards",
            "eval_loader=null",
            "eval_first=false",
        ],
    ),
    "mpt_tokens": Case("pretrain.yaml", weights="mpt_learned"),
    "mpt_rope_text": Case(
        "pretrain.yaml",
        [
            "model={no_bias: true, logit_scale: null, attn_config: {rope: true, rope_impl: hf, rope_theta: 40}}",
            *["model.attn_config.sliding_window_size=5", "train_loader.dataset.split=text"],
        ],
        weights="mpt_alibi",
    ),
}


class Rates(Callback):  # type: ignore[misc]
    """Composer's own monitor reports the learning rate of the next update."""

    def __init__(self) -> None:
        self.used: list[float] = []

    def before_train_batch(self, state: Any, logger: Any) -> None:
        self.used.append(state.optimizers[0].param_groups[0]["lr"])


def as_composer_checkpoint(model: str, path: Path) -> Path:
    weights = load_file(GOLDEN / "models" / model / "model.safetensors")
    torch.save({"state": {"model": {f"model.{name}": each.float() for name, each in weights.items()}}}, path)
    return path


def run(case: Case, scratch: Path) -> dict[str, Any]:
    # Shards are unpacked where they lie.
    here = shutil.copytree(FOLDER, scratch / "job")
    overrides = [f"variables.here={here}", f"variables.models={GOLDEN / 'models'}", *case.overrides]
    overrides += ["callbacks.rates={}", "loggers.inmemory={}", "log_to_console=false", "python_log_level=warning"]
    if case.weights:
        checkpoint = as_composer_checkpoint(case.weights, scratch / "weights.pt")
        overrides += [f"load_path={checkpoint}", "load_weights_only=true"]
    trainer = train_from_yaml(str(here / case.job), [*overrides, "log_config=false"])
    logged = next(each.data for each in trainer.logger.destinations if hasattr(each, "data"))
    rates = next(each.used for each in trainer.state.callbacks if isinstance(each, Rates))
    scores = {time.batch.value: float(loss) for time, loss in logged.get("metrics/eval/LanguageCrossEntropy", [])}
    trainer.close()
    return {
        **vars(case),
        "loss": [round(float(loss), 7) for _, loss in logged["loss/train/total"]],
        "lr": rates,
        "eval": [[step, round(loss, 7)] for step, loss in scores.items()],
    }


def main() -> None:
    write_data(FOLDER)
    callbacks.register("rates", func=Rates)
    lines = []
    with tempfile.TemporaryDirectory() as scratch:
        for name, case in CASES.items():
            lines.append(f"{json.dumps(name)}: {json.dumps(run(case, Path(scratch) / name))}")
    (FOLDER / "expected.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
