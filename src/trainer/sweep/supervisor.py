"""Runs jobs in worker processes, so that a crash or a hang ends only its own job.

Callbacks run in the supervising process. All workers therefore share one MLflow client, and the
run of a crashed job is still closed.
"""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from multiprocessing.connection import wait
from typing import Self

from joblib import cpu_count

from trainer.sweep.worker import (
    JobFunction,
    JobResponse,
    RunBegin,
    RunEnd,
    StepBatch,
    WorkerProcess,
)
from trainer.training.callbacks import Callback, RunContext, StepEvent, notify_step_end
from trainer.training.history import History
from trainer.utils import console
from trainer.utils.errors import format_error
from trainer.utils.signals import defer_signals

POLL_SECONDS = 0.1
FIRST_SILENCE_NOTICE_SECONDS = 10.0  # the interval doubles after each notice
SHUTDOWN_SECONDS = 15.0  # for interrupted jobs to save their partial results


@dataclass
class SupervisedJob:
    """A job and its callbacks. With `is_stoppable`, a callback that returns True interrupts it."""

    name: str
    function: JobFunction
    callbacks: Sequence[Callback]
    on_done: Callable[[JobResponse], None]
    is_stoppable: bool = False
    needs_run_id: bool = False  # whether the job waits for its callbacks to set the run id


@dataclass
class _RunningJob:
    job: SupervisedJob
    worker: WorkerProcess
    started_at: float = field(default_factory=time.monotonic)
    last_message_at: float = field(default_factory=time.monotonic)
    notice_seconds: float = FIRST_SILENCE_NOTICE_SECONDS
    kill_at: float = math.inf  # finite once the job has been asked to stop
    error: str | None = None  # why the supervisor fails the job
    run: RunContext | None = None
    histories: dict[str | None, History] = field(default_factory=dict)


class Supervisor:
    """A pool of up to `worker_count` workers. Leaving its context interrupts the running jobs."""

    def __init__(self, worker_count: int, job_timeout: float | None) -> None:
        self.worker_count = worker_count
        self.job_timeout = job_timeout
        self._idle_workers: list[WorkerProcess] = []
        self._running_jobs: list[_RunningJob] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception_info: object) -> None:
        try:
            self.stop_jobs(SHUTDOWN_SECONDS)
        finally:
            self.stop_jobs(0)  # after a second interrupt
            while self._idle_workers:
                self._idle_workers.pop().close()

    @property
    def running_count(self) -> int:
        """The number of submitted jobs that have not ended."""
        return len(self._running_jobs)

    def submit(self, job: SupervisedJob) -> None:
        """Start `job`. The caller keeps `running_count` below `worker_count`."""
        with defer_signals():
            worker = self._take_worker()
            self._running_jobs.append(_RunningJob(job, worker))
            worker.connection.send((job.function, job.is_stoppable, job.needs_run_id))

    def poll(self) -> None:
        """Wait briefly for messages, handle them, and enforce the timeouts."""
        wait([running.worker.connection for running in self._running_jobs], POLL_SECONDS)
        for running in list(self._running_jobs):
            with defer_signals():
                if response := self._receive(running) or self._enforce_timeouts(running):
                    self._finish(running, response)

    def stop_jobs(self, grace_seconds: float) -> None:
        """Interrupt the running jobs, and kill those that have not ended after `grace_seconds`."""
        for running in self._running_jobs:
            _request_stop(running, grace_seconds)
        while self._running_jobs:
            self.poll()

    def _take_worker(self) -> WorkerProcess:
        while self._idle_workers:
            worker = self._idle_workers.pop()
            if worker.process.is_alive():
                return worker
            worker.close()
        if self.worker_count == 1:
            return WorkerProcess(thread_count=None)
        return WorkerProcess(max(1, cpu_count() // self.worker_count))

    def _receive(self, running: _RunningJob) -> JobResponse | None:
        """Handle one message, and return the response if the job has ended."""
        worker = running.worker
        is_alive = worker.process.is_alive()  # before polling, so that no last message is missed
        try:
            if not worker.connection.poll():
                return None if is_alive else _close_crashed_worker(running)
            message = worker.connection.recv()
        except (EOFError, OSError):
            return _close_crashed_worker(running)
        running.last_message_at = time.monotonic()
        if isinstance(message, JobResponse):
            return message
        try:
            _dispatch(running, message)
        except ConnectionError:
            return _close_crashed_worker(running)
        except Exception as error:  # from a callback; the worker may be waiting for a reply
            worker.close()
            return JobResponse(error=format_error(error))
        return None

    def _enforce_timeouts(self, running: _RunningJob) -> JobResponse | None:
        now = time.monotonic()
        if now >= running.kill_at:
            running.worker.close()
            return JobResponse()
        if math.isfinite(running.kill_at):
            return None
        if self.job_timeout and now - running.started_at > self.job_timeout:
            running.error = f"The job did not finish within job_timeout={self.job_timeout:g} s."
            _request_stop(running, SHUTDOWN_SECONDS)
        elif now - running.last_message_at > running.notice_seconds:
            advice = "" if self.job_timeout else " (job_timeout= sets a limit)"
            console.print_status(
                f"{running.job.name}  still running, "
                f"no step for {running.notice_seconds:.0f} s{advice}"
            )
            running.notice_seconds *= 2
        return None

    def _finish(self, running: _RunningJob, response: JobResponse) -> None:
        self._running_jobs.remove(running)
        if not running.worker.connection.closed:
            self._idle_workers.append(running.worker)
        if running.error and not response.result:
            response = JobResponse(error=running.error)
        if run := running.run:
            if run.status == "RUNNING":  # the worker died before it could report
                run.status = "FAILED" if response.error else "KILLED"
            run.error = response.error
            for callback in running.job.callbacks:
                callback.on_run_end(run)
        running.job.on_done(response)


def _request_stop(running: _RunningJob, grace_seconds: float) -> None:
    running.kill_at = min(running.kill_at, time.monotonic() + grace_seconds)
    running.worker.process.terminate()


def _close_crashed_worker(running: _RunningJob) -> JobResponse:
    running.worker.process.join(POLL_SECONDS)
    running.worker.close()
    if math.isfinite(running.kill_at):
        return JobResponse()
    return JobResponse(error=running.worker.format_exit())


def _dispatch(running: _RunningJob, message: RunBegin | StepBatch | RunEnd) -> None:
    job = running.job
    if isinstance(message, RunBegin):
        for callback in job.callbacks:
            callback.on_run_begin(message.run)
        running.run = message.run
        # Waiting for MLflow does not count toward job_timeout.
        running.started_at += time.monotonic() - running.last_message_at
        if job.needs_run_id:
            running.worker.connection.send(message.run.run_id)
    elif isinstance(message, StepBatch):
        history = running.histories.setdefault(message.fold, message.empty_history)
        should_stop = False
        for row in message.rows:
            history.append(row)
            event = StepEvent(row, history, message.fold, row is message.rows[-1])
            should_stop |= notify_step_end(job.callbacks, event)
        if job.is_stoppable:
            running.worker.connection.send(should_stop)
    else:
        running.run = message.run
