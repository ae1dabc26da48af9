"""The summary of a run or sweep on the terminal."""

from dataclasses import replace
from pathlib import Path

from trainer.artifacts.manifest import SweepManifest
from trainer.artifacts.result import LEADERBOARD_FILE, REPORT_FILE, Result
from trainer.reports.sentences import describe_interval, describe_ties, format_score_estimate
from trainer.reports.sweep import make_leaderboard_table
from trainer.selection.leaderboard import Leaderboard
from trainer.utils.console import print_fields, print_status, print_table
from trainer.utils.formatting import format_metrics, format_path
from trainer.utils.types import StepMetrics

MAX_PRINTED_ROWS = 15


def print_result(
    result: Result, heading: str | None = None, report_directory: Path | None = None
) -> None:
    """Print a run's scores, notes and files."""
    best_step = str(result.best_step)
    if len(result.history) > 1:
        best_step += f" of {result.history[-1]['step']:.0f}"
    final_metrics = {} if result.final_metrics == result.metrics else result.final_metrics
    estimate = ""
    if result.score_estimate:
        estimate = (
            f"{format_score_estimate(result.score_estimate)} on new data, corrected for selection"
        )
    predictions = "none: this data set has no test samples"
    if result.predictions:
        predictions = format_path(result.folder / result.predictions)
    other_files = [name for name in result.files if name not in (REPORT_FILE, result.predictions)]
    print(f"\n{heading or result.name}")
    print_fields(
        [
            ("best step", best_step),
            ("scores", _format_unbreakable(result.metrics | result.figures)),
            ("estimate", estimate),
            ("last step", _format_unbreakable(final_metrics)),
            ("held out", _format_unbreakable(result.holdout_metrics)),
            ("test", _format_unbreakable(result.test_metrics)),
            *(("note", note) for note in result.notes),
            *(("WARNING", warning) for warning in result.warnings),
            ("predictions", predictions),
            ("report", format_path((report_directory or result.folder) / REPORT_FILE)),
            ("other files", "  ".join(other_files)),
        ]
    )


def print_leaderboard(leaderboard: Leaderboard, winner: Result, manifest: SweepManifest) -> None:
    """Print the best rows, then the summary of the winner."""
    header, *rows = make_leaderboard_table(leaderboard)
    print(f"\nLeaderboard for {leaderboard.name}")
    print_table(header, rows[:MAX_PRINTED_ROWS])
    if len(rows) > MAX_PRINTED_ROWS:
        print(f"  and {len(rows) - MAX_PRINTED_ROWS} more in {LEADERBOARD_FILE}")
    uncertainty = f"{describe_interval(leaderboard)} {describe_ties(leaderboard)}".strip()
    summary = replace(winner, files=manifest.files, notes=[uncertainty, *winner.notes])
    print_result(summary, f"Winner: {leaderboard.winner.label}", manifest.directory)


def print_tracking_status(error: str | None, advice: str = "") -> None:
    """Print how to browse the runs, or a warning if logging failed with `error`."""
    if error:
        print_status(
            f"Warning: not everything reached MLflow ({error}). The files are complete.{advice}"
        )
    else:
        print_fields([("browse", "python -m trainer command=ui   (or: mlflow ui)")])


def _format_unbreakable(metrics: StepMetrics) -> str:
    """Join each name to its value with NUL, which `print_fields` prints as a space."""
    pairs = [format_metrics({name: value}).replace(" ", "\0") for name, value in metrics.items()]
    return "  ".join(pairs)
