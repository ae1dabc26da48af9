"""Build the object that a config node describes."""

import inspect
from functools import partial
from typing import Any

from hydra.utils import instantiate

from trainer.config.catalog import ConfigNode
from trainer.config.environment import list_variable_names, redact_variables, resolve_placeholders
from trainer.config.keys import METADATA_KEY
from trainer.utils.errors import TrainerError, format_error, unwrap_hydra_error

_RESERVED_KEYS = ("_target_", "_args_", "_partial_", "_recursive_", "_convert_", METADATA_KEY)


def instantiate_component(node: ConfigNode) -> Any:
    """Call the `_target_` of `node` with its other keys, building nested targets first.

    Unlike in Hydra's `instantiate`, a string is never interpolated or turned into a node. Only the
    placeholders of environment variables are replaced.
    """
    target = node.get("_target_")
    if not target:
        raise TrainerError("A model, optimizer or data set needs _target_ in its YAML file.")
    try:
        return _build_value(node, with_targets=True)
    except Exception as error:
        cause = unwrap_hydra_error(error)
        variable_names = list_variable_names(node)
        message = redact_variables(format_error(cause), variable_names)
        if not isinstance(cause, ValueError | OSError):
            reason = message.partition(" Are you sure")[0]
            raise TrainerError(f"Cannot build _target_ {target}: {reason}") from error
        if variable_names:
            raise TrainerError(message) from error
        raise cause from None


def accepts_parameter(target: str, name: str) -> bool:
    """Return whether `target` can be imported and takes the keyword argument `name`."""
    try:
        inspect.signature(_import_target(target)).bind_partial(**{name: None})
    except Exception:
        return False
    return True


def _build_value(value: object, with_targets: bool) -> object:
    if isinstance(value, list):
        return [_build_value(item, with_targets) for item in value]
    if not isinstance(value, dict):
        return resolve_placeholders(value)
    if with_targets and "_target_" in value:
        return _call_target(value)
    return {key: _build_value(item, with_targets) for key, item in value.items()}


def _call_target(node: ConfigNode) -> object:
    function = _import_target(node["_target_"])
    is_recursive = node.get("_recursive_", True)
    args = [_build_value(item, is_recursive) for item in node.get("_args_", [])]
    kwargs = {
        key: _build_value(item, is_recursive)
        for key, item in node.items()
        if key not in _RESERVED_KEYS
    }
    if node.get("_partial_"):
        return partial(function.func, *args, **kwargs)
    return function(*args, **kwargs)


def _import_target(target: object) -> partial[object]:
    """Look the name up through Hydra, which refuses known dangerous targets."""
    if not isinstance(target, str) or not all(map(str.isidentifier, target.split("."))):
        raise TrainerError(f"_target_ must be a dotted Python name, not {target!r}.")
    return instantiate({"_target_": target, "_partial_": True})
