"""Each form of a tokenizer, opened by the library that defines it."""

import base64
import json
from collections.abc import Callable
from pathlib import Path

import sentencepiece  # type: ignore[import-not-found, import-untyped, unused-ignore]
import tiktoken  # type: ignore[import-not-found, unused-ignore]
from tokenizer_forms import LLAMA3_REGEX
from tokenizers import Tokenizer
from transformers import AutoTokenizer

Encode = Callable[[str], list[int]]  # adds no special tokens


def tokenizer_json(path: Path) -> Encode:
    tokenizer = Tokenizer.from_file(str(path))
    tokenizer.no_truncation()
    tokenizer.no_padding()
    return lambda text: list(tokenizer.encode(text, add_special_tokens=False).ids)


def sentencepiece_model(path: Path) -> Encode:
    """The library never looks for its control tokens in text, so it is given what lies between them."""
    model = sentencepiece.SentencePieceProcessor(model_file=str(path))
    special = {model.id_to_piece(i): i for i in range(len(model)) if model.is_control(i) or model.is_unknown(i)}

    def encode(text: str) -> list[int]:
        for token, token_id in special.items():
            before, found, after = text.partition(token)
            if found:
                return [*encode(before), token_id, *encode(after)]
        return list(model.encode(text))

    return encode


def tiktoken_model(path: Path) -> Encode:
    ranks = {base64.b64decode(token): int(rank) for token, rank in map(bytes.split, path.read_bytes().splitlines())}
    config = path.with_name("tokenizer_config.json")
    added = json.loads(config.read_text()).get("added_tokens_decoder", {}) if config.exists() else {}
    special = {token["content"]: int(token_id) for token_id, token in added.items()}
    encoding = tiktoken.Encoding("llama3", pat_str=LLAMA3_REGEX, mergeable_ranks=ranks, special_tokens=special)
    return lambda text: encoding.encode(text, allowed_special="all")


def transformers_folder(folder: Path) -> Encode:
    tokenizer = AutoTokenizer.from_pretrained(folder)
    return lambda text: list(tokenizer.encode(text, add_special_tokens=False, verbose=False))


def reference_for(folder: Path) -> Encode:
    """For the form that Trireme reads, if the folder has several."""
    if (folder / "tokenizer.json").exists():
        return tokenizer_json(folder / "tokenizer.json")
    if (model := folder / "tokenizer.model").exists():
        return sentencepiece_model(model) if model.read_bytes().startswith(b"\n") else tiktoken_model(model)
    return transformers_folder(folder)
