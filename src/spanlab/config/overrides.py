"""Inspecting and correcting command-line overrides before Hydra applies them."""

import re
from collections.abc import Iterable
from itertools import chain
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, Quote, QuotedString

from spanlab.config.keys import CONFIG_GROUPS, PATH_KEYS
from spanlab.errors import require


def parse_overrides(overrides: Iterable[str]) -> list[Override]:
    return OverridesParser.create().parse_overrides(list(overrides))


def list_override_keys(overrides: Iterable[str]) -> list[str]:
    return [override.key_or_group for override in parse_overrides(overrides)]


def list_override_values(overrides: Iterable[str], key: str) -> list[str]:
    """The last override of `key` as strings: its value, the items of its list, or the values that it sweeps over."""
    matches = [override for override in parse_overrides(overrides) if override.key_or_group == key]
    if not matches:
        return []
    values: list[Any]
    if matches[-1].is_sweep_override():
        values = [item.text if isinstance(item, QuotedString) else item for item in matches[-1].sweep_iterator()]
    else:
        values = [matches[-1].value()]
    items = chain.from_iterable(value if isinstance(value, list) else [value] for value in values)
    return [str(item) for item in items if item is not None]


def require_single_values(overrides: Iterable[str]) -> None:
    for override in parse_overrides(overrides):
        require(
            not override.is_sweep_override(),
            f"{override.input_line} has several values: add -m to sweep, or quote the value twice, as key=\"'a,b'\"",
        )


def require_group_names(overrides: Iterable[str]) -> None:
    """Hydra raises a bare ValueError for `data=null`."""
    for override in parse_overrides(overrides):
        if override.key_or_group in CONFIG_GROUPS and not (override.is_delete() or override.is_sweep_override()):
            require(isinstance(override.value(), str), f"{override.input_line} is not a name: give one, or omit it")


def quote_value(value: str) -> str:
    """`value` in Hydra's syntax, such that it is parsed as this string."""
    if re.fullmatch(r"[\w./-]+", value, re.ASCII) and isinstance(_parse_value(value), str):
        return value
    return QuotedString(value, Quote.double).with_quotes()


def normalize_override(override: str) -> str:
    """Make `plugins=FILE` a list, and quote each path that Hydra would convert, such as out=2027_01_06 or resume=0."""
    key, separator, text = override.partition("=")
    if key == "plugins" and separator and not text.startswith("["):
        return f"plugins=[{text}]"
    if not separator or key.lstrip("+") not in PATH_KEYS:
        return override
    require(text.strip("'\" "), f"{key}= is empty: give it a path, or omit it")
    is_list = text.startswith("[") and text.endswith("]")
    items = text[1:-1] if is_list else text
    if not items or any(character in items for character in "'\"[]{}()\\"):  # the commas may not separate values
        return override
    items = ",".join(map(_quote_if_number, items.split(",")))
    return f"{key}=[{items}]" if is_list else f"{key}={items}"


def _quote_if_number(text: str) -> str:
    return f"'{text.strip()}'" if isinstance(_parse_value(text), int | float) else text


def _parse_value(text: str) -> object:
    return parse_overrides([f"key={text}"])[0].value()
