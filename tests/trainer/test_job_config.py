"""JobConfig, instantiation and the catalog: hashes, names, secrets and untrusted configs."""

from fractions import Fraction

import pytest

import trainer
from processes import list_logged_runs, read_rows
from trainer.config.catalog import list_configured_targets
from trainer.config.instantiate import instantiate_component
from trainer.config.job_config import JobConfig

pytestmark = pytest.mark.usefixtures("empty_directory")
SECRET = "correct-horse-battery"


def list_jobs(*arguments):
    return trainer.run([*arguments, "dry_run=true"])


def make_job(*arguments):
    (job,) = list_jobs(*arguments)
    return job


def test_list_configured_targets_returns_only_targets(write_config, tmp_path):
    write_config(
        "model/own",
        "_target_: own.Model  # note: comment.Name\n"
        "file: oplabel.csv\n"
        "steps: [{_target_: own.Step}]\n"
        "_about_: {targets: {regression: own.Regressor}}",
    )
    write_config("model/invalid", "_target_: [")
    expected = {"own.Model", "own.Step", "own.Regressor"}
    assert list_configured_targets([tmp_path / "conf"]) == expected


@pytest.mark.parametrize(
    "text",
    [
        "${oc.create:{_target_:fractions.Fraction}}",
        "${oc.decode:'{_target_: fractions.Fraction}'}",
        "${oc.decode:${oc.env:UNSET_VARIABLE,'{_target_: fractions.Fraction}'}}",
        "${other}",
        "???",
    ],
)
def test_instantiate_component_keeps_interpolation_as_text(text):
    node = {"_target_": "builtins.dict", "value": text, "other": [{"nested": text}]}
    assert instantiate_component(node) == {"value": text, "other": [{"nested": text}]}


def test_instantiate_component_rejects_interpolated_target():
    with pytest.raises(trainer.TrainerError, match="must be a dotted Python name"):
        instantiate_component({"_target_": "${oc.env:UNSET_VARIABLE,fractions.Fraction}"})


def test_instantiate_component_matches_hydra_on_nested_nodes():
    from hydra.utils import instantiate

    half = {"_target_": "fractions.Fraction", "_args_": [1], "denominator": 2}
    node = {
        "_target_": "builtins.dict",
        "items": [half, {"key": half}],
        "raw": {"_target_": "builtins.dict", "_recursive_": False, "node": half},
    }
    assert instantiate_component(node) == instantiate(node, _convert_="all")
    assert instantiate_component({**half, "_partial_": True})(denominator=3) == Fraction(1, 3)


def test_instantiate_component_does_not_build_decoded_variable(monkeypatch):
    monkeypatch.setenv("VALUE", "{_target_: fractions.Fraction}")
    node = {"_target_": "builtins.dict", "value": "${oc.decode:${oc.env:VALUE}}"}
    assert instantiate_component(node) == {"value": {"_target_": "fractions.Fraction"}}


def test_instantiate_component_redacts_variable_in_error(monkeypatch):
    monkeypatch.setenv("TOKEN", SECRET)
    with pytest.raises(trainer.TrainerError) as error:
        instantiate_component({"_target_": "fractions.Fraction", "_args_": ["${oc.env:TOKEN}"]})
    assert str(error.value) == "Invalid literal for Fraction: '${oc.env:TOKEN}'"


def test_job_config_keeps_placeholder_reached_through_other_key(monkeypatch):
    monkeypatch.setenv("TOKEN", SECRET)
    job = make_job("dataset=pa2", "data_dir=${oc.env:TOKEN}/pa2")
    assert job.dataset["data_dir"] == "${oc.env:TOKEN}/pa2"
    assert SECRET not in job.to_yaml()
    arguments = instantiate_component({**job.dataset, "_target_": "builtins.dict"})
    assert arguments["data_dir"] == f"{SECRET}/pa2"


def test_job_config_uses_default_of_unset_variable():
    assert make_job("iters=${oc.decode:${oc.env:UNSET_VARIABLE,4}}").model["iters"] == 4


def test_job_config_evaluates_conditions_on_variable_value(monkeypatch):
    monkeypatch.setenv("KERNEL", "rbf")
    assert make_job("model=svm", "kernel=${oc.env:KERNEL}", "gamma=2").model["gamma"] == 2


