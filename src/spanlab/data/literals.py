"""Lists and objects that were stored as text, as JSON, pandas, NumPy or the `datasets` library prints them."""

import ast
import json
import re
from contextlib import suppress
from typing import Any

# A string or number, with any gap that NumPy leaves in place of a comma; or else a wrapper such as array(...,
# dtype=...) or np.int64(...), or a bare nan.
NUMPY_REPR_TOKEN = re.compile(
    r"""(?P<value>'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|\d[\d.]*+)(?P<gap>\s++(?=['"\d]))?"""
    r"""|(?P<nan>\bnan\b)|(?:np\.\w++|array|list)\(|(?:,\s*+dtype=[^(),]*+)?\)"""
)


def parse_literal(value: Any, passage: str = "") -> Any:
    """The list or dict that `value` prints. Other values are returned unchanged, as is text that is in `passage`."""
    if not isinstance(value, str):
        return value
    text = value.strip()
    if not text.startswith(("[", "{", "array([")) or (text != "[]" and text in passage):
        return value
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    with suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        literal = ast.literal_eval(NUMPY_REPR_TOKEN.sub(_convert_token, text))
        if isinstance(literal, list | dict):
            return literal
    return value


def _convert_token(token: re.Match[str]) -> str:
    if token["nan"]:
        return "None"
    if token["gap"]:
        return f"{token['value']},"
    return token["value"] or ""
