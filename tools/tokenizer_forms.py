"""Small tokenizer.json documents in the forms that published models use, and their parts.

The training text was written by a language model for this purpose.
"""

import copy
import json
from collections.abc import Iterable
from typing import Any

from tokenizers import Tokenizer, models, pre_tokenizers, trainers

Json = dict[str, Any]

CORPUS = """\
The harbour master counted the ships at dawn. There were 12 in the bay, 170 rowers to each, and 2040 oars in all.
She said, "We'll leave when the wind turns, and I don't think that it's going to turn before the evening."
They're patient people; they've waited here before. The youngest rower asked the oldest how far the island was.
"Three days," he answered, "if the weather holds, and five if it does not." Then he went back to mending the rope.
Question: A ship makes 7 miles an hour for 12 hours. How far does it go? Answer: 7 * 12 = 84 miles.
def distance(speed, hours):
    if hours < 0:
        raise ValueError("hours must not be negative")
    return speed * hours  # in miles

Le café près du port était fermé, et les rameurs étaient déjà partis. Über dem Meer hängt grüner Nebel.
Корабль вышел в море на рассвете. 船は朝に港を出た。海は静かだった。 The sea was calm... and the sky was clear!!
""".splitlines(keepends=True)

LLAMA3_REGEX = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+"
    r"|\s+(?!\S)|\s+"
)


def sequence(key: str, *steps: Json) -> Json:
    return {"type": "Sequence", key: list(steps)}


def byte_level(use_regex: bool = True, add_prefix_space: bool = False) -> Json:
    return {"type": "ByteLevel", "add_prefix_space": add_prefix_space, "trim_offsets": True, "use_regex": use_regex}


def split(pattern: Json, behavior: str = "Isolated", invert: bool = False) -> Json:
    return {"type": "Split", "pattern": pattern, "behavior": behavior, "invert": invert}


def digits(individual: bool) -> Json:
    return {"type": "Digits", "individual_digits": individual}


def metaspace(scheme: str, splits: bool) -> Json:
    return {"type": "Metaspace", "replacement": "▁", "prepend_scheme": scheme, "split": splits}


def replace(pattern: Json, content: str) -> Json:
    return {"type": "Replace", "pattern": pattern, "content": content}


def template(token: str, token_id: int, after: bool = False) -> Json:
    pieces = [{"SpecialToken": {"id": token, "type_id": 0}}, {"Sequence": {"id": "A", "type_id": 0}}]
    return {
        "type": "TemplateProcessing",
        "single": pieces[::-1] if after else pieces,
        "pair": [*pieces, {"Sequence": {"id": "B", "type_id": 1}}],
        "special_tokens": {token: {"id": token, "ids": [token_id], "tokens": [token]}},
    }


def load(document: Json) -> Tokenizer:
    return Tokenizer.from_str(json.dumps(document))


def bare(**components: Json) -> Tokenizer:
    return load({"model": {"type": "BPE", "vocab": {}, "merges": []}, **components})


def changed(document: Json, changes: Json) -> Json:
    """`changes` maps JSON pointers to new values."""
    result = copy.deepcopy(document)
    for pointer, value in changes.items():
        *parents, key = pointer.split("/")[1:]
        holder = result
        for parent in parents:
            holder = holder[parent]
        holder[key] = value
    return result


def with_tokens(document: Json, tokens: Iterable[tuple[str, str]]) -> list[Json]:
    """The document's added tokens and more, each given as its text and the names of its flags."""
    added: list[Json] = list(document["added_tokens"])
    vocabulary = document["model"]["vocab"]
    for content, flags in tokens:
        next_id = max([len(vocabulary) - 1, *(token["id"] for token in added)]) + 1
        settings = {flag: flag in flags for flag in ("single_word", "lstrip", "rstrip", "normalized", "special")}
        added.append({"id": vocabulary.get(content, next_id), "content": content, **settings})
    return added


def train(pre_tokenizer: Json, size: int, reserved: list[str], alphabet: list[str], limit: int) -> Json:
    tokenizer = bare(pre_tokenizer=pre_tokenizer)
    tokenizer.model = models.BPE()
    trainer = trainers.BpeTrainer(
        vocab_size=size, special_tokens=reserved, initial_alphabet=alphabet, limit_alphabet=limit, show_progress=False
    )
    tokenizer.train_from_iterator(CORPUS, trainer)
    document: Json = json.loads(tokenizer.to_str())
    return document


def train_byte_level(pre_tokenizer: Json, reserved: list[str]) -> Json:
    return train(pre_tokenizer, 384, reserved, pre_tokenizers.ByteLevel.alphabet(), 256) | {"decoder": byte_level()}


def merges_as_strings(document: Json) -> Json:
    return changed(document, {"/model/merges": [" ".join(pair) for pair in document["model"]["merges"]]})


def smollm2_form() -> Json:
    return train_byte_level(sequence("pretokenizers", digits(True), byte_level()), ["<|endoftext|>"])


def neox_form() -> Json:
    document = merges_as_strings(train_byte_level(byte_level(), ["<|endoftext|>"]))
    spaces = with_tokens(document, [(" " * count, "normalized") for count in range(8, 1, -1)])
    return document | {"normalizer": {"type": "NFC"}, "post_processor": byte_level(), "added_tokens": spaces}


def llama3_form() -> Json:
    document = train_byte_level(sequence("pretokenizers", split({"Regex": LLAMA3_REGEX}), byte_level(False)), [])
    document["model"]["ignore_merges"] = True
    del document["model"]["merges"][60::2]  # leaves tokens that only ignore_merges can reach
    document["added_tokens"] = with_tokens(document, [("<|begin_of_text|>", "special"), ("<|endoftext|>", "special")])
    bos = template("<|begin_of_text|>", document["added_tokens"][0]["id"])
    return document | {"post_processor": sequence("processors", byte_level(), bos)}


def llama2_form() -> Json:
    reserved = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))]
    alphabet = [*(chr(code) for code in range(0x21, 0x7F)), "▁", "é", "は"]
    # Trained on whole lines, so that some merges reach across spaces.
    document = merges_as_strings(train(metaspace("always", False), 500, reserved, alphabet, len(alphabet)))
    document["model"] |= {"unk_token": "<unk>", "fuse_unk": True, "byte_fallback": True}
    strip = {"type": "Strip", "content": " ", "start": 1, "stop": 0}
    return document | {
        "added_tokens": document["added_tokens"][:3],
        "normalizer": sequence("normalizers", {"type": "Prepend", "prepend": "▁"}, replace({"String": " "}, "▁")),
        "pre_tokenizer": None,
        "post_processor": template("<s>", 1),
        "decoder": sequence(
            "decoders", replace({"String": "▁"}, " "), {"type": "ByteFallback"}, {"type": "Fuse"}, strip
        ),
    }
