"""command=report: draw the plots and report of a run or sweep again, from its files."""

from pathlib import Path

from trainer.artifacts.manifest import MANIFEST_FILE, SweepManifest
from trainer.artifacts.result import REPORT_FILE, Result
from trainer.config.hydra_adapter import HydraSession
from trainer.config.plan import LaunchPlan
from trainer.reports.run import redraw_run_report
from trainer.selection.leaderboard import build_leaderboards
from trainer.sweep.results import write_sweep_results
from trainer.tracking.locate import locate_directory, locate_run
from trainer.utils.errors import TrainerError
from trainer.utils.formatting import format_path


def main(plan: LaunchPlan, hydra: HydraSession) -> Path:
    """Return the path of the new report."""
    directory = locate_directory(plan.config.run, downloads=Path("outputs").absolute())
    if manifest := read_finished_sweep(directory):
        leaderboards = build_leaderboards(manifest.read_results(), manifest.keys)
        for leaderboard in leaderboards:
            redraw_run_report(leaderboard.winner.run)
        write_sweep_results(manifest, leaderboards)
    else:
        directory = locate_run(str(directory))
        redraw_run_report(Result.read(directory))
    print(f"Wrote {format_path(directory / REPORT_FILE)}")
    return directory / REPORT_FILE


def read_finished_sweep(directory: Path) -> SweepManifest | None:
    """Return the manifest of `directory`, or None if it is not a sweep."""
    if not (directory / MANIFEST_FILE).exists():
        return None
    manifest = SweepManifest.read(directory)
    if not manifest.jobs:
        raise TrainerError(
            f"run={format_path(directory)} did not finish. Continue with resume=true."
        )
    return manifest
