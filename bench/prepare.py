"""Times `trireme prepare` on 100 MB and on 1 GB of text, and measures its heap. It needs Python 3 and nothing else.

The text is the given file's paragraphs, over and over. It is written to the temporary folder, as is the token cache.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import tempfile
import time
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path

PROGRAM = Path(__file__).resolve().parent.parent / "build/release/bin/trireme"


@dataclass
class Measure:
    seconds: float
    heap_bytes: int
    tokens: int


def write_rows(path: Path, text: str, size: int) -> None:
    paragraphs = text.split("\n\n")
    documents = ["\n\n".join(paragraphs[at : at + 20]) for at in range(0, len(paragraphs), 20)]
    rows = [json.dumps({"text": each}) + "\n" if path.suffix == ".jsonl" else each + "\n\n" for each in documents]
    with path.open("wb") as file:
        for row in cycle(rows):
            if file.tell() >= size:
                break
            file.write(row.encode())
        # Or the disk would still be busy with it while the program is timed.
        file.flush()
        os.fsync(file.fileno())


def heap_of(pid: int) -> int:
    """Resident memory that no file backs, so the mapped cache is not in it."""
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return sum(1024 * int(line.split()[1]) for line in lines if line.startswith(("RssAnon", "VmSwap")))


def prepare(program: Path, job: Path) -> Measure:
    start = time.perf_counter()
    heap = 0
    with subprocess.Popen([program, "prepare", job, "--json"], stdout=subprocess.PIPE, text=True) as process:
        while process.poll() is None:
            heap = max(heap, heap_of(process.pid))
            time.sleep(0.01)
        seconds = time.perf_counter() - start
        output = process.communicate()[0]
    if process.returncode != 0:
        raise SystemExit(f"trireme prepare ended with status {process.returncode}")
    return Measure(seconds, heap, json.loads(output)["sets"][0]["tokens"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path, help="a file of prose, such as Tiny Shakespeare")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M", help="a Hub name, or a folder's full path")
    parser.add_argument("--format", choices=["jsonl", "txt"], default="jsonl", help="txt is one long document")
    parser.add_argument("--program", type=Path, default=PROGRAM)
    parser.add_argument("--rounds", type=int, default=3, help="the sizes take turns, and the median counts")
    arguments = parser.parse_args()

    measures: dict[int, list[Measure]] = {100: [], 1000: []}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for megabytes in measures:
            rows = folder / f"{megabytes}.{arguments.format}"
            write_rows(rows, arguments.text.read_text(), megabytes * 10**6)
            data = {"train": rows.name, "cache": "cache", "long_samples": "windows"}
            job = {"model": {"source": arguments.model, "init": "random"}, "data": data}
            (folder / f"{megabytes}.json").write_text(json.dumps(job))
        for _ in range(arguments.rounds):
            for megabytes, runs in measures.items():
                runs.append(prepare(arguments.program, folder / f"{megabytes}.json"))
                shutil.rmtree(folder / "cache")

    for megabytes, runs in measures.items():
        times = ", ".join(f"{run.seconds:.2f}" for run in runs)
        heap = max(run.heap_bytes for run in runs)
        print(f"{megabytes:>5} MB: {runs[0].tokens:,} tokens in {times} s, with a heap of {heap / 1e6:.0f} MB")
    small, large = (statistics.median(run.seconds for run in runs) for runs in measures.values())
    print(f"ten times the text took {large / small:.1f} times as long")


if __name__ == "__main__":
    main()
