"""The only module that uses Hydra's private API.

It gives the user's config files precedence, accepts short keys, and composes sweeps quickly.
"""

import argparse
import copy
import logging
import pickle
import secrets
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Self, TypeVar

from hydra import version
from hydra._internal.config_loader_impl import ConfigLoaderImpl, get_overrides_dirname
from hydra._internal.config_repository import ConfigRepository
from hydra._internal.hydra import Hydra
from hydra._internal.utils import create_config_search_path
from hydra.core.config_search_path import ConfigSearchPath, SearchPathQuery
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.types import Override
from hydra.plugins.config_source import ConfigResult
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf, open_dict

from trainer.config.catalog import find_group_files
from trainer.config.keys import ROOT_KEYS, SCORER_KEY
from trainer.config.overrides import parse_override
from trainer.config.short_keys import apply_short_keys

APPLICATION_NAME = "trainer"
CONFIG_NAME = "config"

ReturnValue = TypeVar("ReturnValue")

OmegaConf.register_new_resolver("unique", lambda: secrets.token_hex(3), replace=True)


class _ParseOnceRepository(ConfigRepository):
    """Parses each file once for all compositions, of which a portfolio needs many."""

    def __init__(self, search_path: ConfigSearchPath) -> None:
        super().__init__(search_path)
        self._pickled_results: dict[tuple[str, ...], bytes] = {}

    def __deepcopy__(self, memo: object) -> Self:
        """Hydra copies the repository for each composition, and only replaces its `sources`."""
        return copy.copy(self)

    def load_config(self, config_path: str) -> ConfigResult | None:
        key = (config_path, *(source.full_path() for source in self.sources))
        if key not in self._pickled_results:
            self._pickled_results[key] = pickle.dumps(super().load_config(config_path))
        return pickle.loads(self._pickled_results[key])


class ConfigLoader(ConfigLoaderImpl):
    """Hydra's config loader with trainer's conventions. Launchers pickle it for their workers."""

    def __init__(self, directories: Sequence[Path], config_name: str = CONFIG_NAME) -> None:
        search_path = create_config_search_path(f"file://{directories[-1]}")
        for directory in directories[:-1]:
            search_path.prepend("user", f"file://{directory}", SearchPathQuery(provider="main"))
        super().__init__(search_path)
        self.repository = _ParseOnceRepository(search_path)
        self.config_name = config_name
        self.pinned: dict[str, object] = {}  # values to set in every composed config
        self.launcher: dict[str, object] | None = None  # replaces a sweep's hydra.launcher
        self._scorer_paths = find_group_files("scorer", directories)
        self._is_group_by_key = dict.fromkeys(ROOT_KEYS, False)
        self._pickled_configs: dict[tuple[object, ...], bytes] = {}

    def compose(self, overrides: Sequence[str]) -> DictConfig:
        """Compose one job's config, and make it the one that `${hydra:...}` refers to."""
        config = self.load_configuration(self.config_name, list(overrides), RunMode.RUN)
        activate_config(config)
        return config

    def load_configuration(
        self,
        config_name: str | None,
        overrides: list[str],
        run_mode: RunMode,
        from_shell: bool = True,
        validate_sweep_overrides: bool = True,
    ) -> DictConfig:
        """Compose each selection of files once, and apply the value overrides to a copy."""
        parsed = [parse_override(line) for line in overrides]
        selection = [str(each.input_line) for each in parsed if not self._sets_value(each)]
        cache_key = (config_name, run_mode, *selection)
        if cache_key not in self._pickled_configs:
            base = super().load_configuration(
                config_name, selection, run_mode, from_shell, validate_sweep_overrides
            )
            _add_missing_keys(base, {name: key.default for name, key in ROOT_KEYS.items()})
            self._pickled_configs[cache_key] = pickle.dumps(base)  # much faster than deepcopy
        config = pickle.loads(self._pickled_configs[cache_key])

        self._apply_values(config, list(filter(self._sets_value, parsed)))
        self._add_scorer(config)
        task_overrides = [override for override in parsed if not override.is_hydra_override()]
        config.hydra.overrides.task = [override.input_line for override in task_overrides]
        dirname_format = config.hydra.job.config.override_dirname
        config.hydra.job.override_dirname = get_overrides_dirname(task_overrides, **dirname_format)
        for key, value in self.pinned.items():
            OmegaConf.update(config, key, value, merge=False, force_add=True)
        if self.launcher and run_mode == RunMode.MULTIRUN:
            config.hydra.launcher = self.launcher
        return config

    def _sets_value(self, override: Override) -> bool:
        """Return whether `override` neither selects a file nor configures Hydra."""
        key = override.key_or_group
        if key not in self._is_group_by_key:
            self._is_group_by_key[key] = self.repository.group_exists(key)
        return not (override.is_hydra_override() or self._is_group_by_key[key])

    def _apply_values(self, config: DictConfig, overrides: list[Override]) -> None:
        keys = [override.get_key_element() for override in overrides]
        _add_missing_keys(config, dict.fromkeys(filter(str.isidentifier, keys)))
        fixed = [override for override in overrides if not override.is_sweep_override()]
        self._apply_overrides_to_config(fixed, config)
        apply_short_keys(config, {override.key_or_group for override in fixed})

    def _add_scorer(self, config: DictConfig) -> None:
        if not self._scorer_paths or config.get("metric") is None:
            return
        name = str(config.metric).removeprefix("val_")
        if path := self._scorer_paths.get(name) or self._scorer_paths.get(f"val_{name}"):
            _add_missing_keys(config, {SCORER_KEY: OmegaConf.load(path)})


