"""Which existing files `command=predict` may replace: only those that it wrote itself."""

import hashlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from trainer.artifacts import files
from trainer.artifacts.result import RESULT_FILE, Result
from trainer.utils.errors import TrainerError
from trainer.utils.formatting import format_path

# In each output directory: the SHA-256 digest of every file that was written there, by name.
# A format cannot identify these files, because true labels have the same one.
DIGESTS_FILE = ".trainer-predictions.json"


def move_predictions(directory: Path, staging: Path, input_path: Path, result: Result) -> list[str]:
    """Move the files of `staging` to `directory` and return their names, or else move none."""
    digests = _read_digests(directory)
    for new_path in sorted(staging.iterdir()):
        path = directory / new_path.name
        new_digest = _compute_digest(new_path)
        if path.exists():
            _check_not_used(path, input_path, result)
            digest = _compute_digest(path) if path.is_file() else ""
            is_replaceable = digest in (digests.get(path.name), hashlib.sha256().hexdigest())
            if not is_replaceable and digest == new_digest:
                continue  # nothing is lost, but the file remains the user's
            if not is_replaceable:
                raise TrainerError(
                    f"{format_path(path)} exists and is not a prediction file as command=predict "
                    "wrote it. Remove it, or choose another output=."
                )
        digests[path.name] = new_digest
    names = files.move_into(directory, staging)
    files.write_atomically(directory / DIGESTS_FILE, files.format_json(digests))
    return names


def _read_digests(directory: Path) -> dict[str, str]:
    with suppress(OSError, ValueError, TypeError):
        return dict(files.read_json(directory / DIGESTS_FILE))
    return {}


def _compute_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _check_not_used(path: Path, input_path: Path, result: Result) -> None:
    """Raise `TrainerError` if `path` is the input, or a file that the run read or wrote."""
    descriptions = {
        **dict.fromkeys(_iter_configured_paths(result), "a data file of the run"),
        **{result.folder / name: "a file of the run" for name in (RESULT_FILE, *result.files)},
        input_path: "the input file",
    }
    for protected_path, description in descriptions.items():
        with suppress(OSError):  # most settings are not paths
            if path.samefile(protected_path):
                raise TrainerError(f"{format_path(path)} is {description}. Choose another output=.")


def _iter_configured_paths(result: Result) -> Iterator[Path]:
    """Yield each path that a value of the run's config might name."""
    params = result.config.get_params()
    data_directory = Path(str(params.get("dataset.data_dir", "."))).expanduser()
    for value in params.values():
        for item in value if isinstance(value, list) else [value]:
            if isinstance(item, str):
                yield Path(item)
                with suppress(RuntimeError):  # "~name" is not a home directory
                    yield data_directory / Path(item).expanduser()
