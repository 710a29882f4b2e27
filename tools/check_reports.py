"""Holds what Trireme writes for other programs against those programs: Chromium, TensorBoard and jsonschema.

scripts/with-oracle tools/check_reports.py FOLDER leaves screenshots in FOLDER.
"""

import json
import math
import random
import re
import shutil
import sys
import tempfile
from pathlib import Path

import jsonschema
import yaml
from runs import PROGRAM, ROOT, json_lines, output_of
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

JOB = ROOT / "examples/quickstart/offline.yaml"
HOSTILE = "</script><img src=x onerror=\"document.title='injected'\">"


def train(output: Path, *words: str) -> None:
    output_of([PROGRAM, "train", str(JOB), f"output={output}", "checkpoint.every=50ba", "checkpoint.keep=all", *words])


def check_tensorboard(run: Path) -> None:
    """One reader watches while the run goes back to a checkpoint, and one comes afterwards."""
    watching = EventAccumulator(str(run / "tensorboard"))
    watching.Reload()
    for name in ("checkpoints/update-00000150", "checkpoints/update-00000180", "model"):
        shutil.rmtree(run / name)
    train(run, "--ranks=2")
    records = json_lines((run / "metrics.jsonl").read_text())
    for reader in (watching, EventAccumulator(str(run / "tensorboard"))):
        reader.Reload()
        for event, tag in (("step", "train/loss"), ("eval", "eval/loss")):
            wanted = [record for record in records if record["event"] == event]
            points = reader.Scalars(tag)
            assert [point.step for point in points] == [record["step"] for record in wanted], tag
            assert all(math.isclose(p.value, r["loss"], rel_tol=1e-6) for p, r in zip(points, wanted, strict=True))


def check_schema(run: Path) -> None:
    validator = jsonschema.Draft7Validator(json.loads(output_of([PROGRAM, "describe", "schema"])))
    validator.check_schema(validator.schema)
    for job in [run / "job.yaml", *ROOT.glob("examples/quickstart/*.yaml"), *ROOT.glob("examples/cluster/*.yaml")]:
        validator.validate(yaml.safe_load(job.read_text()))
    for wrong in ("trian: {}", "train: {batch: many}", "parallel: {zero: 4}", "schedule: {warmup: 100}"):
        assert not validator.is_valid(yaml.safe_load(wrong)), wrong


def write_long_run(folder: Path) -> None:
    """Made-up metrics of 100,000 updates, with one spike, and markup wherever a user's text can be."""
    draw = random.Random(17)
    folder.mkdir()
    (folder / "status.json").write_text(json.dumps({"exit_status": 4, "cause": HOSTILE, "fix": HOSTILE}))
    (folder / "job.yaml").write_text(f"output: {json.dumps(HOSTILE)}\n")
    with (folder / "metrics.jsonl").open("w") as lines:
        for step in range(1, 100_001):
            loss = 2 + 9 / step**0.3 + draw.gauss(0, 0.08) + (3 if step == 61_803 else 0)
            fields = {
                "loss": loss,
                "lr": 3e-4 * min(step / 2000, 1 - step / 1e5),
                "grad_norm": draw.lognormvariate(0, 0.2),
            }
            print(
                json.dumps({"event": "step", "step": step, **fields, "tokens": 4096, "seconds": draw.gauss(2, 0.05)}),
                file=lines,
            )
            if step % 5000 == 0:
                print(json.dumps({"event": "eval", "step": step, "loss": loss, "set": HOSTILE}), file=lines)


def check_page(shots: Path, name: str, runs: list[Path]) -> None:
    page = shots / f"{name}.html"
    output_of([PROGRAM, "report", *map(str, runs), f"--output={page}"])
    browser = ["chromium", "--headless", "--no-sandbox", "--hide-scrollbars", "--window-size=1280,1500"]
    browser += ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND", page.as_uri()]
    shown = re.sub(r"<script.*?</script>", "", output_of([*browser, "--dump-dom"]), flags=re.DOTALL)
    assert len(re.findall(r"<canvas [^>]*width=", shown)) == shown.count("<canvas ") >= 5, "every chart was drawn"
    assert "<img" not in shown and "<title>injected" not in shown, "text stayed text"
    for theme, scheme in (("dark", 0), ("light", 1)):
        output_of(
            [*browser, f"--blink-settings=preferredColorScheme={scheme}", f"--screenshot={shots / name}-{theme}.png"]
        )


def main() -> None:
    shots = Path(sys.argv[1]).resolve()
    with tempfile.TemporaryDirectory() as temporary:
        fast, slow, long = (Path(temporary) / name for name in ("lr-3e-3", "lr-1e-3", "long"))
        train(fast)
        train(slow, "optimizer.lr=1e-3")
        check_tensorboard(fast)
        check_schema(fast)
        write_long_run(long)
        check_page(shots, "two", [fast, slow])
        check_page(shots, "long", [long])
    print(f"All is well; look at the screenshots in {shots}")


if __name__ == "__main__":
    main()
