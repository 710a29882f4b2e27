"""Runs Trireme and its peer in turns on the same work, and prints the ratios. Start it through bench/run."""

import argparse
import json
import os
import random
import tempfile
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import lives
import objectives
from golden_configs import EVERY_PROJECTION
from racing import WARM_UP, Contender, race
from runs import PROGRAM, Job, output_of

MODEL = "HuggingFaceTB/SmolLM2-135M"
VOCABULARY = 49152
BERT = "google-bert/bert-base-uncased"
BERT_WORDS = range(1000, 30522)
BERT_START, BERT_END = 101, 102
LORA_TARGETS = {
    "lora": EVERY_PROJECTION,
    "qlora": EVERY_PROJECTION,
    "lora-qv": ["q_proj", "v_proj"],
}
# Each has about 300M parameters, with its family's vocabulary and its ratios of sizes.
SHAPES: dict[str, dict[str, Any]] = {
    "qwen3.5": {
        "model_type": "qwen3_5_text",
        "vocab_size": 248320,
        "hidden_size": 640,
        "intermediate_size": 2240,
        "num_hidden_layers": 20,
        "num_attention_heads": 4,
        "num_key_value_heads": 1,
        "head_dim": 256,
        "linear_num_key_heads": 10,
        "linear_num_value_heads": 10,
    },
    "experts": {
        "model_type": "qwen3_moe",
        "vocab_size": 151936,
        "hidden_size": 512,
        "moe_intermediate_size": 192,
        "num_experts": 64,
        "num_experts_per_tok": 8,
        "norm_topk_prob": True,
        "num_hidden_layers": 11,
        "num_attention_heads": 8,
        "num_key_value_heads": 2,
        "head_dim": 128,
    },
}
PEER_ROWS = {"qwen3.5": 4, "experts": 8}
FIXED_SHAPES = ("full", "avx2", "long")
ON_GSM8K = ("gsm8k", *LORA_TARGETS, *SHAPES, *objectives.WORKS)
WORKS = ("full", *ON_GSM8K, "long", "avx2", "bert", *lives.WORKS, "fsdp", "ranks", "1b")
AVX2 = {"ONEDNN_MAX_CPU_ISA": "AVX2", "ATEN_CPU_CAPABILITY": "avx2", "MKL_ENABLE_INSTRUCTIONS": "AVX2"}
LLAMA_1B = {
    "model_type": "llama",
    "vocab_size": 128256,
    "hidden_size": 2048,
    "intermediate_size": 8192,
    "num_hidden_layers": 16,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "max_position_embeddings": 8192,
    "tie_word_embeddings": True,
}


def write_rows(path: Path, rows: list[list[int]]) -> Path:
    path.write_text("".join(json.dumps({"input_ids": ids}) + "\n" for ids in rows))
    return path


def random_rows(folder: Path, count: int, length: int) -> Path:
    draw = random.Random(17)
    return write_rows(folder / "rows.jsonl", [draw.choices(range(VOCABULARY), k=length) for _ in range(count)])


def write_random_model(folder: Path, shape: dict[str, Any]) -> str:
    """SmolLM2's tokenizer stands in for the family's own: which ids occur does not change the work."""
    from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer, set_seed

    set_seed(17)
    config = AutoConfig.for_model(**shape, tie_word_embeddings=True, eos_token_id=0)
    model = AutoModelForCausalLM.from_config(config)
    model.bfloat16().save_pretrained(folder)
    AutoTokenizer.from_pretrained(MODEL).save_pretrained(folder)
    return f"{model.num_parameters() / 1e6:.0f}M parameters"


def job_for(work: str, folder: Path, gsm8k: Path, updates: int, precision: str) -> tuple[str, Job]:
    if work == "gsm8k":
        return "GSM8K, 16 rows per update, loss on answers", Job(folder, MODEL, gsm8k, 16, updates, precision)
    if work in SHAPES:
        size = write_random_model(folder / "model", SHAPES[work])
        title = f"GSM8K, 16 rows per update, {SHAPES[work]['model_type']} with {size}"
        return title, Job(folder, str(folder / "model"), gsm8k, 16, updates, precision)
    if work in LORA_TARGETS:
        lora = {"rank": 8, "alpha": 16, "targets": LORA_TARGETS[work]}
        title = f"GSM8K, 16 rows per update, LoRA of rank 8 on {', '.join(LORA_TARGETS[work])}"
        return title, Job(folder, MODEL, gsm8k, 16, updates, precision, {"model.lora": lora})
    if work == "bert":
        draw = random.Random(17)
        rows = [[BERT_START, *draw.choices(BERT_WORDS, k=126), BERT_END] for _ in range(16 * updates)]
        title = "BERT-base masked LM, 16 x 128 tokens per update, with dropout"
        return title, Job(folder, BERT, write_rows(folder / "rows.jsonl", rows), 16, updates, precision)
    if work == "long":
        data = random_rows(folder, updates, 4096)
        return "One sample of 4,096 tokens", Job(folder, MODEL, data, 1, updates, precision, {"data.max_length": 4096})
    if work == "1b":
        (folder / "config.json").write_text(json.dumps(LLAMA_1B))
        state = dict.fromkeys(("train.master_dtype", "train.gradient_dtype", "optimizer.state_dtype"), "bf16")
        job = Job(folder, str(folder), random_rows(folder, 4, 512), 4, 2, precision, {"model.init": "random", **state})
        return "Llama 3.2 1B's shape, 4 x 512 tokens per update, all state in bf16", job
    title = "4 x 512 tokens per update, all targets" + (", held to AVX2" if work == "avx2" else "")
    return title, Job(folder, MODEL, random_rows(folder, 4 * updates, 512), 4, updates, precision)


