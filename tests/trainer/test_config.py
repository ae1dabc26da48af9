"""The command line: flags, short keys, launch plans, and errors raised before anything runs."""

import subprocess
import sys

import pytest
import yaml

import trainer
from processes import PROJECT, run_trainer
from trainer.config.catalog import list_config_directories
from trainer.config.hydra_adapter import ConfigLoader, open_hydra
from trainer.config.keys import ROOT_KEYS
from trainer.config.plan import make_launch_plan

pytestmark = pytest.mark.usefixtures("empty_directory")


def make_plan(*arguments):
    loader = ConfigLoader(list_config_directories())
    with open_hydra(loader):
        return make_launch_plan(loader, arguments, multirun=False)


@pytest.fixture
def read_output(capsys):
    def run_command(*arguments):
        trainer.run(arguments)
        return capsys.readouterr().out

    return run_command


@pytest.fixture
def read_job(read_output):
    """Return the first job that `--cfg job` prints."""
    return lambda *arguments: next(yaml.safe_load_all(read_output(*arguments, "--cfg", "job")))


@pytest.mark.slow
def test_help_fits_screen_and_lists_every_option(tmp_path):
    text = run_trainer(tmp_path, "--help").stdout
    assert len(text.splitlines()) <= 30
    assert max(map(len, text.splitlines())) <= 88
    for group in ("model", "dataset", "optimizer", "experiment"):
        assert {path.stem for path in (PROJECT / "conf" / group).iterdir()} <= set(text.split())
    assert list(tmp_path.iterdir()) == []


@pytest.mark.slow
@pytest.mark.parametrize("command", ["train", "select"])
def test_command_module_defers_imports_that_overlap_with_mlflow(command):
    script = f"import sys, trainer.cli.{command}; print({{'pandas', 'sklearn'}} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


@pytest.mark.slow
def test_help_imports_neither_hydra_nor_numpy():
    script = (
        "import sys, trainer\n"
        "trainer.run(['--help'])\n"
        "print(sorted({'hydra', 'omegaconf', 'numpy'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).endswith("\n[]\n")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("model=kernal_perceptron", "Did you mean kernel_perceptron?"),
        ("dataset=digit", "Did you mean digits?"),
        ("experiment=orc", "Did you mean ocr?"),
        ("command=predcit", "Did you mean predict?"),
        ("model=perceptron p=3", "does not use 'p'. Its keys: iters"),
        ("model=perceptron itres=3", "Did you mean iters?"),
        ("model=svm c=3", "Did you mean C?"),
        ("model=svm model.c=3", "has no key 'c'. Did you mean C?"),
        ("model=svm kernel=linear gamma=1", "uses 'gamma' only with kernel=rbf"),
        ("model=svm optimizer=sgd dataset=q3_1 data_dir=nowhere", "Use qp or smo"),
        ("model=multiclass_svm optimizer=smo", "Use dual_cd or pegasos or sgd"),
        ("model=perceptron optimizer=smo", "does not use 'optimizer'"),
        ("optimizer.tol=1", "this job has no optimizer"),
        ("model=svm dataset=diabetes", "is a regression problem"),
        ("model=svm C=1 model.C=2", "give only one"),
        ("dataset=diabetes", "model=ridge"),
        ("dataset.train=iris.csv", "belongs to dataset="),
        ("dataset=iris.csv", "dataset=table dataset.train=iris.csv"),
        ("model=svm C=interval(1,2)", "add search=optuna"),
        ("folds=1", "at least 2"),
        ("folds=3,1", "at least 2"),
        ("refit=maybe", "true or false"),
        ("job_timeout=0", "a positive number of seconds"),
        ("time_budget=true", "a positive number of seconds"),
        ("train_size=1.5", "a row count or a fraction"),
        ("perceptron", "key=value"),
        ("iters=range(1,1000000)", "the limit is 20,000"),
        ("iters=${missing}", "Cannot resolve model.iters"),
        ("iters=???", "model.iters is required"),
        ("~seed", "cannot be deleted"),
        ("+report.color=red", "keys among title"),
        ("run=outputs/x", "command=predict"),
        ("port=5001", "command=ui"),
        ("search=optuna", "needs a key to vary"),
        ("hydra.sweep.subdir=x", "applies to a sweep"),
        ("mlflow_experiment=a,b", "takes one value"),
        ("scale=cores,slurm_local", "takes one value"),
        ("experiment=ocr,svm_qp", "must be the only experiment"),
        ("command=report run=a,b", "run takes one value"),
        ("command=report run=[a,b]", "one value of run"),
        ("command=verify run=a trust=a,b", "trust=[a,b]"),
        ("command=report run=a metric=f1", "Unknown key for command=report"),
        ("command=predict run=a folds=3", "Unknown key for command=predict"),
        ("metric=acuracy dry_run=true", "Did you mean val_accuracy?"),
        ("--frobnicate", "See --help"),
        ("--package model", "need --cfg"),
        ("--cfg job --package modle", "no such key"),
        ("--config-name missing", "Cannot find primary config 'missing'"),
    ],
)
def test_run_rejects_invalid_arguments_and_writes_nothing(tmp_path, arguments, message):
    with pytest.raises(trainer.TrainerError) as error:
        trainer.run(arguments.split())
    assert message in str(error.value)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("iters=1 iters=2", "iters is given 2 times"),
        ("data_dir=somewhere", "dataset=digits does not use data_dir"),
        ("hydra.run.dir=a hydra.sweep.dir=b", "hydra.sweep.dir is not used"),
    ],
)
def test_plan_warns_of_ignored_value(capsys, arguments, message):
    make_plan(*arguments.split())
    assert message in capsys.readouterr().err


