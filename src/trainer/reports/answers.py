"""answers.pdf: the tables and plots that `report.answers` lists under each question."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Self

from trainer.artifacts.result import Result
from trainer.config.catalog import ConfigNode
from trainer.reports import plotting
from trainer.reports.document import Document
from trainer.reports.metric_table import make_metric_table
from trainer.reports.page import Headline, Image, load_images
from trainer.reports.plots.catalog import make_run_plots
from trainer.selection.leaderboard import LeaderboardRow
from trainer.utils.console import print_warning
from trainer.utils.errors import TrainerError

ANSWERS_FILE = "answers.pdf"
MAX_ROWS = 12  # of one question
_TYPE_NAMES = {str: "text", bool: "true or false", list: "a list of names", dict: "a mapping"}


@dataclass(frozen=True)
class Answer:
    """One item of `report.answers`."""

    question: str = ""  # the heading
    text: str = ""
    jobs: dict[str, object] = field(default_factory=dict)  # the settings of the rows to show
    best: bool = False  # whether to show only the best of those rows
    columns: dict[str, str] = field(default_factory=dict)  # as in `report.columns`
    job_plots: list[str] = field(default_factory=list)  # drawn for each row
    plots: list[str] = field(default_factory=list)  # patterns for the plots beside the report

    @classmethod
    def from_config(cls, node: object, location: str) -> Self:
        """Validate `node`. `location` names it in error messages."""
        defaults = vars(cls())
        if not isinstance(node, dict) or not node.keys() <= defaults.keys():
            raise TrainerError(
                f"{location} must be a mapping with keys among {', '.join(defaults)}."
            )
        for key, value in node.items():
            expected_type = type(defaults[key])
            if not isinstance(value, expected_type):
                raise TrainerError(
                    f"{location}.{key} must be {_TYPE_NAMES[expected_type]}, not {value}."
                )
        answer = cls(**node)
        names = [*answer.jobs, *answer.columns, *answer.columns.values()]
        if not all(isinstance(name, str) for name in (*names, *answer.job_plots, *answer.plots)):
            raise TrainerError(f"{location}: the names of keys, columns and plots must be text.")
        return answer

    def select_rows(self, rows: Sequence[LeaderboardRow]) -> list[LeaderboardRow]:
        """Return the rows that have the settings `jobs`, in their given order."""
        selected = [
            row
            for row in rows
            if all(row.run.config.get_value(key) == value for key, value in self.jobs.items())
        ]
        if self.best:
            selected.sort(key=lambda row: row.score if row.run.lower_is_better else -row.score)
            return selected[:1]
        return selected


def write_answers(
    directory: Path,
    report: ConfigNode,
    headline: Headline,
    rows: Sequence[LeaderboardRow],
    captions: Mapping[str, str],
) -> None:
    """Write answers.pdf if `report` has answers. `captions` names the plots in `directory`."""
    try:
        answers = _parse_answers(report.get("answers") or [])
    except TrainerError as error:  # training has finished, and its results must still be written
        print_warning(f"{ANSWERS_FILE} was not written: {error}")
        return
    if not answers:
        return
    with plotting.use_style():
        document = Document()
        document.add_heading(str(report["title"]), font_size=15)
        document.add_paragraph(f"{headline.text}. {headline.uncertainty}")
        for warning in headline.warnings:
            document.add_paragraph(f"Warning: {warning}")
        if headline.submission_files:
            document.add_paragraph(f"Prediction files: {', '.join(headline.submission_files)}")
        for answer in answers:
            images = [
                image
                for pattern in answer.plots
                for image in load_images(directory, _filter_captions(captions, pattern))
            ]
            _add_answer(document, answer, answer.select_rows(rows), images)
        document.write(directory / ANSWERS_FILE)


def _parse_answers(nodes: object) -> list[Answer]:
    if not isinstance(nodes, list):
        raise TrainerError(f"report.answers must be a list, not {nodes}.")
    return [Answer.from_config(node, f"report.answers.{index}") for index, node in enumerate(nodes)]


def _filter_captions(captions: Mapping[str, str], pattern: str) -> dict[str, str]:
    return {name: text for name, text in captions.items() if fnmatchcase(name, f"{pattern}.png")}


def _add_answer(
    document: Document, answer: Answer, rows: list[LeaderboardRow], images: list[Image]
) -> None:
    document.add_heading(answer.question)
    document.add_paragraph(answer.text)
    if not rows:
        settings = " ".join(f"{key}={value}" for key, value in answer.jobs.items())
        document.add_paragraph(f"No finished job has {settings}.")
    if len(rows) > MAX_ROWS and (answer.columns or answer.job_plots):
        document.add_paragraph(f"The first {MAX_ROWS} of {len(rows)} jobs are shown.")
    rows = rows[:MAX_ROWS]
    if rows and answer.columns:
        document.add_table(make_metric_table({row.label: row.runs for row in rows}, answer.columns))
    job_images = [image for row in rows for image in _iter_job_images(row.run, answer.job_plots)]
    document.add_images([*job_images, *images])


def _iter_job_images(run: Result, names: Sequence[str]) -> Iterator[Image]:
    """Yield the run's named plots from their files, or draw them if a large sweep saved none."""
    for name in names:
        if saved_images := load_images(run.folder, _filter_captions(run.pictures, name)):
            yield from saved_images
        elif plot := next((each for each in make_run_plots(run) if each.name == name), None):
            yield Image(plot.render_png(), plot.caption)
