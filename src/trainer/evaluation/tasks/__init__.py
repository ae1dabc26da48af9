"""Classification, regression and detection: the predictions, scorers and tables of each."""

from functools import cache
from importlib import import_module
from typing import Any, TypeAlias

from trainer.evaluation.scorer import Scorer
from trainer.evaluation.tasks.base import Task

# The type of the predictions is known only once the data set has been loaded.
AnyTask: TypeAlias = Task[Any]
AnyScorer: TypeAlias = Scorer[Any]


@cache
def get_task(name: str) -> AnyTask:
    """Instantiate the class `Name` of the module `name` in this package."""
    module = import_module(f"{__name__}.{name}")
    return vars(module)[name.capitalize()]()
