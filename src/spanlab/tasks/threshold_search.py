"""F1 as a function of the no-answer threshold."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

from spanlab.tasks.records import PredictionRecord
from spanlab.tasks.span_scores import NO_SPAN_SCORE

ALWAYS_ABSTAIN_THRESHOLD = -NO_SPAN_SCORE
MIN_CALIBRATION_QUESTIONS = 50  # for fitting a threshold or a temperature


class ThresholdPoint(NamedTuple):
    threshold: float  # in the units of the records' no-answer scores
    f1: float  # in percent


def compute_threshold_curve(records: Sequence[PredictionRecord]) -> list[ThresholdPoint]:
    """For labelled single-passage `records`: always abstaining, and then each distinct no-answer score, ascending."""
    gains: dict[float, float] = defaultdict(float)  # F1 gained by answering the questions that have each score
    abstaining_total = 0.0
    for record in records:
        answering_f1, abstaining_f1 = record.compute_f1_by_decision()
        if record.answer:
            gains[record.no_answer_score or 0.0] += answering_f1 - abstaining_f1
            abstaining_total += abstaining_f1
    thresholds = sorted(gains)
    total_gains = accumulate((gains[threshold] for threshold in thresholds), initial=0.0)
    return [
        ThresholdPoint(threshold, 100 * (abstaining_total + gain) / len(records))
        for threshold, gain in zip([ALWAYS_ABSTAIN_THRESHOLD, *thresholds], total_gains, strict=True)
    ]


def find_best_point(curve: Sequence[ThresholdPoint]) -> ThresholdPoint:
    """Of those that tie, the lowest threshold."""
    return max(curve, key=lambda point: point.f1)
