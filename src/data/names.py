"""Matching, generating and listing column names."""

from collections.abc import Sequence

MAX_DISPLAY_LENGTH = 40  # characters of a name or cell in a message
LABEL_NAMES = ("label", "target", "class", "y", "digit")  # recognized names of a label column


def normalize_name(name: str) -> str:
    """Remove letter case, whitespace, hyphens and underscores from a column name."""
    return "".join(name.split()).replace("_", "").replace("-", "").casefold()


def make_column_names(column_count: int) -> list[str]:
    """Generate the column names of a file that has no header."""
    return [f"column_{index}" for index in range(column_count)]


def format_names(names: Sequence[object], max_count: int = 12) -> str:
    """Join the first `max_count` names on one line, and count the rest."""
    text = ", ".join(" ".join(str(name).split())[:MAX_DISPLAY_LENGTH] for name in names[:max_count])
    if len(names) > max_count:
        return f"{text} and {len(names) - max_count} more"
    return text
