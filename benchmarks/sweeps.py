"""Whole sweeps, from the start of Python to its exit, against scripts or a single command."""

import json
from functools import partial
from importlib import import_module
from pathlib import Path

import numpy as np

from benchmarks import grid_search, inputs
from benchmarks.harness import Case, Comparison
from benchmarks.workspace import Workspace

GRID_CLASSES = (0, 2, 4, 6)  # T-shirt, pullover, coat and shirt: the most similar four
GRID_ROW_COUNT = 4000
MAX_ACCURACY_DIFFERENCE = 0.01  # the peers assign rows to folds differently
RIDGE_JOB = ("model=ridge", "dataset=diabetes")
RIDGE_SWEEP = ("-m", *RIDGE_JOB, "lam=range(1,301)")


def prepare_rbf_grid() -> Comparison:
    import_module("sklearnex")  # reports a missing peer before anything is timed
    workspace = Workspace()
    X, y = inputs.load_fashion_mnist()
    rows = np.flatnonzero(np.isin(y, GRID_CLASSES))[:GRID_ROW_COUNT]
    np.savez(workspace.directory / "train.npz", X=X[rows], y=y[rows])
    arguments = [
        *("-m", "model=svm", "kernel=rbf", "preprocess=none", f"folds={grid_search.FOLD_COUNT}"),
        *("dataset=table", "dataset.train=train.npz"),
        *(f"{key}={','.join(map(str, values))}" for key, values in grid_search.GRID.items()),
    ]
    run_peer = partial(workspace.run_python, grid_search.__file__)
    peers = {
        "LIBSVM on shared distances": partial(run_peer, "precomputed", "train.npz"),
        "GridSearchCV on scikit-learn-intelex": partial(run_peer, "intelex", "train.npz"),
    }

    def is_acceptable(output_directory: Path, peer_output: str) -> bool:
        metrics = json.loads((output_directory / "result.json").read_text())["metrics"]
        return metrics["val_accuracy"] >= float(peer_output) - MAX_ACCURACY_DIFFERENCE

    return Comparison(partial(workspace.run_trainer, *arguments), peers, is_acceptable)


def prepare_ridge_sweep(is_select: bool) -> Comparison:
    workspace = Workspace()
    arguments: tuple[str, ...] = RIDGE_SWEEP
    if is_select:
        workspace.run_trainer(*RIDGE_SWEEP)
        arguments = ("command=select",)
    return Comparison(
        partial(workspace.run_trainer, *arguments),
        {"one job": partial(Workspace().run_trainer, *RIDGE_JOB, "lam=1")},
        lambda output_directory, _: (output_directory / "leaderboard.csv").is_file(),
    )


CASES = [
    Case(
        "sweep_rbf_grid",
        "Whole command: RBF SVM, 5 C × 4 gamma × 5 folds, 4,000 Fashion-MNIST rows of 4 classes",
        prepare_rbf_grid,
        target=2,
    ),
    Case(
        "sweep_ridge",
        "Whole command: 300 ridge jobs, against one",
        partial(prepare_ridge_sweep, is_select=False),
        target=1 / 4,
    ),
    Case(
        "sweep_select",
        "Whole command: command=select over 300 runs, against one job",
        partial(prepare_ridge_sweep, is_select=True),
        target=1 / 1.5,
    ),
]
