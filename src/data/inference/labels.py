"""Inferring the task and the classes from the label column of the training file."""

import re
from collections import Counter

import numpy as np
import pyarrow as pa

from data.conversion.labels import is_integer, read_labels
from data.inference.context import InferenceLog
from data.names import MAX_DISPLAY_LENGTH, format_names
from data.parsing.categories import normalize_category
from data.parsing.numbers import is_missing
from data.parsing.raw_table import RawTable
from data.schema import LabelFormat
from data.splits import DataError

MAX_INFERRED_CLASSES = 30  # more distinct integers imply regression
MAX_CLASSES = 10_000
_MIN_NUMBERS_FOR_TYPO = 20  # a single text label among this many numbers is an error
# More integers than this are counts if their histogram is a smooth peak.
_MAX_UNORDERED_CLASSES = 10
_MAX_TAIL_RATIO = 0.35  # of the frequency of the lowest and the highest value to the peak's
_MIN_NEIGHBOR_CORRELATION = 0.6  # between the frequencies of adjacent values
_CLASS_TOKENS = ("none", "-")  # missing among numbers, but a class among text labels
_MIN_SPELLING_COUNT = 3  # a rarer spelling is a typo
_CODE_SAMPLE_ROWS = 200
_MAX_LISTED_CLASSES = 6
_CODE = re.compile(r"0\d+|true|false", re.IGNORECASE)  # parses as a number, but is a class name


def find_token_classes(table: RawTable, column: int, as_written: bool) -> list[str]:
    """Return the missing-value tokens that are classes, such as None beside Mild and Severe."""
    parsed = table.parse_column(column)
    number_count = np.count_nonzero(~np.isnan(parsed.values))
    is_numeric = number_count > len(parsed.unparsed_rows)
    if not len(parsed.find_missing_rows()) or (is_numeric and not as_written):
        return []
    texts = set(table.factorize_column(column)[1]) - {""}
    tokens = set(filter(is_missing, texts))
    classes = {token for token in tokens if token.lower() in _CLASS_TOKENS}
    if as_written or len(texts - tokens | classes) < 2:
        return sorted(tokens)
    return sorted(classes)


def infer_labels(
    table: RawTable, column: int, task: str | None, log: InferenceLog, as_written: bool = False
) -> tuple[LabelFormat, np.ndarray]:
    """Return the label format for `task`, which is inferred if None, and the labels.

    With `as_written`, every spelling is a class of its own.
    """
    if task == "regression" or (task is None and _is_regression_target(table, column)):
        label_format = LabelFormat("number")
    else:
        label_format = _infer_class_format(table, column, as_written)
    y = read_labels(table, column, label_format)
    distinct = np.unique(y)
    if len(distinct) == 1:
        raise DataError(f"{table.path}: every label in {table.names[column]!r} is {y[0]}")
    if task is None:
        log.add_task_note(f"{_describe_task(label_format, distinct)} (dataset.task).")
    return label_format, y


def _describe_task(label_format: LabelFormat, distinct: np.ndarray) -> str:
    if label_format.type == "number":
        return f"Regression: the label is a number with {len(distinct)} values"
    classes = format_names(distinct.tolist(), _MAX_LISTED_CLASSES)
    return f"Classification: the label has {len(distinct)} classes, {classes}"


def _is_regression_target(table: RawTable, column: int) -> bool:
    values, unparsed_rows = table.parse_column(column)
    numbers = values[np.isfinite(values)]
    distinct = np.unique(numbers)
    if len(distinct) <= 2 or len(unparsed_rows) >= len(numbers):
        return False
    if not is_integer(distinct).all():
        return True
    if len(distinct) <= min(MAX_INFERRED_CLASSES, len(numbers) / 2) and not _is_count(numbers):
        return False
    return not any(map(_CODE.fullmatch, table.get_text(column)[:_CODE_SAMPLE_ROWS]))


def _is_count(numbers: np.ndarray) -> bool:
    """Return whether integers have the histogram of a quantity, which class codes do not."""
    frequencies = np.unique(numbers, return_counts=True)[1]
    if len(frequencies) <= _MAX_UNORDERED_CLASSES:
        return False
    if max(frequencies[0], frequencies[-1]) > _MAX_TAIL_RATIO * frequencies.max():
        return False
    return bool(np.corrcoef(frequencies[:-1], frequencies[1:])[0, 1] > _MIN_NEIGHBOR_CORRELATION)


def _infer_class_format(table: RawTable, column: int, as_written: bool) -> LabelFormat:
    values, unparsed_rows = table.parse_column(column)
    numbers = values[np.isfinite(values)]
    if len(unparsed_rows) == 1 and len(numbers) >= _MIN_NUMBERS_FOR_TYPO:
        row = unparsed_rows[0]
        cause = f"{table.format_cell(row, column)} is the only label that is not a number"
        raise table.make_error(row, column, cause)
    is_typed = table.cells[column].type != pa.string()  # then numbers have no spellings
    if is_typed and is_integer(values).all() and len(np.unique(values)) <= MAX_INFERRED_CLASSES:
        return LabelFormat("integer")
    codes, texts = table.factorize_column(column)
    if len(texts) > min(MAX_CLASSES, max(MAX_INFERRED_CLASSES, len(codes) / 2)):
        cause = f"has {len(texts)} different labels in {len(codes)} rows, too many to be classes"
        raise DataError(f"{table.path}: {table.names[column]!r} {cause}")
    are_integers = len(numbers) and not len(unparsed_rows) and is_integer(numbers).all()
    if not are_integers or len(numbers) < len(values) or any(map(_CODE.fullmatch, texts)):
        if as_written:
            return LabelFormat("text", tuple(sorted(set(texts))))
        return LabelFormat("text", _find_text_classes(table, column, codes, texts))
    distinct, first_rows = np.unique(values, return_index=True)
    spellings = {
        f"{value:.0f}": texts[codes[row]]
        for value, row in zip(distinct, first_rows, strict=True)
        if np.isfinite(value) and f"{value:.0f}" != texts[codes[row]]
    }
    return LabelFormat("integer", spellings=spellings)


def _find_text_classes(
    table: RawTable, column: int, codes: np.ndarray, texts: list[str]
) -> tuple[str, ...]:
    """Return the sorted classes. Yes beside yes and no is an error, but hId beside hid is not."""
    classes = sorted(set(texts))
    counts = Counter[str]()
    for text, count in zip(texts, np.bincount(codes).tolist(), strict=True):
        counts[text] += count
    needs_all_spellings = len(set(map(normalize_category, classes))) == 1
    spellings: dict[str, str] = {}
    for text, count in counts.most_common():
        most_common = spellings.setdefault(normalize_category(text), text)
        is_deliberate = needs_all_spellings or any(map(_has_mixed_case, (text, most_common)))
        if most_common != text and not (is_deliberate and count >= _MIN_SPELLING_COUNT):
            cause = (
                f"the label {text[:MAX_DISPLAY_LENGTH]!r} is elsewhere written "
                f"{most_common[:MAX_DISPLAY_LENGTH]!r}; use one spelling, or name the label in "
                "dataset.keep to make each spelling a class"
            )
            raise table.make_error(np.argmax(np.array(texts)[codes] == text), column, cause)
    return tuple(classes)


def _has_mixed_case(text: str) -> bool:
    return text not in (text.lower(), text.upper(), text.title(), text.capitalize())
