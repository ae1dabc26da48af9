"""Choosing how a table's rows are divided for validation, so that it resembles the test set."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from data.inference.column_roles import find_identifier_columns, resolve_column
from data.inference.context import ColumnKey, InferenceLog, TableOptions
from data.inference.dependence import (
    Dependence,
    TablePair,
    find_group_column,
    find_time_column,
    read_group_codes,
    read_times,
)
from data.inference.duplicates import find_duplicate_groups
from data.inference.leakage import is_row_counter
from data.inference.shift import describe_shift, find_extrapolated_columns
from data.parsing.raw_table import RawTable
from data.readers.base import FileContent
from data.schema import Column
from data.splits import DataError, Split, Splits, Splitter
from data.splitters import RandomHoldout, TimeFolds, TimeHoldout, get_split_groups


@dataclass(frozen=True)
class SchemeOptions:
    """The arguments of `data.table.table` that affect the validation rows."""

    group_column: ColumnKey | None
    time_column: ColumnKey | None
    val_fraction: float
    seed: int
    table: TableOptions


@dataclass(frozen=True)
class ValidationScheme:
    """The groups of the training rows, and whether their order is that of time."""

    groups: np.ndarray | None = None
    is_time_ordered: bool = False
    group_name: str | None = None
    time_name: str | None = None
    notes: tuple[str, ...] = ()

    def make_holdout(self, val_fraction: float, seed: int, stratify: bool) -> tuple[Splitter, str]:
        """Return the splitter of the hold-out, and its description."""
        if self.is_time_ordered:
            return TimeHoldout(val_fraction), f"the latest by {self.time_name}"
        method = "stratified" if stratify else "random"
        if self.groups is not None:
            method = "whole groups"
        return RandomHoldout(val_fraction, seed, stratify), f"{method}, dataset.seed={seed}"


def apply_validation_scheme(
    splits: Splits, contents: Mapping[str, FileContent], options: SchemeOptions, log: InferenceLog
) -> Splits:
    """Group the training rows, compare them with the test rows, and hold out validation rows."""
    train = splits.train
    if train.row_indices is None:
        train = replace(train, row_indices=np.arange(len(train)))
    scheme = ValidationScheme(train.groups)
    train_table = contents["train"]
    if isinstance(train_table, RawTable):
        test_table = contents.get("test")
        if not isinstance(test_table, RawTable):
            test_table = None
        tables = TablePair(train_table, test_table, splits.schema, options.table.day_first)
        scheme = _infer_scheme(tables, options.group_column, options.time_column)
        if scheme.groups is None:
            train = replace(train, duplicate_groups=_find_table_duplicates(tables, train))
    elif _names_column(options.group_column) or _names_column(options.time_column):
        raise DataError("dataset.group_column and dataset.time_column need a table with columns")
    for note in scheme.notes:
        log.add_note(note)
    splits = replace(splits, train=replace(train, groups=scheme.groups))
    if scheme.is_time_ordered:
        splits = replace(splits, splitter_factory=TimeFolds, is_time_split="val" not in contents)
    if isinstance(train_table, RawTable):
        splits = _drop_group_feature(splits, scheme, train_table, options.table, log)
        splits = _compare_with_test(splits, scheme)
    if "val" in contents:
        return splits
    stratify = splits.task == "classification"
    return _hold_out_rows(
        splits, *scheme.make_holdout(options.val_fraction, options.seed, stratify)
    )


def _drop_group_feature(
    splits: Splits,
    scheme: ValidationScheme,
    table: RawTable,
    options: TableOptions,
    log: InferenceLog,
) -> Splits:
    """A group's name tells a model nothing about the new groups that it is scored on."""
    name = scheme.group_name
    features = splits.schema.feature_columns
    kept = [
        table.names[resolve_column(table, "keep", key)]
        for key in (*options.keep, *options.categorical)
    ]
    if name is None or name not in features or name in kept or len(features) == 1:
        return splits
    is_date = splits.train.X[name].dtype.kind == "M"
    if is_date or (
        splits.test and name in find_extrapolated_columns(splits.train.X, splits.test.X)
    ):
        return splits  # a date or a counter of periods may carry a trend
    log.add_column_note("Left out as the group column (dataset.keep)", [name])
    columns = [
        Column(name, "ignored") if each.name == name else each for each in splits.schema.columns
    ]

    def drop(split: Split) -> Split:
        return replace(split, X=split.X.drop(columns=name))

    return replace(
        splits,
        train=drop(splits.train),
        val=drop(splits.val),
        test=splits.test and drop(splits.test),
        schema=replace(splits.schema, columns=tuple(columns)),
    )


