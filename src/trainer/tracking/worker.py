"""The process that executes a `Tracker`'s requests until its standard input is closed."""

import json
import os
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from importlib import import_module
from typing import TYPE_CHECKING, TextIO

from trainer.tracking.messages import (
    Connect,
    EndRun,
    Flush,
    LogBatch,
    Request,
    RunReference,
    StartRun,
    TrackingError,
    decode_request,
)
from trainer.tracking.ownership import HEARTBEAT_SECONDS, make_owner_tags
from trainer.utils.errors import format_error
from trainer.utils.garbage_collection import reduce_garbage_collection

if TYPE_CHECKING:
    from trainer.tracking.delivery import Dispatcher


class Worker:
    """Passes requests to a `Dispatcher`, and keeps track of the runs that have not ended."""

    def __init__(self, reply_stream: TextIO) -> None:
        self._reply_stream = reply_stream
        self._dispatcher: Dispatcher | None = None
        self._open_runs: dict[str, RunReference] = {}

    def handle_line(self, line: bytes) -> None:
        """Execute the request in `line`, and reply if it has an id."""
        header, _, body = line.partition(b"\t")
        try:
            request_id, is_durable = json.loads(header)
            request = decode_request(body)
        except ValueError:  # a blank line, or one that an interrupt left incomplete
            return
        try:
            reply = {"id": request_id, "value": self._execute(request, is_durable)}
        except Exception as error:
            reply = {"id": request_id, "error": format_error(error)}
        if request_id is not None:
            with suppress(BrokenPipeError):
                print(json.dumps(reply), file=self._reply_stream, flush=True)

    def send_heartbeats(self) -> None:
        """Show other machines that the open runs are alive."""
        if self._dispatcher:
            for run in self._open_runs.values():
                with suppress(TrackingError):
                    self._dispatcher.execute_once(LogBatch(run, [], make_owner_tags()))

    def kill_open_runs(self) -> None:
        """Mark as KILLED the runs that the client has not ended."""
        for run in list(self._open_runs.values()):
            with suppress(TrackingError):
                self._execute(EndRun(run, "KILLED"), is_durable=True)

    def _execute(self, request: Request[object], is_durable: bool) -> object:
        if isinstance(request, Connect):
            # Imported here, so that the main thread reads requests while MLflow loads.
            from trainer.tracking.delivery import Dispatcher

            self.kill_open_runs()
            self._dispatcher = Dispatcher(request)
            return None
        if self._dispatcher is None:
            raise TrackingError("MLflow could not be imported. Check it with: mlflow --version")
        if isinstance(request, Flush):
            self._dispatcher.flush()
            return None
        if isinstance(request, EndRun):
            self._open_runs.pop(request.run["key"], None)
        if is_durable:
            self._add_open_run(request)  # even if it is queued
            return self._dispatcher.execute_or_queue(request)
        value = self._dispatcher.execute_with_retry(request)
        self._add_open_run(request)
        return value

    def _add_open_run(self, request: Request[object]) -> None:
        if isinstance(request, StartRun):
            self._open_runs[request.run["key"]] = request.run


def _schedule_heartbeats(executor: ThreadPoolExecutor, worker: Worker) -> None:
    with suppress(RuntimeError):  # raised once the executor is shut down
        while True:
            time.sleep(HEARTBEAT_SECONDS)
            executor.submit(worker.send_heartbeats)


def main() -> None:
    """Read requests as fast as they arrive, so that the client never blocks on a full pipe."""
    reduce_garbage_collection()
    worker = Worker(os.fdopen(os.dup(sys.stdout.fileno()), "w"))
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # keeps MLflow's output out of the replies
    with ThreadPoolExecutor(max_workers=1) as executor:
        executor.submit(import_module, "trainer.tracking.delivery")  # MLflow, before it is needed
        threading.Thread(target=_schedule_heartbeats, args=(executor, worker), daemon=True).start()
        for line in sys.stdin.buffer:
            executor.submit(worker.handle_line, line)
        executor.submit(worker.kill_open_runs)
    os._exit(0)  # everything is committed, and finalizing MLflow's modules is slow


if __name__ == "__main__":
    main()