@pytest.mark.parametrize(
    ("override", "is_suggested"),
    [
        ("model.max_depth=2", True),
        ("max_depth=2", True),
        ("model.depth=2", False),
        ("report.color=red", False),
        ("report.columns.Score=score", True),
        ("hydra.run.name=x", False),
    ],
)
def test_unknown_key_error_suggests_plus_only_where_valid(write_config, override, is_suggested):
    write_config("model/tree", "_target_: sklearn.tree.DecisionTreeClassifier")
    with pytest.raises(trainer.TrainerError) as error:
        make_plan("model=tree", override)
    assert ("To add it: +" in str(error.value)) == is_suggested


def test_short_keys_go_to_first_group_that_has_them(read_job):
    job = read_job("model=multiclass_svm", "optimizer=sgd", "C=10", "iters=7", "seed=3")
    assert job["model"]["C"] == 10
    assert job["optimizer"]["iters"] == 7
    assert job["optimizer"]["random_state"] == 3


@pytest.mark.parametrize("override", ["iters=3", "model.iters=3"])
@pytest.mark.parametrize("key", ["iters", "model.iters"])
def test_short_keys_apply_before_interpolation(override, key):
    plan = make_plan(override, f"hydra.run.dir=it${{{key}}}")
    assert plan.config.hydra.run.dir == "it3"


def test_parser_accepts_flag_between_overrides(read_job):
    assert read_job("model=kernel_perceptron", "-m", "p=2,3")["model"]["p"] == 2


def test_parse_argument_accepts_unquoted_path(read_job):
    job = read_job("dataset=pa2", "data_dir=~/Übung 2 (final)")
    assert job["dataset"]["data_dir"] == "~/Übung 2 (final)"


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("[größe]", ["größe"]),
        ("[Home Port,Age]", ["Home Port", "Age"]),
        (
            "[âge moyen, Price (USD),O'Neil,'a,b',3]",
            ["âge moyen", "Price (USD)", "O'Neil", "a,b", 3],
        ),
    ],
)
def test_parse_argument_accepts_column_names_in_list(read_job, value, expected):
    assert read_job("dataset=table", f"dataset.drop={value}")["dataset"]["drop"] == expected


