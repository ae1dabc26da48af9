"""The user's own table, from files of any supported format."""

from collections.abc import Sequence
from dataclasses import replace
from numbers import Real
from pathlib import Path

import numpy as np
import pandas as pd

from data.conversion.frame import convert_to_frame
from data.conversion.matrix import convert_to_matrix
from data.inference.context import ColumnKey, InferenceLog, TableOptions
from data.inference.duplicates import count_shared_rows
from data.inference.positive_class import set_positive_class
from data.inference.sample_submission import apply_sample_submission, find_sample_id
from data.inference.schemas import infer_matrix_schema, infer_table_schema
from data.inference.split_files import read_sample_submission, read_split_files
from data.inference.validation_scheme import SchemeOptions, apply_validation_scheme
from data.names import format_names
from data.parsing.file_options import FileOptions
from data.parsing.raw_table import RawTable
from data.readers.base import FileContent, ReadOptions
from data.readers.delimited.dialect import DELIMITERS
from data.readers.files import locate_file, resolve_file_options
from data.schema import Schema, SubmissionFormat
from data.splits import DataError, Split, Splits

TASKS = ("classification", "regression")


def table(
    train: str | None = None,
    val: str | None = None,
    test: str | None = None,
    label: ColumnKey | None = None,
    id: ColumnKey | bool | None = None,
    task: str | None = None,
    val_fraction: float = 0.2,
    seed: int = 0,
    drop: ColumnKey | Sequence[ColumnKey] | None = (),
    categorical: ColumnKey | Sequence[ColumnKey] | None = (),
    keep: ColumnKey | Sequence[ColumnKey] | None = (),
    header: bool | None = None,
    day_first: bool | None = None,
    decimal_comma: bool | None = None,
    verbatim: bool = False,
    data_dir: str = ".",
    pos_label: str | int | None = None,
    sample_submission: str | None = None,
    group_column: ColumnKey | None = None,
    time_column: ColumnKey | None = None,
    encoding: str = FileOptions.encoding,
    delimiter: str | None = None,
    skip_rows: int | None = None,
    sheet_name: str | int | None = None,
    zero_based: bool | None = None,
    max_megabytes: float = FileOptions.max_megabytes,
    max_columns: int = FileOptions.max_columns,
    max_cell_length: int = FileOptions.max_cell_length,
) -> Splits:
    """Load a data set from table files. A setting that is None is inferred.

    Parameters
    ----------
    train, val, test : str or None
        File names, relative to `data_dir`. Only `train` is required.
    label : str, int or None
        The name or position of the label column.
    id : str, int, False or None
        The name or position of the id column, or False for none.
    task : {"classification", "regression"} or None
        The learning problem.
    val_fraction : float, default=0.2
        The fraction of the training rows to hold out if there is no `val`.
    seed : int, default=0
        The seed of that hold-out.
    drop, categorical, keep : column or list of columns
        Columns to exclude; to treat as text even if numeric; to use even if they look like ids
        or copies of the label.
    header : bool or None
        Whether text files start with column names.
    day_first : bool or None
        Whether 01/02/2024 is in February, if no other date in its column determines it.
    decimal_comma : bool or None
        Whether 1,234 is a decimal, if no other number in its file determines it.
    verbatim : bool, default=False
        Whether to write ids and labels unchanged even if a spreadsheet would run them.
    data_dir : str, default="."
        The directory of relative file names.
    pos_label : str, int or None
        The positive class of binary metrics.
    sample_submission : str or None
        A file that fixes the columns, the row order and the ids of submission.csv.
    group_column, time_column : str, int, False or None
        The column whose values stay within one split; the column that orders the rows, so that
        validation rows follow training rows. False disables inference.
    encoding : str, default="utf-8"
        The encoding of text files.
    delimiter : str or None
        The character between cells, or "tab", or "space" for runs of whitespace.
    skip_rows : int or None
        The number of lines above the header, or above the first sample if there is none.
    sheet_name : str, int or None
        The name or position of the sheet of a workbook. None selects the first visible one.
    zero_based : bool or None
        Whether the indices of LIBSVM files start at 0.
    max_megabytes, max_columns, max_cell_length : int
        The limits on a file's expanded size, on its columns, and on the characters of a cell.

    Returns
    -------
    splits : Splits
        The samples and their schema, with a note for each inferred setting.

    Raises
    ------
    DataError
        If an argument or a file is invalid.
    """
    _check_arguments(train, task, val_fraction, seed)
    _check_flags(
        header=header,
        day_first=day_first,
        decimal_comma=decimal_comma,
        verbatim=verbatim,
        zero_based=zero_based,
    )
    file_options = FileOptions(
        encoding=encoding,
        delimiter=delimiter,
        skip_rows=skip_rows,
        sheet_name=sheet_name,
        zero_based=zero_based,
        max_megabytes=max_megabytes,
        max_columns=max_columns,
        max_cell_length=max_cell_length,
    )
    file_options = resolve_file_options(file_options)
    options = TableOptions(
        label,
        id,
        task,
        _to_list(drop),
        _to_list(categorical),
        _to_list(keep),
        day_first,
        file_options,
    )
    separators = {}
    if decimal_comma is not None:
        separators = dict.fromkeys(
            file_options.delimiter or DELIMITERS, "," if decimal_comma else "."
        )
    read_options = ReadOptions(
        "train", label, id, header, decimal_separators=separators, file=file_options
    )
    file_names = {"train": train, "val": val, "test": test}
    paths = {
        key: locate_file(data_dir, name) for key, name in file_names.items() if name is not None
    }

    log = InferenceLog()
    contents, read_options = read_split_files(paths, read_options, log)
    sample = None
    if sample_submission is not None:
        sample = read_sample_submission(locate_file(data_dir, sample_submission), read_options)
        sample_id = find_sample_id(
            sample, *map(_list_names, (contents["train"], contents.get("test")))
        )
        if id is None and sample_id in _list_names(contents.get("test")):
            options = replace(options, id=sample_id)
    schema, samples = _convert_contents(paths, contents, options, log)
    if isinstance(contents["train"], RawTable) and samples["train"].row_indices is not None:
        contents["train"] = contents["train"].take_rows(samples["train"].row_indices)
    schema = replace(
        schema,
        submission=SubmissionFormat(verbatim=bool(verbatim)),
        decimal_separators=read_options.decimal_separators,
        # Without a header, nothing would show that lines skipped in new input were samples.
        file_options=file_options if schema.has_header else replace(file_options, skip_rows=None),
    )
    splits = Splits(
        task="regression" if schema.labels.type == "number" else "classification",
        train=samples["train"],
        val=samples.get("val", samples["train"]),
        test=samples.get("test"),
        schema=schema,
        # An array file may hold the validation samples too.
        origins={"train": (paths["train"], None), "val": (paths.get("val", paths["train"]), None)},
        task_note=" ".join(log.task_notes),
    )
    splits = set_positive_class(splits, pos_label, log)
    scheme_options = SchemeOptions(group_column, time_column, val_fraction, seed, options)
    splits = apply_validation_scheme(splits, contents, scheme_options, log)
    if sample is not None:
        splits = apply_sample_submission(splits, sample, sample_id)
    _add_validation_notes(splits, log)
    return replace(splits, notes=tuple(log.notes))


