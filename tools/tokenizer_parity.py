#!/usr/bin/env python3
"""Compares the ids that `trireme data` gives with those of Hugging Face `tokenizers`.

    tools/tokenizer_parity.py TOKENIZER_FOLDER... FILE...

Every string in a .json or .jsonl file is one text. Any other file is a text as a whole and paragraph by paragraph.
Exits with 1 if any ids differ.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from tokenizers import Tokenizer

DEFAULT_PROGRAM = Path(__file__).resolve().parent.parent / "build/release/bin/trireme"
MOST_SHOWN = 3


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


def run_trireme(program: Path, folder: Path, texts: Sequence[str], vocab_size: int, longest: int) -> list[list[int]]:
    """The ids of each text, with the tokenizer's prefix and without the EOS that `trireme data` appends."""
    config = {
        "model_type": "llama",
        "vocab_size": vocab_size,
        "hidden_size": 16,
        "intermediate_size": 32,
        "num_hidden_layers": 1,
        "num_attention_heads": 2,
        "max_position_embeddings": longest,
        "eos_token_id": 0,
    }
    job = {
        "model": {"source": "./model", "init": "random", "tokenizer": str(folder.resolve())},
        "data": {"train": "rows.jsonl", "max_length": longest},
        "output": "output",
    }
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        (scratch / "model").mkdir()
        (scratch / "model/config.json").write_text(json.dumps(config))
        (scratch / "rows.jsonl").write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
        (scratch / "job.json").write_text(json.dumps(job))
        result = subprocess.run([program, "data", scratch / "job.json", "--json"], capture_output=True, check=False)
    if result.returncode != 0:
        raise SystemExit(f"{folder}: trireme exited with {result.returncode}\n{result.stderr.decode(errors='replace')}")
    return [json.loads(line)["input_ids"][:-1] for line in result.stdout.splitlines()]


def describe_difference(tokenizer: Tokenizer, text: str, expected: list[int], actual: list[int]) -> str:
    shared = min(len(expected), len(actual))
    at = next((i for i in range(shared) if expected[i] != actual[i]), shared)

    def tokens(ids: list[int]) -> list[str | None]:
        return [tokenizer.id_to_token(token_id) for token_id in ids[max(0, at - 2) : at + 4]]

    return f"  {text[:60]!r}, at token {at}:\n    tokenizers {tokens(expected)}\n    trireme    {tokens(actual)}"


def compare(program: Path, folder: Path, texts: Sequence[str]) -> bool:
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.no_truncation()
    tokenizer.no_padding()
    expected = []
    for encoding in tokenizer.encode_batch(texts):
        owners = encoding.sequence_ids  # None for the prefix and the suffix, which `trireme data` replaces with EOS
        end = len(owners) - owners[::-1].index(0) if 0 in owners else len(owners)
        expected.append(encoding.ids[:end])

    # Twice the length, so that a wrong result is shown rather than cut.
    longest = 2 * max(map(len, expected)) + 16
    actual = run_trireme(program, folder, texts, max(tokenizer.get_vocab().values()) + 1, longest)
    if len(actual) != len(texts):
        print(f"{folder}: {len(texts):,} texts went in and {len(actual):,} samples came out")
        return False
    wrong = [i for i in range(len(texts)) if expected[i] != actual[i]]
    print(f"{folder}: {len(texts):,} texts, {sum(map(len, expected)):,} tokens, {len(wrong):,} texts differ")
    for i in wrong[:MOST_SHOWN]:
        print(describe_difference(tokenizer, texts[i], expected[i], actual[i]))
    return not wrong


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("paths", nargs="+", type=Path, help="folders that hold a tokenizer.json, and files of text")
    parser.add_argument("--program", type=Path, default=DEFAULT_PROGRAM, help="the trireme to run")
    arguments = parser.parse_args()

    folders = [path for path in arguments.paths if path.is_dir()]
    texts = [text for path in arguments.paths if not path.is_dir() for text in texts_in(path) if text]
    if not folders or not texts:
        parser.error("give at least one tokenizer folder and one file with text in it")
    for folder in folders:
        if not (folder / "tokenizer.json").is_file():
            parser.error(f"{folder} has no tokenizer.json")
    agreements = [compare(arguments.program, folder, texts) for folder in folders]
    return 0 if all(agreements) else 1


if __name__ == "__main__":
    sys.exit(main())
