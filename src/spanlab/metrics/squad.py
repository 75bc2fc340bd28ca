"""SQuAD 2.0's official metrics, in percent. An unanswerable question has no gold answers."""

from collections.abc import Sequence
from typing import NamedTuple

from spanlab.metrics.text import compute_word_overlap, normalize_answer


class Score(NamedTuple):
    exact: float
    f1: float


def score_answer(predicted: str | None, golds: Sequence[str]) -> Score:
    """The scores of one question, from 0 to 1. A missing prediction (None) scores 0."""
    if predicted is None:
        return Score(0.0, 0.0)
    normalized = normalize_answer(predicted)
    if not golds:
        return Score(0.0, 0.0) if normalized else Score(1.0, 1.0)
    targets = {normalize_answer(gold) for gold in golds} - {""} or {""}
    if normalized in targets:
        return Score(1.0, 1.0)
    if not normalized:
        return Score(0.0, 0.0)
    return Score(0.0, max(compute_word_overlap(normalized, target).f1 for target in targets))


def aggregate_scores(scores: Sequence[Score], answerable: Sequence[bool]) -> dict[str, float]:
    groups = {
        "": scores,
        "HasAns_": [item for item, is_answerable in zip(scores, answerable, strict=True) if is_answerable],
        "NoAns_": [item for item, is_answerable in zip(scores, answerable, strict=True) if not is_answerable],
    }
    metrics: dict[str, float] = {}
    for prefix, group in groups.items():
        if group:
            metrics[f"{prefix}exact"] = 100 * sum(item.exact for item in group) / len(group)
            metrics[f"{prefix}f1"] = 100 * sum(item.f1 for item in group) / len(group)
            metrics[f"{prefix}total"] = len(group)
    return metrics


def find_best_thresholds(
    predicted: Sequence[str | None], golds: Sequence[Sequence[str]], no_answer_scores: Sequence[float]
) -> dict[str, float]:
    """The no-answer thresholds that maximize each metric on these questions, and the resulting upper bounds."""
    order = sorted(range(len(golds)), key=no_answer_scores.__getitem__)
    scores = [score_answer(text, gold) for text, gold in zip(predicted, golds, strict=True)]
    metrics = {}
    for field_index, name in enumerate(Score._fields):
        best_total = total = float(
            sum(not gold and text is not None for text, gold in zip(predicted, golds, strict=True))
        )
        threshold = 0.0
        for index in order:
            total += scores[index][field_index] if golds[index] else -bool(predicted[index])
            if total > best_total:
                best_total, threshold = total, no_answer_scores[index]
        metrics[f"best_{name}"] = 100 * best_total / len(golds)
        metrics[f"best_{name}_thresh"] = threshold
    return metrics
