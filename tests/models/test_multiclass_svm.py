import json
import warnings

import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse
from scipy.io import loadmat
from sklearn.base import clone
from sklearn.datasets import load_digits, load_wine, make_blobs
from sklearn.exceptions import ConvergenceWarning
from sklearn.svm import LinearSVC
from sklearn.utils.estimator_checks import check_estimator

from models import SGD, SMO, DualCD, MulticlassSVM
from models.solvers import fallback
from models.solvers.crammer_singer import MulticlassProblem
from models.solvers.optimizer import Optimizer

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")

parametrize_intercept = pytest.mark.parametrize("fit_intercept", [False, True])
parametrize_format = pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])


def make_dataset(seed, row_count=90, feature_count=5, class_count=3):
    """Return overlapping Gaussian classes whose samples have about unit length."""
    X, y = make_blobs(
        row_count, feature_count, centers=class_count, cluster_std=8, random_state=seed
    )
    return X / 8 / np.sqrt(feature_count), y


def augment_features(X, fit_intercept):
    """Return the features on which a model without intercept is equivalent."""
    return np.column_stack([X, np.ones(len(X))]) if fit_intercept else X


def get_augmented_weights(model):
    """Return the model's weights for the features of `augment_features`."""
    if model.fit_intercept:
        return np.column_stack([model.weights_, model.arrays()["b"]])
    return model.weights_


def compute_objective(weights, X, y, costs):
    scores = X @ weights.T
    is_true_class = np.unique(y) == y[:, None]
    losses = (scores + ~is_true_class).max(axis=1) - scores[is_true_class]
    return np.sum(weights**2) / 2 + np.sum(costs * losses)


def compute_optimum(X, y, costs):
    is_true_class = np.unique(y) == y[:, None]
    scale = np.abs(X).max()
    weights = cp.Variable((is_true_class.shape[1], X.shape[1]))
    scores = X / scale @ weights.T
    true_scores = cp.sum(cp.multiply(scores, is_true_class), axis=1)
    losses = cp.max(scores + ~is_true_class, axis=1) - true_scores
    objective = cp.sum_squares(weights) / (2 * scale**2) + cp.sum(cp.multiply(costs, losses))
    return cp.Problem(cp.Minimize(objective)).solve(cp.CLARABEL)


def iterate_reference_sgd(X, y, C, eta0, eta1, epochs, seed):
    rng = np.random.default_rng(seed)
    W = np.zeros((y.max() + 1, X.shape[1]))
    for epoch in range(1, epochs + 1):
        for i in rng.permutation(len(y)):
            scores = W @ X[i]
            gradient = W / len(y)
            other_class = np.where(np.arange(len(W)) == y[i], -np.inf, scores).argmax()
            if 1 + scores[other_class] - scores[y[i]] > 0:
                gradient[y[i]] -= C * X[i]
                gradient[other_class] += C * X[i]
            W = W - eta0 / (eta1 + epoch) * gradient
        yield W


@pytest.mark.parametrize("C", [0.1, 10])
def test_multiclass_svm_matches_course_reference_values(reference_data, C):
    reference = json.loads((reference_data / "reference/expected.json").read_text())
    expected = reference["q3_1"][f"multiclass_svm C={C}"]
    data = loadmat(reference_data / "q3_1/q3_1_data.mat")
    X = data["trD"].T
    y = data["trLb"].ravel()
    actual = compute_objective(MulticlassSVM(C).fit(X, y).weights_, X, y, C)
    assert actual == pytest.approx(expected["optimal_objective"], rel=1e-3)
    steps = list(MulticlassSVM(C, optimizer="sgd").steps(X, y))
    assert len(steps) == 2000
    assert steps[-1]["objective"] == pytest.approx(expected["sgd_objective_about"], rel=0.02)
    assert steps[-1]["squared_norm"] == pytest.approx(expected["sgd_squared_norm_about"], rel=0.02)


@parametrize_intercept
@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("cost_ratio", [0, 1e9], ids=["descent", "interior_point"])
def test_dual_cd_bounds_optimum_at_every_step(fit_intercept, seed, cost_ratio, monkeypatch):
    monkeypatch.setattr(fallback, "SWITCH_COST_RATIO", cost_ratio)
    X, y = make_dataset(seed, feature_count=(2, 10, 120)[seed % 3], class_count=2 + seed % 5)
    X_augmented = augment_features(X, fit_intercept)
    C = 10.0 ** (seed % 4 - 2)
    optimum = compute_optimum(X_augmented, y, C)
    model = MulticlassSVM(C, fit_intercept=fit_intercept)
    for metrics in model.steps(X, y):
        expected = compute_objective(get_augmented_weights(model), X_augmented, y, C)
        assert metrics["objective"] == pytest.approx(expected)
        assert metrics["objective"] - metrics["duality_gap"] <= optimum * (1 + 1e-7)
        assert metrics["train_accuracy"] == model.score(X, y)
    assert model.objective_ == pytest.approx(optimum, rel=1e-3)


