"""The plots and report of one run."""

from trainer.artifacts import files
from trainer.artifacts.result import Result
from trainer.reports.answers import write_answers
from trainer.reports.metric_table import make_metric_table
from trainer.reports.page import Headline, Section, load_images, save_plots, write_page
from trainer.reports.plots.catalog import make_run_plots
from trainer.reports.sentences import describe_score, describe_uncertainty, list_warnings
from trainer.selection.leaderboard import LeaderboardRow, build_leaderboard
from trainer.utils.formatting import format_number

_NO_PLOTS_NOTE = (
    "A large sweep draws plots for its winner only. "
    "To draw these: python -m trainer command=report run=<this directory>"
)


def write_run_report(result: Result, with_plots: bool, with_estimate: bool = False) -> None:
    """Write the report, and record its files and the score estimate in `result`."""
    uncertainty = ""
    if with_plots or with_estimate:
        leaderboard = build_leaderboard(result.name, [result], [])
        result.score_estimate = leaderboard.score_estimate
        uncertainty = describe_uncertainty(leaderboard)
    summary = describe_score(result, result.score)
    if "lam" not in result.metrics:
        summary += f", at {result.step_name} {result.best_step}"
    headline = Headline(
        summary,
        uncertainty,
        [result.predictions] if result.predictions else [],
        result.command,
        list_warnings(result),
    )
    requested_table = make_metric_table({result.name: [result]}, result.report.get("columns", {}))
    report = {**result.report, "title": result.report.get("title") or result.name}
    with files.open_staging_directory(result.folder) as staging:
        plot_section = Section("Plots", _NO_PLOTS_NOTE)
        if with_plots:
            result.pictures = save_plots(staging, make_run_plots(result))
            plot_section = Section("Plots", images=load_images(staging, result.pictures))
            rows = [LeaderboardRow([result], result.name, {})]
            write_answers(staging, report, headline, rows, result.pictures)
        sections = [
            Section("Results", table=requested_table),
            plot_section,
            *make_run_sections(result),
        ]
        write_page(staging, report["title"], report.get("notes", []), [headline], sections)
        result.add_files(files.move_into(result.folder, staging))


def redraw_run_report(result: Result) -> None:
    """Write the report again with plots, and then result.json."""
    write_run_report(result, with_plots=True)
    result.write()


def make_run_sections(result: Result, title_suffix: str = "") -> list[Section]:
    """Return the tables of the run's scores and settings."""
    other_splits = {"held out": result.holdout_metrics, "test": result.test_metrics}
    other_splits = {name: metrics for name, metrics in other_splits.items() if metrics}
    scores = [
        [
            "metric",
            f"{result.step_name} {result.best_step}",
            f"last {result.step_name}",
            *other_splits,
        ]
    ]
    for name, value in (result.metrics | result.figures).items():
        values = [value, result.final_metrics.get(name)]
        for metrics in other_splits.values():
            values.append(
                metrics.get(name.removeprefix("val_")) if name.startswith("val_") else None
            )
        scores.append([name, *map(format_number, values)])
    settings = {
        **{key: value for key, value in result.config.get_params().items() if value is not None},
        **{f"{split_name} samples": size for split_name, size in result.sizes.items()},
        "data hash": result.hashes["data"],
        **({"MLflow run": result.run_id} if result.run_id else {}),
        "environment": ", ".join(f"{name} {text}" for name, text in result.environment.items()),
    }
    settings_table = [["key", "value"], *([key, str(value)] for key, value in settings.items())]
    return [
        Section(f"Scores{title_suffix}", " ".join(result.notes), scores),
        Section(f"Settings{title_suffix}", table=settings_table),
    ]
