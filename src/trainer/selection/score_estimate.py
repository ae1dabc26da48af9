"""The expected score on new data, corrected for the selection of step and job.

This is the bootstrap bias correction of Tsamardinos, Greasidou and Borboudakis (2018): repeat the
selection on each bootstrap draw, and score the selected model on the samples left out of it.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from models.base import Array
from trainer.evaluation.predictions import BasePredictions
from trainer.evaluation.tasks import AnyScorer
from trainer.selection.bootstrap import MAX_DRAWS, MAX_RESAMPLED, Bootstrap
from trainer.selection.candidates import Candidate, RunPredictions
from trainer.selection.significance import (
    SCORE_TOLERANCE,
    compute_wilson_interval,
    is_binomial,
    make_interval,
)

# A model this many standard errors below the winner wins too few draws to affect the estimate.
MAX_STANDARD_ERRORS = 4
# Steps are thinned to keep samples x steps below this, which bounds the time on large data.
MAX_STEP_VALUES = 200_000
# Likewise the number of steps in total, under a scorer that is not vectorized.
MAX_UNVECTORIZED_STEPS = 8


@dataclass(frozen=True)
class ScoreEstimate:
    """The corrected score and its 95% interval."""

    score: float
    low: float
    high: float


def estimate_score(
    candidates: Sequence[Candidate], scorer: AnyScorer, max_draws: int = MAX_DRAWS
) -> ScoreEstimate:
    """Estimate the score on new data of the first of `candidates`, which is the best."""
    winner = candidates[0]
    sign = scorer.sign
    steps_by_run = _list_competitive_steps(candidates, scorer, max_draws)
    step_count = sum(len(steps) for runs in steps_by_run for steps in runs)
    bootstrap = Bootstrap(winner.runs[0].best, scorer, step_count, max_draws)
    all_steps = [step for runs in steps_by_run for steps in runs for step in steps]
    in_bag = np.nan_to_num(sign * bootstrap.score(all_steps), nan=-np.inf, neginf=-np.inf)
    out_of_bag = bootstrap.score(all_steps, out_of_bag=True)

    # Select the step of each run, average over seeds, then select the candidate.
    draws = np.arange(bootstrap.draw_count)
    chosen_steps = []
    best_steps = []
    start = 0
    for runs in steps_by_run:
        starts = start + np.cumsum([0, *map(len, runs)])
        chosen_steps.append(
            [begin + in_bag[begin:end].argmax(axis=0) for begin, end in pairwise(starts)]
        )
        best_steps.append(starts[:-1])
        start = starts[-1]
    utilities = np.array([in_bag[steps, draws].mean(axis=0) for steps in chosen_steps])
    scores = np.array([out_of_bag[steps, draws].mean(axis=0) for steps in chosen_steps])
    selected_scores = scores[utilities.argmax(axis=0), draws]
    winner_scores = out_of_bag[best_steps[0]].mean(axis=0)
    return _subtract_optimism(winner, scorer, winner_scores, selected_scores)


def _subtract_optimism(
    winner: Candidate, scorer: AnyScorer, winner_scores: Array, selected_scores: Array
) -> ScoreEstimate:
    """Compare on the same left-out samples, so that a metric's small-sample bias cancels."""
    is_defined = np.isfinite(winner_scores) & np.isfinite(selected_scores)
    if not is_defined.any():
        return ScoreEstimate(winner.score, winner.score, winner.score)
    sign = scorer.sign
    differences = winner_scores[is_defined] - selected_scores[is_defined]
    score = winner.score - sign * max(0.0, sign * float(differences.mean()))
    interval = make_interval(score, selected_scores, winner.seed_variance)
    if not is_binomial(winner, scorer):
        return ScoreEstimate(score, interval.low, interval.high)
    # Near an accuracy of 1, the bootstrap sees too few errors to vary.
    wilson = compute_wilson_interval(score, len(winner.runs[0].best))
    return ScoreEstimate(
        score, max(0.0, min(interval.low, wilson.low)), min(1.0, max(interval.high, wilson.high))
    )


def _list_competitive_steps(
    candidates: Sequence[Candidate], scorer: AnyScorer, max_draws: int
) -> list[list[list[BasePredictions]]]:
    """Return the steps, best first, of each run of each candidate that could win a draw."""
    winner = candidates[0]
    reference = winner.runs[0].best
    draws = Bootstrap(reference, scorer, MAX_STEP_VALUES, max_draws).score([reference])
    draws = draws[np.isfinite(draws)]
    margin = MAX_STANDARD_ERRORS * float(draws.std()) if len(draws) else math.inf
    margin = max(margin, SCORE_TOLERANCE)
    competitive = [each for each in candidates if abs(each.score - winner.score) <= margin]
    step_budget = MAX_STEP_VALUES // min(len(reference), MAX_RESAMPLED)
    if not scorer.is_vectorized:
        step_budget = min(step_budget, MAX_UNVECTORIZED_STEPS)
    steps_per_run = step_budget // sum(len(each.runs) for each in competitive)

    def list_steps(run: RunPredictions) -> list[BasePredictions]:
        if not steps_per_run:
            return [run.best]
        steps = [step for step in run.other_steps if abs(scorer.score(step) - run.score) <= margin]
        return [run.best, *steps[:: max(1, math.ceil(len(steps) / steps_per_run))]]

    return [[list_steps(run) for run in each.runs] for each in competitive]
