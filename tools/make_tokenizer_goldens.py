#!/usr/bin/env python3
"""Writes tests/golden/tokenizers: small tokenizers of each published form, and what its library makes of them.

Needs `tokenizers`, Transformers 5, `sentencepiece` and `tiktoken`.
"""

import json
import random
import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path

from tokenizer_files import CODES, Files, all_forms
from tokenizer_forms import (
    LLAMA3_REGEX,
    Json,
    bare,
    byte_level,
    changed,
    digits,
    llama2_form,
    llama3_form,
    load,
    metaspace,
    neox_form,
    replace,
    sequence,
    smollm2_form,
    split,
    template,
    with_tokens,
)
from tokenizer_references import reference_for
from tokenizers import Tokenizer
from transformers import AutoTokenizer

OUTPUT = Path(__file__).resolve().parent.parent / "tests/golden/tokenizers"

TEXTS = [
    "",
    " ",
    "The rowers counted 1234567 oars, and they'll count them again.",
    "  two spaces,   three,\tand a tab \n\n  at the end   ",
    "I'M sure IT'S so; they'Re, we'VE, it'\u017f, o'clock ''s",
    "line\r\nbreaks\r\r\n\n \n\x0b\x0c\x1c\x85\u2028x",
    "no-break\u00a0 space \u3000\u2003wide \u180e\u180e mongolian \u200b\ufeffzero",
    "caf\u00e9 cafe\u0301 A\u030a\u212b q\u0307\u0323 \u0344 \u0958 \ufb01 \u2460 \ufdfa",
    "\u1112\u1161\u11ab \ud55c\u11a8 \uac00\u11a7",
    "船は朝に港を出た。Корабль वह जहाज़ السفينة",
    "\U0001f469\u200d\U0001f469\u200d\U0001f467 \U0001f1ec\U0001f1f7 \u2764\ufe0f\U0001fae9",
    "3\u00bd \u00b2\u0663\u0664 \u216b 1,000.50",
    "a\U00031350b \u1c89x 1\U00011f50\U00011de02 a\u088fb",  # added in Unicode 15, 16 and 17
    "e\u1df6\u0301 a\u0345\u07fd \U00011935\U00011930 \u32ff",  # normalised differently since Unicode 9
    "\x00\x01\x7f\u00ad\ufffd\uffff\U0010ffff\ue000",
    "\u2581marker \u2581\u2581 <0x41> \u0120the",
    "<s>the</s> the <s> the<unk></s></s>",
    "<|endoftext|>the <|endoftext|> the<|endoftext|<|endoftext|>",
    "oar, oars, _oar \u00e9oar oar\u200d  [left]  [right]  [both] \u3000[both]\n sea  port\u00e9 porte\u0301",
    "a" * 70 + "the" * 20 + " " * 30 + "." * 9,
]
MORE_TEXTS = [  # for the forms in tokenizer_files.py
    "[CLS] The ROWERS don't row [MASK], do not. [mask][SEP]<mask>",
    "\u0130stanbul \u039f\u0394\u039f\u03a3 \u00c9T\u00c9 unrowed " + "r" * 100 + " " + "r" * 101,
    " ".join([*CODES, "ICD10:E11", "pad"]),
]
ADDED_TOKENS = ["<tool>", "the", "Trireme"]
TEXT_WITH_ADDED_TOKENS = "a<tool>b <tool> other Trireme trireme"
SHORT_TEXTS = ["-the--sea -port-", " a  12\u00bd3 b\n", "sea"]

BEHAVIORS = ["Removed", "Isolated", "MergedWithPrevious", "MergedWithNext", "Contiguous"]
SCHEMES = ["always", "first", "never"]
SWEPT_CLASSES = [
    r"\p{L}",
    r"\p{N}",
    r"\p{Lu}",
    r"\p{Mn}",
    r"[\p{P}\p{S}]",
    r"\p{Han}",
    r"\S",
    r"[^\s\d]",
    r"\w",
    r"[\w]",
]


