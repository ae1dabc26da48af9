"""The available config files and their content, read without Hydra."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache
from pathlib import Path
from typing import Any

import yaml

from trainer.config.keys import METADATA_KEY

# A mapping as the YAML parser returns it.
ConfigNode = dict[str, Any]

_PACKAGE_DIRECTORY = Path(__file__).resolve().parent.parent
# A wheel has conf/ inside the package, and a checkout has it beside src/.
BUILT_IN_DIRECTORY = _PACKAGE_DIRECTORY / "conf"
if not BUILT_IN_DIRECTORY.is_dir():
    BUILT_IN_DIRECTORY = _PACKAGE_DIRECTORY.parent.parent / "conf"


_extra_directories = ContextVar[Sequence[str]]("extra_directories", default=())


@contextmanager
def add_config_directories(directories: Sequence[str]) -> Iterator[None]:
    """Give `directories`, those of --config-dir, the highest precedence until exit."""
    token = _extra_directories.set(directories)
    try:
        yield
    finally:
        _extra_directories.reset(token)


def list_config_directories() -> list[Path]:
    """Return the directories in order of precedence: added ones, ./conf, then the built-in one."""
    names = (*_extra_directories.get(), "conf")
    directories = [Path(name).expanduser().resolve() for name in names]
    return list(dict.fromkeys([*filter(Path.is_dir, directories), BUILT_IN_DIRECTORY]))


def find_group_files(group: str, directories: Sequence[Path]) -> dict[str, Path]:
    """Map each option of `group`, in sorted order, to the file that takes precedence."""
    paths = {
        path.stem: path
        for directory in reversed(directories)
        for path in (directory / group).glob("*.yaml")
    }
    return dict(sorted(paths.items()))


def list_group_options(group: str, directories: Sequence[Path]) -> list[str]:
    """Return the sorted names of the files of `group`."""
    return list(find_group_files(group, directories))


def read_group(group: str, directories: Sequence[Path]) -> dict[str, ConfigNode]:
    """Return the unresolved content of each option of `group`. It is cached: do not mutate it."""
    paths = find_group_files(group, directories)
    return {name: _read_config_file(path) for name, path in paths.items()}


def list_matching_options(group: str, predicate: Callable[[ConfigNode], bool]) -> list[str]:
    """Return the options of `group` whose file content satisfies `predicate`."""
    nodes = read_group(group, list_config_directories())
    return [name for name, node in nodes.items() if predicate(node)]


def list_configured_targets(directories: Sequence[Path]) -> set[str]:
    """Return every `_target_` and `_about_.targets` value of the files in `directories`."""
    paths = [path for directory in directories for path in directory.rglob("*.yaml")]
    return {target for path in paths for target in iter_targets(_read_config_file(path))}


def iter_targets(value: object) -> Iterator[str]:
    """Yield every `_target_` and `_about_.targets` value in a parsed config, at any depth."""
    if isinstance(value, dict):
        task_targets = get_node_metadata(value).get("targets")
        targets = [value.get("_target_")]
        if isinstance(task_targets, dict):
            targets.extend(task_targets.values())
        yield from (target for target in targets if isinstance(target, str))
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from iter_targets(item)


def get_node_metadata(node: ConfigNode) -> ConfigNode:
    """Return the `_about_` section of `node`, or an empty mapping."""
    metadata = node.get(METADATA_KEY)
    return metadata if isinstance(metadata, dict) else {}


def _read_config_file(path: Path) -> ConfigNode:
    """An invalid file counts as empty here. Hydra reports it when a command selects it."""
    try:
        content = _parse_yaml(path.read_bytes())
    except (OSError, ValueError, yaml.YAMLError):
        return {}
    return content if isinstance(content, dict) else {}


@lru_cache(maxsize=1024)
def _parse_yaml(content: bytes) -> object:
    return yaml.load(content, yaml.CSafeLoader)
