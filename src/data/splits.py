"""The types that every data set function returns."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import InitVar, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Protocol, TypeAlias

import numpy as np
import pandas as pd
import xxhash
from numpy.typing import ArrayLike
from scipy import sparse

from data.schema import Samples, Schema, Targets

TaskName = Literal["classification", "regression", "detection"]
Fold: TypeAlias = tuple[np.ndarray, np.ndarray]  # training indices and validation indices

_ROW_FIELDS = ("X", "y", "ids", "groups", "duplicate_groups", "row_indices")
# Pairs of labels in lower case whose second is the positive class.
_NEGATIVE_POSITIVE_PAIRS = (
    ("0", "1"), ("-1", "1"), ("0.0", "1.0"), ("-1.0", "1.0"),
    ("false", "true"), ("f", "t"), ("no", "yes"), ("n", "y"),
)  # fmt: skip


class DataError(ValueError):
    """Invalid input. The message is one line with the file, the location and the cause."""


class Splitter(Protocol):
    """scikit-learn's splitter protocol. A hold-out is a splitter with one fold."""

    def split(self, X: Samples, y: Targets = None, groups: Targets = None) -> Iterable[Fold]:
        """Generate the folds.

        Parameters
        ----------
        X : array, sparse matrix, data frame or ImageList
            The samples.
        y : array or list, optional
            Their labels.
        groups : array, optional
            The group of each sample. No group is divided between training and validation.

        Yields
        ------
        train_indices, val_indices : ndarray of int
        """


@dataclass(frozen=True, eq=False)
class Split:
    """A set of samples, with optional labels and ids.

    Parameters
    ----------
    X : array, CSR matrix, data frame or ImageList
        The samples, before preprocessing.
    y : array or list of arrays, optional
        The labels. For detection, one array of boxes per image.
    ids : array, optional
        The ids to copy to the prediction file.
    skipped_row_count : int, default=0
        How many rows of the source file were skipped because all their cells are empty.
    groups : array, optional
        Equal for samples that are not independent. They stay in one fold, and are resampled
        together. Under a time split, the values increase with time.
    duplicate_groups : array, optional
        Equal for duplicate samples, which stay in one fold. By default they are found from `X`.
    row_indices : array, optional
        The index of each sample among the data rows of its file.
    """

    X: Samples
    y: Targets = None
    ids: Targets = None
    skipped_row_count: int = 0
    groups: np.ndarray | None = None
    duplicate_groups: np.ndarray | None = None
    row_indices: np.ndarray | None = None

    def __len__(self) -> int:
        return count_samples(self.X)

    @cached_property
    def content_hash(self) -> str:
        """A hash of `X`, `y` and `ids` that is independent of file names and memory layout."""
        digest = xxhash.xxh3_64()
        for buffer in _iter_buffers([self.X, self.y, self.ids]):
            digest.update(buffer)
        return digest.hexdigest()

    def take(self, rows: ArrayLike | slice) -> "Split":
        """Select the samples given by `rows`: indices, a slice or a boolean mask."""
        indices = np.arange(len(self))[rows]  # type: ignore[index]
        return Split(**{name: _take_rows(vars(self)[name], indices) for name in _ROW_FIELDS})

    def concatenate(self, other: "Split") -> "Split":
        """Append the samples of `other`. An optional field is kept if both splits have it."""
        return Split(
            **{name: _concatenate_rows(vars(self)[name], vars(other)[name]) for name in _ROW_FIELDS}
        )


