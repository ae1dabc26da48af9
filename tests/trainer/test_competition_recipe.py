"""experiment=competition on a synthetic download, and saving the models that it uses."""

import numpy as np
import pandas as pd
import pytest
import yaml

import models
import trainer
from data.schema import Schema
from processes import PROJECT, read_rows
from trainer.artifacts.serialization import load_model, save_model
from trainer.training.trained_model import TrainedModel


def make_table(row_count=240):
    """Return columns of every type, and a target that depends on all of them."""
    rng = np.random.default_rng(0)
    days = rng.integers(14, size=row_count)
    is_good = rng.random(row_count) < 0.5
    fillers = rng.integers(30, size=(row_count, 2))
    table = pd.DataFrame(
        {
            "size": rng.normal(size=row_count).round(3),
            "color": rng.choice(["red", "green", "blue"], row_count),
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(days, "D"),
            "review": [
                f"{'good' if good else 'poor'} w{first} w{second}"
                for good, (first, second) in zip(is_good, fillers, strict=True)
            ],
        }
    )
    y = 5 + table["size"].abs() + (table["color"] == "red") + (days % 7 > 4) + 2 * is_good
    table.loc[::20, "size"] = np.nan
    return table, y.to_numpy()


@pytest.mark.parametrize(
    ("name", "parameters", "encoding"),
    [
        ("GradientBoostingClassifier", {"iters": 15}, ("raw", "native")),
        ("ExtraTreesClassifier", {"n_estimators": 3}, ("raw", "target")),
        ("MLPClassifier", {"iters": 2}, ("splines", "one_hot", "tfidf")),
        ("KernelRidgeClassifier", {}, ("quantile", "one_hot", "score", False, "whiten")),
    ],
)
def test_save_model_stores_table_models_without_skops(tmp_path, name, parameters, encoding):
    table, y = make_table()
    labels = np.digitize(y, [7, 8])
    encoder = models.TableEncoder(*encoding)
    estimator = getattr(models, name)(**parameters)
    estimator.fit(encoder.fit_transform(table, labels), labels)
    schema = Schema.from_samples("classification", table, labels)
    save_model(TrainedModel("classification", estimator, encoder, schema), tmp_path / "model")
    assert '"skops"' not in (tmp_path / "model/model.json").read_text()
    loaded = load_model(tmp_path / "model")
    actual = loaded.estimator.decision_function(loaded.preprocessor.transform(table))
    np.testing.assert_allclose(actual, estimator.decision_function(encoder.transform(table)))


@pytest.mark.slow
@pytest.mark.parametrize("metric", ["rmse", "roc_auc"])
def test_competition_recipe_submits_its_ensemble(working_directory, tmp_path, metric):
    table, y = make_table()
    if metric == "roc_auc":
        y = (y > np.median(y)).astype(int)
    table.insert(0, "Id", np.arange(1, len(table) + 1))
    table.assign(outcome=y)[:180].to_csv(tmp_path / "train.csv", index=False)
    table[180:].to_csv(tmp_path / "test.csv", index=False)
    sample = table[["Id"]][:179:-1].assign(outcome=0.5)
    sample.to_csv(tmp_path / "sample_submission.csv", index=False)
    arguments = ["experiment=competition", f"data_dir={tmp_path}", f"metric={metric}", "folds=2"]
    trial_count = 5
    if metric == "rmse":  # without their conditions, all entries for regression run
        recipe = yaml.safe_load((PROJECT / "conf/experiment/competition.yaml").read_text())
        conditions = recipe["hydra"]["sweeper"]["conditions"]
        names = conditions.keys() - {"boosting_subset", "logistic", "logistic_terms"}
        arguments += [f"hydra.sweeper.conditions.{name}=null" for name in names]
        trial_count = len(names) + 2
    winner = trainer.run([*arguments, "time_budget=null", f"hydra.sweeper.n_trials={trial_count}"])

    assert winner.failures == []
    assert len(read_rows(winner.folder / "leaderboard.csv")) == trial_count + 1
    submission = pd.read_csv(winner.folder / "submission.csv")[::-1]
    assert submission["Id"].tolist() == table["Id"][180:].tolist()
    assert np.corrcoef(submission["outcome"], y[180:])[0, 1] > 0.6
    model = trainer.load(winner.folder)
    if metric == "rmse":
        expected = model.predict(tmp_path / "test.csv")
    else:
        expected = model.predict_proba(tmp_path / "test.csv")[:, 1]
    np.testing.assert_allclose(submission["outcome"], expected, atol=1e-5)
