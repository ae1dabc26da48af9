"""Resolution of the `run` key to a directory."""

import atexit
import re
import shutil
import tempfile
from pathlib import Path

from trainer.artifacts.result import LEADERBOARD_FILE, MODEL_DIRECTORY, RESULT_FILE, Result
from trainer.tracking.client import Tracker, open_tracker
from trainer.tracking.messages import DownloadRun
from trainer.tracking.uri import get_sqlite_path, get_tracking_uri
from trainer.utils.errors import TrainerError

_RUN_ID = re.compile("[0-9a-f]{32}")


def locate_directory(run: str | None, downloads: Path | None = None) -> Path:
    """Return the directory of a run or sweep.

    For an MLflow run id, the artifacts of the run, or of a sweep's winner, are downloaded into
    `downloads`, by default a temporary directory.
    """
    if run is None:
        raise TrainerError("run is required: run=outputs/<directory>, or run=<MLflow run id>.")
    run = str(run)
    directory = Path(run).expanduser().absolute()
    if directory.is_dir():
        if directory.name == MODEL_DIRECTORY and (directory.parent / RESULT_FILE).exists():
            return directory.parent
        return directory
    if not _RUN_ID.fullmatch(run):
        raise TrainerError(f"run={run} is neither a directory nor an MLflow run id.")
    tracker = open_existing_tracker()
    if downloads is None:
        downloads = Path(tempfile.mkdtemp(prefix="trainer-"))
        atexit.register(shutil.rmtree, downloads, ignore_errors=True)
    directory = downloads.absolute() / run
    if not tracker.call(DownloadRun(run, str(directory))):
        raise TrainerError(
            f"MLflow has no run {run} in {get_tracking_uri(Path.cwd())}. "
            "Check the working directory and MLFLOW_TRACKING_URI."
        )
    return directory


def locate_run(run: str | None) -> Path:
    """Return the directory of one job: for a sweep, that of its winner."""
    directory = locate_directory(run)
    if (directory / RESULT_FILE).is_file():
        return Result.read(directory).job_directory
    if (directory / LEADERBOARD_FILE).is_file():
        raise TrainerError(
            f"run={run} has a winner for each data set. Name one of the directories in winners/."
        )
    raise TrainerError(f"run={run} has no {RESULT_FILE}: it is not a run, or it did not finish.")


def open_existing_tracker() -> Tracker:
    """Return the tracker for a command that only reads the store, and so must not create one."""
    uri = get_tracking_uri(Path.cwd())
    database_path = get_sqlite_path(uri)
    if database_path and not database_path.exists():
        raise TrainerError(
            f"There are no runs here: {database_path} does not exist. Train a model first."
        )
    return open_tracker(uri, Path.cwd())
