"""Ridge, logistic regression and Naive Bayes against scikit-learn."""

import warnings
from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import sparse
from sklearn import linear_model
from sklearn.exceptions import ConvergenceWarning
from sklearn.naive_bayes import BernoulliNB, GaussianNB
from sklearn.preprocessing import binarize

from benchmarks import inputs
from benchmarks.harness import Case, Comparison
from benchmarks.inputs import LabeledData
from models._numeric.validation import encode_one_vs_rest
from models.base import Array, Matrix
from models.logistic_regression import LogisticRegression
from models.naive_bayes import NaiveBayes
from models.ridge import Ridge

LAMS = np.geomspace(1e-2, 1e4, 25)
MAX_SPARSE_RIDGE_ROWS = 3000  # Both implementations decompose a dense rows × rows matrix.
MAX_NEWTON_WEIGHTS = 2000

Loader = Callable[[], LabeledData]

load_fashion_subset = partial(inputs.load_fashion_mnist, 20_000)


def load_scaled_pa2() -> LabeledData:
    X, y = inputs.load_pa2()[:2]
    return X / 255, y


def prepare_ridge_classification(load: Loader) -> Comparison:
    """Regress on one-vs-rest targets ±1."""
    X, y = load()
    if sparse.issparse(X):
        X = X[:MAX_SPARSE_RIDGE_ROWS]
        y = y[:MAX_SPARSE_RIDGE_ROWS]
    return _prepare_ridge(X, np.squeeze(encode_one_vs_rest(y, y.max() + 1).T))


def prepare_ridge_regression() -> Comparison:
    X, y = load_fashion_subset()
    return _prepare_ridge(X, y.astype(float))


def _prepare_ridge(X: Matrix, y: Array) -> Comparison:
    def has_same_error(model: Ridge, reference: linear_model.RidgeCV) -> bool:
        rtol = 1e-8 if X.dtype == np.float64 else 1e-4
        return bool(np.isclose(model.loocv_ / y.size, -reference.best_score_, rtol=rtol, atol=0))

    peers = {"scikit-learn RidgeCV": lambda: linear_model.RidgeCV(LAMS).fit(X, y)}
    return Comparison(lambda: Ridge(LAMS).fit(X, y), peers, has_same_error)


def prepare_logistic(load: Loader) -> Comparison:
    """Use default tolerances. Our objective must be at least as low as each peer's."""
    X, y = load()
    warnings.simplefilter("ignore", ConvergenceWarning)

    def compute_objective(model: LogisticRegression | linear_model.LogisticRegression) -> float:
        log_probabilities = model.predict_log_proba(X.astype(np.float64))
        loss = -log_probabilities[np.arange(len(y)), np.searchsorted(model.classes_, y)].sum()
        return float(np.sum(np.square(model.coef_, dtype=np.float64)) / 2 + loss)

    def fit_reference(solver: str) -> linear_model.LogisticRegression:
        return linear_model.LogisticRegression(solver=solver, max_iter=2000).fit(X, y)

    class_count = len(np.unique(y))
    output_count = class_count if class_count > 2 else 1
    solvers = ["lbfgs", "newton-cg"]
    if X.shape[1] * output_count <= MAX_NEWTON_WEIGHTS:
        solvers.append("newton-cholesky")
    return Comparison(
        lambda: LogisticRegression().fit(X, y),
        {f"scikit-learn {solver}": partial(fit_reference, solver) for solver in solvers},
        lambda model, peer: compute_objective(model) <= compute_objective(peer) * (1 + 1e-6),
    )


def prepare_naive_bayes(load: Loader, boolean: bool = False) -> Comparison:
    """Time `fit` and `predict_proba`. Sparse input is binarized, as GaussianNB rejects it."""
    X, y = load()
    peer_class = GaussianNB
    if boolean or sparse.issparse(X):
        X = binarize(X, threshold=0 if sparse.issparse(X) else 0.5)
        peer_class = BernoulliNB
    return Comparison(
        lambda: NaiveBayes().fit(X, y).predict_proba(X),
        {f"scikit-learn {peer_class.__name__}": lambda: peer_class().fit(X, y).predict_proba(X)},
        partial(np.allclose, atol=1e-6 if X.dtype == np.float64 else 1e-3),
    )


def _make_cases(name: str, description: str, prepare: Callable[[Loader], Comparison]) -> list[Case]:
    return inputs.make_shape_cases(name, description, lambda shape: prepare(inputs.SHAPES[shape]))


CASES = [
    Case(
        "ridge",
        "Ridge leave-one-out, 20,000 × 784, 25 values of λ",
        prepare_ridge_regression,
        target=10,
    ),
    Case(
        "logistic_binary",
        "Logistic regression, pa2 / 255",
        partial(prepare_logistic, load_scaled_pa2),
        target=2,
    ),
    Case(
        "logistic_multinomial",
        "Logistic regression, 20,000 Fashion-MNIST rows",
        partial(prepare_logistic, load_fashion_subset),
        target=2,
    ),
    Case(
        "naive_bayes_gaussian",
        "Naive Bayes, fit and probabilities, 20,000 Fashion-MNIST rows",
        partial(prepare_naive_bayes, load_fashion_subset),
        target=2,
    ),
    Case(
        "naive_bayes_boolean",
        "The same with pixels made Boolean",
        partial(prepare_naive_bayes, load_fashion_subset, boolean=True),
        target=2,
    ),
    *_make_cases("ridge", "Ridge leave-one-out", prepare_ridge_classification),
    *_make_cases("logistic", "Logistic regression", prepare_logistic),
    *_make_cases("naive_bayes", "Naive Bayes", prepare_naive_bayes),
]
