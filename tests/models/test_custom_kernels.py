"""Callable and precomputed kernels, and the exported kernel functions."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import load_digits
from sklearn.metrics.pairwise import laplacian_kernel, polynomial_kernel, rbf_kernel
from sklearn.model_selection import cross_val_score
from sklearn.svm import SVC

from models import SMO, SVM, KernelPerceptron, compute_gram_matrix, compute_polynomial_kernel

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")


def load_train_test(class_count, train_size=700):
    X, y = load_digits(return_X_y=True)
    y = y % class_count
    return X[:train_size] / 16, y[:train_size], X[-200:] / 16


@pytest.mark.parametrize("class_count", [2, 4])
@pytest.mark.parametrize(("optimizer", "train_size"), [(SMO(tol=1e-7), 700), ("qp", 120)])
def test_svm_custom_kernel_matches_libsvm(class_count, optimizer, train_size):
    X, y, X_test = load_train_test(class_count, train_size)
    reference = SVC(C=5, kernel=laplacian_kernel, tol=1e-7, break_ties=True).fit(X, y)
    model = SVM(C=5, kernel=laplacian_kernel, optimizer=optimizer)
    *_, last_row = model.steps(X, y)
    expected = reference.decision_function(X_test)
    np.testing.assert_allclose(model.decision_function(X_test), expected, atol=1e-4)
    np.testing.assert_array_equal(model.predict(X_test), reference.predict(X_test))
    assert last_row["train_accuracy"] == reference.score(X, y)

    model.set_params(kernel="precomputed").fit(laplacian_kernel(X), y)
    actual = model.decision_function(laplacian_kernel(X_test, X))
    np.testing.assert_allclose(actual, expected, atol=1e-4)


@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize("class_count", [2, 4])
def test_kernel_perceptron_custom_kernel_matches_builtin_kernel(class_count, shuffle):
    X, y, X_test = load_train_test(class_count)

    def compute_kernel(A, B):
        return (2 + A @ B.T) ** 2

    options = {"iters": 4, "shuffle": shuffle}
    reference = KernelPerceptron(p=2, **options)
    expected_rows = list(reference.steps(X, y))
    inputs = {
        compute_kernel: (X, X_test),
        "precomputed": (compute_kernel(X, X), compute_kernel(X_test, X)),
    }
    for kernel, (train, test) in inputs.items():
        model = KernelPerceptron(kernel=kernel, **options)
        assert list(model.steps(train, y)) == expected_rows
        expected = reference.decision_function(X_test)
        np.testing.assert_allclose(model.decision_function(test), expected)


def test_precomputed_kernel_supports_cross_validation():
    X, y, _ = load_train_test(3, 200)
    actual = cross_val_score(SVM(kernel="precomputed"), rbf_kernel(X, gamma=0.1), y, cv=3)
    np.testing.assert_allclose(actual, cross_val_score(SVM(kernel="rbf", gamma=0.1), X, y, cv=3))


def test_callable_kernel_accepts_sparse_samples_and_values():
    X, y, X_test = load_train_test(2, 200)
    model = SVM(kernel=lambda A, B: A @ B.T).fit(sparse.csr_matrix(X), y)
    expected = SVC(kernel="linear").fit(X, y).decision_function(X_test)
    actual = model.decision_function(sparse.csr_matrix(X_test))
    np.testing.assert_allclose(actual, expected, atol=0.01)


@pytest.mark.parametrize("estimator_class", [SVM, KernelPerceptron])
@pytest.mark.parametrize(
    ("kernel", "message"),
    [
        ("precomputed", r"square training matrix, not \(30, 64\)"),
        (lambda A, B: A, r"must have shape \(30, 30\), not \(30, 64\)"),
        (lambda A, B: A @ B.T * np.nan, "NaN or infinity"),
        (lambda A, B: np.triu(A @ B.T), "must be symmetric"),
    ],
)
def test_custom_kernel_rejects_invalid_values(estimator_class, kernel, message):
    X, y, _ = load_train_test(2, 30)
    with pytest.raises(ValueError, match=message):
        estimator_class(kernel=kernel).fit(X, y)


def test_exported_kernel_functions_match_scikit_learn():
    X, _, X_test = load_train_test(2, 30)
    expected = polynomial_kernel(X, X_test, degree=7, gamma=1)
    np.testing.assert_allclose(compute_polynomial_kernel(X, X_test, p=7), expected)
    assert compute_polynomial_kernel([1, 2], [3, 4], p=2).tolist() == [[144]]
    np.testing.assert_allclose(compute_gram_matrix(X), polynomial_kernel(X, gamma=1))
    np.testing.assert_allclose(compute_gram_matrix(X, "rbf", gamma=0.1), rbf_kernel(X, gamma=0.1))
