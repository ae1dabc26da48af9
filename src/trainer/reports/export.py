"""The files of command=export: tables as LaTeX and Markdown, and plots as vector PDF."""

import hashlib
from collections.abc import Iterable, Mapping
from pathlib import Path

from trainer.artifacts import files
from trainer.artifacts.manifest import SweepManifest
from trainer.artifacts.result import Result
from trainer.reports import plotting
from trainer.reports.markup import Table, format_latex_table, format_markdown_table
from trainer.reports.metric_table import make_metric_table
from trainer.reports.plots.catalog import make_run_plots, make_sweep_plots
from trainer.reports.plotting import Plot
from trainer.reports.sweep import list_compared_rows, make_leaderboard_table, make_requested_table
from trainer.selection.leaderboard import Leaderboard, build_leaderboard, build_leaderboards
from trainer.utils.errors import TrainerError
from trainer.utils.formatting import format_path

CHECKSUM_FILE = ".trainer-export.json"  # the SHA-256 of each file that an export wrote

Contents = dict[str, bytes]  # by file name


def render_run(result: Result) -> Contents:
    """Return the tables and plots of one run."""
    leaderboard = build_leaderboard(result.name, [result], [])
    leaderboard.winner.label = result.name
    requested_table = make_metric_table({result.name: [result]}, result.report.get("columns", {}))
    return _render_tables(leaderboard, requested_table) | _render_plots(make_run_plots(result))


def render_sweep(manifest: SweepManifest) -> Contents:
    """Return the tables and plots of a sweep's report. Several leaderboards prefix their names."""
    leaderboards = build_leaderboards(manifest.read_results(), manifest.keys)
    contents = {}
    for leaderboard in leaderboards:
        prefix = f"{leaderboard.name}_" if len(leaderboards) > 1 else ""
        for name, content in _render_leaderboard(manifest, leaderboard).items():
            contents[prefix + name] = content
    return contents


def write_export(directory: Path, contents: Mapping[str, bytes]) -> None:
    """Write `contents`, or nothing if that would replace a file other than an unedited export."""
    checksums = _read_checksums(directory / CHECKSUM_FILE)
    for name in contents:
        _check_replaceable(directory / name, checksums.get(name))
    checksums |= {name: _compute_checksum(content) for name, content in contents.items()}
    with files.open_staging_directory(directory) as staging:
        for name, content in contents.items():
            (staging / name).write_bytes(content)
        (staging / CHECKSUM_FILE).write_text(files.format_json(checksums), encoding="utf-8")
        files.move_into(directory, staging)


def _render_leaderboard(manifest: SweepManifest, leaderboard: Leaderboard) -> Contents:
    contents = _render_tables(leaderboard, make_requested_table(manifest, leaderboard))
    contents |= _render_plots(make_sweep_plots(manifest, leaderboard))
    contents |= _render_plots(make_run_plots(leaderboard.winner.run), "winner_")
    if compared_names := manifest.report.get("compare"):
        for row in list_compared_rows(manifest, leaderboard):
            plots = (plot for plot in make_run_plots(row.run) if plot.name in compared_names)
            contents |= _render_plots(plots, f"{row.run.folder.name}_")
    return contents


def _render_tables(leaderboard: Leaderboard, requested_table: Table) -> Contents:
    tables = {"leaderboard": make_leaderboard_table(leaderboard), "results": requested_table}
    contents = {}
    for stem, table in tables.items():
        if table:
            contents[f"{stem}.tex"] = format_latex_table(table).encode()
            contents[f"{stem}.md"] = format_markdown_table(table).encode()
    return contents


def _render_plots(plots: Iterable[Plot], prefix: str = "") -> Contents:
    with plotting.use_style():
        return {f"{prefix}{plot.name}.pdf": plot.render_pdf() for plot in plots}


def _read_checksums(path: Path) -> dict[str, str]:
    checksums = files.read_json(path) if path.exists() else {}
    if not isinstance(checksums, dict):
        raise TrainerError(f"{format_path(path)} is damaged: it does not hold checksums.")
    return checksums


def _check_replaceable(path: Path, exported_checksum: str | None) -> None:
    if not path.exists() and not path.is_symlink():
        return
    is_regular_file = path.is_file() and not path.is_symlink()
    if not is_regular_file or _compute_checksum(path.read_bytes()) != exported_checksum:
        raise TrainerError(
            f"{format_path(path)} would be overwritten, and it is not an unedited export. "
            "Move it, or choose another output directory."
        )


def _compute_checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
