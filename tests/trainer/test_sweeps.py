"""Sweeps and selection, under each launcher."""

import os
import shutil
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest
from sklearn.svm import SVC

import trainer
from processes import (
    TIMEOUT_SECONDS,
    get_only_output,
    list_logged_runs,
    list_statuses,
    open_client,
    read_rows,
    run_trainer,
    start_mlflow_server,
)

pytestmark = pytest.mark.slow

SWEEP = ("model=scripted", "level=0.5,0.9,0.88", "seed=0,1", "luck=0.02")
SCRIPT_WITHOUT_MAIN_GUARD = """
import sys
import trainer
import trainer.sweep.worker
from scripted import Scripted
from sklearn.ensemble import HistGradientBoostingClassifier

def use_openmp():
    HistGradientBoostingClassifier(max_iter=2).fit([[0], [1]] * 50, [0, 1] * 50)

class MainModel(Scripted):
    def steps(self, X, y):
        use_openmp()
        yield from super().steps(X, y)

trainer.sweep.worker.USE_FORK &= sys.argv[1] == "fork"
use_openmp()
print("script started", flush=True)
arguments = ["model=scripted", "model._target_=__main__.MainModel", "level=0.5,0.7"]
winner = trainer.run([*arguments, "pictures=false", "job_timeout=100"])
print("outcome", winner.score, winner.failures)
"""


def read_leaderboard(winner):
    return read_rows(winner.folder / "leaderboard.csv")


def assert_nested_and_ranked(project, store):
    rows = read_rows(get_only_output(project) / "leaderboard.csv")
    assert [row["level"] for row in rows] == ["0.9", "0.88", "0.5"]
    assert [float(row["score"]) for row in rows] == pytest.approx([0.91, 0.89, 0.51])
    (parent,) = list_logged_runs(store, "sweep")
    jobs = list_logged_runs(store)
    nesting = Counter((job.data.tags["mlflow.parentRunId"], job.info.status) for job in jobs)
    assert nesting == {(parent.info.run_id, "FINISHED"): 6}
    assert (get_only_output(project) / "predictions.csv").is_file()
    return jobs


def test_sweep_runs_identical_jobs_once_under_one_parent(working_directory):
    winner = trainer.run(["-m", "model=perceptron,kernel_perceptron", "p=1,2,3"])
    jobs = [
        run
        for run in list_logged_runs(working_directory)
        if run.data.tags.get("mlflow.parentRunId") == winner.sweep_run_id
    ]
    assert len(jobs) == len(read_leaderboard(winner)) == 4
    assert winner.score == max(job.data.metrics["best_val_accuracy"] for job in jobs)
    copied_predictions = (winner.folder / winner.predictions).read_bytes()
    assert copied_predictions == (winner.job_directory / winner.predictions).read_bytes()
    assert (winner.folder / "score_by_p.png").is_file()
    (version,) = open_client(working_directory).search_model_versions(f"run_id = '{winner.run_id}'")
    assert version.name == "digits"


def test_leaderboard_ranks_by_mean_over_seeds(working_directory):
    winner = trainer.run(["model=scripted", "level=0.9", "luck=-0.05,0", "seed=0,1,2"])
    rows = read_leaderboard(winner)
    assert [(row["luck"], row["seeds"]) for row in rows] == [("0", "3"), ("-0.05", "3")]
    assert [float(rows[1][key]) for key in ("score", "spread")] == pytest.approx([0.85, 0.05])


def test_leaderboard_marks_rows_tied_with_winner(working_directory):
    rows = read_leaderboard(trainer.run(["model=scripted", "level=0.9,0.85,0.82"]))
    assert [row["tied_with_winner"] for row in rows] == ["True", "True", "False"]
    assert [float(row["p_value"]) for row in rows] == pytest.approx([1, 6 / 2**5, 6 / 2**8])
    assert all(float(row["low"]) < float(row["score"]) < float(row["high"]) for row in rows)


def test_leaderboard_ranks_lowest_error_first_in_regression(working_directory):
    winner = trainer.run(["model=ridge", "dataset=diabetes", "lam=1e6,0.1,1e9"])
    scores = [float(row["score"]) for row in read_leaderboard(winner)]
    assert winner.metric == "val_rmse"
    assert scores == sorted(scores)
    assert scores[0] < scores[-1]


def test_sweep_has_one_winner_for_each_validation_set(working_directory):
    winners = trainer.run(["model=scripted", "level=0.5,0.9", "dataset.shift=0,1"])
    assert [winner.score for winner in winners] == [0.9, 0.9]
    assert [winner.folder.name for winner in winners] == ["ramp-shift0", "ramp-shift1"]
    assert all((winner.folder / winner.predictions).is_file() for winner in winners)


def test_select_ranks_past_runs(working_directory):
    experiment = "mlflow_experiment=past"
    for arguments in (["level=0.6"], ["level=0.8,0.7"], ["level=0.6"], ["level=1", "size=50"]):
        trainer.run(["model=scripted", experiment, *arguments])
    first, second = trainer.run(["command=select", experiment])
    rows = read_rows(first.folder.parent.parent / "leaderboard.csv")
    assert [row["score"] for row in rows] == ["0.8", "0.7", "0.6", "1.0"]
    assert (first.score, second.score) == (0.8, 1)
    assert first.model.estimator.accuracy_ == 0.8
    reranked = trainer.run(["command=select", experiment, "metric=macro_f1"])
    assert [winner.metric for winner in reranked] == ["val_macro_f1"] * 2


