"""The plots and report of a sweep."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from trainer.artifacts import files
from trainer.artifacts.manifest import SweepManifest
from trainer.artifacts.result import LEADERBOARD_FILE, Result, format_command
from trainer.reports.answers import write_answers
from trainer.reports.metric_table import make_metric_table
from trainer.reports.page import Headline, Image, Section, load_images, save_plots, write_page
from trainer.reports.plots.catalog import list_in_job_order, make_sweep_plots
from trainer.reports.run import make_run_sections
from trainer.reports.sentences import (
    describe_score,
    describe_uncertainty,
    format_range,
    list_warnings,
)
from trainer.selection.leaderboard import Leaderboard, LeaderboardRow
from trainer.utils.colors import PALETTE
from trainer.utils.formatting import format_number

MAX_TABLE_ROWS = 50
METRIC_TABLE_FILE = "figures.csv"
MODEL_COLUMNS = ("objective", "loocv")


def write_sweep_report(
    staging: Path, manifest: SweepManifest, leaderboards: list[Leaderboard], winners: list[Result]
) -> None:
    """Write report.html into `staging`, and each leaderboard's plots beside its winner."""
    title = manifest.report.get("title") or _make_default_title(manifest, leaderboards)
    report = {**manifest.report, "title": title}
    headlines = []
    sections = []
    for leaderboard, winner in zip(leaderboards, winners, strict=True):
        subdirectory = winner.folder.relative_to(manifest.directory)
        directory = staging / subdirectory
        title_suffix = f" on {leaderboard.name}" if len(leaderboards) > 1 else ""
        headline = _make_headline(manifest, leaderboard, subdirectory)
        headlines.append(headline)
        captions = save_plots(directory, make_sweep_plots(manifest, leaderboard))
        sections += _make_sections(directory, manifest, leaderboard, captions, title_suffix)
        rows = list_in_job_order(manifest, leaderboard.rows)
        write_answers(directory, report, headline, rows, captions)
    if manifest.failures:
        failures = [[failure.label, failure.error] for failure in manifest.failures]
        sections.append(Section("Jobs that did not finish", table=[["job", "cause"], *failures]))
    sections.append(Section("Command of the sweep", format_command(manifest.overrides)))
    write_page(staging, title, manifest.report.get("notes", []), headlines, sections)


def make_leaderboard_table(leaderboard: Leaderboard) -> list[Sequence[str]]:
    """Return the leaderboard as text with a header, without the columns that are empty."""
    records = [
        _format_row(leaderboard, rank, row) for rank, row in enumerate(leaderboard.rows, start=1)
    ]
    columns = [name for name in records[0] if any(record[name] for record in records)]
    return [columns, *([record[name] for name in columns] for record in records)]


def make_requested_table(manifest: SweepManifest, leaderboard: Leaderboard) -> list[Sequence[str]]:
    """Return the table of `report.columns`, which is empty if there are none."""
    rows = list_in_job_order(manifest, leaderboard.rows[:MAX_TABLE_ROWS])
    columns = manifest.report.get("columns", {})
    return make_metric_table({row.label: row.runs for row in rows}, columns)


def list_compared_rows(manifest: SweepManifest, leaderboard: Leaderboard) -> list[LeaderboardRow]:
    """Return the rows for which the report shows the plots of `report.compare`."""
    return list_in_job_order(manifest, leaderboard.rows[: len(PALETTE)])


def _make_default_title(manifest: SweepManifest, leaderboards: list[Leaderboard]) -> str:
    ensemble_count = sum(bool(row.run.members) for each in leaderboards for row in each.rows)
    job_count = len(manifest.jobs) + len(manifest.failures) - ensemble_count
    if job_count <= 1:
        return "One job"
    return f"The best of {job_count} jobs" + " and their ensemble" * bool(ensemble_count)


def _format_row(leaderboard: Leaderboard, rank: int, row: LeaderboardRow) -> dict[str, str]:
    record = {
        "#": str(rank),
        "job": row.label if row.converged else f"{row.label} (not converged)",
        leaderboard.metric: format_number(row.score),
        "spread": "",
        "95% interval": "",
        "vs winner": "",
        "step": str(row.run.best_step),
    }
    if row.score_std is not None:
        record["spread"] = f"± {row.score_std:.2g} ({len(row.runs)} seeds)"
    if row.interval:
        record["95% interval"] = format_range(row.interval.low, row.interval.high)
        record["vs winner"] = "tied" if row.is_tied else "worse"
        if rank == 1:
            record["vs winner"] = "winner"
    metrics = row.metrics
    record["lam"] = f"{metrics['lam']:g}" if "lam" in metrics else ""
    for name in (leaderboard.metric.replace("val_", "train_"), *MODEL_COLUMNS):
        record[name] = format_number(metrics.get(name))
    return record


def _make_headline(
    manifest: SweepManifest, leaderboard: Leaderboard, subdirectory: Path
) -> Headline:
    winner = leaderboard.winner
    # The row's label omits a key in which only failed jobs or other leaderboards differ.
    label = winner.run.config.format_label([key for key in manifest.keys if _is_setting(key)])
    best_runs = leaderboard.list_best_runs_by_prediction_file()
    warnings = list_warnings(winner.run)
    if manifest.failures:
        warnings.append(f"{len(manifest.failures)} of the jobs did not finish; see below.")
    return Headline(
        f"{label} wins on {leaderboard.name}, with {describe_score(winner.run, winner.score)}",
        describe_uncertainty(leaderboard),
        [(subdirectory / run.predictions).as_posix() for run in best_runs if run.predictions],
        winner.run.command,
        warnings,
    )


def _is_setting(key: str) -> bool:
    return key.partition(".")[0] != "dataset" and not key.endswith(("seed", "random_state"))


def _make_sections(
    directory: Path,
    manifest: SweepManifest,
    leaderboard: Leaderboard,
    captions: dict[str, str],
    title_suffix: str,
) -> list[Section]:
    """Also write the requested metric table into `directory`."""
    requested_table = make_requested_table(manifest, leaderboard)
    if requested_table:
        table_text = files.format_csv(requested_table)
        (directory / METRIC_TABLE_FILE).write_text(table_text, encoding="utf-8")
    truncation_note = ""
    if len(leaderboard.rows) > MAX_TABLE_ROWS:
        truncation_note = f"The first {MAX_TABLE_ROWS} rows; {LEADERBOARD_FILE} has all."
    leaderboard_table = make_leaderboard_table(leaderboard)[: MAX_TABLE_ROWS + 1]
    winner = leaderboard.winner
    return [
        Section(f"Results{title_suffix}", table=requested_table),
        Section(f"Leaderboard{title_suffix}", truncation_note, leaderboard_table),
        Section(f"The jobs compared{title_suffix}", images=load_images(directory, captions)),
        Section(f"Each job{title_suffix}", images=_load_job_images(manifest, leaderboard)),
        Section(
            f"The winner{title_suffix}: {winner.label}",
            images=load_images(winner.run.folder, winner.run.pictures),
        ),
        *make_run_sections(winner.run, f" of the winner{title_suffix}"),
    ]


def _load_job_images(manifest: SweepManifest, leaderboard: Leaderboard) -> list[Image]:
    """Return the plots that `report.compare` names, for each of the best rows."""
    images = []
    for name in manifest.report.get("compare", []):
        for row in list_compared_rows(manifest, leaderboard):
            captions = {key: text for key, text in row.run.pictures.items() if key == f"{name}.png"}
            for image in load_images(row.run.folder, captions):
                images.append(replace(image, caption=f"{row.label}. {image.caption}"))
    return images
