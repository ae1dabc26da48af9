"""One run: its files, its selected step, its cross-validation, and invalid input."""

import json

import numpy as np
import pytest
from sklearn.linear_model import Ridge
from sklearn.metrics import r2_score, root_mean_squared_error
from sklearn.model_selection import LeaveOneOut, StratifiedKFold, cross_val_predict, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import trainer
from data.diabetes import diabetes
from data.digits import digits
from models import Perceptron
from processes import (
    get_only_output,
    list_logged_runs,
    list_statuses,
    open_client,
    read_rows,
    run_trainer,
)

pytestmark = pytest.mark.slow


def test_main_job_writes_and_logs_its_files_in_an_empty_directory(tmp_path):
    process = run_trainer(tmp_path, "model=kernel_perceptron", "p=3")
    directory = get_only_output(tmp_path)
    result = json.loads((directory / "result.json").read_text())
    history = read_rows(directory / "history.csv")
    accuracies = [float(row["val_accuracy"]) for row in history]
    fit_times = [float(row["fit_time"]) for row in history]
    assert [row["step"] for row in history] == [str(step) for step in range(1, 16)]
    assert fit_times == sorted(fit_times)
    assert result["best_step"] == accuracies.index(max(accuracies)) + 1
    assert result["metrics"]["val_accuracy"] == max(accuracies) > 0.95
    assert result["final_metrics"]["val_accuracy"] == accuracies[-1]
    assert result["score_estimate"]["low"] < result["score_estimate"]["score"] < max(accuracies)
    assert set((directory / result["predictions"]).read_text().splitlines()) == {"+1", "-1"}
    assert all(text in process.stdout for text in ("best step", "kplabel.csv", "command=ui"))

    (run,) = list_logged_runs(tmp_path)
    client = open_client(tmp_path)
    assert (run.info.run_id, run.info.status) == (result["run_id"], "FINISHED")
    assert run.info.run_name == "kernel_perceptron p=3 on digits"
    assert run.data.params["p"] == run.data.params["model.p"] == "3"
    assert run.data.metrics["best_val_accuracy"] == max(accuracies)
    assert {"data_hash", "version.numpy"} <= set(run.data.tags)
    points = client.get_metric_history(result["run_id"], "val_accuracy")
    assert [point.value for point in sorted(points, key=lambda point: point.step)] == accuracies
    artifacts = {artifact.path for artifact in client.list_artifacts(result["run_id"])}
    assert {"kplabel.csv", "curves.png", "model", "report.html"} <= artifacts
    assert str(tmp_path / "mlruns") in run.info.artifact_uri


def test_invalid_input_gives_one_line_and_no_finished_run(project):
    pixels = ",".join(["0"] * 784)
    training_files = {"ragged": f"3,{pixels}\n5,0,0\n", "seven": f"3,{pixels}\n7,{pixels}\n"}
    for name, content in training_files.items():
        (project / name).mkdir()
        (project / name / "pa2_train.csv").write_text(content)
        (project / name / "pa2_valid.csv").write_text(f"3,{pixels}\n5,{pixels}\n")
        (project / name / "pa2_test_no_label.csv").write_text(f"{pixels}\n")
    expected_fragments = {
        "model=kernel_perceptron p=0": ["p ", "0"],
        "dataset=pa2 data_dir=absent": ["absent"],
        "dataset=pa2 data_dir=conf": ["pa2_train.csv"],
        "dataset=pa2 data_dir=ragged": ["pa2_train.csv", "line 2"],
        "dataset=pa2 data_dir=seven": ["pa2_train.csv", "line 2", "7"],
    }
    for arguments, fragments in expected_fragments.items():
        (line,) = run_trainer(project, *arguments.split(), status=1).stderr.splitlines()
        assert all(fragment in line for fragment in fragments), line
    assert "FINISHED" not in list_statuses(project)
    assert not list(project.glob("outputs/*"))


def test_run_keeps_and_predicts_with_the_earliest_best_step(working_directory):
    result = trainer.run(["model=scripted", "curve=[0.5,1,1,0.8]"])
    assert (result.best_step, result.score, result.final_metrics["val_accuracy"]) == (2, 0.9, 0.72)
    lines = (result.folder / result.predictions).read_text().split()
    assert sum(int(line) == index % 2 for index, line in enumerate(lines)) == 90


def test_patience_stops_early_and_is_off_by_default(working_directory):
    arguments = ["model=scripted", "curve=[0.5,0.8,0.8,0.7,1]", "pictures=false"]
    assert trainer.run(arguments).best_step == 5
    result = trainer.run([*arguments, "patience=2"])
    assert (result.best_step, len(result.history)) == (2, 4)


def test_refit_trains_on_both_splits_up_to_the_best_step(working_directory):
    result = trainer.run(["model=perceptron", "refit=true", "pictures=false"])
    splits = digits()
    samples = splits.train.concatenate(splits.val)
    expected = Perceptron(iters=result.best_step).fit(samples.X, samples.y)
    assert (result.model.estimator.coef_ == expected.coef_).all()
    assert result.metrics == trainer.run(["model=perceptron", "pictures=false"]).metrics


def test_folds_match_scikit_learn_with_preprocessing_inside_each_fold(working_directory):
    result = trainer.run(["model=perceptron", "iters=4", "folds=5", "preprocess=standardize"])
    train = digits().train
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    pipelines = [make_pipeline(StandardScaler(), Perceptron(iters=count)) for count in (1, 2, 3, 4)]
    means = [cross_val_score(pipeline, train.X, train.y, cv=folds).mean() for pipeline in pipelines]
    assert [row["val_accuracy"] for row in result.history] == pytest.approx(means)
    assert result.score == pytest.approx(max(means))


