"""Asks llama.cpp's library what it makes of a GGUF file. It runs as a process of its own, since the library may abort.

  llama_probe.py LIBLLAMA FILE < {"texts": [...], "ids": [...]}

It prints each text's token ids and, if there are ids, the logits after each. The structures are those of build 9222.
"""

import json
import sys
from ctypes import CDLL, POINTER, Structure, c_byte, c_float, c_int32, c_void_p
from typing import Any

REST = ("rest", c_byte * 256)  # more than either set of parameters has left; the library reads only its own


class ModelParameters(Structure):
    _fields_ = (REST,)


class ContextParameters(Structure):
    _fields_ = (
        *((name, c_int32) for name in ("n_ctx", "n_batch", "n_ubatch", "n_seq_max", "n_rs_seq", "n_threads")),
        *((name, c_int32) for name in ("n_threads_batch", "ctx_type", "scaling", "pooling", "attention", "flash")),
        ("rope_and_defrag", c_int32 * 8),
        ("callback", c_void_p * 2),
        ("type_k", c_int32),
        ("type_v", c_int32),
        REST,
    )


class Batch(Structure):
    _fields_ = (("n_tokens", c_int32), *((name, c_void_p) for name in ("token", "embd", "pos", "n", "seq", "logits")))


class Model:
    def __init__(self, library: str, file: str) -> None:
        self.library = CDLL(library)
        self.library.ggml_backend_load_all_from_path(library.replace("lib/libllama.so", "bin").encode())
        self.library.llama_backend_init()
        defaults = self.call(ModelParameters, "model_default_params")
        self.model = c_void_p(self.call(c_void_p, "model_load_from_file", file.encode(), defaults))
        if not self.model:
            sys.exit("llama.cpp does not load it")
        self.vocabulary = c_void_p(self.call(c_void_p, "model_get_vocab", self.model))

    def call(self, returns: Any, name: str, *arguments: Any) -> Any:
        function = getattr(self.library, f"llama_{name}")
        function.restype = returns
        return function(*arguments)

    def tokenize(self, text: str) -> list[int]:
        data = text.encode()
        ids = (c_int32 * (len(data) + 8))()
        return list(ids[: self.call(c_int32, "tokenize", self.vocabulary, data, len(data), ids, len(ids), True, True)])

    def logits(self, ids: list[int]) -> list[list[float]]:
        """With keys and values in fp32, so that only the file can make a difference."""
        parameters = self.call(ContextParameters, "context_default_params")
        parameters.type_k = parameters.type_v = parameters.flash = parameters.n_ctx = 0
        parameters.n_threads = parameters.n_threads_batch = 1
        context = c_void_p(self.call(c_void_p, "init_from_model", self.model, parameters))
        size, rows = self.call(c_int32, "vocab_n_tokens", self.vocabulary), []
        for token in ids:
            held = (c_int32 * 1)(token)
            if self.call(c_int32, "decode", context, self.call(Batch, "batch_get_one", held, 1)) != 0:
                sys.exit("llama.cpp cannot run it")
            rows.append(self.call(POINTER(c_float), "get_logits_ith", context, -1)[:size])
        return rows


def main() -> None:
    model, asked = Model(*sys.argv[1:]), json.load(sys.stdin)
    ids = [model.tokenize(text) for text in asked["texts"]]
    json.dump({"ids": ids, "logits": model.logits(asked["ids"]) if asked["ids"] else []}, sys.stdout)


if __name__ == "__main__":
    main()