def variants(documents: dict[str, Json]) -> list[tuple[str, Json]]:
    """Each is a form and changes to it."""
    qwen_split = split({"Regex": LLAMA3_REGEX.replace("{1,3}", "")})
    flagged = [("oar", "single_word"), ("[left]", "lstrip"), ("[right]", "rstrip"), ("[both]", "lstrip rstrip special")]
    flagged += [("sea", "normalized"), ("porte\u0301", "normalized"), ("the", ""), ("  ", "")]
    llama2: list[Json] = [
        {"/normalizer": None, "/pre_tokenizer": metaspace(scheme, splits)}
        for scheme in SCHEMES
        for splits in (False, True)
    ]
    llama2 += [{"/decoder": metaspace(scheme, True)} for scheme in ("always", "never")]
    llama2 += [{"/model/byte_fallback": False, "/model/fuse_unk": fuse} for fuse in (False, True)]
    llama2 += [
        {"/model/byte_fallback": False, "/model/unk_token": None},
        {"/decoder": None},
        {"/decoder": {"type": "Strip", "content": "▁", "start": 2, "stop": 0}},
        {"/post_processor": template("</s>", 2, after=True)},
    ]
    smollm2: list[Json] = [{"/normalizer": {"type": form}} for form in ("NFD", "NFKC", "NFKD")]
    smollm2 += [{"/normalizer": replace({"Regex": r"\s+"}, " ")}, {"/pre_tokenizer": byte_level(True, True)}]
    smollm2 += [{"/normalizer": {"type": step}} for step in ("Lowercase", "StripAccents")]
    smollm2 += [{"/normalizer": {"type": "Strip", "strip_left": left, "strip_right": True}} for left in (False, True)]
    smollm2 += [{"/pre_tokenizer": sequence("pretokenizers", byte_level(), digits(False))}]
    ends = {"cls": ["<s>", 1], "sep": ["</s>", 2]}
    llama2 += [{"/post_processor": {"type": "BertProcessing", **ends}}]
    llama2 += [
        {"/post_processor": {"type": "RobertaProcessing", "trim_offsets": True, "add_prefix_space": True, **ends}}
    ]
    llama3: list[Json] = [
        {"/model/ignore_merges": False},
        {"/normalizer": {"type": "NFC"}, "/pre_tokenizer": sequence("pretokenizers", qwen_split, byte_level(False))},
    ]
    return [
        *(("byte_fallback", changes) for changes in llama2),
        *(("byte_level", changes) for changes in smollm2),
        *(("split_regex", changes) for changes in llama3),
        *((name, {"/added_tokens": with_tokens(documents[name], flagged)}) for name in ("byte_fallback", "byte_level")),
    ]


def digest(values: Iterable[int]) -> int:
    """As `digest` in tests/text/goldens.h."""
    result = 1
    for value in values:
        result = (result * 1_000_003 + value) & 0xFFFFFFFF
    return result


def encode(tokenizer: Tokenizer, text: str) -> list[int]:
    return list(tokenizer.encode(text, add_special_tokens=False).ids)


def decode(tokenizer: Tokenizer, ids: list[int]) -> str:
    return str(tokenizer.decode(ids, skip_special_tokens=False))


def write(path: Path, value: Json | Sequence[object]) -> None:
    """One line for each top-level member, to keep diffs readable."""

    def dump(member: object) -> str:
        return json.dumps(member, ensure_ascii=False, separators=(",", ":"))

    if isinstance(value, dict):
        text = "{\n" + ",\n".join(f"{dump(key)}:{dump(member)}" for key, member in value.items()) + "\n}\n"
    else:
        text = "[\n" + ",\n".join(map(dump, value)) + "\n]\n"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")


def write_form(folder: Path, document: Json, config: Json) -> None:
    write(folder / "tokenizer.json", document)
    write(folder / "tokenizer_config.json", {"tokenizer_class": "PreTrainedTokenizerFast", **config})
    tokenizer = load(document)
    auto = AutoTokenizer.from_pretrained(folder)
    ids = [encode(tokenizer, text) for text in TEXTS]
    rng = random.Random(17)
    random_ids = [rng.choices(range(tokenizer.get_vocab_size() + 9), k=12) for _ in range(20)]
    expected = {
        "size": tokenizer.get_vocab_size(),
        "bos": auto.bos_token_id,
        "eos": auto.eos_token_id,
        "prefix": auto("")["input_ids"],
        "ids": ids,
        "decoded": [decode(tokenizer, row) for row in ids],
        "random_ids": random_ids,
        "random_decoded": [decode(tokenizer, row) for row in random_ids],
    }
    write(folder / "expected.json", expected)


def write_files(folder: Path, files: Files) -> None:
    folder.mkdir(parents=True)
    for name, contents in files.items():
        (folder / name).write_bytes(contents)
    reference = reference_for(folder)
    auto = AutoTokenizer.from_pretrained(folder)
    ids = [reference(text) for text in TEXTS + MORE_TEXTS]
    expected = {
        "size": len(auto),
        "named": {role: getattr(auto, role + "_id") for role in auto.special_tokens_map},
        "around": auto("")["input_ids"],
        "ids": [digest(row) for row in ids],
        "decoded": [digest(decode(auto.backend_tokenizer, row).encode()) for row in ids],
    }
    auto.add_tokens(ADDED_TOKENS)
    expected |= {"added": auto.convert_tokens_to_ids(ADDED_TOKENS), "size_with_added": len(auto)}
    if "sentencepiece" not in folder.name:  # where Transformers marks the start of a word in its own way
        expected["ids_with_added"] = auto.encode(TEXT_WITH_ADDED_TOKENS, add_special_tokens=False)
    write(folder / "expected.json", expected)


