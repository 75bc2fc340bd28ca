"""Text without the differences that retyping introduces: case, spacing, Unicode composition and typographic marks."""

import unicodedata
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np

from spanlab.data.example import Span

# Word processors replace quotes and hyphens, and Haystack's tool replaces < in an answer.
TYPOGRAPHIC_MARKS = str.maketrans("‘’“”‐‑–—−‹›", "''\"\"-----<>", "\u00ad\u200b\ufeff")


class FoldedText(NamedTuple):
    text: str
    source_offsets: np.ndarray  # [len(text)] the original character that each folded one comes from

    def get_source_span(self, span: Span) -> Span | None:
        """None if `span` covers only part of an original character, such as the e of é."""
        for offset in span:
            if 0 < offset < len(self.text) and self.source_offsets[offset - 1] == self.source_offsets[offset]:
                return None
        return Span(int(self.source_offsets[span.start]), int(self.source_offsets[span.end - 1]) + 1)


def fold_answer(text: str) -> str:
    return " ".join("".join(map(_fold_character, text)).split())


@lru_cache(4)  # consecutive questions share a passage
def fold_passage(text: str) -> FoldedText:
    table = {ord(character): _fold_character(character) for character in set(text)}
    folded_lengths = np.zeros(max(table, default=0) + 1, np.int8)
    folded_lengths[list(table)] = list(map(len, table.values()))
    source_offsets = np.repeat(np.arange(len(text), dtype=np.int32), folded_lengths[_to_code_points(text)])
    code_points = _to_code_points(text.translate(table))
    is_kept = code_points != ord(" ")
    is_kept[1:] |= is_kept[:-1].copy()  # the first space of each run
    return FoldedText(code_points[is_kept].tobytes().decode("utf-32-le"), source_offsets[is_kept])


@cache
def _fold_character(character: str) -> str:
    if character.isspace():
        return " "
    return unicodedata.normalize("NFD", character.translate(TYPOGRAPHIC_MARKS).casefold())


def _to_code_points(text: str) -> np.ndarray:
    return np.frombuffer(text.encode("utf-32-le"), "<u4")
