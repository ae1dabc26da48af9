"""The root keys with their defaults and constraints. A new key also needs a line in config.yaml.

The defaults are in code because a user's own conf/config.yaml and stored runs may lack a key.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from trainer.utils.errors import TrainerError

COMPONENT_GROUPS = ("model", "optimizer", "preprocess", "dataset")
CONFIG_GROUPS = (*COMPONENT_GROUPS, "experiment", "scale", "search")
METADATA_KEY = "_about_"
# Root keys that the config loader adds: the scorer file's content, and the keys of a sweep.
SCORER_KEY = "_scorer_"
SWEPT_KEY = "_swept_"


@dataclass(frozen=True)
class Constraint:
    """A predicate on a value, with its description for error messages."""

    description: str
    accepts: Callable[[object], bool]


@dataclass(frozen=True)
class RootKey:
    """A key at the root of the config. Its default is valid whatever the constraint."""

    default: object
    constraint: Constraint
    omit_default: bool = False  # from params and hashes, so that a new job key changes neither


def make_integer_constraint(minimum: int) -> Constraint:
    """Return the constraint that a value is an integer of at least `minimum`."""
    description = f"an integer of at least {minimum}"
    return Constraint(description, lambda value: type(value) is int and value >= minimum)


def _is_duration(value: object) -> bool:
    return isinstance(value, int | float) and value is not True and 0 < value < math.inf


def _is_count_or_fraction(value: object) -> bool:
    if isinstance(value, float):
        return 0 < value <= 1
    return type(value) is int and value >= 1


def _is_scalar(value: object) -> bool:
    return isinstance(value, str | int | float)


def _is_scalar_or_list(value: object) -> bool:
    return all(map(_is_scalar, value)) if isinstance(value, list) else _is_scalar(value)


def _is_report(value: object) -> bool:
    return isinstance(value, dict) and value.keys() <= _DEFAULT_REPORT.keys()


_DEFAULT_REPORT: dict[str, object] = {
    "title": None,
    "notes": [],
    "columns": {},
    "compare": [],
    "answers": [],
}

BOOLEAN = Constraint("true or false", lambda value: isinstance(value, bool))
FOLDS = Constraint(
    "auto or an integer of at least 2",
    lambda value: value == "auto" or make_integer_constraint(2).accepts(value),
)
REPORT = Constraint(f"a mapping with keys among {', '.join(_DEFAULT_REPORT)}", _is_report)
SECONDS = Constraint("a positive number of seconds", _is_duration)
SIZE = Constraint("a row count or a fraction in (0, 1]", _is_count_or_fraction)
TEXT = Constraint("a single name or path", _is_scalar)
TEXT_OR_LIST = Constraint("a name or path, or a list of them", _is_scalar_or_list)

# Keys that determine a job's result. Each is also a field of JobConfig.
JOB_KEYS = {
    "seed": RootKey(0, make_integer_constraint(0)),
    "metric": RootKey(None, TEXT),
    "lower_is_better": RootKey(None, BOOLEAN),
    "folds": RootKey(None, FOLDS),
    "patience": RootKey(None, make_integer_constraint(1)),
    "refit": RootKey(False, BOOLEAN),
    "train_size": RootKey(None, SIZE, omit_default=True),
    "ensemble": RootKey(False, BOOLEAN, omit_default=True),
}
# Keys that determine only how a command is run and reported.
LAUNCH_KEYS = {
    "command": RootKey("train", TEXT),
    "data_dir": RootKey(".", TEXT),
    "resume": RootKey(False, BOOLEAN),
    "dry_run": RootKey(False, BOOLEAN),
    "job_timeout": RootKey(None, SECONDS),
    "time_budget": RootKey(None, SECONDS),
    "pictures": RootKey("auto", BOOLEAN),
    "report": RootKey(_DEFAULT_REPORT, REPORT),
    "mlflow_experiment": RootKey("${oc.env:MLFLOW_EXPERIMENT_NAME,trainer}", TEXT),
    "run": RootKey(None, TEXT_OR_LIST),
    "input": RootKey(None, TEXT),
    "output": RootKey(None, TEXT),
    "trust": RootKey([], TEXT_OR_LIST),
    "port": RootKey(5000, make_integer_constraint(1)),
}
ROOT_KEYS = JOB_KEYS | LAUNCH_KEYS


def check_root_values(values: Mapping[str, object]) -> None:
    """Raise TrainerError if the value of a root key in `values` violates its constraint."""
    for name, value in values.items():
        key = ROOT_KEYS[name]
        is_default = type(value) is type(key.default) and value == key.default
        if not is_default and not key.constraint.accepts(value):
            raise TrainerError(f"{name} must be {key.constraint.description}, not {value}.")
