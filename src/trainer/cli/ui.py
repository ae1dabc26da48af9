"""command=ui: start MLflow's UI on loopback, and print the link to the runs."""

import os
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

from trainer.config.hydra_adapter import HydraSession
from trainer.config.job_config import get_override_key
from trainer.config.plan import LaunchPlan
from trainer.launch import resolve_experiment
from trainer.tracking.client import OFFLINE_ENVIRONMENT
from trainer.tracking.locate import open_existing_tracker
from trainer.tracking.messages import MarkDeadRuns, SaveRunsView
from trainer.tracking.uri import (
    get_registry_uri,
    get_tracking_uri,
    is_server_uri,
    remove_credentials,
    restore_credentials,
)
from trainer.utils import console
from trainer.utils.errors import TrainerError

HOST = "127.0.0.1"
PORT_SEARCH_COUNT = 20  # ports to try, unless `port` is given on the command line
POLL_SECONDS = 0.1
SHUTDOWN_TIMEOUT_SECONDS = 5
# MLflow applies the view in a link once. Only the browser can store it.
VIEW_HINT = 'Click "Override saved view" there to keep the score columns after a reload.'


def main(plan: LaunchPlan, hydra: HydraSession) -> None:
    """Serve the UI until Ctrl-C. If the store is a server already, only print the link."""
    uri = get_tracking_uri(Path.cwd())
    tracker = open_existing_tracker()
    experiment = resolve_experiment(plan, tracker)
    tracker.call(MarkDeadRuns(experiment))
    url_path = tracker.call(SaveRunsView(experiment))
    tracker.close()
    if is_server_uri(uri):
        print(f"Open {uri.rstrip('/')}{url_path}\n{VIEW_HINT}")
        return
    port = _choose_port(plan)
    console.print_status("Starting MLflow...")
    with suppress(KeyboardInterrupt):
        _run_server(uri, port, url_path)


def _choose_port(plan: LaunchPlan) -> int:
    first_port: int = plan.config.port
    port_count = 1 if "port" in map(get_override_key, plan.overrides) else PORT_SEARCH_COUNT
    for port in range(first_port, first_port + port_count):
        with suppress(OSError, OverflowError), socket.create_server((HOST, port)):
            return port
    raise TrainerError(f"Port {first_port} cannot be used. Choose another with port=.")


def _run_server(uri: str, port: int, url_path: str) -> None:
    command = [sys.executable, "-P", "-m", "mlflow", "ui"]
    command += ["--host", HOST, "--port", str(port), "--workers", "1"]
    environment = {
        **os.environ,
        **OFFLINE_ENVIRONMENT,
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",  # saves several processes
        # Not arguments: other users can read a command line, and the URIs may hold a password.
        "MLFLOW_BACKEND_STORE_URI": restore_credentials(uri),
        "MLFLOW_REGISTRY_STORE_URI": get_registry_uri(uri, Path.cwd()),
    }
    with tempfile.TemporaryFile() as log:
        server = psutil.Popen(command, env=environment, stdout=log, stderr=subprocess.STDOUT)
        try:
            while server.poll() is None and not _is_listening(port):
                time.sleep(POLL_SECONDS)
            if server.poll() is None:
                print(f"Open http://{HOST}:{port}{url_path}\n{VIEW_HINT}")
                print("Ctrl-C stops the server.", flush=True)
                server.wait()
        finally:
            _terminate_process_tree(server)
        log.seek(0)
        last_line = log.read().decode(errors="replace").strip().rpartition("\n")[2]
    raise TrainerError(f"The MLflow server stopped: {remove_credentials(last_line)}")


def _is_listening(port: int) -> bool:
    with suppress(OSError), socket.create_connection((HOST, port), timeout=1):
        return True
    return False


def _terminate_process_tree(root: psutil.Process) -> None:
    with suppress(psutil.NoSuchProcess):
        processes = [*root.children(recursive=True), root]
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.terminate()
        psutil.wait_procs(processes, timeout=SHUTDOWN_TIMEOUT_SECONDS)
