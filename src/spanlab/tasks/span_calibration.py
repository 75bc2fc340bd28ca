"""Fitting a span model's temperature and no-answer threshold on dev questions."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from spanlab.data.example import Example
from spanlab.errors import require
from spanlab.io.hashing import hash_values
from spanlab.tasks.predictions import FITTED, Thresholds
from spanlab.tasks.scoring import EvaluationResult
from spanlab.tasks.span_scores import SpanScores
from spanlab.tasks.task import DecodingConfig
from spanlab.tasks.threshold_search import MIN_CALIBRATION_QUESTIONS, compute_threshold_curve, find_best_point

TEMPERATURES = np.geomspace(0.5, 8, 33).tolist()


def fit_decoding_config(
    initial: DecodingConfig, result: EvaluationResult, scores: Sequence[SpanScores], may_abstain: bool
) -> DecodingConfig:
    """`result` has the answers that `scores` give at the default threshold."""
    indices = [index for index, record in enumerate(result.records) if record.scores]
    if len(indices) < MIN_CALIBRATION_QUESTIONS:
        return initial
    records = [result.records[index] for index in indices]
    is_correct = [bool(record.scores[result.suite.exact_match_key]) for record in records]
    fitted = replace(
        initial, temperature=fit_temperature([scores[index] for index in indices], is_correct, may_abstain)
    )
    if "NoAns_f1" in result.metrics:
        fitted.no_answer = find_best_point(compute_threshold_curve(records)).threshold
    fitted.fitted_on = sorted({_hash_calibration_question(record.example) for record in records})
    return fitted


def fit_temperature(scores: Sequence[SpanScores], is_correct: Sequence[bool], may_abstain: bool) -> float:
    """The temperature under which an answer's probability best predicts an exact match."""

    def compute_log_loss(temperature: float) -> float:
        confidence = np.array([item.compute_confidence(may_abstain, temperature) for item in scores])
        return -np.log(np.where(is_correct, confidence, 1 - confidence).clip(1e-9)).mean()

    coarse_index = min(range(0, len(TEMPERATURES), 4), key=lambda index: compute_log_loss(TEMPERATURES[index]))
    return min(TEMPERATURES[max(coarse_index - 3, 0) : coarse_index + 4], key=compute_log_loss)


def resolve_no_answer_threshold(thresholds: Thresholds, decoding_config: DecodingConfig) -> float | None:
    if thresholds.no_answer != FITTED:
        return thresholds.no_answer
    require(
        decoding_config.no_answer is not None,
        "thresholds.no_answer=fitted needs a model with a fitted threshold: a finished run, or the output of "
        f"spanlab calibrate, with at least {MIN_CALIBRATION_QUESTIONS} questions that include unanswerable ones",
    )
    return decoding_config.no_answer


def count_calibration_questions(examples: Sequence[Example], decoding_config: DecodingConfig) -> int:
    """The number of labelled `examples` that the temperature and the threshold were fitted on."""
    if not (hashes := set(decoding_config.fitted_on)):
        return 0
    return sum(example.answers is not None and _hash_calibration_question(example) in hashes for example in examples)


def _hash_calibration_question(example: Example) -> str:
    return hash_values(example.question.strip(), example.context)[:10]
