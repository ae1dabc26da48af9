"""Intervals, ties and the score estimate, on simulations with known answers."""

import numpy as np
import pytest
from scipy.stats import binomtest

from trainer.evaluation.predictions import Predictions
from trainer.evaluation.step_samples import MAX_SAMPLED_STEPS, StepSampler, read_step_samples
from trainer.evaluation.tasks import get_task
from trainer.selection.candidates import Candidate, RunPredictions
from trainer.selection.score_estimate import estimate_score
from trainer.selection.significance import (
    compare_candidates,
    compute_mcnemar_p_value,
    compute_wilson_interval,
)

ACCURACY = get_task("classification").scorers["accuracy"]
RMSE = get_task("regression").scorers["rmse"]


def make_step(is_correct, groups=None):
    y_true = np.arange(len(is_correct)) % 2
    y_pred = np.where(is_correct, y_true, 1 - y_true)
    return Predictions(y_true, y_pred, groups=groups, classes=np.arange(2))


def make_run(steps, scorer=ACCURACY):
    best = max(steps, key=scorer.score)
    return RunPredictions(scorer.score(best), best, steps if len(steps) > 1 else ())


def rank(runs_by_candidate):
    return sorted(map(Candidate, runs_by_candidate), key=lambda candidate: -candidate.score)


@pytest.mark.parametrize(("correct", "total"), [(0, 10), (7, 10), (10, 10), (1596, 1629)])
def test_wilson_interval_and_mcnemar_test_match_scipy(correct, total):
    reference = binomtest(correct, total)
    interval = compute_wilson_interval(correct / total, total)
    assert (interval.low, interval.high) == pytest.approx(reference.proportion_ci(method="wilson"))
    assert compute_mcnemar_p_value(correct, total - correct) == pytest.approx(reference.pvalue)


def test_estimate_score_averages_and_covers_chance_on_random_labels():
    rng = np.random.default_rng(0)
    winning_scores = []
    estimates = []
    for _ in range(80):
        is_correct = rng.random((4, 8, 100)) < 0.5  # jobs, steps, samples
        candidates = rank([[make_run([make_step(step) for step in job])] for job in is_correct])
        winning_scores.append(candidates[0].score)
        estimates.append(estimate_score(candidates, ACCURACY))
    assert np.mean(winning_scores) > 0.59
    assert np.mean([estimate.score for estimate in estimates]) == pytest.approx(0.5, abs=0.015)
    assert np.mean([estimate.low <= 0.5 <= estimate.high for estimate in estimates]) >= 0.9


def test_estimate_score_keeps_the_score_of_a_clear_winner():
    rng = np.random.default_rng(0)
    candidates = rank([[make_run([make_step(rng.random(400) < level)])] for level in (0.9, 0.6)])
    estimate = estimate_score(candidates, ACCURACY)
    assert estimate.low < estimate.score == pytest.approx(candidates[0].score)


def test_compare_candidates_rarely_calls_an_equal_model_worse():
    rng = np.random.default_rng(0)
    has_false_finding = []
    for _ in range(200):
        candidates = rank([[make_run([make_step(row)])] for row in rng.random((12, 200)) < 0.7])
        comparisons = compare_candidates(candidates, ACCURACY)
        has_false_finding.append(not all(comparison.is_tied for comparison in comparisons))
    assert np.mean(has_false_finding) <= 0.05


def test_compare_candidates_allows_for_variation_between_seeds():
    """Each seed draws its own accuracy, which 1,000 shared samples measure almost exactly."""
    rng = np.random.default_rng(0)
    difficulty = rng.random(1000)

    def make_seeds(mean):
        return [make_run([make_step(difficulty < level)]) for level in rng.normal(mean, 0.05, 5)]

    ties = []
    for _ in range(10):
        candidates = rank([make_seeds(0.8) for _ in range(6)] + [make_seeds(0.3)])
        ties.append([comparison.is_tied for comparison in compare_candidates(candidates, ACCURACY)])
    assert np.mean(np.array(ties)[:, 1:6]) >= 0.95
    assert not np.array(ties)[:, 6].any()


def test_interval_covers_the_true_accuracy_only_if_groups_are_resampled():
    rng = np.random.default_rng(0)
    groups = np.arange(40).repeat(10)
    coverage = {}
    for name, given_groups in {"groups": groups, "rows": None}.items():
        is_covered = []
        for _ in range(60):
            step = make_step((rng.random(40) < 0.6)[groups], given_groups)
            (comparison,) = compare_candidates([Candidate([make_run([step])])], ACCURACY)
            is_covered.append(comparison.interval.low <= 0.6 <= comparison.interval.high)
        coverage[name] = np.mean(is_covered)
    assert coverage["groups"] >= 0.88
    assert coverage["rows"] < 0.7


@pytest.mark.parametrize("sample_count", [2000, 100_000])
def test_interval_of_rmse_has_the_asymptotic_width(sample_count):
    """The RMSE of standard normal errors has the standard error 1 / sqrt(2n)."""
    errors = np.random.default_rng(0).normal(size=(sample_count, 1))
    run = make_run([Predictions(np.zeros_like(errors), errors)], RMSE)
    interval = compare_candidates([Candidate([run])], RMSE)[0].interval
    expected_width = 2 * 1.96 / np.sqrt(2 * sample_count)
    assert interval.high - interval.low == pytest.approx(expected_width, rel=0.12)


def test_step_sampler_keeps_evenly_spaced_steps_within_its_limit():
    sampler = StepSampler(RMSE)
    steps = [Predictions(np.zeros((3, 1)), np.full((3, 1), number)) for number in range(1, 501)]
    for step in steps:
        sampler.add(step)
    numbers = [RMSE.score(step) for step in read_step_samples(steps[0], sampler.to_arrays())]
    assert numbers == list(range(8, 501, 8))
    assert len(numbers) <= MAX_SAMPLED_STEPS