@dataclass(frozen=True, eq=False)
class Splits:
    """A data set, ready for training.

    Parameters
    ----------
    task : {"classification", "regression", "detection"}
        The learning problem.
    train, val : Split or tuple (X, y)
        The training and validation samples, with labels.
    test : Split or tuple (X, y), optional
        The samples whose predictions are written to the prediction file.
    schema : Schema or dict, optional
        How to read new input and write predictions. A dict is passed to `Schema.from_dict`.
        By default the schema is derived from `train`.
    val_is_carved : bool, default=False
        Whether `val` was held out from the training file. Cross-validation then includes it.
    notes : tuple of str
        One sentence for each inferred setting, for the run summary.
    class_names : dict
        The display name of each class.
    image_shape : tuple of int, optional
        The height and width, if each sample is a flattened image.
    extras : dict of str to Split
        Further samples to predict, by output file name.
    carving_note : str
        How `val` was held out, for the summary of a run that validates on it.
    origins : dict of str to (Path, array or None)
        For "train" and "val", the source file and the mask of its rows (None for all rows).
    task_note : str
        How the label and task were inferred, for the error when a model does not fit the task.
    splitter_factory : callable, optional
        Builds the `Splitter` for cross-validation from the number of folds. By default the
        folds are random, and stratified for classification.
    is_time_split : bool, default=False
        Whether validation samples follow training samples in time. The submitted model is then
        refitted on both.
    extrapolated_columns : tuple of str
        Under a time split, the features whose test values lie outside the training range.
    warnings : tuple of str
        Problems with the data that do not stop a run.
    layout : dict, optional
        The same as passing a dict as `schema`.
    """

    task: TaskName
    train: Split
    val: Split
    test: Split | None = None
    schema: Schema = field(default_factory=Schema)
    val_is_carved: bool = False
    notes: tuple[str, ...] = ()
    class_names: dict[object, str] = field(default_factory=dict)
    image_shape: tuple[int, ...] | None = None
    extras: dict[str, Split] = field(default_factory=dict)
    carving_note: str = ""
    origins: dict[str, tuple[Path, np.ndarray | None]] = field(default_factory=dict)
    task_note: str = ""
    splitter_factory: Callable[[int], Splitter] | None = None
    is_time_split: bool = False
    extrapolated_columns: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    layout: InitVar[Mapping[str, object] | None] = None

    def __post_init__(self, layout: Mapping[str, object] | None) -> None:
        for split_name in ("train", "val", "test"):
            if isinstance(pair := vars(self)[split_name], tuple):
                object.__setattr__(self, split_name, Split(*pair))
        schema = layout or self.schema
        if not schema or schema == Schema():
            schema = Schema.from_samples(self.task, self.train.X, self.train.y)
        elif isinstance(schema, Mapping):
            schema = Schema.from_dict(schema)
        if self.task == "classification" and schema.pos_label is None and len(self.classes) == 2:
            schema = replace(schema, pos_label=self._choose_positive_class())
        object.__setattr__(self, "schema", schema)

    @cached_property
    def classes(self) -> np.ndarray:
        """The sorted distinct labels of `train` and `val`."""
        classes = np.unique(
            np.concatenate([pd.unique(np.ravel(each.y)) for each in (self.train, self.val)])
        )
        return np.array(classes.tolist()) if classes.dtype == object else classes

    @cached_property
    def cross_validation_samples(self) -> Split:
        """The samples that folds divide: `train`, followed by `val` if that was held out."""
        return self.train.concatenate(self.val) if self.val_is_carved else self.train

    @property
    def positive_index(self) -> int:
        """The index in `classes` of the positive class of binary metrics."""
        return 0 if len(self.classes) == 2 and str(self.classes[0]) == self.schema.pos_label else 1

    def _choose_positive_class(self) -> str:
        """Choose 1, true or yes, or else the rarer class. Of equally frequent ones, the second."""
        names = {str(label).lower(): str(label) for label in self.classes}
        for negative, positive in _NEGATIVE_POSITIVE_PAIRS:
            if names.keys() == {negative, positive}:
                return names[positive]
        first_share = np.mean(np.ravel(self.train.y) == self.classes[0])
        return str(self.classes[0] if first_share < 0.5 else self.classes[1])

    @cached_property
    def sample_hashes(self) -> dict[str, str]:
        """Hashes of the rows of "train" and "val". For a table they ignore the feature choice."""
        hashes = {}
        for split_name, split in {"train": self.train, "val": self.val}.items():
            if split_name in self.origins:
                path, row_mask = self.origins[split_name]
                split = Split([xxhash.xxh3_64_hexdigest(path.read_bytes()), row_mask], split.y)
            hashes[split_name] = split.content_hash
        return hashes

    @cached_property
    def content_hash(self) -> str:
        """A hash of the content of `train`, `val` and `test`."""
        hashes = [split.content_hash for split in (self.train, self.val, self.test) if split]
        return xxhash.xxh3_64_hexdigest(" ".join(hashes).encode())


def count_samples(X: Samples) -> int:
    """Return the number of samples in `X`."""
    return X.shape[0] if sparse.issparse(X) else len(X)


def require_file(path: Path) -> Path:
    """Return `path` if it is a file. Otherwise raise a DataError that names what is missing."""
    if path.is_dir():
        raise DataError(f"{path}: is a directory, not a file")
    if not path.parent.is_dir():
        raise DataError(f"{path.parent}: no such directory")
    if not path.exists():
        raise DataError(f"{path}: no such file")
    return path


def _take_rows(values: Samples, indices: np.ndarray) -> Samples:
    if values is None:
        return None
    if isinstance(values, np.ndarray) or sparse.issparse(values):
        return values[indices]
    if isinstance(values, pd.DataFrame | pd.Series):
        return values.iloc[indices].reset_index(drop=True)
    if hasattr(values, "take"):
        return values.take(indices)
    return [values[index] for index in indices]


def _concatenate_rows(first: Samples, second: Samples) -> Samples:
    if first is None or second is None:
        return None
    if sparse.issparse(first):
        return sparse.vstack([first, second], format="csr")
    if isinstance(first, np.ndarray):
        return np.concatenate([first, second])
    if isinstance(first, pd.DataFrame | pd.Series):
        return pd.concat([first, second], ignore_index=True)
    if hasattr(first, "concatenate"):
        return first.concatenate(second)
    return [*first, *second]


def _iter_buffers(value: Samples) -> Iterator[Any]:
    """Serialize the shape and content of `value` for hashing. Stored runs rely on the bytes."""
    if isinstance(value, pd.DataFrame):
        yield from _iter_buffers([[name, column.to_numpy()] for name, column in value.items()])
    elif isinstance(value, pd.Series):
        yield from _iter_buffers(value.to_numpy())
    elif hasattr(value, "content_hash"):
        yield value.content_hash().encode()
    elif sparse.issparse(value):
        indices = [array.astype(np.int64) for array in (value.indptr, value.indices)]
        yield from _iter_buffers([value.shape, *indices, value.data])
    elif isinstance(value, list | tuple):
        yield f"[{len(value)}".encode()
        for item in value:
            yield from _iter_buffers(item)
    elif not isinstance(value, np.ndarray):
        yield f"{value!r},".encode()
    elif value.dtype.kind in "biuf":
        yield f"{value.dtype.name}{value.shape}".encode()
        yield np.ascontiguousarray(value).reshape(-1)
    elif len(value) and isinstance(value[0], np.ndarray):
        yield from _iter_buffers(list(value))
    else:
        yield ascii(value.tolist()).encode()
