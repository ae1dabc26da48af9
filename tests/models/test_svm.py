import _thread
import json
import threading
import warnings
from unittest import mock

import numpy as np
import pytest
from scipy import sparse
from scipy.io import loadmat
from scipy.spatial.distance import cdist
from sklearn.datasets import load_digits
from sklearn.exceptions import ConvergenceWarning
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import check_estimator

from models import QP, SGD, SMO, SVM
from models.kernels import Kernel
from models.solvers import fallback, qp
from models.solvers.decomposition import gram, working_set
from models.solvers.dual import DualProblem, DualSolution
from models.solvers.optimizer import Optimizer

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")

KERNELS = {
    "linear": {"kernel": "linear"},
    "poly": {"kernel": "poly", "p": 3},
    "rbf": {"kernel": "rbf", "gamma": 0.7},
}
parametrize_kernel = pytest.mark.parametrize("params", KERNELS.values(), ids=KERNELS)
parametrize_optimizer = pytest.mark.parametrize("optimizer", ["smo", "qp"])


def make_dataset(seed, row_count=120, feature_count=6, class_count=2):
    """Return overlapping Gaussian classes whose samples have about unit length."""
    rng = np.random.default_rng(seed)
    y = rng.permutation(row_count) % class_count
    centers = rng.normal(size=(class_count, feature_count)) * 2 / np.sqrt(feature_count)
    X = (rng.normal(size=(row_count, feature_count)) + centers[y]) / np.sqrt(feature_count)
    return X, y


def make_libsvm(p=3, **params):
    params = {"gamma": 1.0, "coef0": 1.0, "degree": p, "tol": 1e-7} | params
    return SVC(decision_function_shape="ovo", **params)


def compute_reference_kernel(A, B, kernel, p=3, gamma=1.0):
    if kernel == "rbf":
        return np.exp(-gamma * cdist(A, B, "sqeuclidean"))
    if kernel == "poly":
        return (1 + A @ B.T) ** p
    return A @ B.T


def compute_dual_objective(svc, X, params):
    beta = svc.dual_coef_[0]
    vectors = X[svc.support_]
    K = compute_reference_kernel(vectors, vectors, **params)
    return np.abs(beta).sum() - beta @ K @ beta / 2


def assert_optimal(model, X, y, tol=2e-3):
    """Check feasibility and the KKT conditions, using the model's own decision function."""
    signs = np.where(y == model.classes_[1], 1, -1)
    alpha = model.duals_[:, 0]
    margins = signs * model.decision_function(X)
    assert alpha.min() >= 0
    assert alpha.max() <= model.C
    assert abs(alpha @ signs) <= 1e-9 * alpha.sum()
    assert (margins[alpha < model.C] > 1 - tol).all()
    assert (margins[alpha > 0] < 1 + tol).all()


@parametrize_optimizer
@pytest.mark.parametrize("C", [0.1, 10])
def test_svm_matches_course_reference_values(reference_data, optimizer, C):
    reference = json.loads((reference_data / "reference/expected.json").read_text())
    expected = reference["q3_1"][f"svm C={C}"]
    data = loadmat(reference_data / "q3_1/q3_1_data.mat")
    model = SVM(C, optimizer=optimizer).fit(data["trD"].T, data["trLb"].ravel())
    assert model.objective_ == pytest.approx(expected["objective"], rel=1e-4)
    assert abs(len(model.support_) - expected["support_vectors"]) <= 2
    assert model.intercept_[0] == pytest.approx(expected["bias"], abs=1e-3)
    assert np.sum(model.predict(data["valD"].T) == data["valLb"].ravel()) == expected["val_correct"]


