"""`run_job` in this process: the contract of every model, any metric, time splits, ensembles."""

import gc
import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import yaml
from sklearn import metrics
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.linear_model import Ridge

import trainer
from processes import PROJECT
from trainer.config.job_config import JobConfig
from trainer.ensemble import run_ensemble, select_candidates
from trainer.job import JobOptions, run_job
from trainer.selection.leaderboard import build_leaderboards
from trainer.training.build import build_estimator, load_splits
from trainer.training.loop import TrainingLoop

MODEL_TASKS = [
    (path.stem, task)
    for path in sorted((PROJECT / "conf/model").glob("*.yaml"))
    for task in yaml.safe_load(path.read_text())["_about_"]["tasks"]
]
TABLE = "dataset=table dataset.train=train.csv dataset.test=test.csv"
TASK_ARGUMENTS = {
    "classification": f"{TABLE} dataset.label=kind dataset.drop=[price]",
    "regression": f"{TABLE} dataset.label=price dataset.drop=[kind]",
    "detection": "dataset=scenes count=6 iters=1 cells=4",
}


@pytest.fixture
def plants(tmp_path, monkeypatch):
    """Write a synthetic table with a rare class and a skewed target, and return all its rows."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(500, 3)).round(3), columns=["a", "b", "c"])
    frame.insert(0, "id", np.arange(1000, 1500))
    frame["soil"] = rng.choice(["clay", "sand", "peat"], 500)
    signal = frame.a + frame.b + (frame.soil == "clay")
    frame["kind"] = np.where(signal + rng.normal(0, 0.5, 500) > 1.5, "fern", "moss")
    frame["price"] = np.exp(2 + signal / 3 + rng.normal(0, 0.1, 500)).round(2)
    frame[:400].to_csv(tmp_path / "train.csv", index=False)
    frame[400:].drop(columns=["kind", "price"]).to_csv(tmp_path / "test.csv", index=False)
    monkeypatch.chdir(tmp_path)
    return frame.set_index("id")


@pytest.fixture
def compose(capsys):
    def compose_config(arguments):
        capsys.readouterr()
        trainer.run([*arguments.split(), "--cfg", "job"])
        return JobConfig(**yaml.safe_load(capsys.readouterr().out))

    return compose_config


@pytest.fixture
def train(compose, plants, tmp_path):
    def train_job(arguments, **changes):
        config = replace(compose(arguments), **changes)
        splits = load_splits(config, str(tmp_path))
        return run_job(config, splits, tmp_path / config.compute_hash())

    return train_job


def read_validation_rows(result, plants):
    return pd.read_csv(result.folder / "val_predictions.csv", index_col="id").join(plants)


@pytest.mark.parametrize(("model", "task"), MODEL_TASKS)
def test_model_config_meets_the_contract(train, model, task):
    """It builds a clonable estimator that learns, repeats exactly, and is saved whole."""
    arguments = f"model={model} {TASK_ARGUMENTS[task]}"
    result = train(arguments)
    clone(build_estimator(result.config, task))
    minimum_scores = {"val_ap": 0.3, "val_accuracy": 0.8, "val_r2": 0.5}
    assert all(result.metrics.get(name, 1) > score for name, score in minimum_scores.items())
    steps = [row["step"] for row in result.history]
    assert steps == sorted(set(steps)) and result.best_step in steps
    assert '"skops"' not in (result.folder / "model/model.json").read_text()
    model = trainer.load(result.folder)
    test = load_splits(result.config, "contract").test
    model.write_predictions(result.folder.with_name(result.predictions), test)
    expected = (result.folder / result.predictions).read_bytes()
    assert result.folder.with_name(result.predictions).read_bytes() == expected
    assert train(arguments).metrics == result.metrics


@pytest.mark.parametrize("model", ["averaged_perceptron", "svm", "ridge", "logistic_regression"])
@pytest.mark.parametrize("folds", ["null", "3"])
def test_probability_metric_works_with_every_classifier(train, plants, model, folds):
    result = train(
        f"model={model} metric=log_loss folds={folds} {TASK_ARGUMENTS['classification']}"
    )
    rows = read_validation_rows(result, plants)
    assert result.lower_is_better
    assert result.score == pytest.approx(metrics.log_loss(rows.kind, rows[["fern", "moss"]]))
    assert result.metrics["val_accuracy"] == pytest.approx((rows.kind == rows.prediction).mean())
    y_proba = result.model.predict_proba("test.csv")
    assert metrics.log_loss(plants.kind[400:], y_proba) < 0.3


@pytest.mark.parametrize(
    ("metric", "reference"),
    [
        ("roc_auc", lambda rows: metrics.roc_auc_score(rows.kind == "fern", rows.fern)),
        ("val_f1", lambda rows: metrics.f1_score(rows.kind, rows.prediction, pos_label="fern")),
        ("recall", lambda rows: metrics.recall_score(rows.kind, rows.prediction, pos_label="fern")),
        ("cost", lambda rows: metrics.zero_one_loss(rows.kind, rows.prediction, normalize=False)),
    ],
)
def test_metric_selects_the_step_and_equals_scikit_learn(
    train, plants, tmp_path, metric, reference
):
    (tmp_path / "conf/scorer").mkdir(parents=True)
    scorer = {"_target_": "sklearn.metrics.zero_one_loss", "normalize": False}
    (tmp_path / "conf/scorer/cost.yaml").write_text(
        json.dumps(scorer | {"greater_is_better": False})
    )
    result = train(f"model=perceptron iters=4 metric={metric} {TASK_ARGUMENTS['classification']}")
    select = min if metric == "cost" else max
    assert result.score == select(row[result.metric] for row in result.history)
    assert result.score == pytest.approx(reference(read_validation_rows(result, plants)))
    assert result.score_estimate["low"] < result.score_estimate["high"]


def test_tuned_threshold_is_saved_with_the_model(train, plants):
    """Strong regularization puts every probability of the rare class below one half."""
    arguments = f"model=logistic_regression C=0.001 {TASK_ARGUMENTS['classification']}"
    assert set(train(arguments).model.predict("test.csv")) == {"moss"}
    y_pred = train(f"{arguments} metric=f1 refit=true").model.predict("test.csv")
    assert metrics.f1_score(plants.kind[400:], y_pred, pos_label="fern") > 0.6


def test_rmsle_fits_the_log_target(train, plants):
    columns = "dataset.drop=[kind,soil] preprocess=none"
    result = train(f"model=ridge lam=1 metric=rmsle {TABLE} dataset.label=price {columns}")
    rows = read_validation_rows(result, plants)
    training_rows = plants[:400].drop(rows.index)
    features = ["a", "b", "c"]
    reference = Ridge(1).fit(training_rows[features], np.log1p(training_rows.price))
    assert rows.prediction.to_numpy() == pytest.approx(np.expm1(reference.predict(rows[features])))
    assert result.score == pytest.approx(
        metrics.root_mean_squared_log_error(rows.price, rows.prediction)
    )
    assert result.model.predict("test.csv") == pytest.approx(
        np.expm1(reference.predict(plants[400:][features]))
    )


class ErrorYieldingClassifier(ClassifierMixin, BaseEstimator):
    def steps(self, X, y):
        self.classes_ = np.unique(y)
        for error in (3.0, 1.0, 2.0):
            yield {"mae": error}

    def predict(self, X):
        return self.classes_[np.zeros(len(X), int)]


def test_metric_of_unknown_direction_requires_lower_is_better(train, monkeypatch):
    monkeypatch.setattr(
        "trainer.training.loop.build_estimator", lambda *_: ErrorYieldingClassifier()
    )
    arguments = f"metric=mae {TASK_ARGUMENTS['classification']} dataset.task=classification"
    with pytest.raises(trainer.TrainerError, match="set lower_is_better"):
        train(arguments)
    assert train(f"{arguments} lower_is_better=true").best_step == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("metric=val_acuracy", "Did you mean val_accuracy"),
        ("model=svm metric=rmse", "metric=rmse is for regression"),
        ("model=ridge dataset.task=regression metric=f1_weighted", "is for classification"),
    ],
)
def test_invalid_metric_fails_before_data_loads(tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(trainer.TrainerError, match=message):
        trainer.run(["dataset=table", "dataset.train=absent.csv", *arguments.split()])
    assert list(tmp_path.iterdir()) == []


def test_time_split_scores_the_latest_rows_and_submits_a_fit_on_all(train, plants):
    plants["day"] = np.datetime64("2024-01-01") + np.arange(500)
    frame = plants[["a", "day", "price"]]
    frame[:400].sample(frac=1, random_state=0).to_csv("train.csv")
    frame[400:].drop(columns="price").to_csv("test.csv")
    result = train(f"model=ridge lam=1 preprocess=none {TABLE} dataset.drop=[day]")
    assert sorted(read_validation_rows(result, plants).index) == list(range(1320, 1400))
    expected = Ridge(1).fit(frame[:400][["a"]], frame.price[:400]).predict(frame[400:][["a"]])
    assert result.refitted
    assert result.model.predict("test.csv") == pytest.approx(expected)


@pytest.mark.parametrize(
    ("sample_row", "metric", "expected_kinds"),
    [
        ({"kind": "moss"}, "accuracy", "O"),
        ({"kind": 0}, "roc_auc", "f"),
        ({"kind": 0.5}, "null", "f"),
        ({"kind": 0.5}, "f1", "O"),
        ({"moss": 0.5, "fern": 0.5}, "accuracy", "ff"),
    ],
)
def test_metric_and_sample_decide_the_submission(train, plants, sample_row, metric, expected_kinds):
    sample = pd.DataFrame(sample_row, index=plants.index[:399:-1])
    sample.to_csv("sample_submission.csv")
    result = train(
        f"model=svm metric={metric} dataset=competition dataset.label=kind dataset.drop=[price]"
    )
    submission = pd.read_csv(result.folder / "submission.csv", index_col="id")
    assert submission.index.equals(sample.index) and list(submission) == list(sample)
    assert "".join(dtype.kind for dtype in submission.dtypes) == expected_kinds
    last_column = submission.iloc[:, -1]
    is_fern = last_column == "fern" if expected_kinds == "O" else last_column > 0.5
    assert (is_fern == (plants.kind[:399:-1] == "fern")).mean() > 0.8


@pytest.mark.parametrize(
    ("task", "metric", "models"),
    [
        ("classification", "log_loss", ["naive_bayes", "svm kernel=rbf", "ridge"]),
        ("classification", "f1", ["naive_bayes", "svm kernel=rbf", "perceptron"]),
        ("regression", "rmsle", ["ridge", "ridge lam=30 preprocess=l2"]),
    ],
)
def test_ensemble_is_saved_whole_and_replays(train, tmp_path, task, metric, models):
    arguments = f"folds=3 ensemble=true metric={metric} {TASK_ARGUMENTS[task]}"
    runs = [train(f"model={model} {arguments}") for model in models]
    (leaderboard,) = build_leaderboards(runs, ["model", "preprocess"])
    splits = load_splits(runs[0].config, str(tmp_path))
    result = run_ensemble(
        select_candidates(leaderboard), splits, tmp_path / "a", [], (), JobOptions()
    )
    sign = -1 if result.lower_is_better else 1
    assert sign * result.score > sign * leaderboard.winner.score - 1e-9
    assert sum(result.members.values()) == pytest.approx(1)
    assert result.score_estimate["low"] < result.score < result.score_estimate["high"]
    arrays = result.validation_arrays
    importances = dict(zip(arrays["importance_names"], arrays["importance_means"], strict=True))
    assert importances["a"] > 5 * abs(importances["c"])

    written = pd.read_csv(result.folder / result.predictions).iloc[:, -1].tolist()
    assert trainer.load(result.folder).predict("test.csv").tolist() == pytest.approx(written)
    replayed = run_job(result.config, splits, tmp_path / "b")
    assert replayed.members == result.members
    assert replayed.metrics == pytest.approx(result.metrics)


def test_fold_models_are_averaged_for_an_ensemble(train, plants):
    columns = "dataset.drop=[kind,soil] preprocess=none"
    result = train(f"model=ridge lam=1 folds=4 ensemble=true {TABLE} dataset.label=price {columns}")
    features = ["a", "b", "c"]
    fold_predictions = []
    for fold_ids in np.split(read_validation_rows(result, plants).index.to_numpy(), 4):
        rows = plants[:400].drop(fold_ids)
        fold_predictions.append(
            Ridge(1).fit(rows[features], rows.price).predict(plants[400:][features])
        )
    assert result.model.predict("test.csv") == pytest.approx(np.mean(fold_predictions, axis=0))


@pytest.mark.parametrize("validation", ["", "folds=3"])
def test_run_job_frees_its_fits_without_garbage_collection(train, validation):
    gc.collect()
    gc.disable()
    try:
        train(f"model=svm {TASK_ARGUMENTS['classification']} {validation}")
        assert [each for each in gc.get_objects() if type(each) is TrainingLoop] == []
    finally:
        gc.enable()
