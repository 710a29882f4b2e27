"""Writes what Trireme 0.1.0 makes of the jobs in tests/golden/record_v1 and lora_run_v1. It needs only that program.

python3 tools/make_record_fixture.py PATH/TO/trireme
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

GOLDEN = Path(__file__).resolve().parent.parent / "tests/golden"


def write_run(program: Path, fixture: Path, borrowed: str, borrowed_as: str, with_samples: bool) -> None:
    """The job also reads the golden folder `borrowed`, under the name `borrowed_as`."""
    shutil.rmtree(fixture / "out", ignore_errors=True)
    with tempfile.TemporaryDirectory() as name:
        work = Path(name) / "job"
        shutil.copytree(fixture, work)
        shutil.copytree(GOLDEN / borrowed, work / borrowed_as)

        def run(command: str, *more: str) -> bytes:
            words = [str(program), command, "job.yaml", "data.cache=cache", *more]
            return subprocess.run(words, cwd=work, check=True, stdout=subprocess.PIPE).stdout

        if with_samples:
            (fixture / "samples.jsonl").write_bytes(run("data", "--json"))
        run("train", "train.duration=4ba", "output=unbroken")
        shutil.copy(work / "unbroken/metrics.jsonl", fixture / "unbroken_metrics.jsonl")
        run("train")
        not_needed = shutil.ignore_patterns("model", "logs", "tensorboard", "report.html", "events.jsonl", ".*")
        shutil.copytree(work / "out", fixture / "out", ignore=not_needed)


if __name__ == "__main__":
    released = Path(sys.argv[1]).resolve()
    write_run(released, GOLDEN / "record_v1", "tokenizers/byte_fallback", "tokenizer", with_samples=True)
    write_run(released, GOLDEN / "lora_run_v1", "import/trainer/model", "base", with_samples=False)
