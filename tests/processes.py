"""Run trainer in a subprocess, and read the results through MLflow's own client."""

import csv
import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

PROJECT = Path(__file__).parent.parent
TIMEOUT_SECONDS = 300
POLL_SECONDS = 0.02


def start_trainer(directory, *arguments, env=(), **options):
    return subprocess.Popen(
        [sys.executable, "-m", "trainer", *map(str, arguments)],
        cwd=directory,
        env={**os.environ, **dict(env)},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        **options,
    )


def wait_for_exit(process):
    try:
        stdout, stderr = process.communicate(timeout=TIMEOUT_SECONDS)
    finally:
        process.kill()
    assert "Traceback" not in stdout + stderr, stdout + stderr
    return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)


def run_trainer(directory, *arguments, status=0, **options):
    completed = wait_for_exit(start_trainer(directory, *arguments, **options))
    assert completed.returncode == status, completed.stdout + completed.stderr
    return completed


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not (value := condition()):
        assert time.monotonic() < deadline, f"{condition} was not met within {TIMEOUT_SECONDS} s"
        time.sleep(POLL_SECONDS)
    return value


def kill_process_tree(process):
    """Send SIGKILL to the process and all its descendants."""
    with suppress(psutil.NoSuchProcess):
        parent = psutil.Process(process.pid)
        parent.suspend()
        for member in [*parent.children(recursive=True), parent]:
            with suppress(psutil.NoSuchProcess):
                member.kill()
    process.communicate()


def open_client(store):
    """Return a client for a directory that holds mlflow.db, or for a server's URL."""
    from mlflow import MlflowClient

    uri = store if isinstance(store, str) else f"sqlite:///{store}/mlflow.db"
    return MlflowClient(uri, uri)


def list_logged_runs(store, kind="job", experiment="trainer"):
    client = open_client(store)
    experiment_id = client.get_experiment_by_name(experiment).experiment_id
    return client.search_runs([experiment_id], f"tags.`trainer.kind` = '{kind}'")


def list_statuses(store, kind="job"):
    return sorted(run.info.status for run in list_logged_runs(store, kind))


def get_only_output(directory):
    (output,) = (directory / "outputs").iterdir()
    return output


def read_rows(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@contextmanager
def serve_mlflow(directory, *arguments, health="health"):
    """Run `mlflow <arguments>` on loopback, and yield its URL and its process."""
    import requests

    port = find_free_port()
    address = f"http://127.0.0.1:{port}"
    command = [sys.executable, "-m", "mlflow", *map(str, arguments)]
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    process = subprocess.Popen(
        [*command, "--host", "127.0.0.1", "--port", str(port), "--workers", "1"],
        cwd=directory,
        env={**os.environ, "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false", "PATH": path},
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )

    def is_healthy():
        assert process.poll() is None, "MLflow did not start"
        with suppress(requests.RequestException):
            return requests.get(f"{address}/{health}", timeout=5).ok

    try:
        wait_until(is_healthy)
        yield address, process
    finally:
        kill_process_tree(process)


def start_mlflow_server(directory):
    directory.mkdir(exist_ok=True)
    return serve_mlflow(
        directory, "server", "--backend-store-uri", f"sqlite:///{directory}/server.db"
    )
