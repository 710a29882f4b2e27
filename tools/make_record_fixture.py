"""Writes what Trireme 0.1.0 makes of tests/golden/record_v1/job.yaml. It needs that release's program, and no library.

python3 tools/make_record_fixture.py PATH/TO/trireme
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

GOLDEN = Path(__file__).resolve().parent.parent / "tests/golden"
FIXTURE = GOLDEN / "record_v1"


def main(program: Path) -> None:
    shutil.rmtree(FIXTURE / "out", ignore_errors=True)
    with tempfile.TemporaryDirectory() as name:
        work = Path(name) / "job"
        shutil.copytree(FIXTURE, work)
        shutil.copytree(GOLDEN / "tokenizers/byte_fallback", work / "tokenizer")

        def run(command: str, *more: str) -> bytes:
            words = [str(program), command, "job.yaml", "data.cache=cache", *more]
            return subprocess.run(words, cwd=work, check=True, stdout=subprocess.PIPE).stdout

        (FIXTURE / "samples.jsonl").write_bytes(run("data", "--json"))
        run("train", "train.duration=4ba", "output=unbroken")
        shutil.copy(work / "unbroken/metrics.jsonl", FIXTURE / "unbroken_metrics.jsonl")
        run("train")
        not_needed = shutil.ignore_patterns("model", "logs", "tensorboard", "report.html", "events.jsonl", ".*")
        shutil.copytree(work / "out", FIXTURE / "out", ignore=not_needed)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
