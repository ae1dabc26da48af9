"""`search=portfolio`: an ordered list of jobs, then adaptive search around the best of them."""

import math
import random
from collections import deque
from dataclasses import dataclass, replace
from functools import partial

import optuna
from omegaconf import DictConfig, ListConfig

from data.splits import Splits
from trainer.config.job_config import JobConfig, get_override_key
from trainer.config.keys import COMPONENT_GROUPS, ROOT_KEYS
from trainer.sweep.job_state import JobState
from trainer.sweep.search.conditions import check_conditions, meets_conditions
from trainer.sweep.search.loop import Proposal, SearchContext
from trainer.sweep.search.space import SearchSpace
from trainer.sweep.search.study import tell_study
from trainer.training.build import load_splits
from trainer.utils import console
from trainer.utils.errors import TrainerError, format_error

RANDOM_TRIAL_COUNT = 5  # of each entry, before TPE takes over
RANK_EXPONENT = 2  # the entry of rank r is searched with weight r ** -RANK_EXPONENT
# An entry is dropped after this many consecutive duplicate, skipped or failed trials.
MAX_UNPRODUCTIVE_TRIALS = 10


@dataclass
class _Entry:
    overrides: list[str]
    space: SearchSpace
    study: optuna.Study
    best_utility: float = -math.inf
    unproductive_count: int = 0

    @property
    def is_searchable(self) -> bool:
        has_score = math.isfinite(self.best_utility)
        is_productive = self.unproductive_count < MAX_UNPRODUCTIVE_TRIALS
        return bool(self.space.distributions) and has_score and is_productive

    def tell(self, trial: optuna.Trial | None, state: JobState | None, is_new: bool) -> None:
        if trial is not None:
            tell_study(self.study, trial, state)
        self.unproductive_count += 1
        if state and state.status == "FINISHED":
            self.best_utility = max(self.best_utility, state.utility)
            if is_new:
                self.unproductive_count = 0


class PortfolioSearch:
    """Proposes each entry of `hydra.sweeper.portfolio`, then trials from `search_spaces`."""

    def __init__(self, context: SearchContext) -> None:
        settings = context.config.hydra.sweeper
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        self.entries = []
        shared_overrides = [
            str(override.input_line)
            for override in context.parse_overrides([])
            if not override.is_sweep_override()
        ]
        shared_config = context.compose_job(shared_overrides)
        for name in _read_override_lists(settings, "portfolio"):
            conditions = settings.conditions.get(name)
            if conditions and not meets_conditions(
                conditions, _load_splits(shared_config, context)
            ):
                continue
            try:
                entry = _make_entry(name, context)
            except Exception as error:
                raise TrainerError(f"Portfolio entry {name}: {format_error(error)}") from None
            if entry:
                self.entries.append(entry)
        if not self.entries:
            raise TrainerError("No entry of hydra.sweeper.portfolio fits this data set.")
        self.untried_entries = deque(self.entries)
        self.rng = random.Random(context.config.seed)
        self.remaining_count: float = settings.n_trials or len(self.entries)
        if context.config.time_budget and not settings.n_trials:
            self.remaining_count = math.inf

    def ask(self) -> Proposal | None:
        """Return the next entry's job, or a trial of an entry drawn by its rank."""
        if self.remaining_count <= 0:
            return None
        if self.untried_entries:
            entry = self.untried_entries.popleft()
            self.remaining_count -= 1
            return Proposal(entry.overrides, partial(entry.tell, None))
        candidates = [entry for entry in self.entries if entry.is_searchable]
        if not candidates:
            return None
        candidates.sort(key=lambda entry: entry.best_utility, reverse=True)
        weights = [rank**-RANK_EXPONENT for rank in range(1, len(candidates) + 1)]
        (entry,) = self.rng.choices(candidates, weights)
        trial = entry.study.ask(entry.space.distributions)
        self.remaining_count -= 1
        return Proposal(entry.space.format_overrides(trial), partial(entry.tell, trial))


