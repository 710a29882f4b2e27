"""Whether jobs on the GPU train as they do in PyTorch, on the CPU and on one rank."""

from __future__ import annotations

import filecmp
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from . import inputs
from .errors import SkipError, require
from .runner import JOBS, Runner, json_lines

Steps = Sequence[Mapping[str, Any]]


def require_falling_loss(steps: Steps) -> None:
    losses = [step["loss"] for step in steps]  # null if it is not finite
    require(None not in losses, f"the loss is not finite: {losses}")
    require(len(losses) > 1 and losses[-1] < losses[0], f"the loss does not fall: {losses}")


def require_alike(steps: Steps, expected: Steps, loss: float, grad_norm: float) -> None:
    """The limits are relative."""
    require(len(steps) == len(expected) > 0, f"it made {len(steps)} updates, not {len(expected)}")
    for update in range(len(steps)):
        for name, most in (("loss", loss), ("grad_norm", grad_norm)):
            got, wanted = steps[update][name], expected[update][name]
            is_close = None not in (got, wanted) and abs(got - wanted) <= most * abs(wanted) + 1e-6
            require(is_close, f"the {name} of update {update + 1} is {got}, not {wanted}")


@dataclass
class Case:
    """A model of two blocks, and the lengths of the rows in its one batch."""

    name: str
    config: dict[str, Any]
    lengths: list[int]


def main_cases(tiny: bool) -> list[Case]:
    def qwen2(vocabulary: int, width: int, mlp: int, heads: int, kv_heads: int, tied: bool) -> dict[str, Any]:
        sizes = {"vocab_size": vocabulary, "hidden_size": width, "intermediate_size": mlp, "num_hidden_layers": 2}
        attention = {"num_attention_heads": heads, "num_key_value_heads": kv_heads, "max_position_embeddings": 8192}
        return {"model_type": "qwen2", **sizes, **attention, "tie_word_embeddings": tied}

    def gpt2(vocabulary: int, width: int, heads: int) -> dict[str, Any]:
        sizes = {"vocab_size": vocabulary, "n_embd": width, "n_layer": 2, "n_head": heads, "n_positions": 1024}
        return {"model_type": "gpt2", **sizes, "resid_pdrop": 0, "embd_pdrop": 0, "attn_pdrop": 0}

    rows = [9, 6] if tiny else [1024, 333, 700, 9, 1000, 128, 517, 901]
    return [
        Case("152k-vocabulary", qwen2(24, 32, 16, 2, 1, True) if tiny else qwen2(151936, 896, 4864, 14, 2, True), rows),
        Case("odd-vocabulary", gpt2(21, 16, 1) if tiny else gpt2(50257, 768, 12), rows),
        Case(
            "8k-sample",
            qwen2(24, 16, 16, 1, 1, False) if tiny else qwen2(8192, 3584, 4096, 28, 4, False),
            [40 if tiny else 8192],
        ),
    ]


def prepare(runner: Runner, case: Case) -> list[str]:
    """Writes the case's config, tokenizer and rows into its folder, and returns the job's keys for them."""
    folder = runner.work / case.name
    (folder / "config").mkdir(parents=True)
    (folder / "config/config.json").write_text(json.dumps({**case.config, "bos_token_id": 0, "eos_token_id": 0}))
    inputs.write_tokenizer(folder / "config", case.config["vocab_size"])
    inputs.write_text_rows(folder / "rows.jsonl", case.lengths, case.config["vocab_size"])
    keys = [f"model.source={folder / 'config'}", "model.init=random", f"data.train={folder / 'rows.jsonl'}"]
    return [*keys, f"train.batch={len(case.lengths)}", *(["train.duration=2ba"] if runner.tiny else [])]


def train_case(runner: Runner, case: Case) -> None:
    """Leaves what the peer needs: the starting weights, the samples and the trained model."""
    folder = runner.work / case.name
    keys = prepare(runner, case)
    runner.train("main-job", f"{case.name}/start", *keys, "train.duration=1ba", "optimizer.lr=0")
    keys += [f"model.source={folder / 'start/model'}", "model.init=pretrained", f"data.eval={folder / 'rows.jsonl'}"]
    samples = runner.trireme("data", JOBS / "main-job.yaml", *keys, "--json").require_success().out
    (folder / "samples.jsonl").write_text(samples)
    lengths = [len(sample["input_ids"]) for sample in json_lines(samples)]
    require(lengths == case.lengths, f"the samples have {lengths} tokens, not {case.lengths}")

    steps = runner.train("main-job", f"{case.name}/run", *keys)
    runner.facts[case.name] = {
        "steps": [{name: step[name] for name in ("loss", "grad_norm")} for step in steps],
        "final_loss": json.loads((folder / "run/status.json").read_text())["eval_loss"],
    }
    require_falling_loss(steps)


