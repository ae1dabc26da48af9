"""Trainer's Hydra plug-ins, which Hydra accepts only from this namespace package.

Every Hydra application imports this module at start-up, so it must not import trainer at the top.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, cast

from hydra.core.plugins import Plugins
from hydra.core.utils import JobReturn, JobStatus, run_job
from hydra.plugins.launcher import Launcher
from hydra.plugins.sweeper import Sweeper
from hydra.types import HydraContext, TaskFunction
from hydra.utils import get_class
from omegaconf import DictConfig, open_dict

if TYPE_CHECKING:
    from trainer.sweep.runner import JobRunner


class LocalLauncher(Launcher):
    """Runs jobs on this machine. The task function is a `JobRunner`, with `n_jobs` workers."""

    def __init__(self, n_jobs: int) -> None:
        self.n_jobs = n_jobs

    def setup(
        self, *, hydra_context: HydraContext, task_function: TaskFunction, config: DictConfig
    ) -> None:
        self.hydra_context = hydra_context
        self.runner = cast("JobRunner", task_function)
        self.config = config
        # Hydra's `run_job` copies each config four times, which takes longer than a small job.
        self.needs_hydra_job = bool(
            config.hydra.callbacks
            or config.hydra.output_subdir
            or config.hydra.runtime.choices["hydra/job_logging"] != "none"
        )

    def launch(
        self, job_overrides: Sequence[Sequence[str]], initial_job_idx: int
    ) -> Sequence[JobReturn]:
        """Run a batch of jobs, and return their scores."""
        job_returns = {
            index: self.submit(overrides, index)
            for index, overrides in enumerate(job_overrides, initial_job_idx)
        }
        self.runner.wait_for_jobs()
        for index, job_return in job_returns.items():
            if job_return.status == JobStatus.COMPLETED:
                job_return.return_value = self.runner.get_score(index)
        return list(job_returns.values())

    def submit(self, overrides: Sequence[str], job_index: int) -> JobReturn:
        """Start one job as soon as a worker is free."""
        config = self.hydra_context.config_loader.load_sweep_config(self.config, list(overrides))
        with open_dict(config):
            config.hydra.job.id = job_index
            config.hydra.job.num = job_index
        if self.needs_hydra_job:
            return run_job(
                self.runner, config, "hydra.sweep.dir", "hydra.sweep.subdir", self.hydra_context
            )
        self.runner.start_job(config)
        return JobReturn(status=JobStatus.COMPLETED)


class SearchSweeper(Sweeper):
    """`search=optuna` and `search=portfolio`. The class `search_class` reads the other settings."""

    def __init__(self, search_class: str, **settings: object) -> None:
        self.search_class = search_class

    def setup(
        self, *, hydra_context: HydraContext, task_function: TaskFunction, config: DictConfig
    ) -> None:
        self.hydra_context = hydra_context
        self.task = cast("JobRunner", task_function)
        self.config = config
        self.launcher = Plugins.instance().instantiate_launcher(
            hydra_context=hydra_context, task_function=task_function, config=config
        )

    def sweep(self, arguments: list[str]) -> None:
        """Run the search."""
        from trainer.sweep.search.loop import SearchContext, run_search

        assert self.config and self.hydra_context and self.launcher
        context = SearchContext(
            self.config, self.hydra_context, self.launcher, self.task, arguments
        )
        run_search(get_class(self.search_class)(context), context)