def list_portfolio_keys(settings: DictConfig) -> list[str]:
    """Return the keys that tell the jobs apart, and raise TrainerError for malformed settings."""
    portfolio = _read_override_lists(settings, "portfolio")
    spaces = _read_override_lists(settings, "search_spaces")
    if not portfolio:
        raise TrainerError(
            "search=portfolio needs hydra.sweeper.portfolio, a mapping from names to overrides."
        )
    if not isinstance(settings.conditions, DictConfig):
        raise TrainerError("hydra.sweeper.conditions must map names to bounds.")
    for key in ("search_spaces", "conditions"):
        for name, value in settings[key].items():
            if value is not None and name not in settings.portfolio:
                raise TrainerError(f"hydra.sweeper.{key}.{name} names no portfolio entry.")
    for name, conditions in settings.conditions.items():
        check_conditions(str(name), conditions or {})
    lines = [line for name in portfolio for line in (*portfolio[name], *spaces.get(name, []))]
    return list(dict.fromkeys(map(get_override_key, lines)))


def _read_override_lists(settings: DictConfig, key: str) -> dict[str, list[str]]:
    """Return the mapping under `key`, without the entries that are set to null."""
    if not isinstance(settings[key], DictConfig):
        raise TrainerError(f"hydra.sweeper.{key} must map names to lists of overrides.")
    override_lists = {}
    for name, lines in settings[key].items():
        if lines is None:
            continue
        if not isinstance(lines, ListConfig) or not all(isinstance(line, str) for line in lines):
            raise TrainerError(
                f"hydra.sweeper.{key}.{name} must be a list of overrides, such as [model=svm, C=1]."
            )
        override_lists[name] = list(lines)
    return override_lists


def _make_entry(name: str, context: SearchContext) -> _Entry | None:
    """Return the entry, or None if its model does not fit the task."""
    settings = context.config.hydra.sweeper
    entry_lines = list(settings.portfolio[name])
    space_lines = list(settings.search_spaces.get(name) or [])
    overrides = context.parse_overrides(entry_lines)
    for override in overrides:
        if override.is_sweep_override():
            raise TrainerError(
                f"{override.input_line} has several values. Move it to hydra.sweeper.search_spaces."
            )
    job_overrides = [str(override.input_line) for override in overrides]
    config = context.compose_job(job_overrides)
    task_name = _load_splits(config, context).task
    if config.find_task_mismatch(task_name):
        console.print_status(f"Skipping {name}: its model is not for {task_name}.")
        return None
    if reason := config.find_incompatibility():
        raise TrainerError(reason)
    space_overrides = context.parse_overrides([*entry_lines, *space_lines])
    for key in map(get_override_key, [*entry_lines, *space_lines]):
        if not _is_known_key(key, config):
            raise TrainerError(f"model={config.choices['model']} does not use '{key}'.")
    sampler = optuna.samplers.TPESampler(
        seed=context.config.seed, n_startup_trials=RANDOM_TRIAL_COUNT
    )
    return _Entry(
        job_overrides,
        SearchSpace.from_overrides(space_overrides, context),
        optuna.create_study(sampler=sampler, direction=settings.direction),
    )


def _load_splits(config: JobConfig, context: SearchContext) -> Splits:
    """Load the job's data set, whichever tasks its model supports."""
    return load_splits(replace(config, model={}), context.task.settings.launch.id)


def _is_known_key(key: str, config: JobConfig) -> bool:
    """Return whether a short key reaches the job. Hydra itself rejects an unknown dotted key."""
    if "." in key or key in (*COMPONENT_GROUPS, *ROOT_KEYS):
        return True
    for group in COMPONENT_GROUPS:
        if key in getattr(config, group) or key in config.get_metadata(group).get("only_with", {}):
            return True
    return config.get_value(key) is not None
