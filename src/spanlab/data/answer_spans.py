"""Finding an answer's text in its passage."""

import re
from collections.abc import Iterator
from decimal import Decimal
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

from spanlab.data.example import Span
from spanlab.data.folding import fold_answer, fold_passage
from spanlab.data.word_boundaries import is_inside_word, is_whole_words

NUMBER = re.compile(r"(?:(?<!\w)-)?(?:\d{1,3}(?:,\d{3})++|\d++)(?:\.\d++)?(?:[eE][-+]\d{1,3})?")

WORD_REMAINDER = re.compile(r".[^\W_\u0e00-\U0010ffff]*", re.DOTALL)  # no script before Thai is unspaced


class AnswerMatch(NamedTuple):
    span: Span
    is_ambiguous: bool = False  # the first of several occurrences, with no offset to choose among them


def find_answer_span(answer: str, context: str, expected_start: int | None = None) -> Span | None:
    match = match_answer(answer, context, expected_start)
    return match.span if match else None


def match_answer(answer: str, context: str, expected_start: int | None = None) -> AnswerMatch | None:
    """The occurrence of `answer` at or nearest to `expected_start`, or else its first whole-word occurrence."""
    text = answer.strip()
    if not text:
        return None
    if expected_start is None:
        for find_spans in (_find_exact_spans, _find_folded_spans, _find_number_spans):
            if spans := list(islice(find_spans(text, context), 2)):
                return AnswerMatch(spans[0], is_ambiguous=len(spans) > 1)
        return None
    for start in (expected_start + answer.index(text), expected_start):
        if context.startswith(text, start):
            return AnswerMatch(Span(start, start + len(text)))
    if text in context:
        for start in _convert_offset(expected_start + answer.index(text), context):
            if context.startswith(text, start) and is_whole_words(context, start, start + len(text)):
                return AnswerMatch(Span(start, start + len(text)))
    for find_spans in (_find_folded_spans, _find_number_spans, _find_phrase_spans):
        if spans := list(find_spans(text, context)):
            return AnswerMatch(min(spans, key=lambda span: abs(span.start - expected_start)))
    return None


def _convert_offset(offset: int, context: str) -> Iterator[int]:
    """`offset` in code points, if it counts UTF-16 code units, UTF-8 bytes, or other line ends than the passage's."""
    prefix = context[:offset]
    yield len(prefix.encode("utf-16-le")[: 2 * offset].decode("utf-16-le", "ignore"))
    yield len(prefix.encode()[:offset].decode(errors="ignore"))
    if "\r\n" in context:
        yield offset + context.replace("\r\n", "\n").count("\n", 0, offset)
    else:
        yield offset - prefix.replace("\n", "\r\n").count("\r\n", 0, offset)


def _find_exact_spans(text: str, context: str) -> Iterator[Span]:
    """Whole-word occurrences, which may overlap. The steps keep a repetitive passage from taking quadratic time."""
    start = context.find(text) if text else -1
    while start >= 0:
        if is_whole_words(context, start, start + len(text)):
            yield Span(start, start + len(text))
        next_start = start + 1 + len(text) // 100
        if is_inside_word(context, next_start) and (remainder := WORD_REMAINDER.match(context, next_start)):
            next_start = remainder.end()
        start = context.find(text, next_start)


def _find_folded_spans(text: str, context: str) -> Iterator[Span]:
    folded = fold_passage(context)
    for folded_span in _find_exact_spans(fold_answer(text), folded.text):
        span = folded.get_source_span(folded_span)
        if span and is_whole_words(context, *span):
            yield span


def _find_number_spans(text: str, context: str) -> Iterator[Span]:
    """pandas and spreadsheets save 1932 as 1932.0, 1,200 as 1200 and 007 as 7."""
    if NUMBER.fullmatch(text):
        yield from _index_numbers(context).get(_parse_number(text), ())


def _find_phrase_spans(text: str, context: str) -> Iterator[Span]:
    """Several words whose selection starts or ends inside a word."""
    if len(text.split()) > 1 and text in context:
        yield from (Span(*match.span()) for match in re.finditer(re.escape(text), context))


@lru_cache(4)  # consecutive questions share a passage
def _index_numbers(context: str) -> dict[Decimal, list[Span]]:
    spans_by_value: dict[Decimal, list[Span]] = {}
    for match in NUMBER.finditer(context):
        if is_whole_words(context, *match.span()):
            spans_by_value.setdefault(_parse_number(match[0]), []).append(Span(*match.span()))
    return spans_by_value


def _parse_number(text: str) -> Decimal:
    return Decimal(text.replace(",", ""))
