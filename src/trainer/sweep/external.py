"""Waiting for and canceling jobs that an external launcher, such as submitit, has started."""

import os
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import FrameType
from typing import TYPE_CHECKING

import psutil
from omegaconf import DictConfig

from trainer.launch import get_process_identity
from trainer.sweep.job_state import JobStateStore
from trainer.sweep.supervisor import SHUTDOWN_SECONDS
from trainer.sweep.time_budget import TimeBudget, TimeBudgetExhausted
from trainer.sweep.worker import kill_process_tree

if TYPE_CHECKING:
    from submitit import SlurmJob

POLL_SECONDS = 0.25
SUBMISSION_SUFFIX = "_submitted.pkl"


class ExternalJobs:
    """The jobs that the launcher submits from now on.

    Hydra's submitit launcher raises at the first dead job and returns no handles, so the job ids
    are read from the names of its submission files.
    """

    def __init__(self, launcher_config: DictConfig, store: JobStateStore) -> None:
        self.store = store
        self.submitit_directory: str | None = launcher_config.get("submitit_folder")
        self.is_slurm = launcher_config._target_.endswith(".SlurmLauncher")
        self._earlier_ids: set[str] = set()
        self._earlier_ids = self._list_job_ids()

    def wait_for_jobs(self) -> None:
        """Wait until every submitted job has ended."""
        for job in self._list_slurm_jobs():
            job.wait()
        while self._list_local_controllers():
            time.sleep(POLL_SECONDS)

    def cancel_jobs(self, grace_seconds: float = SHUTDOWN_SECONDS) -> None:
        """Cancel all jobs. Those on this host get `grace_seconds` to save partial results."""
        self.store.request_stop()
        for job in self._list_slurm_jobs():
            job.cancel(check=False)
        for pid in self._list_local_supervisors():
            with suppress(OSError):
                os.kill(pid, signal.SIGTERM)
        deadline = time.monotonic() + grace_seconds
        while self._list_local_supervisors() and time.monotonic() < deadline:
            time.sleep(POLL_SECONDS)
        for pid in self._list_local_controllers():
            kill_process_tree(pid)

    @contextmanager
    def enforce_budget(self, budget: TimeBudget) -> Iterator[None]:
        """Raise `TimeBudgetExhausted` from a timer signal, since the launcher blocks."""
        if not budget.is_limited or threading.current_thread() is not threading.main_thread():
            yield
            return

        def check_budget(signal_number: int, frame: FrameType | None) -> None:
            finished_jobs = [job for job in self.store.list_states() if job.status == "FINISHED"]
            if budget.get_remaining_seconds(finished_jobs) <= 0:
                raise TimeBudgetExhausted
            signal.setitimer(signal.ITIMER_REAL, POLL_SECONDS)

        previous_handler = signal.signal(signal.SIGALRM, check_budget)
        signal.setitimer(signal.ITIMER_REAL, POLL_SECONDS)
        try:
            yield
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
            signal.signal(signal.SIGALRM, previous_handler)

    def _list_job_ids(self) -> set[str]:
        if self.submitit_directory is None:
            return set()
        root = Path(self.submitit_directory.partition("%j")[0]).expanduser()
        paths = root.rglob(f"*{SUBMISSION_SUFFIX}")
        return {path.name.removesuffix(SUBMISSION_SUFFIX) for path in paths} - self._earlier_ids

    def _list_slurm_jobs(self) -> list["SlurmJob[object]"]:
        if not self.is_slurm or self.submitit_directory is None:
            return []
        from submitit import SlurmJob

        return [SlurmJob(self.submitit_directory, job_id) for job_id in self._list_job_ids()]

    def _list_local_controllers(self) -> list[int]:
        """The id of a local submitit job is the pid of its controller, a child of this process."""
        job_ids = set() if self.is_slurm else self._list_job_ids()
        pids = [child.pid for child in psutil.Process().children() if str(child.pid) in job_ids]
        return [pid for pid in pids if _is_running(pid)]

    def _list_local_supervisors(self) -> set[int]:
        host, own_pid = get_process_identity()
        running_jobs = [job for job in self.store.list_states() if job.status == "RUNNING"]
        pids = {job.pid for job in running_jobs if job.host == host} - {own_pid}
        return {pid for pid in pids if _is_running(pid)}


def _is_running(pid: int) -> bool:
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
