"""Checks that every given key and value has an effect, before any data is loaded."""

from collections.abc import Collection, Sequence

from hydra.core.override_parser.types import Override
from omegaconf import DictConfig, ListConfig

from trainer.config.commands import COMMAND_NAMES, COMMANDS, NON_TRAINING_KEYS
from trainer.config.diagnostics import make_unknown_option_error
from trainer.config.environment import resolve_keys
from trainer.config.hydra_adapter import ConfigLoader
from trainer.config.keys import CONFIG_GROUPS, JOB_KEYS, LAUNCH_KEYS, ROOT_KEYS, check_root_values
from trainer.config.overrides import expand_override
from trainer.utils.console import print_warning
from trainer.utils.errors import TrainerError, make_unknown_name_error

# Root keys that have one value for a whole sweep.
_SWEEP_WIDE_KEYS = {*LAUNCH_KEYS, "scale", "search", "hydra"} - {"data_dir"}
_SWEEP_ONLY_KEYS = ("hydra.sweep.subdir", "hydra.sweeper.max_batch_size")

# Scripts often pass these to every command. They cannot change what a command computes.
_SHARED_KEYS = (
    "data_dir",
    "hydra",
    "mlflow_experiment",
    "pictures",
    "port",
    "report",
    "resume",
    "trust",
)


def check_override(override: Override, loader: ConfigLoader) -> None:
    """Check what can be checked of one override before the config is composed."""
    key = override.key_or_group
    if override.is_delete():
        if key in ROOT_KEYS:
            raise TrainerError(f"{key} cannot be deleted. Omit it to use its default.")
    elif key in CONFIG_GROUPS:
        options = loader.get_group_options(key)
        for line in expand_override(override):
            name = line.partition("=")[2]
            if name not in options:
                raise make_unknown_option_error(key, name, options)
    elif key == "scorer" and loader.get_group_options(key):
        raise TrainerError("Select a file of conf/scorer/ with metric=<name>, not scorer=<name>.")
    elif key in JOB_KEYS and override.is_discrete_sweep():
        for value in override.sweep_iterator():
            if isinstance(value, int | float):  # other values are checked in composed configs
                check_root_values({key: value})


def check_root_keys(config: DictConfig, config_name: str) -> None:
    """Check the values of the root keys, and that the primary config is one for trainer."""
    if "model" not in config:
        raise TrainerError(
            f"The config has no 'model'. conf/{config_name}.yaml must select one in its defaults "
            "list, since it replaces the built-in primary config. Or use conf/experiment/."
        )
    check_root_values(resolve_keys(config, ROOT_KEYS))
    if config.command not in COMMAND_NAMES:
        raise make_unknown_name_error("command", str(config.command), COMMAND_NAMES)


def check_command_keys(config: DictConfig, overrides: Sequence[Override]) -> None:
    """Check that a command other than training accepts each given key and its kind of value."""
    command = COMMANDS[config.command]
    accepted_keys = command.list_accepted_keys()
    for override in overrides:
        key = override.key_or_group
        if key not in ("command", *accepted_keys):
            if key.partition(".")[0] not in _SHARED_KEYS:
                raise make_unknown_name_error(
                    f"key for command={config.command}:", key, accepted_keys
                )
            print_warning(f"command={config.command} does not use {key}.")
            continue
        if override.is_sweep_override() and key in command.list_keys:
            raise TrainerError(f"{key} takes a list in brackets: '{key}=[a,b]'.")
        if override.is_sweep_override() and key not in command.filter_keys:
            raise _make_single_value_error(override)
    for key in command.keys:
        if isinstance(config.get(key), ListConfig):
            raise TrainerError(f"command={config.command} takes one value of {key}, not a list.")


def check_training_keys(config: DictConfig, overrides: Sequence[Override]) -> None:
    """Check that no key belongs to another command, or varies where a sweep cannot vary it."""
    for key, value in resolve_keys(config, NON_TRAINING_KEYS).items():
        if value != ROOT_KEYS[key].default:
            owner = next(name for name in COMMANDS if key in COMMANDS[name].list_accepted_keys())
            raise TrainerError(f"{key} is not a key for training. Did you mean command={owner}?")
    for override in overrides:
        root_key = override.key_or_group.replace("/", ".").partition(".")[0]
        if override.is_sweep_override() and root_key in _SWEEP_WIDE_KEYS:
            raise _make_single_value_error(override)


def check_single_job_keys(given_keys: Collection[str]) -> None:
    """Check that a command with one job has no key that only a sweep uses."""
    for key in _SWEEP_ONLY_KEYS:
        if key in given_keys:
            raise TrainerError(f"{key} applies to a sweep, and this command has one job.")


def _make_single_value_error(override: Override) -> TrainerError:
    key, _, value = str(override.input_line).partition("=")
    return TrainerError(
        f"{key} takes one value, but {key}={value} gives several. "
        f"If it is one value, quote it: \"{key}='{value}'\""
    )
