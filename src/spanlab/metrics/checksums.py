"""A checksum that `normalize_answer` preserves, for ruling out equal answers without normalizing them."""

import string
from functools import cache

import numpy as np

LAST_ASCII_CAPITAL = ord("\N{KELVIN SIGN}")  # the last character whose lower case is ASCII


def compute_prefix_checksums(text: str) -> np.ndarray:
    """c, such that c[end] - c[start] is equal for any two slices of `text` with the same normalized form."""
    code_points = np.frombuffer(text.encode("utf-32-le", "surrogatepass"), np.uint32)
    weights = _build_checksum_weights().take(code_points, mode="clip")
    return np.concatenate([np.zeros(1, np.uint16), weights.cumsum(dtype=np.uint16)])


@cache
def _build_checksum_weights() -> np.ndarray:
    """Only ASCII letters and digits count, without the letters of the articles, which normalization may remove."""
    counted = set(string.ascii_lowercase + string.digits) - set("anthe")
    lowered = (chr(code_point).lower()[0] for code_point in range(LAST_ASCII_CAPITAL + 2))
    return np.array([ord(character) ** 2 if character in counted else 0 for character in lowered], np.uint16)
