"""The works of bench/run beside TRL, Transformers' generate, llama.cpp and sentence-transformers, on GSM8K."""

import argparse
import json
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from racing import WARM_UP, race
from runs import PROGRAM, ROOT, Job, Run, json_lines, output_of, peer_lines

WORKS = ("dpo", "grpo", "generate", "decode", "embed")
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
EMBEDDED_ROWS = 2000
PAIRS = 8
PROMPTS, GENERATIONS, COMPLETION_TOKENS = 2, 8, 128
GENERATED_ROWS, NEW_TOKENS = 32, 128
# It differs within nearly every group, so that no completion is without a gradient.
LENGTH_REWARD = "import sys, json\nfor line in sys.stdin: print(len(json.loads(line)['response']) % 7)"


def write(path: Path, rows: list[dict[str, Any]]) -> Path:
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def said(role: str, text: str) -> list[dict[str, str]]:
    return [{"role": role, "content": text}]


def in_python(work: str, rows: Path, precision: str, **options: int) -> Run:
    command = [
        sys.executable,
        str(ROOT / "tools/objective_peer.py"),
        work,
        ENCODER if work == "embed" else MODEL,
        str(rows),
        precision,
    ]
    launched = time.time()
    steps = peer_lines([*command, *(f"--{name}={value}" for name, value in options.items())])
    return Run(steps, steps[-1]["peak_bytes"], steps[0]["started"] - launched)


def dpo_in_trireme(job: Job) -> Run:
    """The reference is scored before the first update, so the whole start counts as part of the updates."""
    run = job.in_trireme()
    tokens = sum(step["tokens"] for step in run.steps)
    for step in run.steps:
        step["seconds"] += run.startup_seconds * step["tokens"] / tokens
    return run


def generate_in_trireme(rows: Path, precision: str) -> Run:
    command = [PROGRAM, "generate", MODEL, f"--input={rows}", f"--max-tokens={NEW_TOKENS}", "--temperature=0"]
    launched = time.time()
    log = subprocess.run([*command, f"--precision={precision}"], capture_output=True, text=True, check=False).stderr
    found = re.search(r"of ([\d,]+) tokens in ([\d.]+) s.*peak memory ([\d.]+) ([MG])iB", log)
    if found is None:
        sys.exit(log)
    step = {"tokens": float(found[1].replace(",", "")), "seconds": float(found[2])}
    peak = int(float(found[3]) * (2**30 if found[4] == "G" else 2**20))
    return Run([step] * (WARM_UP + 1), peak, time.time() - launched - step["seconds"])


def embed_in_trireme(rows: Path, precision: str) -> Run:
    files = [f"--input={rows}", f"--output={rows.with_suffix('.h5')}"]
    launched = time.time()
    step = json.loads(output_of([PROGRAM, "embed", ENCODER, *files, f"--precision={precision}", "--json"]))
    return Run([step] * (WARM_UP + 1), step["peak_resident_bytes"], time.time() - launched - step["seconds"])


def write_gguf(path: Path, precision: str) -> None:
    """For timing only: it has no tokenizer, and its rows of Q and K are not in llama.cpp's order."""
    import gguf
    from transformers import AutoModelForCausalLM

    model = AutoModelForCausalLM.from_pretrained(MODEL)
    config, writer = model.config, gguf.GGUFWriter(path, "llama")
    writer.add_block_count(config.num_hidden_layers)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_vocab_size(config.vocab_size)
    writer.add_tokenizer_model("none")
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for name, parameter in model.named_parameters():
        kind = gguf.GGMLQuantizationType["BF16" if precision == "bf16" and parameter.ndim == 2 else "F32"]
        values = gguf.quantize(parameter.detach().float().numpy(), kind)
        writer.add_tensor(names.get_name(name, [".weight"]), values, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()


def in_llama_cpp(program: str, model: Path) -> Run:
    result = json.loads(output_of([program, "-m", str(model), "-p", "0", "-n", str(NEW_TOKENS), "-o", "json"]))[0]
    return Run([{"tokens": result["avg_ts"], "seconds": 1}] * (WARM_UP + 1), result["model_size"], 0)


def measure(work: str, folder: Path, arguments: argparse.Namespace) -> None:
    problems = json_lines(arguments.gsm8k.read_text())
    asked = [{"prompt": said("user", row["question"])} for row in problems]
    precision, updates, rounds = arguments.precision, WARM_UP + arguments.updates, arguments.rounds
    if work == "dpo":
        answers = [said("assistant", row["answer"]) for row in problems]
        pairs = [{**asked[i], "chosen": answers[i], "rejected": answers[-1 - i]} for i in range(PAIRS * updates)]
        rows = write(folder / "rows.jsonl", pairs)
        job = Job(folder, MODEL, rows, PAIRS, updates, precision, {"objective.name": "dpo", "optimizer.lr": 1e-6})
        ours = ("Trireme", lambda: dpo_in_trireme(job))
        peer = ("TRL", lambda: in_python(work, rows, precision, updates=updates, batch=PAIRS))
        race(f"DPO, {PAIRS} pairs of GSM8K's answers per update ({precision})", rounds, ours, peer)
    elif work == "grpo":
        rows = write(folder / "rows.jsonl", asked[: PROMPTS * updates])
        objective = {"name": "grpo", "generations": GENERATIONS, "max_tokens": COMPLETION_TOKENS}
        objective["reward"] = {"command": [sys.executable, "-S", "-c", LENGTH_REWARD]}
        job = Job(folder, MODEL, rows, PROMPTS, updates, precision, {"objective": objective, "optimizer.lr": 1e-6})
        sizes = {"updates": updates, "batch": PROMPTS * GENERATIONS, "tokens": COMPLETION_TOKENS}
        title = f"GRPO, {PROMPTS} x {GENERATIONS} completions of up to {COMPLETION_TOKENS} tokens ({precision})"
        race(title, rounds, ("Trireme", job.in_trireme), ("TRL", lambda: in_python(work, rows, precision, **sizes)))
    elif work == "generate":
        rows = write(folder / "rows.jsonl", asked[:GENERATED_ROWS])
        peer = ("Transformers", lambda: in_python(work, rows, precision, tokens=NEW_TOKENS))
        title = f"{GENERATED_ROWS} GSM8K prompts, up to {NEW_TOKENS} new tokens each ({precision})"
        race(title, rounds, ("Trireme", lambda: generate_in_trireme(rows, precision)), peer)
    elif work == "embed":
        rows = write(folder / "rows.jsonl", [{"text": row["question"]} for row in problems[:EMBEDDED_ROWS]])
        peer = ("sentence-transformers", lambda: in_python(work, rows, precision))
        title = f"Vectors of {EMBEDDED_ROWS} GSM8K questions, by all-MiniLM-L6-v2 ({precision})"
        race(title, rounds, ("Trireme", lambda: embed_in_trireme(rows, precision)), peer)
    elif shutil.which(arguments.llama_bench) is None:
        print("\ndecode was not run: build llama.cpp for this processor, and name its program with --llama-bench")
    else:
        rows = write(folder / "rows.jsonl", [{"text": "1, 2, 3, 4, 5,"}])
        write_gguf(folder / "model.gguf", precision)
        peer = ("llama.cpp", lambda: in_llama_cpp(arguments.llama_bench, folder / "model.gguf"))
        title = f"One text, {NEW_TOKENS} new tokens; llama.cpp's memory is its weights alone ({precision})"
        race(title, rounds, ("Trireme", lambda: generate_in_trireme(rows, precision)), peer)
