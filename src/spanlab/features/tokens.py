"""Tokenized texts, stored in flat arrays."""

from dataclasses import dataclass, fields
from typing import Protocol

import numpy as np

from spanlab.features.cache import Arrays


@dataclass
class Tokens:
    """Text `t` has the positions from `bounds[t]` up to `bounds[t + 1]`."""

    bounds: np.ndarray  # [texts + 1]
    ids: np.ndarray  # [positions] rows of `lexicon`, or subword ids
    offsets: np.ndarray  # [positions, 2] characters within the text, without outer space
    lexicon: np.ndarray  # [distinct words] of words.LEXICON_DTYPE; empty for subwords

    def to_arrays(self) -> Arrays:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @classmethod
    def pop_from_arrays(cls, arrays: Arrays) -> Tokens:
        return cls(*(arrays.pop(field.name) for field in fields(cls)))


class Tokenizer(Protocol):
    @property
    def key(self) -> str:
        """A cache key that changes whenever the tokenization does."""

    def __call__(self, texts: list[str]) -> Tokens: ...


def pad_slices(
    values: np.ndarray, starts: np.ndarray, lengths: np.ndarray, width: int
) -> tuple[np.ndarray, np.ndarray]:
    """Slices of `values` as zero-padded rows [rows, width, ...], and their mask."""
    columns = np.arange(width)
    mask = columns < lengths[:, None]
    rows = np.zeros((*mask.shape, *values.shape[1:]), values.dtype)
    rows[mask] = values[(starts[:, None] + columns)[mask]]
    return rows, mask
