"""A Kaggle download: a training file, a test file and a sample submission in one directory."""

import re
from pathlib import Path
from typing import Any

from data.names import format_names
from data.splits import DataError, Splits
from data.table import table

# File names without their suffixes, in lower case and without separators, in order of preference.
FILE_PATTERNS = {
    "train": ("train", "train(ing)?(data|set)?", ".+train"),
    "test": ("test", "test(ing)?(data|set)?", ".+test"),
    "sample_submission": (
        "samplesubmission",
        "gendersubmission",
        ".*(sample|example).*submi.*|submi.*(sample|example|format).*",
    ),
}


def competition(data_dir: str = ".", **options: Any) -> Splits:
    """Load the files of a competition under their usual names.

    Parameters
    ----------
    data_dir : str, default="."
        The directory of the download.
    **options
        The arguments of `data.table.table`. `train`, `test` and `sample_submission` are looked
        for in `data_dir` unless they are given.

    Returns
    -------
    splits : Splits
        The samples and their schema.
    """
    directory = Path(str(data_dir)).expanduser()
    if not directory.is_dir():
        raise DataError(f"data_dir={data_dir}: no such directory")
    names = sorted(path.name for path in directory.iterdir() if path.is_file())
    for key, patterns in FILE_PATTERNS.items():
        if options.get(key) is None:
            options[key] = _find_file(directory, names, key, patterns)
        if options[key] is None and key != "sample_submission":
            raise DataError(
                f"{directory}: has no {key} file among {format_names(names) or 'its entries'}; "
                f"set data_dir to the unpacked download, or name the file with dataset.{key}"
            )
    return table(data_dir=data_dir, **options)


def _find_file(
    directory: Path, names: list[str], key: str, patterns: tuple[str, ...]
) -> str | None:
    stems = {name: re.sub(r"[\W_]", "", name.split(".")[0]).lower() for name in names}
    for pattern in patterns:
        matches = sorted((name for name in names if re.fullmatch(pattern, stems[name])), key=len)
        # train.csv.zip beside train.csv is the same table.
        if not all(name.startswith(matches[0]) for name in matches):
            raise DataError(
                f"{directory}: has {format_names(matches)}; choose one with dataset.{key}"
            )
        if matches:
            return matches[0]
    return None
