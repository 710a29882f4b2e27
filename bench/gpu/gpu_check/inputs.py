"""Made-up data. Ids follow Zipf's law, as words do, so that the loss falls from the first update on."""

from __future__ import annotations

import itertools
import json
import random
from collections.abc import Sequence
from pathlib import Path


def zipf_rows(lengths: Sequence[int], vocabulary: int) -> list[list[int]]:
    """The common ids lie all over the vocabulary, and the last is the commonest. None is 0."""
    generator = random.Random(17)
    ids = [vocabulary - 1, *generator.sample(range(1, vocabulary - 1), vocabulary - 2)]
    weights = list(itertools.accumulate(1 / rank for rank in range(1, vocabulary)))
    return [generator.choices(ids, cum_weights=weights, k=length) for length in lengths]


def mixed_lengths(count: int, longest: int) -> list[int]:
    generator = random.Random(17)
    return [generator.randint(2, longest) for _ in range(count)]


def write_id_rows(path: Path, lengths: Sequence[int], vocabulary: int) -> None:
    path.write_text("".join(json.dumps({"input_ids": row}) + "\n" for row in zipf_rows(lengths, vocabulary)))


def write_text_rows(path: Path, lengths: Sequence[int], vocabulary: int) -> None:
    """Prompts and completions in the words of `write_tokenizer`. With its EOS, each has its length."""
    with path.open("w") as file:
        for row in zipf_rows([length - 1 for length in lengths], vocabulary):
            words = [f"w{token} " for token in row]
            cut = len(words) // 4
            print(json.dumps({"prompt": "".join(words[:cut]), "completion": "".join(words[cut:])}), file=file)


def write_tokenizer(folder: Path, vocabulary: int) -> None:
    eos = "<eos>"
    flags = {"single_word": False, "lstrip": False, "rstrip": False, "normalized": False, "special": True}
    words = {eos: 0, **{f"w{token}": token for token in range(1, vocabulary)}}
    tokenizer = {
        "version": "1.0",
        "added_tokens": [{"id": 0, "content": eos, **flags}],
        "pre_tokenizer": {"type": "WhitespaceSplit"},
        "model": {"type": "WordLevel", "vocab": words, "unk_token": eos},
    }
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    settings = {"tokenizer_class": "PreTrainedTokenizerFast", "eos_token": eos}
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
