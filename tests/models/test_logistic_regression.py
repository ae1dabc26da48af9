import numpy as np
import pytest
from scipy import sparse
from sklearn import datasets, linear_model
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import check_estimator

from models import LogisticRegression
from models.solvers import logistic_hessian, logistic_loss

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")


def compute_objective(model, X, y):
    losses = -model.predict_log_proba(X)[np.arange(len(y)), y]
    return np.sum(model.coef_**2) / 2 + model.C * losses.sum()


def make_problem(kind):
    if kind in ("breast_cancer", "wine", "iris"):  # unscaled
        return getattr(datasets, f"load_{kind}")(return_X_y=True)
    rng = np.random.default_rng(0)
    X = rng.normal(size=(30, 100) if kind == "wide" else (400, 6))
    y = (X[:, :3] + (kind != "separable") * rng.normal(size=(len(X), 3))).argmax(axis=1)
    if kind == "imbalanced":
        y = (X[:, 0] > 2.3).astype(int)
    if kind == "ill_conditioned":  # Only a small difference of large features is informative.
        X, y = np.c_[1e4 * X[:, 5], 1e4 * X[:, 5] + X[:, 0]], (y == 0).astype(int)
    if kind == "collinear":
        X = np.c_[X, X[:, 0] + X[:, 1], np.full(len(X), 7.0), np.zeros(len(X))]
    return X, y


@pytest.mark.filterwarnings("ignore::RuntimeWarning:sklearn")
@pytest.mark.parametrize("C", [0.01, 1, 100])
@pytest.mark.parametrize(
    "kind",
    [
        "breast_cancer",
        "wine",
        "iris",
        "wide",
        "separable",
        "imbalanced",
        "ill_conditioned",
        "collinear",
    ],
)
def test_logistic_regression_matches_sklearn_newton_solver(kind, C):
    X, y = make_problem(kind)
    reference = linear_model.LogisticRegression(C=C, solver="newton-cholesky", tol=1e-10).fit(X, y)
    for layout in np.asarray, sparse.csr_array:
        model = LogisticRegression(C).fit(layout(X), y)
        assert model.objective_ == pytest.approx(compute_objective(model, X, y), rel=1e-9)
        assert model.objective_ == pytest.approx(compute_objective(reference, X, y), rel=1e-6)
        np.testing.assert_allclose(model.predict_proba(X), reference.predict_proba(X), atol=3e-3)


@pytest.mark.parametrize("class_count", [2, 3])
@pytest.mark.parametrize("seed", range(4))
def test_logistic_regression_converges_with_distant_outlier(seed, class_count):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(2000, 3))
    y = (X[:, :class_count] + rng.normal(size=(2000, class_count))).argmax(axis=1)
    X += 300
    X[0] *= 100
    reference = linear_model.LogisticRegression(solver="newton-cholesky", tol=1e-10).fit(X, y)
    model = LogisticRegression(iters=200).fit(X, y)
    np.testing.assert_allclose(
        model.predict_proba(X[1:]), reference.predict_proba(X[1:]), atol=3e-3
    )


@pytest.mark.parametrize("class_count", [2, 5])
def test_logistic_regression_is_independent_of_thread_count_and_dtype(class_count, monkeypatch):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(6000, 200)).astype(np.float32), rng.integers(0, class_count, 6000)
    coefficients = []
    for thread_count, dtype in ("1", np.float64), ("3", np.float32):
        monkeypatch.setenv("NUMBA_NUM_THREADS", thread_count)
        coefficients.append(LogisticRegression().fit(X.astype(dtype), y).coef_)
    np.testing.assert_allclose(*coefficients, atol=1e-10)


def test_logistic_regression_converges_in_blocks_without_hessian(monkeypatch):
    X, y = make_problem("iris")
    expected = LogisticRegression().fit(X, y).objective_
    monkeypatch.setattr(logistic_loss, "VALUES_PER_BLOCK", 16)
    monkeypatch.setattr(logistic_hessian, "MAX_HESSIAN_VALUES", 0)
    assert LogisticRegression().fit(X, y).objective_ == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("kind", ["wine", "breast_cancer"])
def test_logistic_regression_steps_report_monotonic_objective(kind):
    X, y = make_problem(kind)
    model = LogisticRegression()
    steps = [(metrics, model.snapshot()) for metrics in model.steps(X, y)]
    for metrics, snapshot in steps:
        assert metrics["objective"] == pytest.approx(compute_objective(snapshot, X, y))
        assert metrics["train_accuracy"] == snapshot.score(X, y)
    assert np.all(np.diff([metrics["objective"] for metrics, _ in steps]) <= 0)


def test_logistic_regression_predicts_class_prior_for_constant_features():
    model = LogisticRegression().fit(np.zeros((4, 2)), [0, 1, 1, 1])
    np.testing.assert_allclose(model.predict_proba([[0, 0]]), [[0.25, 0.75]])


def test_logistic_regression_warns_if_not_converged():
    with pytest.warns(ConvergenceWarning, match="after 2 iterations: raise iters"):
        LogisticRegression(iters=2).fit(*make_problem("wine"))


def test_logistic_regression_rejects_invalid_parameters():
    with pytest.raises(ValueError, match="C must be a number above 0, not 0"):
        LogisticRegression(C=0).fit(*make_problem("iris"))


def test_logistic_regression_passes_estimator_checks():
    check_estimator(LogisticRegression(), on_skip=None)
