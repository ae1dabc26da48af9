from fractions import Fraction

import numpy as np
import pytest
from scipy import sparse
from sklearn import linear_model
from sklearn.preprocessing import OneHotEncoder
from sklearn.utils.estimator_checks import check_estimator

from models import Ridge, RidgeClassifier
from models.solvers import ridge_path


def fit_exactly(X, y, weights, lam):
    """Solve the normal equations for w and b in rational arithmetic; λ = 0 gives the limit."""
    to_fractions = np.vectorize(Fraction, otypes=[object])
    X, y, weights = (
        to_fractions(np.asarray(a, float)) for a in (np.c_[X, np.ones(len(X))], y, weights)
    )
    system = (X.T * weights) @ np.c_[X, y]
    for j in range(len(system) - 1):
        system[j, j] += Fraction(lam or 1e-60)
    for j in range(len(system)):
        system[j] /= system[j, j]
        others = np.arange(len(system)) != j
        system[others] -= np.outer(system[others, j], system[j])
    return system[:, -1].astype(float)


def compute_reference_loo(X, y, weights, lam):
    loo_fits = np.array([fit_exactly(X, y, weights * mask, lam) for mask in 1 - np.eye(len(X))])
    return loo_fits, np.sum(loo_fits[:, :-1] * X, axis=1) + loo_fits[:, -1] - y


def make_problem(kind):
    rng = np.random.default_rng(1)
    shape = {"wide": (6, 8), "square": (6, 5)}.get(kind.split()[0], (11, 4))
    X, weights = rng.integers(-40, 40, shape) / 8, np.ones(shape[0])
    y = X @ rng.integers(-3, 4, shape[1]) + rng.integers(-20, 20, shape[0]) / 4 + 7
    if "collinear" in kind:
        X[:, 2] = X[:, 0] - 2 * X[:, 1]
    if "constant" in kind:
        X[:, 1] = 0.1
    if "leverage" in kind:
        X[:, 3] = np.arange(len(X)) == 4
    if "outlier" in kind:
        X[4, 3] = 1e6
    if "duplicate_rows" in kind:
        X[1] = X[0]
    if "offset" in kind:
        X += 1e4
    if "distant_row" in kind:
        X[4] *= 100
    if "scales" in kind:
        X[:, :4] *= 2.0 ** np.array([-10, 20, 0, 10])
    if "weighted" in kind:
        weights = rng.integers(1, 9, len(X)) / 4
    if "large_weights" in kind:
        weights = np.round(rng.permutation(np.geomspace(1e5, 1e11, len(X))))
    if "zero_weight" in kind:
        weights[2] = 0
    if "integer" in kind:
        X, y = (20 * np.abs(X) + 150).astype(np.uint8), np.round(y).astype(int)
    return X, y, weights


PROBLEM_KINDS = [
    *(
        "tall",
        "wide",
        "square",
        "weighted",
        "wide weighted",
        "large_weights",
        "wide large_weights",
        "zero_weight",
    ),
    *(
        "collinear",
        "constant",
        "leverage",
        "leverage large_weights",
        "collinear large_weights",
        "outlier",
    ),
    *("wide duplicate_rows", "offset collinear", "wide offset", "scales", "wide scales", "integer"),
    *("offset distant_row", "wide offset distant_row"),
]


@pytest.mark.parametrize("lam", [0, 1e-14, 0.5])
@pytest.mark.parametrize("kind", PROBLEM_KINDS)
def test_ridge_leave_one_out_matches_exact_refits(kind, lam):
    X, y, weights = make_problem(kind)
    loo_fits, errors = compute_reference_loo(X, y, weights, lam)
    full_fit = fit_exactly(X, y, weights, lam)
    for layout in np.asarray, sparse.csr_array:
        model = Ridge(lam).fit(layout(X), y, weights)
        np.testing.assert_allclose(model.loo_errors_, errors, rtol=1e-8, atol=1e-8)
        np.testing.assert_allclose(model.loocv_, weights @ errors**2, rtol=1e-8)
        np.testing.assert_allclose(np.r_[model.coef_, model.intercept_], full_fit, 1e-8, 1e-8)
        np.testing.assert_allclose(model.loo_weights(layout(X), y, weights), loo_fits, 1e-7, 1e-7)


@pytest.mark.parametrize("shape", [(3000, 40), (60, 2500)])
@pytest.mark.parametrize("layout", [np.asarray, np.asfortranarray, sparse.csr_array])
def test_ridge_multioutput_path_matches_sklearn(shape, layout, monkeypatch):
    monkeypatch.delattr(ridge_path, "_solve_by_svd")  # Well-conditioned data must not need it.
    rng = np.random.default_rng(0)
    X = rng.random(shape) * (rng.random(shape) < 0.3)
    Y = X[:, :30] @ rng.normal(size=(30, 3)) + 3 * rng.normal(size=(len(X), 3))
    weights, lams = rng.uniform(0.5, 2, len(X)), np.geomspace(0.01, 1e4, 7)
    reference = linear_model.RidgeCV(lams, store_cv_results=True).fit(X, Y, weights)
    model = Ridge(lams)
    steps = list(model.steps(layout(X), Y, weights))
    assert [step["lam"] for step in steps] == list(lams)
    np.testing.assert_allclose([s["loocv"] for s in steps], reference.cv_results_.sum(axis=(0, 1)))
    assert model.lam_ == reference.alpha_
    np.testing.assert_allclose(model.predict(layout(X)), reference.predict(X), atol=1e-8)


