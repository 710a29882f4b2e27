"""The tokenizer and the rows of LLM Foundry's goldens. The rows are made by a model-written pattern."""

import json
import shutil
from pathlib import Path
from typing import Any

import numpy as np
from streaming import MDSWriter
from tokenizers import Tokenizer, models, normalizers, processors
from transformers import PreTrainedTokenizerFast

Rows = list[dict[str, Any]]

WORDS = ["the", "oar", "sea", "then", "a", "sail", "north", "wind", "rows", "in", "turn"]
SPECIAL = ["<unk>", "<s>", "</s>", "<pad>", "<|im_start|>", "<|im_end|>"]
# Some span a prompt's end and a response's start, so it matters that the two are tokenised apart.
MERGES = [("t", "h"), ("th", "e"), (" ", "the"), ("?", " "), ("\n", "s"), ("i", "n"), (" ", "s"), ("e", "r")]
TEMPLATE = (
    "{{ bos_token }}{% for m in messages %}{{ m.role[0] }}:\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}a:\n{% endif %}"
)


def words(seed: int, count: int) -> str:
    return " ".join(WORDS[(seed * 7 + at * (seed % 5 + 1)) % len(WORDS)] for at in range(count))


def pairs(first: int, count: int) -> Rows:
    """Some are cut at 48 tokens, and some are dropped for a long prompt or an empty response."""
    return [
        {"prompt": words(n, 16 if n % 9 == 4 else 1 + n % 4) + "?", "response": " " + words(n + 3, 1 + n * 5 % 12)}
        if n != 7
        else {"prompt": "why?", "response": ""}
        for n in range(first, first + count)
    ]


def chat(n: int) -> dict[str, Any]:
    roles = ["system"] * (n % 3 == 0) + ["user", "assistant"] * (1 + n % 2)
    return {"messages": [{"role": role, "content": words(n + at, 1 + (n + at) % 3)} for at, role in enumerate(roles)]}


def write_tokenizer(folder: Path) -> Any:
    pieces = [*SPECIAL, *"abcdefghijklmnopqrstuvwxyz \n?:#.", *(left + right for left, right in MERGES)]
    inner = Tokenizer(models.BPE({piece: at for at, piece in enumerate(pieces)}, MERGES, unk_token="<unk>"))
    inner.normalizer = normalizers.Lowercase()
    inner.add_special_tokens(SPECIAL)
    inner.post_processor = processors.TemplateProcessing(single="<s> $A", special_tokens=[("<s>", 1)])
    folder.mkdir(exist_ok=True)
    (folder / "tokenizer.json").write_text(inner.to_str())
    config = {
        "tokenizer_class": "PreTrainedTokenizerFast",
        "model_input_names": ["input_ids", "attention_mask"],
        **{f"{role}_token": token for role, token in zip(["unk", "bos", "eos", "pad"], SPECIAL, strict=False)},
    }
    (folder / "tokenizer_config.json").write_text(json.dumps(config, indent=1) + "\n")
    return PreTrainedTokenizerFast.from_pretrained(folder)


def write_lines(path: Path, rows: Rows) -> None:
    path.parent.mkdir(exist_ok=True)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))


def write_shards(folder: Path, columns: dict[str, str], rows: Rows, **options: Any) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    with MDSWriter(out=str(folder), columns=columns, **options) as writer:
        for row in rows:
            writer.write(row)


def write_all_shards(folder: Path, tokenizer: Any) -> None:
    texts = [words(n, 3 + n % 6) + ("<pad>." if n % 4 == 0 else ".") for n in range(48)]
    stream = [token for text in texts for token in [*tokenizer(text)["input_ids"], tokenizer.eos_token_id]]
    blocks = [np.array(stream[at : at + 28], np.int32) for at in range(0, 28 * 24, 28)]
    arrays = [{"tokens": block} for block in blocks]
    write_shards(folder / "tokens", {"tokens": "ndarray:int32"}, arrays, compression="zstd", size_limit=2000)
    raw = [{"tokens": block.astype(np.int64).tobytes()} for block in blocks]
    write_shards(folder / "raw", {"tokens": "bytes"}, raw, compression="gz")
    write_shards(folder / "text", {"text": "str"}, [{"text": text} for text in texts[:12]])
    write_shards(folder / "pairs", {"prompt": "str", "response": "str"}, pairs(0, 4))

    def turn(n: int) -> dict[str, Any]:
        return {"input_ids": tokenizer(words(n, 2))["input_ids"], "labels": tokenizer(words(n + 1, 2))["input_ids"][1:]}

    turns = [{"turns": [turn(n + at) for at in range(1 + n % 2)]} for n in range(12)]
    write_shards(folder / "turns", {"turns": "json"}, turns, compression="zstd")
    kinds = {"a": "ndarray", "b": "ndarray:uint8:2,2", "c": "int", "d": "float32", "e": "pkl", "f": "json", "g": "int8"}
    cells = [np.array([-3, 300], np.int16), np.eye(2, dtype=np.uint8), -7, 1.5, {1}, [{"x": "é"}], -2]
    write_shards(folder / "kinds", kinds, [dict(zip(kinds, cells, strict=True))])


def write_data(folder: Path) -> None:
    tokenizer = write_tokenizer(folder / "tokenizer")
    write_lines(folder / "pairs/train.jsonl", pairs(0, 26))
    write_lines(folder / "pairs/my_eval.jsonl", pairs(30, 8))
    write_lines(folder / "chats/train.jsonl", [chat(n) for n in range(14)])
    write_lines(folder / "chats/test.jsonl", [chat(n) for n in range(20, 24)])
    alpaca = [{"text": f"{words(n, 2)}\n### Response:\n{words(n + 1, 3)}", "input": ""} for n in range(9)]
    write_lines(folder / "alpaca.jsonl", alpaca)
    write_all_shards(folder / "shards", tokenizer)
