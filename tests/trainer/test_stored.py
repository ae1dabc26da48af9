"""Runs saved by each released format still open.

Each archive in stored/ holds generated data, runs that the release wrote, and cases.json with the
predictions that the release made. A `_project` archive also holds conf/ and the MLflow store.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

import trainer
from processes import read_rows

STORED_DIRECTORY = Path(__file__).with_name("stored")


def unpack_archive(name, directory):
    shutil.unpack_archive(STORED_DIRECTORY / f"{name}.zip", directory)
    return json.loads((directory / "cases.json").read_text())


def assert_same_predictions(actual, expected, run):
    actual = np.concatenate([*map(np.ravel, actual)])
    if actual.dtype.kind == "f":
        assert actual == pytest.approx(expected, rel=1e-4, abs=1e-4), run
    else:
        assert actual.tolist() == expected, run


@pytest.fixture
def cases(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return unpack_archive("format_1_project", tmp_path)


@pytest.mark.parametrize("name", sorted(path.stem for path in STORED_DIRECTORY.glob("*.zip")))
def test_load_and_report_open_stored_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cases = unpack_archive(name, tmp_path)
    assert len(cases) >= 8
    for run, case in cases.items():
        assert_same_predictions(trainer.load(run).predict(case["input"]), case["predicted"], run)
        assert trainer.run(["command=report", f"run={run}"]).is_file()


@pytest.mark.parametrize("run", ["pipeline", "voting", "forest", "perceptron", "folds", "sparse"])
def test_predict_rewrites_stored_prediction_file(cases, run):
    trainer.run(["command=predict", f"run={run}", f"input={cases[run]['input']}", "output=new.csv"])
    assert Path("new.csv").read_bytes() == Path(run, "predictions.csv").read_bytes()


@pytest.mark.parametrize("run", ["sparse", "diabetes", "detector"])
def test_verify_replays_stored_run(cases, run):
    assert trainer.run(["command=verify", f"run={run}"]).failures == []


@pytest.mark.parametrize("run", ["pipeline", "folds"])
def test_verify_reports_changed_default_of_positive_class(cases, run):
    verify = ["command=verify", f"run={run}"]
    verification = trainer.run(verify)
    assert [failure.split(":")[0] for failure in verification.failures] == ["curves", "scores"]
    assert verification.note.startswith("Version 0.1.0 wrote this run.")
    for path in Path(run).rglob("config.yaml"):  # 0.1.0 took the last class as the positive one
        config = yaml.safe_load(path.read_text())
        config["dataset"]["pos_label"] = str(trainer.load(run).estimator.classes_[-1])
        path.write_text(yaml.safe_dump(config))
    assert trainer.run(verify).failures == []


def test_pyfunc_loads_stored_models(cases):
    import mlflow

    for run in ("pipeline", "voting", "forest", "perceptron"):
        model = mlflow.pyfunc.load_model(f"{run}/model")
        frame = pd.read_csv("test.csv", dtype={"soil": str}, keep_default_na=False, na_values=[""])
        assert_same_predictions(model.predict(frame), cases[run]["predicted"], run)


@pytest.mark.slow
def test_select_ranks_stored_runs(cases):
    trainer.run(["command=select", "hydra.run.dir=selected"])
    actual = [row["score"] for row in read_rows(Path("selected/leaderboard.csv"))]
    expected = [row["score"] for row in read_rows(Path("folds/leaderboard.csv"))]
    assert len(actual) == 11
    assert set(expected) <= set(actual)
