"""The resolved config of one job, as plain data."""

import hashlib
import json
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, Literal, Self, cast

import yaml
from omegaconf import DictConfig, OmegaConf

from trainer.config.catalog import ConfigNode, get_node_metadata, list_matching_options
from trainer.config.environment import (
    compute_variable_digests,
    list_variable_names,
    resolve_placeholders,
    resolve_with_placeholders,
)
from trainer.config.keys import (
    COMPONENT_GROUPS,
    JOB_KEYS,
    LAUNCH_KEYS,
    METADATA_KEY,
    SCORER_KEY,
    SWEPT_KEY,
    check_root_values,
)
from trainer.config.short_keys import find_short_key_groups, list_referenced_keys
from trainer.utils.errors import TrainerError

MAX_LIST_LENGTH = 60  # characters of a list value in a label


@dataclass(frozen=True)
class JobConfig:
    """Everything that determines a job's result. Derived values are cached: do not mutate it."""

    choices: dict[str, str | None]  # the selected option of each component group
    model: ConfigNode
    optimizer: ConfigNode
    preprocess: ConfigNode
    dataset: ConfigNode
    seed: int
    metric: str | None
    lower_is_better: bool | None
    folds: int | Literal["auto"] | None
    patience: int | None
    refit: bool
    train_size: int | float | None = None
    ensemble: bool = False
    scorer: ConfigNode = field(default_factory=dict)  # the content of conf/scorer/<metric>.yaml
    variable_digests: dict[str, str] = field(default_factory=dict)  # of environment variables
    # The remaining fields do not affect the result.
    overrides: list[str] = field(default_factory=list)  # those that had an effect
    unused: list[str] = field(default_factory=list)  # keys that had no effect
    swept: list[str] = field(default_factory=list)  # keys that vary within the job's sweep
    is_in_portfolio: bool = False

    @classmethod
    def from_config(cls, config: DictConfig, hydra: DictConfig) -> Self:
        """Resolve a config that `ConfigLoader` composed. `hydra` is its Hydra node."""
        overrides = cast(list[str], OmegaConf.to_container(hydra.overrides.task))
        given_keys = set(map(get_override_key, overrides))
        root_keys = set(config)
        keys = [key for key in (*COMPONENT_GROUPS, *JOB_KEYS, SCORER_KEY) if key in root_keys]
        values = resolve_with_placeholders(config, keys)
        nodes = {group: _get_mapping(values, group) for group in COMPONENT_GROUPS}
        selected_options = hydra.runtime.choices
        choices = {group: selected_options.get(group) for group in COMPONENT_GROUPS}

        groups = find_short_key_groups(config, given_keys)
        unused = [key for key, group in groups.items() if group is None]
        if unused:
            referenced_keys = list_referenced_keys(config, hydra)
            unused = [key for key in unused if key not in referenced_keys]
        for group, node in nodes.items():
            for key in _list_inactive_keys(node):
                del node[key]
                spellings = [key] if groups.get(key) == group else []
                unused += [name for name in (*spellings, f"{group}.{key}") if name in given_keys]
        if nodes["optimizer"] and not _takes_optimizer(nodes["model"]):
            unused += ["optimizer", *(key for key in groups if groups[key] == "optimizer")]
            nodes["optimizer"] = {}
            choices["optimizer"] = None

        nodes["scorer"] = _get_mapping(values, SCORER_KEY)
        fields: ConfigNode = {**nodes, **{key: values[key] for key in JOB_KEYS}}
        return cls(
            choices,
            **fields,
            variable_digests=compute_variable_digests(nodes),
            overrides=[line for line in overrides if get_override_key(line) not in unused],
            unused=unused,
            swept=list(config.get(SWEPT_KEY) or []),
            is_in_portfolio="portfolio" in hydra.sweeper,
        )

    @classmethod
    def read(cls, path: Path) -> "JobConfig":
        """Read a run's config.yaml."""
        try:
            return _parse_job_config(path.read_bytes())
        except (yaml.YAMLError, TypeError, ValueError, RecursionError):
            raise TrainerError(f"{path} is damaged: it does not hold a job's config.") from None

    def to_yaml(self) -> str:
        """Return the content of config.yaml."""
        return self._yaml

    def get_nodes(self) -> dict[str, ConfigNode]:
        """Return every node that may have a `_target_`, by name."""
        return {
            "model": self.model,
            "optimizer": self.optimizer,
            "preprocess": self.preprocess,
            "dataset": self.dataset,
            "scorer": self.scorer,
        }

    def get_metadata(self, group: str) -> ConfigNode:
        """Return the `_about_` section of a component group."""
        return get_node_metadata(self.get_nodes()[group])

    def find_incompatibility(self) -> str | None:
        """Return why the optimizer or data set does not fit the model, or None."""
        optimizer = self.choices["optimizer"]
        if not self._accepts_optimizer(optimizer, self.optimizer):
            names = self.get_metadata("model").get("optimizers") or []
            solvers = list_matching_options("optimizer", self._is_solved_by)
            return (
                f"optimizer={optimizer} does not fit model={self.choices['model']}. "
                f"Use {' or '.join(dict.fromkeys([*names, *solvers]))}."
            )
        task = self.get_metadata("dataset").get("task")
        if self.choices["dataset"] and task:
            return self.find_task_mismatch(task)
        return None

    def find_task_mismatch(self, task: str) -> str | None:
        """Return why the model does not support `task`, or None."""
        tasks = self.get_metadata("model").get("tasks")
        if not tasks or task in tasks:
            return None
        models = list_matching_options(
            "model", lambda node: task in (get_node_metadata(node).get("tasks") or [])
        )
        return (
            f"model={self.choices['model']} is for {' and '.join(tasks)}, "
            f"but dataset={self.choices['dataset']} is a {task} problem. "
            f"Use {' or '.join(f'model={name}' for name in models)}."
        )

    def get_params(self) -> dict[str, Any]:
        """Return every value under its dotted key."""
        return dict(self._params)

    def get_value(self, key: str) -> Any:
        """Return the value of a short or dotted key, or None if the job has no such key."""
        for name in (key, *(f"{group}.{key}" for group in COMPONENT_GROUPS)):
            if name in self._params:
                return self._params[name]
        return self._override_values.get(key)

    def list_overridden_keys(self) -> list[str]:
        """Return the given keys that distinguish this job from others."""
        ignored = (*LAUNCH_KEYS, "scale", "search", "ensemble")
        return [key for key in self._override_values if key.partition(".")[0] not in ignored]

    def format_label(self, keys: Sequence[str]) -> str:
        """Return the model, then those of `keys` that this job has: 'svm smo C=10'."""
        if self.is_in_portfolio:  # the keys of all entries together would be too many
            keys = [key for key in self._override_values if key in keys]
        return " ".join(self._format_settings(["model", *keys]))

    def format_name(self) -> str:
        """Return a name such as 'svm C=10 on digits'. In a sweep, the swept keys come first."""
        keys = [
            key
            for key in self.list_overridden_keys()
            if key.partition(".")[0] not in ("dataset", "experiment")
        ]
        swept = sorted(self.swept, key=lambda key: key != "model")
        name = " ".join(self._format_settings([*swept, "model", *keys]))
        return name if "dataset" in swept else f"{name} on {self.choices['dataset']}"

    def compute_hash(self, ignore_seed: bool = False) -> str:
        """Return a hash that is equal for jobs with the same values. 1 and 1.0 are different."""
        return self._hash_without_seed if ignore_seed else self._hash

    @cached_property
    def _params(self) -> dict[str, object]:
        params: dict[str, object] = {group: name for group, name in self.choices.items() if name}
        params.update(_flatten(self.get_nodes()))
        for name, key in JOB_KEYS.items():
            value = vars(self)[name]
            if not (key.omit_default and value == key.default):
                params[name] = value
        return params

    @cached_property
    def _override_values(self) -> dict[str, str]:
        return {get_override_key(line): line.partition("=")[2] for line in self.overrides}

    @cached_property
    def _yaml(self) -> str:
        return yaml.dump(asdict(self), Dumper=yaml.CSafeDumper, sort_keys=False, allow_unicode=True)

    @cached_property
    def _hash(self) -> str:
        return self._hash_params(self._params)

    @cached_property
    def _hash_without_seed(self) -> str:
        return self._hash_params([key for key in self._params if not _is_seed(key)])

    def _hash_params(self, keys: Collection[str]) -> str:
        params = {key: self._params[key] for key in sorted(keys)}
        digests = [self.variable_digests.get(name) for name in list_variable_names(params)]
        return hashlib.sha256(json.dumps([params, digests], default=str).encode()).hexdigest()[:12]

    def _accepts_optimizer(self, name: str | None, node: ConfigNode) -> bool:
        metadata = self.get_metadata("model")
        names = metadata.get("optimizers") or []
        if not names and not metadata.get("problems"):
            return True
        return name in names or self._is_solved_by(node)

    def _is_solved_by(self, optimizer: ConfigNode) -> bool:
        problems = self.get_metadata("model").get("problems") or []
        return get_node_metadata(optimizer).get("problem", False) in problems

    def _format_settings(self, keys: Sequence[str]) -> list[str]:
        words = []
        for key in dict.fromkeys(keys):
            value = self.get_value(key)
            if value is None or (key == "refit" and not value):
                continue
            if key in ("model", "optimizer", "dataset"):
                words.append(str(value))
            else:
                words.append(f"{shorten_key(key)}={_format_value(value)}")
        return words