def _compare_with_test(splits: Splits, scheme: ValidationScheme) -> Splits:
    extrapolated = {scheme.time_name} & set(splits.schema.feature_columns)
    warnings = []
    if splits.test is not None:
        if scheme.is_time_ordered:
            extrapolated |= set(find_extrapolated_columns(splits.train.X, splits.test.X))
        ignored = {name for name in (scheme.time_name, scheme.group_name) if name}
        warnings = describe_shift(splits.train.X, splits.test.X, ignored)
    names = tuple(name for name in splits.schema.feature_columns if name in extrapolated)
    return replace(splits, extrapolated_columns=names, warnings=tuple(warnings))


def _infer_scheme(
    tables: TablePair, group_key: ColumnKey | None, time_key: ColumnKey | None
) -> ValidationScheme:
    """Resolve both keys. A column that the user names suppresses inference of the other kind."""
    time = None
    if time_key is not None or not _names_column(group_key):
        time = find_time_column(tables, time_key)
    group = None
    if group_key is not None or time is None:
        group = find_group_column(tables, group_key)

    scheme = ValidationScheme()
    if group is not None:
        name = tables.train.names[group.column]
        note = _describe(f"Rows with the same {name} stay in one split", group, "group_column")
        groups = read_group_codes(tables.train, group.column)
        scheme = ValidationScheme(groups, group_name=name, notes=(note,))
    if time is not None:
        name = tables.train.names[time.column]
        note = _describe(f"Validation is a time split, forward in {name}", time, "time_column")
        times = read_times(tables.train, time.column, tables.day_first)
        if scheme.groups is not None:  # a group moves as a whole, at the time of its last row
            times = pd.Series(times).groupby(scheme.groups).transform("max").to_numpy()
        scheme = replace(
            scheme,
            groups=np.unique(times, return_inverse=True)[1],
            is_time_ordered=True,
            time_name=name,
            notes=(*scheme.notes, note),
        )
    return scheme


def _find_table_duplicates(tables: TablePair, samples: Split) -> np.ndarray:
    """Group duplicate rows by all columns but ids, whichever of them are used as features."""
    train = tables.train
    ids = {train.find_column(tables.schema.id_column), *find_identifier_columns(train)}
    if is_row_counter(train.parse_column(0).values):
        ids.add(0)
    names = [train.names[column] for column in tables.list_candidates() if column not in ids]
    if names == tables.schema.feature_columns:
        return find_duplicate_groups(samples)
    columns = {}
    for name in names:
        column = train.names.index(name)
        numbers, unparsed_rows = train.parse_column(column)
        columns[name] = train.get_categorical(column) if len(unparsed_rows) else numbers
    if not columns:
        return np.arange(len(samples))
    return find_duplicate_groups(Split(pd.DataFrame(columns), samples.y))


def _hold_out_rows(splits: Splits, splitter: Splitter, description: str) -> Splits:
    """Replace the validation set with rows held out from the training set."""
    pool = splits.train
    path = splits.origins["train"][0]
    ((train_indices, val_indices),) = splitter.split(pool.X, pool.y, get_split_groups(pool))
    if not len(val_indices) or not len(train_indices):
        raise DataError(
            f"{path}: has too few rows, groups or distinct times for a hold-out; "
            "add rows or set dataset.val"
        )
    in_val = np.zeros(len(pool), bool)
    in_val[val_indices] = True
    size = f"{len(val_indices)} of {len(pool)} rows"
    return replace(
        splits,
        train=pool.take(train_indices),
        val=pool.take(val_indices),
        val_is_carved=True,
        carving_note=f"Held out {size} to validate ({description}).",
        origins={"train": (path, ~in_val), "val": (path, in_val)},
    )


def _names_column(key: ColumnKey | None) -> bool:
    return key is not None and key is not False


def _describe(decision: str, dependence: Dependence, key: str) -> str:
    reason = f", as {dependence.reason}" if dependence.reason else ""
    return f"{decision}{reason} (dataset.{key})."
