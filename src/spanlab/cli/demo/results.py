"""The demo's answers as HTML. The template escapes all text."""

import re
from collections.abc import Mapping
from functools import cache
from time import perf_counter
from typing import Any, NamedTuple

import jinja2

from spanlab.errors import InputError
from spanlab.inference.attention import Attention, supports_attention
from spanlab.inference.predictor import Predictor
from spanlab.tasks.predictions import Answer
from spanlab.tasks.span_extraction import SpanExtractionTask

ANSWER_COUNT = 3
ATTENTION_ROW_COUNT = 24  # passage tokens, around the answer
MAX_UNMARKED_CHARACTERS = 1200  # between two marks. The middle of a longer run is left out.


class Segment(NamedTuple):
    text: str
    rank: int | None = None  # in `Answer.n_best`, from 1


class AttentionTable(NamedTuple):
    question_tokens: list[str]
    rows: list[tuple[str, list[float]]]  # each passage token with its weights


class ModelResult(NamedTuple):
    name: str
    answer: Answer
    segments: list[Segment]
    attention: AttentionTable | None
    seconds: float


def render_results(models: Mapping[str, Any], question: str, passage: str, is_multi_hop: bool) -> str:
    if not question.strip() or not passage.strip():
        return _load_template().render(error="Enter a passage and a question.")
    context = _parse_paragraphs(passage) if is_multi_hop else passage
    try:
        results = [_run_model(name, model, question, context) for name, model in models.items()]
    except InputError as error:
        return _load_template().render(error=str(error))
    return _load_template().render(results=results)


@cache
def _load_template() -> jinja2.Template:
    environment = jinja2.Environment(loader=jinja2.PackageLoader("spanlab.cli.demo", "."), autoescape=True)
    return environment.get_template("results.html")


def _parse_paragraphs(text: str) -> list[tuple[str, str]]:
    """A paragraph of one line has no title."""
    paragraphs = []
    for number, block in enumerate(re.split(r"\n\s*\n", text.strip()), 1):
        first_line, _, body = block.partition("\n")
        paragraphs.append((first_line.strip(), body) if body else (f"Paragraph {number}", first_line))
    return paragraphs


def _run_model(name: str, model: Any, question: str, context: Any) -> ModelResult:
    start_time = perf_counter()
    has_spans = not isinstance(model, Predictor) or isinstance(model.model.task, SpanExtractionTask)
    answer = model.answer(question, context, n_best=ANSWER_COUNT, disjoint=has_spans)
    seconds, attention = perf_counter() - start_time, None
    if isinstance(model, Predictor) and supports_attention(model.model) and answer.n_best:
        attention = _crop_attention(model.compute_attention(question, context), answer.n_best[0].start or 0)
    return ModelResult(name, answer, _mark_answers(answer.passage or context, answer), attention, seconds)


def _mark_answers(passage: str, answer: Answer) -> list[Segment]:
    spans = [
        (candidate.start, candidate.end, rank)
        for rank, candidate in enumerate(answer.n_best, 1)
        if candidate.start is not None and candidate.end is not None
    ]
    segments, offset = [], 0
    for start, end, rank in sorted(spans):
        segments += [Segment(_shorten_text(passage[offset:start])), Segment(passage[start:end], rank)]
        offset = end
    return [*segments, Segment(_shorten_text(passage[offset:]))]


def _shorten_text(text: str) -> str:
    margin = MAX_UNMARKED_CHARACTERS // 4
    return text if len(text) <= MAX_UNMARKED_CHARACTERS else f"{text[:margin]} […] {text[-margin:]}"


def _crop_attention(attention: Attention, answer_start: int) -> AttentionTable:
    answer_index = int(attention.passage_offsets[:, 0].searchsorted(answer_start))
    first = max(min(answer_index - ATTENTION_ROW_COUNT // 2, len(attention.passage_tokens) - ATTENTION_ROW_COUNT), 0)
    rows = slice(first, first + ATTENTION_ROW_COUNT)
    weights = attention.weights[rows].tolist()
    return AttentionTable(attention.question_tokens, list(zip(attention.passage_tokens[rows], weights, strict=True)))