def get_override_key(override: str) -> str:
    """Return the key of an override such as '+model.C=1'."""
    return override.partition("=")[0].lstrip("+~")


def shorten_key(key: str) -> str:
    """Return `key` without the prefix of the model, optimizer or preprocess group."""
    return re.sub(r"^(model|optimizer|preprocess)\.", "", key)


@lru_cache(maxsize=1024)
def _parse_job_config(content: bytes) -> JobConfig:
    # `to_yaml` writes no aliases, and nested ones would expand to an exponential size.
    events = yaml.parse(content, yaml.CSafeLoader) if b"*" in content else []
    if any(isinstance(event, yaml.AliasEvent) for event in events):
        raise ValueError("YAML aliases are not allowed")
    config = JobConfig(**yaml.load(content, yaml.CSafeLoader))
    mappings = [config.choices, config.variable_digests, *config.get_nodes().values()]
    if not all(isinstance(mapping, dict) for mapping in mappings):
        raise TypeError("expected a mapping")
    if not config.choices.keys() >= set(COMPONENT_GROUPS):
        raise ValueError("a component group is missing")
    if not all(isinstance(text, str) for text in (*config.overrides, *config.swept)):
        raise TypeError("expected a string")
    check_root_values({name: vars(config)[name] for name in JOB_KEYS})
    return config


