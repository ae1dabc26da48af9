"""`time_budget`: when a sweep must stop running jobs for the whole command to end in time."""

from __future__ import annotations

import math
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import psutil

if TYPE_CHECKING:
    from trainer.sweep.job_state import JobState

# Reserved for ranking, plots, the report, MLflow and process exit.
MIN_FINALIZATION_SECONDS = 2.0
# Starting up takes longer for the same reasons: a slow or busy machine, or a large data set.
FINALIZATION_STARTUP_RATIO = 0.6
FINALIZATION_SECONDS_PER_JOB = 0.02
FINALIZATION_BUDGET_FRACTION = 0.03


class TimeBudgetExhausted(BaseException):
    """Ends the sweeper. Hydra would record an `Exception` as a failed job and continue."""


@dataclass(frozen=True)
class TimeBudget:
    """A limit on the command's wall time. It applies only once a job has finished."""

    seconds: float  # infinite without a budget
    started_at: float  # by `time.monotonic`
    startup_seconds: float = 0.0  # for imports and for loading the data

    def end_startup(self) -> TimeBudget:
        """Return this budget, with the time so far as `startup_seconds`."""
        return replace(self, startup_seconds=time.monotonic() - self.started_at)

    @property
    def is_limited(self) -> bool:
        """Whether `time_budget` is set."""
        return math.isfinite(self.seconds)

    def get_remaining_seconds(self, finished_jobs: Sequence[JobState]) -> float:
        """Return the time that is left for jobs."""
        if not finished_jobs or not self.is_limited:
            return math.inf
        elapsed_seconds = time.monotonic() - self.started_at
        return self.seconds - elapsed_seconds - self.estimate_finalization_seconds(finished_jobs)

    def estimate_finalization_seconds(self, finished_jobs: Sequence[JobState]) -> float:
        """Return the time to reserve for `finalize_sweep`."""
        best_job = max(finished_jobs, key=lambda job: job.utility)
        return (
            max(MIN_FINALIZATION_SECONDS, FINALIZATION_STARTUP_RATIO * self.startup_seconds)
            + FINALIZATION_SECONDS_PER_JOB * len(finished_jobs)
            + FINALIZATION_BUDGET_FRACTION * self.seconds
            + best_job.refit_seconds
        )

    def can_finish(self, finished_jobs: Sequence[JobState], model: str | None = None) -> bool:
        """Return whether the fastest finished job of `model`, or else of any model, would fit."""
        remaining_seconds = self.get_remaining_seconds(finished_jobs)
        if math.isinf(remaining_seconds):
            return True
        similar_jobs = [job for job in finished_jobs if job.model == model] or finished_jobs
        return min(job.seconds for job in similar_jobs) < remaining_seconds


def get_command_start_time() -> float:
    """Return the monotonic time of process start on the command line, and else the present."""
    program = Path(sys.argv[0])
    if program.parts[-2:] != ("trainer", "__main__.py") and program.name != "trainer":
        return time.monotonic()
    current_time = time.time()
    if sys.platform == "linux":  # psutil adds a boot time that is rounded to whole seconds
        current_time = psutil.boot_time() + time.clock_gettime(time.CLOCK_BOOTTIME)
    return time.monotonic() - (current_time - psutil.Process().create_time())