@parametrize_optimizer
@parametrize_kernel
@pytest.mark.parametrize("seed", range(5))
def test_svm_matches_libsvm(optimizer, params, seed):
    X, y = make_dataset(seed, row_count=40 + 30 * seed, feature_count=2 + 5 * seed)
    X_test, _ = make_dataset(seed + 9, feature_count=X.shape[1])
    C = 10.0 ** (seed % 4 - 2)
    model = SVM(C, optimizer=optimizer, **params).fit(X, y)
    reference = make_libsvm(C=C, **params).fit(X, y)
    assert model.objective_ == pytest.approx(compute_dual_objective(reference, X, params), rel=1e-5)
    expected = reference.decision_function(X_test)
    assert model.decision_function(X_test) == pytest.approx(expected, abs=0.02)
    assert len(np.setxor1d(model.support_, reference.support_)) <= 2
    if params["kernel"] == "linear":
        assert model.coef_ == pytest.approx(reference.coef_, abs=0.01)


@parametrize_kernel
@pytest.mark.parametrize("cache_mb", [1024, 0.5])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_smo_matches_libsvm_with_working_sets_and_small_cache(params, cache_mb, dtype):
    X, y = make_dataset(0, row_count=1500, feature_count=40)
    X = X.astype(dtype)
    model = SVM(optimizer=SMO(cache_mb=cache_mb), **params).fit(X, y)
    reference = make_libsvm(tol=1e-4, **params).fit(X, y)
    expected = compute_dual_objective(reference, X.astype(float), params)
    assert model.objective_ == pytest.approx(expected, rel=1e-5)
    assert_optimal(model, X, y)


@parametrize_kernel
def test_smo_reaches_optimum_with_shrinking(params, monkeypatch):
    solve_shrunk = mock.Mock(wraps=working_set._solve_shrunk)
    monkeypatch.setattr(working_set, "_solve_shrunk", solve_shrunk)
    monkeypatch.setattr(gram, "TILE_SIZE", 32)
    monkeypatch.setattr(fallback, "SWITCH_COST_RATIO", 0)
    X, y = make_dataset(1, row_count=1500)
    assert_optimal(SVM(optimizer=SMO(cache_mb=0.5), **params).fit(X, y), X, y)
    assert solve_shrunk.called


@parametrize_optimizer
@pytest.mark.parametrize("class_weight", ["balanced", {0: 4.0, 1: 0.5}])
def test_svm_class_weight_matches_libsvm(optimizer, class_weight):
    X, y = make_dataset(2, class_count=3)
    params = {"class_weight": class_weight, **KERNELS["rbf"]}
    model = SVM(optimizer=optimizer, **params).fit(X, y % 2)
    reference = make_libsvm(**params).fit(X, y % 2)
    assert model.decision_function(X) == pytest.approx(reference.decision_function(X), abs=5e-3)


def test_svm_sample_weight_equals_repeated_rows():
    X, y = make_dataset(3)
    weights = np.arange(len(y)) % 3
    params = {"optimizer": SMO(tol=1e-9), **KERNELS["rbf"]}
    weighted = SVM(**params).fit(X, y, weights)
    repeated = SVM(**params).fit(X.repeat(weights, axis=0), y.repeat(weights))
    assert weighted.decision_function(X) == pytest.approx(repeated.decision_function(X), abs=1e-6)


@parametrize_optimizer
@parametrize_kernel
def test_svm_multiclass_matches_libsvm(optimizer, params, monkeypatch):
    monkeypatch.setattr("models.svm.MIN_FLOAT32_WORK", 0)
    X, y = make_dataset(4, row_count=200, class_count=4)
    y = np.array(["ant", "bee", "cat", "dog"])[y]
    model = SVM(optimizer=optimizer, **params)
    *_, final_metrics = model.steps(X, y)
    reference = make_libsvm(**params)
    reference.set_params(decision_function_shape="ovr", break_ties=True).fit(X, y)
    assert np.mean(model.predict(X) == reference.predict(X)) >= 0.99
    assert np.median(abs(model.decision_function(X) - reference.decision_function(X))) < 1e-3
    assert final_metrics["step"] == 6
    assert final_metrics["train_accuracy"] == model.score(X, y)


