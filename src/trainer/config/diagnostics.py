"""Error messages for a config that cannot be composed or has a key that nothing uses."""

import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import cast

from hydra.errors import MissingConfigException
from omegaconf import DictConfig, OmegaConf

from trainer.config.catalog import ConfigNode, get_node_metadata, list_matching_options
from trainer.config.instantiate import accepts_parameter
from trainer.config.job_config import JobConfig
from trainer.config.keys import COMPONENT_GROUPS, CONFIG_GROUPS, ROOT_KEYS
from trainer.utils.errors import TrainerError, make_unknown_name_error, suggest_name

# The extra of this package that installs each Hydra plug-in.
EXTRAS_BY_PLUGIN = {
    "hydra/launcher/joblib": "joblib",
    "hydra/launcher/submitit": "slurm",
}


def make_unknown_option_error(group: str, name: str, options: Sequence[str]) -> TrainerError:
    """Return the error for `group=name`, which names no config file."""
    misnamed_path = Path("conf", group, f"{name}.yml")
    if misnamed_path.exists():
        return TrainerError(f"{misnamed_path}: Hydra reads only files that end in .yaml.")
    if group == "dataset" and Path(name).suffix:
        return TrainerError(f"To train on a file: dataset=table dataset.train={name}")
    return make_unknown_name_error(group, name, options)


def make_missing_file_error(error: MissingConfigException) -> TrainerError:
    """Return the error for a config file, or a plug-in, that Hydra cannot find."""
    for prefix, extra in EXTRAS_BY_PLUGIN.items():
        if (error.missing_cfg_file or "").startswith(prefix):
            return TrainerError(
                f'This needs the {extra} extra. In the checkout: pip install ".[{extra}]"'
            )
    return TrainerError(str(error).partition("\nConfig search path")[0].strip())


def make_unknown_key_error(full_key: str, config: DictConfig) -> TrainerError:
    """Return the error for an override of the dotted `full_key`, which `config` lacks."""
    parent_key, _, key = full_key.rpartition(".")
    parent = OmegaConf.select(config, parent_key) if parent_key else None
    if not isinstance(parent, DictConfig):
        root_key = full_key.partition(".")[0]
        if root_key in COMPONENT_GROUPS and not config.get(root_key):
            return TrainerError(f"Cannot set {full_key}: this job has no {root_key}.")
        if config.get(root_key) is not None:
            return TrainerError(
                f"Cannot set {full_key}: its parent is not a mapping in the config."
            )
        return make_unknown_name_error("key", root_key, (*CONFIG_GROUPS, "report", "hydra"))

    node = cast(ConfigNode, OmegaConf.to_container(parent))
    keys = _list_public_keys(node)
    subject = parent_key
    owners = []
    if parent_key in COMPONENT_GROUPS:
        subject += f"={config.hydra.runtime.choices.get(parent_key)}"
        owners = list_matching_options(parent_key, lambda option: key in option)
    message = f"{subject} has no key '{key}'.{suggest_name(key, keys)} {_format_keys(keys)}"
    is_free_mapping = "." in parent_key and OmegaConf.get_type(parent) is dict
    if _accepts_new_key(node, key) or (is_free_mapping and "_target_" not in node):
        message += f" To add it: +{full_key}=..."
    elif owners:
        message += f" It belongs to {' or '.join(f'{parent_key}={name}' for name in owners)}."
    return TrainerError(message)


def make_unused_key_error(key: str, configs: Sequence[JobConfig]) -> TrainerError:
    """Return the error for a given `key` that has no effect in any of `configs`."""
    for config, group in itertools.product(configs, COMPONENT_GROUPS):
        if conditions := config.get_metadata(group).get("only_with", {}).get(key.split(".")[-1]):
            requirement = " and ".join(
                f"{name}={' or '.join(map(str, values))}" for name, values in conditions.items()
            )
            return TrainerError(f"{config.choices[group]} uses '{key}' only with {requirement}.")

    subject = " or ".join(dict.fromkeys(f"model={config.choices['model']}" for config in configs))
    nodes = [node for config in configs for node in (config.model, config.optimizer)]
    keys = list(dict.fromkeys(name for node in nodes for name in _list_public_keys(node)))
    hint = suggest_name(key, [name for name in (*keys, *CONFIG_GROUPS, *ROOT_KEYS) if name != key])
    advice = "For general keys see --help."
    if key not in CONFIG_GROUPS and all(_accepts_new_key(each.model, key) for each in configs):
        advice = f"To add it: +model.{key}=..."
    return TrainerError(f"{subject} does not use '{key}'.{hint} {_format_keys(keys)} {advice}")


def _accepts_new_key(node: ConfigNode, key: str) -> bool:
    return "_target_" in node and accepts_parameter(node["_target_"], key)


def _list_public_keys(node: ConfigNode) -> list[str]:
    keys = dict.fromkeys(map(str, [*node, *get_node_metadata(node).get("only_with", {})]))
    return [key for key in keys if not key.startswith("_")]


def _format_keys(keys: Sequence[str]) -> str:
    return f"Its keys: {', '.join(keys) or 'none'}."
