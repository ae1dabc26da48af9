"""Small synthetic files in the course formats, with learnable labels."""

from pathlib import Path

import numpy as np
from scipy.io import savemat


def _generate_samples(classes, feature_count, counts, noise):
    """Yield `(X, y)` for each of `counts`, with Gaussian noise around one center per class."""
    random = np.random.default_rng(0)
    centers = random.random((len(classes), feature_count))
    for count in counts:
        indices = random.permutation(count) % len(classes)
        yield (
            centers[indices] + random.normal(0, noise, (count, feature_count)),
            np.array(classes)[indices],
        )


def write_pa2(directory):
    """Write 80 rows to train on, 30 to validate and 20 to predict."""
    directory = Path(directory)
    directory.mkdir(parents=True, exist_ok=True)
    names = ("pa2_train.csv", "pa2_valid.csv", "pa2_test_no_label.csv")
    for name, (X, y) in zip(names, _generate_samples((3, 5), 784, (80, 30, 20), 0.8), strict=True):
        pixels = np.round(100 * X, 1)
        rows = pixels if "test" in name else np.column_stack([y, pixels])
        np.savetxt(directory / name, rows, fmt="%g", delimiter=",")
    return directory


def write_q3_1(directory):
    """Write 80 samples to train on and 40 to validate, of 64 features and unit length."""
    splits = _generate_samples((1.0, -1.0), 64, (80, 40), 0.7)
    normalized = [(X / np.linalg.norm(X, axis=1, keepdims=True), y) for X, y in splits]
    return _write_mat(Path(directory) / "q3_1_data.mat", *normalized)


def write_ucf101(directory):
    """Write 150 training, 50 validation and 30 test samples, of 64 features in ten classes."""
    splits = _generate_samples(np.arange(1.0, 11), 64, (150, 50, 30), 0.4)
    float32_splits = [(X.astype(np.float32), y) for X, y in splits]
    return _write_mat(Path(directory) / "q3_2_data.mat", *float32_splits)


def _write_mat(path, train, val, test=None):
    variables = {"trD": train[0], "trLb": train[1], "valD": val[0], "valLb": val[1]}
    variables |= {"tstD": test[0]} if test else {}
    path.parent.mkdir(parents=True, exist_ok=True)
    savemat(path, {name: value.T for name, value in variables.items()}, oned_as="column")
    return path.parent
