"""Validation of parameters, samples and labels. Each failure is a one-line `ValueError`."""

import math
from collections.abc import Collection
from numbers import Real
from typing import TypeGuard

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from models._numeric.threads import limit_blas_threads, map_chunks
from models.base import Array, ArrayLike, Matrix

FLOAT_DTYPES = (np.float64, np.float32)
MAX_CLASSES = 10_000
MAX_MAGNITUDE = np.float64(1e100)  # Of a feature value, so that sums of squares cannot overflow.
MIN_SIZE_FOR_BLAS = 10_000

_DEFAULT_OPTIONS: dict[str, object] = {
    "accept_sparse": "csr",
    "dtype": FLOAT_DTYPES,
    "ensure_all_finite": False,
}


def check_integer(name: str, value: object, minimum: int = 1) -> int:
    if not (_is_finite_number(value) and float(value).is_integer() and value >= minimum):
        raise _make_parameter_error(name, f"a whole number of at least {minimum}", value)
    return int(value)


def check_positive(name: str, value: object) -> float:
    if not (_is_finite_number(value) and value > 0):
        raise _make_parameter_error(name, "a number above 0", value)
    return float(value)


def check_non_negative(name: str, value: object) -> float:
    if not (_is_finite_number(value) and value >= 0):
        raise _make_parameter_error(name, "a number of at least 0", value)
    return float(value)


def check_fraction(name: str, value: object) -> float:
    if not (_is_finite_number(value) and 0 < value <= 1):
        raise _make_parameter_error(name, "a number above 0 and at most 1", value)
    return float(value)


def check_boolean(name: str, value: object) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise _make_parameter_error(name, "true or false", value)
    return bool(value)


def check_choice(name: str, value: object, choices: Collection[str]) -> str:
    if not (isinstance(value, str) and value in choices):
        raise _make_parameter_error(name, f"one of {', '.join(choices)}", value)
    return value


def _is_finite_number(value: object) -> TypeGuard[float]:
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)


def _make_parameter_error(name: str, expected: str, value: object) -> ValueError:
    actual = str(value) if isinstance(value, Real) else repr(value)
    return ValueError(f"{name} must be {expected}, not {actual}")


def validate_training_data(
    estimator: BaseEstimator, X: ArrayLike, y: ArrayLike, **options: object
) -> tuple[Matrix, Array]:
    """Return finite float samples, row-major or CSR, and their targets.

    Sets `n_features_in_`. `options` are passed to scikit-learn's `validate_data`.
    """
    options = _DEFAULT_OPTIONS | {"order": "C"} | options
    skip_conversion = (
        type(y) is np.ndarray
        and y.ndim == 1
        and y.dtype.kind in "iub"
        and _is_converted(X, options)
        and len(X) == len(y)
    )
    samples, targets = validate_data(estimator, X, y, skip_check_array=skip_conversion, **options)
    return _check_values(samples), targets


def validate_classification_data(
    estimator: BaseEstimator, X: ArrayLike, y: ArrayLike, **options: object
) -> tuple[Matrix, Array]:
    """Set `classes_`, and return the validated samples and the class index of each."""
    samples, targets = validate_training_data(estimator, X, y, **options)
    return samples, encode_classes(estimator, targets)


def encode_classes(estimator: BaseEstimator, targets: Array) -> Array:
    """Set `classes_`, and return the class index of each target."""
    if targets.dtype.kind not in "iub":
        check_classification_targets(targets)
    classes, labels = np.unique(targets, return_inverse=True)
    if len(classes) == 1:
        raise ValueError(
            f"the training data has only one class, {classes[0]}; a classifier needs two or more"
        )
    if len(classes) > MAX_CLASSES:
        raise ValueError(f"the labels have {len(classes):,} classes; the limit is {MAX_CLASSES:,}")
    estimator.classes_ = classes
    return labels


def validate_prediction_data(estimator: BaseEstimator, X: ArrayLike, **options: object) -> Matrix:
    """Return validated samples that have the features that `estimator` was fitted on."""
    check_is_fitted(estimator)
    options = _DEFAULT_OPTIONS | options
    skip_conversion = _is_converted(X, options)
    samples = validate_data(estimator, X, reset=False, skip_check_array=skip_conversion, **options)
    return _check_values(samples)


def _is_converted(X: ArrayLike, options: dict[str, object]) -> TypeGuard[Array]:
    """Whether `check_array` can be skipped. On small data it takes longer than fitting."""
    dtypes = FLOAT_DTYPES if options["dtype"] is FLOAT_DTYPES else (options["dtype"],)
    return (
        type(X) is np.ndarray
        and X.ndim == 2
        and X.size > 0
        and X.flags.c_contiguous
        and options.keys() <= {*_DEFAULT_OPTIONS, "order", "multi_output"}
        and options.get("order") != "F"
        and X.dtype in dtypes
    )


def _check_values(X: Matrix) -> Matrix:
    """Sum duplicate sparse entries, and reject the first value that is not finite or too large."""
    if not isinstance(X, np.ndarray) and not X.has_canonical_format:
        canonical = X.copy()
        canonical.sum_duplicates()
        return _check_values(canonical)
    values = X if isinstance(X, np.ndarray) else X.data
    if values.dtype.kind == "f" and not _is_in_range(values):
        entries = sparse.coo_array(X)
        index = np.flatnonzero(~(np.abs(entries.data) <= MAX_MAGNITUDE))[0]
        raise ValueError(
            f"sample {entries.row[index] + 1}, feature {entries.col[index] + 1} is "
            f"{entries.data[index]}; NaN, inf and magnitudes above {MAX_MAGNITUDE} are not allowed"
        )
    return X


def _is_in_range(values: Array) -> bool:
    flat = values.ravel(order="K")

    def sum_squares(start: int, stop: int) -> float:
        with np.errstate(all="ignore"):
            return float(flat[start:stop] @ flat[start:stop])

    if flat.size >= MIN_SIZE_FOR_BLAS:
        # A dot product is the fastest scan, and almost always conclusive.
        with limit_blas_threads():
            if sum(map_chunks(sum_squares, flat.size, work=flat.size / 2)) <= MAX_MAGNITUDE**2:
                return True
    return bool(np.abs(flat).max(initial=0) <= MAX_MAGNITUDE)


def list_positive_classes(class_count: int) -> Array:
    """Return the positive class of each one-vs-rest problem. Two classes form one problem."""
    if class_count > 2:
        return np.arange(class_count)
    return np.array([1])


def encode_one_vs_rest(labels: Array, class_count: int) -> Array:
    """Encode class indices as ±1, with shape (n_problems, n_samples)."""
    return np.where(labels == list_positive_classes(class_count)[:, None], 1.0, -1.0)
