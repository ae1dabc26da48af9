import shutil
from pathlib import Path

import pytest

from plant_table import write_plants
from processes import PROJECT


@pytest.fixture(scope="session")
def empty_store(tmp_path_factory):
    """An mlflow.db with its schema, which takes seconds to create."""
    from trainer.tracking.local import prepare_database

    prepare_database(database := tmp_path_factory.mktemp("store") / "mlflow.db")
    return database


@pytest.fixture
def project(tmp_path, empty_store):
    """A project directory with a custom model and data set."""
    directory = tmp_path / "project"
    shutil.copytree(Path(__file__).with_name("project"), directory)
    shutil.copy(empty_store, directory)
    return directory


@pytest.fixture(scope="session")
def _shared_directory(tmp_path_factory, empty_store):
    directory = tmp_path_factory.mktemp("notebook")
    for source in (Path(__file__).with_name("project"), PROJECT / "examples"):
        shutil.copytree(source, directory, dirs_exist_ok=True)
    shutil.copy(empty_store, directory)
    return directory


@pytest.fixture
def working_directory(_shared_directory, monkeypatch):
    """The working directory for `trainer.run`, which tests share as a notebook's cells do."""
    monkeypatch.chdir(_shared_directory)
    return _shared_directory


@pytest.fixture
def plant_overrides(working_directory):
    """Write train.csv and test.csv, and return the overrides that train on them."""
    write_plants(working_directory / "train.csv", 1)
    write_plants(working_directory / "test.csv", 0, has_labels=False)
    return ["dataset=table", "dataset.train=train.csv", "dataset.test=test.csv", "pictures=false"]


@pytest.fixture
def empty_directory(tmp_path, monkeypatch):
    """An empty working directory."""
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def write_config(empty_directory):
    """A function that writes conf/<name>.yaml in the working directory."""

    def write_file(name, content):
        path = empty_directory / "conf" / f"{name}.yaml"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content)

    return write_file