@parametrize_intercept
@parametrize_format
@pytest.mark.parametrize("class_count", [2, 6])
def test_dual_cd_matches_liblinear(fit_intercept, convert, class_count):
    X, y = make_dataset(0, row_count=600, feature_count=30, class_count=class_count)
    reference = LinearSVC(
        multi_class="crammer_singer",
        fit_intercept=fit_intercept,
        tol=1e-8,
        max_iter=100_000,
        random_state=0,
    ).fit(X, y)
    model = MulticlassSVM(optimizer=DualCD(tol=1e-9), fit_intercept=fit_intercept)
    model.fit(convert(X), y)
    assert model.coef_ == pytest.approx(reference.coef_, abs=1e-3)
    assert model.intercept_ == pytest.approx(reference.intercept_, abs=1e-3)


@pytest.mark.parametrize("optimizer", ["dual_cd", SGD(iters=200)], ids=["dual_cd", "sgd"])
def test_multiclass_svm_intercept_fits_boundary_away_from_origin(optimizer):
    X = np.random.default_rng(0).normal(size=(500, 4))
    y = X[:, 0] > 1.3  # about 10% of the samples
    assert MulticlassSVM(optimizer=optimizer, fit_intercept=True).fit(X, y).score(X, y) > 0.97


def test_multiclass_svm_saved_without_fit_intercept_has_no_intercept():
    X, y = make_dataset(8)
    model = MulticlassSVM().fit(X, y)
    expected = model.predict(X)
    del model.fit_intercept
    assert (model.predict(X) == expected).all()
    assert list(model.arrays()) == ["w"]
    assert not clone(model).fit(X, y).intercept_.any()


def test_multiclass_svm_class_and_sample_weights_scale_losses():
    X, y = make_dataset(1)
    sample_weight = np.arange(len(y)) % 4
    model = MulticlassSVM(2, class_weight={"0": 5, 2: 0.5}).fit(X, y, sample_weight)
    costs = 2 * sample_weight * np.array([5, 1, 0.5])[y]
    actual = compute_objective(model.weights_, X, y, costs)
    assert actual == pytest.approx(compute_optimum(X, y, costs), rel=1e-3)


@parametrize_intercept
@parametrize_format
@pytest.mark.parametrize(("feature_count", "class_count"), [(4, 2), (4, 5), (100, 3)])
def test_sgd_matches_reference_implementation(fit_intercept, convert, feature_count, class_count):
    X, y = make_dataset(2, 20, feature_count, class_count)
    X_augmented = augment_features(X, fit_intercept)
    optimizer = SGD(eta0=2, eta1=10, iters=70, random_state=5)
    model = MulticlassSVM(3, optimizer=optimizer, fit_intercept=fit_intercept)
    iterates = iterate_reference_sgd(X_augmented, y, 3, eta0=2, eta1=10, epochs=70, seed=5)
    for metrics, W in zip(model.steps(convert(X), y), iterates, strict=True):
        assert np.allclose(get_augmented_weights(model), W)
        assert metrics["objective"] == pytest.approx(compute_objective(W, X_augmented, y, 3))
        assert metrics["squared_norm"] == pytest.approx(np.sum(W**2))
        assert metrics["train_accuracy"] == np.mean((X_augmented @ W.T).argmax(axis=1) == y)
    assert np.allclose(get_augmented_weights(model.fit(convert(X), y)), W)


@pytest.mark.parametrize(
    "convert", [sparse.csr_matrix, np.asfortranarray, lambda X: X.astype(np.float32)]
)
def test_dual_cd_accepts_other_matrix_formats(convert):
    X, y = make_dataset(3, feature_count=20)
    X[np.abs(X) < 0.2] = 0
    X[:3] = 0
    actual = compute_objective(MulticlassSVM().fit(convert(X), y).weights_, X, y, 1)
    assert actual == pytest.approx(compute_optimum(X, y, 1), rel=1e-3)


@parametrize_intercept
@pytest.mark.parametrize("class_count", [2, 3])
def test_dual_cd_warm_start_reaches_same_optimum(fit_intercept, class_count):
    X, y = make_dataset(4, row_count=200, class_count=class_count)
    model = MulticlassSVM(fit_intercept=fit_intercept).fit(X[:150], y[:150])
    model.fit(X[20:], y[20:], start=model.carry_over(np.arange(20, 150), 50))
    expected = compute_optimum(augment_features(X[20:], fit_intercept), y[20:], 1)
    assert model.objective_ == pytest.approx(expected, rel=1e-3)


