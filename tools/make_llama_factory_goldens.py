"""Writes the samples that LLaMA-Factory makes of a few rows, under each template that is translated.

Needs tools/trainer-requirements.txt and `pip install --no-deps llamafactory==0.9.5`. Only its data code runs, so give
DISABLE_VERSION_CHECK=1.
"""

import copy
import json
from pathlib import Path
from typing import Any

import transformers
from llamafactory.data.converter import get_dataset_converter
from llamafactory.data.parser import get_dataset_list
from llamafactory.data.processor import SupervisedDatasetProcessor
from llamafactory.data.template import TEMPLATES
from llamafactory.hparams import DataArguments

GOLDEN = Path(__file__).resolve().parent.parent / "tests/golden/import/trainer"

TAGS = {"role_tag": "from", "content_tag": "value", "user_tag": "me", "assistant_tag": "gpt", "system_tag": "system"}
INFO = {
    "plain": {"file_name": "plain.jsonl"},
    "pairs": {"file_name": "pairs.jsonl", "columns": {"prompt": "ask", "response": "say", "history": "before"}},
    "chats": {"file_name": "chats.jsonl", "formatting": "sharegpt", "tags": TAGS},
}
TURNS = [("system", "Row."), ("me", "Who?"), ("gpt", "<think>So</think> We."), ("me", "When?"), ("gpt", "Now.")]
ROWS: dict[str, list[dict[str, Any]]] = {
    "plain": [{"instruction": "Sort.", "input": "b a", "output": "a b"}],
    "pairs": [{"ask": "Go.", "input": "unread", "say": "No.", "before": [["Hi", "Yes?"]]}],
    "chats": [{"conversations": [{"from": role, "value": text} for role, text in TURNS]}],
}
NAMES = ["empty", "default", "alpaca", "llama2", "mistral", "llama3", "chatml", "qwen", "qwen3_nothink", "qwen3"]
OPTIONS = [f"--template {name}" for name in NAMES] + [
    "--template llama2 --train_on_prompt --default_system Pull.",
    "--template default --mask_history",
]


def samples(options: str, tokenizer: Any) -> list[list[int]]:
    """An id that is not a target is written as -1 - id. A sample's first is never one."""
    (arguments,) = transformers.HfArgumentParser(DataArguments).parse_args_into_dataclasses(options.split())
    # LLaMA-Factory would also add a template's stop words to this tokenizer; a real model's has them already.
    template = copy.copy(TEMPLATES[arguments.template])
    template.default_system = arguments.default_system or template.default_system
    processor = SupervisedDatasetProcessor(template, tokenizer, None, arguments)
    made = []
    for name, described in zip(ROWS, get_dataset_list(list(ROWS), str(GOLDEN)), strict=True):
        for row in map(get_dataset_converter(described.formatting, described, arguments), ROWS[name]):
            sample = processor.preprocess_dataset({column: [value] for column, value in row.items()})
            pairs = enumerate(zip(sample["input_ids"][0], sample["labels"][0], strict=True))
            made.append([token if at > 0 and label >= 0 else -1 - token for at, (token, label) in pairs])
    return made


def main() -> None:
    (GOLDEN / "dataset_info.json").write_text(json.dumps(INFO, indent=2) + "\n")
    for name, rows in ROWS.items():
        (GOLDEN / f"{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    tokenizer = transformers.AutoTokenizer.from_pretrained(GOLDEN / "model")
    lines = [f"{json.dumps(each)}: {json.dumps(samples(each, tokenizer), separators=(',', ':'))}" for each in OPTIONS]
    (GOLDEN / "llama_factory.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