def test_ridge_snapshots_keep_their_lam_and_loo_weights():
    X, y, _ = make_problem("tall")
    model = Ridge([1e4, 1.0, 1e3])
    snapshots = [model.snapshot() for _ in model.steps(X, y)]
    for snapshot, y_pred in zip(snapshots, model.make_staged_predictor(X)(snapshots), strict=True):
        separate_fit = Ridge(snapshot.lam_).fit(X, y)
        np.testing.assert_allclose(y_pred, separate_fit.predict(X))
        np.testing.assert_allclose(snapshot.arrays()["loo_weights"], separate_fit.loo_weights(X, y))
    assert model.lam_ == 1.0


def test_ridge_keeps_large_loo_weights_only_on_request():
    X = np.random.default_rng(0).normal(size=(2000, 60))
    assert "loo_weights" not in Ridge().fit(X, X[:, 0]).arrays()
    assert Ridge(keep_loo_weights=True).fit(X, X[:, 0]).loo_weights_.shape == (2000, 61)
    with pytest.raises(ValueError, match="must be true, false or auto"):
        Ridge(keep_loo_weights="yes").fit(X, X[:, 0])


def test_ridge_solves_frequent_categories_without_svd(monkeypatch):
    monkeypatch.delattr(ridge_path, "_solve_by_svd")
    rng = np.random.default_rng(0)
    categories, y = rng.integers(0, 5, (5000, 3)), rng.normal(size=5000)
    full, independent = (OneHotEncoder(drop=d).fit_transform(categories) for d in (None, "first"))
    expected = Ridge(0).fit(independent, y).loo_errors_
    np.testing.assert_allclose(Ridge(0).fit(full, y).loo_errors_, expected, atol=1e-10)


def test_ridge_keeps_large_one_hot_data_sparse(monkeypatch):
    """One-hot columns are collinear, and rare categories have a leverage near 1."""
    rng = np.random.default_rng(0)
    X = OneHotEncoder().fit_transform(np.minimum(rng.zipf(2, (3000, 3)), 200))
    y, lams = X @ rng.normal(size=X.shape[1]) + rng.normal(size=3000), [1e-4, 1]
    expected = [step["loocv"] for step in Ridge(lams).steps(X.toarray(), y)]
    monkeypatch.setattr(ridge_path, "MAX_DENSIFIED_VALUES", 0)
    monkeypatch.delattr(ridge_path, "_solve_by_svd")
    np.testing.assert_allclose([step["loocv"] for step in Ridge(lams).steps(X, y)], expected)
    with pytest.raises(ValueError, match="too nearly collinear for lam=0"):
        Ridge(0).fit(X, y)


@pytest.mark.parametrize("seed", range(10))
def test_ridge_without_penalty_ignores_duplicate_column(seed):
    rng = np.random.default_rng(seed)
    X, y = rng.normal(size=(60, 40)) * 10 ** rng.uniform(-3, 3, 40), rng.normal(size=60)
    repeated = Ridge(0).fit(np.c_[X, X[:, 0]], y)
    np.testing.assert_allclose(repeated.loo_errors_, Ridge(0).fit(X, y).loo_errors_, atol=1e-7)


def test_ridge_predicts_mean_for_constant_features():
    y = np.array([1.0, 2, 6])
    model = Ridge(0).fit(np.full((3, 1), 0.1), y)
    np.testing.assert_allclose(model.loo_errors_, [3, 1.5, -4.5])
    np.testing.assert_allclose(model.predict([[5.0]]), 3)


@pytest.mark.parametrize("class_count", [2, 4])
def test_ridge_classifier_matches_sklearn(class_count):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(80, 6)), np.array(list("abcd"))[rng.integers(0, class_count, 80)]
    model, reference = RidgeClassifier(3).fit(X, y), linear_model.RidgeClassifier(3).fit(X, y)
    np.testing.assert_allclose(model.decision_function(X), reference.decision_function(X))
    np.testing.assert_array_equal(model.predict(X), reference.predict(X))


@pytest.mark.parametrize(
    ("lam", "weights", "scale", "message"),
    [
        (-1, None, 1, "lam must be a number of at least 0, not -1"),
        ([1, float("nan")], None, 1, "not nan"),
        ([], None, 1, "empty list"),
        ("big", None, 1, "not 'big'"),
        (1, -np.ones(11), 1, "at least 0"),
        (1, np.eye(11)[0], 1, "two samples"),
        (1, None, 1e200, "overflows"),
    ],
)
def test_ridge_rejects_invalid_parameters(lam, weights, scale, message):
    X, y, _ = make_problem("tall")
    with pytest.raises(ValueError, match=message):
        Ridge(lam).fit(X, scale * y, weights)


def test_ridge_rejects_oversized_problem():
    with pytest.raises(ValueError, match="at most 15,000"):
        Ridge().fit(sparse.eye_array(20_000, format="csr"), np.ones(20_000))


@pytest.mark.parametrize("model", [Ridge, RidgeClassifier])
def test_ridge_passes_estimator_checks(model):
    check_estimator(model(), on_skip=None)
