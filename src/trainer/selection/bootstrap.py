"""Bootstrap draws of validation samples, shared by all runs that are compared."""

import math
from collections.abc import Sequence

import numpy as np

from models._numeric.threads import map_chunks
from models.base import Array
from trainer.evaluation.predictions import BasePredictions, Predictions
from trainer.evaluation.tasks import AnyScorer

MAX_DRAWS = 1000
MIN_DRAWS = 200
# The draw count is reduced, down to MIN_DRAWS, to keep draws x samples x candidates below this.
MAX_WEIGHTED_VALUES = 40_000_000
# A scorer that is not vectorized takes about a millisecond per draw, so it gets fewer draws.
MAX_UNVECTORIZED_CALLS = 400
MIN_UNVECTORIZED_DRAWS = 100
# Of more samples a subset is resampled, and deviations are scaled by the root of its share.
MAX_RESAMPLED = 20_000
MIN_SUBSET_COUNT = 200  # of groups, and of samples of the rarest class, in that subset
WEIGHTS_PER_BLOCK = 200_000  # fits the CPU cache


class Bootstrap:
    """Resamples groups where the predictions have them, and otherwise samples."""

    def __init__(
        self,
        reference: BasePredictions,
        scorer: AnyScorer,
        candidate_count: int,
        max_draws: int = MAX_DRAWS,
    ) -> None:
        self._scorer = scorer
        groups = reference.get_groups()
        if groups is None:
            groups = np.arange(len(reference))
        units = np.unique(groups, return_inverse=True)[1]
        self.unit_count = int(units.max()) + 1
        self._subset = _choose_subset(reference, units)
        if self._subset is not None:
            units = np.unique(units[self._subset], return_inverse=True)[1]
        self._units = units
        self._scale = math.sqrt((units.max() + 1) / self.unit_count)
        affordable_draws = MAX_WEIGHTED_VALUES // (len(units) * candidate_count)
        draw_count = max(MIN_DRAWS, affordable_draws)
        if not scorer.is_vectorized:
            draw_count = max(MIN_UNVECTORIZED_DRAWS, MAX_UNVECTORIZED_CALLS // candidate_count)
        self.draw_count = min(max_draws, draw_count)

    def score(self, candidates: Sequence[BasePredictions], out_of_bag: bool = False) -> Array:
        """Return (candidates, draws) scores on the drawn samples, or on those left out.

        A score is NaN where the metric is undefined for the draw.
        """
        resampled = [self._take_subset(candidate) for candidate in candidates]

        def score_block(start: int, stop: int) -> Array:
            counts = self._draw_counts(start, stop)
            weights = (counts == 0).astype(float) if out_of_bag else counts
            with np.errstate(invalid="ignore", divide="ignore"):
                block = np.array([self._scorer.score_func(each, weights) for each in resampled])
            block[:, ~weights.any(axis=1)] = np.nan
            return block

        block_size = math.ceil(WEIGHTS_PER_BLOCK / len(self._units))
        work = math.inf if self._scorer.is_vectorized else 0  # a user's may not be thread-safe
        blocks = map_chunks(score_block, self.draw_count, work=work, size=block_size, blas=True)
        scores = np.hstack(blocks)
        if self._subset is None:
            return scores
        subset_scores = np.array([[self._scorer.score(each)] for each in resampled])
        full_scores = np.array([[self._scorer.score(each)] for each in candidates])
        return full_scores + self._scale * (scores - subset_scores)

    def _take_subset(self, predictions: BasePredictions) -> BasePredictions:
        if self._subset is None:
            return predictions
        assert isinstance(predictions, Predictions)
        return predictions.take(self._subset)

    def _draw_counts(self, start: int, stop: int) -> Array:
        """Return how often each sample is in the draws `start` to `stop`. Calls are repeatable."""
        unit_count = int(self._units.max()) + 1
        drawn = np.random.default_rng(start).integers(unit_count, size=(stop - start, unit_count))
        drawn += unit_count * np.arange(stop - start)[:, None]
        counts = np.bincount(drawn.ravel(), minlength=drawn.size).reshape(drawn.shape)
        return counts.astype(float).take(self._units, axis=1)


def _choose_subset(reference: BasePredictions, units: Array) -> Array | None:
    """Return the samples of a random share of the units, or None to resample all of them."""
    if not isinstance(reference, Predictions):
        return None
    share = MAX_RESAMPLED / len(units)
    share = max(share, MIN_SUBSET_COUNT / (units.max() + 1))
    if reference.classes is not None:
        class_sizes = np.unique(reference.y_true, return_counts=True)[1]
        share = max(share, MIN_SUBSET_COUNT / class_sizes.min())
    if share >= 1:
        return None
    is_chosen = np.random.default_rng(0).random(units.max() + 1) < share
    return np.flatnonzero(is_chosen[units])
