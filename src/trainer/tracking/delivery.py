"""Execution of requests on a store that may fail: retries, and a queue on disk."""

import hashlib
import os
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from trainer.artifacts import files
from trainer.tracking.messages import (
    Connect,
    Request,
    TrackingError,
    Value,
    decode_request,
    encode_request,
)
from trainer.tracking.store import Store, is_client_error
from trainer.tracking.transfer import SourceReplacedError
from trainer.tracking.uri import is_server_uri, remove_credentials
from trainer.utils.errors import format_error

QUEUE_DIRECTORY = ".mlflow-queue"
OUTAGE_TIMEOUT_SECONDS = 15  # a command waits for a server until the outage is this old
MIN_RETRY_SECONDS = 0.5
MAX_RETRY_SECONDS = 60
REJECTED_REQUEST_TTL_SECONDS = 7 * 24 * 3600
MAX_ERROR_LENGTH = 300


class RequestQueue:
    """Undelivered requests, one JSON file each, shared by the processes of a working directory."""

    def __init__(self, connection: Connect) -> None:
        address = remove_credentials(f"{connection.tracking_uri} {connection.registry_uri}")
        store_hash = hashlib.sha256(address.encode()).hexdigest()[:16]
        self.directory = Path(connection.working_directory, QUEUE_DIRECTORY, store_hash)

    def append(self, request: Request[Value]) -> None:
        """Write `request` to a file whose name sorts after those of earlier requests."""
        path = self.directory / f"{time.time_ns()}-{os.getpid()}.json"
        files.write_atomically(path, encode_request(request))

    def list_paths(self) -> list[Path]:
        """Return the files of the queued requests, oldest first."""
        return sorted(self.directory.glob("[0-9]*-*.json"))

    @staticmethod
    def get_queue_time(path: Path) -> float:
        """Return when the request in `path` was queued, in seconds since the epoch."""
        return int(path.name.partition("-")[0]) / 1e9


@dataclass(frozen=True)
class Outage:
    """A period in which the store fails every request. Times are from `time.monotonic`."""

    started_at: float
    retry_at: float


class Dispatcher:
    """Executes requests on one store, starting with those that earlier commands queued.

    After a failure it probes the store. If the probe fails too, there is an outage, and requests
    are queued without an attempt until the next probe. Otherwise the store has rejected this one
    request, which does not delay the others.
    """

    def __init__(self, connection: Connect) -> None:
        self._connection = connection
        self._connected_at = time.time()
        self._queue = RequestQueue(connection)
        self._store: Store | None = None
        self._outage: Outage | None = None
        self._rejected_paths: set[Path] = set()  # not tried again until the next command
        self._last_error = "a request failed in another process"
        self._data_loss_error: str | None = None
        self._get_available_store()

    def execute_once(self, request: Request[Value], is_retry: bool = False) -> Value:
        """Return the value of `request`, or raise TrackingError."""
        store = self._get_available_store()
        if store is None:
            raise self._make_error()
        try:
            return request.retry(store) if is_retry else request.execute(store)
        except Exception as error:
            self._probe_store()
            self._last_error = _format_store_error(error)
            raise self._make_error() from error

    def execute_or_queue(self, request: Request[Value]) -> Value:
        """Return the value of `request`, or queue it and raise TrackingError."""
        try:
            return self.execute_once(request)
        except TrackingError:
            try:
                self._queue.append(request)
            except OSError as error:
                self._data_loss_error = f"{self._last_error}; {format_error(error)}"
            raise

    def execute_with_retry(self, request: Request[Value]) -> Value:
        """Return the value of `request`. Try again after a short outage."""
        try:
            return self.execute_once(request)
        except TrackingError:
            if self._outage is None:
                raise
        self._wait_for_store()
        return self.execute_once(request, is_retry=True)

    def flush(self) -> None:
        """Deliver the queue, and raise TrackingError if any request of this command remains."""
        if self._outage is None:
            self._send_queue()
        self._wait_for_store()
        if self._data_loss_error:
            raise TrackingError(self._data_loss_error)
        queue_times = map(self._queue.get_queue_time, self._queue.list_paths())
        count = sum(queue_time >= self._connected_at for queue_time in queue_times)
        if count:
            raise TrackingError(
                f"{self._make_error()}; the next command retries the requests queued in "
                f"{QUEUE_DIRECTORY}: {count}"
            )

    def _get_available_store(self) -> Store | None:
        if self._outage and time.monotonic() < self._outage.retry_at:
            return None
        if self._outage or self._store is None:
            self._probe_store()
            self._send_queue()
        return None if self._outage else self._store

    def _wait_for_store(self) -> None:
        if self._outage is None or not is_server_uri(self._connection.tracking_uri):
            return
        deadline = self._outage.started_at + OUTAGE_TIMEOUT_SECONDS
        while self._outage and time.monotonic() < deadline:
            time.sleep(MIN_RETRY_SECONDS)
            self._probe_store()
            self._send_queue()

    def _probe_store(self) -> None:
        """Open the store if necessary, and update `_outage`."""
        try:
            if self._store is None:
                self._store = Store(self._connection.tracking_uri, self._connection.registry_uri)
            self._store.ping()
        except Exception as error:
            if self._store is None or not is_client_error(error):
                now = time.monotonic()
                started_at = self._outage.started_at if self._outage else now
                delay = min(max(now - started_at, MIN_RETRY_SECONDS), MAX_RETRY_SECONDS)
                self._outage = Outage(started_at, now + delay)
                self._last_error = _format_store_error(error)
                return
        self._outage = None

    def _send_queue(self) -> None:
        if self._outage or self._rejected_paths.issuperset(self._queue.list_paths()):
            return
        with suppress(PermissionError), FileLock(self._queue.directory / ".lock"):
            for path in self._queue.list_paths():
                if self._outage is None and path not in self._rejected_paths:
                    self._send_queued_file(path)

    def _send_queued_file(self, path: Path) -> None:
        assert self._store is not None
        try:
            decode_request(path.read_bytes()).retry(self._store)
        except (FileNotFoundError, SourceReplacedError) as error:  # no retry can succeed
            if self._queue.get_queue_time(path) >= self._connected_at:
                self._data_loss_error = format_error(error)
        except Exception as error:
            self._probe_store()
            self._last_error = _format_store_error(error)
            if self._outage:
                return
            self._rejected_paths.add(path)
            if time.time() < self._queue.get_queue_time(path) + REJECTED_REQUEST_TTL_SECONDS:
                return
        path.unlink()

    def _make_error(self) -> TrackingError:
        uri = remove_credentials(self._connection.tracking_uri)
        return TrackingError(f"MLflow at {uri}: {self._last_error}")


def _format_store_error(error: Exception) -> str:
    driver_error = getattr(error, "orig", None)  # SQLAlchemy's wrapper adds the whole statement
    return remove_credentials(format_error(driver_error or error))[:MAX_ERROR_LENGTH]
