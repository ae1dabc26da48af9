"""Logging to a real `mlflow server` with proxied artifacts, behind a proxy that injects faults."""

import base64
import http.client
import itertools
import os
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlparse

import pytest

import trainer
from data.digits import digits
from processes import (
    get_only_output,
    list_logged_runs,
    open_client,
    read_rows,
    run_trainer,
    start_mlflow_server,
    start_trainer,
    wait_for_exit,
    wait_until,
)
from trainer.artifacts.result import Result
from trainer.tracking import messages

pytestmark = pytest.mark.slow

LOST_RESPONSE = 504
PASSWORD = "open-sesame-4711"
AUTHORIZATION = "Basic " + base64.b64encode(f"ada:{PASSWORD}".encode()).decode()


class ProxyHandler(BaseHTTPRequestHandler):
    """Requires the password, and forwards a request unless `get_fault` returns a status.

    For LOST_RESPONSE, the server executes the request and the client gets that status.
    """

    def forward_request(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        status = self.server.get_fault(self.command, self.path)
        if self.headers.get("Authorization") != AUTHORIZATION:
            status = 401
        if status and status != LOST_RESPONSE:
            self.send_error(status)
            return
        connection = http.client.HTTPConnection(self.server.upstream)
        connection.request(self.command, self.path, body, dict(self.headers))
        response = connection.getresponse()
        content = response.read()
        connection.close()
        self.send_response(status or response.status)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = forward_request

    def log_message(self, *arguments):
        pass


@pytest.fixture(scope="module")
def server_uri(tmp_path_factory):
    with start_mlflow_server(tmp_path_factory.mktemp("server")) as (uri, _):
        yield uri


@pytest.fixture
def experiment(request):
    return request.node.name


@pytest.fixture
def proxy(server_uri, experiment, project, monkeypatch):
    """The proxy that MLFLOW_TRACKING_URI names, with `project` as the working directory."""
    with ThreadingHTTPServer(("127.0.0.1", 0), ProxyHandler) as server:
        server.upstream = urlparse(server_uri).netloc
        server.get_fault = lambda method, path: None
        threading.Thread(target=server.serve_forever, daemon=True).start()
        uri = f"http://ada:{PASSWORD}@127.0.0.1:{server.server_port}"
        monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
        monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", experiment)
        monkeypatch.chdir(project)
        yield server
        server.shutdown()


def list_artifact_names(server_uri, run_id):
    return {each.path for each in open_client(server_uri).list_artifacts(run_id)}


def list_queued_requests(project):
    return list(project.glob(".mlflow-queue/*/*.json"))


def assert_password_is_not_stored(directory):
    paths = [path for path in directory.rglob("*") if path.is_file()]
    assert [path for path in paths if PASSWORD.encode() in path.read_bytes()] == []


def test_server_serves_run_ids_the_registry_and_select(proxy, server_uri, monkeypatch):
    import mlflow

    winner = trainer.run(["model=perceptron", "iters=1,3", "pictures=false"])
    samples = digits().test.X.astype(float)
    expected = winner.model.predict(samples).tolist()
    run = open_client(server_uri).get_run(winner.run_id)
    assert run.info.artifact_uri.startswith("mlflow-artifacts:")
    for run_id in (winner.run_id, winner.sweep_run_id):
        assert trainer.load(run_id).predict(samples).tolist() == expected
    assert trainer.run(["command=select"]).run_id == winner.run_id

    monkeypatch.setenv("MLFLOW_TRACKING_URI", server_uri)
    for name in ("digits@champion", run.outputs.model_outputs[0].model_id):
        assert mlflow.pyfunc.load_model(f"models:/{name}").predict(samples).tolist() == expected


def test_dispatcher_waits_out_a_short_outage(proxy, server_uri, project, experiment):
    statuses = []

    def get_fault(method, path):
        if (statuses or method == "PUT") and len(statuses) < 12:
            statuses.append(503)
            return 503
        return None

    proxy.get_fault = get_fault
    process = run_trainer(project, "model=scripted", "pictures=false")
    assert len(statuses) == 12 and "Warning" not in process.stderr
    (run,) = list_logged_runs(server_uri, experiment=experiment)
    assert run.info.status == "FINISHED"
    assert {"result.json", "model"} <= list_artifact_names(server_uri, run.info.run_id)
    assert list_queued_requests(project) == []


def test_dispatcher_continues_after_a_rejected_upload(proxy, server_uri, project, capsys):
    proxy.get_fault = lambda method, path: 413 if path.endswith("history.csv") else None
    first = trainer.run(["model=scripted", "pictures=false"])
    assert "413" in capsys.readouterr().err
    assert open_client(server_uri).get_run(first.run_id).info.status == "FINISHED"
    assert "history.csv" not in list_artifact_names(server_uri, first.run_id)

    proxy.get_fault = lambda method, path: None
    trainer.load(first.run_id)
    assert "history.csv" in list_artifact_names(server_uri, first.run_id)
    assert list_queued_requests(project) == []


def test_dispatcher_never_uploads_the_files_of_a_later_run(proxy, server_uri, project):
    proxy.get_fault = lambda method, path: 413 if method == "PUT" else None
    first = trainer.run(["model=scripted", "pictures=false", "hydra.run.dir=out"])
    second = trainer.run(["model=scripted", "level=0.5", "pictures=false", "hydra.run.dir=out"])
    proxy.get_fault = lambda method, path: None
    assert trainer.load(second.run_id).estimator.accuracy_ == 0.5
    assert list_artifact_names(server_uri, first.run_id) == set()
    assert list_queued_requests(project) == []


def test_dispatcher_delivers_a_sweep_on_the_next_command(proxy, server_uri, project, experiment):
    process = start_trainer(
        project, "model=scripted", "level=0.6,0.7", "hold_at=0.6", "pictures=false"
    )
    wait_until(lambda: (project / "holding").exists() or process.poll() is not None)
    proxy.get_fault = lambda method, path: 503
    (project / "go").touch()
    process = wait_for_exit(process)
    assert process.returncode == 0 and "not everything reached MLflow" in process.stderr
    assert PASSWORD not in process.stderr + process.stdout
    sweep_directory = get_only_output(project)
    assert len(read_rows(sweep_directory / "leaderboard.csv")) == 2
    assert list_queued_requests(project)
    assert_password_is_not_stored(project)

    proxy.get_fault = lambda method, path: None
    winner = trainer.run(["command=select"])
    assert winner.score == 0.7
    assert winner.run_id == Result.read(Result.read(sweep_directory).job_directory).run_id
    for kind, count in (("job", 2), ("sweep", 1)):
        runs = list_logged_runs(server_uri, kind, experiment)
        assert [run.info.status for run in runs] == ["FINISHED"] * count
    assert open_client(server_uri).search_model_versions(f"run_id = '{winner.run_id}'")
    assert list_queued_requests(project) == []


def make_requests(result, experiment):
    """Return every request that creates something in the store, for one run."""
    run = {"experiment": experiment, "key": experiment, "run_id": None}
    directory = str(result.folder)
    dataset = {"name": "ramp", "digest": "0", "context": "training", "row_count": 1}
    tags = dict.fromkeys(messages.VersionTags.__annotations__, "1")
    return [
        messages.StartRun(run, "name", {"level": "0.5"}, {}),
        messages.LogBatch(run, [{"step": 1, "best_score": 0.5}], {}),
        messages.RecordRunId(run, directory, result.hashes),
        messages.LogDatasets(run, [dataset]),
        messages.LogModel(run, "model", directory, dataset),
        messages.EndRun(run, "FINISHED"),
        messages.RegisterModel(run, experiment, "description", tags),
    ]


@pytest.mark.parametrize("first_status", [503, LOST_RESPONSE])
def test_dispatcher_creates_no_duplicate_wherever_an_outage_starts(
    proxy, server_uri, project, monkeypatch, first_status
):
    from trainer.tracking.delivery import Dispatcher

    result = trainer.run(["model=scripted", "pictures=false"])
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    uri = os.environ["MLFLOW_TRACKING_URI"]
    connection = messages.Connect(uri, uri, str(project))
    client = open_client(server_uri)
    for outage_index in itertools.count():
        experiment = f"outage-{first_status}-{outage_index}"
        result.run_id = None
        result.write()
        dispatcher = Dispatcher(connection)
        statuses = iter([None] * outage_index + [first_status])
        proxy.get_fault = lambda method, path, statuses=statuses: (
            None if method == "GET" and first_status == LOST_RESPONSE else next(statuses, 503)
        )
        for request in make_requests(result, experiment):
            with suppress(messages.TrackingError):
                dispatcher.execute_or_queue(request)
        proxy.get_fault = lambda method, path: None
        had_outage = bool(list_queued_requests(project))
        Dispatcher(connection)  # the next command

        assert list_queued_requests(project) == []
        experiment_ids = [client.get_experiment_by_name(experiment).experiment_id]
        (run,) = client.search_runs(experiment_ids)
        (model,) = client.search_logged_models(experiment_ids)
        (version,) = client.search_model_versions(f"name = '{experiment}'")
        assert (run.info.status, run.data.params) == ("FINISHED", {"level": "0.5"})
        assert (model.status, version.run_id) == ("READY", run.info.run_id)
        run = client.get_run(run.info.run_id)
        assert [output.model_id for output in run.outputs.model_outputs] == [model.model_id]
        assert len(run.inputs.dataset_inputs) == 1
        assert len(client.get_metric_history(run.info.run_id, "best_score")) == 1
        if not had_outage:
            break
    assert outage_index > len(make_requests(result, experiment))


def test_launch_context_keeps_the_password_out_of_submitit_files(
    proxy, server_uri, project, experiment
):
    launcher = "hydra/launcher=submitit_local"
    run_trainer(project, "-m", "model=scripted", "level=0.6", "pictures=false", launcher)
    (run,) = list_logged_runs(server_uri, experiment=experiment)
    assert run.info.status == "FINISHED"
    assert_password_is_not_stored(project)
