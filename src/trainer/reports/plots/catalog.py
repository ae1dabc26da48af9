"""Which plots a run has, and which a sweep has."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from importlib import import_module

from trainer.artifacts.manifest import SweepManifest
from trainer.artifacts.result import Result
from trainer.reports.plots.curves import plot_compared_curves, plot_run_curves
from trainer.reports.plots.ensemble import plot_ensemble, plot_score_by_time
from trainer.reports.plots.hyperparameters import plot_hyperparameters
from trainer.reports.plots.learning_curve import plot_learning_curve
from trainer.reports.plots.solvers import group_by_problem, plot_solvers
from trainer.reports.plotting import Plot, finish_plots
from trainer.selection.leaderboard import Leaderboard, LeaderboardRow
from trainer.utils.colors import PALETTE

MAX_PROBLEMS = 3


def make_run_plots(result: Result) -> Iterator[Plot]:
    """Yield the run's curves, then the plots of its task. Call it inside `use_style`."""
    return finish_plots(_iter_run_plots(result), result.name)


def make_sweep_plots(manifest: SweepManifest, leaderboard: Leaderboard) -> Iterator[Plot]:
    """Yield the plots that compare the rows of a leaderboard. Call it inside `use_style`."""
    return finish_plots(_iter_sweep_plots(manifest, leaderboard), f"Jobs on {leaderboard.name}")


def list_in_job_order(
    manifest: SweepManifest, rows: Sequence[LeaderboardRow]
) -> list[LeaderboardRow]:
    """Return `rows` in the order of the sweep's jobs."""
    job_indices = {manifest.directory / job: index for index, job in enumerate(manifest.jobs)}
    return sorted(rows, key=lambda row: job_indices[row.run.folder])


def _iter_run_plots(result: Result) -> Iterator[Plot]:
    yield from plot_ensemble(result) if result.members else plot_run_curves(result)
    task_plots = import_module(f"trainer.reports.plots.{result.task}")
    yield from task_plots.make_plots(result.validation_arrays)


def _iter_sweep_plots(manifest: SweepManifest, leaderboard: Leaderboard) -> Iterator[Plot]:
    ensembles = [row for row in leaderboard.rows if row.run.members]
    rows = [row for row in leaderboard.rows if not row.run.members]
    if ensembles:
        yield plot_score_by_time(leaderboard)
        if ensembles[0] is not leaderboard.winner:  # the report shows the winner's own plots
            yield from plot_ensemble(ensembles[0].run)
    else:
        best_rows = list_in_job_order(manifest, rows[: len(PALETTE)])
        yield from plot_compared_curves(best_rows, leaderboard.metric)
    if not rows:
        return
    jobs = replace(leaderboard, rows=rows)
    yield from plot_learning_curve(jobs)
    problems = [
        list_in_job_order(manifest, group[: len(PALETTE) - 1])
        for group in group_by_problem(rows)[:MAX_PROBLEMS]
    ]
    problems.sort(key=lambda group: manifest.jobs.index(group[0].run.folder.name))
    yield from plot_solvers(jobs, problems)
    yield from plot_hyperparameters(jobs)
