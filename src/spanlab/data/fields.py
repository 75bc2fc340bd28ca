"""Typed access to a record's fields. Each error names the field, and the caller adds the file and record."""

import re
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

from spanlab.errors import InputError, require

# Keys that the readers add to a record:
CRLF_OFFSETS_KEY = "_crlf_offsets"  # where a CRLF in a table's passage was replaced
NESTED_KEY = "_is_nested"  # on a question that was inside a paragraph
INTERNAL_KEYS = (CRLF_OFFSETS_KEY, NESTED_KEY)

THOUSANDS = re.compile(r"[1-9]\d{0,2}\.000")  # 1.000 is one or a thousand, depending on the locale
MISSING_VALUE_TEXTS = {"", "n/a", "#n/a", "na", "<na>", "nan", "none", "null", "-", "–", "—"}
FLAG_VALUES = {
    **dict.fromkeys(("true", "t", "yes", "y", "1", "1.0"), True),
    **dict.fromkeys(("false", "f", "no", "n", "0", "0.0"), False),
}


@lru_cache(256)
def normalize_field_name(name: str) -> str:
    """A column or key called "Answer Start" is `answer_start`."""
    return re.sub(r"[\s-]+", "_", name.strip().lower())


def parse_object(value: Any, name: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise InputError(f"{name} should be an object, not {_describe_value(value)}")
    return value


def parse_list(value: Any, name: str) -> list[Any]:
    if type(value) is list:
        return value
    if hasattr(value, "tolist"):  # a NumPy array, or a Series
        value = value.tolist()
    if not isinstance(value, Sequence) or isinstance(value, str | bytes):
        raise InputError(f"{name} should be a list, not {_describe_value(value)}")
    return list(value)


def parse_text(value: Any, name: str) -> str:
    if not isinstance(value, str):
        raise InputError(f"{name} should be text, not {_describe_value(value)}")
    if not value.isascii():
        try:
            value.encode()
        except UnicodeEncodeError as error:
            raise InputError(f"{name} holds half of a surrogate pair at character {error.start}") from error
    return value


def parse_label(value: Any, name: str) -> str:
    """Text that tools often save as a number: an id, a title, an answer such as 1932."""
    return str(value) if type(value) in (int, float) else parse_text(value, name)


def get_optional_label(record: dict[str, Any], *keys: str) -> str:
    """The value of the first of `keys` that the record has, or else an empty string."""
    for key in keys:
        value = record.get(key)
        if value is not None and value == value:  # NaN is an empty cell
            return parse_label(value, f"'{key}'")
    return ""


def parse_integer(value: Any, name: str) -> int:
    if type(value) is int:
        return value
    if type(value) in (float, str):
        with suppress(ValueError):
            if float(value).is_integer() and not THOUSANDS.fullmatch(str(value).strip()):
                return int(float(value))
    raise InputError(f"{name} should be a whole number, not {_describe_value(value)}")


def parse_offset(value: Any, name: str) -> int | None:
    """None for a missing value, or for a negative one as `str.find` returns."""
    if _is_missing_value(value):
        return None
    offset = parse_integer(value, name)
    return offset if offset >= 0 else None


def parse_flag(value: Any, name: str) -> bool | None:
    if isinstance(value, bool):
        return value
    if _is_missing_value(value):
        return None
    text = str(value).strip().lower()
    if text not in FLAG_VALUES:
        raise InputError(f"{name} should be true or false, not {value!r:.40}")
    return FLAG_VALUES[text]


def is_blank(value: Any) -> bool:
    """pandas writes an empty cell as NaN."""
    return value is None or value != value or (isinstance(value, str) and not value.strip())


def parse_pairs(value: Any, name: str, first_key: str, second_key: str) -> list[list[Any]]:
    """A list of pairs, from such a list or from the hub's two parallel columns."""
    if isinstance(value, dict):
        first_values, second_values = (
            parse_list(value.get(key), f"'{key}' in {name}") for key in (first_key, second_key)
        )
        require(len(first_values) == len(second_values), f"'{first_key}' and '{second_key}' in {name} differ in length")
        return [list(pair) for pair in zip(first_values, second_values, strict=True)]
    pairs = [parse_list(pair, f"each item of {name}") for pair in parse_list(value, name)]
    require(all(len(pair) == 2 for pair in pairs), f"each item of {name} should be [{first_key}, {second_key}]")
    return pairs


def _is_missing_value(value: Any) -> bool:
    """For a field that holds no free text, where n/a cannot be the value itself."""
    return value.strip().lower() in MISSING_VALUE_TEXTS if isinstance(value, str) else is_blank(value)


def _describe_value(value: Any) -> str:
    return "missing" if value is None else f"{type(value).__name__} {value!r:.40}"
