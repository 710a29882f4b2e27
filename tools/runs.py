"""Runs one job in Trireme or in the PyTorch peer, each in a process of its own, and returns what it reported."""

import ctypes.util
import json
import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
PROGRAM = os.environ.get("TRIREME", str(ROOT / "build/release/bin/trireme"))


@dataclass
class Run:
    steps: list[dict[str, float]]
    peak_bytes: int  # resident, summed over ranks
    startup_seconds: float  # from launch to the start of the first update


def output_of(command: list[str], **variables: str) -> str:
    done = subprocess.run(command, env={**os.environ, **variables}, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        sys.exit(f"{' '.join(command)} failed:\n{done.stderr}")
    return done.stdout


def json_lines(text: str) -> list[Any]:
    return [json.loads(line) for line in text.splitlines()]


def peer_lines(command: list[str]) -> list[Any]:
    tcmalloc = ctypes.util.find_library("tcmalloc_minimal")
    if tcmalloc is None:
        sys.exit("the peer runs with tcmalloc: install libtcmalloc-minimal4, or gperftools from conda-forge")
    return json_lines(output_of(command, LD_PRELOAD=tcmalloc))


class Job:
    """Unshuffled, with Trireme's defaults for everything that is not given; the peer follows them."""

    def __init__(
        self,
        folder: Path,
        model: str,
        data: Path,
        batch: int,
        updates: int,
        precision: str,
        more: dict[str, Any] | None = None,
    ) -> None:
        """`more` holds further keys by their dotted names. Of those, the peer follows only model.lora."""
        self.model, self.batch, self.updates, self.precision = model, batch, updates, precision
        self.file, self.samples, self.output = folder / "job.json", folder / "samples.jsonl", folder / "run"
        self.lora = (more or {}).get("model.lora")
        job = {
            "model": {"source": model},
            "data": {"train": str(data.resolve()), "shuffle": False},
            "train": {"batch": batch, "duration": f"{updates}ba", "precision": precision},
            "checkpoint": {"every": None},
            "optimizer.lr": 2e-5,  # the peer's, with LoRA too
            "output": str(self.output),
            **(more or {}),
        }
        self.file.write_text(json.dumps(job))
        self.samples.write_text(output_of([PROGRAM, "data", str(self.file), "--json"]))

    def events(self, kind: str) -> list[Any]:
        return [line for line in json_lines((self.output / "metrics.jsonl").read_text()) if line["event"] == kind]

    def in_trireme(self, *arguments: str) -> Run:
        launched = time.time()
        status = json.loads(output_of([PROGRAM, "train", str(self.file), *arguments, "--overwrite=always", "--json"]))
        steps = self.events("step")
        # Timed from outside, like the peer's: the last line was written when all the updates had run.
        startup = (self.output / "metrics.jsonl").stat().st_mtime - sum(step["seconds"] for step in steps) - launched
        return Run(steps, sum(rank["peak_resident_bytes"] for rank in status["ranks"]), startup)

    def in_pytorch(self, *arguments: str, ranks: int = 1) -> Run:
        torchrun = [
            "-m",
            "torch.distributed.run",
            "--standalone",
            "--local-addr=127.0.0.1",
            f"--nproc-per-node={ranks}",
        ]
        command = [sys.executable, *(torchrun if ranks > 1 else []), str(ROOT / "tools/peer.py")]
        command += [self.model, str(self.samples), f"--updates={self.updates}", f"--batch={self.batch}", *arguments]
        command += ["--bf16"] if self.precision == "bf16" else []
        command += [f"--lora={json.dumps(self.lora)}"] if self.lora else []
        launched = time.time()
        lines = peer_lines(command)
        steps = [line for line in lines if line["rank"] == 0]
        peaks = {line["rank"]: line["peak_bytes"] for line in lines}
        return Run(steps, sum(peaks.values()), steps[0]["started"] - launched)
