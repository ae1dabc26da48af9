"""The multilayer perceptron, against finite differences and a plain AdamW."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.utils.estimator_checks import check_estimator

from models import MLPClassifier, MLPRegressor
from models.solvers.backpropagation import NetworkOptimizer, compute_activations, split_layers

X = np.random.default_rng(0).normal(size=(400, 2))


def test_backpropagate_matches_finite_differences():
    sizes = [2, 5, 4, 3]
    optimizer = NetworkOptimizer(sizes, 0.01, 0, np.random.RandomState(0))
    optimizer.parameters += 0.05  # with zero biases, some inputs lie at the kink of a ReLU
    activations = compute_activations(X[:9].astype(np.float32), optimizer.layers)
    optimizer.backpropagate(activations, activations[-1])

    def compute_loss(parameters):
        return np.sum(compute_activations(X[:9], split_layers(parameters, sizes))[-1] ** 2) / 2

    start = optimizer.parameters.astype(float)
    shifts = 1e-6 * np.eye(len(start))
    expected = [(compute_loss(start + h) - compute_loss(start - h)) / 2e-6 for h in shifts]
    np.testing.assert_allclose(optimizer.gradient, expected, atol=1e-5)


def test_update_parameters_matches_reference_adamw():
    optimizer = NetworkOptimizer([2, 3], 0.01, 0.5, np.random.RandomState(0))
    expected = optimizer.parameters.astype(float)
    mean = square = 0
    for count, gradient in enumerate(np.random.default_rng(1).normal(size=(20, 9)), start=1):
        optimizer.gradient[:] = gradient
        optimizer.update_parameters()
        mean = 0.9 * mean + 0.1 * gradient
        square = 0.99 * square + 0.01 * gradient**2
        direction = mean / (1 - 0.9**count) / np.sqrt(square / (1 - 0.99**count))
        expected -= 0.01 * (direction + 0.5 * expected)
    np.testing.assert_allclose(optimizer.parameters, expected, atol=1e-5)


def test_mlp_classifier_learns_xor():
    labels = np.where(X[:, 0] * X[:, 1] > 0, "same", "opposite")
    assert MLPClassifier(32).fit(X[:300], labels[:300]).score(X[300:], labels[300:]) > 0.9


@pytest.mark.parametrize("metric, expected", [("mae", 0), ("rmse", 2.5)])
def test_mlp_regressor_fits_the_statistic_of_its_metric(metric, expected):
    y = np.tile([0.0, 0, 0, 10], 100)
    model = MLPRegressor(8, metric=metric).fit(np.ones((400, 1)), y)
    assert model.predict([[1]])[0] == pytest.approx(expected, abs=0.2)


def test_mlp_fits_sparse_like_dense():
    expected = MLPRegressor(8, iters=2).fit(X, X[:, 0]).predict(X)
    actual = MLPRegressor(8, iters=2).fit(sparse.csr_matrix(X), X[:, 0]).predict(X)
    np.testing.assert_allclose(actual, expected, atol=1e-4)


def test_mlp_rejects_too_many_weights():
    with pytest.raises(ValueError, match="width=20000 and depth=2 give"):
        MLPRegressor(20_000).fit(X, X[:, 0])


@pytest.mark.parametrize("model", [MLPClassifier, MLPRegressor])
def test_mlp_passes_estimator_checks(model):
    check_estimator(model(16, iters=10, learning_rate=0.02), on_skip=None)
