"""Writing into an output directory: a previous run is replaced, and all other files are kept."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from trainer.artifacts import files
from trainer.artifacts.manifest import MANIFEST_FILE, SweepManifest
from trainer.artifacts.result import (
    ARRAYS_FILE,
    CONFIG_FILE,
    HISTORY_FILE,
    LEADERBOARD_FILE,
    MLMODEL_FILE,
    MODEL_DIRECTORY,
    MODEL_FILE,
    REPORT_FILE,
    RESULT_FILE,
    SAMPLES_FILE,
    VALIDATION_FILE,
    WINNERS_DIRECTORY,
    Result,
)
from trainer.utils.errors import TrainerError

_RUN_ENTRIES = (RESULT_FILE, REPORT_FILE, CONFIG_FILE, HISTORY_FILE, MODEL_DIRECTORY)
_SWEEP_ENTRIES = (RESULT_FILE, REPORT_FILE, LEADERBOARD_FILE, MANIFEST_FILE)
_MODEL_PATHS = [
    f"{MODEL_DIRECTORY}/{name}" for name in (MODEL_FILE, ARRAYS_FILE, SAMPLES_FILE, MLMODEL_FILE)
]


@contextmanager
def reserve_output_directory(directory: Path, is_sweep: bool) -> Iterator[None]:
    """Protect the user's files in `directory`, and fail at once on a predictable conflict."""
    was_interrupted = (directory / VALIDATION_FILE).exists() and not (
        directory / RESULT_FILE
    ).exists()
    user_paths: set[Path] = set()
    if directory.is_dir() and not was_interrupted:
        previous_names = {Path(name).parts[0] for name in list_previous_files(directory)}
        user_paths = {path for path in directory.iterdir() if path.name not in previous_names}
    with files.protect_paths(user_paths):
        files.check_no_overwrite(directory, _SWEEP_ENTRIES if is_sweep else _RUN_ENTRIES)
        yield


def list_previous_files(directory: Path) -> list[str]:
    """Return the relative paths that a previous run or sweep wrote, except its job directories."""
    names = []
    if manifest := SweepManifest.find(directory):
        names += [MANIFEST_FILE, *manifest.files]
    with suppress(OSError, TrainerError):
        result = Result.read(directory)
        names.append(RESULT_FILE)
        if not result.job:
            names += result.files
    # The user may have added files to these two directories.
    if MODEL_DIRECTORY in names:
        names = [name for name in names if name != MODEL_DIRECTORY] + _MODEL_PATHS
    if manifest and WINNERS_DIRECTORY in names:
        names = [name for name in names if name != WINNERS_DIRECTORY]
        names += manifest.winner_files or _list_winner_results(directory)
    return names


def _list_winner_results(directory: Path) -> list[str]:
    """Return the results and predictions in winners/, which version 0.1.0 did not record."""
    paths = []
    for path in directory.glob(f"{WINNERS_DIRECTORY}/*/{RESULT_FILE}"):
        with suppress(OSError, TrainerError):
            names = [RESULT_FILE, *Result.read(path.parent).prediction_files]
            paths += [f"{WINNERS_DIRECTORY}/{path.parent.name}/{name}" for name in names]
    return paths


def replace_previous_run(directory: Path, staging: Path) -> list[str]:
    """Replace the files of a previous run by those in `staging`, and return the new names."""
    files.check_no_overwrite(directory, [path.name for path in staging.iterdir()])
    previous_names = list_previous_files(directory)
    # result.json goes first, because its presence means that the other files are complete.
    previous_names.sort(key=lambda name: name != RESULT_FILE)
    files.remove_entries(directory, previous_names)
    return files.move_into(directory, staging)
