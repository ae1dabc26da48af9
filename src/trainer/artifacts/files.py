"""Atomic writes, checks of stored file names, and the JSON and CSV formats of a run directory."""

import csv
import json
import math
import secrets
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any, TypeAlias

from trainer.utils.errors import TrainerError
from trainer.utils.formatting import format_path

JsonValue: TypeAlias = Any  # what the json module parses

STAGING_PREFIX = ".partial-"
_protected_paths = ContextVar[set[Path]]("protected_paths")


def write_atomically(path: Path, content: str | bytes) -> None:
    """Write `path` so that readers see either its old or its complete new content."""
    if isinstance(content, str):
        content = content.encode()
    with open_staging_directory(path.parent) as staging:
        (staging / path.name).write_bytes(content)
        move_into(path.parent, staging)


@contextmanager
def open_staging_directory(directory: Path) -> Iterator[Path]:
    """Create a temporary subdirectory for files that `move_into` will move to `directory`."""
    staging = directory / f"{STAGING_PREFIX}{secrets.token_hex(4)}"
    try:
        staging.mkdir(parents=True)
        yield staging
    except OSError as error:  # report the destination, since the staging path is deleted
        if error.strerror and (not error.filename or STAGING_PREFIX in str(error.filename)):
            error.filename = str(directory)
        raise
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def remove_staging_directories(directory: Path) -> None:
    """Remove the staging directories that a killed process left in `directory`."""
    for staging in directory.glob(f"{STAGING_PREFIX}*"):
        shutil.rmtree(staging, ignore_errors=True)


def move_into(directory: Path, staging: Path) -> list[str]:
    """Move the entries of `staging` to `directory`, and return their names.

    A subdirectory is merged into an existing one. A symbolic link is replaced, never followed.
    """
    names = sorted(path.name for path in staging.iterdir())
    check_no_overwrite(directory, names)
    for name in names:
        source = staging / name
        destination = directory / name
        if destination.is_symlink():
            destination.unlink()
        if source.is_dir() and destination.is_dir():
            move_into(destination, source)
        else:
            source.replace(destination)
    return names


@contextmanager
def protect_paths(paths: set[Path]) -> Iterator[None]:
    """Make `move_into` raise `TrainerError` if a destination is in `paths`."""
    token = _protected_paths.set(paths)
    try:
        yield
    finally:
        _protected_paths.reset(token)


def check_no_overwrite(directory: Path, names: Iterable[str]) -> None:
    """Raise `TrainerError` if one of the entries `names` of `directory` is protected."""
    for name in names:
        if directory / name in _protected_paths.get(set()):
            raise TrainerError(
                f"{format_path(directory / name)} would be overwritten. Choose another directory."
            )


def remove_entries(directory: Path, names: Iterable[str]) -> None:
    """Remove the entries `names` of `directory`, without following symbolic links.

    A name such as "model/MLmodel" removes that entry, and its parent if that is left empty.
    """
    existing_names = {path.name for path in directory.iterdir()}
    for name in names:
        entry_name, _, nested_name = name.partition("/")
        if entry_name not in existing_names:
            continue
        path = directory / entry_name
        if path.is_symlink() or not path.is_dir():
            path.unlink(missing_ok=True)
        elif nested_name:
            remove_entries(path, [nested_name])
            with suppress(OSError):
                path.rmdir()
        else:
            shutil.rmtree(path)


def check_file_name(name: object, source: str | Path) -> None:
    """Raise `TrainerError` unless `name`, read from `source`, has no directory part."""
    is_valid = isinstance(name, str) and name not in ("", "..") and Path(name).name == name
    if not is_valid:
        raise TrainerError(f"{source}: {name!r} is not a file name without a directory part.")


def check_inside(path: Path, root: Path, source: Path) -> None:
    """Raise `TrainerError` if `path`, which `source` refers to, resolves outside `root`."""
    if not path.resolve().is_relative_to(root.resolve()):
        raise TrainerError(f"{source}: {path} leads outside the run directory.")


def check_entries(directory: Path, names: Iterable[str], source: Path) -> None:
    """Check that each of `names` is a file name, and not a link that leaves `directory`."""
    for name in names:
        check_file_name(name, source)
        if (directory / name).is_symlink():
            check_inside(directory / name, directory, source)


def format_json(value: object) -> str:
    """Return strict JSON, in which a non-finite value of a dict becomes null."""
    return json.dumps(_replace_non_finite(value), indent=2) + "\n"


def _replace_non_finite(value: object) -> object:
    if isinstance(value, dict):
        return {key: _replace_non_finite(item) for key, item in value.items()}
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value


def read_json(path: Path) -> JsonValue:
    """Parse a JSON file, raising `TrainerError` if it is invalid."""
    try:
        return json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise TrainerError(f"{path} is damaged: {error}.") from None


def format_csv(rows: Iterable[Sequence[object]]) -> str:
    """Return CSV text in which spreadsheet formulas are escaped."""
    from data import submissions  # imports pandas, which reading a result avoids

    return submissions.format_csv(
        [submissions.escape_formula(cell) if isinstance(cell, str) else cell for cell in row]
        for row in rows
    )


def read_csv(path: Path) -> list[list[str]]:
    """Return the rows of a CSV file that `format_csv` wrote."""
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.reader(file))
