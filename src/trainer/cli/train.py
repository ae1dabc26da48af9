"""command=train: one job, or a sweep.

Slow imports are inside the functions, so that they overlap with the start of the MLflow process.
"""

import math
from contextlib import chdir, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from omegaconf import DictConfig

from trainer.artifacts.output_directory import reserve_output_directory
from trainer.artifacts.result import RESULT_FILE, Result
from trainer.config.hydra_adapter import HydraSession
from trainer.config.plan import LaunchPlan
from trainer.launch import LaunchContext
from trainer.sweep.time_budget import TimeBudget, get_command_start_time
from trainer.tracking.client import start_tracker
from trainer.utils import console
from trainer.utils.errors import TrainerError
from trainer.utils.formatting import format_path

if TYPE_CHECKING:
    from trainer.training.callbacks import Callback


def main(plan: LaunchPlan, hydra: HydraSession) -> Result | list[Result]:
    """Run the job or the sweep, and return its result or its winners."""
    budget = TimeBudget(plan.config.time_budget or math.inf, get_command_start_time())
    _check_plan(plan)
    launch = LaunchContext.start(plan)
    from trainer.training.build import clear_dataset_cache

    try:
        if plan.is_sweep:
            from trainer.sweep.run import run_sweep

            return run_sweep(plan, hydra, launch, budget)
        directory = Path(plan.config.hydra.run.dir).expanduser().absolute()
        with reserve_output_directory(directory, is_sweep=False):
            return _run_single_job(plan, hydra, launch, directory)
    finally:
        clear_dataset_cache()


def _check_plan(plan: LaunchPlan) -> None:
    if plan.config.resume and not plan.is_sweep:
        raise TrainerError("resume=true continues a sweep, and this is one run. Add -m.")
    if plan.config.time_budget and not plan.is_sweep:
        raise TrainerError("time_budget limits a sweep, and this is one run. Use job_timeout.")
    if plan.config.metric is not None:
        start_tracker()  # it loads MLflow during the next import, and touches no store yet
        from trainer.evaluation.metric_selection import check_metric

        for config in plan.representative_configs:
            check_metric(config)


def _run_single_job(
    plan: LaunchPlan, hydra: HydraSession, launch: LaunchContext, directory: Path
) -> Result:
    from trainer.reports.summary import print_result, print_tracking_status
    from trainer.tracking.callback import MlflowCallback
    from trainer.training.build import load_splits

    with console.show_progress("Loading the data"):
        load_splits(plan.representative_configs[0], launch.id)  # bad data must not create a run
    tracking = MlflowCallback(launch.tracking)

    def run_task(task_config: DictConfig) -> Result | Exception:
        try:
            with chdir(launch.working_directory):
                return _train(plan, launch, directory, tracking)
        except Exception as error:  # raised below, because Hydra would print a message of its own
            return error

    hydra.pin("hydra.run.dir", str(directory))
    try:
        result = hydra.run_task(run_task, plan.overrides)
    except KeyboardInterrupt:
        if (directory / RESULT_FILE).exists():
            console.print_status(
                f"The curve and the best model so far are in {format_path(directory)}."
            )
        raise
    finally:
        tracking_error = tracking.flush()
        with suppress(OSError):
            directory.rmdir()  # succeeds only if the run wrote nothing
    if isinstance(result, Exception):
        raise result
    print_result(result)
    print_tracking_status(tracking_error)
    return result


def _train(
    plan: LaunchPlan, launch: LaunchContext, directory: Path, tracking: "Callback"
) -> Result:
    """Train in this process, or with `job_timeout` in a worker that can be killed."""
    from trainer.job import JobOptions, run_job
    from trainer.training.build import load_splits
    from trainer.training.callbacks import ProgressCallback

    (config,) = plan.representative_configs
    options = JobOptions(
        with_plots=launch.pictures,
        report=launch.report,
        environment=launch.environment,
        launch_id=launch.id,
    )
    if job_timeout := plan.config.job_timeout:
        from trainer.sweep.request import JobRequest
        from trainer.sweep.runner import run_with_timeout

        request = JobRequest(config, directory, options, launch.working_directory)
        return run_with_timeout(request, tracking, job_timeout)
    with console.show_progress(config.format_name()) as display:
        callbacks = [tracking, ProgressCallback(display)]
        return run_job(config, load_splits(config, launch.id), directory, callbacks, options)
