"""The launch plan: what a command line asks for, validated before any slow import."""

import itertools
import math
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from hydra.core.override_parser.types import Override
from hydra.errors import ConfigCompositionException, MissingConfigException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import (
    ConfigAttributeError,
    ConfigKeyError,
    MissingMandatoryValue,
    OmegaConfBaseException,
)

from trainer.config import diagnostics, validation
from trainer.config.commands import FILE_KEYS, TRAIN_COMMAND
from trainer.config.hydra_adapter import ConfigLoader, activate_config
from trainer.config.job_config import JobConfig, get_override_key
from trainer.config.keys import COMPONENT_GROUPS, CONFIG_GROUPS, SWEPT_KEY
from trainer.config.overrides import MAX_JOBS, expand_override, parse_argument
from trainer.config.short_keys import list_referenced_keys
from trainer.utils.console import print_warning
from trainer.utils.errors import TrainerError

RUN_DIRECTORY_KEY = "hydra.run.dir"
SWEEP_DIRECTORY_KEY = "hydra.sweep.dir"
_NUMBER = re.compile(r"[-+]?[\d.]+(e[-+]?\d+)?")

# For each key of a command, an override line for each of its values.
Grid = dict[str, list[str]]


@dataclass(frozen=True)
class LaunchPlan:
    """A validated command line."""

    overrides: list[str]
    config: DictConfig  # of the first job
    is_sweep: bool
    swept: list[str]  # the keys that vary
    job_count: int
    representative_configs: list[JobConfig]  # a job for each combination of non-numeric values
    grid: Grid  # includes the experiment's sweeper params

    @property
    def is_adaptive(self) -> bool:
        """Whether the sweeper chooses jobs from the scores of earlier ones."""
        return _is_adaptive(self.config)

    def list_first_overrides(self) -> list[str]:
        """Return the overrides of the first job."""
        return [lines[0] for lines in self.grid.values()]


def make_launch_plan(loader: ConfigLoader, arguments: Sequence[str], multirun: bool) -> LaunchPlan:
    """Parse and validate `arguments`. `multirun` makes even a single job a sweep."""
    if "command=predict" in arguments:  # the default data set does not have these keys
        arguments = [f"++{line}" if line.startswith(FILE_KEYS) else line for line in arguments]
    given = [_parse_given_override(argument, loader) for argument in arguments]
    for override in given:
        validation.check_override(override, loader)
    _warn_of_repeated_keys(given)
    with _translate_config_errors():
        config = _compose_config(loader, [expand_override(override)[0] for override in given])
        if config.command == TRAIN_COMMAND:
            return _plan_training(loader, config, given, multirun)
        validation.check_command_keys(config, given)
    grid = {override.key_or_group: expand_override(override) for override in given}
    return LaunchPlan([str(each.input_line) for each in given], config, False, [], 0, [], grid)


def list_job_configs(plan: LaunchPlan, loader: ConfigLoader) -> list[JobConfig]:
    """Return the jobs that a plan without adaptive search would run, in order."""
    jobs: dict[str, JobConfig] = {}
    with _translate_config_errors():
        for overrides in itertools.product(*plan.grid.values()):
            job = _make_job_config(loader.compose(overrides))
            if not job.find_incompatibility():
                jobs.setdefault(job.compute_hash(), job)
    return list(jobs.values())


def _parse_given_override(argument: str, loader: ConfigLoader) -> Override:
    """Also accept Hydra's customary `+experiment=name` where the defaults list has the group."""
    key = get_override_key(argument)
    is_added_group = argument.startswith("+") and key in CONFIG_GROUPS
    if is_added_group and key in loader.compose([]).hydra.runtime.choices:
        argument = argument.lstrip("+")
    return parse_argument(argument, loader)


def _plan_training(
    loader: ConfigLoader, config: DictConfig, given: list[Override], multirun: bool
) -> LaunchPlan:
    given_keys = {override.key_or_group for override in given}
    params = config.hydra.sweeper.get("params") or {}
    inherited = [parse_argument(f"{key}={value}", loader) for key, value in params.items()]
    overrides = {override.key_or_group: override for override in (*inherited, *given)}
    validation.check_training_keys(config, list(overrides.values()))
    grid = {key: expand_override(override) for key, override in overrides.items()}
    _check_search(config, overrides.values(), grid)

    # Whether a key is used depends on names, such as the model or kernel, and never on numbers.
    name_grid = [lines[:1] if _is_numeric(lines) else lines for lines in grid.values()]
    configs = [_compose_config(loader, lines) for lines in itertools.product(*name_grid)]
    if len(grid.get("experiment", [])) > 1 and any(c.hydra.sweeper.get("params") for c in configs):
        raise TrainerError("An experiment that defines a sweep must be the only experiment.")
    jobs = _select_compatible_jobs([_make_job_config(each) for each in configs], given_keys)
    unused = set.intersection(*(set(job.unused) for job in jobs))
    # An experiment's sweep may have keys that the selected models do not use.
    if invalid_keys := unused - (overrides.keys() - given_keys):
        raise diagnostics.make_unused_key_error(min(invalid_keys), jobs)
    if "data_dir" in given_keys and not any(map(_uses_data_directory, configs)):
        print_warning(f"dataset={jobs[0].choices['dataset']} does not use data_dir.")

    config = configs[0]
    activate_config(config)
    swept = [key for key in grid if overrides[key].is_sweep_override() and key not in unused]
    if _is_adaptive(config) and not swept and "portfolio" not in config.hydra.sweeper:
        raise TrainerError("An adaptive search needs a key to vary, such as 'C=interval(1,10)'.")
    is_sweep = multirun or bool(swept) or _requires_sweep(config)
    if is_sweep:
        lines = [str(override.input_line) for override in given]
        lines = _unify_directory_keys(config, lines, SWEEP_DIRECTORY_KEY, RUN_DIRECTORY_KEY)
        loader.pinned[SWEPT_KEY] = swept
    else:
        validation.check_single_job_keys(given_keys)
        lines = [str(overrides[key].input_line) for key in overrides if key not in unused]
        lines = _unify_directory_keys(config, lines, RUN_DIRECTORY_KEY, SWEEP_DIRECTORY_KEY)
        # The default directory is random, so resolve it once for `${hydra:runtime.output_dir}`.
        config.hydra.run.dir = str(config.hydra.run.dir)
        config.hydra.runtime.output_dir = str(Path(config.hydra.run.dir).expanduser().absolute())
        jobs = [_make_job_config(config)]
    job_count = config.hydra.sweeper.get("n_trials") or _count_distinct_jobs(jobs, grid)
    return LaunchPlan(lines, config, is_sweep, swept, job_count, jobs, grid)


