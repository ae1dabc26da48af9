"""From Hydra's sweep overrides to Optuna's distributions."""

import inspect
import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

from hydra.core.override_parser.types import IntervalSweep, Override, RangeSweep
from hydra.utils import get_object
from optuna import Trial
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from optuna.trial import FrozenTrial

from trainer.config.job_config import JobConfig
from trainer.config.keys import COMPONENT_GROUPS
from trainer.sweep.search.loop import SearchContext
from trainer.utils.errors import TrainerError

# Hydra converts the bounds of an interval to floats, so only its text shows how they were written.
INTEGER_INTERVAL = re.compile(r"(?<!float\()interval\(\s*[-+]?\d+\s*,\s*[-+]?\d+\s*\)")


@dataclass(frozen=True)
class SearchSpace:
    """Overrides that every trial shares, and a distribution for each swept key."""

    fixed_overrides: list[str]
    distributions: dict[str, BaseDistribution]

    @classmethod
    def from_overrides(cls, overrides: list[Override], context: SearchContext) -> Self:
        """Build the space. The jobs' configs decide which intervals hold integers."""
        swept = [override for override in overrides if override.is_sweep_override()]
        fixed = [str(override.input_line) for override in overrides if override not in swept]
        component_choices = [
            [f"{override.get_key_element()}={choice}"]
            for override in swept
            if override.key_or_group in COMPONENT_GROUPS
            for choice in override.sweep_string_iterator()
        ]
        configs = [context.compose_job([*fixed, *lines]) for lines in component_choices or [[]]]
        distributions = {}
        for override in swept:
            try:
                distributions[override.get_key_element()] = _make_distribution(override, configs)
            except ValueError as error:
                raise TrainerError(f"Cannot search {override.input_line}: {error}") from None
        return cls(fixed, distributions)

    def format_overrides(self, trial: Trial | FrozenTrial) -> list[str]:
        """Return all overrides of the trial's job."""
        return [*self.fixed_overrides, *(f"{key}={value}" for key, value in trial.params.items())]


def _make_distribution(override: Override, configs: list[JobConfig]) -> BaseDistribution:
    sweep = override.value()
    if isinstance(sweep, IntervalSweep):
        assert sweep.start is not None and sweep.end is not None
        is_log = "log" in sweep.tags
        if _is_integer_interval(override, sweep, configs):
            return IntDistribution(int(sweep.start), int(sweep.end), log=is_log)
        return FloatDistribution(sweep.start, sweep.end, log=is_log)
    if isinstance(sweep, RangeSweep):
        values = sweep.range()
        if isinstance(values, range) and values:
            low, high = sorted([values[0], values[-1]])
            return IntDistribution(low, high, step=abs(values.step))
    return CategoricalDistribution(list(override.sweep_string_iterator()))


def _is_integer_interval(
    override: Override, sweep: IntervalSweep, configs: list[JobConfig]
) -> bool:
    if isinstance(sweep.start, int):  # int(interval(...))
        return True
    if not INTEGER_INTERVAL.search(str(override.input_line)) or (sweep.start, sweep.end) == (0, 1):
        return False
    return not any(_is_float_parameter(override.key_or_group, config) for config in configs)


def _is_float_parameter(key: str, config: JobConfig) -> bool:
    """Return whether the key's YAML value, constructor default or annotation is a float."""
    if isinstance(config.get_value(key), float):
        return True
    group, _, name = key.rpartition(".")
    for component in COMPONENT_GROUPS:
        node = getattr(config, component)
        if group in ("", component) and "_target_" in node:
            with suppress(ImportError, KeyError, TypeError, ValueError):
                parameter = inspect.signature(get_object(node["_target_"])).parameters[name]
                return isinstance(parameter.default, float) or "float" in str(parameter.annotation)
    return False
