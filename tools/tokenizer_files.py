"""Small tokenizers in every form but BPE's tokenizer.json, each as the files of a folder."""

import base64
import contextlib
import io
import json
import tempfile
from pathlib import Path

import sentencepiece  # type: ignore[import-not-found, import-untyped, unused-ignore]
from tokenizer_forms import (
    CORPUS,
    LLAMA3_REGEX,
    Json,
    byte_level,
    sequence,
    split,
    train_byte_level,
    with_tokens,
)
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import BertTokenizer
from transformers.convert_slow_tokenizer import bytes_to_unicode

Files = dict[str, bytes]

BERT_TOKENS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
CODES = ["ICD10:E11.9", "ICD10:I10", "RX/metformin", "LAB_HbA1c>7", "PAD", "SEPSIS"]
# In place of SentencePiece's own table, which takes 240 kB: code points, then what replaces them.
NORMALIZATION_RULES = "9\t20\nA\t20\nD\t20\nA0\t20\n1\t\nFB01\t66 69\n65 301\tE9\n2460\t31\n41 30A\tC5\n212B\tC5\n"


def as_json(value: object) -> bytes:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode() + b"\n"


def as_lines(lines: list[str]) -> bytes:
    return "".join(line + "\n" for line in lines).encode()


def word_pieces(cased: bool) -> list[str]:
    text = "".join(CORPUS) if cased else "".join(CORPUS).lower()
    words = sorted({word for word, _ in pre_tokenizers.BertPreTokenizer().pre_tokenize_str(text)})
    letters = sorted(set("".join(words)) | set("\u1112\u1161\u11ab"))
    endings = ["er", "ers", "ed", "ing", "the", *(letter for letter in letters if letter.isalnum())]
    return list(dict.fromkeys([*BERT_TOKENS, *letters, *words[::2], "row", *("##" + ending for ending in endings)]))


def word_piece_json() -> Files:
    vocabulary = {token: i for i, token in enumerate(word_pieces(cased=False))}
    document = json.loads(BertTokenizer(vocab=vocabulary).backend_tokenizer.to_str())
    del document["model"]["type"]  # as in BERT's own file
    return {"tokenizer.json": as_json(document), "config.json": as_json({"model_type": "bert"})}


def vocab_txt(cased: bool) -> Files:
    config = {"tokenizer_class": "BertTokenizer", "do_lower_case": not cased}
    return {"vocab.txt": as_lines(word_pieces(cased)), "tokenizer_config.json": as_json(config)}


def word_level_json() -> Files:
    vocabulary = {token: i for i, token in enumerate([*BERT_TOKENS, *CODES, "the", "oars,"])}
    tokenizer = Tokenizer(models.WordLevel(vocabulary, unk_token="[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer.add_special_tokens(BERT_TOKENS)
    roles = {f"{token[1:-1].lower()}_token": token for token in BERT_TOKENS}
    config = {"tokenizer_class": "PreTrainedTokenizerFast", **roles}
    return {"tokenizer.json": as_json(json.loads(tokenizer.to_str())), "tokenizer_config.json": as_json(config)}


def vocab_and_merges(document: Json, config: Json) -> Files:
    merges = ["#version: 0.2", *(" ".join(pair) for pair in document["model"]["merges"])]
    return {
        "vocab.json": as_json(document["model"]["vocab"]),
        "merges.txt": as_lines(merges),
        "tokenizer_config.json": as_json(config),
    }


def added_tokens_decoder(document: Json, tokens: list[tuple[str, str]]) -> Json:
    return {str(token.pop("id")): token for token in with_tokens(document, tokens)}


def split_by(regex: str) -> Json:
    return train_byte_level(sequence("pretokenizers", split({"Regex": regex}), byte_level(False)), [])


def qwen2_files() -> Files:
    document = split_by(LLAMA3_REGEX.replace("{1,3}", ""))
    added = added_tokens_decoder(document, [("<|endoftext|>", "special"), ("<|im_end|>", "special"), ("[left]", "")])
    config = {"tokenizer_class": "Qwen2Tokenizer", "eos_token": "<|im_end|>", "unk_token": None}
    return vocab_and_merges(document, config | {"added_tokens_decoder": added})


def tiktoken_files() -> Files:
    document = split_by(LLAMA3_REGEX)
    byte_of = {character: byte for byte, character in bytes_to_unicode().items()}
    vocabulary = document["model"]["vocab"]
    lines = [
        f"{base64.b64encode(bytes(map(byte_of.__getitem__, token))).decode()} {i}" for token, i in vocabulary.items()
    ]
    config = {
        "tokenizer_class": "PreTrainedTokenizerFast",
        "bos_token": "<|begin_of_text|>",
        "eos_token": "<|endoftext|>",
        "add_bos_token": True,
        "added_tokens_decoder": added_tokens_decoder(
            document, [("<|begin_of_text|>", "special"), ("<|endoftext|>", "special")]
        ),
    }
    return {"tokenizer.model": as_lines(lines), "tokenizer_config.json": as_json(config)}


def sentencepiece_files(normalizes: bool, **options: object) -> Files:
    model = io.BytesIO()
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):  # the model keeps the name of the rules
        Path("rules.tsv").write_text(NORMALIZATION_RULES)
        options |= {"normalization_rule_tsv": "rules.tsv"} if normalizes else {"normalization_rule_name": "identity"}
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(CORPUS), model_writer=model, num_threads=1, minloglevel=2, **options
        )
    config = {"tokenizer_class": "PreTrainedTokenizerFast", "add_bos_token": True}
    return {"tokenizer.model": model.getvalue(), "tokenizer_config.json": as_json(config)}


def all_forms() -> dict[str, Files]:
    gpt2 = train_byte_level(byte_level(), ["<|endoftext|>"])
    roberta = train_byte_level(byte_level(), ["<s>", "<pad>", "</s>", "<unk>", "<mask>"])
    like_llama = {"model_type": "bpe", "byte_fallback": True, "remove_extra_whitespaces": False, "split_digits": True}
    symbols = ["[left]", "oar"]
    return {
        "word_piece": word_piece_json(),
        "word_level": word_level_json(),
        "vocab_uncased": vocab_txt(cased=False),
        "vocab_cased": vocab_txt(cased=True),
        "merges_gpt2": vocab_and_merges(gpt2, {"tokenizer_class": "GPT2Tokenizer"}),
        "merges_roberta": vocab_and_merges(roberta, {"tokenizer_class": "RobertaTokenizer"}),
        "merges_qwen2": qwen2_files(),
        "tiktoken": tiktoken_files(),
        "sentencepiece_llama": sentencepiece_files(False, vocab_size=450, **like_llama),
        "sentencepiece_bpe": sentencepiece_files(True, model_type="bpe", vocab_size=200, user_defined_symbols=symbols),
        "sentencepiece_unigram": sentencepiece_files(True, vocab_size=170, user_defined_symbols=symbols),
    }
