"""Experiment tracking for classical machine learning.

>>> result = trainer.run(["model=svm", "C=10"])
>>> result.metrics["val_accuracy"]
>>> trainer.load(result.folder).predict(X)
"""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from trainer.utils.errors import TrainerError

if TYPE_CHECKING:
    import pandas as pd

    from trainer.cli.in_memory import InMemoryData
    from trainer.training.trained_model import TrainedModel

__all__ = ["TrainerError", "load", "run", "search_runs"]


def run(
    arguments: Sequence[str] = (),
    *,
    train: "InMemoryData" = None,
    val: "InMemoryData" = None,
    test: "InMemoryData" = None,
) -> Any:
    """Run a command in this process, as `python -m trainer` does.

    Parameters
    ----------
    arguments : sequence of str
        The command-line arguments, such as `["model=svm", "C=0.1,1"]`.
    train, val, test : data frame, array, sparse matrix or tuple (X, y), optional
        Data in place of the files of `dataset=table`, whose other keys apply. Each is saved in
        outputs/inputs/ under the hash of its content, so that the run can be replayed.

    Returns
    -------
    result : Result, list of Result, or the command's own result
        Training and `command=select` return the `Result` of the best job, or a list with one for
        each leaderboard. `command=predict` returns an object with `output`, `predictions` and
        `metrics`; `command=verify` one with `same` and `failures`; `command=report` a path.

    Raises
    ------
    ValueError
        If the arguments or the data are invalid. `TrainerError` is a subclass.
    """
    from trainer.cli.main import execute

    splits = {"train": train, "val": val, "test": test}
    splits = {name: value for name, value in splits.items() if value is not None}
    if splits:
        from trainer.cli.in_memory import add_data_overrides

        arguments = arguments.split() if isinstance(arguments, str) else arguments
        arguments = add_data_overrides(arguments, splits)
    return execute(arguments)


def search_runs(experiment: str | None = None, filter_string: str = "") -> "pd.DataFrame":
    """List the runs of the MLflow store, newest first.

    Parameters
    ----------
    experiment : str, optional
        The name of one experiment. By default all are searched.
    filter_string : str, optional
        A condition in MLflow's syntax, such as `"params.model = 'svm'"`.

    Returns
    -------
    runs : DataFrame
        The columns are `run_id`, `name`, `experiment`, `kind` ("job" or "sweep"), `status`,
        `start_time`, `parent_run_id`, and `metrics.<name>` and `params.<key>` as in MLflow.

    Raises
    ------
    TrainerError
        If the store is unavailable, or `experiment` or `filter_string` is invalid.
    """
    from trainer.tracking.search import search_runs

    return search_runs(experiment, filter_string)


def load(run: str | os.PathLike[str], trust: Sequence[str] = ()) -> "TrainedModel":
    """Load the model that a run saved.

    Parameters
    ----------
    run : str or path
        A run directory, a sweep directory or an MLflow run id. A sweep gives its best model.
    trust : sequence of str
        Packages whose classes and functions the model may use, in addition to those of
        scikit-learn, of trainer and of the config files in the working directory.

    Returns
    -------
    model : TrainedModel
        The estimator with its preprocessor.

    Raises
    ------
    TrainerError
        If the model is missing or damaged, or needs code that is not trusted.
    """
    from trainer.utils.imports import isolate_project_packages

    with isolate_project_packages():
        from trainer.artifacts.result import MODEL_DIRECTORY
        from trainer.artifacts.serialization import load_model
        from trainer.tracking.locate import locate_run

        return load_model(locate_run(str(run)) / MODEL_DIRECTORY, trust)
