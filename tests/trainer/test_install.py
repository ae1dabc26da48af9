"""The package outside its checkout, and beside the user's modules of the same names."""

import subprocess
import sys
import zipfile

import pytest
from hatchling.builders.wheel import WheelBuilder

from processes import PROJECT, get_only_output, run_trainer

pytestmark = pytest.mark.slow


def test_wheel_trains_beside_user_modules_named_data_and_models(project, tmp_path):
    (wheel,) = WheelBuilder(str(PROJECT)).build(directory=str(tmp_path), versions=["standard"])
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(site := tmp_path / "site")
    (project / "models").mkdir()
    for name in ("data.py", "models/__init__.py"):
        (project / name).write_text("raise SystemExit('the wrong module was imported')")
    (site / "trainer/conf/dataset/digits.yaml").rename(site / "trainer/conf/dataset/shipped.yaml")

    arguments = ("model=kernel_perceptron", "p=3", "dataset=shipped")
    run_trainer(project, *arguments, env={"PYTHONPATH": str(site)})
    assert (get_only_output(project) / "kplabel.csv").is_file()


def test_run_restores_user_data_module_and_imports_user_models(project):
    (project / "data.py").write_text("OWNER = 'user'")
    (project / "models").mkdir()
    (project / "models/__init__.py").touch()
    (project / "models/mine.py").write_text(
        "from sklearn.naive_bayes import BernoulliNB\nclass Mine(BernoulliNB): pass"
    )
    (project / "conf/model/mine.yaml").write_text("_target_: models.mine.Mine")
    script = (
        "import data, trainer\n"
        "results = [trainer.run([f'model={name}']) for name in ('mine', 'perceptron', 'mine')]\n"
        "import data as reimported\n"
        "print(reimported.OWNER, type(results[2].model.estimator).__name__)"
    )
    output = subprocess.check_output([sys.executable, "-c", script], cwd=project, text=True)
    assert output.splitlines()[-1] == "user Mine"


def test_models_and_data_import_no_other_layer():
    script = (
        "import importlib, pkgutil, sys\n"
        "package = importlib.import_module(sys.argv[1])\n"
        "for module in pkgutil.walk_packages(package.__path__, f'{sys.argv[1]}.'):\n"
        "    importlib.import_module(module.name)\n"
        "print(*sorted({'data', 'models', 'trainer', 'hydra', 'mlflow'} & set(sys.modules)))"
    )
    for name in ("data", "models"):
        assert (
            subprocess.check_output([sys.executable, "-c", script, name], text=True) == f"{name}\n"
        )
