"""A sweep from start to end, logged as a parent run with its jobs nested."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from filelock import FileLock, Timeout

from trainer.artifacts import files
from trainer.artifacts.manifest import MANIFEST_FILE, SweepManifest
from trainer.artifacts.output_directory import reserve_output_directory
from trainer.artifacts.result import Result
from trainer.config.hydra_adapter import HydraSession
from trainer.config.job_config import get_override_key
from trainer.config.plan import LaunchPlan
from trainer.evaluation.metric_selection import resolve_selection_metric
from trainer.job import compute_job_hashes
from trainer.launch import LaunchContext
from trainer.reports.plotting import make_figure
from trainer.sweep.execution import is_local_launcher, run_jobs
from trainer.sweep.results import finalize_sweep, write_partial_results
from trainer.sweep.runner import SweepSettings
from trainer.sweep.time_budget import TimeBudget
from trainer.tracking.sweep_log import SweepLog
from trainer.training.build import load_splits
from trainer.utils import console
from trainer.utils.errors import TrainerError, format_error
from trainer.utils.formatting import format_path

# Prefixes of the keys that change how a sweep runs, but not which sweep it is.
EXECUTION_KEYS = (
    "resume",
    "scale",
    "pictures",
    "job_timeout",
    "time_budget",
    "hydra/launcher",
    "hydra.launcher",
    "hydra.sweep.",
    "hydra.sweeper.n_",
)
LOCK_FILE = ".lock"


def run_sweep(
    plan: LaunchPlan, hydra: HydraSession, launch: LaunchContext, budget: TimeBudget
) -> Result | list[Result]:
    """Run the jobs, and return the winner, or one winner for each leaderboard."""
    directory = _choose_directory(plan)
    hydra.pin("hydra.sweep.dir", str(directory))
    settings = SweepSettings(
        launch,
        directory,
        plan.swept,
        plan.job_count,
        plan.config.resume,
        plan.config.job_timeout,
    )
    settings = _prepare_sweeper(plan, hydra, settings)
    make_figure(1, 1)  # imports Matplotlib once for all forked workers, while MLflow starts

    with reserve_output_directory(directory, is_sweep=True), lock_sweep_directory(directory):
        manifest, sweep_log = _begin_sweep(plan, settings)
        try:
            run_jobs(plan, hydra, settings, budget.end_startup(), manifest)
            sweep_log.end_running_jobs()
            return finalize_sweep(manifest, launch, sweep_log)
        except KeyboardInterrupt:
            sweep_log.end_running_jobs()
            sweep_log.mark_killed()
            write_partial_results(manifest)
            console.print_status("To continue the sweep, run the same command with resume=true.")
            raise
        except Exception as error:
            sweep_log.mark_failed(format_error(error))
            raise
        finally:
            sweep_log.flush()


@contextmanager
def lock_sweep_directory(directory: Path) -> Iterator[None]:
    """Create `directory`, and raise TrainerError if another sweep is using it."""
    directory.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(directory / LOCK_FILE).acquire(blocking=False)
    except Timeout:
        raise TrainerError(f"Another sweep is running in {format_path(directory)}.") from None
    with lock:
        files.remove_staging_directories(directory)
        yield


def _prepare_sweeper(
    plan: LaunchPlan, hydra: HydraSession, settings: SweepSettings
) -> SweepSettings:
    """Load shared data now: workers inherit it, and bad data is one error instead of many."""
    config = plan.representative_configs[0]
    sweeper = plan.config.hydra.sweeper
    if "portfolio" in sweeper:
        from trainer.sweep.search.portfolio import list_portfolio_keys  # imports Optuna

        label_keys = list_portfolio_keys(sweeper)
        settings = replace(settings, label_keys=label_keys, job_count=sweeper.n_trials)
        config = replace(config, model={})  # each entry chooses its own
    is_adaptive = "direction" in sweeper
    has_one_dataset = not any(key.startswith("data") for key in plan.swept)
    if not is_adaptive and not (has_one_dataset and is_local_launcher(plan)):
        return settings
    with console.show_progress("Loading the data"):
        dataset = load_splits(config, settings.launch.id)
        compute_job_hashes(config, dataset, settings.launch.id)  # cached, for workers to inherit
    metric = resolve_selection_metric(config, dataset.task)
    if not is_adaptive:
        return settings
    hydra.pin("hydra.sweeper.direction", "minimize" if metric.lower_is_better else "maximize")
    return replace(settings, failure_score=-metric.sign * math.inf)


def _choose_directory(plan: LaunchPlan) -> Path:
    """Return a new directory, or with resume=true that of the latest equivalent sweep."""
    new_directory = Path(plan.config.hydra.sweep.dir).expanduser().resolve()
    if not plan.config.resume or "hydra.sweep.dir" in map(get_override_key, plan.overrides):
        return new_directory
    expected_overrides = sorted(_drop_execution_overrides(["-m", *plan.overrides]))
    manifest_paths = new_directory.parent.glob(f"*/{MANIFEST_FILE}")
    for path in sorted(manifest_paths, key=lambda path: path.stat().st_mtime, reverse=True):
        manifest = SweepManifest.find(path.parent)
        if manifest and sorted(_drop_execution_overrides(manifest.overrides)) == expected_overrides:
            console.print_status(f"Resuming {format_path(manifest.directory)}")
            return manifest.directory
    console.print_status(
        "No earlier sweep has these arguments, so this one starts from the beginning."
    )
    return new_directory


def _drop_execution_overrides(overrides: list[str]) -> list[str]:
    return [line for line in overrides if not get_override_key(line).startswith(EXECUTION_KEYS)]


def _begin_sweep(plan: LaunchPlan, settings: SweepSettings) -> tuple[SweepManifest, SweepLog]:
    """Open the parent run and write the manifest."""
    launch = settings.launch
    overrides = [
        line
        for line in plan.overrides
        if get_override_key(line) not in ("resume", "hydra.sweep.dir")
    ]
    manifest = SweepManifest(
        settings.directory, ["-m", *overrides], settings.label_keys, launch.report
    )
    resumed_run_id = None
    if previous := SweepManifest.find(settings.directory):
        manifest.files = previous.files  # kept until there is a new winner
        manifest.winner_files = previous.winner_files
        if settings.resume:
            resumed_run_id = previous.run_id
    logged_overrides = [
        line
        for line in _drop_execution_overrides(overrides)
        if not get_override_key(line).startswith(("hydra", "data_dir"))
    ]
    sweep_log = SweepLog(launch.tracking, logged_overrides, resumed_run_id)
    launch.parent_run_id = sweep_log.run_id
    manifest.run_id = sweep_log.run_id
    manifest.write()
    return manifest, sweep_log
