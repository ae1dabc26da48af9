"""command=ensemble: combine finished runs and sweeps into one more run."""

from dataclasses import replace
from pathlib import Path

from trainer.artifacts.manifest import MANIFEST_FILE, SweepManifest
from trainer.artifacts.output_directory import reserve_output_directory
from trainer.artifacts.result import Result
from trainer.artifacts.trust import TrustPolicy
from trainer.config.hydra_adapter import HydraSession
from trainer.config.job_config import get_override_key
from trainer.config.plan import LaunchPlan
from trainer.ensemble import run_ensemble, select_candidates
from trainer.job import JobOptions, compute_job_hashes
from trainer.launch import LaunchContext
from trainer.reports.summary import print_result, print_tracking_status
from trainer.selection.leaderboard import build_leaderboards, list_distinguishing_keys
from trainer.tracking.callback import MlflowCallback
from trainer.tracking.locate import locate_directory, locate_run
from trainer.training.build import load_splits
from trainer.utils.errors import TrainerError
from trainer.utils.formatting import format_path


def main(plan: LaunchPlan, hydra: HydraSession) -> Result:
    """Select weights for the jobs of `run`, and write the ensemble's run directory."""
    config = plan.config
    candidates = _find_candidates(config.run)
    policy = TrustPolicy.from_setting(config.trust)
    for run in candidates.values():
        policy.check_config(run.config)
        if "data_dir" in map(get_override_key, plan.overrides) and "data_dir" in run.config.dataset:
            run.config = replace(
                run.config, dataset={**run.config.dataset, "data_dir": str(config.data_dir)}
            )

    launch = LaunchContext.start(plan)
    best_run = next(iter(candidates.values()))
    dataset = load_splits(best_run.config, launch.id)
    hashes = compute_job_hashes(best_run.config, dataset, launch.id)
    if any(hashes[name] != best_run.hashes[name] for name in ("data", "scored_on")):
        raise TrainerError(
            f"The data has changed since {format_path(best_run.folder)} was trained. "
            "Train the runs again, or set data_dir."
        )
    directory = Path(config.hydra.run.dir).expanduser().absolute()
    tracking = MlflowCallback(launch.tracking)
    options = JobOptions(with_plots=True, environment=launch.environment, launch_id=launch.id)
    with reserve_output_directory(directory, is_sweep=False):
        result = run_ensemble(
            candidates, dataset, directory, plan.overrides, [tracking], options, config.trust
        )
    print_result(result)
    print_tracking_status(tracking.flush())
    return result


def _find_candidates(runs: str | list[str] | None) -> dict[str, Result]:
    names = [runs] if runs is None or isinstance(runs, str | int | float) else list(runs)
    results = [result for name in names for result in _read_jobs(name)]
    results = [result for result in results if result.status == "FINISHED" and not result.members]
    keys = list_distinguishing_keys(results)
    leaderboards = build_leaderboards(results, keys, with_statistics=False)
    if len(leaderboards) > 1:
        first, second = (format_path(each.winner.run.folder) for each in leaderboards[:2])
        raise TrainerError(
            f"{first} and {second} differ in their validation rows or metric, so they cannot be "
            "ensembled. Train them with the same data, folds and metric."
        )
    candidates = select_candidates(leaderboards[0]) if leaderboards else {}
    if len(candidates) < 2:
        raise TrainerError(
            "command=ensemble needs at least two finished jobs with saved models and the same "
            f'features, and found {len(candidates)}: "run=[outputs/a,outputs/b]"'
        )
    return candidates


def _read_jobs(name: str | None) -> list[Result]:
    directory = locate_directory(name)
    if (directory / MANIFEST_FILE).exists():
        return SweepManifest.read(directory).read_results()
    return [Result.read(locate_run(str(directory)))]