@parametrize_kernel
@pytest.mark.parametrize(("row_count", "class_count"), [(100, 3), (700, 2)])
def test_svm_is_independent_of_matrix_format(params, row_count, class_count):
    X, y = make_dataset(5, row_count, feature_count=30, class_count=class_count)
    X[np.abs(X) < 0.25] = 0
    reference = SVM(optimizer=SMO(tol=1e-8), **params).fit(X, y)
    for convert in (sparse.csr_array, sparse.csc_matrix, np.asfortranarray):
        model = SVM(optimizer=SMO(tol=1e-8), **params).fit(convert(X), y)
        assert model.objective_ == pytest.approx(reference.objective_, rel=1e-8)
        for samples in (X, convert(X)):
            actual = model.decision_function(samples)
            assert actual == pytest.approx(reference.decision_function(X), abs=1e-5)
            assert (model.predict(samples) == reference.predict(X)).all()


@parametrize_kernel
def test_svm_step_metrics_match_snapshots(params):
    X, y = make_dataset(6, row_count=900)
    model = SVM(**params)
    steps = [(metrics, model.snapshot()) for metrics in model.steps(X, y)]
    outputs = model.make_staged_predictor(X)([snapshot for _, snapshot in steps])
    assert len(steps) > 1
    for (metrics, snapshot), output in zip(steps, outputs, strict=True):
        assert output == pytest.approx(snapshot.decision_function(X), abs=1e-9)
        assert metrics["train_accuracy"] == pytest.approx(snapshot.score(X, y), abs=2 / len(y))
        assert metrics["support_vectors"] == len(snapshot.support_)
        suboptimality = model.objective_ - metrics["objective"]
        assert -1e-6 <= suboptimality <= metrics["duality_gap"] + 1e-6
    assert metrics["duality_gap"] < 1e-3 * metrics["objective"]


@parametrize_kernel
def test_svm_warm_start_reaches_same_optimum(params):
    X, y = make_dataset(7, row_count=900)
    model = SVM(**params).fit(X[:800], y[:800])
    assert len(list(SVM(**params).steps(X[:800], y[:800], start=model.duals_))) == 1
    model.fit(X[50:], y[50:], start=model.carry_over(np.arange(50, 800), 100))
    assert model.objective_ == pytest.approx(SVM(**params).fit(X[50:], y[50:]).objective_, rel=1e-5)
    assert_optimal(model, X[50:], y[50:])


@pytest.mark.parametrize("params", [KERNELS["poly"], KERNELS["rbf"]])
def test_svm_predict_is_exact_at_decision_boundary(params, monkeypatch):
    monkeypatch.setattr("models.svm.MIN_FLOAT32_WORK", 0)
    X, y = make_dataset(8)
    model = SVM(**params).fit(X, y)
    scores = model.decision_function(X)
    negatives = X[scores < 0][:30]
    positives = X[scores > 0][:30]
    for _ in range(30):  # bisect toward the boundary
        midpoints = (negatives + positives) / 2
        is_positive = model.decision_function(midpoints)[:, None] > 0
        negatives = np.where(is_positive, negatives, midpoints)
        positives = np.where(is_positive, midpoints, positives)
    assert not model.predict(negatives).any()
    assert model.predict(positives).all()


@pytest.mark.parametrize("params", [*KERNELS.values(), {"kernel": "poly", "p": 17}])
def test_kernel_matrix_matches_formula(params):
    X = make_dataset(9)[0] * 3
    kernel = Kernel.from_parameters(params["kernel"], params.get("p"), params.get("gamma"), X)
    expected = compute_reference_kernel(X, X, **params)
    assert kernel.compute_matrix(X) == pytest.approx(expected, rel=1e-10, abs=1e-12)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_svm_passes_estimator_checks(kernel):
    check_estimator(SVM(kernel=kernel, gamma=0.1, optimizer=SMO(tol=1e-10)), on_skip=None)


