"""The task function of a sweep: it runs each distinct job once, and records how it ended."""

import math
import os
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig

from trainer.artifacts import files
from trainer.artifacts.result import Result
from trainer.config.hydra_adapter import activate_config
from trainer.config.job_config import JobConfig
from trainer.job import JobOptions
from trainer.launch import LaunchContext, get_process_identity
from trainer.sweep.job_state import JobState, JobStateStore
from trainer.sweep.request import JobRequest
from trainer.sweep.supervisor import SupervisedJob, Supervisor
from trainer.sweep.time_budget import TimeBudget, TimeBudgetExhausted
from trainer.sweep.worker import JobResponse
from trainer.tracking.callback import MlflowCallback
from trainer.training.callbacks import Callback, ProgressCallback, StepEvent
from trainer.utils import console
from trainer.utils.errors import TrainerError
from trainer.utils.formatting import format_number, make_slug
from trainer.utils.signals import defer_signals, raise_on_signal

HASH_LENGTH_IN_DIRECTORY_NAME = 8

PruningRule = Callable[[StepEvent], bool]  # returns True to abandon the job


@dataclass(frozen=True)
class SweepSettings:
    """What all jobs of a sweep share. External launchers pickle it."""

    launch: LaunchContext
    directory: Path
    label_keys: list[str]
    job_count: int | None  # None if it depends on the time budget
    resume: bool
    job_timeout: float | None
    failure_score: float = math.nan  # returned to the sweeper for a job without a score

    @property
    def store(self) -> JobStateStore:
        """The job states of this launch."""
        return JobStateStore(self.directory, self.launch.id)


class PruningCallback(Callback):
    """Stops a job for good once `rule` returns True."""

    def __init__(self, rule: PruningRule) -> None:
        self.rule = rule
        self.is_pruned = False

    def on_step_end(self, event: StepEvent) -> bool:
        self.is_pruned = self.is_pruned or self.rule(event)
        return self.is_pruned


class JobRunner:
    """Hydra's task function on this machine. A call returns as soon as a worker is free."""

    def __init__(self, settings: SweepSettings, supervisor: Supervisor, budget: TimeBudget) -> None:
        self.settings = settings
        self.supervisor = supervisor
        self.budget = budget
        self.store = settings.store
        self.pruning_rules: dict[str, PruningRule] = {}  # by config hash
        self.finished_jobs: list[JobState] = []
        self.skipped_count = 0  # for lack of time
        self._running_hashes: set[str] = set()
        self._hashes_by_index: dict[int, str] = {}

    def __call__(self, task_config: DictConfig) -> float:
        hydra_config: DictConfig = HydraConfig.get()  # type: ignore[assignment]
        self._start_if_new(task_config, hydra_config)
        self.wait_for_free_worker()
        return self.get_score(hydra_config.job.num)

    def start_job(self, config: DictConfig) -> None:
        """Start the job of a composed config, without Hydra's `run_job`."""
        activate_config(config)
        hydra_config = config.hydra
        directory = Path(hydra_config.sweep.dir, str(hydra_config.sweep.subdir))
        hydra_config.runtime.output_dir = os.path.normpath(directory)
        self._start_if_new(config, hydra_config)

    def get_score(self, job_index: int) -> float:
        """Return the score of a job, or `failure_score` if it has none yet."""
        state = self.store.read_state(self._hashes_by_index[job_index])
        if state is None or state.score is None:
            return self.settings.failure_score
        return state.score

    def is_running(self, config_hash: str) -> bool:
        """Return whether a worker is running this job."""
        return config_hash in self._running_hashes

    def wait_for_free_worker(self) -> None:
        """Wait until another job can start."""
        self._wait_for_running_count(self.supervisor.worker_count - 1)

    def wait_for_jobs(self) -> None:
        """Wait until every started job has ended."""
        self._wait_for_running_count(0)

    def _wait_for_running_count(self, max_count: int) -> None:
        while self.supervisor.running_count > max_count:
            if self.budget.get_remaining_seconds(self.finished_jobs) <= 0:
                self.supervisor.stop_jobs(grace_seconds=0)
                raise TimeBudgetExhausted
            self.supervisor.poll()

    def _start_if_new(self, task_config: DictConfig, hydra_config: DictConfig) -> None:
        config = JobConfig.from_config(task_config, hydra_config)
        config_hash = config.compute_hash()
        self._hashes_by_index[hydra_config.job.num] = config_hash
        self.wait_for_free_worker()  # only now, so that composing overlaps the previous job
        if not self.is_running(config_hash) and not config.find_incompatibility():
            self._start_job(config, config_hash, hydra_config)

    def _start_job(self, config: JobConfig, config_hash: str, hydra_config: DictConfig) -> None:
        label = config.format_label(self.settings.label_keys)
        model = str(config.choices["model"])
        with ExitStack() as resources:
            resources.enter_context(self.store.lock_job(config_hash, label))
            duplicate = self.store.read_state(config_hash)
            if duplicate and duplicate.is_final:
                duplicate.index = min(duplicate.index, hydra_config.job.num)
                self.store.write_state(config_hash, duplicate)
                return
            if not self.budget.can_finish(self.finished_jobs):
                self.wait_for_jobs()
                raise TimeBudgetExhausted
            if not self.budget.can_finish(self.finished_jobs, model):
                self.skipped_count += 1
                return
            directory = Path(hydra_config.runtime.output_dir)
            if directory == self.settings.directory:
                slug = make_slug(label.replace("=", ""))
                directory /= f"{slug}_{config_hash[:HASH_LENGTH_IN_DIRECTORY_NAME]}"
            relative_path = os.path.relpath(directory, self.settings.directory)
            state = JobState(
                hydra_config.job.num, label, model, relative_path, *get_process_identity()
            )
            request = self._make_request(config, directory, dict(hydra_config.job.env_set))
            with defer_signals():
                self._submit(request, config_hash, state, resources)

    def _make_request(
        self, config: JobConfig, directory: Path, environment_variables: dict[str, str]
    ) -> JobRequest:
        launch = self.settings.launch
        options = JobOptions(
            with_plots=launch.pictures,
            with_refit=False,
            environment=launch.environment,
            launch_id=launch.id,
            shared_directory=self.store.directory,
        )
        return JobRequest(
            config,
            directory,
            options,
            launch.working_directory,
            self.settings.resume,
            environment_variables,
        )

    def _submit(
        self, request: JobRequest, config_hash: str, state: JobState, resources: ExitStack
    ) -> None:
        """Start the job, and keep `resources` open until it ends."""
        self.store.write_state(config_hash, state)
        position = str(self.store.count_states())
        if self.settings.job_count:
            position += f"/{self.settings.job_count}"
        heading = f"[{position}] {state.label}"
        tracking = MlflowCallback(self.settings.launch.tracking)
        callbacks: list[Callback] = [tracking]
        pruning = None
        if rule := self.pruning_rules.pop(config_hash, None):
            pruning = PruningCallback(rule)
            callbacks.append(pruning)
        started_at = time.monotonic()

        def finish_job(response: JobResponse) -> None:
            with job_resources:
                display.close()
                state.seconds = time.monotonic() - started_at
                _update_state(state, response, request.config, bool(pruning and pruning.is_pruned))
                if response.result is None:
                    _remove_incomplete_files(request.output_directory)
                else:
                    self.finished_jobs.append(state)
                    if response.is_reused:
                        tracking.log_if_missing(response.result)
                if not self.settings.launch.is_main_process:  # a launcher may end this process
                    tracking.flush()
                self._running_hashes.remove(config_hash)
                self.store.write_state(config_hash, state)
                console.print_status(f"{heading}  {_format_response(state, response)}")

        self.supervisor.submit(
            SupervisedJob(heading, request, callbacks, finish_job, pruning is not None)
        )
        self._running_hashes.add(config_hash)
        job_resources = resources.pop_all()
        # Opened after `submit`, because a live display must not be inherited by a forked worker.
        display = ExitStack()
        is_live = self.settings.launch.is_main_process and self.supervisor.worker_count == 1
        progress = console.show_progress(heading, console.PROGRESS_SECONDS, is_live)
        callbacks.append(ProgressCallback(display.enter_context(progress)))


