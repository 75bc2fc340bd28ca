"""JSON files that spanlab wrote, validated against their type, since they may have been truncated or edited."""

import codecs
import json
from functools import cache
from pathlib import Path
from typing import Any

from spanlab.errors import InputError


def read_typed_json(path: Path, schema: Any) -> Any:
    """The value as `json` decodes it, with any keys that `schema` does not name."""
    content = _read_bytes(path)
    parse_typed_json(content, schema, str(path))
    return json.loads(content)


def read_typed_json_lines(path: Path, schema: Any) -> list[Any]:
    lines = enumerate(_read_bytes(path).splitlines(), 1)
    return [
        parse_typed_json(line, schema, f"{path}, line {line_number}") for line_number, line in lines if line.strip()
    ]


def _read_bytes(path: Path) -> bytes:
    try:
        return path.read_bytes().removeprefix(codecs.BOM_UTF8)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}") from error


def parse_typed_json(content: str | bytes, schema: Any, location: str) -> Any:
    """The value of type `schema`, without the keys that it does not name."""
    from pydantic import ValidationError

    try:
        return _build_adapter(schema).validate_json(content, strict=True)
    except ValidationError as error:
        first_error = error.errors()[0]
        key = ".".join(str(part) for part in first_error["loc"] if "[" not in str(part))  # a union's member has one
        cause = f"{key}: {first_error['msg']}" if key else first_error["msg"]
        raise InputError(f"{location} is truncated or was edited ({cause})") from error


@cache
def _build_adapter(schema: Any) -> Any:
    from pydantic import TypeAdapter

    return TypeAdapter(schema)
