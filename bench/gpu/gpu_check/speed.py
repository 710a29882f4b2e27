"""Speed and memory on the jobs of bench/gpu."""

from __future__ import annotations

import json
from typing import Any

from . import inputs
from .errors import SkipError, require
from .runner import Runner
from .training import Steps, require_falling_loss

# On one H100 in bf16, from IST-DASLab/llmq, benchmarks/H100x1.md.
LLMQ_TOKENS_PER_SECOND = {"0.5b": 149_000, "1.5b": 58_800, "7b": 13_800}

TINY_CONFIG = {"vocab_size": 24, "hidden_size": 32, "intermediate_size": 16, "num_hidden_layers": 1}
TINY_CONFIG |= {"num_attention_heads": 2, "num_key_value_heads": 1}

# The jobs with other kinds of layer, and what more it takes to shrink each.
OTHER_KINDS: dict[str, dict[str, int]] = {
    "gated-delta": {
        "linear_num_key_heads": 1,
        "linear_num_value_heads": 1,
        "linear_key_head_dim": 8,
        "linear_value_head_dim": 8,
    },
    "experts": {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 8},
    "gemma4": {
        "num_kv_shared_layers": 0,
        "global_head_dim": 8,
        "hidden_size_per_layer_input": 8,
        "vocab_size_per_layer_input": 24,
    },
    "gpt-oss": {"num_local_experts": 4, "num_experts_per_tok": 2},
}


def write_rows(runner: Runner) -> list[str]:
    """Returns the keys that go with them."""
    if not runner.tiny:
        inputs.write_id_rows(runner.work / "rows.jsonl", [1024] * 512, 151_643)
        return []
    inputs.write_id_rows(runner.work / "rows.jsonl", [8] * 2, TINY_CONFIG["vocab_size"])
    return [
        *(f"model.config.{key}={value}" for key, value in TINY_CONFIG.items()),
        "train.batch=2",
        "optimizer.lr=1e-2",
    ]


def tokens_per_second(steps: Steps) -> float:
    """The first update is left out: in it, the libraries' kernels are built and timed."""
    return float(sum(step["tokens"] for step in steps[1:]) / sum(step["seconds"] for step in steps[1:]))


def time_training(runner: Runner, job: str, updates: int, *keys: str, **variables: str) -> None:
    """The run is ended before its export, which for 7B would take longer than the updates."""
    keys = (*keys, f"train.duration={updates + 9}ba")
    variables = {"TRIREME_SELF_TEST": "skip", **variables}
    ended = runner.start_training(job, "timed", *keys, variables=variables, updates=updates)
    steps = runner.steps("timed")[:updates]
    runner.facts.update(losses=[step["loss"] for step in steps], seconds=[step["seconds"] for step in steps])
    if len(steps) > 1:
        rate, to_pass = tokens_per_second(steps), LLMQ_TOKENS_PER_SECOND.get(job.removeprefix("qwen2.5-"))
        runner.facts.update(tokens_per_second=rate, tokens_per_update=steps[-1]["tokens"], mfu=steps[-1].get("mfu"))
        beside = f"; llmq gives {to_pass} on one H100 (ratio {rate / to_pass:.2f})" if to_pass else ""
        runner.say("speed", f"{rate:.0f} tokens/s{beside}")
    ended.require_success()
    require_falling_loss(steps)


def check_memory(runner: Runner, steps: Steps) -> None:
    with runner.check("it takes no more of the GPU's memory than was planned"):
        plan = json.loads(runner.trireme("plan", runner.work / "timed/job.yaml", "--json").require_success().out)
        planned, used = plan["ranks"][0]["device_bytes"], max(step["device_bytes_in_use"] for step in steps)
        runner.facts.update(planned_device_bytes=planned, device_bytes_in_use=used)
        runner.facts["arena_bytes"] = plan["ranks"][0]["arena_bytes"]
        require(used <= planned, f"{used / 2**30:.2f} GiB is in use, and {planned / 2**30:.2f} GiB was planned")


def check_attention(runner: Runner, steps: Steps, with_cudnn: bool) -> None:
    with runner.check("cuDNN computes all attention" if with_cudnn else "cuDNN computes nothing"):
        cudnn, own = steps[-1]["attention_by_cudnn"], steps[-1]["attention_by_own_kernels"]
        runner.facts.update(attention_by_cudnn=cudnn, attention_by_own_kernels=own)
        card = runner.facts_of("card") or runner.probe("card", "tiny").facts()
        if with_cudnn and not card.get("suits_cudnn", True):
            raise SkipError(card["why_cudnn_is_off"])
        problem = f"it took {cudnn} of {cudnn + own} ops; {card.get('why_cudnn_is_off') or 'see the log'}"
        require((own if with_cudnn else cudnn) == 0, problem)