def test_folds_score_all_held_out_predictions_together(working_directory):
    train = diabetes().train
    result = trainer.run(["model=ridge", "dataset=diabetes", "lam=0.1", f"folds={len(train)}"])
    expected = cross_val_predict(Ridge(0.1), train.X, train.y, cv=LeaveOneOut())
    assert result.score == pytest.approx(root_mean_squared_error(train.y, expected))
    assert result.metrics["val_r2"] == pytest.approx(r2_score(train.y, expected))
    rows = sorted(read_rows(result.folder / "val_predictions.csv"), key=lambda row: int(row["id"]))
    assert [float(row["prediction"]) for row in rows] == pytest.approx(expected)


def test_folds_keep_duplicate_rows_together(working_directory):
    rng = np.random.default_rng(0)
    rows = np.column_stack([rng.normal(size=(100, 5)), rng.integers(0, 2, 100)]).repeat(3, axis=0)
    np.savetxt("duplicates.csv", rows, delimiter=",", header="a,b,c,d,e,y", comments="")
    dataset = ["dataset=table", "dataset.train=duplicates.csv", "dataset.label=y"]
    result = trainer.run(["model=svm", "kernel=rbf", "gamma=5", "C=100", "folds=5", *dataset])
    assert result.metrics["train_accuracy"] == 1
    assert result.score < 0.7
    assert not any(note.startswith("Held out") for note in result.notes)


def test_sweep_jobs_equal_the_same_jobs_run_alone(working_directory):
    arguments = ["model=svm", "kernel=rbf", "folds=3", "pictures=false"]
    winner = trainer.run([*arguments, "C=0.1,10", "preprocess=l2,standardize"])
    for row in read_rows(winner.folder / "leaderboard.csv")[::3]:
        alone = trainer.run([*arguments, f"C={row['C']}", f"preprocess={row['preprocess']}"])
        assert alone.metrics == pytest.approx({name: float(row[name]) for name in alone.metrics})


def test_train_size_fits_a_stratified_subset(working_directory):
    arguments = ["model=naive_bayes", "dataset=digits10", "pictures=false"]
    by_count = trainer.run([*arguments, "train_size=150"])
    assert by_count.model.estimator.class_prior_ == pytest.approx([0.1] * 10)
    assert by_count.metrics == trainer.run([*arguments, "train_size=0.05"]).metrics
    assert by_count.metrics["train_accuracy"] > trainer.run(arguments).metrics["train_accuracy"]
    with pytest.raises(trainer.TrainerError, match="more than the 3000 training samples"):
        trainer.run([*arguments, "train_size=3001"])


@pytest.mark.parametrize("levels", ["0.9", "0.8,0.9"])
@pytest.mark.parametrize("name", ["result.json", "predictions.csv"])
def test_run_does_not_overwrite_a_users_file(working_directory, tmp_path, name, levels):
    (tmp_path / name).write_text("mine")
    with pytest.raises(trainer.TrainerError, match=f"{name} would be overwritten"):
        trainer.run(["model=scripted", f"level={levels}", f"hydra.run.dir={tmp_path}"])
    assert (tmp_path / name).read_text() == "mine"


def test_run_replaces_an_earlier_run_only_with_a_complete_result(working_directory, tmp_path):
    def run_and_list_files(*arguments):
        trainer.run([*arguments, f"hydra.run.dir={tmp_path}"])
        return {path.name for path in tmp_path.iterdir()}

    (tmp_path / "notes.txt").write_text("mine")
    assert {"oplabel.csv", "model"} <= run_and_list_files("model=perceptron")
    assert not {"oplabel.csv", "model"} & run_and_list_files("model=scripted", "level=0.6,0.7")
    with pytest.raises(trainer.TrainerError, match="No job finished"):
        run_and_list_files("model=scripted", "level=0.6,0.7", "metric=x", "lower_is_better=true")
    assert trainer.load(tmp_path).estimator.accuracy_ == 0.7
    sweep_files = {"leaderboard.csv", "sweep.json", "predictions.csv"}
    assert not sweep_files & run_and_list_files("model=perceptron")
    assert (tmp_path / "notes.txt").read_text() == "mine"


def test_ensemble_is_a_leaderboard_row_that_predicts_and_verifies(working_directory):
    import mlflow

    arguments = ["model=naive_bayes,ridge,svm", "metric=log_loss", "folds=3", "pictures=false"]
    winner = trainer.run([*arguments, "preprocess=l2", "ensemble=true"])
    rows = read_rows(winner.folder / "leaderboard.csv")
    assert (rows[0]["model"], len(rows)) == ("ensemble", 4)
    assert winner.score < winner.score_estimate["score"]
    expected = np.loadtxt(winner.folder / winner.predictions)
    served = mlflow.pyfunc.load_model(str(winner.job_directory / "model"))
    assert served.predict(digits().test.X.astype(float)).tolist() == expected.tolist()
    assert trainer.run(["command=verify", f"run={winner.folder}"]).failures == []
    assert trainer.run(winner.command.split()[3:]).metrics == winner.metrics


def test_ensemble_command_combines_past_runs_with_the_same_validation_rows(working_directory):
    def train(*arguments):
        return trainer.run([*arguments, "preprocess=l2", "pictures=false"])

    runs = [train("model=ridge", "refit=true"), train("model=averaged_perceptron")]
    result = trainer.run(["command=ensemble", f"run=[{runs[0].folder},{runs[1].folder}]"])
    assert result.score >= min(run.score for run in runs)
    assert trainer.run(["command=verify", f"run={result.folder}"]).failures == []
    with pytest.raises(trainer.TrainerError, match="differ in their validation rows"):
        trainer.run(["command=ensemble", f"run=[{runs[0].folder},{train('folds=2').folder}]"])
