"""Numbers, paths and names as text."""

import re
from pathlib import Path

from trainer.utils.types import StepMetrics

MAX_PLAIN_INTEGER = 1e9
MIN_FIXED_POINT = 0.001
MAX_SLUG_LENGTH = 80


def format_number(value: float | None) -> str:
    """Format counts as integers, scores up to 1 with four decimals, and others with six digits."""
    if value is None:
        return ""
    if isinstance(value, int):
        return str(int(value))
    if value.is_integer() and value != 1 and abs(value) < MAX_PLAIN_INTEGER:
        return str(int(value))
    if MIN_FIXED_POINT <= abs(value) <= 1:
        return f"{value:.4f}"
    return f"{value:.6g}"


def format_metrics(metrics: StepMetrics, separator: str = "  ") -> str:
    """Return each metric's name and value."""
    return separator.join(f"{name} {format_number(value)}" for name, value in metrics.items())


def format_path(path: Path) -> str:
    """Return `path` relative to the working directory if it is inside it."""
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


def make_slug(text: str) -> str:
    """Return a file name that needs no quoting in a shell or an override."""
    return re.sub(r"[^A-Za-z0-9_.]+", "-", text).strip("-.")[:MAX_SLUG_LENGTH]
