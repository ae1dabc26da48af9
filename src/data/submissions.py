"""Prediction files for classification and regression."""

import csv
import io
import re
import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from data.names import MAX_DISPLAY_LENGTH
from data.schema import Schema, Targets
from data.splits import DataError, Split

# A formula starts with "=". After a sign, text can call a function, a program or another
# workbook only through "(", "|" or "!". Some spreadsheets also accept the full-width forms.
_FORMULA = re.compile(
    r"[\s\x00-\x1f\ufeff]*([=＝]+[^=>]|[-+@=－＋＠＝].*[(|!（｜！])",
    re.DOTALL,
)


def escape_formula(text: str) -> str:
    """Prefix an apostrophe if a spreadsheet would run `text`. -5, +ve and @name are unchanged."""
    return f"'{text}" if _FORMULA.match(text) else text


def format_csv(rows: Iterable[Sequence[object]], delimiter: str = ",") -> str:
    """Return CSV text with LF line ends, in which no cell can start a row of its own."""
    rows = list(rows)
    buffer = io.StringIO()
    csv.writer(buffer, delimiter=delimiter, lineterminator="\n").writerows(rows)
    if "\r" in buffer.getvalue():  # minimal quoting may leave a carriage return bare
        buffer = io.StringIO()
        writer = csv.writer(buffer, delimiter=delimiter, lineterminator="\n", quoting=csv.QUOTE_ALL)
        writer.writerows(rows)
    return buffer.getvalue()


def write_lines(schema: Schema, path: Path, split: Split, y_pred: Targets) -> None:
    """Write one prediction per line, without a header."""
    lines = _escape_cells(schema, format_labels(schema, y_pred))
    path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8", newline="")


def write_csv(schema: Schema, path: Path, split: Split, y_pred: Targets) -> None:
    """Write a header, then the id and prediction of each sample."""
    if np.asarray(y_pred).dtype.kind == "f" and not np.isfinite(y_pred).all():
        row = np.isfinite(y_pred).argmin()
        raise DataError(f"{path.name} was not written: prediction {row + 1} is not a finite number")
    submission = schema.submission
    names = [name for name in submission.header if name != submission.id_name]
    name = names[0] if names else schema.label_column or "label"
    _write_submission(schema, path, split, {name: format_labels(schema, y_pred)})


def write_probability_submission(
    schema: Schema, path: Path, split: Split, classes: Targets, probabilities: np.ndarray
) -> None:
    """Write the probability columns of the sample submission."""
    if not np.isfinite(probabilities).all():
        raise DataError(f"{path.name} was not written: a probability is not a finite number")
    by_class = dict(zip(map(str, classes), np.transpose(probabilities), strict=True))
    columns = {
        name: list(map(str, by_class.get(label, np.zeros(len(split))).tolist()))
        for name, label in schema.submission.probability_columns.items()
    }
    _write_submission(schema, path, split, columns)


def write_validation_predictions(
    schema: Schema,
    path: Path,
    split: Split,
    y_pred: np.ndarray,
    classes: Targets = None,
    probabilities: np.ndarray | None = None,
) -> None:
    """Write `id`, `prediction` and any probabilities. Without ids, rows are numbered from 1."""
    ids = split.ids
    if ids is None:
        ids = 1 + (np.arange(len(split)) if split.row_indices is None else split.row_indices)
    columns = [["id", *map(str, np.asarray(ids).tolist())]]
    for index, targets in enumerate(y_pred.reshape(len(split), -1).T, start=1):
        name = "prediction" if index == 1 else f"prediction_{index}"
        columns.append([name, *format_labels(schema, targets)])
    if probabilities is not None:
        columns += _format_probabilities(schema, classes, probabilities)
    _write_columns(schema, path, columns)


def write_probabilities(
    schema: Schema, path: Path, split: Split, classes: Targets, probabilities: np.ndarray
) -> None:
    """Write a header, then the id of each sample and its probability of each class."""
    columns = _format_probabilities(schema, classes, probabilities)
    ids = _format_ids(schema, split)
    if ids is not None:
        columns.insert(0, [schema.id_column or "id", *ids])
    _write_columns(schema, path, columns)


def _format_probabilities(
    schema: Schema, classes: Targets, probabilities: np.ndarray
) -> list[list[str]]:
    pairs = zip(format_labels(schema, classes), np.transpose(probabilities).tolist(), strict=True)
    return [[name, *map(str, values)] for name, values in pairs]


def _format_ids(schema: Schema, split: Split) -> list[str] | None:
    if split.ids is not None:
        return list(map(str, split.ids))
    if schema.submission.number_rows:
        return list(map(str, range(1, len(split) + 1)))
    return None


def _write_submission(
    schema: Schema, path: Path, split: Split, columns: dict[str, list[str]]
) -> None:
    """Write the ids, if there are any, and `columns`, in the order of any sample submission."""
    submission = schema.submission
    ids = _format_ids(schema, split)
    if ids is not None:
        columns = {submission.id_name or schema.id_column or "id": ids, **columns}
    _write_columns(schema, path, [[name, *columns[name]] for name in submission.header or columns])


def _write_columns(schema: Schema, path: Path, columns: list[list[str]]) -> None:
    """Write `columns`, each of which starts with its name."""
    columns = [_escape_cells(schema, cells) for cells in columns]
    delimiter = "\t" if path.suffix.lower() == ".tsv" else ","
    path.write_text(format_csv(zip(*columns, strict=True), delimiter), encoding="utf-8", newline="")


def _escape_cells(schema: Schema, cells: list[str]) -> list[str]:
    """Escape formulas with a warning, unless the submission format is verbatim."""
    formula = next(filter(_FORMULA.match, cells), None)
    if formula is None or schema.submission.verbatim:
        return cells
    warnings.warn(
        f"Wrote ' before text like {formula[:MAX_DISPLAY_LENGTH]!r}, which a spreadsheet would "
        "run as a formula. Train with dataset.verbatim=true to leave it unchanged.",
        stacklevel=2,
    )
    return [escape_formula(cell) for cell in cells]


def format_labels(schema: Schema, labels: Targets) -> list[str]:
    """Convert labels to text, with each class spelled as in the training file."""
    spellings = schema.labels.spellings
    return [spellings.get(text, text) for text in map(str, np.ravel(labels).tolist())]
