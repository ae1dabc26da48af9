"""search=optuna and search=portfolio."""

import json
from collections import Counter
from types import SimpleNamespace

import numpy as np
import optuna
import pytest
from hydra.core.override_parser.overrides_parser import OverridesParser
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution

import trainer
from data.splits import Split, Splits
from processes import read_rows
from trainer.config.job_config import JobConfig
from trainer.sweep.search.conditions import meets_conditions
from trainer.sweep.search.space import SearchSpace

OPTUNA = ("search=optuna", "pictures=false")
PORTFOLIO_RECIPE = """# @package _global_
defaults:
  - override /search: portfolio
  - override /dataset@_global_.dataset: ramp
hydra:
  sweeper:
    portfolio:
      weak: [model=scripted, level=0.3]
      images: [model=detector]
      strong: [model=scripted, level=0.7]
    search_spaces:
      weak: ["level=interval(0.1,0.4)"]
      strong: ["level=interval(0.6,0.9)"]
"""


def read_leaderboard(winner):
    return read_rows(winner.folder / "leaderboard.csv")


@pytest.fixture
def portfolio(working_directory):
    path = working_directory / "conf/experiment/two_entries.yaml"
    path.parent.mkdir(exist_ok=True)
    path.write_text(PORTFOLIO_RECIPE)
    return ["experiment=two_entries", "dataset=ramp"]


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("p=range(1,3)", IntDistribution(1, 2)),
        ("p=range(10,0,-4)", IntDistribution(2, 10, step=4)),
        ("p=interval(1,4)", IntDistribution(1, 4)),
        ("model.p=tag(log,interval(1,64))", IntDistribution(1, 64, log=True)),
        ("p=interval(1.0,4)", FloatDistribution(1, 4)),
        ("p=float(interval(1,4))", FloatDistribution(1, 4)),
        ("C=interval(1,4)", FloatDistribution(1, 4)),
        ("C=int(interval(1,4))", IntDistribution(1, 4)),
        ("unknown=interval(0,1)", FloatDistribution(0, 1)),
        ("C=range(0.5,1.5,0.5)", CategoricalDistribution(["0.5", "1.0"])),
        ("C=[1,2],null", CategoricalDistribution(["[1,2]", "null"])),
    ],
)
def test_search_space_converts_override(line, expected):
    model = {"_target_": "sklearn.svm.SVC", "C": 1, "p": 3}  # the constructor's C is a float
    config = JobConfig({}, model, {}, {}, {}, 0, None, None, None, None, False)
    context = SimpleNamespace(compose_job=lambda overrides: config)
    space = SearchSpace.from_overrides(OverridesParser.create().parse_overrides([line]), context)
    assert list(space.distributions.values()) == [expected]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "key", "is_good"),
    [
        ("model=scripted level=interval(0,1)", "level", lambda level: level > 0.5),
        (
            "model=ridge dataset=diabetes lam=tag(log,interval(1e-2,1e10))",
            "lam",
            lambda lam: lam < 1e4,
        ),
    ],
    ids=["maximize", "minimize"],
)
def test_optuna_searches_in_direction_of_metric(working_directory, arguments, key, is_good):
    winner = trainer.run([*OPTUNA, "hydra.sweeper.n_trials=30", *arguments.split()])
    values = [float(row[key]) for row in read_leaderboard(winner)]
    assert is_good(values[0])
    assert sum(map(is_good, values)) >= 18


@pytest.mark.slow
def test_optuna_continues_after_failed_trial(working_directory):
    winner = trainer.run([*OPTUNA, "model=scripted", "level=choice(0.5,0.7,0.9)", "fail_at=0.9"])
    assert winner.score == 0.7
    (failure,) = winner.failures
    assert failure.startswith("scripted level=0.9: this level is out of order (scripted.py, line")


