"""Parse command-line overrides, and expand sweeps into their values."""

import itertools
import re
from functools import lru_cache

from hydra.core.config_loader import ConfigLoader
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import IntervalSweep, Override, Quote, QuotedString
from hydra.errors import OverrideParseException

from trainer.utils.errors import TrainerError

MAX_JOBS = 20_000
# A quoted or bare item of a list, without the spaces around it.
_LIST_ITEM = re.compile(r""""[^"]*"|'[^']*'|[^\[\],\s](?:[^\[\],]*[^\[\],\s])?""")


def parse_argument(argument: str, loader: ConfigLoader) -> Override:
    """Parse one argument. Text that Hydra's grammar rejects, such as a path, is quoted first."""
    key, separator, value = argument.partition("=")
    if separator and not _is_valid(argument):
        if value.startswith("["):
            value = _LIST_ITEM.sub(lambda match: _quote_invalid_item(match[0]), value)
        elif not value.startswith(("{", "'", '"')):
            value = _quote_text(value)
    try:
        return OverridesParser.create(loader).parse_overrides([f"{key}{separator}{value}"])[0]
    except OverrideParseException:
        raise TrainerError(
            f"Cannot parse '{argument}'. Write overrides as key=value, such as model=svm."
        ) from None


@lru_cache(maxsize=4096)
def parse_override(line: str) -> Override:
    """Parse a line in Hydra's grammar. The jobs of a sweep share most of their lines."""
    return OverridesParser.create().parse_overrides([line])[0]


def expand_override(override: Override) -> list[str]:
    """Return an override line for each value of a sweep. An interval gives its start."""
    if not override.is_sweep_override():
        return [str(override.input_line)]
    key = override.get_key_element()
    sweep = override.value()
    if isinstance(sweep, IntervalSweep):
        return [f"{key}={sweep.start}"]
    values = itertools.islice(override.sweep_string_iterator(), MAX_JOBS + 1)
    lines = list(dict.fromkeys(f"{key}={value}" for value in values))
    if not lines:
        raise TrainerError(f"{override.input_line} has no values.")
    return lines


def _is_valid(line: str) -> bool:
    try:
        parse_override(line)
    except OverrideParseException:
        return False
    return True


def _quote_invalid_item(item: str) -> str:
    return item if _is_valid(f"key=[{item}]") else _quote_text(item)


def _quote_text(text: str) -> str:
    return QuotedString(text, Quote.single).with_quotes()
