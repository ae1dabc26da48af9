"""The interface of a table reader: a function of `(path, options)` that returns `FileContent`."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeAlias

from data.parsing.file_options import FileOptions
from data.parsing.raw_table import RawTable
from data.schema import DecimalSeparators
from data.splits import Split


@dataclass(frozen=True)
class ReadOptions:
    """The settings of a reader, which ignores those that do not apply to its format.

    Parameters
    ----------
    split_name : {"train", "val", "test"}, default="test"
        The samples to select from a file that holds several splits.
    label, id : str, int or None
        The names of the label and id variables in an array file.
    header : bool or None
        Whether a text file starts with column names. None infers it.
    numeric : bool, default=False
        Whether to try the fast path for text files that hold only plain numbers.
    decimal_separators : dict of str to str
        For each delimiter, the decimal separator of a file whose numbers do not determine it.
    column_names : tuple of str
        The columns of training, which identify the header of a further file.
    file : FileOptions
        The encoding, the delimiter and the other settings of the user, with the size limits.
    """

    split_name: str = "test"
    label: str | int | None = None
    id: str | int | None = None
    header: bool | None = None
    numeric: bool = False
    decimal_separators: DecimalSeparators = field(default_factory=dict)
    column_names: tuple[str, ...] = ()
    file: FileOptions = field(default_factory=FileOptions)


# A table with columns, or a matrix of samples with the labels and ids stored beside it.
FileContent: TypeAlias = RawTable | Split
Reader: TypeAlias = Callable[[Path, ReadOptions], FileContent]
