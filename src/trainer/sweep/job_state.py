"""The state of each job of one launch, stored in files so that any launcher can share it."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal

from filelock import FileLock, Timeout

from trainer.artifacts import files
from trainer.utils import console

STATE_DIRECTORY = ".jobs"
STOP_FILE = "stop"

JobStatus = Literal["RUNNING", "FINISHED", "FAILED", "PRUNED", "STOPPED"]


@dataclass
class JobState:
    """One distinct job. Jobs with equal config hashes share it."""

    index: int  # the lowest Hydra job number with this config
    label: str
    model: str
    directory: str  # relative to the sweep directory
    host: str
    pid: int  # of the supervising process
    status: JobStatus = "RUNNING"
    error: str | None = None
    score: float | None = None
    utility: float = 0.0  # the score, signed so that higher is better
    seconds: float = 0.0
    refit_seconds: float = 0.0  # estimated; 0 without refit=true

    @property
    def is_final(self) -> bool:
        """False if the job has to run again when a launcher repeats it, as after preemption."""
        return self.status not in ("RUNNING", "STOPPED")


class JobStateStore:
    """The `JobState` files of one launch, keyed by config hash."""

    def __init__(self, sweep_directory: Path, launch_id: str) -> None:
        self.directory = sweep_directory / STATE_DIRECTORY / launch_id

    @contextmanager
    def lock_job(self, config_hash: str, label: str) -> Iterator[None]:
        """Exclude other processes, including cluster jobs that outlived an earlier launch."""
        self.directory.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.directory.parent / f"{config_hash}.lock")
        try:
            acquired_lock = lock.acquire(blocking=False)
        except Timeout:
            console.print_status(
                f"{label}  waiting for another process that runs this job and holds "
                f"{lock.lock_file}"
            )
            acquired_lock = lock.acquire()
        with acquired_lock:
            yield

    def read_state(self, config_hash: str) -> JobState | None:
        """Return the job's state, or None if it has not started."""
        path = self.directory / f"{config_hash}.json"
        return JobState(**files.read_json(path)) if path.exists() else None

    def write_state(self, config_hash: str, state: JobState) -> None:
        """Replace the job's state atomically."""
        path = self.directory / f"{config_hash}.json"
        files.write_atomically(path, files.format_json(asdict(state)))

    def count_states(self) -> int:
        """Return the number of jobs that have started."""
        return sum(name.endswith(".json") for name in os.listdir(self.directory))  # noqa: PTH208

    def list_states(self) -> list[JobState]:
        """Return the states in job order."""
        states = [JobState(**files.read_json(path)) for path in self.directory.glob("*.json")]
        return sorted(states, key=lambda state: state.index)

    def request_stop(self) -> None:
        """Keep jobs in other processes from starting."""
        with suppress(OSError):
            self.directory.mkdir(parents=True, exist_ok=True)
            (self.directory / STOP_FILE).touch()

    def is_stop_requested(self) -> bool:
        """Return whether `request_stop` was called in any process."""
        return (self.directory / STOP_FILE).exists()

    def remove_all_launches(self) -> None:
        """Delete the states and locks of this launch and of earlier ones."""
        shutil.rmtree(self.directory.parent, ignore_errors=True)
