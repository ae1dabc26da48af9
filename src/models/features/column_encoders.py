"""One encoder for each type of column. Each adds its features to a `FeatureSet`."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy import sparse

from models.base import Array
from models.features import dates, targets, text
from models.features.categories import SpellingRule
from models.features.columns import convert_to_days

MAX_CATEGORY_FEATURES = 63  # per column, most frequent first
MIN_HIGH_CARDINALITY = 16  # categories from which a column also gets target means and counts
MIN_ROWS_PER_PERIOD = 10  # for target means of days and hours
PERIODS_PER_DAY = {"day": 1, "hour": 24}
HALF_SECOND_IN_DAYS = 0.5 / 86_400  # keeps rounding error from moving a time to the period before


@dataclass
class FeatureSet:
    """The features of some rows by name, before they are scaled and assembled."""

    numbers: dict[str, Array] = field(default_factory=dict)
    # The index of each row in the list of categories, or -1, and that list.
    categories: dict[str, tuple[Array, list[str]]] = field(default_factory=dict)
    terms: dict[str, sparse.csr_matrix] = field(default_factory=dict)

    def add_matrix(self, name: str, values: Array) -> None:
        """Add a numbered feature for each column of `values`."""
        for number, column in enumerate(values.T, start=1):
            self.numbers[f"{name} {number}"] = column


@dataclass
class ColumnEncoder:
    """The base class of the encoders."""

    name: str

    def add_features(self, frame: pd.DataFrame, features: FeatureSet, y: Array | None) -> None:
        """Encode the column. Given the target matrix `y`, fit to these rows first."""
        raise NotImplementedError


@dataclass
class CategoryEncoder(ColumnEncoder):
    """Codes of the frequent categories, and for many categories their target means and counts."""

    with_codes: bool  # if False, target means replace the codes of three or more categories
    rule: SpellingRule = field(default_factory=SpellingRule)
    categories: list[str] = field(default_factory=list)
    means: Array | None = None
    log_counts: Array | None = None

    def add_features(self, frame: pd.DataFrame, features: FeatureSet, y: Array | None) -> None:
        column = frame[self.name]
        if y is not None:
            self._fit_categories(column)
        codes = self.rule.encode(column, self.categories)
        category_count = len(self.categories)
        if category_count <= 2:
            features.numbers[f"{self.name}={self.categories[-1]}"] = codes == category_count - 1
            return
        if self.with_codes:
            frequent_codes = np.where(codes < MAX_CATEGORY_FEATURES, codes, -1)
            frequent_categories = self.categories[:MAX_CATEGORY_FEATURES]
            features.categories[self.name] = (frequent_codes, frequent_categories)
        if y is not None and (self.log_counts is not None or not self.with_codes):
            self.means, values = targets.fit_category_means(codes, y, category_count)
            if self.log_counts is None:  # few categories leak little; cross-fitting would blur them
                values = self.means[codes]
            features.add_matrix(f"{self.name} target mean", values)
        elif self.means is not None:
            features.add_matrix(f"{self.name} target mean", self.means[codes])
        if self.log_counts is not None:
            features.numbers[f"{self.name} log count"] = self.log_counts[codes]

    def _fit_categories(self, column: pd.Series) -> None:
        self.rule = SpellingRule.from_column(column)
        counts = self.rule.count_categories(column)
        self.categories = list(counts)
        if len(counts) >= MIN_HIGH_CARDINALITY:
            self.log_counts = np.log([*counts.values(), 1])


@dataclass
class DateEncoder(ColumnEncoder):
    """Calendar parts, and the target mean of each day and hour if many rows share one."""

    is_extrapolated: bool
    with_harmonics: bool
    parts: list[str] = field(default_factory=list)
    # By key of PERIODS_PER_DAY: the sorted periods of training, and their target means.
    period_means: dict[str, tuple[Array, Array]] = field(default_factory=dict)

    def add_features(self, frame: pd.DataFrame, features: FeatureSet, y: Array | None) -> None:
        days = convert_to_days(frame[self.name])
        if y is not None:
            self.parts = dates.select_parts(days, self.is_extrapolated)
        for part in self.parts:
            values = dates.compute_part(days, part)
            named = dates.compute_harmonics(values, part) if self.with_harmonics else {part: values}
            features.numbers |= {f"{self.name} {key}": each for key, each in named.items()}
        if self.is_extrapolated:
            return
        for unit, periods_per_day in PERIODS_PER_DAY.items():
            periods = np.floor((days + HALF_SECOND_IN_DAYS) * periods_per_day)
            means = (
                self._get_means(unit, periods) if y is None else self._fit_means(unit, periods, y)
            )
            if means is not None:
                features.add_matrix(f"{self.name} {unit} target mean", means)

    def _fit_means(self, unit: str, periods: Array, y: Array) -> Array | None:
        codes, known_periods = pd.factorize(periods, sort=True)
        is_repeated = len(periods) >= MIN_ROWS_PER_PERIOD * len(known_periods) > 0
        if not is_repeated or (unit == "hour" and "time_of_day" not in self.parts):
            return None
        means, values = targets.fit_category_means(codes, y, len(known_periods))
        self.period_means[unit] = (known_periods, means)
        return values

    def _get_means(self, unit: str, periods: Array) -> Array | None:
        if unit not in self.period_means:
            return None
        known_periods, means = self.period_means[unit]
        return means[pd.Index(known_periods).get_indexer(periods)]


@dataclass
class TextEncoder(ColumnEncoder):
    """The length of a text, and its TF-IDF features or their linear score for each target."""

    with_terms: bool
    tf_idf: text.TfIdf | None = None
    weights: Array | None = None

    def add_features(self, frame: pd.DataFrame, features: FeatureSet, y: Array | None) -> None:
        counts = text.count_terms(frame[self.name])
        if y is not None:
            self.tf_idf = text.TfIdf.from_counts(counts)
        assert self.tf_idf is not None
        features.numbers[f"{self.name} log length"] = np.log1p(np.ravel(counts.sum(axis=1)))
        if not len(self.tf_idf.idf):
            return
        X = self.tf_idf.transform(counts)
        if self.with_terms:
            features.terms[self.name] = X
        elif y is not None:
            self.weights, scores = targets.fit_linear_scores(X, y)
            features.add_matrix(f"{self.name} text score", scores)
        else:
            features.add_matrix(f"{self.name} text score", X @ self.weights)
