"""Joining the scores of several documents' excerpts into one ranking of answers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from spanlab.inference.retrieval import Excerpt
from spanlab.metrics.text import normalize_answer
from spanlab.tasks.predictions import Answer
from spanlab.tasks.span_scores import ScoredSpan, SpanScores
from spanlab.tasks.task import DecodingConfig

DEFAULT_EXCERPT_COUNT = 8
RETRIEVAL_WEIGHT = 3.0  # log-odds for each point of BM25 score
MIN_ANSWERS_PER_EXCERPT = 5  # an answer's probability includes the excerpts where it is not the best


@dataclass(frozen=True)
class DocumentAnswer(Answer):
    """`start` and `end` index the text of `document`."""

    document: str = ""


def rank_document_answers(
    excerpts: Mapping[Excerpt, float], scores: Sequence[SpanScores], decoding_config: DecodingConfig
) -> list[DocumentAnswer]:
    """Distinct spans that do not overlap, best first. `excerpts` has each one's BM25 score.

    The excerpts are treated as the windows of one passage, with their margins lowered as their BM25 score is.
    """
    best_score = max(excerpts.values())
    scores = [
        _lower_margins(item, RETRIEVAL_WEIGHT * (best_score - retrieval_score))
        for item, retrieval_score in zip(scores, excerpts.values(), strict=True)
    ]
    located_spans = [
        (span._replace(start=excerpt.start + span.start, end=excerpt.start + span.end), excerpt.document)
        for excerpt, item in zip(excerpts, scores, strict=True)
        for span in item.spans
    ]
    answers: dict[str, tuple[ScoredSpan, str]] = {}
    for span, document in sorted(located_spans, key=lambda pair: -pair[0].margin):
        key = normalize_answer(span.text)
        if key in answers:
            answers[key][0].occurrence_margins.extend(span.occurrence_margins)
        elif not any(name == document and span.overlaps(other) for other, name in answers.values()):
            answers[key] = span, document

    top_margins = sorted((margin for item in scores for margin in item.top_margins), reverse=True)
    joined = SpanScores([span for span, _ in answers.values()], top_margins)
    candidates = joined.decode_answer(decoding_config.abstains, None, decoding_config.temperature).n_best
    is_truncated = scores[0].is_question_truncated
    return [
        DocumentAnswer(**vars(candidate), no_answer_score=-span.margin, question_cut=is_truncated, document=document)
        for candidate, (span, document) in zip(candidates, answers.values(), strict=True)
    ]


def _lower_margins(scores: SpanScores, penalty: float) -> SpanScores:
    spans = [
        span._replace(
            margin=span.margin - penalty, occurrence_margins=[margin - penalty for margin in span.occurrence_margins]
        )
        for span in scores.spans
    ]
    return replace(scores, spans=spans, top_margins=[margin - penalty for margin in scores.top_margins])