def variant_case(name: str, document: Json, changes: Json) -> Json:
    tokenizer = load(changed(document, changes))
    ids = [tokenizer.encode(text).ids for text in TEXTS]
    decoded = [digest(decode(tokenizer, row).encode()) for row in ids]
    return {"form": name, "changes": changes, "ids": [digest(row) for row in ids], "decoded": decoded}


def pre_tokenizer_cases() -> list[Json]:
    settings = [
        split(pattern, behavior, invert)
        for pattern in ({"String": "-"}, {"Regex": r"-*|\d"})
        for behavior in BEHAVIORS
        for invert in (False, True)
    ]
    settings += [split({"Regex": regex}) for regex in (r"^.|.$", r"[]\u002d\x61]+", r"(?i)(?<=E)A|\d{2}|\W\z")]
    settings += [split({"String": ""}), digits(False), digits(True), byte_level(False, True)]
    settings += [sequence("pretokenizers", split({"String": "-"}, "Removed"), metaspace("always", True))]
    settings += [{"type": step} for step in ("BertPreTokenizer", "Whitespace", "WhitespaceSplit", "Punctuation")]
    settings += [{"type": "Punctuation", "behavior": "Contiguous"}, {"type": "CharDelimiterSplit", "delimiter": "-"}]
    cases = []
    for setting in settings:
        cut = bare(pre_tokenizer=setting).pre_tokenizer.pre_tokenize_str
        cases.append({"setting": setting, "words": {text: [word for word, _ in cut(text)] for text in SHORT_TEXTS}})
    return cases


def unigram_case(folder: Path) -> Json:
    """The tokenizer.json that Transformers makes of a SentencePiece model, which `tokenizers` reads in its own way."""
    tokenizer = AutoTokenizer.from_pretrained(folder).backend_tokenizer
    return {"tokenizer": json.loads(tokenizer.to_str()), "ids": [digest(encode(tokenizer, text)) for text in TEXTS]}


def unicode_cases() -> list[Json]:
    """What normalizers make of every character. One that deletes a class shows who belongs to it."""
    characters = [chr(code) for code in range(0x110000) if not 0xD800 <= code < 0xE000]
    settings = [replace({"Regex": regex}, "") for regex in SWEPT_CLASSES] + [{"type": "NFC"}, {"type": "NFKD"}]
    settings += [{"type": "BertNormalizer", "clean_text": True, "handle_chinese_chars": True, "lowercase": True}]
    cases = []
    for setting in settings:
        after = "" if setting["type"] == "Replace" else "\u0334"  # a mark that every other mark is ordered after
        normalized = bare(normalizer=setting).normalizer.normalize_str(after.join(characters) + after)
        cases.append({"setting": setting, "after_each": after, "digest": digest(normalized.encode())})
    return cases


def main() -> None:
    shutil.rmtree(OUTPUT, ignore_errors=True)
    forms: dict[str, tuple[Json, Json]] = {
        "byte_level": (smollm2_form(), {"eos_token": "<|endoftext|>"}),
        "byte_fallback": (llama2_form(), {"bos_token": "<s>", "eos_token": "</s>", "add_bos_token": True}),
        "nfc_spaces": (neox_form(), {}),
        "split_regex": (llama3_form(), {"bos_token": "<|begin_of_text|>", "eos_token": "<|endoftext|>"}),
    }
    for name, (document, config) in forms.items():
        write_form(OUTPUT / name, document, config)
    documents = {name: document for name, (document, _) in forms.items()}
    for name, files in all_forms().items():
        write_files(OUTPUT / name, files)
    write(OUTPUT / "texts.json", TEXTS)
    write(OUTPUT / "more_texts.json", {"texts": MORE_TEXTS, "added": ADDED_TOKENS, "text": TEXT_WITH_ADDED_TOKENS})
    write(OUTPUT / "variants.json", [variant_case(name, documents[name], edit) for name, edit in variants(documents)])
    write(OUTPUT / "pre_tokenizers.json", pre_tokenizer_cases())
    write(OUTPUT / "unigram.json", unigram_case(OUTPUT / "sentencepiece_unigram"))
    write(OUTPUT / "unicode.json", unicode_cases())


if __name__ == "__main__":
    main()
