"""The default encoding of a data frame with text, dates and missing values as a numeric matrix."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import pandas as pd

from models.base import Array, Matrix
from models.features import columns
from models.features.categories import SpellingRule
from models.features.matrices import assemble_matrix, should_be_sparse

MAX_CATEGORIES = 1000  # per column; rarer ones are treated as unseen
# A column is free text if its distinct values exceed both this and half its non-missing cells.
FREE_TEXT_VALUE_COUNT = 20


@dataclass
class Encoding:
    """One feature per numeric column, and one 0/1 feature per category of a text column.

    A date becomes a number of days. A missing text cell is the category "", and an unseen
    category gives all zeros.
    """

    fill_values: dict[str, float] = field(default_factory=dict)  # for every numeric column
    categories: dict[str, list[str]] = field(default_factory=dict)  # those that get a feature
    date_columns: list[str] = field(default_factory=list)
    case_sensitive_columns: list[str] = field(default_factory=list)  # such as genotypes
    imputed_columns: list[str] = field(default_factory=list)  # had missing values in training
    truncated_columns: list[str] = field(default_factory=list)  # exceeded MAX_CATEGORIES
    dropped_columns: dict[str, str] = field(default_factory=dict)  # with the reason
    verbatim_values: dict[str, list[str]] = field(default_factory=dict)  # see `SpellingRule`
    is_sparse: bool = False

    @classmethod
    def from_frame(
        cls, frame: pd.DataFrame, categorical_columns: Collection[str], allow_sparse: bool
    ) -> Self:
        """Fit an encoding to the training rows. `categorical_columns` are never free text."""
        frame = columns.stringify_column_names(frame)
        kinds = {name: dtype.kind for name, dtype in frame.dtypes.items()}
        encoding = cls(date_columns=[name for name, kind in kinds.items() if kind == "M"])
        numeric_columns = [name for name, kind in kinds.items() if kind in columns.NUMERIC_KINDS]
        numbers = columns.extract_numbers(frame, numeric_columns, encoding.date_columns)
        for name, values in zip(numeric_columns, numbers.T, strict=True):
            encoding._fit_numeric_column(name, values)
        for name, kind in kinds.items():
            if kind not in columns.NUMERIC_KINDS:
                encoding._fit_text_column(name, frame[name], name in categorical_columns)
        feature_count = len(encoding.get_feature_names())
        if not feature_count:
            names = columns.format_names(list(kinds))
            raise ValueError(
                f"no column ({names}) can be a feature: each is empty or free text. "
                "preprocess=linear encodes free text"
            )
        stored_count = len(encoding.fill_values) + len(encoding.categories)
        if allow_sparse:
            encoding.is_sparse = should_be_sparse(len(frame), feature_count, stored_count)
        return encoding

    def get_feature_names(self) -> list[str]:
        """Return the numeric columns, then `column=category` for each 0/1 feature."""
        names = list(self.fill_values)
        for name, categories in self.categories.items():
            names += [f"{name}={category}" for category in categories]
        return names

    def transform(self, frame: pd.DataFrame) -> Matrix:
        """Encode `frame`, whose columns are matched by name."""
        frame = columns.stringify_column_names(frame)
        columns.require_columns(frame, (*self.fill_values, *self.categories))
        numbers = columns.extract_numbers(frame, list(self.fill_values), self.date_columns)
        is_missing = np.isnan(numbers)
        if is_missing.any():
            numbers = np.where(is_missing, list(self.fill_values.values()), numbers)
        one_hot = [
            (self._encode_column(frame, name), len(categories))
            for name, categories in self.categories.items()
        ]
        return assemble_matrix(numbers, one_hot, self.is_sparse)

    def get_notes(self) -> list[str]:
        """Return one sentence for each kind of treatment, naming the columns."""
        names_by_action = {
            "Read as dates and counted in days": self.date_columns,
            "Filled empty cells with the training median in": self.imputed_columns,
            "Encoded as 0/1 features": list(self.categories),
            f"Kept the {MAX_CATEGORIES} most common categories of": self.truncated_columns,
        }
        for name, reason in self.dropped_columns.items():
            names_by_action.setdefault(f"Left out as {reason}", []).append(name)
        return columns.format_notes(names_by_action)

    def describe_uninformative_columns(self, frame: pd.DataFrame) -> str:
        """Name the columns of `frame` that are all missing or all unseen, or return ""."""
        frame = columns.stringify_column_names(frame)
        names = [name for name in self.fill_values if not frame[name].count()]
        for name, categories in self.categories.items():
            if len(categories) > 1 and np.all(self._encode_column(frame, name) < 0):
                names.append(name)
        return columns.format_uninformative_columns(names)

    def _encode_column(self, frame: pd.DataFrame, name: str) -> Array:
        rule = SpellingRule(name in self.case_sensitive_columns, self.verbatim_values.get(name, ()))
        return rule.encode(frame[name], self.categories[name])

    def _fit_numeric_column(self, name: str, values: Array) -> None:
        present = values[~np.isnan(values)]
        if not len(present):
            self.dropped_columns[name] = "empty"
            return
        # The lower median is a value that occurs, so a 0/1 column stays binary.
        middle = (len(present) - 1) // 2
        self.fill_values[name] = float(np.partition(present, middle)[middle])
        if len(present) < len(values):
            self.imputed_columns.append(name)

    def _fit_text_column(self, name: str, column: pd.Series, is_categorical: bool) -> None:
        if not column.count():
            self.dropped_columns[name] = "empty"
            return
        if not is_categorical and is_mostly_distinct(column):
            self.dropped_columns[name] = "names or free text"
            return
        rule = SpellingRule.from_column(column)
        if rule.case_sensitive:
            self.case_sensitive_columns.append(name)
        if rule.verbatim_values:
            self.verbatim_values[name] = list(rule.verbatim_values)
        categories = list(rule.count_categories(column))
        if len(categories) > MAX_CATEGORIES:
            self.truncated_columns.append(name)
        if len(categories) == 2:
            categories = categories[1:]  # Naive Bayes would count two complementary features twice
        self.categories[name] = sorted(categories[:MAX_CATEGORIES])


def is_mostly_distinct(column: pd.Series) -> bool:
    """Return whether the cells repeat too rarely to be categories."""
    distinct_count = column.nunique()
    is_unique = distinct_count == len(column) > 2
    return is_unique or distinct_count > max(FREE_TEXT_VALUE_COUNT, column.count() / 2)
