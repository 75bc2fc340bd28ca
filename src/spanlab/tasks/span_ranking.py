"""Ranking the spans of each question's windows, and merging those with the same text."""

import sys
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from spanlab.data.word_boundaries import expand_to_words
from spanlab.features.corpus import AnswerType, Corpus
from spanlab.features.windows import Windows
from spanlab.metrics.checksums import compute_prefix_checksums
from spanlab.metrics.text import normalize_answer
from spanlab.models.layers import SpanLogits
from spanlab.tasks.span_scores import TOP_SPAN_COUNT, ScoredSpan, SpanScores
from spanlab.tasks.span_search import find_window_spans

DISJOINT_SPANS_PER_ANSWER = 3  # some repeat a text, or overlap once they are whole words
SPAN_DTYPE = np.dtype([("example", np.int64), ("margin", np.float64), ("start", np.int64), ("end", np.int64)])

RankedSpan = tuple[int, float, int, int]  # as SPAN_DTYPE, with character offsets


@dataclass
class SpanRanker:
    """Accumulates the best spans of each example's windows, from batches in any order."""

    corpus: Corpus
    contexts: Sequence[str]
    max_answer_length: int
    n_best: int
    yes_no: bool
    align_to_words: bool
    disjoint: bool = False

    def __post_init__(self) -> None:
        self.top_spans = [np.empty(0, SPAN_DTYPE)]
        # A second, deeper search fills `n_best`, so that ties never make `top_spans` depend on it.
        self.extra_spans = [np.empty(0, SPAN_DTYPE)]
        self.type_probabilities: dict[int, list[list[float]]] = defaultdict(list)

    def add_batch(self, windows: Windows, logits: SpanLogits) -> None:
        self.top_spans.append(self._find_spans(windows, logits, TOP_SPAN_COUNT, disjoint=False))
        if self.n_best > 1:
            count = self.n_best * (DISJOINT_SPANS_PER_ANSWER if self.disjoint else TOP_SPAN_COUNT)
            self.extra_spans.append(self._find_spans(windows, logits, count, self.disjoint))
        # An answer-type head that has had no update outputs zeros, which say nothing about yes or no.
        if self.yes_no and logits.kind is not None and logits.kind.any():
            for index, values in zip(windows.example_index.tolist(), logits.kind.softmax(1).tolist(), strict=True):
                self.type_probabilities[index].append(values)

    def build_scores(self, is_question_truncated: np.ndarray) -> list[SpanScores]:
        """One item for each example."""
        top_spans, extra_spans = _rank_spans(self.top_spans, TOP_SPAN_COUNT), _rank_spans(self.extra_spans)
        if self.align_to_words:
            for index, (example_index, _, start, end) in enumerate(top_spans.tolist()):
                top_spans["start"][index], top_spans["end"][index] = expand_to_words(
                    self.contexts[example_index], start, end
                )
        margins, top_bounds = top_spans["margin"].tolist(), self._find_example_bounds(top_spans)
        if self.n_best == 1:
            top_spans = top_spans[self._may_equal_best_text(top_spans, top_bounds)]
        candidates, bounds = top_spans.tolist(), self._find_example_bounds(top_spans)
        extra_bounds, scores = self._find_example_bounds(extra_spans), []
        for index, is_truncated in enumerate(is_question_truncated.tolist()):
            extras = extra_spans[extra_bounds[index] : extra_bounds[index + 1]].tolist() if self.n_best > 1 else []
            answers = self._merge_texts(self.contexts[index], candidates[bounds[index] : bounds[index + 1]], extras)
            top_margins = margins[top_bounds[index] : top_bounds[index + 1]]
            scores.append(SpanScores(answers, top_margins, self._average_yes_no(index), is_truncated))
        return scores

    def _find_spans(self, windows: Windows, logits: SpanLogits, count: int, disjoint: bool) -> np.ndarray:
        found = find_window_spans(self.corpus, windows, logits, self.max_answer_length, count, disjoint)
        spans, offsets = np.empty(len(found.margin), SPAN_DTYPE), self.corpus.tokens.offsets
        spans["example"], spans["margin"] = windows.example_index[found.window_index], found.margin
        spans["start"], spans["end"] = offsets[found.first, 0], offsets[found.last, 1]
        return spans

    def _find_example_bounds(self, spans: np.ndarray) -> list[int]:
        return spans["example"].searchsorted(np.arange(len(self.contexts) + 1)).tolist()

    def _may_equal_best_text(self, spans: np.ndarray, bounds: list[int]) -> np.ndarray:
        """A checksum rules out most spans, at a fraction of the cost of normalizing their texts."""
        distinct_contexts = list(dict.fromkeys(self.contexts))
        context_starts = dict(zip(distinct_contexts, accumulate(map(len, distinct_contexts), initial=0), strict=False))
        offsets = np.array([context_starts[context] for context in self.contexts], np.int64)[spans["example"]]
        prefix_checksums = compute_prefix_checksums("".join(distinct_contexts))
        checksums = prefix_checksums[offsets + spans["end"]] - prefix_checksums[offsets + spans["start"]]
        return checksums == checksums[np.take(bounds, spans["example"])]

    def _merge_texts(
        self, context: str, top_spans: list[RankedSpan], extra_spans: list[RankedSpan]
    ) -> list[ScoredSpan]:
        """Up to `n_best` answers with distinct texts."""
        answers: dict[str, ScoredSpan] = {}
        for rank, (_, margin, start, end) in enumerate(top_spans + extra_spans):
            if rank >= len(top_spans):
                if len(answers) == self.n_best:
                    break
                if self.align_to_words:
                    start, end = expand_to_words(context, start, end)
            key = normalize_answer(context[start:end])
            if key not in answers and len(answers) < self.n_best:
                span = ScoredSpan(context[start:end], start, end, margin, [])
                if not (self.disjoint and any(map(span.overlaps, answers.values()))):
                    answers[key] = span
            if key in answers and rank < len(top_spans):
                answers[key].occurrence_margins.append(margin)
        return list(answers.values())

    def _average_yes_no(self, example_index: int) -> list[float]:
        if example_index not in self.type_probabilities:
            return [0.0, 0.0]
        return np.mean(self.type_probabilities[example_index], axis=0)[[AnswerType.YES, AnswerType.NO]].tolist()


def _rank_spans(batches: list[np.ndarray], max_count: int = sys.maxsize) -> np.ndarray:
    """By example, and then best first. A tie goes to the earlier span. Keeps `max_count` of each example."""
    spans = np.concatenate(batches)
    spans = spans[np.argsort(-spans["margin"])]
    spans = spans[np.argsort(spans["example"], kind="stable")]
    is_tied = (np.diff(spans["margin"]) == 0) & (np.diff(spans["example"]) == 0)
    if len(tied := np.flatnonzero(np.isin(spans["example"], spans["example"][1:][is_tied]))):
        examples, margins, starts, ends = (spans[name][tied] for name in spans.dtype.names or ())
        spans[tied] = spans[tied[np.lexsort((ends, starts, -margins, examples))]]
    ranks = np.arange(len(spans)) - spans["example"].searchsorted(spans["example"])
    return spans[ranks < max_count]
