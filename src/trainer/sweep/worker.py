"""A long-lived process that runs jobs and forwards their callback events to its supervisor."""

import contextvars
import ctypes
import gc
import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from multiprocessing.connection import Connection
from typing import NoReturn

import psutil
from threadpoolctl import threadpool_limits

from models._numeric.cache import enable_shared_cache
from trainer.artifacts.result import Result
from trainer.evaluation.metric_selection import SelectionMetric
from trainer.training.callbacks import Callback, RunContext, StepEvent
from trainer.training.history import History
from trainer.utils.errors import format_error
from trainer.utils.signals import STOP_SIGNALS, defer_signals, raise_on_signal
from trainer.utils.types import StepMetrics

# A forked worker inherits the imports, the loaded data and `__main__`. Windows cannot fork, and
# the system libraries of macOS do not survive it.
USE_FORK = sys.platform == "linux"
THREAD_COUNT_VARIABLES = (
    "MKL_NUM_THREADS",
    "NUMBA_NUM_THREADS",
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
)
PR_SET_PDEATHSIG = 1
PARENT_POLL_SECONDS = 0.5


@dataclass(frozen=True)
class JobResponse:
    """How a job ended. An interrupted job has neither `result` nor `error`."""

    result: Result | None = None
    error: str | None = None
    is_reused: bool = False  # `result` is from an earlier launch


JobFunction = Callable[[Callback], JobResponse]


@dataclass(frozen=True)
class RunBegin:
    """Message for `on_run_begin`. If the job needs the run id, the supervisor replies with it."""

    run: RunContext


@dataclass(frozen=True)
class StepBatch:
    """Message for `on_step_end`, with consecutive steps of one fold."""

    fold: str | None
    empty_history: History
    rows: list[StepMetrics]


@dataclass(frozen=True)
class RunEnd:
    """Message for `on_run_end`."""

    run: RunContext


class WorkerProcess:
    """The supervisor's handle on a worker. `thread_count=None` leaves thread pools unlimited."""

    def __init__(self, thread_count: int | None) -> None:
        self.connection, worker_end = multiprocessing.Pipe()
        self._is_closed = threading.Event()
        arguments = (worker_end, os.getpid(), thread_count)
        if USE_FORK:
            self.process = multiprocessing.get_context("fork").Process(
                target=_serve_jobs, args=arguments
            )
            self._start_from_new_thread()
        else:
            from joblib.externals.loky.backend import get_context  # needs no `__main__` guard

            self.process = get_context("loky").Process(target=_serve_jobs, args=arguments)
            self.process.start()
        worker_end.close()

    def close(self) -> None:
        """Kill the worker and its descendants."""
        if self.process.is_alive():
            kill_process_tree(self.process.pid)
        self.process.join()
        self.connection.close()
        self._is_closed.set()

    def format_exit(self) -> str:
        """Describe how the closed worker ended."""
        exit_code = self.process.exitcode or 0
        if exit_code >= 0:
            return f"The job's process exited with status {exit_code}."
        cause = f"signal {-exit_code} ({signal.strsignal(-exit_code)})"
        if exit_code == -signal.SIGKILL:
            cause += ", possibly for lack of memory"
        return f"The job's process was ended by {cause}."

    def _start_from_new_thread(self) -> None:
        """GNU OpenMP deadlocks after a fork from a thread that has used it."""
        is_started = threading.Event()
        errors: list[Exception] = []

        def start_process() -> None:
            try:
                self.process.start()
            except Exception as error:
                errors.append(error)
                return
            finally:
                is_started.set()
            self._is_closed.wait()  # PR_SET_PDEATHSIG fires when this thread ends

        context = contextvars.copy_context()
        threading.Thread(target=context.run, args=(start_process,), daemon=True).start()
        is_started.wait()
        if errors:
            raise errors[0]


def kill_process_tree(pid: int | None) -> None:
    """Kill a process and its descendants, if they still exist."""
    with suppress(psutil.NoSuchProcess):
        root = psutil.Process(pid)
        for process in [root, *root.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                process.kill()


class _ForwardingCallback(Callback):
    """Sends events to the supervisor. With `is_stoppable`, each batch waits for its decision."""

    def __init__(self, connection: Connection, is_stoppable: bool, needs_run_id: bool) -> None:
        self.connection = connection
        self.is_stoppable = is_stoppable
        self.needs_run_id = needs_run_id
        self.batch: StepBatch | None = None

    def on_run_begin(self, run: RunContext) -> None:
        with defer_signals():
            self.connection.send(RunBegin(run))
            if self.needs_run_id:
                run.run_id = self.connection.recv()

    def on_step_end(self, event: StepEvent) -> None:
        should_stop = self.batch is not None and self.batch.fold != event.fold and self._flush()
        if self.batch is None:
            history = event.history
            step_metric = history.step_metric and _drop_scorer(history.step_metric)
            self.batch = StepBatch(
                event.fold, History(_drop_scorer(history.metric), step_metric), []
            )
        self.batch.rows.append(event.metrics)
        if should_stop or (event.is_last_in_batch and self._flush()):
            raise KeyboardInterrupt

    def on_run_end(self, run: RunContext) -> None:
        self._flush()
        with defer_signals():
            self.connection.send(RunEnd(run))

    def _flush(self) -> bool:
        """Send the buffered steps, and return whether the supervisor stops the job."""
        if self.batch is None:
            return False
        with defer_signals():
            self.connection.send(self.batch)
            self.batch = None
            return self.is_stoppable and self.connection.recv()


def _drop_scorer(metric: SelectionMetric) -> SelectionMetric:
    return replace(metric, scorer=None)  # a user's scorer may not be picklable


def _serve_jobs(connection: Connection, supervisor_pid: int, thread_count: int | None) -> NoReturn:
    gc.freeze()  # collecting inherited objects would copy their memory pages
    _exit_with_supervisor(supervisor_pid)
    for signal_number in STOP_SIGNALS:  # between jobs, only the supervisor reacts
        signal.signal(signal_number, signal.SIG_IGN)
    if thread_count:
        os.environ.update(dict.fromkeys(THREAD_COUNT_VARIABLES, str(thread_count)))
        threadpool_limits(thread_count)
    with suppress(EOFError, OSError), enable_shared_cache():
        while True:
            function, *flags = connection.recv()
            response = _call_job(function, _ForwardingCallback(connection, *flags))
            sys.stdout.flush()
            sys.stderr.flush()
            connection.send(response)
    os._exit(0)


def _call_job(function: JobFunction, callback: Callback) -> JobResponse:
    try:
        with raise_on_signal():
            return function(callback)
    except Exception as error:
        return JobResponse(error=format_error(error))
    except KeyboardInterrupt:
        return JobResponse()


def _exit_with_supervisor(supervisor_pid: int) -> None:
    def exit_if_orphaned() -> None:
        with suppress(psutil.NoSuchProcess):
            supervisor = psutil.Process(supervisor_pid)
            while supervisor.is_running() and supervisor.status() != psutil.STATUS_ZOMBIE:
                time.sleep(PARENT_POLL_SECONDS)
        os._exit(1)

    if not USE_FORK:
        threading.Thread(target=exit_if_orphaned, daemon=True).start()
        return
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)  # works while a job holds the GIL
    if os.getppid() != supervisor_pid:
        os._exit(1)