def test_svm_solves_unscaled_digits_with_defaults():
    X, y = load_digits(return_X_y=True)
    mask = np.isin(y, (3, 5))
    X = X[mask]
    y = y[mask]
    expected = compute_dual_objective(make_libsvm(kernel="linear").fit(X, y), X, KERNELS["linear"])
    assert SVM().fit(X, y).objective_ == pytest.approx(expected, rel=1e-4)


def test_svm_solves_unscaled_pixels_unless_degree_overflows(pa2_dir):
    table = np.loadtxt(pa2_dir / "pa2_train.csv", delimiter=",")
    X = table[:, 1:]
    y = table[:, 0]
    assert_optimal(SVM().fit(X, y), X, y)
    X = X[:1000]
    y = y[:1000]
    assert_optimal(SVM(kernel="poly", p=15).fit(X, y), X, y)
    with pytest.raises(ValueError, match=r"p=60 overflows .* at most 4\d"):
        SVM(kernel="poly", p=60).fit(X, y)


def test_svm_solves_or_reports_large_features():
    X, y = make_dataset(10, row_count=300)
    # Scaling the features is equivalent to raising C, and above some C the model is constant.
    expected = SVM(C=1e5, optimizer="qp").fit(X, y).decision_function(X)
    X_large = X * 1e5 + 3e5
    assert SVM().fit(X_large, y).decision_function(X_large) == pytest.approx(expected, abs=5e-3)
    for optimizer in (SMO(iters=300), "qp"):
        with pytest.raises((ValueError, ConvergenceWarning), match="scale the features"):
            SVM(kernel="poly", optimizer=optimizer).fit(X_large, y)


@parametrize_optimizer
def test_svm_rbf_is_invariant_to_large_offset(optimizer):
    X, y = make_dataset(11)
    model = SVM(100, optimizer=optimizer, **KERNELS["rbf"])
    expected = model.fit(X, y).decision_function(X)
    assert model.fit(X + 1e7, y).decision_function(X + 1e7) == pytest.approx(expected, abs=5e-3)


@parametrize_optimizer
@parametrize_kernel
def test_svm_solves_duplicates_with_opposite_labels(optimizer, params):
    X, y = make_dataset(12, row_count=40)
    model = SVM(2, optimizer=optimizer, **params).fit(np.r_[X, X], np.r_[y, 1 - y])
    assert model.objective_ == pytest.approx(2 * 80)
    assert model.decision_function(X) == pytest.approx(np.zeros(40), abs=1e-3)


@parametrize_optimizer
@pytest.mark.parametrize("seed", range(3))
def test_svm_bias_is_interval_midpoint_without_free_support_vectors(optimizer, seed):
    X, y = make_dataset(seed, row_count=30)
    model = SVM(0.01, optimizer=optimizer).fit(X, y)
    assert (model.duals_ == 0.01).all()
    scores = X @ model.coef_[0]
    midpoint = -(scores[y == 1].max() + scores[y == 0].min()) / 2
    assert model.intercept_[0] == pytest.approx(midpoint)
    assert model.fit(X, y, start=model.duals_).intercept_[0] == pytest.approx(midpoint)


@parametrize_optimizer
def test_svm_predicts_majority_class_on_constant_features(optimizer):
    X = np.zeros((41, 2))
    y = np.arange(41) % 3 > 0
    assert SVM(optimizer=optimizer).fit(X, y).decision_function(X) == pytest.approx(np.ones(41))


@pytest.mark.parametrize("seed", range(25))
def test_smo_converges_or_reports_failure_at_any_scale(seed):
    rng = np.random.default_rng(seed)
    X, y = make_dataset(seed, row_count=rng.integers(10, 150), feature_count=rng.integers(1, 30))
    X = (X + rng.choice([0, 5])) * 10.0 ** rng.integers(-2, 6, rng.choice([1, X.shape[1]]))
    model = SVM(10.0 ** rng.integers(-2, 4), rng.choice(list(KERNELS)), optimizer=SMO(iters=200))
    try:
        model.fit(X, y)
    except (ValueError, ConvergenceWarning) as error:
        assert model.kernel == "poly"
        assert "scale the features" in str(error)
    else:
        assert_optimal(model, X, y)