def share_of_limit(job: Job) -> None:
    job.in_trireme("--profile")
    profile = json.loads((job.output / "profile/rank-0.json").read_text())
    if limit := profile["limit_flops_per_second"]:
        print(f"  {profile['updates']['share_of_limit']:.0%} of the arithmetic limit, {limit / 1e9:.0f} GFLOP/s")


def measure(work: str, folder: Path, arguments: argparse.Namespace) -> None:
    precision = {"avx2": "fp32", "1b": "bf16"}.get(work, arguments.precision)
    title, job = job_for(work, folder, arguments.gsm8k, WARM_UP + arguments.updates, precision)
    title += f" ({precision})"

    def on_two_ranks(zero: int) -> Contender:
        return f"Trireme, 2 ranks, ZeRO {zero}", lambda: job.in_trireme(f"parallel.zero={zero}", "--ranks=2")

    if work == "fsdp":
        race(title, arguments.rounds, on_two_ranks(3), ("PyTorch FSDP, 2 ranks", lambda: job.in_pytorch(ranks=2)))
    elif work == "ranks":
        race(title, arguments.rounds, on_two_ranks(0), on_two_ranks(3), ("Trireme, 1 rank", job.in_trireme))
    elif work == "qlora":
        in_nf4 = partial(job.in_trireme, "model.quantize=nf4", "export.lora=adapter")
        race(title, arguments.rounds, ("Trireme, base in NF4", in_nf4), ("Trireme", job.in_trireme))
    elif work in SHAPES:
        # With these vocabularies the peer outgrows 22 GiB on a whole batch, so it accumulates gradients.
        peer = partial(job.in_pytorch, f"--microbatch={PEER_ROWS[work]}")
        ways = [(f"PyTorch, {way}", partial(peer, f"--experts={way}")) for way in ("eager", "grouped_mm")]
        peers: list[Contender] = [*ways] if work == "experts" else [("PyTorch", peer)]
        race(title, arguments.rounds, ("Trireme", job.in_trireme), *peers, peers=len(peers))
    elif work in FIXED_SHAPES:
        compiled = ("PyTorch, compiled", partial(job.in_pytorch, "--compile"))
        race(title, arguments.rounds, ("Trireme", job.in_trireme), compiled, ("PyTorch", job.in_pytorch), peers=2)
    elif work == "1b":
        race(title, 1, ("Trireme", job.in_trireme))
    else:
        race(title, arguments.rounds, ("Trireme", job.in_trireme), ("PyTorch", job.in_pytorch))
    if work in ("full", "avx2"):
        share_of_limit(job)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", choices=WORKS, action="append", help="may be repeated; default: all")
    parser.add_argument("--gsm8k", type=Path, help="train.jsonl from github.com/openai/grade-school-math")
    parser.add_argument("--llama-bench", default="llama-bench", help="llama.cpp's program, for the work decode")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--updates", type=int, default=5, help="timed, per run")
    has_bf16 = "no bf16 units" not in output_of([PROGRAM, "--version"])
    parser.add_argument(
        "--precision",
        choices=("bf16", "fp32"),
        default="bf16" if has_bf16 else "fp32",
        help="default: bf16 where the processor has it",
    )
    arguments = parser.parse_args()

    for work in arguments.work or WORKS:
        if work in ON_GSM8K and arguments.gsm8k is None:
            print(f"\n{work} was not run: name GSM8K's file with --gsm8k")
            continue
        with tempfile.TemporaryDirectory() as folder, patch.dict(os.environ, AVX2 if work == "avx2" else {}):
            others = [module.measure for module in (objectives, lives) if work in module.WORKS]
            (others[0] if others else measure)(work, Path(folder), arguments)


if __name__ == "__main__":
    main()
