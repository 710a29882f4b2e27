"""Holds Trireme's GGUF files to llama.cpp. A wrong file still writes fluent text, so this compares numbers.

  scripts/setup llama
  scripts/with-oracle tools/check_gguf.py [--record] [--only WORD] [TOKENIZER ...]

Each family's logits there must be Transformers', and each tokenizer's ids too. Q8_0 must have llama-quantize's bytes,
and a model that has learnt conversations must answer and stop. --record writes the checksums of the files that passed
to tests/golden/gguf, so that the tests hold the program to them with no llama.cpp.
"""

import argparse
import hashlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import check_exports
import foundry
import peer
import torch
import transformers
from gguf import GGUFReader
from golden_configs import MODELS, VOCABULARY
from make_model_goldens import write_model
from runs import PROGRAM, ROOT, output_of
from tokenizers import Tokenizer, models, pre_tokenizers

GOLDEN = ROOT / "tests/golden"
LLAMA = Path(os.environ.get("TRIREME_CACHE", Path.home() / ".cache/trireme")) / "llama"
# Shares of the logits' spread. llama.cpp takes GELU from a table in fp16.
LIMIT, LIMIT_WITH_GELU = 1e-4, 5e-3
LIMITS_BY_TYPE = {"fp16": 5e-3, "bf16": 5e-2, "q8_0": 1e-1}
Keys = dict[str, Any]

EQUAL_HEADS = {"linear_key_head_dim": 8, "linear_value_head_dim": 8}
# Those of the golden models have something that llama.cpp lacks.
OWN_MODELS: dict[str, Keys] = {
    "qwen3_moe": MODELS["qwen3_moe"] | {"mlp_only_layers": [], "norm_topk_prob": True, "num_hidden_layers": 2},
    "qwen3_5": MODELS["qwen3_5"] | EQUAL_HEADS,
    "qwen3_5_moe": MODELS["qwen3_5_moe"] | EQUAL_HEADS,
    "smollm3": MODELS["smollm3"]
    | {"num_hidden_layers": 4, "no_rope_layers": [1, 1, 1, 0], "use_sliding_window": False},
}
ROUNDED_RAMP = {**MODELS["gpt_oss"]["rope_parameters"], "truncate": True}
AS_THEY_ARE = ["llama2", "llama3_1", "llama3_2", "biases_linear", "yarn", "qwen2", "qwen3", "mixtral", "ministral3"]
AS_THEY_ARE += ["gpt2", "gemma2", "gemma3", "gemma4", "gemma4_e", "gemma4_moe", "mpt_learned"]
AS_THEY_ARE += ["wrapped_gemma3", "wrapped_mistral3", "wrapped_qwen3_vl", "wrapped_gemma4"]
# A folder under tests/golden, and changes to its config.
FAMILIES: dict[str, Keys] = {f"models/{name}": {} for name in AS_THEY_ARE} | {f"gguf/{name}": {} for name in OWN_MODELS}
FAMILIES |= {
    "models/mistral": {"sliding_window": None},
    "models/phi3": {"sliding_window": None},
    "models/gpt_oss": {"swiglu_limit": 7.0, "rope_parameters": ROUNDED_RAMP},
    "models/mpt_alibi": {"attn_config": {"alibi": True, "clip_qkv": 1.5}},
}
TEXTS = [
    "Hello, world! It's 12345 o'clock; I'LL pay $3.50.",
    "Tabs\tand  two spaces,\n\nblank lines\r\nand a trailing space ",
    "naïve café, Ελληνικά, русский, 日本語のテキスト, हिन्दी, 🙂👍🏽",
    "def f(x):\n    return x**2  # CamelCaseName/snake_case\n",
]


def probe(file: Path, texts: list[str], ids: list[int]) -> Any:
    command = [sys.executable, str(ROOT / "tools/llama_probe.py"), str(LLAMA / "lib/libllama.so"), str(file)]
    asked = json.dumps({"texts": texts, "ids": ids})
    done = subprocess.run(command, input=asked, capture_output=True, text=True, errors="replace", check=False)
    assert done.returncode == 0, done.stderr[-600:]
    return json.loads(done.stdout)


def export(source: Path, file: Path, *overrides: str) -> Path:
    output_of([PROGRAM, "export", str(source), str(file), *overrides])
    return file


def check_logits(file: Path, model: Any, limit: float) -> str:
    """The text is longer than the windows and the original contexts."""
    ids = torch.randint(2, VOCABULARY, (60,), generator=torch.Generator().manual_seed(17))
    with torch.no_grad():
        wanted = model.eval()(input_ids=ids[None]).logits[0]
    got = torch.tensor(probe(file, [], ids.tolist())["logits"])
    error = float((got - wanted).norm() / (wanted - wanted.mean(dim=1, keepdim=True)).norm())
    assert error <= limit, f"the logits are off by {error:.1e}"
    return f"logits within {error:.0e}"


def check_family(name: str, checksums: Keys, folder: Path) -> str:
    source = Path(shutil.copytree(GOLDEN / name, folder / "source"))
    config = json.loads((source / "config.json").read_text()) | FAMILIES[name]
    (source / "config.json").write_text(json.dumps(config))
    file = export(source, folder / "model.gguf", "export.dtype=fp32", f"model.tokenizer={GOLDEN / 'gguf/tokenizer'}")
    eager = {"attn_implementation": "eager", "experts_implementation": "eager"}
    model = foundry.load_mpt(source) if "mpt" in name else peer.load_model(source, **eager)
    has_gelu = any(word in name for word in ("gemma", "gpt2", "mpt"))
    result = check_logits(file, model, LIMIT_WITH_GELU if has_gelu else LIMIT)
    checksums[name] = {"config": FAMILIES[name], "sha256": hashlib.sha256(file.read_bytes()).hexdigest()}
    return result