def main_job(runner: Runner) -> None:
    for case in main_cases(runner.tiny):
        with runner.check(f"{case.name}: text goes in, the loss falls and a model comes out"):
            train_case(runner, case)
    trained = list(runner.facts)
    if not trained:
        return

    found: dict[str, Any] = {}
    with runner.check("PyTorch trains the same models"):
        updates = len(runner.facts[trained[0]]["steps"])
        ended = runner.peer("train", f"--updates={updates}", *(runner.work / name for name in trained))
        found = ended.facts()
        runner.facts["pytorch"] = found
        ended.require_success()
    for name in (name for name in trained if name in found):
        with runner.check(f"{name}: losses and gradient norms are PyTorch's"):
            steps, expected = runner.facts[name]["steps"], found[name]["steps"]
            require_alike(steps, expected, loss=0.005, grad_norm=0.05)
            # A few updates may move the loss by less than that.
            fall, wanted = (each[0]["loss"] - each[-1]["loss"] for each in (steps, expected))
            require(abs(fall - wanted) <= 0.2 * wanted + 1e-3, f"the loss falls by {fall}, not {wanted}")
        with runner.check(f"{name}: Transformers gives the export the loss that the run reported"):
            ours, theirs = runner.facts[name]["final_loss"], found[name]["loss_of_export"]
            require(abs(theirs - ours) <= 0.002 * ours, f"it gives {theirs}, not {ours}")


def require_exact_resume(runner: Runner, job: str, *keys: object, updates: int = 4) -> None:
    def train(run: str, duration: int, **options: Any) -> Path:
        runner.train(job, run, *keys, "train.deterministic=true", f"train.duration={duration}ba", **options)
        return runner.work / run

    whole = train("whole", updates)
    keys = (*keys, f"checkpoint.every={updates // 2}ba")
    train("resumed", updates // 2)
    resumed = train("resumed", updates, variables={})  # as a user's first job would, this takes the short self-test
    require(json.loads((resumed / "status.json").read_text())["resumed_from"] == updates // 2, "it did not resume")
    weights = "model/model.safetensors"
    require(filecmp.cmp(whole / weights, resumed / weights, shallow=False), "the weights differ")


def resume(runner: Runner) -> None:
    with runner.check("a deterministic run resumes with the same bits"):
        keys = prepare(runner, main_cases(runner.tiny)[0])
        require_exact_resume(runner, "main-job", *keys, updates=2 if runner.tiny else 4)


def check_like(runner: Runner, claim: str, run: str, tolerance: float, *keys: object) -> None:
    """Trains the small job, and holds it to an earlier run."""
    with runner.check(claim):
        steps = runner.train("small", f"run-{len(list(runner.work.iterdir()))}", *keys)
        require_alike(steps, runner.steps(run), loss=tolerance, grad_norm=tolerance)


def against_the_cpu(runner: Runner) -> None:
    inputs.write_id_rows(runner.work / "rows.jsonl", inputs.mixed_lengths(200, 600), 2048)
    fp32 = "train.precision=fp32"
    with runner.check("the small job trains on the CPU"):
        runner.train("small", "cpu", "train.device=cpu", fp32)
    check_like(runner, "fp32 trains as on the CPU", "cpu", 0.002, fp32)
    check_like(runner, "bf16 trains as on the CPU", "cpu", 0.05)
    check_like(runner, "so does deterministic bf16", "cpu", 0.05, "train.deterministic=true")
    for key in ("parallel.recompute=full", "parallel.offload=optimizer", "parallel.offload=all"):
        check_like(runner, f"{key} changes nothing", "cpu", 0.002, fp32, key)
    with runner.check("a deterministic run resumes with the same bits"):
        require_exact_resume(runner, "small")
    with runner.check("a job that cannot fit exits with 3"):
        huge = ("hidden_size=16384", "num_attention_heads=128", "num_hidden_layers=200")
        status = runner.start_training("small", "huge", *(f"model.config.{key}" for key in huge)).status
        require(status == 3, f"it exits with {status}")

    # Sizes at which offsets and workspaces are those of real jobs, and the reference would take hours.
    config = ("hidden_size=3584", "num_attention_heads=28", "num_key_value_heads=4", "num_hidden_layers=2")
    wide = [f"model.config.{key}" for key in config]
    wide += ["train.batch=64", "train.microbatch_tokens=16384", "train.duration=3ba", "optimizer.lr=1e-5"]
    with runner.check("wide blocks train on Trireme's own attention"):
        runner.train("small", "wide", *wide, "train.deterministic=true")
    check_like(runner, "and alike on cuDNN's, if it is used", "wide", 0.02, *wide)


def on_several_gpus(runner: Runner) -> None:
    gpus = runner.report.heading["gpus"]
    if gpus == 1:
        raise SkipError("there is one GPU")
    inputs.write_id_rows(runner.work / "rows.jsonl", inputs.mixed_lengths(160, 600), 2048)
    fp32 = "train.precision=fp32"
    with runner.check(f"doctor --self-test on {gpus} GPUs"):
        runner.trireme("doctor", "--self-test", f"--ranks={gpus}", runner.work).require_success()
    with runner.check("one rank trains"):
        runner.train("small", "one", fp32)
    for key in (*(f"zero={stage}" for stage in range(4)), "tensor=2", "pipeline=2", "offload=all"):
        claim = f"parallel.{key} trains as one rank does"
        check_like(runner, claim, "one", 0.002, fp32, f"parallel.{key}", f"--ranks={gpus // 2 * 2}")
    check_like(runner, "so does bf16", "one", 0.05, "parallel.zero=3", f"--ranks={gpus}")
    with runner.check("a deterministic run resumes with the same bits"):
        require_exact_resume(runner, "small", "parallel.zero=3", f"--ranks={gpus}")
