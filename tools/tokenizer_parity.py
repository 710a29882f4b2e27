#!/usr/bin/env python3
"""Compares the ids that `trireme data` gives with those of the tokenizer's own library, and with those that
Transformers gives for a model that Trireme exported.

    tools/tokenizer_parity.py TOKENIZER_FOLDER... FILE...

Every string in a .json or .jsonl file is one text. Any other file is a text as a whole and paragraph by paragraph.
Exits with 1 if any ids differ.
"""

import argparse
import json
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from runs import PROGRAM, json_lines, output_of
from tokenizer_references import reference_for
from transformers import AutoTokenizer

MOST_SHOWN = 3
VOCABULARY = 1 << 18  # room for any tokenizer


def strings_in(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for member in value.values() if isinstance(value, dict) else value:
            yield from strings_in(member)


def texts_in(path: Path) -> list[str]:
    contents = path.read_bytes().decode("utf-8")  # read_text would change the line endings
    if path.suffix == ".json":
        return list(strings_in(json.loads(contents)))
    if path.suffix == ".jsonl":
        return list(strings_in([json.loads(line) for line in contents.split("\n") if line.strip()]))
    return [contents, *contents.split("\n\n")]


def write_job(scratch: Path, tokenizer: Path, texts: Sequence[str]) -> str:
    longest = 4 * max(len(text.encode()) for text in texts) + 16  # so that no text is cut
    sizes = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = {"model_type": "llama", "vocab_size": VOCABULARY, "max_position_embeddings": longest, "eos_token_id": 0}
    job = {
        "model": {"source": "./model", "init": "random", "tokenizer": str(tokenizer.resolve())},
        "data": {"train": "rows.jsonl", "max_length": longest, "cache": "cache"},
        "train": {"batch": 1, "duration": "1ba"},
        "checkpoint": {"every": None},
        "output": "output",
    }
    (scratch / "model").mkdir()
    (scratch / "model/config.json").write_text(json.dumps(config | sizes))
    (scratch / "rows.jsonl").write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
    (scratch / "ids.jsonl").write_text(json.dumps({"input_ids": [1, 2]}))
    (scratch / "job.json").write_text(json.dumps(job))
    return str(scratch / "job.json")


def agrees(title: str, texts: Sequence[str], actual: list[list[int]], encode: Callable[[str], list[int]]) -> bool:
    wrong = [(text, ids, wanted) for text, ids in zip(texts, actual, strict=True) if ids != (wanted := encode(text))]
    print(f"{title}: {len(texts):,} texts, {sum(map(len, actual)):,} tokens, {len(wrong):,} texts differ")
    for text, ids, wanted in wrong[:MOST_SHOWN]:
        at = next((i for i, pair in enumerate(zip(ids, wanted, strict=False)) if pair[0] != pair[1]), len(wanted))
        shown = slice(max(0, at - 2), at + 4)
        print(f"  {text[:60]!r}, at token {at}: expected {wanted[shown]}, got {ids[shown]}")
    return not wrong


def compare(folder: Path, texts: Sequence[str]) -> bool:
    with tempfile.TemporaryDirectory() as name:
        job = write_job(Path(name), folder, texts)
        samples = json_lines(output_of([PROGRAM, "data", job, "--json"]))
        output_of([PROGRAM, "train", job, f"data.train={name}/ids.jsonl", "data.max_length=8"])
        exported = AutoTokenizer.from_pretrained(Path(name, "output/model"))
    # A sample is the tokenizer's prefix, the text, and EOS.
    prefix = exported("a", return_special_tokens_mask=True)["special_tokens_mask"].index(0)
    actual = [sample["input_ids"][prefix:-1] for sample in samples]

    def encode_exported(text: str) -> list[int]:
        return list(exported.encode(text, add_special_tokens=False, verbose=False))

    agrees_with_library = agrees(str(folder), texts, actual, reference_for(folder))
    return agrees(f"{folder}, exported", texts, actual, encode_exported) and agrees_with_library


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("paths", nargs="+", type=Path, help="folders that hold a tokenizer, and files of text")
    arguments = parser.parse_args()

    folders = [path for path in arguments.paths if path.is_dir()]
    texts = [text for path in arguments.paths if not path.is_dir() for text in texts_in(path) if text.strip()]
    if not folders or not texts:
        parser.error("give at least one tokenizer folder and one file with text in it")
    agreements = [compare(folder, texts) for folder in folders]
    return 0 if all(agreements) else 1


if __name__ == "__main__":
    sys.exit(main())
