"""TRL, batched generation in Transformers, and sentence-transformers, as the peers that bench/run times.

It prints a line of JSON per update, or per call. All is at TRL's defaults, but that no activations are
computed twice, which is faster.
"""

import argparse
import json
import resource
import tempfile
import time
from typing import Any

import torch
import transformers
import trl
from datasets import Dataset


def report(started: float, ended: float, tokens: float) -> None:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    print(
        json.dumps({"started": started, "seconds": ended - started, "tokens": tokens, "peak_bytes": peak}), flush=True
    )


def train(arguments: argparse.Namespace, rows: list[Any], scratch: str) -> None:
    options = {"use_cpu": True, "bf16": arguments.precision == "bf16", "gradient_checkpointing": False}
    options |= {"per_device_train_batch_size": arguments.batch, "max_steps": arguments.updates, "logging_steps": 1}
    options |= {"output_dir": scratch, "save_strategy": "no", "disable_tqdm": True}
    options |= {"model_init_kwargs": {"dtype": torch.float32}}
    data = Dataset.from_list(rows)

    def reward(completions: list[Any], **_: Any) -> list[int]:
        return [len(completion[0]["content"]) % 7 for completion in completions]

    if arguments.work == "dpo":
        config = trl.DPOConfig(**options, train_sampling_strategy="sequential")
        trainer = trl.DPOTrainer(arguments.model, args=config, train_dataset=data)
    else:
        config = trl.GRPOConfig(**options, shuffle_dataset=False, max_completion_length=arguments.tokens)
        trainer = trl.GRPOTrainer(arguments.model, reward, config, data)
    starts: list[float] = []
    ends: list[float] = []
    clock = transformers.TrainerCallback()
    clock.on_step_begin = lambda *_, **__: starts.append(time.time())
    clock.on_step_end = lambda *_, **__: ends.append(time.time())
    trainer.add_callback(clock)
    trainer.remove_callback(transformers.PrinterCallback)
    trainer.train()
    totals = [0, *(log["num_tokens"] for log in trainer.state.log_history if "loss" in log)]
    for update, (started, ended) in enumerate(zip(starts, ends, strict=True)):
        report(started, ended, totals[update + 1] - totals[update])


def generate(arguments: argparse.Namespace, rows: list[Any]) -> None:
    dtype = torch.bfloat16 if arguments.precision == "bf16" else torch.float32
    model = transformers.AutoModelForCausalLM.from_pretrained(arguments.model, dtype=dtype)
    tokenizer = transformers.AutoTokenizer.from_pretrained(arguments.model, padding_side="left")
    chats = [row["prompt"] for row in rows]
    batch = tokenizer.apply_chat_template(chats, add_generation_prompt=True, padding=True, return_tensors="pt")
    for most in (2, arguments.tokens):  # the first call warms up
        started = time.time()
        ids = model.generate(**batch, max_new_tokens=most, do_sample=False)[:, batch["input_ids"].shape[1] :]
        before_end = (ids != tokenizer.eos_token_id).sum(dim=1)  # it pads with the end token
        report(started, time.time(), (before_end + 1).clamp(max=most).sum().item())


def embed(arguments: argparse.Namespace, rows: list[Any]) -> None:
    from sentence_transformers import SentenceTransformer

    model = SentenceTransformer(arguments.model).to(torch.bfloat16 if arguments.precision == "bf16" else torch.float32)
    texts = [row["text"] for row in rows]
    for part in (texts[:64], texts):  # the first call warms up
        tokens = sum(map(len, model.tokenizer(part, truncation=True, max_length=model.max_seq_length).input_ids))
        started = time.time()
        model.encode(part)
        report(started, time.time(), tokens)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", choices=("dpo", "grpo", "generate", "embed"))
    parser.add_argument("model")
    parser.add_argument("rows", type=argparse.FileType())
    parser.add_argument("precision", choices=("bf16", "fp32"))
    for name in ("--updates", "--batch", "--tokens"):
        parser.add_argument(name, type=int)
    arguments = parser.parse_args()
    rows = [json.loads(line) for line in arguments.rows]
    if arguments.work in ("generate", "embed"):
        return (embed if arguments.work == "embed" else generate)(arguments, rows)
    with tempfile.TemporaryDirectory() as scratch:
        return train(arguments, rows, scratch)


if __name__ == "__main__":
    main()
