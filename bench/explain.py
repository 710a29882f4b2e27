#!/usr/bin/env python3
"""Times `trireme explain` on logs of 1 GB, from ordinary to hostile, each with one real failure at its end."""

import argparse
import json
import os
import random
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

FAILURE = b"\n[rank7]: OSError: [Errno 122] Disk quota exceeded\n"


def training(i: int) -> str:
    return (
        f"2025-06-12 08:17:21 | INFO | step {i} | loss 2.{i % 9973:04} | grad_norm 9.81 | mem 68.40 GiB\n"
        f"\r\x1b[32m 48%|████▊     | {i}/90000 [23:56:31<26:21:47, 12.07s/it]\x1b[0m\n"
        f"node01:3374:3561 [4] NCCL INFO AllReduce: opCount {i:x} sendbuff 0x7f33f878be00 count 512 [nranks=16]\n"
    )


def timeouts(i: int) -> str:
    return (
        f"[rank{i % 4096 + 8}]:[E612 08:17:58.310 ProcessGroupNCCL.cpp:616] Watchdog caught collective operation "
        "timeout: WorkNCCL(SeqNum=212, OpType=ALLREDUCE, NumelIn=1, NumelOut=1, Timeout(ms)=600000)\n"
    )


def survived(i: int) -> str:
    return (
        f'Traceback (most recent call last):\n  File "/job/train.py", line 88, in <module>\n'
        f"torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 1.96 GiB\nstep {i} | loss 2.1\n"
    )


def repeated(text: Callable[[int], str]) -> bytes:
    return "".join(text(i) for i in range(20_000)).encode()


BLOCKS: dict[str, Callable[[], bytes]] = {
    "steps, bars and NCCL's debug lines": lambda: repeated(training),
    "only timeouts, from 4,096 ranks": lambda: repeated(timeouts),
    "a caught error at every step": lambda: repeated(survived),
    "one line": lambda: repeated(training).replace(b"\n", b" ").replace(b"\r", b" "),
    "random bytes": lambda: random.Random(17).randbytes(1 << 22),
}


def measure(program: Path, log: Path) -> tuple[float, int, str]:
    """The seconds, the peak resident bytes and the cause that was found."""
    start = time.perf_counter()
    with subprocess.Popen([program, "explain", "--json", log], stdout=subprocess.PIPE) as process:
        assert process.stdout is not None
        verdict = json.load(process.stdout)
        _, _, usage = os.wait4(process.pid, 0)
    return time.perf_counter() - start, usage.ru_maxrss * 1024, verdict["cause"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", type=Path, default=Path("build/release/bin/trireme"))
    parser.add_argument("--bytes", type=int, default=10**9)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder) / "job.log"
        for name, make in BLOCKS.items():
            block = make()
            with log.open("wb") as file:
                while file.tell() < arguments.bytes:
                    file.write(block)
                file.write(FAILURE)
            seconds, peak, cause = measure(arguments.program, log)
            print(f"{name:<36} {seconds:5.1f} s {peak / 1e6:5.0f} MB  {cause}", flush=True)


if __name__ == "__main__":
    main()
