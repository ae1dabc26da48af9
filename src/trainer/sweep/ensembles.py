"""Adding the ensemble of each leaderboard to a sweep with `ensemble=true`."""

from trainer.artifacts.manifest import JobFailure, SweepManifest
from trainer.artifacts.result import Result
from trainer.ensemble import run_ensemble, select_candidates
from trainer.job import JobOptions
from trainer.launch import LaunchContext
from trainer.selection.leaderboard import build_leaderboards
from trainer.tracking.callback import MlflowCallback
from trainer.training.build import load_splits
from trainer.utils import console
from trainer.utils.errors import format_error
from trainer.utils.formatting import format_number, format_path

ENSEMBLE_NAME = "ensemble"


def add_ensembles(
    manifest: SweepManifest, results: list[Result], launch: LaunchContext
) -> list[Result]:
    """Add the ensembles to `results` and `manifest`. They come first, and so win ties."""
    if not any(result.config.ensemble for result in results):
        return results
    leaderboards = build_leaderboards(results, manifest.keys, with_statistics=False)
    options = JobOptions(with_refit=False, environment=launch.environment, launch_id=launch.id)
    overrides = ["command=ensemble", f"run={format_path(manifest.directory)}"]
    ensembles: list[Result] = []
    for leaderboard in leaderboards:
        candidates = select_candidates(leaderboard)
        if len(candidates) < 2:
            continue
        name = ENSEMBLE_NAME if len(leaderboards) == 1 else f"{ENSEMBLE_NAME}-{leaderboard.name}"
        dataset = load_splits(next(iter(candidates.values())).config, launch.id)
        callbacks = [MlflowCallback(launch.tracking)]
        try:
            result = run_ensemble(
                candidates, dataset, manifest.directory / name, overrides, callbacks, options
            )
        except Exception as error:  # the best single job is still a valid result
            manifest.failures.append(JobFailure(name, format_error(error)))
            continue
        console.print_status(f"{name}  {result.metric} {format_number(result.score)}")
        manifest.jobs.insert(len(ensembles), name)
        ensembles.append(result)
    return [*ensembles, *results]
