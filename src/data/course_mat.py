"""The SVM course files: MAT variables trD, trLb, valD, valLb and tstD, one sample per column."""

from dataclasses import replace
from pathlib import Path

from data.conversion.matrix import convert_to_matrix
from data.parsing.file_options import FileOptions
from data.readers.arrays import ArrayFile
from data.readers.files import locate_file
from data.schema import LabelFormat, MatrixFormat, Schema, SubmissionFormat
from data.splits import DataError, Splits


def q3_1(data_dir: str = ".") -> Splits:
    """Load HOG features of upper bodies (+1) and of background (−1)."""
    schema = Schema(
        labels=LabelFormat("integer", spellings={"1": "+1"}, class_map={1: 1, -1: -1}),
        submission=SubmissionFormat("lines"),
    )
    return _load_splits(locate_file(data_dir, "q3_1_data.mat"), schema)


def ucf101(data_dir: str = ".") -> Splits:
    """Load features of video frames in ten action classes, for the Kaggle competition."""
    schema = Schema(
        labels=LabelFormat("integer", class_map={label: label for label in range(1, 11)}),
        submission=SubmissionFormat("csv", "submission.csv", number_rows=True),
        label_column="Class",
        id_column="Id",
    )
    return _load_splits(locate_file(data_dir, "q3_2_data.mat"), schema)


def _load_splits(path: Path, schema: Schema) -> Splits:
    file = ArrayFile.load(path, FileOptions())
    train, val, test = map(file.find_split, ("train", "val", "test"))
    if train is None or val is None:
        names = file.format_variable_names()
        raise DataError(f"{path}: must hold trD, trLb, valD and valLb, but holds {names}")
    matrix = MatrixFormat(train.X.shape[1], dtype=train.X.dtype.name, label_first=True)
    schema = replace(schema, matrix=matrix)
    train = convert_to_matrix(schema, path, train, "train")
    val = convert_to_matrix(schema, path, val, "val")
    if test is not None:
        test = convert_to_matrix(schema, path, test, "test")
    return Splits("classification", train, val, test, schema)