def test_loader_prefers_user_file_to_built_in_file(write_config, read_job):
    write_config("model/perceptron", "_target_: models.Perceptron\niters: 4")
    assert read_job("model=perceptron")["model"]["iters"] == 4


def test_loader_adds_root_keys_that_user_config_lacks(write_config, read_job):
    write_config("config", "defaults: [_self_, {dataset: digits}, {model: perceptron}]\nseed: 5")
    job = read_job("iters=2", "job_timeout=1")
    assert job["model"]["random_state"] == 5
    assert job["train_size"] is None


def test_root_key_defaults_match_built_in_config():
    built_in = yaml.safe_load((PROJECT / "conf/config.yaml").read_text())
    defaults = {name: key.default for name, key in ROOT_KEYS.items()}
    assert {name: built_in[name] for name in ROOT_KEYS} == defaults


@pytest.mark.parametrize("metric", ["cost", "val_cost"])
def test_loader_reads_scorer_file_named_by_metric(write_config, read_job, metric):
    write_config("scorer/cost", "_target_: costs.cost\ngreater_is_better: false")
    job = read_job(f"metric={metric}")
    assert job["metric"] == metric
    assert job["scorer"] == {"_target_": "costs.cost", "greater_is_better": False}
    assert read_job("metric=val_ap")["scorer"] == {}


def test_optimizer_fits_models_that_declare_its_problem(write_config, read_job):
    write_config("optimizer/own", "_target_: own.Solver\n_about_: {problem: crammer_singer}")
    assert read_job("model=multiclass_svm", "optimizer=own")["choices"]["optimizer"] == "own"
    with pytest.raises(trainer.TrainerError, match="optimizer=own does not fit model=svm"):
        make_plan("model=svm", "optimizer=own")


def test_optimizer_fits_models_that_list_its_name(write_config, read_job):
    write_config("model/own", "_target_: models.SVM\n_about_: {optimizers: [qp]}")
    assert read_job("model=own", "optimizer=qp")["optimizer"]["_target_"] == "models.QP"
    with pytest.raises(trainer.TrainerError, match=r"Use qp\."):
        make_plan("model=own", "optimizer=smo")


def test_plan_makes_single_job_with_launcher_a_sweep():
    plan = make_plan("scale=cores")
    assert plan.is_sweep
    assert plan.job_count == 1


def test_dry_run_lists_distinct_jobs_and_writes_nothing(read_output, tmp_path):
    output = read_output("model=svm,perceptron", "C=1,1.0", "dry_run=true")
    assert [line.strip() for line in output.splitlines()] == [
        "3 jobs:",
        "1  svm C=1 on digits",
        "2  svm C=1.0 on digits",
        "3  perceptron on digits",
    ]
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("--info defaults-tree model=svm C=1,2", "optimizer: smo"),
        ("--info searchpath", str(PROJECT / "conf")),
        ("--hydra-help", "--config-name"),
        ("iters=4 --cfg job --package model", "iters: 4"),
        ("iters=4,5 --cfg hydra", "launcher:"),
        ("-sc install=bash", "hydra_bash_completion trainer"),
        ("-sc query=bash", "model=svm"),
        ("+experiment=ocr dry_run=true", "7 jobs"),
        ("+tag=a hydra.run.dir=out_${tag} --cfg hydra --package hydra.run.dir", "out_a"),
        ("model=svm C=interval(1,2) search=optuna dry_run=true", "C=interval(1,2)"),
    ],
)
def test_run_supports_hydra_conventions(read_output, monkeypatch, arguments, expected):
    monkeypatch.setenv("COMP_LINE", "trainer model=sv")
    assert expected in read_output(*arguments.split())


def test_config_name_selects_primary_config(write_config, read_job):
    write_config("own", "defaults: [config, _self_]\nseed: 9")
    assert read_job("--config-name", "own")["seed"] == 9


def test_hydra_resolver_gives_working_directory(read_job, tmp_path):
    job = read_job("dataset=pa2", "data_dir=${hydra:runtime.cwd}/data")
    assert job["dataset"]["data_dir"] == str(tmp_path / "data")
