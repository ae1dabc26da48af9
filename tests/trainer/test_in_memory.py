"""`trainer.run` with data frames and arrays, and what it returns to a notebook."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import trainer
from data.table import table
from trainer.artifacts.result import Result
from trainer.cli.in_memory import add_data_overrides

RNG = np.random.default_rng(0)
X = RNG.normal(size=(60, 3))
y = X[:, 0] + 0.5 * RNG.normal(size=60) > 0
FRAME = pd.DataFrame(
    {
        "height": X[:, 0],
        "count": pd.array([None, *RNG.integers(0, 9, 59)], "Int64"),
        "soil": pd.Categorical(RNG.choice(["clay", "sand"], 60)),
        "mixed": pd.Series([1, "two", None] * 20, dtype=object),
        "is_wet": X[:, 1] > 0,
    }
)
ARGUMENTS = ["model=logistic_regression", "pictures=false"]


@pytest.fixture
def load_splits(tmp_path, monkeypatch):
    """Return the data set that the overrides for some in-memory splits describe."""
    monkeypatch.chdir(tmp_path)

    def load(**splits):
        _, *overrides = add_data_overrides([], splits)
        settings = dict(line.removeprefix("dataset.").split("=") for line in overrides)
        return table(**{key: value.strip("'") for key, value in settings.items()})

    return load


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array, pd.DataFrame])
@pytest.mark.parametrize("labels", [np.where(y, "tall", "low"), y, 3 * y + 1, X[:, 0] + X[:, 1]])
def test_add_data_overrides_preserves_samples_and_labels(load_splits, convert, labels):
    splits = load_splits(train=(convert(X), labels), val=(convert(-X), labels), test=convert(2 * X))
    for split, expected in ((splits.train, X), (splits.val, -X), (splits.test, 2 * X)):
        np.testing.assert_array_equal(sparse.csr_array(split.X).toarray(), expected)
    assert splits.train.y.astype(str).tolist() == labels.astype(str).tolist()
    assert splits.test.y is None


def test_add_data_overrides_takes_label_from_last_column_of_array(load_splits):
    splits = load_splits(train=np.column_stack([X, y]), val=np.column_stack([X, y]), test=X)
    np.testing.assert_array_equal(splits.train.y, y)
    np.testing.assert_array_equal(splits.test.X, X)


def test_add_data_overrides_keeps_named_index_and_ignores_index_of_labels(load_splits):
    frame = FRAME.set_axis(pd.Index(range(500, 560), name="id"))
    labels = pd.Series(y, index=range(60, 0, -1), name="is tall")
    splits = load_splits(train=(frame, labels), val=(frame, labels), test=frame)
    assert splits.schema.label_column == "is tall"
    assert (splits.train.y == "True").tolist() == y.tolist()
    assert splits.test.ids.tolist() == [str(number) for number in range(500, 560)]


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array, pd.DataFrame])
def test_add_data_overrides_names_file_after_content(load_splits, convert):
    for samples in (X, X.copy(), X + 1):
        load_splits(train=(convert(samples), y))
    assert len(list(Path("outputs/inputs").iterdir())) == 2


@pytest.mark.parametrize(
    ("arguments", "splits", "message"),
    [
        ([], {"train": "train.csv"}, "train must be a data frame.* not str"),
        ([], {"train": (X, y[1:])}, r"60 samples, but has shape \(59,\)"),
        ([], {"train": X.astype(str)}, "train: an array must hold numbers"),
        ([], {"train": (FRAME, FRAME["soil"])}, "train: X has a column 'soil'"),
        ([], {"test": X}, "test cannot be given without train"),
        (["dataset.train=a.csv"], {"train": X}, "either train or dataset.train"),
        (["command=predict"], {"test": X}, "not for command=predict"),
    ],
)
def test_run_rejects_invalid_data(load_splits, arguments, splits, message):
    with pytest.raises(trainer.TrainerError, match=message):
        trainer.run(arguments, **splits)
    assert not Path("outputs").exists()


@pytest.mark.slow
def test_run_on_frame_equals_run_on_csv_file(working_directory):
    frame = FRAME.assign(is_tall=y, day=pd.date_range("2024-01-01", periods=60))
    frame.to_csv("frame.csv", index=False)
    arguments = [*ARGUMENTS, "dataset.label=is_tall", "dataset.drop=[count]"]
    arguments.append("dataset.time_column=day")
    expected = trainer.run([*arguments, "dataset=table", "dataset.train=frame.csv"])
    actual = trainer.run(arguments, train=frame)
    assert actual.metrics == pytest.approx(expected.metrics)
    assert actual.refitted and actual.leaderboard is None
    y_proba = expected.model.predict_proba("frame.csv")
    np.testing.assert_allclose(actual.model.predict_proba(frame), y_proba)


@pytest.mark.slow
@pytest.mark.parametrize("samples", [FRAME, X, pd.DataFrame(X)], ids=["named", "array", "numbered"])
def test_predict_returns_boolean_labels(working_directory, samples):
    import mlflow

    result = trainer.run(ARGUMENTS, train=(samples, y), test=samples)
    expected = pd.read_csv(result.folder / result.predictions)["label"].to_numpy()
    served_model = mlflow.pyfunc.load_model(str(result.folder / "model"))
    served_samples = samples
    if isinstance(samples, pd.DataFrame):  # MLflow needs text as column names
        served_samples = samples.rename(columns=str)
    for y_pred in (result.model.predict(samples), served_model.predict(served_samples)):
        np.testing.assert_array_equal(y_pred, expected, strict=True)
    assert expected.dtype == bool

    path = result.folder / "model/model.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format": 1}))
    assert result.model.predict(samples).tolist() == expected.astype(str).tolist()


@pytest.mark.slow
def test_predict_passes_text_as_categories_without_preprocessing(working_directory):
    config = {"_target_": "lightgbm.LGBMRegressor", "n_estimators": 5, "verbose": -1}
    (working_directory / "conf/model/categorical.yaml").write_text(json.dumps(config))
    frame = FRAME[["height", "soil", "is_wet"]].astype({"soil": str})
    targets = 5 * (frame["soil"] == "clay").to_numpy() + X[:, 1]
    arguments = ["model=categorical", "preprocess=raw", "pictures=false"]
    result = trainer.run(arguments, train=(frame, targets), test=frame)
    expected = pd.read_csv(result.folder / result.predictions)["label"]
    np.testing.assert_allclose(result.model.predict(frame), expected)
    assert frame["soil"].dtype != "category"


@pytest.mark.slow
def test_verify_replays_saved_data_or_reports_its_absence(working_directory):
    result = trainer.run(ARGUMENTS, train=(X + 5, y))
    verify = ["command=verify", f"run={result.folder}"]
    assert trainer.run(verify).failures == []
    shutil.rmtree("outputs/inputs")
    with pytest.raises(trainer.TrainerError, match="given train in memory, and its copy"):
        trainer.run(verify)


@pytest.mark.slow
def test_sweep_rerun_keeps_user_file_among_winners(working_directory):
    arguments = ["model=svm", "C=0.001,1", "pictures=false", "hydra.sweep.dir=two_winners"]
    splits = {"train": (FRAME, y), "test": FRAME}
    winners = trainer.run([*arguments, "dataset.seed=0,1"], **splits)
    for winner in winners:
        assert winner.leaderboard["rank"].tolist() == [1, 2]
        assert winner.leaderboard["score"][0] == winner.score
    notes = winners[0].folder / "notes.txt"
    notes.write_text("mine")
    trainer.run([*arguments, "dataset.seed=2,3"], **splits)
    assert list(notes.parent.iterdir()) == [notes]
    assert not winners[1].folder.exists()


@pytest.mark.slow
def test_search_runs_lists_jobs_and_sweep(working_directory):
    arguments = ["model=scripted", "level=0.6,0.8", "pictures=false", "mlflow_experiment=listed"]
    best = trainer.run(arguments)
    runs = trainer.search_runs("listed")
    assert runs["kind"].tolist() == ["job", "job", "sweep"]
    assert runs["start_time"].is_monotonic_decreasing
    (job,) = trainer.search_runs("listed", "params.`model.level` = '0.8'").to_dict("records")
    assert job["run_id"] == best.run_id and job["parent_run_id"] == best.sweep_run_id
    assert job[f"metrics.best_{best.metric}"] == best.score
    assert set(runs["run_id"]) <= set(trainer.search_runs()["run_id"])
    with pytest.raises(trainer.TrainerError, match="'absent' does not exist"):
        trainer.search_runs("absent")
    with pytest.raises(trainer.TrainerError, match="Invalid"):
        trainer.search_runs(filter_string="no condition")


def test_search_runs_creates_no_store(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert trainer.search_runs()["run_id"].tolist() == []
    assert list(tmp_path.iterdir()) == []


def test_result_html_escapes_text(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("stored") / "format_1_project.zip", tmp_path)
    path = tmp_path / "folds/leaderboard.csv"
    path.write_text(path.read_text().replace("rank", "<script>"))
    result = Result.read(path.parent)
    result.name = "<script>"
    result.notes = ["<script>"]
    result.metrics["<script>"] = 1.0
    html = result._repr_html_()
    assert "<script" not in html
    assert html.count("&lt;script&gt;") == 4
