"""Writes what Trireme 0.1.0 makes of tests/golden/lora_run_v1/job.yaml. It needs only that release's program.

python3 tools/make_lora_fixture.py PATH/TO/trireme
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

GOLDEN = Path(__file__).resolve().parent.parent / "tests/golden"
FIXTURE = GOLDEN / "lora_run_v1"


def main(program: Path) -> None:
    shutil.rmtree(FIXTURE / "out", ignore_errors=True)
    with tempfile.TemporaryDirectory() as name:
        work = Path(name) / "job"
        shutil.copytree(FIXTURE, work)
        shutil.copytree(GOLDEN / "import/trainer/model", work / "base")
        train = [str(program), "train", "job.yaml", "data.cache=cache"]
        subprocess.run([*train, "train.duration=4ba", "output=unbroken"], cwd=work, check=True)
        shutil.copy(work / "unbroken/metrics.jsonl", FIXTURE / "unbroken_metrics.jsonl")
        subprocess.run(train, cwd=work, check=True)
        # The first job.yaml is the user's; the run's copy is written anew as it resumes.
        not_needed = ("model", "logs", "tensorboard", "report.html", "events.jsonl", "job.yaml", ".*")
        shutil.copytree(work / "out", FIXTURE / "out", ignore=shutil.ignore_patterns(*not_needed))


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
