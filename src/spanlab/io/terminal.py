"""Keeping text from data files from controlling a terminal."""

import re

# C0 and C1 controls other than tab and line feed, and the characters that reverse the direction of text.
CONTROL_CHARACTER = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def escape_controls(text: str) -> str:
    """Each control character becomes its Python escape sequence."""
    return CONTROL_CHARACTER.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def escape_line(text: str) -> str:
    """As `escape_controls`, for a value that must stay on one line."""
    return escape_controls(text).replace("\n", r"\n")
