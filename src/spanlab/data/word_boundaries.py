"""Word boundaries in text, independent of any tokenizer."""

import unicodedata
from functools import cache

MAX_EXPANSION = 100  # characters on each side. A longer run of letters is an identifier or encoded data.
UNSPACED_SCRIPTS = (
    *("CJK", "IDEOGRAPHIC", "HIRAGANA", "KATAKANA", "HALFWIDTH KATAKANA", "BOPOMOFO", "YI "),
    *("THAI", "LAO", "KHMER", "MYANMAR", "TIBETAN"),
    "HANGUL",  # Korean has spaces, but attaches particles to the noun that answers a question
)
# The main Unicode blocks of those scripts, for a character class in a regular expression.
UNSPACED_CHARACTERS = "\u0e00-\u109f\u1780-\u17ff\u3040-\ua4cf\uac00-\ud7af\uf900-\ufaff\U00020000-\U0003ffff"


def expand_to_words(text: str, start: int, end: int) -> tuple[int, int]:
    """Widen `text[start:end]` so that it neither starts nor ends inside a word."""
    min_start, max_end = start - MAX_EXPANSION, end + MAX_EXPANSION
    while start > min_start and is_inside_word(text, start):
        start -= 1
    while end < max_end and is_inside_word(text, end):
        end += 1
    return start, end


def is_whole_words(text: str, start: int, end: int) -> bool:
    return not is_inside_word(text, start) and not is_inside_word(text, end)


def is_inside_word(text: str, offset: int) -> bool:
    """Whether `offset` lies between two characters of one word or number, such as 25kg, 3.5 or 1,200."""
    if not 0 < offset < len(text):
        return False
    before, after = text[offset - 1], text[offset]
    if before in ".,":
        return after.isdecimal() and text[max(offset - 2, 0)].isdecimal()
    if after in ".,":
        return before.isdecimal() and text[offset + 1 : offset + 2].isdecimal()
    return _is_word_character(before) and _is_word_character(after)


@cache
def _is_word_character(character: str) -> bool:
    is_letter_mark_or_number = unicodedata.category(character)[0] in "LMN"
    return is_letter_mark_or_number and not is_unspaced_script(character)


@cache
def is_unspaced_script(character: str) -> bool:
    return unicodedata.name(character, "").startswith(UNSPACED_SCRIPTS)
