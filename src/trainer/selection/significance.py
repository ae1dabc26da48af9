"""Confidence intervals, and paired tests against the best candidate."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import betainc, ndtri, stdtr

from models.base import Array
from trainer.evaluation.metrics.labels import compute_accuracy
from trainer.evaluation.predictions import Predictions
from trainer.evaluation.tasks import AnyScorer
from trainer.selection.bootstrap import Bootstrap
from trainer.selection.candidates import Candidate

SIGNIFICANCE_LEVEL = 0.05
QUANTILES = (SIGNIFICANCE_LEVEL / 2, 1 - SIGNIFICANCE_LEVEL / 2)
Z_SCORE = float(ndtri(QUANTILES[1]))
SCORE_TOLERANCE = 1e-12


@dataclass(frozen=True)
class ConfidenceInterval:
    """A 95% interval."""

    low: float
    high: float


@dataclass(frozen=True)
class Comparison:
    """A candidate's interval, and the adjusted p-value of its difference from the best."""

    interval: ConfidenceInterval
    p_value: float

    @property
    def is_tied(self) -> bool:
        """Whether the difference from the best candidate is not significant."""
        return self.p_value >= SIGNIFICANCE_LEVEL


def compare_candidates(candidates: Sequence[Candidate], scorer: AnyScorer) -> list[Comparison]:
    """Compare each candidate with the first. All were scored on the same samples.

    The first is the best after the fact, so any pair could have been tested: p-values have
    Bonferroni's correction for the number of pairs.
    """
    is_single_seed = all(len(candidate.runs) == 1 for candidate in candidates)
    if is_single_seed and is_binomial(candidates[0], scorer):
        comparisons = _compare_accuracies(candidates)
    else:
        comparisons = _compare_by_bootstrap(candidates, scorer)
    pair_count = max(1, math.comb(len(candidates), 2))
    return [Comparison(each.interval, min(1.0, each.p_value * pair_count)) for each in comparisons]


def is_binomial(candidate: Candidate, scorer: AnyScorer) -> bool:
    """Return whether the score is a share of independent samples, which has exact methods."""
    is_accuracy = scorer.score_func is compute_accuracy
    return is_accuracy and candidate.runs[0].best.get_groups() is None


def compute_wilson_interval(accuracy: float, sample_count: int) -> ConfidenceInterval:
    """Return Wilson's score interval."""
    center = accuracy + Z_SCORE**2 / (2 * sample_count)
    variance = max(0, accuracy * (1 - accuracy)) / sample_count
    half_width = Z_SCORE * math.sqrt(variance + Z_SCORE**2 / (4 * sample_count**2))
    scale = 1 + Z_SCORE**2 / sample_count
    return ConfidenceInterval(
        max(0.0, (center - half_width) / scale), min(1.0, (center + half_width) / scale)
    )


def compute_mcnemar_p_value(win_count: int, loss_count: int) -> float:
    """Return the exact two-sided p-value, from the samples that only one model gets right."""
    fewer, more = sorted((win_count, loss_count))
    if more == 0:
        return 1.0
    return min(1.0, 2 * float(betainc(more, fewer + 1, 0.5)))


def _compare_accuracies(candidates: Sequence[Candidate]) -> list[Comparison]:
    def mark_correct(candidate: Candidate) -> Array:
        predictions = candidate.runs[0].best
        assert isinstance(predictions, Predictions)
        return predictions.y_true == predictions.y_pred

    is_best_correct = mark_correct(candidates[0])
    comparisons = []
    for candidate in candidates:
        is_correct = mark_correct(candidate)
        win_count = int(np.sum(is_best_correct & ~is_correct))
        loss_count = int(np.sum(~is_best_correct & is_correct))
        interval = compute_wilson_interval(candidate.score, len(is_correct))
        comparisons.append(Comparison(interval, compute_mcnemar_p_value(win_count, loss_count)))
    return comparisons


def _compare_by_bootstrap(candidates: Sequence[Candidate], scorer: AnyScorer) -> list[Comparison]:
    predictions = [run.best for candidate in candidates for run in candidate.runs]
    bootstrap = Bootstrap(predictions[0], scorer, len(predictions))
    run_ends = np.cumsum([len(candidate.runs) for candidate in candidates])
    draws = [runs.mean(axis=0) for runs in np.split(bootstrap.score(predictions), run_ends[:-1])]
    comparisons = []
    for candidate, own_draws in zip(candidates, draws, strict=True):
        variances = [(_compute_variance(draws[0] - own_draws), bootstrap.unit_count - 1)]
        variances += [
            (each.seed_variance, len(each.runs) - 1) for each in (candidates[0], candidate)
        ]
        p_value = _compute_welch_p_value(candidates[0].score - candidate.score, variances)
        interval = make_interval(candidate.score, own_draws, candidate.seed_variance)
        comparisons.append(Comparison(interval, p_value))
    return comparisons


def make_interval(score: float, draws: Array, seed_variance: float) -> ConfidenceInterval:
    """Return the percentile interval of `draws`, widened for the variance between seeds."""
    draws = draws[np.isfinite(draws)]
    if not len(draws):
        return ConfidenceInterval(score, score)
    low, high = np.quantile(draws, QUANTILES)
    seed_half_width = Z_SCORE * math.sqrt(seed_variance)
    return ConfidenceInterval(
        score - math.hypot(max(0, score - low), seed_half_width),
        score + math.hypot(max(0, high - score), seed_half_width),
    )


def _compute_variance(draws: Array) -> float:
    draws = draws[np.isfinite(draws)]
    return float(draws.var()) if len(draws) > 1 else math.inf


def _compute_welch_p_value(difference: float, variances: list[tuple[float, int]]) -> float:
    """Return the two-sided p-value, given independent variances with their degrees of freedom."""
    total = sum(variance for variance, _ in variances)
    if abs(difference) <= SCORE_TOLERANCE or total == math.inf or variances[0][1] == 0:
        return 1.0
    if total == 0:
        return 0.0
    degrees = 1 / sum((variance / total) ** 2 / count for variance, count in variances if variance)
    return float(2 * stdtr(degrees, -abs(difference) / math.sqrt(total)))
