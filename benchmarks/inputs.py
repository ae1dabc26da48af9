"""Benchmark inputs: course files, Fashion-MNIST, and synthetic data of many shapes."""

import gzip
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Literal

import numpy as np
from scipy import sparse
from scipy.io import loadmat

from benchmarks.harness import Case, Comparison
from models.base import Array, Matrix

LabeledData = tuple[Matrix, Array]
TrainValData = tuple[Matrix, Array, Matrix, Array]  # X, y, X_val, y_val


class MissingInputError(Exception):
    """The data of a case is not available."""


def get_reference_directory() -> Path:
    directory = os.environ.get("TRAINER_REFERENCE_DATA")
    if not directory:
        raise MissingInputError("set TRAINER_REFERENCE_DATA to the reference data directory")
    return Path(directory).resolve()


@cache
def get_temporary_directory() -> tempfile.TemporaryDirectory[str]:
    """Return a temporary directory that is removed when this process exits."""
    return tempfile.TemporaryDirectory(prefix="trainer-benchmarks-")


@cache
def generate_course_files(name: str) -> Path:
    """Generate "pa2" (rebuilt from MNIST) or "ucf101" (a substitute made from Fashion-MNIST)."""
    directory = Path(get_temporary_directory().name, name)
    script = get_reference_directory() / "make_course_files.py"
    if subprocess.run([sys.executable, script, name, directory], check=False).returncode:
        raise MissingInputError(f"{script.name} could not write {name}")
    return directory


@cache
def load_pa2() -> TrainValData:
    """Load the pa2 pixels, with labels ±1."""

    def read_split(split_name: str) -> LabeledData:
        rows = np.loadtxt(generate_course_files("pa2") / f"pa2_{split_name}.csv", delimiter=",")
        return rows[:, 1:].copy(), np.where(rows[:, 0] == 3, 1, -1)

    return *read_split("train"), *read_split("valid")


def load_q3_1() -> TrainValData:
    return _read_mat_splits(get_reference_directory() / "q3_1" / "q3_1_data.mat")


def load_ucf101() -> TrainValData:
    """Load the float32 substitute for the UCF101 features."""
    return _read_mat_splits(generate_course_files("ucf101") / "q3_2_data.mat")


def _read_mat_splits(path: Path) -> TrainValData:
    variables = loadmat(path, variable_names=["trD", "trLb", "valD", "valLb"])
    X, X_val = (np.ascontiguousarray(variables[name].T) for name in ("trD", "valD"))
    y, y_val = (variables[name].ravel().astype(int) for name in ("trLb", "valLb"))
    return X, y, X_val, y_val


def load_fashion_mnist(row_count: int | None = None, split_name: str = "train") -> LabeledData:
    """Load the first rows of "train" or "t10k": pixels in [0, 1], and classes 0 to 9."""
    directory = Path(os.environ.get("FASHION_MNIST", "/usr/share/datasets/fashion-mnist"))
    if not directory.is_dir():
        raise MissingInputError(
            "install dataset-fashion-mnist, or set FASHION_MNIST to its directory"
        )

    def read_idx(name: str, header_bytes: int) -> Array:
        compressed = (directory / f"{split_name}-{name}-ubyte.gz").read_bytes()
        return np.frombuffer(gzip.decompress(compressed), np.uint8, offset=header_bytes)

    pixels = read_idx("images-idx3", 16).reshape(-1, 784)
    labels = read_idx("labels-idx1", 8)
    return pixels[:row_count] / 255, labels[:row_count].astype(int)


def make_synthetic(
    row_count: int = 5000,
    feature_count: int = 200,
    class_count: int = 2,
    *,
    noise: float = 0.0,
    density: float = 1.0,
    dtype: type = np.float64,
    order: Literal["C", "F"] = "C",
) -> LabeledData:
    """Generate overlapping classes, row norms near 1. `noise` is the fraction of random labels."""
    rng = np.random.default_rng(0)
    shape = (row_count, feature_count)
    if density < 1:
        X = sparse.random_array(shape, density=density, format="csr", random_state=rng)
        X *= np.sqrt(3 / (density * feature_count))
        directions = rng.normal(size=(feature_count, class_count))
        y = (X @ directions + 0.2 * rng.normal(size=(row_count, class_count))).argmax(axis=1)
    else:
        y = rng.permutation(row_count) % class_count
        centers = rng.normal(size=(class_count, feature_count)) * 3 / np.sqrt(feature_count)
        X = (rng.normal(size=shape) + centers[y]) / np.sqrt(feature_count)
        X = np.asarray(X, dtype, order=order)
    return X, np.where(rng.random(row_count) < noise, rng.integers(0, class_count, row_count), y)


# Inputs that no model was tuned on, for the cases that run with --wide.
SHAPES: dict[str, Callable[[], LabeledData]] = {
    "tiny": partial(make_synthetic, 60, 5),
    "tall": partial(make_synthetic, 200_000, 20),
    "large": partial(make_synthetic, 50_000, 784),
    "wide": partial(make_synthetic, 500, 20_000),
    "sparse": partial(make_synthetic, 10_000, 50_000, density=0.001),
    "many_classes": partial(make_synthetic, class_count=100),
    "float32": partial(make_synthetic, dtype=np.float32),
    "column_major": partial(make_synthetic, order="F"),
    "noisy": partial(make_synthetic, noise=0.4),
}


def make_shape_cases(
    name: str, description: str, prepare: Callable[[str], Comparison]
) -> list[Case]:
    """Create a case for each key of `SHAPES`, which is passed to `prepare`."""
    return [
        Case(f"{name}_{key}", f"{description}, synthetic: {key}", partial(prepare, key), wide=True)
        for key in SHAPES
    ]
