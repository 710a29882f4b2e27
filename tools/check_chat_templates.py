"""Checks published chat templates, as TRL's package has them, on conversations with tools and reasoning.

  scripts/with-oracle tools/check_chat_templates.py

Each sample must have the ids that Transformers gives, and as its targets all that the assistant wrote and nothing else.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import peer
from runs import PROGRAM, ROOT, json_lines, output_of
from transformers import AutoTokenizer

TRL = "trl==1.21.0"
QWEN = ["<|im_end|>"], ["<|im_start|>"]
GEMMA = ["<turn|>", "<|tool_response>"], ["<|turn>", "<|channel>", "<channel|>", "<|tool_call>", "<tool_call|>"]
HARMONY = ["<|return|>", "<|call|>"], ["<|start|>", "<|end|>", "<|message|>", "<|channel|>"]
# The tokens at which each model stops, and its other special ones.
TEMPLATES = {
    **dict.fromkeys(("qwen3", "qwen3_thinking_2507", "qwen3_5_think", "qwen3_5_nothink", "qwen3_6"), QWEN),
    **dict.fromkeys(("gemma4_v3", "gemma4_v5", "gemma4_v10"), GEMMA),
    "gptoss": HARMONY,
}
PLACE = {"type": "object", "properties": {"at": {"type": "string", "description": "A port"}}, "required": ["at"]}
TOOLS = [{"type": "function", "function": {"name": "wind", "description": "Its speed", "parameters": PLACE}}]


def conversations(reasoning_key: str) -> dict[str, dict[str, Any]]:
    """Words that start with OURS are the assistant's, and those with THEIRS are not."""
    question = {"role": "user", "content": "THEIRS1"}
    call = {"type": "function", "function": {"name": "wind", "arguments": {"at": "OURS1"}}}
    calling = {"role": "assistant", "content": "", "tool_calls": [call]}
    result = {"role": "tool", "name": "wind", "content": "THEIRS2"}
    answer = {"role": "assistant", "content": "OURS2"}
    first_turn = [{"role": "system", "content": "THEIRS3"}, question, {"role": "assistant", "content": "OURS3"}]
    return {
        "two turns": {"messages": [*first_turn, {"role": "user", "content": "THEIRS4"}, answer]},
        "reasoning": {"messages": [question, {**answer, reasoning_key: "OURS4"}]},
        "a call": {"messages": [question, {**calling, reasoning_key: "OURS4"}], "tools": TOOLS},
        "a call and its result": {"messages": [question, calling, result, answer], "tools": TOOLS},
    }


def write_model(folder: Path, template: str, ends: list[str], markers: list[str]) -> Any:
    tokenizer = AutoTokenizer.from_pretrained(ROOT / "examples/quickstart/tiny")
    tokenizer.add_tokens([*ends, *markers], special_tokens=True)
    tokenizer.chat_template = template
    tokenizer.save_pretrained(folder)
    config = json.loads((ROOT / "examples/quickstart/tiny/config.json").read_text())
    config |= {"vocab_size": len(tokenizer), "eos_token_id": tokenizer.convert_tokens_to_ids(ends)}
    (folder / "config.json").write_text(json.dumps({**config, "max_position_embeddings": 4096}))
    return tokenizer


def check(
    folder: Path, tokenizer: Any, row: dict[str, Any], as_template_wants: dict[str, Any], ends: list[str]
) -> None:
    (folder / "rows.jsonl").write_text(json.dumps(row) + "\n")
    job = {"model": {"source": str(folder), "init": "random"}, "data": {"train": "rows.jsonl"}}
    (folder / "job.json").write_text(json.dumps(job))
    (sample,) = json_lines(output_of([PROGRAM, "data", str(folder / "job.json"), "--json"]))
    ids = tokenizer.apply_chat_template(as_template_wants["messages"], tools=row.get("tools"), return_dict=False)
    assert sample["input_ids"] == ids, (
        f"it gives {tokenizer.decode(sample['input_ids'])!r}, not {tokenizer.decode(ids)!r}"
    )
    targets = tokenizer.decode([label for label in sample["labels"] if label != peer.NO_TARGET])
    is_right = targets.count("OURS") == json.dumps(row).count("OURS") and "THEIRS" not in targets
    assert is_right and targets.endswith(tuple(ends)), f"its targets are {targets!r}"


def main() -> int:
    failures = cases = 0
    with tempfile.TemporaryDirectory() as top:
        subprocess.run([sys.executable, "-m", "pip", "install", "-q", "--no-deps", f"--target={top}", TRL], check=True)
        for name, (ends, markers) in TEMPLATES.items():
            folder = Path(top) / name
            tokenizer = write_model(folder, (Path(top) / f"trl/chat_templates/{name}.jinja").read_text(), ends, markers)
            own_form = conversations("thinking" if name == "gptoss" else "reasoning_content")
            for what, row in conversations("reasoning_content").items():
                cases += 1
                try:
                    check(folder, tokenizer, row, own_form[what], ends)
                except (AssertionError, SystemExit) as error:
                    # That template has no place for a last answer's reasoning, so the job must be refused.
                    if (name, what) == ("gemma4_v3", "reasoning") and "leaves out the reasoning" in str(error):
                        continue
                    failures += 1
                    print(f"{name}: {what}: {error}", flush=True)
    print(f"{cases - failures} of {cases} conversations are right")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
