"""Crashes, hangs, signals and full disks, with real processes."""

import json
import random
import resource
import signal
import time
from contextlib import suppress

import psutil
import pytest

import trainer
from processes import (
    get_only_output,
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
from trainer.sweep.job_state import JobStateStore

pytestmark = pytest.mark.slow

BLOCKING_MODEL = ("model=scripted", "curve=[0.5,1,0.8]", "hold_at=0.9")
TWO_WORKERS = ("scale=cores", "hydra.launcher.n_jobs=2")
for_each_local_launcher = pytest.mark.parametrize(
    "scale", [(), TWO_WORKERS], ids=["serial", "cores"]
)


def start_blocked_trainer(directory, *arguments):
    """Return a process whose job at level 0.9 has made its steps and waits for the file `go`."""
    process = start_trainer(directory, *BLOCKING_MODEL, "pictures=false", *arguments)
    wait_for_file(process, directory, "holding")
    return process


def wait_for_file(process, directory, pattern):
    wait_until(lambda: list(directory.glob(pattern)) or process.poll() is not None)
    assert process.poll() is None, wait_for_exit(process)


def read_job_states(project):
    return [json.loads(path.read_text()) for path in project.glob("outputs/*/.jobs/*/*.json")]


def wait_for_finished_job(project):
    wait_until(lambda: any(state["status"] == "FINISHED" for state in read_job_states(project)))


def read_leaderboard_column(project, column="level"):
    return [row[column] for row in read_rows(get_only_output(project) / "leaderboard.csv")]


def is_running(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def test_sweep_selects_among_other_jobs_after_exception(project):
    process = run_trainer(project, "model=scripted", "level=0.6,0.9,0.7", "fail_at=0.9", status=1)
    assert "scripted level=0.9: this level is out of order" in process.stderr
    assert read_leaderboard_column(project) == ["0.7", "0.6"]
    assert list_statuses(project) == ["FAILED", "FINISHED", "FINISHED"]
    assert "out of order" in (get_only_output(project) / "report.html").read_text()


@for_each_local_launcher
def test_sweep_records_crashed_jobs_and_runs_the_rest(project, scale):
    sweep = ("model=faulty", "level=0.5,0.9,0.8,0.7", "segfault_at=0.9", "exit_at=0.8", *scale)
    for resume in ("resume=false", "resume=true"):
        stderr = run_trainer(project, *sweep, "pictures=false", resume, status=1).stderr
        assert "faulty level=0.9: The job's process was ended by signal 11" in stderr
        assert "faulty level=0.8: The job's process exited with status 0." in stderr
        assert read_leaderboard_column(project) == ["0.7", "0.5"]
    assert stderr.count("finished earlier") == 2
    assert list_statuses(project) == ["FAILED"] * 4 + ["FINISHED"] * 2


def test_job_timeout_fails_hanging_job_and_names_it(project):
    sweep = ("model=faulty", "level=0.9,0.7", "hang_at=0.9", "pictures=false")
    stderr = run_trainer(project, *sweep, "job_timeout=12", status=1).stderr
    assert "[1/2] faulty level=0.9  still running, no step for 10 s" in stderr
    assert "faulty level=0.9: The job did not finish within job_timeout=12 s." in stderr
    assert read_leaderboard_column(project) == ["0.7"]


def test_job_timeout_keeps_curve_of_single_run(project):
    process = run_trainer(project, *BLOCKING_MODEL, "job_timeout=3", status=1)
    assert process.stderr.endswith("Error: The job did not finish within job_timeout=3 s.\n")
    assert len(read_rows(get_only_output(project) / "history.csv")) == 3
    assert list_statuses(project) == ["KILLED"]


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_signal_keeps_curve_and_best_model(project, monkeypatch, signal_number):
    process = start_blocked_trainer(project)
    process.send_signal(signal_number)
    assert wait_for_exit(process).returncode == 128 + signal_number

    (run,) = list_logged_runs(project)
    assert run.info.status == "KILLED"
    curve = open_client(project).get_metric_history(run.info.run_id, "val_accuracy")
    assert [point.value for point in curve] == [0.45, 0.9, 0.72]
    assert len(read_rows(get_only_output(project) / "history.csv")) == 3
    monkeypatch.chdir(project)
    assert trainer.load(get_only_output(project)).estimator.accuracy_ == 0.9


@for_each_local_launcher
def test_interrupted_sweep_reports_finished_jobs_and_resumes(project, scale):
    process = start_blocked_trainer(project, "level=0.5,0.9,0.7", *scale)
    wait_for_finished_job(project)
    process.send_signal(signal.SIGTERM)
    assert wait_for_exit(process).returncode == 128 + signal.SIGTERM
    assert list_statuses(project, "sweep") == ["KILLED"]
    assert "RUNNING" not in list_statuses(project)
    assert read_leaderboard_column(project) in (["0.5"], ["0.7", "0.5"], ["0.7"])
    assert "was interrupted" in (get_only_output(project) / "report.html").read_text()

    (project / "go").touch()
    stderr = run_trainer(project, *BLOCKING_MODEL, "level=0.5,0.9,0.7", "resume=true").stderr
    lines = stderr.splitlines()
    assert "finished earlier" in next(line for line in lines if "level=0.5" in line)
    assert "finished earlier" not in next(line for line in lines if "level=0.9" in line)
    assert list_statuses(project, "sweep") == ["FINISHED"]
    assert list_statuses(project).count("FINISHED") == 3
    assert "was interrupted" not in (get_only_output(project) / "report.html").read_text()


def test_sigkill_of_sweep_leaves_no_orphans(project):
    process = start_trainer(project, "model=faulty", "level=0.9,0.7", "hang_at=0.9", *TWO_WORKERS)
    wait_for_file(process, project, "hanging")
    wait_for_finished_job(project)
    descendants = psutil.Process(process.pid).children(recursive=True)
    assert len(descendants) >= 2
    process.kill()
    process.communicate()
    wait_until(lambda: not any(map(is_running, descendants)))
    assert list_statuses(project) == ["FINISHED", "KILLED"]


def test_job_lock_prints_message_while_waiting(tmp_path, monkeypatch):
    held_lock = JobStateStore(tmp_path, "earlier").lock_job("hash", "svm C=1")
    held_lock.__enter__()
    messages = []

    def release_on_message(message):
        messages.append(message)
        held_lock.__exit__(None, None, None)

    monkeypatch.setattr("trainer.utils.console.print_status", release_on_message)
    with JobStateStore(tmp_path, "later").lock_job("hash", "svm C=1"):
        assert messages[0].startswith("svm C=1  waiting for another process")


def test_submitit_sweep_waits_for_other_jobs_after_one_is_killed(project):
    # Job 0 is killed. Job 1 blocks until the launcher has given up on job 0.
    sweep = ("level=0.9", "seed=0,1", "scale=slurm_local")
    process = start_blocked_trainer(project, *sweep)
    wait_until(lambda: len(read_job_states(project)) == 2)
    (first_job,) = [state for state in read_job_states(project) if state["index"] == 0]
    psutil.Process(first_job["pid"]).kill()
    time.sleep(20)  # submitit waits 15 s for the result of a dead job
    assert process.poll() is None
    (project / "go").touch()
    completed = wait_for_exit(process)
    assert completed.returncode == 1
    assert "seed=0: The job's process was killed or interrupted." in completed.stderr
    assert read_leaderboard_column(project, "score") == ["0.9"]


def test_interrupt_cancels_submitit_jobs(project):
    process = start_blocked_trainer(project, "level=0.5,0.9", "scale=slurm_local")
    wait_for_finished_job(project)
    descendants = psutil.Process(process.pid).children(recursive=True)
    process.send_signal(signal.SIGINT)
    assert wait_for_exit(process).returncode == 128 + signal.SIGINT
    wait_until(lambda: not any(map(is_running, descendants)))
    assert read_leaderboard_column(project) == ["0.5"]


def test_resume_reruns_job_if_config_data_code_or_files_changed(project):
    (project / "conf/dataset/ramp.yaml").write_text("_target_: shifted.ramp\n")
    (project / "shifted.py").write_text(
        "import pathlib, scripted\n"
        "def ramp(): return scripted.ramp(shift=int(pathlib.Path('shift').read_text()))\n"
    )
    (project / "shift").write_text("0")

    def count_reused_jobs():
        sweep = ("model=scripted", "level=0.5,0.6", "pictures=false", "resume=true")
        return run_trainer(project, *sweep).stderr.count("finished earlier")

    def replace_text(name, old, new):
        (project / name).write_text((project / name).read_text().replace(old, new))

    assert [count_reused_jobs(), count_reused_jobs()] == [0, 2]
    next(project.glob("outputs/*/*level0.5*/predictions.csv")).unlink()
    assert count_reused_jobs() == 1
    replace_text("shift", "0", "1")
    assert count_reused_jobs() == 0
    replace_text("scripted.py", "1e-9", "1e-10")
    assert count_reused_jobs() == 0
    replace_text("conf/model/scripted.yaml", "curve: [1]", "curve: [0.5]")
    assert count_reused_jobs() == 0
    assert read_leaderboard_column(project, "score") == ["0.3", "0.25"]


def test_resume_after_random_kills_gives_the_uninterrupted_leaderboard(project):
    job_count = 60
    sweep = ("model=perceptron,averaged_perceptron", "iters=range(1,31)", "resume=true")
    run_trainer(project, *sweep, "hydra.sweep.dir=reference")

    rng = random.Random(7)
    finished_count = 0
    for kill_index in range(6):
        process = start_trainer(project, *sweep, "hydra.sweep.dir=killed")
        target_count = min(finished_count + rng.randrange(1, 14), job_count - 10)
        while finished_count < target_count:
            assert process.poll() is None, wait_for_exit(process)
            finished_count = len(list(project.glob("killed/*/result.json")))
            time.sleep(0.01)
        time.sleep(rng.random() * 0.1)
        if kill_index % 2:
            kill_process_tree(process)
        else:
            process.kill()
            process.communicate()
    run_trainer(project, *sweep, "hydra.sweep.dir=killed")

    expected = read_rows(project / "reference/leaderboard.csv")
    assert len(expected) == job_count
    assert read_rows(project / "killed/leaderboard.csv") == expected
    assert "RUNNING" not in list_statuses(project)
    assert list_statuses(project).count("FINISHED") == 2 * job_count


def test_failed_write_leaves_no_partial_file(project):
    size_limit = (project / "mlflow.db").stat().st_size + 200_000

    def limit_file_size():  # truncates the model's arrays, as a full disk would
        resource.setrlimit(resource.RLIMIT_FSIZE, (size_limit, size_limit))

    arguments = ("model=kernel_perceptron", "dataset=digits10", "iters=2")
    process = run_trainer(project, *arguments, status=1, preexec_fn=limit_file_size)
    assert "File too large" in process.stderr.splitlines()[-1]
    assert [path for path in project.glob("outputs/**/*") if path.is_file()] == []
    assert list_statuses(project) == ["FAILED"]
