"""The SVMs against scikit-learn-intelex (oneDAL), LIBSVM, LIBLINEAR, Snap ML and SGD."""

from collections.abc import Callable
from functools import partial
from itertools import combinations

import numpy as np
from scipy import sparse
from sklearn import linear_model, svm
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.metrics.pairwise import pairwise_kernels

import models
from benchmarks import inputs
from benchmarks.harness import Case, Comparison
from models._numeric.rows import densify
from models._numeric.threads import get_thread_count
from models.base import Array, Matrix

# Returns X and y, optionally followed by X_test and y_test.
Loader = Callable[[], tuple[Matrix, ...]]

MAX_LIBSVM_SIZE = 4e6  # input values; above this, LIBSVM only slows the benchmark down
# Kernel baselines take time quadratic in the number of rows, so large inputs are truncated.
KERNEL_ROW_LIMITS = {"tall": 30_000, "large": 6000, "sparse": 3000}
LINEAR_ROW_LIMITS = {"large": 20_000}
# Shapes on which LIBLINEAR ends closer to the optimum than the default tol does.
DUAL_CD_OVERRIDES = {"tall": {"tol": 1e-5}}
SHORT_EPOCH_COUNT = 20
# Over few epochs the step size decides the result, so the baseline uses that of `models.SGD` at
# the middle epoch: 2C/(eta1 + epoch).
MATCHED_SCHEDULE = {"learning_rate": "constant", "eta0": 2 / (100 + SHORT_EPOCH_COUNT / 2)}

# Loosest first. A linear baseline is timed at the first that comes within 1% of the optimum.
BASELINE_TOLERANCES = (3, 1, 0.5, 0.3, 0.1, 0.03, 0.01, 0.003, 0.001, 0.0001)

LINEAR_PARAMS = {"kernel": "linear", "C": 1}
RBF_PARAMS = {"kernel": "rbf", "C": 10, "gamma": 0.01}
SYNTHETIC_RBF_PARAMS = {"kernel": "rbf", "C": 1, "gamma": 1.0}


def load_shirts(dtype: type) -> tuple[Array, Array]:
    """Load Fashion-MNIST's T-shirts and shirts, its two most similar classes."""
    X, y = inputs.load_fashion_mnist()
    mask = np.isin(y, (0, 6))
    return X[mask].astype(dtype), y[mask]


def load_scaled_pa2() -> tuple[Array, ...]:
    X, y, X_val, y_val = inputs.load_pa2()
    return X / 255, y, X_val / 255, y_val


def load_synthetic(shape: str, row_limits: dict[str, int]) -> tuple[Matrix, Array]:
    X, y = inputs.SHAPES[shape]()
    if shape in row_limits:
        X = X[: row_limits[shape]]
        y = y[: row_limits[shape]]
    if sparse.issparse(X):  # the baselines accept only 32-bit indices
        X = sparse.csr_matrix((X.data, X.indices.astype("i4"), X.indptr.astype("i4")), X.shape)
    return X, y


def load_synthetic_train_test(shape: str) -> tuple[Matrix, ...]:
    X, y = load_synthetic(shape, KERNEL_ROW_LIMITS | {"many_classes": 1500})
    train_size = len(y) // 2
    return X[:train_size], y[:train_size], X[train_size:], y[train_size:]


def make_synthetic_documents() -> tuple[Matrix, Array]:
    """Generate TF-IDF rows of 60,000 documents, each 150 of 300,000 Zipf-distributed terms."""
    rng = np.random.default_rng(0)
    frequencies = 1 / np.arange(10, 300_010)
    terms = rng.choice(len(frequencies), (60_000, 150), p=frequencies / frequencies.sum())
    row_starts = np.arange(0, terms.size + 1, terms.shape[1])
    shape = (len(terms), len(frequencies))
    counts = sparse.csr_matrix((np.ones(terms.size), terms.ravel(), row_starts), shape)
    counts.sum_duplicates()
    X = TfidfTransformer().fit_transform(counts)
    return X, draw_labels(X @ (rng.normal(size=shape[1]) * frequencies**0.25), 0.3, rng)


def make_synthetic_tall_table() -> tuple[Matrix, Array]:
    """Generate 500,000 rows of 10 correlated numbers and two one-hot columns of 4 and 40 values."""
    rng = np.random.default_rng(0)
    numbers = rng.normal(size=(500_000, 10)) @ (np.eye(10) + 0.3 * rng.normal(size=(10, 10)))
    blocks = [numbers / numbers.std(axis=0)]
    for count in (4, 40):
        categories = rng.choice(count, len(numbers), p=rng.dirichlet(np.ones(count)))
        blocks.append(np.eye(count)[categories])
    X = np.hstack(blocks)
    return X, draw_labels(X @ rng.normal(size=X.shape[1]), 1.0, rng)


