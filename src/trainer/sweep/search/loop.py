"""The loop that asks a search for jobs, launches them, and tells it their results."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol, cast

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from hydra.core.utils import JobReturn, JobStatus
from hydra.plugins.launcher import Launcher
from hydra.types import HydraContext
from omegaconf import DictConfig

from trainer.config.job_config import JobConfig
from trainer.sweep.external import ExternalJobs
from trainer.sweep.job_state import JobState
from trainer.sweep.runner import JobRunner, PruningRule, RemoteTask

if TYPE_CHECKING:
    from hydra_plugins.trainer_plugins import LocalLauncher


@dataclass(frozen=True)
class Proposal:
    """A job to run. `tell` gets its state, or None if it was skipped, and whether it was new."""

    overrides: list[str]
    tell: Callable[[JobState | None, bool], None]
    pruning_rule: PruningRule | None = None


class Search(Protocol):
    """A source of jobs."""

    def ask(self) -> Proposal | None:
        """Return the next job, or None if there is none until another job ends."""


@dataclass(frozen=True)
class SearchContext:
    """What Hydra gives a sweeper."""

    config: DictConfig
    hydra_context: HydraContext
    launcher: Launcher
    task: JobRunner | RemoteTask
    arguments: list[str]

    def parse_overrides(self, lines: Sequence[str]) -> list[Override]:
        """Parse `hydra.sweeper.params`, the command line, then `lines`; the last of a key wins."""
        params = self.config.hydra.sweeper.params or {}
        all_lines = [*(f"{key}={value}" for key, value in params.items()), *self.arguments, *lines]
        parser = OverridesParser.create(self.hydra_context.config_loader)
        overrides = parser.parse_overrides(all_lines)
        return list({override.key_or_group: override for override in overrides}.values())

    def compose_job(self, overrides: Sequence[str]) -> JobConfig:
        """Return the config of the job with these overrides."""
        config = self.hydra_context.config_loader.load_sweep_config(self.config, list(overrides))
        return JobConfig.from_config(config, config.hydra)


@dataclass(frozen=True)
class _PendingJob:
    proposal: Proposal
    config_hash: str
    index: int


def run_search(search: Search, context: SearchContext) -> None:
    """Run jobs until `search` has no more. Local workers never wait for a whole batch."""
    runner = context.task if isinstance(context.task, JobRunner) else None
    batch_size = 1 if runner else context.config.hydra.sweeper.n_jobs
    pending_jobs: list[_PendingJob] = []
    job_count = 0
    try:
        while True:
            batch: list[_PendingJob] = []
            while len(batch) < batch_size and (proposal := search.ask()):
                config_hash = context.compose_job(proposal.overrides).compute_hash()
                batch.append(_PendingJob(proposal, config_hash, job_count))
                job_count += 1
            pending_jobs += batch
            if not pending_jobs:
                return
            if runner is None:
                _launch_externally(batch, context)
            elif batch:
                _launch_locally(batch[0], runner, context.launcher)
            else:
                runner.wait_for_jobs()
            for job in list(pending_jobs):
                if runner is None or not runner.is_running(job.config_hash):
                    pending_jobs.remove(job)
                    _tell_result(job, context)
    finally:
        for job in pending_jobs:  # leave no running trial in a stored study
            _tell_result(job, context)


def _tell_result(job: _PendingJob, context: SearchContext) -> None:
    state = context.task.settings.store.read_state(job.config_hash)
    job.proposal.tell(state, state is not None and state.index == job.index)


def _launch_locally(job: _PendingJob, runner: JobRunner, launcher: Launcher) -> None:
    if job.proposal.pruning_rule:
        runner.pruning_rules[job.config_hash] = job.proposal.pruning_rule
    _raise_errors([cast("LocalLauncher", launcher).submit(job.proposal.overrides, job.index)])
    runner.wait_for_free_worker()


def _launch_externally(batch: list[_PendingJob], context: SearchContext) -> None:
    store = context.task.settings.store
    external_jobs = ExternalJobs(context.config.hydra.launcher, store)
    try:
        overrides = [job.proposal.overrides for job in batch]
        _raise_errors(context.launcher.launch(overrides, batch[0].index))
    except Exception:
        external_jobs.wait_for_jobs()
        states = [store.read_state(job.config_hash) for job in batch]
        if not any(state and state.status == "RUNNING" for state in states):  # no job was killed
            raise


def _raise_errors(job_returns: Sequence[JobReturn]) -> None:
    for job_return in job_returns:
        if job_return.status == JobStatus.FAILED:
            _ = job_return.return_value  # raises the task function's exception
