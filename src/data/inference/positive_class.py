"""Resolving `dataset.pos_label`."""

from dataclasses import replace

from data.inference.context import InferenceLog
from data.names import format_names
from data.splits import DataError, Splits
from data.submissions import format_labels

# YAML reads an unquoted yes or no as a Boolean.
_BOOLEAN_SPELLINGS = {"true": ("yes", "on", "1"), "false": ("no", "off", "0")}


def set_positive_class(splits: Splits, pos_label: object, log: InferenceLog) -> Splits:
    """Apply `pos_label` if it is given, and note the positive class of a binary problem."""
    if splits.schema.pos_label is None:
        if pos_label is not None:
            raise DataError(f"dataset.pos_label={pos_label} needs a label with two classes")
        return splits
    spellings = format_labels(splits.schema, splits.classes)
    if pos_label is not None:
        index = _find_class(str(pos_label), spellings, list(map(str, splits.classes)))
        splits = replace(
            splits, schema=replace(splits.schema, pos_label=str(splits.classes[index]))
        )
    log.add_note(f"The positive class is {spellings[splits.positive_index]} (dataset.pos_label).")
    return splits


def _find_class(text: str, spellings: list[str], names: list[str]) -> int:
    if text in spellings:
        return spellings.index(text)
    keys = (text.casefold(), *_BOOLEAN_SPELLINGS.get(text.casefold(), ()))
    for index, pair in enumerate(zip(spellings, names, strict=True)):
        if any(name.casefold() in keys for name in pair):
            return index
    raise DataError(f"dataset.pos_label={text} is not one of the classes {format_names(spellings)}")
