"""Curves of other packages' boosting estimators, against fits with fewer iterations."""

import json

import numpy as np
import pytest
from sklearn.base import clone

import trainer
from data.schema import Schema
from data.splits import Split
from processes import read_rows
from trainer.artifacts.serialization import load_model, save_model
from trainer.training.adapter import EstimatorAdapter
from trainer.training.trained_model import TrainedModel

X = np.random.default_rng(0).normal(size=(150, 4))
TARGETS = np.exp(X[:, 0] / 2) + np.abs(X[:, 1]) + np.random.default_rng(1).random(150)
LABELS = {
    "binary": np.where(np.median(TARGETS) < TARGETS, "high", "low"),
    "multiclass": 10 * np.digitize(TARGETS, np.quantile(TARGETS, [0.3, 0.7])),
    "regression": TARGETS,
}
FAMILIES = {
    "GradientBoosting": ("sklearn.ensemble", "n_estimators", {"subsample": 0.8}),
    "HistGradientBoosting": ("sklearn.ensemble", "max_iter", {}),
    "AdaBoost": ("sklearn.ensemble", "n_estimators", {}),
    "LGBM": ("lightgbm", "n_estimators", {"verbose": -1, "n_jobs": 1}),
    "XGB": ("xgboost", "n_estimators", {"n_jobs": 1}),
}


def make_estimator(family, problem, iteration_count, **params):
    module_name, count_parameter, defaults = FAMILIES[family]
    suffix = "Regressor" if problem == "regression" else "Classifier"
    cls = getattr(pytest.importorskip(module_name), family + suffix)
    return cls(**defaults, **params, **{count_parameter: iteration_count}, random_state=0)


def run_steps(estimator, problem):
    task = "regression" if problem == "regression" else "classification"
    adapter = EstimatorAdapter(estimator, task)
    steps = list(adapter.iter_steps(Split(X, LABELS[problem])))
    predict = adapter.make_staged_predictor(Split(X + 0.1))
    snapshots = [step.estimator for step in steps]
    return steps, predict(snapshots[:1]) + predict(snapshots[1:])


@pytest.mark.parametrize("problem", LABELS)
@pytest.mark.parametrize("family", FAMILIES)
def test_boosting_step_equals_shorter_fit(family, problem, tmp_path):
    steps, outputs = run_steps(make_estimator(family, problem, 7), problem)
    assert [step.metrics["step"] for step in steps] == [1, 2, 3, 4, 5, 6, 7]
    save_model(TrainedModel("regression", steps[3].estimator, None, Schema()), tmp_path / "model")
    loaded = load_model(tmp_path / "model", trust=["lightgbm", "xgboost"])
    reference = make_estimator(family, problem, 4)
    output = outputs[3]
    if problem == "regression":
        expected = reference.fit(X, TARGETS).predict(X + 0.1)
        np.testing.assert_allclose(output.y_pred, expected, rtol=1e-5)
        np.testing.assert_array_equal(loaded.predict(X + 0.1), expected)
        return
    classes, indices = np.unique(LABELS[problem], return_inverse=True)
    expected = classes[reference.fit(X, indices).predict(X + 0.1)]
    np.testing.assert_array_equal(output.classes[output.y_pred], expected)
    np.testing.assert_array_equal(loaded.predict(X + 0.1), expected)
    for y_proba in (output.y_proba, loaded.predict_proba(X + 0.1)):
        np.testing.assert_allclose(y_proba, reference.predict_proba(X + 0.1), rtol=1e-5)
    if hasattr(reference, "decision_function"):
        np.testing.assert_allclose(output.y_score, reference.decision_function(X + 0.1), atol=1e-9)


@pytest.mark.parametrize(("family", "objective"), [("LGBM", "poisson"), ("XGB", "count:poisson")])
def test_boosting_thins_long_curve_and_applies_link(family, objective):
    estimator = make_estimator(family, "regression", 600, objective=objective)
    steps, outputs = run_steps(estimator, "regression")
    numbers = [step.metrics["step"] for step in steps]
    assert numbers[:100] == list(range(1, 101)) and numbers[-1] == 600 and len(numbers) < 250
    reference = clone(estimator).set_params(n_estimators=numbers[150]).fit(X, TARGETS)
    np.testing.assert_allclose(outputs[150].y_pred, reference.predict(X + 0.1), rtol=1e-4)


def test_boosting_with_dropout_has_one_step():
    estimator = make_estimator("LGBM", "regression", 5, boosting_type="dart")
    steps, (output,) = run_steps(estimator, "regression")
    assert steps[0].estimator is estimator
    np.testing.assert_array_equal(output.y_pred, estimator.predict(X + 0.1))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("family", "overrides"),
    [
        ("GradientBoosting", ["patience=3"]),
        ("HistGradientBoosting", ["folds=3", "metric=f1"]),
        ("AdaBoost", ["-m", "folds=3", "ensemble=true"]),
        ("LGBM", ["refit=true"]),
        ("XGB", ["refit=true", "patience=3"]),
    ],
)
def test_boosting_run_saves_best_step(working_directory, plant_overrides, family, overrides):
    module_name, count_parameter, defaults = FAMILIES[family]
    pytest.importorskip(module_name)
    config = {"_target_": f"{module_name}.{family}Classifier", count_parameter: 20, **defaults}
    (working_directory / "conf/model/staged.yaml").write_text(json.dumps(config))
    result = trainer.run(["model=staged", *overrides, *plant_overrides])
    assert len(result.history) == (result.best_step + 3 if "patience=3" in overrides else 20)
    assert result.score == max(row[result.metric] for row in result.history)
    model = result.model
    if "ensemble=true" not in overrides:
        params = model.estimator.get_params()
        count = params.get(count_parameter) or params[f"estimator__{count_parameter}"]
        assert count == result.best_step < 20
    expected = [row["kind"] for row in read_rows(result.folder / result.predictions)]
    assert model.predict("test.csv").tolist() == expected
    assert trainer.run(["command=verify", f"run={result.folder}"]).failures == []