@parametrize_intercept
@pytest.mark.parametrize("class_count", [2, 3])
def test_sgd_warm_start_keeps_initial_weights(fit_intercept, class_count):
    X, y = make_dataset(4, row_count=200, class_count=class_count)
    start = get_augmented_weights(MulticlassSVM(fit_intercept=fit_intercept).fit(X, y))
    start[:, : X.shape[1]] += 1
    model = MulticlassSVM(optimizer=SGD(eta0=1e-9, iters=1), fit_intercept=fit_intercept)
    model.fit(X, y, start=start)
    assert model.carry_over(np.arange(200), 0) == pytest.approx(start)


@parametrize_intercept
def test_dual_cd_solves_unscaled_features(fit_intercept):
    X_blobs, y_blobs = make_dataset(5)
    for X, y in ((X_blobs * 1e5 + 2e5, y_blobs), load_wine(return_X_y=True)):
        X_augmented = augment_features(X, fit_intercept)
        model = MulticlassSVM(fit_intercept=fit_intercept).fit(X, y)
        actual = compute_objective(get_augmented_weights(model), X_augmented, y, 1)
        assert actual == pytest.approx(compute_optimum(X_augmented, y, 1), rel=1e-3)


def test_dual_cd_solves_unscaled_digits_with_defaults():
    X, y = load_digits(return_X_y=True)
    model = MulticlassSVM().fit(X, y)
    lower_bound = model.duals_[np.arange(len(y)), y].sum() - np.sum((model.duals_.T @ X) ** 2) / 2
    assert compute_objective(model.weights_, X, y, 1) == pytest.approx(lower_bound, rel=1e-3)


def test_dual_cd_solves_duplicates_with_opposite_labels():
    X, y = make_dataset(6, class_count=2)
    model = MulticlassSVM().fit(np.r_[X, X], np.r_[y, 1 - y])
    assert model.objective_ == pytest.approx(2 * len(y), rel=1e-3)


def test_dual_cd_warns_when_not_converged():
    with pytest.warns(ConvergenceWarning, match="stopped at iters=1 with a duality gap"):
        MulticlassSVM(100, optimizer=DualCD(iters=1)).fit(*make_dataset(7))


def test_sgd_reports_too_large_step_size():
    X, y = make_dataset(7)
    with pytest.raises(ValueError, match=r"sgd had diverged by epoch \d+: lower eta0"):
        MulticlassSVM(optimizer=SGD(eta0=1e6)).fit(X, y)
    with pytest.warns(ConvergenceWarning, match="above the objective 90 of zero weights"):
        MulticlassSVM(optimizer=SGD(iters=20)).fit(X * 1e5, y)


class NearestMeanOptimizer(Optimizer):
    problem_type = MulticlassProblem

    def solve(self, problem, start, intermediate):
        labels = range(problem.class_count)
        means = np.array([problem.X[problem.labels == label].mean(axis=0) for label in labels])
        yield from problem.evaluate(means[None])


def test_multiclass_svm_scores_custom_optimizer_with_its_objective():
    X, y = make_dataset(9)
    model = MulticlassSVM(2, optimizer=NearestMeanOptimizer()).fit(X, y)
    assert model.weights_[1] == pytest.approx(X[y == 1].mean(axis=0))
    assert model.objective_ == pytest.approx(compute_objective(model.weights_, X, y, 2))
    assert model.best_step_rule() == "last"


@pytest.mark.parametrize(
    ("params", "class_count", "message"),
    [
        ({}, 1, "only one class"),
        ({"fit_intercept": "no"}, 2, "fit_intercept must be"),
        ({"optimizer": "smo"}, 2, "optimizer must be one of dual_cd, sgd"),
        ({"optimizer": SMO()}, 2, r"problem_type is MulticlassProblem, not SMO\(\)"),
        ({"optimizer": SGD(eta0=0)}, 2, "eta0 must be a number above 0"),
        ({"optimizer": SGD(random_state=-1)}, 2, "seed must be .* at least 0, not -1"),
        ({"optimizer": DualCD(iters=0)}, 2, "iters must be .* at least 1, not 0"),
    ],
)
def test_multiclass_svm_rejects_invalid_input(params, class_count, message):
    with pytest.raises(ValueError, match=message):
        MulticlassSVM(**params).fit(*make_dataset(0, class_count=class_count))


@parametrize_intercept
@pytest.mark.parametrize("optimizer", [DualCD(), SGD(iters=50)], ids=["dual_cd", "sgd"])
def test_multiclass_svm_passes_estimator_checks(fit_intercept, optimizer):
    reason = "repeated rows change the sample order, and therefore the approximate solution"
    expected_failures = {
        "check_sample_weight_equivalence_on_dense_data": reason,
        "check_sample_weight_equivalence_on_sparse_data": reason,
    }
    if not fit_intercept:
        expected_failures["check_class_weight_classifiers"] = "it needs an intercept"
    model = MulticlassSVM(optimizer=optimizer, fit_intercept=fit_intercept)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        check_estimator(model, expected_failed_checks=expected_failures, on_skip=None)