def time_each_op(runner: Runner, *keys: str, **variables: str) -> None:
    variables = {"TRIREME_SELF_TEST": "skip", **variables}
    runner.train(
        "qwen2.5-0.5b",
        "profiled",
        "train.batch=65536tok",
        "train.duration=3ba",
        *keys,
        "--profile",
        variables=variables,
    )
    profile = json.loads((runner.work / "profiled/profile/rank-0.json").read_text())
    updates = profile["updates"]
    require(updates["seconds"] > 0, "the updates took no time")

    def row(op: dict[str, Any]) -> dict[str, float]:
        found = {"calls": op["calls"] / updates["calls"], "ms": 1e3 * op["seconds"] / updates["calls"]}
        found["share"] = op["seconds"] / updates["seconds"]
        return {**found, "tflops": op["flops"] / op["seconds"] / 1e12} if op["flops"] and op["seconds"] else found

    runner.facts["ops_per_update"] = {op["name"]: row(op) for op in profile["ops"]}


def benchmark(runner: Runner, size: str) -> None:
    with runner.check(f"Qwen2.5 {size} trains, and its loss falls"):
        time_training(runner, f"qwen2.5-{size}", {"0.5b": 8, "1.5b": 6, "7b": 4}[size], *write_rows(runner))


def short_small_run(runner: Runner, with_cudnn: bool) -> None:
    keys = write_rows(runner)
    variables = {} if with_cudnn else {"TRIREME_CUDNN": "off"}
    with runner.check("Qwen2.5 0.5B trains, and its loss falls"):
        time_training(runner, "qwen2.5-0.5b", 3, *keys, **variables)
    if steps := runner.steps("timed"):
        check_attention(runner, steps, with_cudnn)
        check_memory(runner, steps)
    with runner.check("each op is timed"):
        time_each_op(runner, *keys, **variables)


def short_large_run(runner: Runner) -> None:
    """With an eighth of the benchmark's batch, so that the optimizer has eight times its share."""
    with runner.check("Qwen2.5 7B trains, and its loss falls"):
        time_training(runner, "qwen2.5-7b", 3, "train.batch=65536tok", *write_rows(runner))
    if steps := runner.steps("timed"):
        check_attention(runner, steps, with_cudnn=True)
        check_memory(runner, steps)


def run_other_kind(runner: Runner, job: str, short: bool) -> None:
    keys = ["train.batch=16384tok"] if short else []
    keys += write_rows(runner)
    if runner.tiny:
        keys += [f"model.config.{key}={value}" for key, value in {"head_dim": 8, **OTHER_KINDS[job]}.items()]
    with runner.check(f"{job}.yaml trains, and its loss falls"):
        time_training(runner, job, 3 if short else 4, *keys)
    if steps := runner.steps("timed"):
        check_memory(runner, steps)


def beside_pytorch(runner: Runner) -> None:
    """A form that fails or runs out of time costs nothing, as long as another has finished."""
    with runner.check("PyTorch trains Qwen2.5 0.5B, and its loss falls"):
        write_rows(runner)
        sizes = ["--lr=1e-2", f"--config={json.dumps(TINY_CONFIG)}"] if runner.tiny else []
        ended = runner.peer("time", runner.work / "rows.jsonl", *sizes)
        runner.facts.update(ended.facts())
        forms = {name: steps for name, steps in runner.facts.items() if isinstance(steps, list)}
        if not forms:
            ended.require_success()
        rates = {name: tokens_per_second(steps) for name, steps in forms.items()}
        fastest = max(rates, key=lambda name: rates[name])
        require_falling_loss(forms[fastest])
        runner.facts.update(tokens_per_second=rates, fastest=fastest, tried_every_form=ended.status == 0)
        text = f"{rates[fastest]:.0f} tokens/s, {fastest}"
        if ours := runner.facts_of("short-0.5b").get("tokens_per_second"):
            runner.facts["trireme_over_pytorch"] = ours / rates[fastest]
            text += f"; Trireme has {ours / rates[fastest]:.2f} times that"
        runner.say("speed", text if ended.status == 0 else f"{text}, but not every form finished")
