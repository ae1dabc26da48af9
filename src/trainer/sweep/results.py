"""The end of a sweep: rank its jobs, copy the winners' files to its directory, and report."""

import os
import shutil
from dataclasses import replace
from pathlib import Path

from trainer.artifacts import files
from trainer.artifacts.manifest import MANIFEST_FILE, JobFailure, SweepManifest
from trainer.artifacts.output_directory import list_previous_files
from trainer.artifacts.result import LEADERBOARD_FILE, Result
from trainer.job import needs_refit, refit_run
from trainer.launch import LaunchContext
from trainer.reports.run import redraw_run_report
from trainer.reports.summary import print_leaderboard, print_tracking_status
from trainer.reports.sweep import write_sweep_report
from trainer.selection.leaderboard import Leaderboard, build_leaderboards, format_leaderboards
from trainer.sweep.ensembles import add_ensembles
from trainer.tracking.callback import MlflowCallback
from trainer.tracking.sweep_log import SweepLog
from trainer.training.build import load_splits
from trainer.utils import console
from trainer.utils.errors import TrainerError

WINNERS_DIRECTORY = "winners"


def finalize_sweep(
    manifest: SweepManifest, launch: LaunchContext, sweep_log: SweepLog
) -> Result | list[Result]:
    """Select, refit and register the winners, and write and print the results."""
    if not manifest.jobs:
        manifest.write()
        *other_lines, last_line = _format_failures(manifest.failures) or [""]
        for line in other_lines:
            console.print_status(f"  {line}")
        raise TrainerError(f"No job finished. {last_line}")
    with console.show_progress("Ranking the jobs and writing the report"):
        results = add_ensembles(manifest, manifest.read_results(), launch)
        leaderboards = build_leaderboards(results, manifest.keys)
        tracking_error = sweep_log.flush()  # upload the jobs' files before any of them changes
        for leaderboard in leaderboards:
            for result in leaderboard.list_best_runs_by_prediction_file():
                _refit_and_plot(result, launch)
        winners = write_sweep_results(manifest, leaderboards)
        model_uris = sweep_log.finish(manifest, leaderboards)
    tracking_error = sweep_log.flush() or tracking_error
    print_leaderboards(manifest, leaderboards, winners)
    console.print_fields([("registered", "  ".join(model_uris))])
    print_tracking_status(tracking_error)
    _print_failures(manifest.failures)
    return winners[0] if len(winners) == 1 else winners


def write_partial_results(manifest: SweepManifest) -> None:
    """Rank and report the finished jobs of an interrupted sweep, without refit or registration."""
    if not manifest.jobs:
        return
    add_report_note(
        manifest, "The sweep was interrupted. These results cover only the jobs that had finished."
    )
    leaderboards = build_leaderboards(manifest.read_results(), manifest.keys)
    print_leaderboards(manifest, leaderboards, write_sweep_results(manifest, leaderboards))
    _print_failures(manifest.failures)


def add_report_note(manifest: SweepManifest, note: str) -> None:
    """Add a paragraph to the top of the sweep's report."""
    manifest.report = {**manifest.report, "notes": [*manifest.report.get("notes", []), note]}


def write_sweep_results(manifest: SweepManifest, leaderboards: list[Leaderboard]) -> list[Result]:
    """Write the leaderboard, the winners' files and the report, and return the winners."""
    directory = manifest.directory
    with files.open_staging_directory(directory) as staging:
        leaderboard_csv = format_leaderboards(leaderboards, directory)
        (staging / LEADERBOARD_FILE).write_text(leaderboard_csv, encoding="utf-8")
        winners = []
        for leaderboard in leaderboards:
            subdirectory = Path()
            if len(leaderboards) > 1:
                subdirectory = Path(WINNERS_DIRECTORY, leaderboard.name)
            winners.append(_copy_best_run_files(manifest, leaderboard, staging, subdirectory))
        write_sweep_report(staging, manifest, leaderboards, winners)
        files.check_no_overwrite(directory, [path.name for path in staging.iterdir()])
        files.remove_entries(directory, set(list_previous_files(directory)) - {MANIFEST_FILE})
        manifest.record_files(staging)
        manifest.write()
        files.move_into(directory, staging)
    return winners


def print_leaderboards(
    manifest: SweepManifest, leaderboards: list[Leaderboard], winners: list[Result]
) -> None:
    """Print each leaderboard and its winner."""
    for leaderboard, winner in zip(leaderboards, winners, strict=True):
        print_leaderboard(leaderboard, winner, manifest)


def _refit_and_plot(result: Result, launch: LaunchContext) -> None:
    """Refit the run if `refit` is set, and draw its plots if it has none."""
    is_refit_due = needs_refit(result)
    if is_refit_due:
        console.print_status(f"Refitting {result.name}")
        refit_run(result, load_splits(result.config, launch.id))
    if is_refit_due or not result.pictures:
        redraw_run_report(result)
        MlflowCallback(launch.tracking).upload_again(result)


def _copy_best_run_files(
    manifest: SweepManifest, leaderboard: Leaderboard, staging: Path, subdirectory: Path
) -> Result:
    """Stage the best prediction files and the winner's result.json under `subdirectory`."""
    staged_directory = staging / subdirectory
    final_directory = manifest.directory / subdirectory
    staged_directory.mkdir(parents=True, exist_ok=True)
    for result in reversed(leaderboard.list_best_runs_by_prediction_file()):
        for name in result.prediction_files:
            shutil.copyfile(result.folder / name, staged_directory / name)
    best_run = leaderboard.winner.run
    winner = replace(
        best_run,
        folder=staged_directory,
        job=Path(os.path.relpath(best_run.folder, final_directory)).as_posix(),
        sweep_run_id=manifest.run_id,
        failures=[str(failure) for failure in manifest.failures],
        score_estimate=leaderboard.score_estimate,
    )
    winner.write()
    return replace(winner, folder=final_directory)


def _print_failures(failures: list[JobFailure]) -> None:
    if failures:
        console.print_status(f"\nError: {len(failures)} of the jobs did not finish.")
        console.print_status("\n".join(f"  {line}" for line in _format_failures(failures)))


def _format_failures(failures: list[JobFailure]) -> list[str]:
    """Return one line for each distinct error, with the labels of its jobs."""
    labels_by_error: dict[str, list[str]] = {}
    for failure in failures:
        labels_by_error.setdefault(failure.error, []).append(failure.label)
    return [f"{', '.join(labels)}: {error}" for error, labels in labels_by_error.items()]
