"""Data frames and arrays for `trainer.run`.

Each is saved in a file that is named after its content. Inference, workers, `resume` and `verify`
then treat it as any other file of `dataset=table`.
"""

import hashlib
import io
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
from hydra.core.override_parser.types import Quote, QuotedString
from pyarrow import parquet
from scipy import sparse
from scipy.io import savemat

from trainer.artifacts import files
from trainer.artifacts.result import INPUTS_DIRECTORY
from trainer.config.commands import TRAIN_COMMAND
from trainer.config.job_config import get_override_key
from trainer.utils.errors import TrainerError, format_error

# A data frame, a dense or sparse array, or a tuple of one of them and its labels.
InMemoryData: TypeAlias = Any

DEFAULT_LABEL_NAME = "label"
_DIGEST_LENGTH = 16
_MAT_HEADER = b"MATLAB 5.0 MAT-file".ljust(116)  # replaces a text that includes the current time


def add_data_overrides(arguments: Sequence[str], splits: Mapping[str, InMemoryData]) -> list[str]:
    """Save `splits`, and return `arguments` with the overrides that name their files."""
    given = {get_override_key(argument): argument.partition("=")[2] for argument in arguments}
    _check_arguments(given, splits)
    pairs = {name: _separate_labels(name, value) for name, value in splits.items()}
    overrides = [] if "dataset" in given else ["dataset=table"]

    label_name = given.get("dataset.label", given.get("label", "")).strip("'\"")
    train_X, train_y = pairs.get("train", (None, None))
    if not label_name and isinstance(train_X, pd.DataFrame) and train_y is not None:
        label_name = DEFAULT_LABEL_NAME if train_y.name is None else str(train_y.name)
        overrides.append(f"dataset.label={QuotedString(label_name, Quote.single).with_quotes()}")

    # A relative path remains valid if the project is moved, but starts at data_dir.
    directory = INPUTS_DIRECTORY
    if given.keys() & {"data_dir", "dataset.data_dir"}:
        directory = directory.absolute()
    for split_name, (X, y) in pairs.items():
        try:
            content, suffix = _serialize_samples(X, y, label_name)
        except (ValueError, TypeError, pa.ArrowException) as error:
            raise TrainerError(f"{split_name}: {format_error(error)}") from error
        digest = hashlib.sha256(content).hexdigest()[:_DIGEST_LENGTH]
        path = directory / f"{split_name}-{digest}{suffix}"
        files.write_atomically(path, content)
        overrides.append(f"dataset.{split_name}={path.as_posix()}")
    return [*overrides, *arguments]


def _check_arguments(given: Mapping[str, str], splits: Mapping[str, InMemoryData]) -> None:
    if given.get("command", TRAIN_COMMAND) != TRAIN_COMMAND:
        raise TrainerError(
            f"train, val and test are for training, not for command={given['command']}. "
            "To predict, call trainer.load(run).predict(X)."
        )
    if "train" not in splits and not given.keys() & {"train", "dataset.train"}:
        raise TrainerError(f"{' and '.join(splits)} cannot be given without train.")
    for split_name in splits:
        if given.keys() & {split_name, f"dataset.{split_name}"}:
            raise TrainerError(f"Give either {split_name} or dataset.{split_name}, not both.")


def _separate_labels(split_name: str, value: InMemoryData) -> tuple[InMemoryData, pd.Series | None]:
    """Return the samples and any labels. They are matched by position, as in scikit-learn."""
    X, y = value if isinstance(value, tuple) and len(value) == 2 else (value, None)
    if not (isinstance(X, pd.DataFrame | np.ndarray) or sparse.issparse(X)) or not X.ndim:
        raise TrainerError(
            f"{split_name} must be a data frame, an array or a tuple (X, y) with such an X, "
            f"not {type(X).__name__}."
        )
    if y is None:
        return X, None
    if np.shape(y) not in ((X.shape[0],), (X.shape[0], 1)):
        raise TrainerError(
            f"{split_name}: y must have one label for each of the {X.shape[0]} samples, "
            f"but has shape {np.shape(y)}."
        )
    if isinstance(y, pd.DataFrame):
        return X, y.iloc[:, 0]
    return X, y if isinstance(y, pd.Series) else pd.Series(np.ravel(y))


def _serialize_samples(X: InMemoryData, y: pd.Series | None, label_name: str) -> tuple[bytes, str]:
    """Return the content and the suffix of a file that `dataset=table` reads."""
    buffer = io.BytesIO()
    if isinstance(X, pd.DataFrame):
        parquet.write_table(_convert_frame(X, y, label_name or DEFAULT_LABEL_NAME), buffer)
        return buffer.getvalue(), ".parquet"
    if X.dtype.kind not in "biuf":
        raise ValueError(f"an array must hold numbers, not {X.dtype}. Pass a data frame instead.")
    variables = {"X": X}
    if y is not None:
        variables["y"] = _convert_labels(y)
    if not sparse.issparse(X):
        np.savez(buffer, **variables)
        return buffer.getvalue(), ".npz"
    if y is not None and variables["y"].dtype.kind == "U":
        variables["y"] = variables["y"].astype(object)  # a cell array, which is not padded
    savemat(buffer, variables)
    return _MAT_HEADER + buffer.getvalue()[len(_MAT_HEADER) :], ".mat"


def _convert_frame(X: pd.DataFrame, y: pd.Series | None, label_name: str) -> pa.Table:
    """A named index becomes the first columns. An unnamed one is dropped."""
    index_names = [name for name in X.index.names if name is not None and name not in X.columns]
    if index_names:
        X = X.reset_index(index_names)
    names = [str(name) for name in X.columns]
    columns = [_convert_column(column) for _, column in X.items()]
    if y is not None:
        if label_name in names:
            raise ValueError(f"X has a column {label_name!r}, the name of y. Drop or rename it.")
        names.append(label_name)
        columns.append(_convert_column(y))
    return pa.table(columns, names)


def _convert_column(column: pd.Series) -> pa.Array:
    """Python objects may be of mixed types, so they become text, as in a CSV file."""
    if isinstance(column.dtype, pd.SparseDtype):
        column = column.sparse.to_dense()
    if column.dtype == object or isinstance(column.dtype, pd.CategoricalDtype):
        column = column.astype("string")
    return pa.array(column, from_pandas=True)


def _convert_labels(y: pd.Series) -> np.ndarray:
    """Return numbers or text. A missing label stays missing, and is reported by the reader."""
    if y.dtype.kind in "iuf":
        return np.asarray(y)
    return y.astype("string").fillna("").to_numpy(object).astype(str)