def draw_labels(scores: Array, relative_noise: float, rng: np.random.Generator) -> Array:
    noise = relative_noise * scores.std() * rng.normal(size=len(scores))
    return (scores + noise > np.median(scores)).astype(int)


def select_kernel_baselines(X: Matrix) -> dict[str, type]:
    from sklearnex.svm import SVC

    baselines = {"scikit-learn-intelex": SVC}
    if X.size < MAX_LIBSVM_SIZE:
        baselines["LIBSVM"] = svm.SVC
    return baselines


def compute_dual_objective(svc: svm.SVC, X: Matrix, y: Array) -> float:
    """Return the dual objective of a fitted SVC in float64, summed over its class pairs."""
    vectors = X[svc.support_].astype(np.float64)
    coef = densify(svc.dual_coef_).astype(np.float64)
    K = pairwise_kernels(vectors, metric=svc.kernel, filter_params=True, gamma=svc.gamma)
    class_rows = [np.flatnonzero(y[svc.support_] == label) for label in svc.classes_]
    total = 0.0
    for first, second in combinations(range(len(class_rows)), 2):
        beta = np.r_[coef[second - 1, class_rows[first]], coef[first, class_rows[second]]]
        rows = np.r_[class_rows[first], class_rows[second]]
        total += np.abs(beta).sum() - beta @ K[np.ix_(rows, rows)] @ beta / 2
    return total


def compute_primal_objective(coef: Array, X: Matrix, y: Array, C: float) -> float:
    """Return the Crammer–Singer objective. A single row of `coef` is w₁ − w₀."""
    weights = np.vstack([-coef, coef]) / 2 if len(coef) == 1 else coef
    scores = X @ weights.T
    is_true_class = np.unique(y) == y[:, None]
    losses = (scores + ~is_true_class).max(axis=1) - scores[is_true_class]
    return np.square(weights).sum() / 2 + C * losses.sum()


def prepare_svm_fit(load: Loader, **params: object) -> Comparison:
    X, y = load()[:2]

    def fit(estimator_class: type) -> object:
        return estimator_class(**params).fit(X, y)

    baselines = select_kernel_baselines(X)
    return Comparison(
        partial(fit, models.SVM),
        {name: partial(fit, estimator_class) for name, estimator_class in baselines.items()},
        lambda model, svc: model.objective_ >= compute_dual_objective(svc, X, y) * (1 - 1e-4),
    )


def prepare_large_linear_svm(load: Loader, C: float) -> Comparison:
    from snapml import SupportVectorMachine

    X, y = load()
    lower_bound = models.SVM(C).fit(X, y).objective_  # a dual objective

    def compute_objective(model: models.SVM | svm.LinearSVC) -> float:
        weights = np.ravel(model.coef_)
        margins = (2 * y - 1) * (X @ weights + np.ravel(model.intercept_))
        return weights @ weights / 2 + C * np.maximum(1 - margins, 0).sum()

    factories = {
        "LIBLINEAR": partial(svm.LinearSVC, C=C, loss="hinge", random_state=0),
        "Snap ML": partial(
            SupportVectorMachine, regularizer=1 / C, fit_intercept=True, n_jobs=get_thread_count()
        ),
    }
    baselines = {}
    for name, make_baseline in factories.items():
        for tol in BASELINE_TOLERANCES:
            baseline = make_baseline(tol=tol)
            baseline.fit(X, y)
            if compute_objective(baseline) <= 1.01 * lower_bound:
                break
        baselines[name] = partial(baseline.fit, X, y)
    return Comparison(
        lambda: models.SVM(C).fit(X, y),
        baselines,
        lambda model, _: compute_objective(model) <= 1.001 * lower_bound,
    )


def prepare_svm_predict(load: Loader, **params: object) -> Comparison:
    X, y, X_test, y_test = load()
    baselines = {
        name: estimator_class(**params).fit(X, y)
        for name, estimator_class in select_kernel_baselines(X).items()
    }
    return Comparison(
        partial(models.SVM(**params).fit(X, y).predict, X_test),
        {name: partial(baseline.predict, X_test) for name, baseline in baselines.items()},
        # The models differ within the tolerance, so predictions near the boundary can differ.
        lambda y_pred, y_base: np.mean(y_pred == y_test) >= np.mean(y_base == y_test) - 0.005,
    )


def prepare_dual_cd(load: Loader, C: float, **params: object) -> Comparison:
    X, y = load()[:2]
    baseline = svm.LinearSVC(
        C=C, multi_class="crammer_singer", fit_intercept=False, tol=0.1, random_state=0
    )
    compute_objective = partial(compute_primal_objective, X=X, y=y, C=C)
    return Comparison(
        lambda: models.MulticlassSVM(C, optimizer=models.DualCD(**params)).fit(X, y),
        {"LIBLINEAR": lambda: baseline.fit(X, y)},
        lambda model, svc: compute_objective(model.coef_) <= compute_objective(svc.coef_),
    )


