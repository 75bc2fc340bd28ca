"""A span model's scores for one question, and their decoding under a threshold and a temperature."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import starmap
from typing import NamedTuple

from spanlab.tasks.predictions import Answer, Candidate

TOP_SPAN_COUNT = 20  # probability is normalized over this many spans
NO_SPAN_SCORE = 1e4
TOTAL_PROBABILITY = 1 - 1e-12  # keeps a rounded sum of probabilities at or below 1

CandidateFields = tuple[str, int | None, int | None, float]  # a tuple is faster to build than a Candidate


class ScoredSpan(NamedTuple):
    """The best-scoring occurrence of one answer text."""

    text: str
    start: int
    end: int
    margin: float  # log-odds against "no answer"
    occurrence_margins: list[float]  # those in `SpanScores.top_margins` that belong to this text

    def overlaps(self, other: ScoredSpan) -> bool:
        return self.start < other.end and other.start < self.end


@dataclass
class SpanScores:
    spans: Sequence[ScoredSpan]  # distinct answers, best first
    top_margins: Sequence[float]  # of the best spans, distinct or not
    yes_no_probabilities: Sequence[float] = (0.0, 0.0)
    is_question_truncated: bool = False

    @property
    def no_answer_score(self) -> float:
        if not self.spans:
            return NO_SPAN_SCORE
        yes_or_no = min(sum(self.yes_no_probabilities), TOTAL_PROBABILITY)
        return math.log((1 - yes_or_no) / yes_or_no) if yes_or_no > 0.5 else -self.spans[0].margin

    def decode_answer(self, may_abstain: bool, threshold: float | None, temperature: float) -> Answer:
        """`may_abstain` gives "no answer" a share of the probability, and makes an unset `threshold` 0."""
        no_answer_probability, candidates = self._compute_probabilities(may_abstain, temperature)
        no_answer_score = self.no_answer_score
        abstains = self._should_abstain(may_abstain, threshold)
        best = ("", None, None, no_answer_probability) if abstains else candidates[0]
        n_best = tuple(starmap(Candidate, candidates))
        return Answer(*best, no_answer_score, n_best, question_cut=self.is_question_truncated)

    def compute_confidence(self, may_abstain: bool, temperature: float) -> float:
        """The probability of the answer that `decode_answer` returns when `threshold` is unset."""
        no_answer_probability, candidates = self._compute_probabilities(may_abstain, temperature)
        return no_answer_probability if self._should_abstain(may_abstain, None) else candidates[0][3]

    def _should_abstain(self, may_abstain: bool, threshold: float | None) -> bool:
        if not self.spans:
            return True
        if threshold is None:
            return may_abstain and self.no_answer_score > 0
        return self.no_answer_score > threshold

    def _compute_probabilities(self, may_abstain: bool, temperature: float) -> tuple[float, list[CandidateFields]]:
        """The probability of no answer, and the candidates with theirs."""
        if not self.spans:
            return 1.0, []
        yes_or_no = sum(self.yes_no_probabilities)
        yes, no, neither = 0.0, 0.0, TOTAL_PROBABILITY
        if yes_or_no:
            weights = [value ** (1 / temperature) for value in (*self.yes_no_probabilities, max(1 - yes_or_no, 0))]
            yes, no, neither = (TOTAL_PROBABILITY * weight / sum(weights) for weight in weights)
        null_margin = 0.0 if may_abstain else -math.inf
        max_margin = max(self.top_margins[0], null_margin)

        def sum_weights(margins: Iterable[float]) -> float:
            return sum([math.exp((margin - max_margin) / temperature) for margin in margins])

        null_weight = math.exp((null_margin - max_margin) / temperature)
        scale = neither / (sum_weights(self.top_margins) + null_weight)
        candidates: list[CandidateFields] = [
            (span.text, span.start, span.end, scale * sum_weights(span.occurrence_margins)) for span in self.spans
        ]
        if yes_or_no > 0.5:
            candidates[:0] = sorted([("yes", None, None, yes), ("no", None, None, no)], key=lambda fields: -fields[3])
        return scale * null_weight, candidates[: len(self.spans)]
