"""Logging to a local store, read back through MLflow's own client."""

import math
import random
import shutil
import socket
from pathlib import Path
from urllib.parse import unquote

import psutil
import pytest
import requests

import trainer
from processes import (
    find_free_port,
    kill_process_tree,
    list_logged_runs,
    list_statuses,
    open_client,
    read_rows,
    run_trainer,
    start_trainer,
    wait_for_exit,
    wait_until,
)
from trainer.artifacts.links import link_files
from trainer.tracking import uri
from trainer.tracking.callback import is_row_logged
from trainer.tracking.messages import decode_request
from trainer.tracking.run_log import escape_markdown


@pytest.fixture
def store(project, monkeypatch):
    """A client of an empty store in the working directory."""
    monkeypatch.chdir(project)
    return open_client(project)


def start_blocked_job(directory):
    """Start a job that makes its steps and then blocks."""
    process = start_trainer(directory, "model=scripted", "curve=[0.5,1,0.8]", "hold_at=0.9")
    wait_until(lambda: (directory / "holding").exists() or process.poll() is not None)
    assert process.poll() is None, wait_for_exit(process)
    return process


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("http://ada:secret@host:5000/mlflow", "http://host:5000/mlflow"),
        ("postgresql://ada:se/cr@et@host/db", "postgresql://host/db"),
        ("postgresql://host/db?password=secret&user=ada", "postgresql://host/db?user=ada"),
        ("sqlite:////home/ada@lab/mlflow.db", "sqlite:////home/ada@lab/mlflow.db"),
    ],
)
def test_get_tracking_uri_omits_credentials_that_can_be_restored(text, expected, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", text)
    assert uri.get_tracking_uri(Path.cwd()) == expected
    assert uri.restore_credentials(expected) == text
    assert uri.restore_credentials("http://other") == "http://other"


@pytest.mark.parametrize("name", ["a%20b", "why?", "#1 100%", "é"])
def test_make_sqlite_uri_agrees_with_sqlalchemy(name):
    from sqlalchemy import make_url

    path = Path("/home", name, "mlflow.db")
    assert make_url(uri.make_sqlite_uri(path)).database == str(path)
    assert uri.get_sqlite_path(uri.make_sqlite_uri(path)) == path


@pytest.mark.parametrize("text", ["", '["Store", {}]', '["Flush", {"x": 1}]', '["Flush"'])
def test_decode_request_rejects_invalid_text(text):
    with pytest.raises(ValueError):
        decode_request(text)


def test_is_row_logged_keeps_1000_rows_for_each_doubling():
    assert all(map(is_row_logged, range(10_000)))
    assert sum(map(is_row_logged, range(80_000))) == 13_000


def test_escape_markdown_leaves_no_markup():
    assert escape_markdown("_val_ap_") == "&#95;val_ap&#95;"
    assert escape_markdown("C=0.1 a|<b>\n") == "C=0.1 a&#124;&#60;b&#62;&#10;"


def test_link_files_replaces_a_file_without_changing_its_other_links(tmp_path):
    for name in ("old", "new"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "file").write_text(name)
        link_files(tmp_path / name, ["file"], tmp_path / "target")
    assert (tmp_path / "target/file").samefile(tmp_path / "new/file")
    assert (tmp_path / "old/file").read_text() == "old"


def test_link_files_copies_where_hard_links_fail(tmp_path, monkeypatch):
    def refuse_link(*arguments):
        raise OSError("Invalid cross-device link")

    monkeypatch.setattr(Path, "hardlink_to", refuse_link)
    (tmp_path / "file").write_text("content")
    link_files(tmp_path, ["file"], tmp_path / "target")
    assert (tmp_path / "target/file").read_text() == "content"


def test_store_writes_the_same_metrics_as_mlflows_client(project):
    from mlflow.entities import Metric

    from trainer.tracking.store import Store

    store_uri = uri.make_sqlite_uri(project / "mlflow.db")
    store = Store(store_uri, store_uri)
    reference = {"experiment": "trainer", "key": "key", "run_id": None}
    actual_id = store.start_run(reference, "name", {"p": "it's"}, {}, 0)
    expected_id = store.client.create_run("0").info.run_id
    random_state = random.Random(0)
    for timestamp in range(1, 30):
        steps = random_state.sample(range(timestamp + 3), 3)
        values = random_state.choices([0.5, 2, -1e300, math.nan, math.inf], k=3)
        rows = [{"step": step, "loss": value} for step, value in zip(steps, values, strict=True)]
        store.log_batch(reference, rows, {}, timestamp)
        metrics = [Metric("loss", row["loss"], timestamp, row["step"]) for row in rows]
        store.client.log_batch(expected_id, metrics)
        actual, expected = (store.client.get_run(each).data for each in (actual_id, expected_id))
        assert repr(actual.metrics) == repr(expected.metrics)
    assert actual.params == {"p": "it's"}
    assert len(store.client.get_metric_history(actual_id, "loss")) == 29 * 3


@pytest.mark.slow
def test_callback_logs_a_long_curve_completely(store):
    result = trainer.run(["model=multiclass_svm", "optimizer=sgd", "iters=300", "preprocess=l2"])
    for key, last_value in result.final_metrics.items():
        points = sorted((p.step, p.value) for p in store.get_metric_history(result.run_id, key))
        assert points == [(row["step"], row[key]) for row in result.history]
        assert store.get_run(result.run_id).data.metrics[key] == last_value


@pytest.mark.slow
def test_callback_thins_a_curve_but_keeps_the_best_and_last_step(store, project):
    curve = [0.5] * 10_025
    curve[10_012] = 1
    path = project / "conf/model/scripted.yaml"
    (project / "long_curve.py").write_text(
        f"from scripted import Scripted\n"
        f"def make(**params): return Scripted(**params | {{'curve': {curve}}})\n"
    )
    path.write_text(path.read_text().replace("scripted.Scripted", "long_curve.make"))
    result = trainer.run(["model=scripted", "pictures=false"])
    steps = sorted(point.step for point in store.get_metric_history(result.run_id, "val_accuracy"))
    assert steps == [*range(1, 10_001), 10_010, 10_013, 10_020, 10_025]
    assert len(result.history) == 10_025


@pytest.mark.slow
def test_callback_logs_scores_datasets_and_a_linked_model(store):
    result = trainer.run(["model=ridge", "dataset=diabetes", "pictures=false"])
    run = store.get_run(result.run_id)
    expected = {f"best_{name}": value for name, value in result.metrics.items()}
    expected["score_estimate"] = result.score_estimate["score"]
    expected["score_estimate_low"] = result.score_estimate["low"]
    assert "best_lam" in expected and expected.items() <= run.data.metrics.items()
    for name, value in result.test_metrics.items():
        assert run.data.metrics["test_" + name.removeprefix("test_")] == value
    assert len(store.get_metric_history(result.run_id, "best_lam")) == 1
    assert "diabetes-train" in [each.dataset.name for each in run.inputs.dataset_inputs]

    model = store.get_logged_model(run.outputs.model_outputs[0].model_id)
    assert model.status == "READY"
    assert expected.items() <= {metric.key: metric.value for metric in model.metrics}.items()
    for location in (model.artifact_location, f"{run.info.artifact_uri}/model"):
        assert Path(location, "arrays.npz").samefile(result.folder / "model/arrays.npz")


@pytest.mark.slow
def test_sweep_log_marks_the_winner_and_keeps_the_champion(store, project):
    best = trainer.run(["model=scripted", "level=0.6,0.8", "pictures=false"])
    jobs = {run.info.run_name: run for run in list_logged_runs(project)}
    assert set(jobs) == {"level=0.6 scripted on ramp", "★ level=0.8 scripted on ramp"}
    sweep = store.get_run(best.sweep_run_id).data
    assert sweep.metrics["best_val_accuracy"] == 0.8
    assert sweep.metrics["score_estimate"] == best.score_estimate["score"]
    assert f"/runs/{best.run_id}" in sweep.tags["mlflow.note.content"]
    assert "| 2 | scripted level=0.6 | 0.6000 |" in sweep.tags["mlflow.note.content"]

    trainer.run(["model=scripted", "level=0.5,0.7", "pictures=false"])
    champion = store.get_model_version_by_alias("ramp", "champion")
    assert (champion.run_id, champion.tags["score"]) == (best.run_id, "0.8")
    assert store.get_model_version("ramp", 2).tags["model"] == "scripted level=0.7"
    best = trainer.run(["model=scripted", "level=0.5,0.9", "pictures=false"])
    assert store.get_model_version_by_alias("ramp", "champion").run_id == best.run_id


@pytest.mark.slow
def test_sweep_log_has_metrics_for_each_dataset(store):
    ramp, digits = trainer.run(["model=perceptron", "dataset=ramp,digits", "pictures=false"])
    metrics = store.get_run(ramp.sweep_run_id).data.metrics
    assert metrics["ramp.best_val_accuracy"] == ramp.score
    assert metrics["digits.best_val_accuracy"] == digits.score


@pytest.mark.slow
def test_launch_honors_mlflow_variables(store, project, monkeypatch):
    from mlflow import MlflowClient

    arguments = ["model=scripted", "pictures=false"]
    first_id = store.create_experiment("first", str(project / "first"))
    second_id = store.create_experiment("second", str(project / "second"))
    monkeypatch.setenv("MLFLOW_EXPERIMENT_ID", first_id)
    assert store.get_run(trainer.run(arguments).run_id).info.experiment_id == first_id

    run_id = store.create_run(second_id).info.run_id
    monkeypatch.setenv("MLFLOW_RUN_ID", run_id)
    assert trainer.run(arguments).run_id == run_id
    assert store.get_run(run_id).data.metrics["best_val_accuracy"] == 0.9
    monkeypatch.setenv("MLFLOW_RUN_ID", run_id)
    with pytest.raises(trainer.TrainerError, match="already holds a training run"):
        trainer.run(arguments)

    monkeypatch.setenv("MLFLOW_REGISTRY_URI", f"sqlite:///{project}/registry.db")
    winner = trainer.run([*arguments, "level=0.5,0.6"])
    assert MlflowClient(store.tracking_uri).get_model_version("ramp", 1).run_id == winner.run_id
    assert list(store.search_registered_models()) == []


@pytest.mark.slow
def test_locate_run_creates_no_experiment(store):
    result = trainer.run(["model=scripted", "pictures=false", "mlflow_experiment=other"])
    assert trainer.load(result.run_id).estimator.accuracy_ == 0.9
    assert store.get_experiment_by_name("trainer") is None


@pytest.mark.slow
def test_store_follows_a_move_into_a_directory_with_uri_syntax(project):
    run_trainer(project, "model=scripted", "level=0.5,0.6", "pictures=false")
    moved = Path(shutil.move(project, project.with_name("term 2 (final) a%20b why? #1 100%")))
    run_trainer(moved, "model=scripted", "pictures=false")

    assert list(moved.parent.iterdir()) == [moved]
    store_uri = uri.make_sqlite_uri(moved / "mlflow.db")
    client = open_client(store_uri)
    runs = list_logged_runs(store_uri)
    assert len(runs) == 3
    for run in runs:
        assert "history.csv" in [each.path for each in client.list_artifacts(run.info.run_id)]
    locations = [model.artifact_location for model in client.search_logged_models(["1"])]
    locations.append(client.get_model_version_download_uri("ramp", 1))
    assert [Path(unquote(each), "MLmodel").is_file() for each in locations] == [True] * 3


@pytest.mark.slow
def test_worker_marks_a_killed_run_at_once(project):
    process = start_blocked_job(project)
    process.kill()
    process.communicate()
    wait_until(lambda: list_statuses(project) != ["RUNNING"])
    assert list_statuses(project) == ["KILLED"]


@pytest.mark.slow
def test_store_marks_a_dead_run_on_the_next_command_and_select_skips_it(project):
    kill_process_tree(start_blocked_job(project))
    assert list_statuses(project) == ["RUNNING"]
    run_trainer(project, "model=scripted", "level=0.6", "pictures=false")
    assert list_statuses(project) == ["FINISHED", "KILLED"]
    run_trainer(project, "command=select", "hydra.run.dir=chosen")
    assert [row["score"] for row in read_rows(project / "chosen/leaderboard.csv")] == ["0.6"]


def test_mark_dead_runs_keeps_a_run_that_finishes_after_the_search(tmp_path, monkeypatch):
    from trainer.tracking.store import Store

    store_uri = uri.make_sqlite_uri(tmp_path / "mlflow.db")
    store = Store(store_uri, store_uri)
    experiment_id = store.get_or_create_experiment("race")
    run_ids = [store.client.create_run(experiment_id).info.run_id for _ in range(2)]

    def finish_first_run(tags):
        if store.client.get_run(run_ids[0]).info.status == "RUNNING":
            store.client.set_terminated(run_ids[0])
        return True

    monkeypatch.setattr("trainer.tracking.store.is_owner_dead", finish_first_run)
    store.mark_dead_runs("race")
    statuses = [store.client.get_run(run_id).info.status for run_id in run_ids]
    assert statuses == ["FINISHED", "KILLED"]


@pytest.mark.slow
def test_prepare_database_serves_eight_concurrent_processes(tmp_path):
    processes = [
        start_trainer(tmp_path, f"iters={count}", "pictures=false") for count in range(1, 9)
    ]
    assert [wait_for_exit(process).returncode for process in processes] == [0] * 8
    assert list_statuses(tmp_path) == ["FINISHED"] * 8
    assert len(list(tmp_path.glob("outputs/*/result.json"))) == 8


@pytest.mark.slow
def test_prepare_database_recovers_from_a_kill_during_creation(tmp_path):
    process = start_trainer(tmp_path)
    wait_until(lambda: [*tmp_path.glob(".mlflow.db.draft*"), *tmp_path.glob("mlflow.db")])
    kill_process_tree(process)
    run_trainer(tmp_path, "pictures=false")
    assert list_statuses(tmp_path).count("FINISHED") == 1
    assert list(tmp_path.glob(".mlflow.db.draft*")) == []


@pytest.mark.slow
def test_open_tracker_names_an_absent_or_silent_server(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as silent_server:
        for port in (find_free_port(), silent_server.getsockname()[1]):
            environment = {"MLFLOW_TRACKING_URI": f"http://ada:secret@127.0.0.1:{port}"}
            process = run_trainer(tmp_path, env=environment, status=1)
            assert f"server at http://127.0.0.1:{port} does not respond" in process.stderr
    assert list(tmp_path.iterdir()) == []


@pytest.mark.slow
def test_ui_prints_a_link_listens_on_loopback_and_ends_with_its_command(project):
    run_trainer(project, "model=scripted", "pictures=false")
    port = find_free_port()
    process = start_trainer(project, "command=ui", f"port={port}")
    try:
        link = process.stdout.readline().split()[-1]
        assert link.startswith(f"http://127.0.0.1:{port}/#/experiments/1/runs")
        search_url = f"http://127.0.0.1:{port}/api/2.0/mlflow/runs/search"
        reply = requests.post(search_url, json={"experiment_ids": ["1"]}, timeout=120)
        assert [run["info"]["run_name"] for run in reply.json()["runs"]] == ["scripted on ramp"]
        servers = psutil.Process(process.pid).children(recursive=True)
        sockets = [each for server in servers for each in server.net_connections()]
        assert {each.laddr.ip for each in sockets if each.status == "LISTEN"} == {"127.0.0.1"}
        assert not any("sqlite:" in " ".join(server.cmdline()) for server in servers)
    finally:
        process.terminate()
    assert wait_for_exit(process).returncode == 0
    assert not psutil.wait_procs(servers, timeout=30)[1]
