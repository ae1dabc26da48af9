"""Dual coordinate descent, which `SVM` uses for the linear kernel on many samples."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.svm import SVC

from models import SMO, SVM
from models.solvers import smo
from models.solvers.decomposition import coordinate_descent

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")


@pytest.fixture
def small_thresholds(monkeypatch):
    for name in ("MIN_SPARSE_SAMPLES", "MIN_DENSE_SAMPLES", "MIN_SUBSAMPLE_SIZE"):
        monkeypatch.setattr(coordinate_descent, name, 100)


@pytest.fixture
def no_pair_updates(monkeypatch):
    monkeypatch.setattr(smo, "_SMOState", None)


def make_dataset(row_count, feature_count, density=1.0, offset=0.0):
    """Return imbalanced classes, so that the optimal bias is far from 0."""
    rng = np.random.default_rng(0)
    X = sparse.random_array((row_count, feature_count), density=density, random_state=rng)
    X = sparse.csr_matrix(X.toarray() / np.sqrt(density * feature_count))  # 32-bit indices
    scores = X @ rng.normal(size=feature_count) + 0.2 * rng.normal(size=row_count)
    y = (scores > np.quantile(scores, 0.7)).astype(int)
    return (X.toarray() + offset if density == 1 else X), y


def compute_primal_objective(model, X, y, costs):
    (weights,) = sparse.csr_array(model.coef_).toarray()
    margins = (2 * y - 1) * (X @ weights + model.intercept_[0])
    return weights @ weights / 2 + (costs * np.maximum(1 - margins, 0)).sum()


@pytest.mark.usefixtures("small_thresholds", "no_pair_updates")
@pytest.mark.parametrize(
    ("shape", "options"),
    [((2500, 5), {}), ((2500, 5), {"offset": 100.0}), ((800, 3000), {"density": 0.01})],
    ids=["dense", "offset", "sparse"],
)
def test_coordinate_descent_reaches_libsvm_optimum(shape, options):
    X, y = make_dataset(*shape, **options)
    weights = np.random.default_rng(1).uniform(0.5, 2, len(y))
    centered = X - options["offset"] if "offset" in options else X
    reference = SVC(kernel="linear", tol=1e-6).fit(centered, y, weights)
    optimum = compute_primal_objective(reference, centered, y, weights)
    model = SVM()
    rows = list(model.steps(X, y, weights))
    assert compute_primal_objective(model, X, y, weights) <= 1.001 * optimum
    assert optimum / 1.001 <= model.objective_ <= optimum
    assert all(row["objective"] + row["duality_gap"] >= optimum * (1 - 1e-6) for row in rows)
    assert rows[-1]["train_accuracy"] == model.score(X, y)
    assert model.dual_coef_.sum() == pytest.approx(0, abs=1e-9)
    np.testing.assert_array_equal(SVM().fit(X, y, weights).coef_, model.coef_)


@pytest.mark.usefixtures("no_pair_updates")
def test_svm_uses_coordinate_descent_for_many_rows():
    X, y = make_dataset(20_000, 8)
    *_, last_row = SVM().steps(X, y)
    assert last_row["duality_gap"] <= 1e-3 * last_row["objective"]


@pytest.mark.usefixtures("small_thresholds")
def test_coordinate_descent_switches_to_interior_point_on_unscaled_features():
    X, y = make_dataset(1000, 5)
    *_, last_row = SVM(C=100).steps(X * np.logspace(0, 4, 5), y)
    assert last_row["duality_gap"] <= 1e-3 * last_row["objective"]


@pytest.mark.usefixtures("small_thresholds")
def test_coordinate_descent_accepts_warm_start_and_warns_at_iters():
    X, y = make_dataset(800, 3000, density=0.01)
    model = SVM(optimizer=SMO(tol=1e-8)).fit(X, y)
    start = model.carry_over(np.arange(len(y)), 0)
    assert len(list(SVM().steps(X, y, start=start))) == 1
    with pytest.warns(ConvergenceWarning, match="iters=1 with a duality gap"):
        SVM(optimizer=SMO(tol=1e-8, iters=1)).fit(X, y)
