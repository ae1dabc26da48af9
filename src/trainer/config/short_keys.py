"""Short keys: `C=10` at the root means `model.C=10`, or the key of the first group that has it."""

import re
from collections.abc import Collection

from omegaconf import Container, DictConfig, OmegaConf

from trainer.config.keys import COMPONENT_GROUPS, ROOT_KEYS, SCORER_KEY, SWEPT_KEY
from trainer.utils.errors import TrainerError

_RESERVED_KEYS = {*COMPONENT_GROUPS, *ROOT_KEYS, SCORER_KEY, SWEPT_KEY, "hydra"}
# The root key in `${key}`, `${key.item}` or `${resolver:key}`.
_REFERENCE = re.compile(r"\$\{\s*(?:[\w.]+:)?\.*(\w+)")


def find_short_key_groups(config: DictConfig, given_keys: Collection[str]) -> dict[str, str | None]:
    """Map each short key that is given or not null to its group, or to None if no group has it."""
    return {
        key: _find_group(config, key)
        for key, value in _read_short_keys(config).items()
        if value is not None or key in given_keys
    }


def apply_short_keys(config: DictConfig, given_keys: Collection[str]) -> None:
    """Give each short key and its full key one value, so that an interpolation may use either."""
    for key, value in _read_short_keys(config).items():
        is_set = value is not None or key in given_keys
        if not is_set and not any(f"{group}.{key}" in given_keys for group in COMPONENT_GROUPS):
            continue
        group = _find_group(config, key)
        full_key = f"{group}.{key}"
        reference = f"${{{full_key}}}"
        if group is None or value == reference:
            continue
        if full_key in given_keys and key in given_keys:
            raise TrainerError(f"{key} and {full_key} are the same key: give only one.")
        if full_key in given_keys and not is_set:
            config[key] = reference
        elif full_key not in given_keys and is_set:
            config[group][key] = value


def list_referenced_keys(config: DictConfig, hydra: DictConfig) -> set[str]:
    """Return the root keys that the job's config or its output directory interpolates."""
    values = [value for key, value in config.items_ex(resolve=False) if key != "hydra"]
    return set(_REFERENCE.findall(str([*values, hydra.run, hydra.sweep])))


def _read_short_keys(config: DictConfig) -> dict[str, object]:
    """Return the unresolved values of the root keys that trainer does not define."""
    keys = [key for key in config if key not in _RESERVED_KEYS]
    return {
        str(key): OmegaConf.to_container(value) if isinstance(value, Container) else value
        for key, value in config.items_ex(resolve=False, keys=keys)
    }


def _find_group(config: DictConfig, key: str) -> str | None:
    for group in COMPONENT_GROUPS:
        node = config.get(group)
        # `in node` would resolve the value, and be false for a mandatory one.
        if isinstance(node, DictConfig) and key in set(node):
            return group
    return None