def _get_mapping(values: ConfigNode, key: str) -> ConfigNode:
    node = values.get(key) or {}
    if not isinstance(node, dict):
        raise TrainerError(f"{key} must be a mapping with a _target_, not {node}.")
    return node


def _takes_optimizer(model: ConfigNode) -> bool:
    return not get_node_metadata(model).keys().isdisjoint({"optimizers", "problems"})


def _is_seed(key: str) -> bool:
    return key.split(".")[-1] in ("seed", "random_state") and not key.startswith("dataset.")


def _list_inactive_keys(node: ConfigNode) -> list[str]:
    """Return the keys whose `only_with` condition is false, as `gamma` for a linear kernel."""
    return [
        key
        for key, conditions in get_node_metadata(node).get("only_with", {}).items()
        if key in node
        and any(resolve_placeholders(node.get(name)) not in conditions[name] for name in conditions)
    ]


def _flatten(node: Mapping[str, object], prefix: str = "") -> Iterator[tuple[str, object]]:
    for key, value in node.items():
        if key == METADATA_KEY:
            continue
        if isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _format_value(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float) and value != 1:  # 1.0 is often a fraction where 1 is a count
        return f"{value:.6g}"
    if not isinstance(value, list):
        return str(value)
    text = ",".join(map(_format_value, value))
    if len(text) > MAX_LIST_LENGTH:  # the digest keeps different lists apart
        text = f"{text[:MAX_LIST_LENGTH]}...{hashlib.sha256(text.encode()).hexdigest()[:4]}"
    return f"[{text}]"