def test_smo_warns_when_not_converged():
    X, y = make_dataset(13)
    with pytest.warns(ConvergenceWarning, match="stopped at iters=1 .* above tol"):
        SVM(optimizer=SMO(iters=1)).fit(X, y)
    with pytest.warns(ConvergenceWarning, match="cannot reach tol=1e-20"):
        SVM(optimizer=SMO(tol=1e-20), **KERNELS["rbf"]).fit(X, y)


def test_smo_warns_about_rounding_error_of_outliers():
    X, y = make_dataset(14, row_count=200, feature_count=20)
    X[:3] *= 1e5
    with pytest.warns(ConvergenceWarning, match="scale the features"):
        SVM(100, "poly").fit(X, y)


def test_qp_rejects_large_problem_before_solving(monkeypatch):
    monkeypatch.setattr(QP, "solve", mock.Mock(side_effect=AssertionError))
    with pytest.raises(ValueError, match="use optimizer=smo"):
        SVM(optimizer="qp").fit(*make_dataset(0, row_count=qp.MAX_SAMPLES + 1))


def test_qp_raises_keyboard_interrupt_while_solver_runs(monkeypatch):
    released = threading.Event()
    finished = threading.Event()

    def solve(*_, **__):
        _thread.interrupt_main()
        released.wait(20)
        finished.set()

    monkeypatch.setattr("cvxpy.Problem.solve", solve)
    with pytest.raises(KeyboardInterrupt):
        SVM(optimizer="qp").fit(*make_dataset(0))
    assert not finished.is_set()
    released.set()


class LibsvmOptimizer(Optimizer):
    problem_type = DualProblem

    def solve(self, problem, start, intermediate):
        K = problem.kernel.compute_matrix(problem.X)
        svc = SVC(kernel="precomputed", tol=1e-7).fit(K, problem.signs, problem.costs)
        beta = np.zeros(len(K))
        beta[svc.support_] = svc.dual_coef_[0]
        yield DualSolution(problem, beta, problem.signs - K @ beta)


def test_svm_accepts_custom_optimizer():
    X, y = make_dataset(15, class_count=3)
    model = SVM(optimizer=LibsvmOptimizer(), **KERNELS["rbf"]).fit(X, y)
    reference = SVM(**KERNELS["rbf"]).fit(X, y)
    assert model.objective_ == pytest.approx(reference.objective_, rel=1e-5)
    assert (model.predict(X) == reference.predict(X)).all()


@pytest.mark.parametrize(
    ("params", "class_count", "message"),
    [
        ({}, 1, "only one class"),
        ({}, 301, "use model=multiclass_svm"),
        ({"C": 0}, 2, "C must be a number above 0"),
        ({"kernel": "sigmoid"}, 2, "kernel must be one of linear, poly, rbf"),
        ({"kernel": "poly", "p": 1.5}, 2, "p must be .* at least 1, not 1.5"),
        ({"kernel": "rbf", "gamma": "auto"}, 2, "gamma must be a number above 0, or scale"),
        ({"optimizer": "sgd"}, 2, "optimizer must be one of smo, qp"),
        ({"optimizer": SGD()}, 2, r"problem_type is DualProblem, not SGD\(\)"),
        ({"optimizer": SMO(tol=0)}, 2, "tol must be"),
        ({"class_weight": {7: 1}}, 2, "7, which is not a training label"),
        ({"class_weight": {0: 0}}, 2, "at least two classes"),
    ],
)
def test_svm_rejects_invalid_input(params, class_count, message):
    with warnings.catch_warnings(action="ignore"), pytest.raises(ValueError, match=message):
        SVM(**params).fit(*make_dataset(0, row_count=700, class_count=class_count))