def test_job_config_rejects_value_computed_from_variable(monkeypatch):
    monkeypatch.setenv("KEY", "seed")
    with pytest.raises(trainer.TrainerError, match="computed from an environment variable"):
        make_job("model.iters='${${oc.env:KEY}}'")


def test_compute_hash_distinguishes_variable_values_after_reading(monkeypatch, tmp_path):
    jobs = []
    for value in ("1", "2", "1"):
        monkeypatch.setenv("ITERS", value)
        jobs.append(make_job("iters=${oc.decode:${oc.env:ITERS}}"))
    assert jobs[0].compute_hash() == jobs[2].compute_hash() != jobs[1].compute_hash()
    monkeypatch.delenv("ITERS")
    path = tmp_path / "config.yaml"
    path.write_text(jobs[1].to_yaml())
    assert JobConfig.read(path).compute_hash() == jobs[1].compute_hash()


@pytest.mark.slow
def test_sweep_ranks_by_variable_values_without_recording_them(project, monkeypatch):
    monkeypatch.chdir(project)
    monkeypatch.setenv("LOW", "0.5123456")
    monkeypatch.setenv("HIGH", "0.8123456")
    levels = "level='${oc.decode:${oc.env:LOW}}','${oc.decode:${oc.env:HIGH}}'"
    subdirectory = "hydra.sweep.subdir=${hydra.job.num}_luck${model.luck}"
    winner = trainer.run(["model=scripted", levels, "luck=0.25", subdirectory, "pictures=false"])
    rows = read_rows(winner.folder / "leaderboard.csv")
    assert [float(row["score"]) for row in rows] == [0.82, 0.52]
    assert [row["job"] for row in rows] == ["1_luck0.25", "0_luck0.25"]
    # The saved estimator necessarily holds its own parameters.
    paths = [path for path in winner.folder.rglob("*.*") if "model" not in path.parts]
    assert [path for path in paths if path.is_file() and b"123456" in path.read_bytes()] == []
    for run in list_logged_runs(project):
        assert "123456" not in str([run.data.params, run.data.tags])


def test_compute_hash_distinguishes_integer_from_float(write_config):
    write_config("model/tree", "_target_: sklearn.tree.DecisionTreeClassifier\nmax_features: null")
    jobs = list_jobs("model=tree", "max_features=1,1.0")
    assert [repr(job.model["max_features"]) for job in jobs] == ["1", "1.0"]


def test_job_config_omits_new_keys_at_their_defaults():
    job = make_job()
    assert not {"train_size", "ensemble"} & job.get_params().keys()
    assert make_job("train_size=null").compute_hash() == job.compute_hash()
    assert make_job("train_size=0.5").compute_hash() != job.compute_hash()


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("model=svm kernel=rbf C=10", "svm kernel=rbf C=10 on digits"),
        ("model=svm kernel=rbf C=10,20", "C=10 svm kernel=rbf on digits"),
        ("seed=1 C=10,20 model=svm,logistic_regression", "svm C=10 seed=1 on digits"),
        ("model=svm dataset=digits,digits10", "digits svm"),
        ("model=ridge lam=[0.1,1],[2,3]", "lam=[0.1,1] ridge on digits"),
    ],
)
def test_format_name_puts_swept_keys_first(arguments, expected):
    assert list_jobs(*arguments.split())[0].format_name() == expected


def test_format_label_distinguishes_long_lists():
    prefix = ",".join(map(str, range(1, 60)))
    jobs = list_jobs("model=ridge", f"lam=[{prefix},60],[{prefix},61]")
    first, second = (job.format_label(["lam"]) for job in jobs)
    assert first.startswith("ridge lam=[1,2,3,")
    assert first != second
    assert len(first) < 90


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("seed: 0", "seed: ["),
        ("seed: 0", "seed: text"),
        ("seed: 0", "unknown: 0"),
        ("scorer: {}", "scorer: text"),
        ("scorer: {}", "scorer: {a: &a [1], b: [*a, *a]}"),
    ],
)
def test_read_rejects_damaged_config(tmp_path, old, new):
    path = tmp_path / "config.yaml"
    path.write_text(make_job().to_yaml().replace(old, new))
    with pytest.raises(trainer.TrainerError, match=r"config\.yaml is damaged"):
        JobConfig.read(path)