def _check_arguments(train: object, task: object, val_fraction: object, seed: object) -> None:
    if train is None:
        raise DataError("dataset=table needs a file to train on: add dataset.train=train.csv")
    if task not in (None, *TASKS):
        raise DataError(f"dataset.task must be {' or '.join(TASKS)}, not {task!r}")
    if not (isinstance(val_fraction, Real) and 0 < float(val_fraction) < 1):
        raise DataError(f"dataset.val_fraction must be between 0 and 1, not {val_fraction!r}")
    if not (type(seed) is int and 0 <= seed < 2**32):
        raise DataError(f"dataset.seed must be an integer from 0 to 2³² − 1, not {seed!r}")


def _check_flags(**flags: object) -> None:
    for key, value in flags.items():
        if not isinstance(value, bool | None):
            raise DataError(f"dataset.{key} must be true or false, not {value!r}")


def _to_list(keys: ColumnKey | Sequence[ColumnKey] | None) -> list[ColumnKey]:
    if isinstance(keys, str | int | float):
        return [keys]
    return list(keys or ())


def _list_names(content: FileContent | None) -> list[str]:
    return content.names if isinstance(content, RawTable) else []


def _convert_contents(
    paths: dict[str, Path],
    contents: dict[str, FileContent],
    options: TableOptions,
    log: InferenceLog,
) -> tuple[Schema, dict[str, Split]]:
    """Infer the schema from the training content, and convert every split to it."""
    others = {name: _drop_nan_labels(name, content) for name, content in contents.items()}
    train = others.pop("train")
    if isinstance(train, RawTable):
        test = others.get("test")
        test_table = test if isinstance(test, RawTable) else None
        schema, train_samples = infer_table_schema(train, test_table, options, log)
    else:
        schema, train_samples = infer_matrix_schema(
            paths["train"], train, list(others.values()), options, log
        )
    convert = convert_to_frame if schema.reader == "frame" else convert_to_matrix
    samples = {"train": train_samples}
    for split_name, content in others.items():
        path = paths.get(split_name, paths["train"])
        samples[split_name] = convert(schema, path, content, split_name)
    for split_name, path in paths.items():
        unlabeled_count = len(contents[split_name]) - len(samples[split_name])
        if unlabeled_count > 0:
            log.add_note(_describe_unlabeled_rows(path, unlabeled_count, schema))
        skipped_count = samples[split_name].skipped_row_count
        if skipped_count:
            log.add_note(f"{path.name}: skipped rows with only empty cells ({skipped_count}).")
    return schema, samples


def _drop_nan_labels(split_name: str, content: FileContent) -> FileContent:
    """Drop the training or validation samples of a matrix whose label is NaN."""
    if split_name == "test" or isinstance(content, RawTable) or content.y is None:
        return content
    rows = np.flatnonzero(pd.notna(content.y))
    if len(rows) in (0, len(content)):
        return content
    return replace(content.take(rows), row_indices=rows)


def _describe_unlabeled_rows(path: Path, row_count: int, schema: Schema) -> str:
    note = f"{path.name}: left out rows without a label ({row_count})"
    if schema.labels.type == "text":
        return f"{note}; if NA or ? is a class, name the label in dataset.keep."
    return f"{note}."


def _add_validation_notes(splits: Splits, log: InferenceLog) -> None:
    """Note validation rows that duplicate training rows, and classes absent from training."""
    shared_count = 0 if splits.val_is_carved else count_shared_rows(splits.train, splits.val)
    if shared_count:
        log.add_note(
            f"{shared_count} validation rows are training rows too, so scores are optimistic."
        )
    if splits.task == "classification":
        unseen_classes = np.setdiff1d(splits.val.y, splits.train.y).tolist()
        if unseen_classes:
            log.add_note(f"Training has no sample of the classes {format_names(unseen_classes)}.")
