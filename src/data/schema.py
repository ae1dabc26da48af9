"""The description of a model's input and prediction file, which is saved with the model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Self, TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse

from data.names import format_names, normalize_name
from data.parsing.file_options import FileOptions
from data.parsing.times import convert_time_column

# An array, a sparse matrix, a data frame, an `ImageList`, or what a user's pipeline accepts.
Samples: TypeAlias = Any
# An array with one entry per sample, or for detection a list with one array per image.
Targets: TypeAlias = Any
ColumnType = Literal["number", "date", "time", "text"]
ColumnRole = Literal["feature", "label", "id", "ignored"]
LabelType = Literal["integer", "text", "number"]
DecimalSeparators: TypeAlias = dict[str, str]  # of text files, by their delimiter

_IMAGE_READERS = ("images", "frames")


@dataclass(frozen=True)
class Column:
    """A column of the training table. Only features have a `type`."""

    name: str
    role: ColumnRole = "feature"
    type: ColumnType | None = None
    day_first: bool | None = None  # for dates; None if the training file did not determine it
    is_kept: bool = False  # named in `dataset.categorical` or `dataset.keep`


@dataclass(frozen=True)
class LabelFormat:
    """How labels are parsed and written: "integer" or "text" classes, or a "number" target."""

    type: LabelType = "number"
    text_classes: tuple[str, ...] = ()
    spellings: dict[str, str] = field(default_factory=dict)  # str(class) to its text in files
    class_map: dict[int, int] = field(default_factory=dict)  # number in a file to its class
    strict: bool = False  # accept only the keys of `class_map`, not the classes themselves


@dataclass(frozen=True)
class MatrixFormat:
    """The shape and storage of samples that are a numeric matrix."""

    feature_count: int = 0
    feature_names: tuple[str, ...] = ()
    dtype: str = "float64"
    is_sparse: bool = False
    first_index: int | None = (
        None  # the index base of LIBSVM files; None if training used another format
    )
    label_first: bool = False  # whether an unnamed label column precedes the features

    def find_features(self, names: Sequence[str]) -> list[int] | None:
        """Return each feature's index in `names`, or None if the columns go by position.

        Raise ValueError if some features are absent and the others are out of order.
        """
        if not self.feature_names:
            return None
        exact = {name: index for index, name in enumerate(names)}
        lookup = {normalize_name(name): index for name, index in exact.items()} | exact
        matches = [lookup.get(key, lookup.get(normalize_name(key))) for key in self.feature_names]
        indices = [index for index in matches if index is not None]
        if indices and len(indices) == len(matches):
            return indices
        # Leading id and label columns shift every feature by the same amount.
        shifts = {index - position for position, index in enumerate(matches) if index is not None}
        if len(shifts) > 1 or not shifts <= set(range(len(names) - len(matches) + 1)):
            pairs = zip(self.feature_names, matches, strict=True)
            absent = [name for name, index in pairs if index is None]
            raise ValueError(f"lacks the feature columns {format_names(absent)}")
        return None


@dataclass(frozen=True)
class SubmissionFormat:
    """The format of the prediction file."""

    writer: str = "csv"  # a key of `data.formats.WRITERS`
    file_name: str = "predictions.csv"
    number_rows: bool = False  # give samples without ids the ids 1, 2, 3, ...
    verbatim: bool = False  # do not escape spreadsheet formulas
    # From a sample submission: all its columns, its id column, and str(class) by column name.
    header: tuple[str, ...] = ()
    id_name: str | None = None
    probability_columns: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Schema:
    """How to read a model's input and write its predictions.

    Parameters
    ----------
    reader : str, default="matrix"
        A key of `data.formats.READERS`: "matrix", "frame", "images" or "frames".
    columns : tuple of Column
        Every column of the training table, in file order. Empty for matrices and images.
    matrix : MatrixFormat
        The number, names and storage of the features, for the "matrix" reader.
    labels : LabelFormat
        The label type and the classes.
    submission : SubmissionFormat
        The name and format of the prediction file.
    label_column, id_column : str or None
        The names under which labels and ids are read and written. The training file may lack
        the id column.
    pos_label : str or None
        For two classes, `str` of the positive one.
    has_header : bool, default=True
        Whether the training file has a header.
    decimal_separators : dict of str to str
        For each delimiter, the decimal separator of files whose numbers do not determine it.
    file_options : FileOptions
        The encoding, the size limits and the other settings for opening input files.
    category_name : str or None
        For detection, the annotated category to detect. None merges all categories.
    category_id : int or str, default=1
        For detection, the COCO category id that is written to result files.
    """

    reader: str = "matrix"
    columns: tuple[Column, ...] = ()
    matrix: MatrixFormat = field(default_factory=MatrixFormat)
    labels: LabelFormat = field(default_factory=LabelFormat)
    submission: SubmissionFormat = field(default_factory=SubmissionFormat)
    label_column: str | None = None
    id_column: str | None = None
    has_header: bool = True
    decimal_separators: DecimalSeparators = field(default_factory=dict)
    category_name: str | None = None
    category_id: int | str = 1
    pos_label: str | None = None
    file_options: FileOptions = field(default_factory=FileOptions)

    @property
    def features(self) -> list[Column]:
        """The feature columns of a table. Empty for matrices and images."""
        return [column for column in self.columns if column.role == "feature"]

    @property
    def feature_columns(self) -> list[str]:
        """The names of `features`."""
        return [column.name for column in self.features]

    @property
    def categorical_columns(self) -> list[str]:
        """The features named in `categorical` or `keep`, which are never dropped as free text."""
        return [column.name for column in self.features if column.is_kept]

    @property
    def time_columns(self) -> list[str]:
        """The features that hold times of day, which a model receives as seconds."""
        return [column.name for column in self.features if column.type == "time"]

    @property
    def prediction_file(self) -> str:
        """The default name of the prediction file."""
        return self.submission.file_name

    def validate_table(self, X: Samples) -> Samples:
        """Match the columns of a data frame to the named features, and convert times of day.

        Parameters
        ----------
        X : array, sparse matrix or data frame
            Samples to predict.

        Returns
        -------
        X : array, sparse matrix or data frame
            An array in training order if `X` has the named features. Otherwise `X`, with
            times of day as seconds.

        Raises
        ------
        ValueError
            If `X` lacks some named features and cannot be matched by position.
        """
        if not isinstance(X, pd.DataFrame):
            return X
        if times := [name for name in self.time_columns if name in X]:
            return X.assign(**{name: convert_time_column(X[name]) for name in times})
        try:
            indices = self.matrix.find_features([str(name) for name in X.columns])
        except ValueError as error:
            raise ValueError(f"the data frame {error}") from None
        if indices is None:
            return X
        return X.iloc[:, indices].to_numpy(self.matrix.dtype, na_value=np.nan)

    @classmethod
    def from_samples(cls, task: str, X: Samples, y: Targets) -> Self:
        """Derive the schema of in-memory training samples `X` with labels `y`."""
        if task == "detection":
            return cls("images", submission=SubmissionFormat("coco", "detections.json"))
        labels = _derive_label_format(task, y)
        if isinstance(X, pd.DataFrame):
            columns = [
                Column(str(name), type=get_column_type(dtype)) for name, dtype in X.dtypes.items()
            ]
            columns.append(Column("label", "label"))
            return cls("frame", tuple(columns), labels=labels, label_column="label")
        shape = getattr(X, "shape", ())
        matrix = MatrixFormat(int(np.prod(shape[1:])), is_sparse=sparse.issparse(X))
        return cls(matrix=matrix, labels=labels, label_column="label")

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Self:
        """Build a schema from the JSON form that `to_dict` returns. Every key is optional."""
        reader = stored.get("reader", "matrix")
        is_detection = reader in _IMAGE_READERS
        return cls(
            reader=reader,
            columns=_read_columns(stored),
            matrix=MatrixFormat(
                feature_count=stored.get("features", 0),
                feature_names=tuple(stored.get("feature_names", ())),
                dtype=stored.get("dtype", "float64"),
                is_sparse=stored.get("sparse", False),
                first_index=stored.get("first_index"),
                label_first=stored.get("label_first", False),
            ),
            labels=LabelFormat(
                type=stored.get("label_kind", "number"),
                text_classes=tuple(stored.get("names", ())),
                spellings=dict(stored.get("spellings", {})),
                class_map={int(key): value for key, value in stored.get("classes", {}).items()},
                strict=stored.get("strict", False),
            ),
            submission=SubmissionFormat(
                writer=stored.get("writer", "csv"),
                file_name=stored.get("file", "predictions.csv"),
                number_rows=stored.get("numbered", False),
                verbatim=bool(stored.get("verbatim")),
                header=tuple(stored.get("submission_header", ())),
                id_name=stored.get("submission_id"),
                probability_columns=dict(stored.get("probability_columns", {})),
            ),
            label_column=None if is_detection else stored.get("label"),
            id_column=stored.get("id"),
            pos_label=stored.get("pos_label"),
            has_header=stored.get("has_header", True),
            decimal_separators=dict(stored.get("marks", {})),
            file_options=FileOptions(**stored.get("file_options", {})),
            category_name=stored.get("label") if is_detection else None,
            category_id=stored.get("category_id", 1),
        )

    def to_dict(self) -> dict[str, Any]:
        """Return the JSON form. Saved models and users' data sets rely on its keys."""
        features = self.features
        stored = {
            "reader": self.reader,
            "order": [column.name for column in self.columns],
            "columns": {column.name: column.type for column in features},
            "day_first": {each.name: each.day_first for each in features if each.type == "date"},
            "categorical": self.categorical_columns,
            "features": self.matrix.feature_count,
            "feature_names": list(self.matrix.feature_names),
            "dtype": self.matrix.dtype,
            "sparse": self.matrix.is_sparse,
            "first_index": self.matrix.first_index,
            "label_first": self.matrix.label_first,
            "label_kind": self.labels.type,
            "names": list(self.labels.text_classes),
            "spellings": self.labels.spellings,
            "classes": {str(key): value for key, value in self.labels.class_map.items()},
            "strict": self.labels.strict,
            "writer": self.submission.writer,
            "file": self.submission.file_name,
            "numbered": self.submission.number_rows,
            "verbatim": self.submission.verbatim,
            "submission_header": list(self.submission.header),
            "submission_id": self.submission.id_name,
            "probability_columns": self.submission.probability_columns,
            "pos_label": self.pos_label,
            "label": self.category_name if self.reader in _IMAGE_READERS else self.label_column,
            "id": self.id_column,
            "has_header": self.has_header,
            "marks": self.decimal_separators,
            "file_options": self.file_options.to_dict(),
            "category_id": self.category_id,
        }
        return {key: value for key, value in stored.items() if value not in (None, [], {})}


def get_column_type(dtype: np.dtype) -> ColumnType:
    """Return the column type of a NumPy or pandas dtype."""
    if dtype.kind in "biuf":
        return "number"
    return "date" if dtype.kind == "M" else "text"


def _read_columns(stored: Mapping[str, Any]) -> tuple[Column, ...]:
    types = stored.get("columns", {})
    roles: dict[str | None, ColumnRole] = {stored.get("id"): "id", stored.get("label"): "label"}
    columns = []
    for name in stored.get("order", types):
        if name in types:
            day_first = stored.get("day_first", {}).get(name)
            is_kept = name in stored.get("categorical", ())
            columns.append(Column(name, "feature", types[name], day_first, is_kept))
        else:
            columns.append(Column(name, roles.get(name, "ignored")))
    return tuple(columns)


def _derive_label_format(task: str, y: Targets) -> LabelFormat:
    if task == "regression" or y is None:
        return LabelFormat("number")
    labels = np.asarray(y)
    if labels.dtype.kind not in "biuf":
        return LabelFormat("text", tuple(np.unique(labels.astype(str)).tolist()))
    return LabelFormat("number" if (labels % 1).any() else "integer")
