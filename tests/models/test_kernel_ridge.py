"""Kernel ridge, against its linear system and against refitting without each sample."""

import numpy as np
import pytest
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import Ridge
from sklearn.metrics.pairwise import pairwise_kernels
from sklearn.utils.estimator_checks import check_estimator

from models import KernelRidge, KernelRidgeClassifier, kernel_ridge

X, NEW = np.random.default_rng(0).normal(size=(2, 40, 3))
X[1] = X[0]  # makes the kernel matrix singular
Y = np.sin(X[:, 0]) + X[:, 1] * X[:, 2] + np.random.default_rng(1).normal(5, 0.1, 40)
KERNELS = {"rbf": {"gamma": 0.3}, "poly": {"gamma": 1, "degree": 3}, "linear": {}}


def predict_reference(kernel, X, y, new, lam):
    K = pairwise_kernels(np.vstack([X, new]), X, kernel, **KERNELS[kernel])
    ones = np.ones((len(X), 1))
    system = np.block([[K[: len(X)] + lam * np.eye(len(X)), ones], [ones.T, 0]])
    solution = np.linalg.solve(system, np.append(y, 0))
    return K[len(X) :] @ solution[:-1] + solution[-1]


@pytest.mark.parametrize("kernel", KERNELS)
def test_kernel_ridge_matches_linear_system(kernel):
    model = KernelRidge(0.1, kernel, gamma=0.15, gamma_factor=2).fit(X, Y)
    np.testing.assert_allclose(model.predict(NEW), predict_reference(kernel, X, Y, NEW, 0.1), 1e-6)
    expected = [
        predict_reference(kernel, np.delete(X, i, 0), np.delete(Y, i), X[[i]], 0.1)[0] - Y[i]
        for i in range(len(X))
    ]
    np.testing.assert_allclose(model.loo_errors_, expected, atol=1e-6)


def test_kernel_ridge_keeps_the_lowest_loocv():
    lams = [1e-4, 0.01, 100]
    expected = min((KernelRidge(lam).fit(X, Y) for lam in lams), key=lambda model: model.loocv_)
    np.testing.assert_allclose(KernelRidge(lams).fit(X, Y).predict(NEW), expected.predict(NEW))


def test_kernel_ridge_matches_nystroem_on_its_centers():
    model = KernelRidge(0.1, gamma=0.3, max_centers=10).fit(X, Y)
    features = Nystroem(gamma=0.3, n_components=len(model.support_)).fit(model.support_vectors_)
    expected = Ridge(0.1).fit(features.transform(X), Y).predict(features.transform(NEW))
    np.testing.assert_allclose(model.predict(NEW), expected)


def test_kernel_ridge_classifier_regresses_on_signs():
    labels = np.arange(40) % 3
    scores = KernelRidgeClassifier(0.1, gamma=0.3).fit(X, labels).decision_function(NEW)
    expected = predict_reference("rbf", X, np.where(labels == 2, 1, -1), NEW, 0.1)
    np.testing.assert_allclose(scores[:, 2], expected, atol=1e-6)


def test_kernel_ridge_rejects_too_many_kernel_values(monkeypatch):
    monkeypatch.setattr(kernel_ridge, "MAX_KERNEL_VALUES", 400)
    with pytest.raises(ValueError, match="use max_centers=10 or less"):
        KernelRidge().fit(X, Y)


@pytest.mark.parametrize("model", [KernelRidge, KernelRidgeClassifier])
def test_kernel_ridge_passes_estimator_checks(model):
    check_estimator(model(), on_skip=None)