@contextmanager
def _translate_config_errors() -> Iterator[None]:
    try:
        yield
    except MissingConfigException as error:
        raise diagnostics.make_missing_file_error(error) from None
    except MissingMandatoryValue as error:
        raise TrainerError(f"{error.full_key} is required: add {error.full_key}=...") from None
    except OmegaConfBaseException as error:
        reason = str(error).partition("\n")[0]
        raise TrainerError(f"Cannot resolve {error.full_key}: {reason}") from None


def _compose_config(loader: ConfigLoader, overrides: Sequence[str]) -> DictConfig:
    try:
        config = loader.compose(overrides)
    except ConfigCompositionException as error:
        if not isinstance(error.__cause__, ConfigAttributeError | ConfigKeyError):
            raise
        key = str(error.__cause__.full_key)
        others = [
            line for line in overrides if not f"{get_override_key(line)}.".startswith(f"{key}.")
        ]
        if len(others) == len(overrides):
            raise
        raise diagnostics.make_unknown_key_error(key, _compose_config(loader, others)) from None
    validation.check_root_keys(config, loader.config_name)
    return config


def _make_job_config(config: DictConfig) -> JobConfig:
    activate_config(config)
    return JobConfig.from_config(config, config.hydra)


def _warn_of_repeated_keys(overrides: Sequence[Override]) -> None:
    """As in Hydra, the last value of a key takes precedence."""
    distinct = {override.input_line: override.get_key_element() for override in overrides}
    for key, count in Counter(distinct.values()).items():
        if count > 1:
            print_warning(f"{key} is given {count} times, and only its last value is used.")


def _check_search(config: DictConfig, overrides: Collection[Override], grid: Grid) -> None:
    if not _is_adaptive(config) and any(override.is_interval_sweep() for override in overrides):
        raise TrainerError("An interval needs an adaptive search: add search=optuna.")
    job_count = config.hydra.sweeper.get("n_trials") or math.prod(map(len, grid.values()))
    if job_count > MAX_JOBS:
        raise TrainerError(f"This sweep has {job_count:,} jobs, and the limit is {MAX_JOBS:,}.")


def _is_adaptive(config: DictConfig) -> bool:
    return "n_trials" in config.hydra.sweeper


def _is_numeric(lines: Sequence[str]) -> bool:
    return all(_NUMBER.fullmatch(line.partition("=")[2]) for line in lines)


def _requires_sweep(config: DictConfig) -> bool:
    """Hydra uses its launcher only in a sweep."""
    has_launcher = config.hydra.runtime.choices["hydra/launcher"] != "basic"
    return has_launcher or config.hydra.mode == RunMode.MULTIRUN


def _uses_data_directory(config: DictConfig) -> bool:
    return "data_dir" in list_referenced_keys(config, config.hydra)


def _select_compatible_jobs(jobs: list[JobConfig], given_keys: set[str]) -> list[JobConfig]:
    """Drop incompatible combinations, provided that each given option is left in some job."""
    compatible = [job for job in jobs if not job.find_incompatibility()]
    for group in COMPONENT_GROUPS:
        if group != "model" and group not in given_keys:
            continue
        remaining_options = {job.choices[group] for job in compatible}
        for job in jobs:
            if job.choices[group] not in remaining_options:
                raise TrainerError(job.find_incompatibility())
    return compatible


def _count_distinct_jobs(jobs: list[JobConfig], grid: Grid) -> int:
    value_counts = {key: len(lines) for key, lines in grid.items() if _is_numeric(lines)}
    return sum(
        math.prod(count for key, count in value_counts.items() if key not in job.unused)
        for job in {job.compute_hash(): job for job in jobs}.values()
    )


def _unify_directory_keys(
    config: DictConfig, lines: list[str], expected_key: str, other_key: str
) -> list[str]:
    """Accept either directory key, since a user may not know whether an experiment is a sweep."""
    keys = set(map(get_override_key, lines))
    if other_key not in keys:
        return lines
    if expected_key in keys:
        print_warning(f"{other_key} is not used, because {expected_key} is given.")
        return lines
    OmegaConf.update(config, expected_key, OmegaConf.select(config, other_key))
    return [line.replace(f"{other_key}=", f"{expected_key}=", 1) for line in lines]
