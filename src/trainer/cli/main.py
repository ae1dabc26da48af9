"""The entry point: parse the flags, dispatch to a command, and set the exit status."""

import argparse
import os
import sys
from collections.abc import Sequence, Sized
from importlib import import_module
from pathlib import Path
from typing import NoReturn, Protocol, runtime_checkable

from trainer.cli.help import format_help, format_version
from trainer.config.catalog import add_config_directories, list_config_directories
from trainer.utils.errors import TrainerError, format_error, make_unknown_name_error
from trainer.utils.garbage_collection import reduce_garbage_collection
from trainer.utils.imports import isolate_project_packages
from trainer.utils.signals import get_exit_status, raise_on_signal

INFO_TOPICS = ("all", "config", "defaults", "defaults-tree", "plugins", "searchpath")
COMPLETION_HELP = (
    'Print a completion script for bash, zsh or fish: eval "$(trainer -sc install=bash)"'
)


@runtime_checkable
class FallibleResult(Protocol):
    """A command's return value that sets the exit status to 1 if it lists failures."""

    @property
    def failures(self) -> Sized: ...


class _ArgumentParser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise TrainerError(f"{message}. See --help.")


def execute(arguments: Sequence[str]) -> object:
    """Run a command line, and return the command's result."""
    parser = _make_parser()
    flags = _parse_flags(parser, arguments.split() if isinstance(arguments, str) else arguments)
    with add_config_directories(flags.config_dir):
        return _dispatch(parser, flags)


def _dispatch(parser: argparse.ArgumentParser, flags: argparse.Namespace) -> object:
    directories = list_config_directories()
    if flags.help or flags.version:
        print(format_help(directories) if flags.help else format_version())
        return None

    from trainer.cli import preview
    from trainer.config.hydra_adapter import CONFIG_NAME, ConfigLoader, open_hydra
    from trainer.config.plan import make_launch_plan

    loader = ConfigLoader(directories, flags.config_name or CONFIG_NAME)
    with open_hydra(loader) as hydra, raise_on_signal(), isolate_project_packages():
        if flags.hydra_help:
            hydra.print_hydra_help(parser)
            return None
        if flags.shell_completion:
            hydra.print_completion(flags.overrides)
            return None
        plan = make_launch_plan(loader, flags.overrides, flags.multirun)
        if flags.info:
            hydra.print_info(plan.list_first_overrides(), flags.info)
        elif flags.cfg:
            preview.print_config(plan, hydra, flags.cfg, flags.package, flags.resolve)
        elif plan.config.dry_run and plan.representative_configs:
            return preview.print_jobs(plan, hydra)
        else:
            return import_module(f"trainer.cli.{plan.config.command}").main(plan, hydra)
    return None


def main() -> NoReturn:
    """Run the process's command line. An error is one line, unless HYDRA_FULL_ERROR=1."""
    reduce_garbage_collection()
    try:
        return_value = execute(sys.argv[1:])
    except KeyboardInterrupt as interrupt:
        print("Stopped.", file=sys.stderr)
        sys.exit(get_exit_status(interrupt))
    except Exception as error:
        if os.environ.get("HYDRA_FULL_ERROR") == "1":
            raise
        sys.exit(f"Error: {format_error(error)}")
    results = return_value if isinstance(return_value, list) else [return_value]
    has_failures = any(isinstance(result, FallibleResult) and result.failures for result in results)
    sys.exit(1 if has_failures else 0)


def _make_parser() -> argparse.ArgumentParser:
    parser = _ArgumentParser(add_help=False)
    add_argument = parser.add_argument
    add_argument("overrides", nargs="*", help="Any number of key=value arguments")
    add_argument("--help", "-h", action="store_true", help="Print trainer's help")
    add_argument("--hydra-help", action="store_true", help="Print this help")
    add_argument("--version", action="store_true", help="Print trainer's version")
    add_argument("--multirun", "-m", action="store_true", help="Run a sweep, even of one job")
    add_argument("--cfg", "-c", choices=["job", "hydra", "all"], help="Print [job|hydra|all]")
    add_argument("--resolve", action="store_true", help="With --cfg, resolve interpolations")
    add_argument("--package", "-p", help="With --cfg, print only this key")
    add_argument("--info", "-i", nargs="?", const="all", help=f"Print [{'|'.join(INFO_TOPICS)}]")
    add_argument("--config-name", "-cn", help="The primary config, instead of config.yaml")
    add_argument(
        *("--config-dir", "-cd", "--config-path", "-cp"),
        action="append",
        default=[],
        help="A config directory that takes precedence over ./conf",
    )
    add_argument("--shell-completion", "-sc", action="store_true", help=COMPLETION_HELP)
    return parser


def _parse_flags(parser: argparse.ArgumentParser, arguments: Sequence[str]) -> argparse.Namespace:
    """Unlike in Hydra, a flag may appear anywhere among the overrides."""
    flags = parser.parse_intermixed_args(list(arguments))
    if flags.info and "=" in flags.info:  # an override that follows --info
        flags.overrides.append(flags.info)
        flags.info = "all"
    if flags.info and flags.info not in INFO_TOPICS:
        raise make_unknown_name_error("--info topic", flags.info, INFO_TOPICS)
    if flags.info and flags.cfg:
        raise TrainerError("Give either --info or --cfg.")
    if (flags.package or flags.resolve) and not flags.cfg:
        raise TrainerError("--package and --resolve need --cfg.")
    for directory in flags.config_dir:
        if not Path(directory).expanduser().is_dir():
            raise TrainerError(f"--config-dir {directory}: no such directory.")
    return flags
