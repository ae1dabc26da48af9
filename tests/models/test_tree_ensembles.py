"""The tree ensembles predict from their own arrays what LightGBM and scikit-learn predict."""

from dataclasses import replace

import lightgbm
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import ensemble
from sklearn.utils.estimator_checks import check_estimator

from models import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    GradientBoostingClassifier,
    GradientBoostingRegressor,
)
from trainer.artifacts.model_validation import validate_objects


def make_frame(row_count, seed):
    """Return synthetic samples with missing values and 50 categories, and a float target."""
    rng = np.random.default_rng(seed)
    numbers = rng.normal(size=(row_count, 3))
    codes = rng.integers(50, size=row_count)
    y = numbers[:, 0] * numbers[:, 1] + np.sin(codes) + numbers[:, 2]
    numbers[rng.random(row_count) < 0.2, 0] = np.nan
    return pd.DataFrame(numbers, columns=[*"abc"]).assign(code=pd.Categorical(codes)), y


TRAIN, TARGETS = make_frame(1500, 0)
NEW = make_frame(600, 1)[0]
NEW.loc[:50, "c"] = np.nan  # training has no missing value in this column


def fit_lightgbm(model, labels, **objective):
    parameters = model._make_parameters(len(labels)) | objective
    X = model._validate_samples(TRAIN, reset=False)
    booster = lightgbm.train(
        parameters, lightgbm.Dataset(X, labels, categorical_feature=[3]), model.iters
    )
    return booster.predict(model._validate_samples(NEW, reset=False))


@pytest.mark.parametrize("class_count", [2, 4])
def test_gradient_boosting_classifier_matches_lightgbm(class_count):
    labels = pd.qcut(TARGETS, class_count, labels=False)
    model = GradientBoostingClassifier(25, subsample=0.8).fit(TRAIN, labels)
    assert np.any(model.forest_.nodes["left_categories"] >> 32)
    actual = model.predict_proba(NEW)
    if class_count == 2:
        expected = fit_lightgbm(model, labels, objective="binary")
        actual = actual[:, 1]
    else:
        expected = fit_lightgbm(model, labels, objective="multiclass", num_class=class_count)
    np.testing.assert_allclose(actual, expected, atol=1e-6)


@pytest.mark.parametrize(
    "parameters, objective",
    [({}, "l2"), ({"metric": "val_mae"}, "l1"), ({"loss": "poisson"}, "poisson")],
)
def test_gradient_boosting_regressor_matches_lightgbm(parameters, objective):
    y = np.abs(TARGETS)
    model = GradientBoostingRegressor(25, **parameters).fit(TRAIN, y)
    labels = (y - model.target_offset_) / model.target_scale_
    scaled = (model.predict(NEW) - model.target_offset_) / model.target_scale_
    np.testing.assert_allclose(scaled, fit_lightgbm(model, labels, objective=objective), atol=1e-5)


def test_gradient_boosting_matches_categories_by_value():
    model = GradientBoostingRegressor(20).fit(TRAIN, TARGETS)
    reordered = NEW.assign(code=NEW["code"].cat.reorder_categories(range(49, -1, -1)))
    np.testing.assert_array_equal(model.predict(reordered), model.predict(NEW))
    unseen = model.predict(NEW.assign(code=99))
    np.testing.assert_array_equal(unseen, model.predict(NEW.assign(code=np.nan)))


def test_gradient_boosting_predicts_the_mean_without_a_split():
    model = GradientBoostingRegressor().fit(np.ones((30, 2)), 1e9 + np.arange(30))
    np.testing.assert_allclose(model.predict(np.ones((1, 2))) - 1e9, 14.5, atol=1e-4)


def test_gradient_boosting_yields_its_training_error():
    model = GradientBoostingRegressor(15)
    *_, metrics = model.steps(TRAIN, TARGETS)
    expected = np.sqrt(np.mean((model.predict(TRAIN) - TARGETS) ** 2))
    assert metrics == {"iterations": 15, "train_rmse": pytest.approx(expected, rel=1e-5)}


def test_extra_trees_match_scikit_learn():
    X = TRAIN.to_numpy(float)
    new = NEW.to_numpy(float)
    settings = {"n_estimators": 30, "max_features": 0.5, "min_samples_leaf": 3, "random_state": 0}
    centered = TARGETS - TARGETS.mean()
    expected = ensemble.ExtraTreesRegressor(**settings).fit(X, centered).predict(new)
    actual = ExtraTreesRegressor(**settings).fit(X, TARGETS).predict(new)
    np.testing.assert_allclose(actual - TARGETS.mean(), expected, atol=1e-5)
    labels = pd.qcut(TARGETS, 3, labels=False)
    expected = ensemble.ExtraTreesClassifier(**settings).fit(X, labels).predict_proba(new)
    actual = ExtraTreesClassifier(**settings).fit(X, labels).predict_proba(new)
    np.testing.assert_allclose(actual, expected, atol=0.003)  # the uniform prior


@pytest.mark.parametrize("model", [GradientBoostingRegressor(40), ExtraTreesRegressor(60)])
def test_tree_ensemble_staged_predictor_matches_snapshots(model):
    snapshots = [model.snapshot() for _ in model.steps(TRAIN, TARGETS)]
    predict = model.make_staged_predictor(NEW)
    actual = [*predict(snapshots[:1]), *predict(snapshots[1:]), *predict(snapshots[:1])]
    expected = [each.predict(NEW) for each in (*snapshots, snapshots[0])]
    np.testing.assert_allclose(actual, expected, atol=1e-12)


def test_tree_ensemble_predicts_sparse_like_dense():
    X = sparse.random(300, 8, density=0.4, format="csr", random_state=0)
    model = GradientBoostingRegressor(10).fit(X, X @ np.arange(8))
    np.testing.assert_array_equal(model.predict(X), model.predict(X.toarray()))


@pytest.mark.parametrize(
    "field, value", [("feature", 4), ("feature", -1), ("left", 0), ("right", -(10**6))]
)
def test_forest_rejects_invalid_nodes_on_loading(field, value):
    forest = GradientBoostingRegressor(2).fit(TRAIN, TARGETS).forest_
    validate_objects([forest])
    nodes = forest.nodes.copy()
    nodes[field][0] = value
    with pytest.raises(ValueError, match="index is out of range"):
        validate_objects([replace(forest, nodes=nodes)])
    with pytest.raises(ValueError, match="output index is out of range"):
        validate_objects([replace(forest, output_count=0)])


@pytest.mark.parametrize(
    "model, message",
    [
        (GradientBoostingRegressor(loss="poisson"), "needs targets of at least 0"),
        (GradientBoostingRegressor(loss="hinge"), "loss must be one of"),
        (ExtraTreesRegressor(max_features=2), "max_features must be a number above 0 and at most"),
    ],
)
def test_tree_ensemble_rejects_invalid_parameters(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(TRAIN, TARGETS)


@pytest.mark.parametrize(
    "model",
    [
        GradientBoostingClassifier(20),
        GradientBoostingRegressor(20),
        ExtraTreesClassifier(4),
        ExtraTreesRegressor(4),
    ],
)
def test_tree_ensemble_passes_estimator_checks(model):
    check_estimator(model, on_skip=None)
