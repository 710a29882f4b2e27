"""Writes what an earlier Trireme makes of the jobs in some folders of tests/golden. It needs only that program.

python3 tools/make_record_fixture.py PATH/TO/trireme FIXTURE ...

record_v1 and lora_run_v1 come from 0.1.0. The other two come from the last program before blocks were lists of layers.
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

GOLDEN = Path(__file__).resolve().parent.parent / "tests/golden"
# The golden folder that each job reads, its name in the job, and whether the samples are stored too.
FIXTURES = {
    "record_v1": ("tokenizers/byte_fallback", "tokenizer", True),
    "lora_run_v1": ("import/trainer/model", "base", False),
    "gpt2_run_v1": ("models/gpt2", "base", False),
    "bert_run_v1": ("models/bert", "base", False),
}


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
    for chosen in sys.argv[2:]:
        write_run(Path(sys.argv[1]).resolve(), GOLDEN / chosen, *FIXTURES[chosen])
