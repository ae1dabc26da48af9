"""The user's settings for a table, and the log of what was inferred."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from data.names import format_names
from data.parsing.file_options import FileOptions

ColumnKey: TypeAlias = str | int  # a column's name or position


@dataclass(frozen=True)
class TableOptions:
    """The arguments of `data.table.table` that affect the schema. None means infer."""

    label: ColumnKey | None = None
    id: ColumnKey | None = None  # or False for no id column
    task: str | None = None
    drop: Sequence[ColumnKey] = ()
    categorical: Sequence[ColumnKey] = ()
    keep: Sequence[ColumnKey] = ()
    day_first: bool | None = None
    file: FileOptions = field(default_factory=FileOptions)


@dataclass
class InferenceLog:
    """One sentence for each decision, for the run summary."""

    notes: list[str] = field(default_factory=list)
    task_notes: list[str] = field(default_factory=list)  # those about the label and the task

    def add_note(self, note: str) -> None:
        if note not in self.notes:
            self.notes.append(note)

    def add_task_note(self, note: str) -> None:
        self.add_note(note)
        self.task_notes.append(note)

    def add_column_note(self, decision: str, names: list[str]) -> None:
        """Record a decision about the columns `names`, if there are any."""
        if names:
            self.add_note(f"{decision}: {format_names(names)}.")