class HydraSession(Hydra):
    """The operations of Hydra that commands use."""

    config_loader: ConfigLoader

    def pin(self, key: str, value: object) -> None:
        """Set `key` in every config that is composed from now on."""
        self.config_loader.pinned[key] = value

    def replace_launcher(self, node: dict[str, object]) -> None:
        """Launch the next sweep with the launcher that `node` describes."""
        self.config_loader.launcher = node

    def run_task(
        self, task: Callable[[DictConfig], ReturnValue], overrides: list[str]
    ) -> ReturnValue:
        """Call `task` as a single Hydra job, and return its return value."""
        return self.run(self.config_loader.config_name, task, overrides).return_value

    def sweep_task(self, task: Callable[[DictConfig], object], overrides: list[str]) -> None:
        """Call `task` for each job of the configured sweeper, through the configured launcher."""
        self.multirun(self.config_loader.config_name, task, overrides)

    def print_config(self, overrides: list[str], section: str, resolve: bool) -> None:
        """Print what Hydra's --cfg prints."""
        self.show_cfg(self.config_loader.config_name, overrides, section, None, resolve)

    def print_info(self, overrides: list[str], topic: str) -> None:
        """Print what Hydra's --info prints."""
        with _restore_root_logger():
            self.show_info(topic, self.config_loader.config_name, overrides)

    def print_hydra_help(self, parser: argparse.ArgumentParser) -> None:
        """Print Hydra's own help, with the flags of `parser`."""
        with _restore_root_logger():
            self.hydra_help(None, parser, argparse.Namespace(overrides=[]))

    def print_completion(self, overrides: list[str]) -> None:
        """Print a shell's completion script, or the completions that this script queries."""
        program = sys.argv[0]
        sys.argv[0] = APPLICATION_NAME  # Hydra's scripts cannot complete `python -m trainer`
        try:
            self.shell_completion(self.config_loader.config_name, overrides)
        finally:
            sys.argv[0] = program


@contextmanager
def open_hydra(loader: ConfigLoader) -> Iterator[HydraSession]:
    """Yield a new Hydra instance, and afterwards restore any that the caller had set up."""
    version.setbase("1.3")
    global_hydra = GlobalHydra.instance()
    previous_hydra = global_hydra.hydra
    previous_config = HydraConfig.instance().cfg
    session = HydraSession(APPLICATION_NAME, loader)
    global_hydra.hydra = session
    try:
        yield session
    finally:
        global_hydra.hydra = previous_hydra
        HydraConfig.instance().cfg = previous_config


def activate_config(config: DictConfig) -> None:
    """Make `${hydra:...}` refer to `config`, without the copy that `set_config` makes."""
    HydraConfig.instance().cfg = config  # type: ignore[assignment]


def _add_missing_keys(config: DictConfig, defaults: dict[str, object]) -> None:
    existing_keys = set(config)
    with open_dict(config):
        for key, value in defaults.items():
            if key not in existing_keys:
                config[key] = value


@contextmanager
def _restore_root_logger() -> Iterator[None]:
    logger = logging.getLogger()
    level = logger.level
    handlers = list(logger.handlers)
    try:
        yield
    finally:
        logger.setLevel(level)
        logger.handlers = handlers
