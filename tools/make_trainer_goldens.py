"""Writes tests/golden/import/trainer: tiny jobs, and what Transformers' Trainer and DeepSpeed make of them on a CPU.

The rows are prepared as Stanford Alpaca's script and run_clm.py prepare them. Needs tools/trainer-requirements.txt.
"""

import json
import os
import shlex
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import trainer_jobs
import transformers
from datasets import load_dataset

GOLDEN = Path(__file__).resolve().parent.parent / "tests/golden/import/trainer"
TOKENIZER = GOLDEN.parent.parent / "tokenizers/byte_fallback"
NO_TARGET = -100

Sample = dict[str, list[int]]


@dataclass
class ScriptArguments:
    model_name_or_path: str
    data_path: str = ""
    model_max_length: int = 512
    train_file: str = ""
    block_size: int = 1024


def write_inputs() -> None:
    torch.manual_seed(17)
    config = transformers.LlamaConfig(
        vocab_size=500,
        hidden_size=16,
        intermediate_size=24,
        num_hidden_layers=1,
        num_attention_heads=2,
        max_position_embeddings=256,
        initializer_range=0.2,
    )
    transformers.LlamaForCausalLM(config).to(torch.bfloat16).save_pretrained(GOLDEN / "model")
    (GOLDEN / "model/generation_config.json").unlink()
    for name in ("tokenizer.json", "tokenizer_config.json"):
        shutil.copy(TOKENIZER / name, GOLDEN / "model")
    (GOLDEN / "alpaca.json").write_text("[\n" + ",\n".join(map(json.dumps, trainer_jobs.alpaca_rows())) + "\n]\n")
    for name, rows in (("queries.jsonl", trainer_jobs.query_rows()), ("text.jsonl", trainer_jobs.text_rows())):
        (GOLDEN / name).write_text("".join(json.dumps(row) + "\n" for row in rows))
    for name, settings in trainer_jobs.CONFIGS.items():
        (GOLDEN / name).write_text(json.dumps(settings, indent=2) + "\n")


def alpaca_prompt(instruction: str, context: str) -> str:
    paired = ", paired with an input that provides further context" if context else ""
    return (
        f"Below is an instruction that describes a task{paired}. "
        f"Write a response that appropriately completes the request.\n\n### Instruction:\n{instruction}\n\n"
        + (f"### Input:\n{context}\n\n" if context else "")
        + "### Response:"
    )


def alpaca_samples(script: ScriptArguments, tokenizer: Any) -> list[Sample]:
    samples = []
    for row in load_dataset("json", data_files=script.data_path, split="train"):
        if "query" in row:
            instruction, _, context = row["query"].partition("\n")
            prompt, answer = alpaca_prompt(instruction, context), row["response"]
        else:
            prompt, answer = alpaca_prompt(row["instruction"], row["input"]), row["output"]
        texts = [prompt, prompt + answer + tokenizer.eos_token]
        asked, ids = tokenizer(texts, truncation=True, max_length=script.model_max_length).input_ids
        samples.append({"input_ids": ids, "labels": [NO_TARGET] * len(asked) + ids[len(asked) :]})
    return samples


def text_blocks(script: ScriptArguments, tokenizer: Any) -> list[Sample]:
    """The first twentieth of the rows is kept for validation, whether or not the run evaluates."""
    rows = load_dataset("json", data_files=script.train_file, split="train[5%:]")
    ids = [token for row in rows for token in tokenizer(row["text"]).input_ids]
    blocks = [ids[at : at + script.block_size] for at in range(0, len(ids) - script.block_size + 1, script.block_size)]
    return [{"input_ids": block, "labels": block} for block in blocks]


def add_pad_token(model: Any, tokenizer: Any) -> None:
    tokenizer.add_special_tokens({"pad_token": "[PAD]"})
    model.resize_token_embeddings(len(tokenizer), mean_resizing=False)
    for table in (model.get_input_embeddings(), model.get_output_embeddings()):
        table.weight.data[-1] = table.weight.data[:-1].mean(dim=0)


def run(flags: list[str], scratch: str) -> dict[str, object]:
    quiet = ["--output_dir", scratch, "--save_strategy", "no", "--logging_steps", "1", "--disable_tqdm", "true"]
    parser = transformers.HfArgumentParser((ScriptArguments, transformers.TrainingArguments))
    script, arguments = parser.parse_args_into_dataclasses(flags + quiet)
    model = transformers.AutoModelForCausalLM.from_pretrained(script.model_name_or_path, dtype=torch.float32)
    tokenizer = transformers.AutoTokenizer.from_pretrained(script.model_name_or_path)
    if script.data_path:
        add_pad_token(model, tokenizer)
        samples, collator = alpaca_samples(script, tokenizer), transformers.DataCollatorForSeq2Seq(tokenizer)
    else:
        samples, collator = text_blocks(script, tokenizer), transformers.default_data_collator

    # Under DeepSpeed the Trainer logs the rate of the next update, so the rates are read from the optimizer.
    rates = []
    watcher = transformers.TrainerCallback()
    watcher.on_step_begin = lambda *_, optimizer, **__: rates.append(optimizer.param_groups[0]["lr"])
    trainer = transformers.Trainer(model, arguments, collator, samples, callbacks=[watcher])
    trainer.remove_callback(transformers.PrinterCallback)
    trainer.train()
    if trainer.is_deepspeed_enabled != bool(arguments.deepspeed):
        raise RuntimeError("DeepSpeed was asked for, but did not run")
    return {"flags": flags, "loss": [log["loss"] for log in trainer.state.log_history if "loss" in log], "lr": rates}


def start_deepspeed(scratch: str) -> None:
    """As one rank over Gloo."""
    os.environ.update(DS_ACCELERATOR="cpu", RANK="0", LOCAL_RANK="0", WORLD_SIZE="1", LOCAL_SIZE="1")
    import deepspeed

    deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False  # one rank needs none, and it takes a compiler
    deepspeed.init_distributed("gloo", False, init_method=f"file://{scratch}/ranks", rank=0, world_size=1)


def main() -> None:
    torch.set_num_threads(1)
    write_inputs()
    os.chdir(GOLDEN)
    lines = []
    with tempfile.TemporaryDirectory() as scratch:
        for name, flags in trainer_jobs.RUNS.items():
            if "--deepspeed" in flags and not torch.distributed.is_initialized():
                start_deepspeed(scratch)
            lines.append(f"{json.dumps(name)}: {json.dumps(run(shlex.split(flags), scratch))}")
    (GOLDEN / "expected.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
