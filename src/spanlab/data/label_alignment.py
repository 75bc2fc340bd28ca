"""Aligning a question's labels with its passage, with a warning for each guess and repair."""

from collections.abc import Sequence
from typing import NamedTuple

from spanlab.data.answer_spans import match_answer
from spanlab.data.example import Span, is_yes_or_no
from spanlab.data.labels import Label
from spanlab.data.word_boundaries import expand_to_words, is_whole_words

MOVED_ANSWER_WARNING = "answers moved to the nearest true occurrence"
AMBIGUOUS_ANSWER_WARNING = "answers without an offset labelled at the first of several occurrences"
WIDENED_ANSWER_WARNING = "labels widened to whole words"
RESPELLED_ANSWER_WARNING = "answers replaced by the passage's form of the same number or text"
ABSENT_ANSWER_WARNING = "answers that are not in their passage"


class AlignedLabels(NamedTuple):
    answers: tuple[str, ...]  # the texts to score against
    spans: tuple[Span, ...]
    warnings: list[str]


def align_labels(labels: Sequence[Label], context: str) -> AlignedLabels:
    aligned_by_label = {label: _align_label(label, context) for label in set(labels)}
    return join_aligned_labels([aligned_by_label[label] for label in labels])


def join_aligned_labels(items: Sequence[AlignedLabels]) -> AlignedLabels:
    """The answer is absent from the passage only if every one of `items` is."""
    if len(items) == 1:
        return items[0]
    spans = tuple(dict.fromkeys(span for item in items for span in item.spans))
    warnings = dict.fromkeys(kind for item in items for kind in item.warnings)
    if spans:
        warnings.pop(ABSENT_ANSWER_WARNING, None)
    return AlignedLabels(tuple(answer for item in items for answer in item.answers), spans, list(warnings))


def _align_label(label: Label, context: str) -> AlignedLabels:
    answer, start = label
    if start is not None and context.startswith(answer, start):
        span = Span(start + len(answer) - len(answer.lstrip()), start + len(answer.rstrip()))
        if is_whole_words(context, *span):
            return AlignedLabels((answer,), (span,), [])
    if is_yes_or_no(answer):  # an answer type, unless the offset selects that word, as SQuAD's do in "no damage"
        return AlignedLabels((answer,), (), [])
    match = match_answer(answer, context, start)
    if match is None:
        return AlignedLabels((answer,), (), [ABSENT_ANSWER_WARNING])

    warnings = [AMBIGUOUS_ANSWER_WARNING] if match.is_ambiguous else []
    passage_text = context[match.span.start : match.span.end]
    if passage_text.lower().split() != answer.lower().split():  # scoring ignores only case and spacing
        answer = passage_text
        warnings.append(RESPELLED_ANSWER_WARNING)
        is_moved = start not in (None, match.span.start)
    elif start is None:
        is_moved = passage_text != answer.strip()
    else:
        is_moved = not context.startswith(answer, start)
    if is_moved:
        warnings.append(MOVED_ANSWER_WARNING)
    span = Span(*expand_to_words(context, *match.span))
    if span != match.span:
        warnings.append(WIDENED_ANSWER_WARNING)
    return AlignedLabels((answer,), (span,), warnings)
