"""The arithmetic of `time_budget`, on a fixed clock."""

import math

import pytest

from trainer.sweep.job_state import JobState
from trainer.sweep.time_budget import TimeBudget


@pytest.fixture
def budget(monkeypatch):
    """A budget of 100 s, of which 80 s have passed."""
    monkeypatch.setattr("time.monotonic", lambda: 80.0)
    return TimeBudget(100, started_at=0)


def make_job(model, seconds, **fields):
    return JobState(0, model, model, model, "host", 1, "FINISHED", seconds=seconds, **fields)


def test_time_budget_is_unlimited_until_a_job_has_finished(budget):
    assert budget.get_remaining_seconds([]) == math.inf
    assert budget.can_finish([], "svm")


def test_time_budget_reserves_refit_of_best_job(budget):
    jobs = [
        make_job("svm", 1, utility=0.9, refit_seconds=4),
        make_job("ridge", 1, utility=0.5, refit_seconds=9),
    ]
    assert budget.get_remaining_seconds(jobs) == pytest.approx(20 - 2 - 2 * 0.02 - 3 - 4)


def test_time_budget_reserves_more_after_a_slow_startup(budget):
    jobs = [make_job("svm", 1)]
    slow_budget = TimeBudget(100, started_at=70).end_startup()
    assert slow_budget.startup_seconds == 10
    assert budget.estimate_finalization_seconds(jobs) == pytest.approx(2 + 0.02 + 3)
    assert slow_budget.estimate_finalization_seconds(jobs) == pytest.approx(6 + 0.02 + 3)


def test_time_budget_skips_only_models_that_cannot_finish(budget):
    jobs = [make_job("svm", 30), make_job("ridge", 1)]
    fits = [budget.can_finish(jobs, model) for model in ("svm", "ridge", "untried")]
    assert fits == [False, True, True]
