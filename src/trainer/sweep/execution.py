"""Runs a sweep's jobs through Hydra's sweeper and launcher, and records how they ended."""

from hydra.core.utils import JobReturn
from hydra.experimental.callback import Callback as HydraCallback
from joblib import effective_n_jobs
from omegaconf import DictConfig

from trainer.artifacts.manifest import JobFailure, SweepManifest
from trainer.config.hydra_adapter import HydraSession
from trainer.config.plan import LaunchPlan
from trainer.sweep.external import ExternalJobs
from trainer.sweep.job_state import JobState
from trainer.sweep.results import add_report_note
from trainer.sweep.runner import JobRunner, RemoteTask, SweepSettings
from trainer.sweep.supervisor import Supervisor
from trainer.sweep.time_budget import TimeBudget, TimeBudgetExhausted
from trainer.utils import console
from trainer.utils.errors import TrainerError, format_error

LOCAL_LAUNCHERS = ("basic", "trainer_parallel")
LOCAL_LAUNCHER_CLASS = "hydra_plugins.trainer_plugins.LocalLauncher"
MAX_ERROR_LENGTH = 300
# Hydra composes a whole batch before its first job, which must not use up the time budget.
BUDGETED_BATCH_SIZE = 32


class DiscardConfigs(HydraCallback):
    """Frees the two copies of each job's config that Hydra would keep until the sweep ends."""

    def on_job_end(self, config: DictConfig, job_return: JobReturn, **kwargs: object) -> None:
        job_return.cfg = None
        job_return.hydra_cfg = None


def is_local_launcher(plan: LaunchPlan) -> bool:
    """Return whether this process supervises the jobs."""
    return plan.config.hydra.runtime.choices["hydra/launcher"] in LOCAL_LAUNCHERS


def run_jobs(
    plan: LaunchPlan,
    hydra: HydraSession,
    settings: SweepSettings,
    budget: TimeBudget,
    manifest: SweepManifest,
) -> None:
    """Run the jobs, and fill `manifest.jobs` and `manifest.failures`, also after an interrupt."""
    # Hydra calls on_job_end in reverse order, so the user's callbacks still see the configs.
    discard = {"discard_configs": {"_target_": f"{__name__}.{DiscardConfigs.__name__}"}}
    if plan.config.hydra.callbacks or not is_local_launcher(plan):
        hydra.pin("hydra.callbacks", discard | dict(plan.config.hydra.callbacks))
    launcher_error = None
    was_stopped = True
    try:
        if is_local_launcher(plan):
            _run_local_jobs(plan, hydra, settings, budget)
        else:
            _run_external_jobs(plan, hydra, settings, budget)
        was_stopped = False
    except TimeBudgetExhausted:
        note = f"time_budget={budget.seconds:g} ended the sweep; unfinished jobs were skipped."
        console.print_status(note)
        add_report_note(manifest, note)
    except Exception as error:  # of the sweeper or launcher; the finished jobs still count
        if not settings.store.list_states():
            raise
        launcher_error = format_error(error)[:MAX_ERROR_LENGTH]
        was_stopped = False
    finally:
        states = settings.store.list_states()
        manifest.jobs = [state.directory for state in states if state.status == "FINISHED"]
        manifest.failures = _list_failures(states, was_stopped)
        settings.store.remove_all_launches()
    # The launcher's error for a killed job only repeats that job's failure.
    if launcher_error and not any(state.status == "RUNNING" for state in states):
        manifest.failures.append(JobFailure("The sweep was aborted", launcher_error))


def _run_local_jobs(
    plan: LaunchPlan, hydra: HydraSession, settings: SweepSettings, budget: TimeBudget
) -> None:
    job_limit = plan.config.hydra.launcher.get("n_jobs", 1)
    if type(job_limit) is not int or job_limit == 0:
        raise TrainerError(f"hydra.launcher.n_jobs must be a nonzero integer, not {job_limit}.")
    if budget.is_limited and plan.config.hydra.sweeper.get("max_batch_size", 0) is None:
        hydra.pin("hydra.sweeper.max_batch_size", BUDGETED_BATCH_SIZE)
    hydra.replace_launcher({"_target_": LOCAL_LAUNCHER_CLASS, "n_jobs": job_limit})
    with Supervisor(effective_n_jobs(job_limit), settings.job_timeout) as supervisor:
        runner = JobRunner(settings, supervisor, budget)
        hydra.sweep_task(runner, plan.overrides)
    if runner.skipped_count:
        raise TimeBudgetExhausted


def _run_external_jobs(
    plan: LaunchPlan, hydra: HydraSession, settings: SweepSettings, budget: TimeBudget
) -> None:
    config = plan.config.copy()
    config.hydra.sweep.dir = str(settings.directory)  # submitit's directory interpolates it
    external_jobs = ExternalJobs(config.hydra.launcher, settings.store)
    try:
        with external_jobs.enforce_budget(budget):
            try:
                hydra.sweep_task(RemoteTask(settings), plan.overrides)
            except Exception:
                external_jobs.wait_for_jobs()
                raise
    except TimeBudgetExhausted:
        external_jobs.cancel_jobs(grace_seconds=0)
        raise
    except KeyboardInterrupt:
        external_jobs.cancel_jobs()
        raise


def _list_failures(states: list[JobState], was_stopped: bool) -> list[JobFailure]:
    """A job that the sweep itself stopped or pruned is not a failure."""
    return [
        JobFailure(state.label, state.error or "The job's process was killed or interrupted.")
        for state in states
        if state.status == "FAILED" or not (state.is_final or was_stopped)
    ]
