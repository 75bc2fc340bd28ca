"""Combining several span models' scores. Spans are matched by character offsets, so the tokenizers may differ.

The ensemble's probability of a span, and of no answer, is the mean of the members' probabilities.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from spanlab.metrics.text import normalize_answer
from spanlab.tasks.span_scores import ScoredSpan, SpanScores
from spanlab.tasks.task import DecodingConfig

MIN_MEMBER_ANSWERS = 5  # distinct answers that each member contributes
MIN_PROBABILITY = 1e-300


class Occurrence(NamedTuple):
    """A member lists the offsets of only the best occurrence of each text. Its others are matched by rank."""

    start: int  # -1 for a span whose text is not listed
    end: int
    rank: int


def combine_decoding_configs(configs: Sequence[DecodingConfig]) -> DecodingConfig:
    """A fitted threshold does not carry over, unless all members have the same one."""
    thresholds = {config.no_answer for config in configs}
    return DecodingConfig(
        abstains=any(config.abstains for config in configs),
        yes_no=any(config.yes_no for config in configs),
        max_answer=max(config.max_answer for config in configs),
        temperature=fmean(config.temperature for config in configs),
        no_answer=thresholds.pop() if len(thresholds) == 1 else None,
        fitted_on=sorted({value for config in configs for value in config.fitted_on}),
    )


def combine_span_scores(
    members: Sequence[SpanScores], configs: Sequence[DecodingConfig], n_best: int, disjoint: bool
) -> SpanScores:
    """One question's scores, from those of each member."""
    margins = _combine_margins(members, configs)
    spans = {(span.start, span.end): span for member in members for span in member.spans}
    answers: dict[str | None, ScoredSpan] = {}
    top_margins = []
    for occurrence, (margin, is_top) in sorted(margins.items(), key=lambda item: (-item[1][0], item[0])):
        span = spans.get(occurrence[:2])
        key = normalize_answer(span.text) if span else None
        is_new = key not in answers and len(answers) < n_best
        if span and is_new and not (disjoint and any(map(span.overlaps, answers.values()))):
            answers[key] = span._replace(margin=margin, occurrence_margins=[])
        if is_top:
            top_margins.append(margin)
            if key in answers:
                answers[key].occurrence_margins.append(margin)
    yes_no = [member.yes_no_probabilities for member, config in zip(members, configs, strict=True) if config.yes_no]
    return SpanScores(
        list(answers.values()),
        top_margins,
        [fmean(values) for values in zip(*yes_no, strict=True)] or [0.0, 0.0],
        any(member.is_question_truncated for member in members),
    )


def _combine_margins(
    members: Sequence[SpanScores], configs: Sequence[DecodingConfig]
) -> dict[Occurrence, tuple[float, bool]]:
    """Each occurrence's log-odds against "no answer", and whether it is among any member's `top_margins`."""
    any_abstains = any(config.abstains for config in configs)
    probabilities: dict[Occurrence, float] = defaultdict(float)
    top_occurrences, null_probability = set(), 0.0
    for member, config in zip(members, configs, strict=True):
        if not member.spans:
            null_probability += 1
            continue
        normalized_margins = [*member.top_margins, 0.0] if config.abstains else member.top_margins
        max_margin = max(normalized_margins)
        log_total = max_margin + math.log(sum(math.exp(margin - max_margin) for margin in normalized_margins))
        if config.abstains or not any_abstains:
            null_probability += math.exp(min(-log_total, 700))
        for occurrence, margin, is_top in _list_occurrences(member):
            probabilities[occurrence] += math.exp(margin - log_total)
            if is_top:
                top_occurrences.add(occurrence)
    log_null = math.log(max(null_probability, MIN_PROBABILITY))
    return {
        occurrence: (math.log(max(probability, MIN_PROBABILITY)) - log_null, occurrence in top_occurrences)
        for occurrence, probability in probabilities.items()
    }


def _list_occurrences(member: SpanScores) -> list[tuple[Occurrence, float, bool]]:
    occurrences, unlisted_margins = [], list(member.top_margins)
    for span in member.spans:
        if not span.occurrence_margins:
            occurrences.append((Occurrence(span.start, span.end, 0), span.margin, False))
        for rank, margin in enumerate(span.occurrence_margins):
            occurrences.append((Occurrence(span.start, span.end, rank), margin, True))
            unlisted_margins.remove(margin)
    return occurrences + [(Occurrence(-1, -1, rank), margin, True) for rank, margin in enumerate(unlisted_margins)]
