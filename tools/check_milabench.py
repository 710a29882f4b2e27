"""Runs Trireme under voir's own reader, as milabench does, in each form of its protocol.

It needs voir from tools/torchtune-requirements.txt. --store also rewrites the tests' sample of the escape form.
"""

import json
import math
import os
import sys
import tempfile
from pathlib import Path
from typing import Any

from runs import PROGRAM, ROOT, json_lines
from voir.proc import run
from voir.smuggle import encode_as_escape_sequence

MODELS = ROOT / "tests/golden/models"
UPDATES = 4


def check(output: Path, ranks: int, use_stdout: bool) -> None:
    command = [PROGRAM, "train", str(MODELS / "job.json"), f"model.source={MODELS / 'llama3_2'}", f"output={output}"]
    environment = {**os.environ, "MILABENCH_CONFIG": json.dumps({"voir": {"options": {"stop": UPDATES}}})}
    entries = list(run([*command, f"--ranks={ranks}"], info={}, env=environment, use_stdout=use_stdout))
    assert entries[-1].data["return_code"] == 0, "".join(entry.data for entry in entries if entry.event == "line")
    assert {entry.event for entry in entries} == {"start", "line", "data", "end"}

    def values(task: str, key: str) -> list[Any]:
        data = [entry.data for entry in entries if entry.event == "data"]
        return [each[key] for each in data if each["task"] == task and key in each]

    steps = [line for line in json_lines((output / "metrics.jsonl").read_text()) if line["event"] == "step"]
    assert values("early_stop", "progress") == [[done + 1, UPDATES] for done in range(UPDATES)]
    assert values("train", "loss") == [step["loss"] for step in steps]
    for rate, step in zip(values("train", "rate"), steps, strict=True):
        assert math.isclose(rate, step["tokens"] / step["seconds"])
    assert not (output / "model").exists()
    print(f"{ranks} rank(s), {'stdout' if use_stdout else 'a pipe'}: voir read {len(steps)} updates")


def main() -> None:
    for ranks in (1, 2):
        for use_stdout in (False, True):
            with tempfile.TemporaryDirectory() as scratch:
                check(Path(scratch) / "run", ranks, use_stdout)
    if "--store" in sys.argv:
        line = '{"task":"early_stop","progress":[2,2]}\n'
        sample = {"line": line, "escaped": encode_as_escape_sequence(line)}
        (ROOT / "tests/golden/import/voir.json").write_text(json.dumps(sample) + "\n")


if __name__ == "__main__":
    main()
