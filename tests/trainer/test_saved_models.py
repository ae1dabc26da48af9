"""Training, saving, loading and serving models from end to end."""

import json

import pytest
import requests

import trainer
from processes import PROJECT, read_rows, serve_mlflow

pytestmark = pytest.mark.slow

CLASSIFIERS = [
    "perceptron",
    "averaged_perceptron",
    "kernel_perceptron",
    "svm",
    "multiclass_svm",
    "ridge",
    "naive_bayes",
    "logistic_regression",
    *(path.stem for path in sorted((PROJECT / "examples/conf/model").iterdir())),
]


@pytest.mark.parametrize("model", CLASSIFIERS)
def test_saved_model_reproduces_predictions_and_replay(working_directory, plant_overrides, model):
    result = trainer.run([f"model={model}", *plant_overrides])
    assert result.score > 0.7
    trainer.run(["command=predict", f"run={result.folder}", "input=test.csv", "output=again.csv"])
    assert (working_directory / "again.csv").read_bytes() == (
        result.folder / result.predictions
    ).read_bytes()
    assert trainer.run(["command=verify", f"run={result.folder}"]).same
    for path in (result.folder / "model").iterdir():
        assert path.suffix in ("", ".json", ".npz")


def test_probability_file_matches_prediction_file(working_directory, plant_overrides):
    (working_directory / "test.csv").write_text(
        (working_directory / "test.csv").read_text().replace("\n0", "\n@")
    )
    run_directory = trainer.run(["model=logistic_regression", *plant_overrides]).folder
    probability_rows = read_rows(run_directory / "predictions_probabilities.csv")
    for prediction, row in zip(
        read_rows(run_directory / "predictions.csv"), probability_rows, strict=True
    ):
        assert row["id"] == prediction["id"] and float(row[prediction["kind"]]) >= 0.5
        assert float(row["fern"]) + float(row["moss"]) == pytest.approx(1)


def test_leaderboard_groups_runs_by_scored_rows(working_directory, plant_overrides):
    for folds in ("null", 3):
        best = trainer.run(
            ["model=svm", "dataset.drop=[],[soil]", f"folds={folds}", *plant_overrides]
        )
        assert len(read_rows(best.folder / "leaderboard.csv")) == 2
    assert len(trainer.run(["model=svm", "dataset.seed=0,1", *plant_overrides])) == 2


def test_run_notes_validation_rows_in_training_set(working_directory, plant_overrides):
    result = trainer.run(["dataset.val=train.csv", *plant_overrides])
    assert any(note.startswith("80 validation rows are training rows") for note in result.notes)
    expected = [row["kind"] for row in read_rows(result.folder / result.predictions)]
    assert result.model.predict("test.csv").tolist() == expected


def test_raw_preprocessing_passes_named_columns(working_directory, plant_overrides):
    encoder = {"_target_": "sklearn.preprocessing.OneHotEncoder"}
    transformers = [["soil", encoder, ["soil"]], ["leaves", "passthrough", ["leaves"]]]
    steps = [
        {"_target_": "sklearn.compose.ColumnTransformer", "transformers": transformers},
        {"_target_": "sklearn.svm.LinearSVC"},
    ]
    pipeline = {"_target_": "sklearn.pipeline.make_pipeline", "_args_": steps}
    (working_directory / "conf/model/named.yaml").write_text(json.dumps(pipeline))
    result = trainer.run(["model=named", "preprocess=raw", "folds=3", *plant_overrides])
    expected = [row["kind"] for row in read_rows(result.folder / result.predictions)]
    assert result.score > 0.7 and result.model.predict("test.csv").tolist() == expected


def test_pipeline_is_seeded_saved_and_loaded(working_directory, plant_overrides):
    steps = [
        {"_target_": "sklearn.feature_selection.SelectKBest", "k": 2},
        {"_target_": "sklearn.ensemble.ExtraTreesClassifier", "n_estimators": 3},
    ]
    pipeline = {"_target_": "sklearn.pipeline.make_pipeline", "_args_": steps}
    (working_directory / "conf/model/piped.yaml").write_text(json.dumps(pipeline))
    result = trainer.run(["model=piped", "seed=4", *plant_overrides])
    assert result.model.estimator[-1].random_state == 4
    assert trainer.run(["command=verify", f"run={result.folder}"]).same


def test_history_has_steps_only_with_step_generator(working_directory):
    stepwise, single_step = (trainer.run([f"model={m}"]) for m in ("passive_aggressive", "forest"))
    assert (len(stepwise.history), len(single_step.history)) == (10, 1)
    assert {"curves.png", "loss.png"} <= set(stepwise.files)


def test_load_accepts_run_id_and_sweep_id(working_directory):
    best = trainer.run(["model=scripted", "level=0.6,0.8"])
    for run_id in (best.run_id, best.sweep_run_id):
        assert trainer.load(run_id).estimator.accuracy_ == 0.8
    with pytest.raises(trainer.TrainerError, match="MLflow has no run"):
        trainer.load("a" * 32)


def test_mlflow_loads_and_serves_registered_model(working_directory, plant_overrides):
    import mlflow
    import pandas as pd

    best = trainer.run(["model=svm", "C=0.001,1", *plant_overrides])
    expected = pd.read_csv(best.folder / best.predictions)["kind"].tolist()
    frame = pd.read_csv("test.csv")
    mlflow.set_tracking_uri(f"sqlite:///{working_directory}/mlflow.db")
    try:
        loaded = mlflow.pyfunc.load_model("models:/table-kind/latest")
    finally:
        mlflow.set_tracking_uri(None)
    assert loaded.metadata.signature.inputs.input_names() == ["height", "leaves", "soil"]
    assert list(loaded.predict(frame)) == expected

    serve = ("models", "serve", "-m", best.job_directory / "model", "--env-manager", "local")
    with serve_mlflow(working_directory, *serve, health="ping") as (address, _):
        body = {"dataframe_records": json.loads(frame.to_json(orient="records"))}
        response = requests.post(f"{address}/invocations", json=body, timeout=60)
    assert response.json() == {"predictions": expected}


def test_load_and_verify_require_trust_for_unconfigured_class(
    working_directory, tmp_path, monkeypatch
):
    run_directory = trainer.run(["model=scripted"]).folder
    monkeypatch.chdir(tmp_path)
    with pytest.raises(trainer.TrainerError, match=r"trust=\[scripted\]"):
        trainer.load(run_directory)
    with pytest.raises(trainer.TrainerError, match=r"trust=\[scripted\]"):
        trainer.run(["command=verify", f"run={run_directory}"])
    assert trainer.load(run_directory, trust=["scripted"]).estimator.accuracy_ == 0.9
