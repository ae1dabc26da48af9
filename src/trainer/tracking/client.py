"""The client of the worker process.

The worker imports MLflow and writes to the store while this process trains. It outlives a SIGKILL
of this process for long enough to mark the run KILLED. Requests and replies are lines of JSON.
"""

import atexit
import itertools
import json
import os
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from trainer.tracking.messages import Connect, Flush, Request, TrackingError, Value, encode_request
from trainer.tracking.uri import (
    get_registry_uri,
    is_server_uri,
    remove_credentials,
    restore_credentials,
)

CONNECT_TIMEOUT_SECONDS = 3
# Prevents MLflow's own requests to the internet.
OFFLINE_ENVIRONMENT = {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_MODEL_CATALOG_URI": ""}
# Defaults that the user may override. MLflow's own would block for minutes on a dead server.
HTTP_RETRY_ENVIRONMENT = {
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",
    "MLFLOW_HTTP_REQUEST_BACKOFF_JITTER": "0",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "10",
}
_QUIET_ENVIRONMENT = {
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",  # also saves a request for each run
}


class Tracker:
    """A worker process that executes requests in the order in which they are sent."""

    def __init__(self) -> None:
        self.address: tuple[str, Path] | None = None
        self._request_ids = itertools.count()
        self._replies: dict[int, dict[str, Any]] = {}
        self._parent_pid = os.getpid()
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "trainer.tracking.worker"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=HTTP_RETRY_ENVIRONMENT | os.environ | OFFLINE_ENVIRONMENT | _QUIET_ENVIRONMENT,
            start_new_session=True,  # so that it survives Ctrl-C and records the status
        )

    def connect(self, uri: str, working_directory: Path) -> None:
        """Direct the following requests to the store at `uri`."""
        self.address = (uri, working_directory)
        registry_uri = get_registry_uri(uri, working_directory)
        self.send(Connect(restore_credentials(uri), registry_uri, str(working_directory)))

    def send(self, request: Request[Value], is_durable: bool = True) -> None:
        """Send `request` without waiting. If a durable one fails, it is queued for `flush`."""
        self._write(request, None, is_durable)

    def submit(self, request: Request[Value], is_durable: bool = True) -> Callable[[], Value]:
        """Send `request`, and return a function that waits for its value or raises TrackingError.

        A durable request fails at once during an outage, and is queued. Any other is retried.
        """
        request_id = next(self._request_ids)
        self._write(request, request_id, is_durable)
        return lambda: self._read_reply(request_id)

    def call(self, request: Request[Value]) -> Value:
        """Return the value of `request`, waiting out a short outage, or raise TrackingError."""
        return self.submit(request, is_durable=False)()

    def flush(self) -> str | None:
        """Wait for all requests so far, and return an error message if any is undelivered."""
        try:
            self.call(Flush())
        except TrackingError as error:
            return str(error)
        return None

    def is_usable(self) -> bool:
        """Return whether the worker is running, and is a child of this process."""
        return self._parent_pid == os.getpid() and self._process.poll() is None

    def close(self) -> None:
        """Wait for the worker to execute its requests and exit."""
        if self.is_usable():
            with suppress(OSError):
                self._process.communicate()

    def _write(self, request: Request[Value], request_id: int | None, is_durable: bool) -> None:
        assert self._process.stdin is not None
        header = json.dumps([request_id, is_durable])
        with suppress(BrokenPipeError):
            # The leading newline terminates a line that an interrupt left incomplete.
            self._process.stdin.write(f"\n{header}\t{encode_request(request)}\n".encode())
            self._process.stdin.flush()

    def _read_reply(self, request_id: int) -> Any:
        assert self._process.stdout is not None
        while request_id not in self._replies:
            line = self._process.stdout.readline()
            if not line:
                raise TrackingError("The MLflow worker process exited unexpectedly.")
            reply = json.loads(line)
            self._replies[reply["id"]] = reply
        reply = self._replies.pop(request_id)
        if "error" in reply:
            raise TrackingError(reply["error"])
        return reply["value"]


_tracker: Tracker | None = None


def start_tracker() -> Tracker:
    """Return this process's tracker, which is reused from one job to the next."""
    global _tracker
    if _tracker is None or not _tracker.is_usable():
        _tracker = Tracker()
    return _tracker


def get_tracker(uri: str, working_directory: Path, reconnect: bool = False) -> Tracker:
    """Return this process's tracker, connected to `uri`."""
    tracker = start_tracker()
    if reconnect or tracker.address != (uri, working_directory):
        tracker.connect(uri, working_directory)
    return tracker


def open_tracker(uri: str, working_directory: Path) -> Tracker:
    """Return the tracker for a new command. The store may have changed since the previous one."""
    if is_server_uri(uri):
        _check_server_responds(uri)
    return get_tracker(uri, working_directory, reconnect=True)


def _check_server_responds(uri: str) -> None:
    """Raise TrackingError unless the server sends any response. MLflow handles TLS and login."""
    import requests

    try:
        requests.get(f"{uri.rstrip('/')}/health", timeout=CONNECT_TIMEOUT_SECONDS)
    except requests.exceptions.SSLError:
        return
    except requests.RequestException:
        raise TrackingError(
            f"The MLflow server at {remove_credentials(uri)} does not respond. "
            "Start it, or unset MLFLOW_TRACKING_URI to log to the working directory."
        ) from None


@atexit.register
def _close_tracker() -> None:
    if _tracker is not None:
        _tracker.close()


@dataclass(frozen=True)
class TrackingSettings:
    """Where a command logs its runs. It holds no credentials, since launchers pickle it."""

    uri: str
    experiment: str
    environment: dict[str, str]
    parent_run_id: str | None = None
    existing_run_id: str | None = None  # MLFLOW_RUN_ID
    swept_keys: list[str] = field(default_factory=list)
    launch_id: str = ""
    working_directory: Path = field(default_factory=Path.cwd)

    @property
    def tracker(self) -> Tracker:
        """This process's tracker, connected to `uri`."""
        return get_tracker(self.uri, self.working_directory)