@dataclass(frozen=True)
class RemoteTask:
    """Hydra's task function under an external launcher, which pickles it for another process."""

    settings: SweepSettings

    def __call__(self, task_config: DictConfig) -> float:
        if not self.settings.store.is_stop_requested():
            no_budget = TimeBudget(math.inf, started_at=0)  # the main process enforces it
            supervisor = Supervisor(1, self.settings.job_timeout)
            with suppress(KeyboardInterrupt), raise_on_signal(), supervisor:
                return JobRunner(self.settings, supervisor, no_budget)(task_config)
        return self.settings.failure_score


def run_with_timeout(request: JobRequest, tracking: Callback, job_timeout: float) -> Result:
    """Run a single job in a worker, and raise TrainerError if it fails or takes too long."""
    name = request.config.format_name()
    callbacks = [tracking]
    responses: list[JobResponse] = []
    with ExitStack() as display, Supervisor(1, job_timeout) as supervisor:
        supervisor.submit(
            SupervisedJob(name, request, callbacks, responses.append, needs_run_id=True)
        )
        callbacks.append(ProgressCallback(display.enter_context(console.show_progress(name))))
        while not responses:
            supervisor.poll()
    (response,) = responses
    if response.result is None:
        _remove_incomplete_files(request.output_directory)
        raise TrainerError(response.error or "The job's process was interrupted.")
    return response.result


def _remove_incomplete_files(directory: Path) -> None:
    """Remove what a killed job was writing, and then its directory if that is empty."""
    files.remove_staging_directories(directory)
    with suppress(OSError):
        directory.rmdir()


def _update_state(
    state: JobState, response: JobResponse, config: JobConfig, is_pruned: bool
) -> None:
    if result := response.result:
        state.status = "FINISHED"
        state.score = result.score
        state.utility = -result.score if result.lower_is_better else result.score
        if config.refit:
            state.refit_seconds = result.seconds / int(result.config.folds or 1)
    elif response.error:
        state.status = "FAILED"
        state.error = response.error
    else:
        state.status = "PRUNED" if is_pruned else "STOPPED"


def _format_response(state: JobState, response: JobResponse) -> str:
    result = response.result
    if result is None:
        return state.status.lower()
    summary = f"{result.metric} {format_number(result.score)} at step {result.best_step}"
    if response.is_reused:
        summary += "  (finished earlier)"
    return summary
