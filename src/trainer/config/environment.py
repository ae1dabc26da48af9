"""Placeholders that keep the values of environment variables out of everything that is recorded.

A placeholder is `${oc.env:NAME}` anywhere in a string, or `${oc.decode:${oc.env:NAME}}` as a whole
string. Nothing else in a job's config is ever resolved again, since the config may be untrusted.
"""

import hashlib
import os
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache

from omegaconf import Container, DictConfig, Node, OmegaConf
from omegaconf.errors import OmegaConfBaseException
from omegaconf.resolvers import oc

from trainer.config.catalog import ConfigNode
from trainer.config.keys import JOB_KEYS, METADATA_KEY
from trainer.utils.errors import TrainerError

_PLACEHOLDER = re.compile(r"\$\{oc\.env:([\w.-]+)\}")
_DECODED_PLACEHOLDER = re.compile(rf"\$\{{oc\.decode:{_PLACEHOLDER.pattern}\}}")
# Keys whose values trainer itself reads, and which therefore cannot be placeholders.
_STRUCTURAL_KEYS = ("_target_", "_partial_", "_recursive_", METADATA_KEY)
DIGEST_ITERATIONS = 100_000  # slows down guessing a short secret from its digest
MIN_REDACTED_LENGTH = 4  # a shorter value would match unrelated text


def resolve_with_placeholders(config: DictConfig, keys: Sequence[str]) -> ConfigNode:
    """Return these root keys as plain data, with placeholders for environment variables."""
    failed_key = None
    with _substitute_placeholders() as variable_names:
        try:
            values = resolve_keys(config, keys)
        except OmegaConfBaseException as error:
            if not variable_names:
                raise
            failed_key = str(error.full_key)
    if not variable_names:
        return values
    actual = resolve_keys(config, keys)  # raises any error that placeholders did not cause
    if failed_key is not None:
        raise _make_unsupported_use_error(failed_key)
    return {
        key: actual[key] if key in JOB_KEYS else _reconcile(values[key], actual[key], key)
        for key in keys
    }


def resolve_keys(config: DictConfig, keys: Collection[str]) -> ConfigNode:
    """Return these root keys as plain data, with every interpolation resolved."""
    values = {key: config[key] for key in keys}
    for key, value in values.items():
        if isinstance(value, Container):
            values[key] = OmegaConf.to_container(value, resolve=True, throw_on_missing=True)
    return values


def resolve_placeholders(value: object) -> object:
    """Return `value` with the environment's values in place of its placeholders."""
    if not isinstance(value, str):
        return value
    if match := _DECODED_PLACEHOLDER.fullmatch(value):
        _read_variable(match[1])
        return resolve_keys(OmegaConf.create({"value": value}), ["value"])["value"]
    return _PLACEHOLDER.sub(lambda match: _read_variable(match[1]), value)


def list_variable_names(value: object) -> list[str]:
    """Return the sorted names of the environment variables in the placeholders of `value`."""
    return sorted(set(_PLACEHOLDER.findall(str(value))))


def compute_variable_digests(value: object) -> dict[str, str]:
    """Return a one-way digest of each environment variable that `value` has a placeholder for."""
    names = [name for name in list_variable_names(value) if name in os.environ]
    return {name: _compute_digest(name, os.environ[name]) for name in names}


def redact_variables(text: str, names: Collection[str]) -> str:
    """Return `text` with placeholders in place of the values of these environment variables."""
    for name in names:
        value = os.environ.get(name, "")
        if len(value) >= MIN_REDACTED_LENGTH:
            text = text.replace(value, _format_placeholder(name))
    return text


@contextmanager
def _substitute_placeholders() -> Iterator[set[str]]:
    """Make `oc.env` and `oc.decode` return placeholders. Yield the names of the variables read."""
    names: set[str] = set()

    def read_variable(name: str, *default: object) -> str | None:
        if name not in os.environ:
            return oc.env(name, *default)
        names.add(name)
        return _format_placeholder(name)

    def decode_text(text: str | None, *, _parent_: Container, _node_: Node) -> object:
        if isinstance(text, str) and _PLACEHOLDER.fullmatch(text):
            return f"${{oc.decode:{text}}}"
        return oc.decode(text, _parent_, _node_)

    OmegaConf.register_new_resolver("oc.env", read_variable, replace=True)
    OmegaConf.register_new_resolver("oc.decode", decode_text, replace=True)
    try:
        yield names
    finally:
        OmegaConf.register_new_resolver("oc.env", oc.env, replace=True)
        OmegaConf.register_new_resolver("oc.decode", oc.decode, replace=True)


def _reconcile(value: object, actual: object, key: str) -> object:
    """Check that the placeholders of `value` resolve to `actual`, and fill in structural keys."""
    if isinstance(value, dict) and isinstance(actual, dict) and value.keys() == actual.keys():
        return {
            name: item
            if name in _STRUCTURAL_KEYS
            else _reconcile(value[name], item, f"{key}.{name}")
            for name, item in actual.items()
        }
    if isinstance(value, list) and isinstance(actual, list) and len(value) == len(actual):
        return [_reconcile(*pair, key) for pair in zip(value, actual, strict=True)]
    if repr(resolve_placeholders(value)) != repr(actual):
        raise _make_unsupported_use_error(key)
    return value


def _make_unsupported_use_error(key: str) -> TrainerError:
    return TrainerError(
        f"{key} is computed from an environment variable, whose value must not be recorded. "
        "Use ${oc.env:NAME} as text, or ${oc.decode:${oc.env:NAME}} as the whole value."
    )


def _format_placeholder(name: str) -> str:
    return f"${{oc.env:{name}}}"


def _read_variable(name: str) -> str:
    if name not in os.environ:
        raise TrainerError(f"The config reads the environment variable {name}, which is not set.")
    return os.environ[name]


@lru_cache(maxsize=64)
def _compute_digest(name: str, value: str) -> str:
    digest = hashlib.pbkdf2_hmac("sha256", os.fsencode(value), name.encode(), DIGEST_ITERATIONS)
    return digest.hex()[:12]