def test_default_launcher_loads_data_once(project):
    run_trainer(project, *SWEEP, "pictures=false")
    assert_nested_and_ranked(project, project)
    assert len((project / "loads.txt").read_text().split()) == 1


def test_parallel_launcher_divides_threads_among_workers(project):
    run_trainer(project, *SWEEP, "pictures=false", "scale=cores", "hydra.launcher.n_jobs=2")
    jobs = assert_nested_and_ranked(project, project)
    assert all(1 <= job.data.metrics["threads"] <= max(1, os.cpu_count() // 2) for job in jobs)
    assert set(Counter((project / "loads.txt").read_text().split()).values()) == {1}


def test_submitit_launcher_logs_to_server(project, tmp_path):
    with start_mlflow_server(tmp_path / "server") as (uri, _):
        environment = {"MLFLOW_TRACKING_URI": uri}
        run_trainer(project, *SWEEP, "pictures=false", "scale=slurm_local", env=environment)
        for job in assert_nested_and_ranked(project, uri):
            artifacts = open_client(uri).list_artifacts(job.info.run_id)
            assert "model" in [artifact.path for artifact in artifacts]


@pytest.mark.parametrize("start_method", ["fork", "spawn"])
def test_worker_runs_class_of_script_without_main_guard(project, start_method):
    (project / "script.py").write_text(SCRIPT_WITHOUT_MAIN_GUARD)
    process = subprocess.run(
        [sys.executable, "script.py", start_method],
        cwd=project,
        env={**os.environ, "OMP_NUM_THREADS": "2"},
        capture_output=True,
        text=True,
        timeout=TIMEOUT_SECONDS,
        check=False,
    )
    assert "outcome 0.7 []" in process.stdout, process.stderr
    assert process.stdout.count("script started") == 1


@pytest.mark.parametrize("scale", [(), ("scale=slurm_local",)], ids=["local", "submitit"])
def test_time_budget_skips_unfinished_jobs_but_finishes_one(project, scale):
    sweep = ("model=scripted", "level=0.5,0.9", "hold_at=0.9", "pictures=false", *scale)
    process = run_trainer(project, *sweep, "time_budget=0.1")
    assert "time_budget=0.1 ended the sweep" in process.stderr
    rows = read_rows(get_only_output(project) / "leaderboard.csv")
    assert [row["level"] for row in rows] == ["0.5"]
    assert list_statuses(project, "sweep") == ["FINISHED"]


def test_time_budget_stops_running_job(project):
    sweep = ("model=scripted", "level=0.9,0.5", "hold_at=0.9", "pictures=false")
    process = run_trainer(
        project, *sweep, "scale=cores", "hydra.launcher.n_jobs=2", "time_budget=0.1"
    )
    assert "scripted level=0.9  stopped" in process.stderr
    assert list_statuses(project) == ["FINISHED", "KILLED"]
    assert (get_only_output(project) / "predictions.csv").is_file()


@pytest.mark.parametrize("validation", ["folds=3", "refit=true"])
def test_sweep_stores_shared_support_vectors_once(project, monkeypatch, tmp_path, validation):
    monkeypatch.chdir(project)
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 400))
    y = (X[:, :20].sum(axis=1) > 0).astype(int)
    arguments = ["model=svm", "kernel=rbf", "gamma=0.002", "preprocess=none", "pictures=false"]
    winner = trainer.run([*arguments, "C=1,2,4", validation], train=(X, y))

    paths = list(winner.folder.glob("*/model/samples.npz"))
    assert len(paths) == 3 - winner.refitted
    assert all(path.samefile(paths[0]) for path in paths)
    assert paths[0].with_name("arrays.npz").stat().st_size < X.nbytes / 20

    copy = shutil.copytree(winner.job_directory, tmp_path / "copy")
    shutil.rmtree(project / "outputs")
    estimator = trainer.load(copy).estimator
    reference = SVC(C=estimator.C, gamma=0.002).fit(X, y)
    X_new = rng.normal(size=(50, 400))
    np.testing.assert_allclose(
        estimator.decision_function(X_new), reference.decision_function(X_new), atol=0.01
    )


def test_sweep_runs_qp_after_the_main_process_has_used_it(project):
    script = (
        "import trainer\n"
        "arguments = ['model=svm', 'optimizer=qp', 'train_size=600', 'preprocess=l2']\n"
        "trainer.run([*arguments, 'pictures=false'])\n"
        "winner = trainer.run([*arguments, 'pictures=false', 'C=1,2', 'job_timeout=60'])\n"
        "print('failures', winner.failures)\n"
    )
    command = [sys.executable, "-c", script]
    process = subprocess.run(command, cwd=project, capture_output=True, text=True, check=True)
    assert "failures []" in process.stdout
