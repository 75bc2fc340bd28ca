"""Character F1, for scripts in which spaces do not separate words. There, the official F1 is nearly exact match."""

import unicodedata
from collections.abc import Sequence
from functools import cache

from spanlab.data.word_boundaries import is_unspaced_script
from spanlab.metrics import squad

CHARACTER_F1_KEY = "char_f1"
MIN_UNSPACED_SHARE = 0.1  # on the other answers, the two metrics nearly agree


def needs_character_f1(gold_answers: Sequence[str]) -> bool:
    unspaced_count = sum(not text.isascii() and any(map(is_unspaced_script, text)) for text in gold_answers)
    return unspaced_count > MIN_UNSPACED_SHARE * len(gold_answers)


def compute_character_f1(predicted: str | None, golds: Sequence[str]) -> float:
    """SQuAD's F1 without any punctuation, where each character of an unspaced script is a word."""
    return squad.score_answer(predicted and _separate_characters(predicted), list(map(_separate_characters, golds))).f1


def _separate_characters(text: str) -> str:
    return "".join(map(_convert_character, unicodedata.normalize("NFKC", text)))


@cache
def _convert_character(character: str) -> str:
    if unicodedata.category(character).startswith("P"):
        return ""
    return f" {character} " if is_unspaced_script(character) else character