def check_tokenizer(source: Path, folder: Path) -> str:
    tokenizer = transformers.AutoTokenizer.from_pretrained(source)
    config = {
        **check_exports.BASES["llama_tied"],
        "vocab_size": len(tokenizer) + 3,
        "hidden_size": 8,
        "eos_token_id": 0,
    }
    transformers.AutoModelForCausalLM.from_config(transformers.AutoConfig.for_model(**config)).save_pretrained(folder)
    try:
        file = export(folder, folder / "model.gguf", f"model.tokenizer={source}")
    except SystemExit as refusal:
        assert "llama.cpp cannot reproduce" in str(refusal), refusal
        return "refused:" + str(refusal).split("this tokenizer:")[1].splitlines()[0]
    texts = TEXTS
    if tokenizer.chat_template:
        chats = [[{"role": "user", "content": text}, {"role": "assistant", "content": text}] for text in TEXTS]
        texts = [*texts, *tokenizer.apply_chat_template(chats, tokenize=False)]
    for text, ids in zip(texts, probe(file, texts, [])["ids"], strict=True):
        assert ids == tokenizer(text).input_ids, f"{text!r} gives {ids}, not {tokenizer(text).input_ids}"
    return "the same ids"


def check_types(folder: Path) -> str:
    check_exports.write_base(source := folder / "source", "qwen3")
    config = transformers.AutoConfig.from_pretrained(source, intermediate_size=64, initializer_range=0.1)
    (model := transformers.AutoModelForCausalLM.from_config(config)).save_pretrained(source)
    files = {
        name: export(source, folder / f"{name}.gguf", f"export.dtype={name}") for name in ("fp32", *LIMITS_BY_TYPE)
    }
    output_of([str(LLAMA / "bin/llama-quantize"), "--pure", str(files["fp32"]), str(folder / "theirs.gguf"), "Q8_0"])
    ours, theirs = (
        {tensor.name: tensor.data.tobytes() for tensor in GGUFReader(file).tensors}
        for file in (files["q8_0"], folder / "theirs.gguf")
    )
    assert ours == theirs, "Q8_0 differs from llama-quantize's"
    return ", ".join(f"{name} {check_logits(files[name], model, limit)}" for name, limit in LIMITS_BY_TYPE.items())


def check_chat(keys: Keys, folder: Path) -> str:
    """The base does not stop at the turn's end. llama.cpp renders the template itself."""
    check_exports.write_base(folder / "base", "llama_tied")
    markers = ["<open>", "<close>"]  # not the usual ones, at which llama.cpp stops whatever the file says
    case = check_exports.Case("chat", "llama_tied", keys | {"model.added_tokens": markers}, markers=markers)
    output_of([PROGRAM, "train", check_exports.write_job(case, folder / "base", folder)])
    file = export(folder / "out", folder / "chat.gguf")
    for question, answer in check_exports.ANSWERS.items():
        command = [str(LLAMA / "bin/llama-completion"), "-m", str(file), "--jinja", "--single-turn", "-p", question]
        said = output_of([*command, "-n", "20", "--temp", "0", "--no-display-prompt", "--simple-io"]).strip()
        assert said == f"{answer} [end of text]", f"it answers {said!r}"
    return "it answers and stops"


def write_goldens() -> None:
    for name, config in OWN_MODELS.items():
        write_model(GOLDEN / "gguf" / name, config)
    letters = {chr(ord("!") + id_): id_ for id_ in range(1, VOCABULARY - 2)}
    tokenizer = Tokenizer(models.BPE({"<|endoftext|>": 0, **letters, "Ġ": 65, "AB": 66}, [("A", "B")]))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    wrapped = transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, eos_token="<|endoftext|>")
    wrapped.save_pretrained(GOLDEN / "gguf/tokenizer")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--record", action="store_true")
    parser.add_argument("--only", default="", metavar="WORD", help="only the checks whose names hold it")
    parser.add_argument("tokenizers", nargs="*", type=Path, metavar="TOKENIZER", help="folders with more tokenizers")
    arguments = parser.parse_args()
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    if arguments.record:
        write_goldens()

    checksums: Keys = {}
    checks: dict[str, Callable[[Path], str]] = {name: partial(check_family, name, checksums) for name in FAMILIES}
    for folder in [*sorted(path.parent for path in GOLDEN.glob("tokenizers/*/tokenizer.json")), *arguments.tokenizers]:
        checks[f"tokenizer {folder.name}"] = partial(check_tokenizer, folder.resolve())
    checks |= {"types": check_types, "chat": partial(check_chat, {})}
    checks["chat by QLoRA"] = partial(check_chat, {"model.lora": {"rank": 4}, "model.quantize": "nf4"})
    failures = 0
    for name in [name for name in checks if arguments.only in name]:
        with tempfile.TemporaryDirectory() as scratch:
            try:
                print(f"{name}: {checks[name](Path(scratch))}", flush=True)
            except (Exception, SystemExit) as error:
                failures += 1
                print(f"{name}: FAILED: {error}", flush=True)
    if arguments.record and not arguments.only and failures == 0:
        (GOLDEN / "gguf/checksums.json").write_text(json.dumps(checksums, indent=1) + "\n")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
