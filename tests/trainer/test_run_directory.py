"""Received run directories, and the files that commands must not overwrite.

The runs are those of stored/format_1_project.zip, so that no test has to start MLflow.
"""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

import trainer
from trainer.artifacts import files
from trainer.artifacts.manifest import JobFailure, SweepManifest
from trainer.artifacts.output_directory import replace_previous_run, reserve_output_directory
from trainer.artifacts.result import Result

PREDICT = ["command=predict", "run=forest", "input=test.csv"]
MAKE_DIRECTORY = {"_target_": "os.mkdir", "_args_": ["marker"]}


@pytest.fixture(autouse=True)
def stored_runs(tmp_path, monkeypatch):
    shutil.unpack_archive(Path(__file__).with_name("stored") / "format_1_project.zip", tmp_path)
    monkeypatch.chdir(tmp_path)


def update_json(path, changes):
    Path(path).write_text(json.dumps(json.loads(Path(path).read_text()) | changes))


def list_verify_failures(run):
    return trainer.run(["command=verify", f"run={run}"]).failures


@pytest.mark.parametrize(
    ("path", "changes"),
    [
        ("forest/result.json", {"prediction_files": ["../train.csv"]}),
        ("forest/result.json", {"files": [".."]}),
        ("forest/result.json", {"pictures": {"../train.csv": ""}}),
        ("folds/result.json", {"job": "../forest"}),
        ("folds/sweep.json", {"jobs": ["../forest"]}),
    ],
)
def test_read_rejects_paths_outside_run_directory(path, changes):
    update_json(path, changes)
    record_type = SweepManifest if path.endswith("sweep.json") else Result
    with pytest.raises(trainer.TrainerError, match=r"not a file name|outside the run directory"):
        record_type.read(Path(path).parent)


def test_report_rejects_symbolic_links_out_of_run_directory():
    Path("forest/predictions.csv").unlink()
    Path("forest/predictions.csv").symlink_to("../train.csv")
    Path("folds/link").symlink_to("../perceptron")
    update_json("folds/sweep.json", {"jobs": ["link"]})
    for run in ("forest", "folds"):
        with pytest.raises(trainer.TrainerError, match="outside the run directory"):
            trainer.run(["command=report", f"run={run}"])


def test_report_does_not_use_metric_name_as_path():
    metric = Result.read(Path("folds")).metric
    for path in [*Path("folds").rglob("result.json"), *Path("folds").rglob("history.csv")]:
        path.write_text(path.read_text().replace(metric, "loss/../../../marker"))
    trainer.run(["command=report", "run=folds"])
    (path,) = Path().rglob("*marker.png")
    assert path == Path("folds/curves_loss-..-..-..-marker.png")


def test_manifest_migrates_failure_messages():
    update_json("folds/sweep.json", {"failures": ["svm C=0: C: must be positive"]})
    SweepManifest.read(Path("folds")).write()
    expected = [JobFailure("svm C=0", "C: must be positive")]
    assert SweepManifest.read(Path("folds")).failures == expected


def test_replace_previous_run_keeps_user_file_in_model_directory():
    directory = Path("forest")
    (directory / "model/notes.txt").write_text("mine")
    with (
        reserve_output_directory(directory, is_sweep=False),
        files.open_staging_directory(directory) as staging,
    ):
        (staging / "model").mkdir()
        (staging / "model/model.json").write_text("new")
        replace_previous_run(directory, staging)
    contents = {path.name: path.read_text() for path in (directory / "model").iterdir()}
    assert contents == {"notes.txt": "mine", "model.json": "new"}


@pytest.mark.parametrize(
    ("output", "protected", "message"),
    [
        ("train.csv", "train.csv", "a data file of the run"),
        ("test.csv", "test.csv", "the input file"),
        ("forest/history.csv", "forest/history.csv", "a file of the run"),
        ("features.csv", "features.csv", "not a prediction file"),
        ("answers.csv", "answers_probabilities.csv", "not a prediction file"),
    ],
)
def test_predict_keeps_other_files(output, protected, message):
    Path("answers_probabilities.csv").write_text("question,chance\n1,0.5\n")
    expected = Path(protected).read_bytes()
    with pytest.raises(trainer.TrainerError, match=message):
        trainer.run([*PREDICT, f"output={output}"])
    assert Path(protected).read_bytes() == expected
    assert not Path("answers.csv").exists()


