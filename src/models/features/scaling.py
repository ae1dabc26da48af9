"""Imputing and scaling a matrix of numbers for models that are sensitive to scale."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import ndtri

from models.base import Array

QUANTILE_COUNT = 33
MAX_QUANTILE_SAMPLES = 20_000
NORMAL_IQR = 1.349  # the interquartile range of the standard normal distribution
MIN_STD_FRACTION = 0.5  # the scale is at least this fraction of the standard deviation
CLIP_LIMIT = 5.0  # scaled values approach this bound smoothly
MAX_SEGMENTS = 8  # per spline; a power of two, so that the knots are among the quantiles
MAX_SPLINE_FEATURES = 400


@dataclass(frozen=True)
class Scaler:
    """Scaled columns, then an indicator for each column with missing values, then any splines."""

    method: str  # "robust", "quantile" or "splines"
    medians: Array
    scales: Array
    quantiles: Array  # columns × QUANTILE_COUNT, of the scaled values
    indicator_columns: Array
    segment_columns: Array  # of each spline feature
    segment_bounds: Array  # spline features × 2

    @classmethod
    def from_numbers(cls, numbers: Array, method: str) -> Self:
        """Fit to the training rows, in which NaN is a missing value."""
        indicator_columns = np.flatnonzero(np.isnan(numbers).any(axis=0))
        stride = 1 + len(numbers) // MAX_QUANTILE_SAMPLES
        sample = np.sort(numbers[::stride].T, axis=1)  # NaN sorts last
        is_present = ~np.isnan(sample)
        last_indices = np.maximum(is_present.sum(axis=1, keepdims=True) - 1, 0)
        indices = (last_indices * np.linspace(0, 1, QUANTILE_COUNT)).astype(np.intp)
        quantiles = np.nan_to_num(np.take_along_axis(sample, indices, axis=1))
        lowest, lower, medians, upper, highest = quantiles[:, :: QUANTILE_COUNT // 4].T

        # The interquartile range of a mostly constant column is 0, or nearly.
        deviations = np.where(is_present, sample - medians[:, None], 0).std(axis=1)
        scales = np.maximum((upper - lower) / NORMAL_IQR, MIN_STD_FRACTION * deviations)
        is_extreme = (sample == lowest[:, None]) | (sample == highest[:, None])
        is_binary = np.all(is_extreme | ~is_present, axis=1)
        scales = np.where(is_binary, highest - lowest, scales)
        scales[scales == 0] = 1
        quantiles = (quantiles - medians[:, None]) / scales[:, None]
        segments = _choose_segments(quantiles if method == "splines" else quantiles[:0])
        return cls(method, medians, scales, quantiles, indicator_columns, *segments)

    def transform(self, numbers: Array) -> Array:
        """Return finite features. A missing value gets the median."""
        is_missing = np.isnan(numbers)
        scaled = (numbers - self.medians) / self.scales
        scaled[is_missing] = 0
        starts, stops = self.segment_bounds.T
        ramps = np.clip((scaled[:, self.segment_columns] - starts) / (stops - starts), 0, 1)
        if self.method == "quantile":
            for values, quantiles in zip(scaled.T, self.quantiles, strict=True):
                values[:] = _compute_normal_scores(values, quantiles)
        else:
            scaled /= np.hypot(1, scaled / CLIP_LIMIT)
        return np.hstack([scaled, is_missing[:, self.indicator_columns], ramps])

    def get_feature_names(self, names: list[str]) -> list[str]:
        """Return the names of the output features, given those of the input columns."""
        indicators = [f"{names[column]} is missing" for column in self.indicator_columns]
        first_indices = np.searchsorted(self.segment_columns, self.segment_columns)
        segments = [
            f"{names[column]} segment {index - first_indices[index] + 1}"
            for index, column in enumerate(self.segment_columns)
        ]
        return [*names, *indicators, *segments]


def _choose_segments(quantiles: Array) -> tuple[Array, Array]:
    """Return the column and bounds of each ramp. Together they span the linear splines."""
    segment_count = MAX_SEGMENTS
    while segment_count > 1 and segment_count * len(quantiles) > MAX_SPLINE_FEATURES:
        segment_count //= 2
    knots = quantiles[:, :: (QUANTILE_COUNT - 1) // segment_count]
    is_segment = np.diff(knots, axis=1) > 0
    is_segment &= is_segment.sum(axis=1, keepdims=True) > 1
    columns, indices = np.nonzero(is_segment)
    return columns, np.column_stack([knots[columns, indices], knots[columns, indices + 1]])


def _compute_normal_scores(values: Array, quantiles: Array) -> Array:
    """Map the quantiles to those of the normal distribution; tied ones get their mean rank."""
    knots, first_indices, counts = np.unique(quantiles, return_index=True, return_counts=True)
    if len(knots) <= 2:
        return np.clip(values, knots[0], knots[-1])
    return np.interp(values, knots, ndtri((first_indices + counts / 2) / len(quantiles)))
