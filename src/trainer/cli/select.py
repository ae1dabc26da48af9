"""command=select: the leaderboard and the winners of the finished runs in the MLflow store."""

from pathlib import Path

from trainer.artifacts import files
from trainer.artifacts.manifest import SweepManifest
from trainer.artifacts.result import CONFIG_FILE, HISTORY_FILE, RESULT_FILE, VALIDATION_FILE, Result
from trainer.config.hydra_adapter import HydraSession
from trainer.config.job_config import get_override_key
from trainer.config.plan import LaunchPlan
from trainer.launch import resolve_experiment
from trainer.tracking.locate import open_existing_tracker
from trainer.tracking.messages import DownloadFinishedJobs, DownloadRun
from trainer.utils import console
from trainer.utils.errors import TrainerError

FILTER_KEYS = ("model", "dataset")
RANKING_FILES = [RESULT_FILE, CONFIG_FILE, HISTORY_FILE, VALIDATION_FILE]


def main(plan: LaunchPlan, hydra: HydraSession) -> Result | list[Result]:
    """Rank the runs, and return the winner, or one for each leaderboard."""
    config = plan.config
    if config.run is not None:
        raise TrainerError("command=select ranks all past runs. Narrow it with dataset= or model=.")
    output_directory = Path(config.hydra.run.dir).expanduser().resolve()
    tracker = open_existing_tracker()
    request = DownloadFinishedJobs(
        resolve_experiment(plan, tracker), _get_filters(plan), str(output_directory), RANKING_FILES
    )
    wait_for_downloads = tracker.submit(request, is_durable=False)
    # These imports are slow, so they run while the worker downloads.
    from trainer.reports.run import redraw_run_report
    from trainer.selection.leaderboard import build_leaderboards, list_distinguishing_keys
    from trainer.sweep.results import print_leaderboards, write_sweep_results

    results = _read_results(output_directory, wait_for_downloads(), config.metric)
    if not results:
        raise TrainerError("MLflow has no finished run that matches model, dataset and metric.")
    keys = list_distinguishing_keys(results)
    run_ids = [result.folder.name for result in results]
    manifest = SweepManifest(output_directory, plan.overrides, keys, {}, jobs=run_ids)
    leaderboards = build_leaderboards(results, keys)
    for leaderboard in leaderboards:
        for result in leaderboard.list_best_runs_by_prediction_file():
            tracker.call(DownloadRun(result.folder.name, str(result.folder)))
            redraw_run_report(result)
    winners = write_sweep_results(manifest, leaderboards)
    print_leaderboards(manifest, leaderboards, winners)
    return winners[0] if len(winners) == 1 else winners


def _get_filters(plan: LaunchPlan) -> dict[str, list[str]]:
    values = {get_override_key(line): line.partition("=")[2] for line in plan.overrides}
    return {key: values[key].split(",") for key in FILTER_KEYS if key in values}


def _read_results(
    directory: Path, download_errors: dict[str, str | None], metric: str | None
) -> list[Result]:
    """Return the latest run of each job that has `metric`, oldest first, and delete the others."""
    from trainer.selection.rescoring import select_metric

    latest_results: dict[tuple[str, str], Result] = {}
    for run_id, error in download_errors.items():
        if error:
            console.print_status(
                f"Warning: run {run_id} is skipped: its download failed ({error})."
            )
            continue
        result = Result.read(directory / run_id)
        job_key = (result.hashes["config"], result.hashes["data"])
        if job_key not in latest_results and select_metric(result, metric):
            latest_results[job_key] = result
    results = list(reversed(latest_results.values()))
    if skipped_ids := download_errors.keys() - {result.folder.name for result in results}:
        files.remove_entries(directory, skipped_ids)
    return results
