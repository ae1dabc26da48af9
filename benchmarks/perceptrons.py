"""The perceptrons against scikit-learn, and against NumPy on the full Gram matrix."""

from collections.abc import Callable
from functools import partial

import numpy as np
from sklearn import linear_model

from benchmarks import inputs
from benchmarks.harness import Case, Comparison
from benchmarks.inputs import LabeledData, TrainValData
from models._numeric.rows import densify
from models._numeric.validation import encode_one_vs_rest
from models.base import Array, Matrix, StepwiseClassifier, predict_class_indices
from models.kernel_perceptron import KernelPerceptron
from models.perceptron import Perceptron

ITERS = 15
ACCURACY_TOLERANCE = 0.01

Curves = list[list[float]]  # Training and validation accuracy after each epoch.


def compute_curves(model: StepwiseClassifier, data: TrainValData) -> Curves:
    """Evaluate snapshots in the way that the training loop does."""
    X, y, X_val, y_val = data
    steps = [(metrics, model.snapshot()) for metrics in model.steps(X, y)]

    def compute_curve(samples: Matrix, y_true: Array) -> list[float]:
        staged_scores = model.make_staged_predictor(samples)([snapshot for _, snapshot in steps])
        return [
            np.mean(model.classes_[predict_class_indices(scores)] == y_true)
            for scores in staged_scores
        ]

    if "train_accuracy" in steps[0][0]:
        return [[metrics["train_accuracy"] for metrics, _ in steps], compute_curve(X_val, y_val)]
    return [compute_curve(X, y), compute_curve(X_val, y_val)]


def make_sklearn_perceptron() -> linear_model.Perceptron:
    return linear_model.Perceptron(max_iter=ITERS, tol=None, shuffle=False, n_jobs=-1)


def compute_sklearn_curves(data: TrainValData) -> Curves:
    X, y, X_val, y_val = data
    model = make_sklearn_perceptron()
    classes = np.unique(y)
    accuracies = []
    for _ in range(ITERS):
        model.partial_fit(X, y, classes)
        accuracies.append((model.score(X, y), model.score(X_val, y_val)))
    return np.transpose(accuracies).tolist()


def compute_gram_curves(data: TrainValData) -> Curves:
    """Run the textbook kernel perceptron of degree 3 on precomputed Gram matrices."""
    X, y, X_val, y_val = data
    train_gram, val_gram = ((densify(samples @ X.T) + 2.0) ** 3 for samples in (X, X_val))
    classes, labels = np.unique(y, return_inverse=True)
    signs = encode_one_vs_rest(labels, len(classes))
    coef = np.zeros(signs.shape)
    curves: Curves = [[], []]
    for _ in range(ITERS):
        for problem_coef, problem_signs in zip(coef, signs.tolist(), strict=True):
            for i, sign in enumerate(problem_signs):
                if sign * (train_gram[i] @ problem_coef) <= 0:
                    problem_coef[i] += sign
        for curve, gram, y_true in zip(curves, (train_gram, val_gram), (y, y_val), strict=True):
            y_pred = classes[predict_class_indices(np.squeeze(gram @ coef.T))]
            curve.append(np.mean(y_pred == y_true))
    return curves


def prepare_curves() -> Comparison:
    data = inputs.load_pa2()
    return Comparison(
        lambda: compute_curves(Perceptron(ITERS), data),
        {"scikit-learn": lambda: compute_sklearn_curves(data)},
    )


def prepare_fit(load: Callable[[], LabeledData | TrainValData]) -> Comparison:
    X, y = load()[:2]

    def is_equivalent(model: Perceptron, reference: linear_model.Perceptron) -> bool:
        if isinstance(X, np.ndarray) and X.dtype == np.float64:
            return np.allclose(model.coef_, reference.coef_)
        # On sparse and float32 input scikit-learn's updates differ, so compare accuracy.
        return model.score(X, y) >= reference.score(X, y) - ACCURACY_TOLERANCE

    peers = {"scikit-learn": lambda: make_sklearn_perceptron().fit(X, y)}
    return Comparison(lambda: Perceptron(ITERS).fit(X, y), peers, is_equivalent)


def prepare_kernel_curves(load: Callable[[], TrainValData]) -> Comparison:
    data = load()
    return Comparison(
        lambda: compute_curves(KernelPerceptron(p=3, iters=ITERS), data),
        {"NumPy on the Gram matrix": lambda: compute_gram_curves(data)},
    )


def load_gram_splits(shape: str) -> TrainValData:
    """Take as many rows as the peer can handle, and use three quarters of them for training."""
    X, y = inputs.SHAPES[shape]()
    row_count = min(len(y), 2000 if shape == "many_classes" else 12_000)
    train_count = 3 * row_count // 4
    return X[:train_count], y[:train_count], X[train_count:row_count], y[train_count:row_count]


CASES = [
    Case("perceptron_curves", "Perceptron, 15 iterations with curves, pa2", prepare_curves, 5),
    Case("perceptron_fit", "Perceptron, fit alone, pa2", partial(prepare_fit, inputs.load_pa2), 2),
    Case(
        "kernel_perceptron",
        "Kernel perceptron p = 3 with curves, pa2",
        partial(prepare_kernel_curves, inputs.load_pa2),
        target=6,
        max_memory_ratio=0.25,
    ),
    *inputs.make_shape_cases(
        "perceptron", "Perceptron", lambda shape: prepare_fit(inputs.SHAPES[shape])
    ),
    *inputs.make_shape_cases(
        "kernel_perceptron",
        "Kernel perceptron",
        lambda shape: prepare_kernel_curves(partial(load_gram_splits, shape)),
    ),
]
