"""The error type for invalid input, and one-line error messages."""

import difflib
import sys
import traceback
from collections.abc import Iterable
from pathlib import Path

from trainer.utils.imports import PACKAGES, SOURCE_ROOT


class TrainerError(ValueError):
    """An error that the user can correct, with a message that says how."""


def format_error(error: BaseException) -> str:
    """Return the cause of `error` as one line, with its location if that is in the user's code."""
    error = unwrap_hydra_error(error)
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    message = " ".join(str(error).split())
    is_self_explanatory = isinstance(error, ValueError) or _is_hydra_error(error)
    if not (message and is_self_explanatory):
        message = f"{type(error).__name__}: {message}".rstrip(": ")
    return message + _format_user_location(error)


def unwrap_hydra_error(error: BaseException) -> BaseException:
    """Return the exception that Hydra wrapped in `error`, or `error` itself."""
    while _is_hydra_error(error) and error.__cause__ is not None:
        error = error.__cause__
    return error


def suggest_name(name: str, valid_names: Iterable[str]) -> str:
    """Return ' Did you mean x?' if one of `valid_names` is similar to `name`, else ''."""
    names_by_lowercase = {valid_name.lower(): valid_name for valid_name in valid_names}
    matches = difflib.get_close_matches(name.lower(), names_by_lowercase, n=1)
    return f" Did you mean {names_by_lowercase[matches[0]]}?" if matches else ""


def make_unknown_name_error(kind: str, name: str, valid_names: Iterable[str]) -> TrainerError:
    """Return the error for a `name` that is not among `valid_names`."""
    names = list(valid_names)
    return TrainerError(
        f"Unknown {kind} '{name}'.{suggest_name(name, names)} Choose from: {', '.join(names)}."
    )


def _is_hydra_error(error: BaseException) -> bool:
    return type(error).__module__.startswith("hydra")


def _format_user_location(error: BaseException) -> str:
    """Return the innermost file and line of the traceback under the working directory."""
    library_directories = [Path(sys.prefix), Path(sys.base_prefix)]
    library_directories += [SOURCE_ROOT / name for name in ("trainer", *PACKAGES)]
    for frame, line_number in reversed(list(traceback.walk_tb(error.__traceback__))):
        path = Path(frame.f_code.co_filename)
        is_library = any(path.is_relative_to(directory) for directory in library_directories)
        if path.is_relative_to(Path.cwd()) and not is_library:
            return f" ({path.relative_to(Path.cwd())}, line {line_number})"
    return ""