def prepare_sgd(load: Loader, C: float, epochs: int, **schedule: object) -> Comparison:
    """Compare objectives for two classes, where they are the same, and accuracies otherwise."""
    X, y = load()[:2]
    baseline = linear_model.SGDClassifier(
        alpha=1 / (2 * C * len(y)),
        fit_intercept=False,
        max_iter=epochs,
        tol=None,
        random_state=0,
        n_jobs=-1,
        **schedule,
    )

    def is_acceptable(model: models.MulticlassSVM, reference: linear_model.SGDClassifier) -> bool:
        if len(model.classes_) > 2:
            return model.score(X, y) >= reference.score(X, y) - 0.01
        return model.objective_ <= 1.02 * compute_primal_objective(reference.coef_, X, y, C)

    return Comparison(
        lambda: models.MulticlassSVM(C, optimizer=models.SGD(iters=epochs)).fit(X, y),
        {"scikit-learn": lambda: baseline.fit(X, y)},
        is_acceptable,
    )


CASES = [
    *(
        Case(
            f"svm_fashion_{dtype.__name__}",
            f"RBF SVM, Fashion-MNIST 0 against 6, {dtype.__name__}",
            partial(prepare_svm_fit, partial(load_shirts, dtype), **RBF_PARAMS),
            target=2,
        )
        for dtype in (np.float64, np.float32)
    ),
    *(
        Case(
            f"svm_pa2_{params['kernel']}_{method}",
            f"{kernel} SVM, {method}, pa2 / 255",
            partial(prepare, load_scaled_pa2, **params),
            target=2,
        )
        for method, prepare in (("fit", prepare_svm_fit), ("predict", prepare_svm_predict))
        for kernel, params in (("Linear", LINEAR_PARAMS), ("RBF", RBF_PARAMS))
    ),
    Case(
        "svm_large_sparse",
        "Linear SVM, synthetic TF-IDF, 60,000 × 300,000",
        partial(prepare_large_linear_svm, make_synthetic_documents, 1.0),
        target=2,
    ),
    Case(
        "svm_large_dense",
        "Linear SVM, synthetic 500,000 × 54, C = 0.01",
        partial(prepare_large_linear_svm, make_synthetic_tall_table, 0.01),
        target=2,
    ),
    Case(
        "crammer_singer_fashion",
        "Crammer–Singer, 20,000 Fashion-MNIST rows, C = 0.1",
        partial(prepare_dual_cd, partial(inputs.load_fashion_mnist, 20_000), 0.1),
        target=3,
    ),
    Case(
        "crammer_singer_ucf101",
        "Crammer–Singer, the ucf101 stand-in, C = 0.01",
        partial(prepare_dual_cd, inputs.load_ucf101, 0.01),
        target=3,
    ),
    Case(
        "sgd_q3_1",
        "SGD, 2000 epochs, q3_1",
        partial(prepare_sgd, inputs.load_q3_1, 10, 2000),
        target=2,
    ),
    *inputs.make_shape_cases(
        "svm_linear",
        "Linear SVM",
        lambda shape: prepare_svm_fit(
            partial(load_synthetic, shape, KERNEL_ROW_LIMITS), **LINEAR_PARAMS
        ),
    ),
    *inputs.make_shape_cases(
        "svm_rbf",
        "RBF SVM",
        lambda shape: prepare_svm_fit(
            partial(load_synthetic, shape, KERNEL_ROW_LIMITS), **SYNTHETIC_RBF_PARAMS
        ),
    ),
    *inputs.make_shape_cases(
        "svm_predict",
        "RBF SVM prediction",
        lambda shape: prepare_svm_predict(
            partial(load_synthetic_train_test, shape), **SYNTHETIC_RBF_PARAMS
        ),
    ),
    *inputs.make_shape_cases(
        "crammer_singer",
        "Crammer–Singer",
        lambda shape: prepare_dual_cd(
            partial(load_synthetic, shape, LINEAR_ROW_LIMITS), 1, **DUAL_CD_OVERRIDES.get(shape, {})
        ),
    ),
    *inputs.make_shape_cases(
        "sgd",
        f"SGD, {SHORT_EPOCH_COUNT} epochs",
        lambda shape: prepare_sgd(
            partial(load_synthetic, shape, LINEAR_ROW_LIMITS),
            1,
            SHORT_EPOCH_COUNT,
            **MATCHED_SCHEDULE,
        ),
    ),
]