def test_predict_replaces_earlier_predictions():
    expected = Path("forest/predictions.csv").read_text()
    Path("new.csv").touch()
    trainer.run(["command=predict", "run=forest", "input=train.csv", "output=new.csv"])
    for _ in range(2):
        trainer.run([*PREDICT, "output=new.csv"])
        assert Path("new.csv").read_text() == expected


@pytest.mark.parametrize("name", ["predictions.csv", "predictions_probabilities.csv"])
@pytest.mark.parametrize("was_predicted", [False, True])
def test_predict_keeps_user_file_with_same_header(name, was_predicted):
    if was_predicted:
        trainer.run([*PREDICT, "output=predictions.csv"])
    expected = "".join(Path("forest", name).read_text().splitlines(keepends=True)[:3])
    Path(name).write_text(expected)
    with pytest.raises(trainer.TrainerError, match=f"{name} exists and is not a prediction file"):
        trainer.run([*PREDICT, "output=predictions.csv"])
    assert Path(name).read_text() == expected


def test_predict_keeps_answers_that_equal_earlier_predictions():
    shutil.copy("forest/predictions.csv", "answers.csv")
    trainer.run([*PREDICT, "output=answers.csv"])
    with pytest.raises(trainer.TrainerError, match="not a prediction file"):
        trainer.run(["command=predict", "run=forest", "input=train.csv", "output=answers.csv"])


def test_predict_reports_skipped_rows(capsys):
    text = Path("test.csv").read_text()
    Path("test.csv").write_text(text + 2 * ("," * text.splitlines()[0].count(",") + "\n"))
    trainer.run(PREDICT)
    assert "empty rows of the input: 2" in capsys.readouterr().out


@pytest.mark.slow
def test_loaded_model_predicts_with_data_module_in_working_directory():
    Path("data.py").write_text("VALUE = 7\n")
    program = "import data, trainer; print(len(trainer.load('forest').predict('test.csv')))"
    output = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert int(output) == len(Path("forest/predictions.csv").read_text().splitlines()) - 1


@pytest.mark.parametrize(
    ("group", "changes"),
    [
        ("model", {"iters": "${oc.create:{_target_:os.mkdir,_args_:[marker]}}"}),
        ("model", {"_args_": [[MAKE_DIRECTORY]]}),
        ("model", {"_about_": {"targets": {"classification": "os.mkdir"}}}),
        ("model", {"iters": {"_target_": "hydra.utils.get_method", "path": "os.mkdir"}}),
        ("model", {"memory": "marker"}),
        ("scorer", MAKE_DIRECTORY),
        ("dataset", {"_about_": {"prediction_files": {"perceptron": "../marker"}}}),
    ],
)
def test_verify_rejects_unsafe_config(group, changes):
    path = Path("perceptron/config.yaml")
    config = yaml.safe_load(path.read_text())
    path.write_text(yaml.safe_dump(config | {group: config.get(group, {}) | changes}))
    with pytest.raises(trainer.TrainerError, match=r"os\.mkdir|pickle|not a file name"):
        list_verify_failures("perceptron")
    assert not Path("marker").exists()


@pytest.mark.parametrize(
    ("run", "group"), [("diabetes", "metrics"), ("diabetes", "final_metrics"), ("folds", "metrics")]
)
def test_verify_reports_edited_score(run, group):
    result = Result.read(Path(run))
    update_json(f"{run}/result.json", {group: result[group] | {result.metric: 0.123}})
    verification = trainer.run(["command=verify", f"run={run}"])
    (failure,) = [line for line in verification.failures if line.startswith("scores")]
    assert f"{group}.{result.metric} was 0.123 and is " in failure
    assert verification.note.startswith("Version 0.1.0 wrote this run.")


def test_verify_reports_edited_figure():
    figures = Result.read(Path("diabetes")).figures
    name = next(iter(figures))
    update_json("diabetes/result.json", {"figures": figures | {name: 0.123}})
    (failure,) = list_verify_failures("diabetes")
    assert failure.startswith(f"scores: figures.{name} was 0.123 and is ")


def test_verify_reports_replaced_model():
    shutil.copytree("forest/model", "perceptron/model", dirs_exist_ok=True)
    expected = "model: the saved model's outputs on val differ from the replay's"
    assert expected in list_verify_failures("perceptron")
