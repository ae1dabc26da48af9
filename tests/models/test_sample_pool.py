"""Kernel methods that read their dot products from the sample pool."""

from unittest import mock

import numpy as np
import pytest
from scipy import sparse

from models import SVM, KernelPerceptron
from models._numeric.cache import enable_shared_cache
from models._numeric.sample_pool import get_sample_pool, use_sample_pool
from models.solvers.decomposition import indexed_kernel

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")

ROW_COUNT = 300


@pytest.fixture
def product_spy():
    function = indexed_kernel.compute_all_products
    with mock.patch.object(indexed_kernel, "compute_all_products", wraps=function) as spy:
        yield spy


def make_dataset(class_count, feature_count=200):
    """Return overlapping classes with some duplicate rows."""
    rng = np.random.default_rng(0)
    y = np.arange(ROW_COUNT) % class_count
    centers = 0.2 * rng.normal(size=(class_count, feature_count))
    X = (rng.normal(size=(ROW_COUNT, feature_count)) + centers[y]) / np.sqrt(feature_count)
    X[:7] = X[-7:]
    return X, y


def fit_fold(model, X, y, fold, is_pooled=True):
    """Return the metrics and the validation outputs of each step."""
    is_val = np.arange(ROW_COUNT) % 5 == fold
    X_train = X[~is_val]
    X_val = X[is_val]
    rows = []
    snapshots = []
    with use_sample_pool(*([X_train, X_val] if is_pooled else [])):
        for row in model.steps(X_train, y[~is_val]):
            rows.append(row)
            snapshots.append(model.snapshot())
        outputs = model.make_staged_predictor(X_val)(snapshots)
    np.testing.assert_allclose(outputs[-1], model.decision_function(X_val), rtol=1e-6, atol=1e-6)
    return rows, outputs


@pytest.mark.parametrize(
    ("params", "class_count", "convert"),
    [
        ({"kernel": "rbf"}, 2, np.asarray),
        ({"kernel": "rbf"}, 4, np.float32),
        ({"kernel": "rbf", "C": 1e4}, 4, np.asarray),
        ({"kernel": "rbf", "gamma": 1.0}, 4, lambda X: X + 1e6),
        ({"kernel": "rbf"}, 4, sparse.csr_matrix),
        ({"kernel": "poly"}, 4, np.asarray),
        ({"kernel": "linear"}, 4, np.asarray),
    ],
)
def test_pooled_svm_matches_direct_svm(params, class_count, convert, product_spy):
    X, y = make_dataset(class_count)
    X = convert(X)
    rows, outputs = fit_fold(SVM(**params), X, y, 0)
    expected_rows, expected_outputs = fit_fold(SVM(**params), X, y, 0, is_pooled=False)
    assert product_spy.call_count == 1
    assert rows[-1]["objective"] == pytest.approx(expected_rows[-1]["objective"], rel=1e-5)
    assert rows[-1]["train_accuracy"] == expected_rows[-1]["train_accuracy"]
    np.testing.assert_allclose(outputs[-1], expected_outputs[-1], atol=5e-3)


def test_sweep_computes_products_once_and_equals_single_jobs(product_spy):
    X, y = make_dataset(4)
    jobs = [(C, gamma, fold) for C in (1, 10) for gamma in (0.5, 1.0) for fold in (0, 1)]
    with enable_shared_cache():
        results = [fit_fold(SVM(C, "rbf", gamma=gamma), X, y, fold) for C, gamma, fold in jobs]
    assert product_spy.call_count == 1
    for (C, gamma, fold), result in zip(jobs, results, strict=True):
        np.testing.assert_equal(fit_fold(SVM(C, "rbf", gamma=gamma), X, y, fold), result)


@pytest.mark.parametrize(("feature_count", "expected_count"), [(200, 0), (600, 1)])
def test_kernel_perceptron_shares_products_of_wide_data(feature_count, expected_count, product_spy):
    X, y = make_dataset(3, feature_count)
    with enable_shared_cache():
        for p in (1, 3):
            model = KernelPerceptron(p=p, iters=3, shuffle=True)
            rows, _ = fit_fold(model, X, y, 0)
            assert rows == fit_fold(model, X, y, 0, is_pooled=False)[0]
    assert product_spy.call_count == expected_count


def test_sample_pool_ignores_rows_that_it_lacks():
    X, y = make_dataset(4)
    expected = SVM(kernel="rbf").fit(X, y).decision_function(X)
    with use_sample_pool(X[1:-7]):
        np.testing.assert_array_equal(SVM(kernel="rbf").fit(X, y).decision_function(X), expected)


@pytest.mark.parametrize("X", [["a.png"], np.zeros((300, 5)), np.zeros((6001, 100), np.float32)])
def test_sample_pool_ignores_unsuitable_samples(X):
    with use_sample_pool(X):
        assert get_sample_pool() is None
