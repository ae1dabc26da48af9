import os
import shutil
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import numba
import pytest
from numba.extending import overload

import models
from models._numeric.clock import solver_clock
from models._numeric.threads import get_thread_count, map_chunks

IMPORT_ALL_AND_FIT = """
import importlib, pkgutil
import models
for module in pkgutil.walk_packages(models.__path__, "models."):
    importlib.import_module(module.name)
print(models.__file__)
print(models.Perceptron().fit([[0.0], [1.0]], [0, 1]).predict([[0.0], [1.0]]))
"""


@pytest.mark.slow
def test_jit_compiles_without_a_writable_cache_directory(tmp_path):
    package = tmp_path / "models"
    shutil.copytree(models.__path__[0], package, ignore=shutil.ignore_patterns("__pycache__"))
    # A regular file in place of a directory blocks writes even for root.
    for init_file in package.rglob("__init__.py"):
        init_file.with_name("__pycache__").touch()
    blocked_path = str(package / "__pycache__")
    variables = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], blocked_path)
    process = subprocess.run(
        [sys.executable, "-c", IMPORT_ALL_AND_FIT],
        cwd=tmp_path,
        env=os.environ | variables,
        capture_output=True,
        text=True,
    )
    assert process.returncode == 0, process.stderr
    module_path, predictions = process.stdout.splitlines()
    assert Path(module_path).parent.samefile(package)
    assert predictions == "[0 1]"
    assert not list(tmp_path.rglob("*.nbi"))


def test_map_chunks_keeps_order_and_does_not_nest(monkeypatch):
    monkeypatch.setenv("NUMBA_NUM_THREADS", "3")
    results = map_chunks(lambda start, stop: (start, stop, get_thread_count()), 10, size=3)
    assert results == [(0, 3, 1), (3, 6, 1), (6, 9, 1), (9, 10, 1)]
    assert get_thread_count() == 3


def test_map_chunks_propagates_exceptions(monkeypatch):
    monkeypatch.setenv("NUMBA_NUM_THREADS", "3")
    with pytest.raises(ZeroDivisionError):
        map_chunks(lambda start, stop: 1 / (start - 7), 10, size=1)


def test_solver_clock_excludes_compilation_but_not_execution(monkeypatch):
    import_module("models._numeric.jit")  # connects the clock to Numba
    current_time = [0.0]
    monkeypatch.setattr("time.perf_counter", lambda: current_time[0])

    def get_one():
        raise NotImplementedError

    @overload(get_one)
    def compile_slowly():
        current_time[0] += 100
        return lambda: 1

    started_at = solver_clock.get_seconds()
    assert numba.njit(lambda: get_one() + 1)() == 2
    current_time[0] += 3
    assert current_time[0] > 100
    assert solver_clock.get_seconds() - started_at == pytest.approx(3)
