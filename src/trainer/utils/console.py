"""Terminal output. Progress and warnings go to stderr, and results to stdout."""

import sys
import textwrap
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from trainer.utils.formatting import format_metrics
from trainer.utils.types import StepMetrics

PROGRESS_SECONDS = 2.0  # between progress lines where stderr is not a terminal
LINE_WIDTH = 100
LABEL_WIDTH = 15
REDIRECTED_TABLE_WIDTH = 200
NON_BREAKING_SPACE = "\0"  # in a field's text, printed as a space at which no line is wrapped

# Called with the name of a stage, such as a fold, and the metrics of its latest step.
ProgressDisplay = Callable[[str, StepMetrics], None]


def print_status(text: str) -> None:
    """Print a line to stderr."""
    print(text, file=sys.stderr, flush=True)


def print_warning(text: str) -> None:
    """Print a warning to stderr."""
    print_status(f"Warning: {text}")


@contextmanager
def show_progress(
    name: str, quiet_seconds: float = 0, live: bool = True
) -> Iterator[ProgressDisplay]:
    """Yield a display: a live line on a terminal, else periodic lines after `quiet_seconds`."""
    if live and sys.stderr.isatty():
        from rich.console import Console
        from rich.text import Text

        with Console(stderr=True).status(Text(name)) as status:
            yield lambda stage, metrics: status.update(Text(_format_progress(name, stage, metrics)))
        return
    next_print_time = time.monotonic() + quiet_seconds

    def print_progress(stage: str, metrics: StepMetrics) -> None:
        nonlocal next_print_time
        if time.monotonic() >= next_print_time:
            print_status(_format_progress(name, stage, metrics))
            next_print_time = time.monotonic() + PROGRESS_SECONDS

    yield print_progress


def print_fields(fields: Sequence[tuple[str, str]]) -> None:
    """Print (label, text) pairs in two columns, except those with empty text."""
    for label, text in fields:
        if not text:
            continue
        paragraph = textwrap.fill(
            text,
            LINE_WIDTH,
            initial_indent=f"  {label} ".ljust(LABEL_WIDTH),
            subsequent_indent=" " * LABEL_WIDTH,
            break_long_words=False,
            break_on_hyphens=False,
        )
        print(paragraph.replace(NON_BREAKING_SPACE, " "))


def print_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    """Print aligned columns. No cell is interpreted as markup."""
    from rich.console import Console
    from rich.markup import escape
    from rich.table import Table
    from rich.text import Text

    table = Table(*map(escape, header), box=None, header_style="bold", padding=(0, 0, 0, 2))
    for row in rows:
        table.add_row(*map(Text, row))
    Console(width=None if sys.stdout.isatty() else REDIRECTED_TABLE_WIDTH).print(table)


def _format_progress(name: str, stage: str, metrics: StepMetrics) -> str:
    values = format_metrics({key: value for key, value in metrics.items() if key != "step"})
    progress = f"{stage} step {metrics['step']}  {values}".strip()
    return f"{name}  {progress}"