@pytest.mark.slow
def test_optuna_stores_and_resumes_parallel_study(working_directory, tmp_path):
    storage = f"sqlite:///{tmp_path}/study.db"
    arguments = [
        *OPTUNA,
        "model=glob(kernel_perc*)",
        "p=interval(1,4)",
        "iters=range(1,3)",
        "scale=cores",
        "hydra.launcher.n_jobs=2",
        f"hydra.sweeper.storage='{storage}'",
        "resume=true",
    ]
    for trial_count in (4, 6):
        winner = trainer.run([*arguments, f"hydra.sweeper.n_trials={trial_count}"])
        study = optuna.load_study(study_name=winner.folder.name, storage=storage)
        assert [trial.state.name for trial in study.trials] == ["COMPLETE"] * trial_count
        assert study.best_value == winner.score
    expected = {(str(trial.params["p"]), str(trial.params["iters"])) for trial in study.trials}
    assert {(row["p"], row["iters"]) for row in read_leaderboard(winner)} == expected


@pytest.mark.slow
def test_optuna_prunes_trials_below_median(working_directory, capsys):
    arguments = [*OPTUNA, "model=scripted", "level=interval(0.1,1)", f"curve={[1] * 9}"]
    winner = trainer.run([*arguments, "hydra.sweeper.n_trials=10"])
    pruned_lines = [line for line in capsys.readouterr().err.splitlines() if "pruned" in line]
    assert len(read_leaderboard(winner)) == 10 - len(pruned_lines) < 10
    assert winner.failures == []

    unpruned = trainer.run([*arguments, "hydra.sweeper.n_trials=10", "hydra.sweeper.pruner=null"])
    assert len(read_leaderboard(unpruned)) == 10
    assert unpruned.score == winner.score


@pytest.mark.slow
def test_portfolio_runs_only_fitting_entries_without_budget(portfolio, capsys):
    winner = trainer.run(portfolio)
    assert [row["level"] for row in read_leaderboard(winner)] == ["0.7", "0.3"]
    assert "Skipping images" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("conditions", "expected"),
    [
        ({"min_rows": 5, "max_rows": 5, "max_columns": 2}, True),
        ({"max_rows": 4}, False),
        ({"min_columns": 3}, False),
        ({"min_classes": 2}, False),
        ({"min_label": -1, "max_label": 2.5}, True),
        ({"min_label": 0}, False),
    ],
)
def test_meets_conditions_compares_inclusive_bounds(conditions, expected):
    train = Split(np.zeros((3, 2)), np.array([0, 1, 2.5]))
    val = Split(np.zeros((2, 2)), np.array([-1.0, 0]))
    assert meets_conditions(conditions, Splits("regression", train, val)) == expected


@pytest.mark.slow
def test_portfolio_omits_entry_outside_its_conditions(portfolio):
    winner = trainer.run([*portfolio, "+hydra.sweeper.conditions.strong={max_rows:1}"])
    assert [row["level"] for row in read_leaderboard(winner)] == ["0.3"]


@pytest.mark.slow
def test_portfolio_searches_best_entry_most(portfolio):
    parallel = ["scale=cores", "hydra.launcher.n_jobs=2"]
    winner = trainer.run([*portfolio, *parallel, "hydra.sweeper.n_trials=16"])
    jobs = json.loads((winner.folder / "sweep.json").read_text())["jobs"]
    assert [job.split("_")[0] for job in jobs[:2]] == ["scripted-level0.3", "scripted-level0.7"]
    counts = Counter(float(row["level"]) > 0.5 for row in read_leaderboard(winner))
    assert counts.total() == 16
    assert counts[True] > counts[False]
    assert winner.score > 0.7


@pytest.mark.slow
@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("+hydra.sweeper.portfolio.own=['model=svm','Cc=1']", "own: model=svm does not use 'Cc'"),
        ("+hydra.sweeper.portfolio.own=['model=svm','C=1,2']", "own: C=1,2 has several values"),
        ("+hydra.sweeper.portfolio.own=svm", "portfolio.own must be a list of overrides"),
        ("+hydra.sweeper.search_spaces.own=['C=1,2']", "own names no portfolio entry"),
        ("+hydra.sweeper.conditions.weak={rows:1}", "weak must map any of min_rows"),
    ],
)
def test_portfolio_rejects_invalid_entry(portfolio, override, message):
    with pytest.raises(trainer.TrainerError, match=message):
        trainer.run([*portfolio, override])
