"""Reading the files of all splits, with the settings that the training file determines."""

from dataclasses import replace
from pathlib import Path

from scipy import sparse

from data.conversion.frame import get_header_option
from data.inference.context import ColumnKey, InferenceLog
from data.names import normalize_name
from data.parsing.raw_table import RawTable
from data.readers.arrays import ARRAY_SUFFIXES, ArrayFile
from data.readers.base import FileContent, ReadOptions
from data.readers.files import read_file
from data.splits import DataError, Split


def read_split_files(
    paths: dict[str, Path], read_options: ReadOptions, log: InferenceLog
) -> tuple[dict[str, FileContent], ReadOptions]:
    """Return the content of each split, and the options as the training file completes them."""
    train, others = _read_training_file(paths, read_options, log)
    if isinstance(train, RawTable):
        read_options = _inherit_read_options(read_options, train)
    for split_name, path in paths.items():
        if split_name != "train":
            others[split_name] = read_file(path, replace(read_options, split_name=split_name))
    if isinstance(train, Split) and train.y is None and not sparse.issparse(train.X):
        train = RawTable.from_matrix(paths["train"], train.X)  # the label is one of its columns
    for content in (train, *others.values()):
        if isinstance(content, RawTable):
            for note in content.notes:
                log.add_note(note)
    return {"train": train, **others}, read_options


def read_sample_submission(path: Path, options: ReadOptions) -> RawTable:
    """Read a sample submission, which always starts with its header."""
    sample = read_file(
        path,
        replace(
            options,
            split_name="test",
            header=True,
            column_names=(),
            file=replace(options.file, skip_rows=None),
        ),
    )
    if not isinstance(sample, RawTable):
        raise DataError(f"{path}: a sample submission must be a table with a header")
    return sample


def _read_training_file(
    paths: dict[str, Path], options: ReadOptions, log: InferenceLog
) -> tuple[FileContent, dict[str, FileContent]]:
    """Return the training content, and the splits in the same file that `paths` lacks."""
    path = paths["train"]
    embedded: dict[str, FileContent] = {}
    if path.suffix.lower() not in ARRAY_SUFFIXES:
        content = read_file(path, options)
        if options.header is None and _has_label_in_first_row(content, options.label):
            content = read_file(path, replace(options, header=True))
        return content, embedded
    file = ArrayFile.load(path, options.file)
    for split_name in ("val", "test"):
        split = None if split_name in paths else file.find_split(split_name)
        if split is not None:
            embedded[split_name] = split
            log.add_note(f"{path.name} also holds the {split_name} samples.")
    return file.select_content(options), embedded


def _has_label_in_first_row(content: FileContent, label: ColumnKey | None) -> bool:
    """Return whether the first data row contains the label's name, and so is a header."""
    if not isinstance(content, RawTable) or content.has_header or not isinstance(label, str):
        return False
    first_row = (normalize_name(str(column[0])) for column in content.cells.columns)
    return normalize_name(label) in first_row


def _inherit_read_options(options: ReadOptions, train: RawTable) -> ReadOptions:
    """Fill the unset options from the training file, for reading the other files."""
    header = options.header
    if header is None:
        parsed_columns = map(train.parse_column, range(len(train.names)))
        has_numbers = any(not len(parsed.unparsed_rows) for parsed in parsed_columns)
        header = get_header_option(train.has_header, has_numbers)
    separators = train.decimal_separators | options.decimal_separators
    names = tuple(name for name in train.names if name and name != options.label)
    return replace(options, header=header, decimal_separators=separators, column_names=names)
