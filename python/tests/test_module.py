"""The module, over a real build of the program; see scripts/test-python."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import datasets
import pandas
import pytest
import trireme

EXAMPLE = Path(__file__).parents[2] / "examples/quickstart"
ROWS = [json.loads(line) for line in (EXAMPLE / "eval.jsonl").read_text().splitlines()][:8]
JOB = {
    "model": {"source": EXAMPLE / "tiny", "init": "random"},
    "train": {"duration": "4ba", "batch": 2, "precision": "fp32"},
    "optimizer.lr": 3e-3,
    "output": "out",
}


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, value in {"HF_HUB_OFFLINE": "1", "CUDA_VISIBLE_DEVICES": "", "XDG_CACHE_HOME": str(tmp_path)}.items():
        monkeypatch.setenv(name, value)


def weights(run):
    return (run.model_path / "model.safetensors").read_bytes()


def test_every_form_of_data_trains_as_its_file_does():
    rows = [*ROWS, {"prompt": 'naïve "🙂" {{ x }}', "response": " a\u2028b"}]
    Path("rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    wanted = weights(trireme.train(JOB, data="rows.jsonl"))
    frame = pandas.DataFrame(rows).assign(note=[1.5] + [None] * 8, day=pandas.Timestamp(2020, 1, 1))
    dataset = datasets.Dataset.from_list(rows)
    forms = [
        rows,
        iter(rows),
        frame,
        frame.to_dict("records"),
        dataset,
        dataset.with_format("numpy"),
        dataset.data.table,
    ]
    for number, data in enumerate([*forms, ["rows.jsonl"], [Path("rows.jsonl")]]):
        assert weights(trireme.train(JOB, {"output": f"out{number}"}, data=data)) == wanted


def test_a_run_has_its_results_and_its_page():
    Path("jobs").mkdir()
    Path("jobs/a.json").write_text(json.dumps(JOB, default=str))
    run = trireme.train("jobs/a.json", {"train.duration": "3ba"}, data=ROWS, eval_data=ROWS, ranks=2)
    assert run.folder == Path("jobs/out").absolute()
    assert [line["event"] for line in run.metrics] == ["step", "step", "step", "eval"]
    loss = trireme.evaluate({"model.source": run.model_path, "train.precision": "fp32"}, data=ROWS)["loss"]
    assert loss == pytest.approx(run.status["eval_loss"], abs=1e-2)
    assert "srcdoc=" in run._repr_html_() and "<script" not in run._repr_html_()
    assert trireme.export(run, "a.gguf", dtype="q8_0").read_bytes().startswith(b"GGUF")


def test_class_labels_keep_their_names():
    features = datasets.Features(text=datasets.Value("string"), label=datasets.ClassLabel(names=["no", "yes"]))
    data = datasets.Dataset.from_dict({"text": ["a", "b"], "label": [1, 0]}, features)
    run = trireme.train(JOB, {"objective.name": "classification"}, data=data)
    assert json.loads((run.model_path / "config.json").read_text())["id2label"] == {"0": "no", "1": "yes"}


def test_generating_and_embedding():
    run = trireme.train(JOB, data=ROWS)
    options = {"temperature": 0, "max_tokens": 5, "precision": "fp32"}
    rows = trireme.generate(run, ["--help", "Why?"], score=lambda row: len(row["prompt"]), **options)
    assert [row["score"] for row in rows] == [6, 4]
    assert trireme.generate(run, "--help", **options) == rows[0]["response"]
    vectors = trireme.embed(run, ["a", "b", "a"], precision="fp32")
    assert vectors[0] == pytest.approx(vectors[2], abs=1e-5) != vectors[1]


def test_a_function_is_a_reward_on_every_rank():
    seen = []
    objective = {"name": "grpo", "reward": lambda row: seen.append(row) or 0.25, "generations": 2, "max_tokens": 3}
    run = trireme.train(JOB, {"objective": objective}, data=ROWS, ranks=2)
    assert len(seen) == 4 * 2 * 2
    assert run.metrics[0]["reward"] == 0.25


def test_runs_with_one_scorer_are_compared():
    keys = {"eval.score": lambda row: len(row["response"]), "eval.max_tokens": 2}
    runs = [trireme.train(JOB, keys | {"output": name}, data=ROWS, eval_data=ROWS) for name in ("a", "b")]
    report = json.loads(subprocess.check_output([sys.executable, "-m", "trireme", "report", *runs, "--json"]))
    assert report["metric"] == "eval_score" and report["runs"][0]["settings"] == {}


def test_errors_have_the_cause_and_the_fix():
    with pytest.raises(trireme.InputError, match="gradient_accumulation_steps") as raised:
        trireme.train(JOB, {"gradient_accumulation_steps": 4}, data=ROWS)
    assert "train.batch" in raised.value.fix
    with pytest.raises(trireme.InputError, match=r"data\[1\].*bytes"):
        trireme.train(JOB, data=[{"text": "a"}, {"text": b"b"}])
    with pytest.raises(trireme.InputError, match="one split"):
        trireme.train(JOB, data={"train": ROWS})
    with pytest.raises(trireme.RunError, match="KeyError") as raised:
        trireme.train(JOB, {"eval.score": lambda row: row["absent"], "eval.max_tokens": 2}, data=ROWS, eval_data=ROWS)
    assert isinstance(raised.value.__cause__, KeyError)

    assert trireme.plan(JOB, data=ROWS, device="h100")["fits"]
    with pytest.raises(trireme.DoesNotFitError) as raised:
        trireme.plan(JOB, data=ROWS, device="h100", device_memory="1GiB")
    assert raised.value.result["fits"] is False


def test_a_crash_leaves_the_interpreter_standing(monkeypatch):
    Path("crash").write_text("#!/bin/sh\necho loading >&2\nkill -SEGV $$\n")
    Path("crash").chmod(0o755)
    monkeypatch.setenv("TRIREME_PROGRAM", "./crash")
    with pytest.raises(trireme.RunError, match="SIGSEGV, after: loading"):
        trireme.train(JOB, data=ROWS)


def test_progress_is_redrawn_in_a_terminal_with_no_escape_codes(capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    trireme.train(JOB, data=ROWS)
    shown = capsys.readouterr().err
    assert "\rupdate 1/4" in shown and "\x1b" not in shown
    trireme.train(JOB, data=ROWS, quiet=True, overwrite=True)
    assert capsys.readouterr() == ("", "")


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupt_or_the_interpreters_death_saves(number):
    job = json.loads(json.dumps(JOB, default=str)) | {"train.duration": "1000000ba"}
    script = f"import trireme; trireme.train({job!r}, data={ROWS!r})"
    run = trireme.Run("out")
    environment = os.environ | {"TMPDIR": str(Path.cwd())}
    with subprocess.Popen([sys.executable, "-c", script], stderr=subprocess.PIPE, env=environment) as python:
        wait_until(lambda: (run.folder / "metrics.jsonl").exists() and run.metrics)
        python.send_signal(number)
        said = python.communicate()[1].decode()
    assert ("KeyboardInterrupt" in said) == (number == signal.SIGINT)
    wait_until(lambda: run.status["exit_status"] == 75)
    assert Path(run.status["checkpoint"]).name == f"update-{run.metrics[-1]['step']:08}"
