"""Scoring answers against their labels, and describing the result."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Required, TypedDict

from spanlab.data.example import DataWarnings, Example
from spanlab.metrics.characters import CHARACTER_F1_KEY, compute_character_f1, needs_character_f1
from spanlab.tasks.predictions import Answer
from spanlab.tasks.records import PredictionRecord
from spanlab.tasks.suites import Metrics, MetricSuite, identify_suite, select_suite

TRUNCATED_QUESTION_WARNING = "questions cut to model.max_question tokens"
MISSING_PREDICTION_WARNING = "questions without a prediction, scored as wrong"
COUNTED_CAVEATS = {  # by key in `Diagnostics`
    "fitted_on": "with a threshold fitted on {:,} of them",
    "trained_on": "with the model trained on {:,} of them",
    "facts_trained_on": "with the facts model trained on {:,} of them",
}


class Diagnostics(TypedDict, total=False):
    """The "diagnostics" object of metrics.json."""

    questions: Required[int]  # the number that were scored
    abstained: float  # the fraction with an empty answer
    gold_facts: bool  # whether the reader's passages were selected with the gold facts
    answer_survival: float  # the fraction of span answers that occur in the reader's passage
    fact_calibration_error: float  # the expected calibration error of the sentences' probabilities
    fitted_threshold: float | None
    # The numbers of scored questions that were used to fit each part of the system:
    fitted_on: int  # the threshold
    temperature_fitted_on: int
    trained_on: int
    facts_trained_on: int


@dataclass
class EvaluationResult:
    suite: MetricSuite
    records: list[PredictionRecord]
    metrics: Metrics  # empty if no question has a label
    diagnostics: Diagnostics
    warnings: DataWarnings


def score_answers(
    examples: Sequence[Example], answers: Sequence[Answer | None], with_answers: bool = True
) -> EvaluationResult:
    """An unlabelled question gets a record and no scores. `with_answers` is false for a facts model alone."""
    suite = select_suite(examples[0])
    records = [PredictionRecord(example, answer) for example, answer in zip(examples, answers, strict=True)]
    metrics = suite.score_records(records, with_answers)
    answer_records = [record for record in records if "f1" in record.scores]
    if needs_character_f1([record.example.answers[0] for record in answer_records if record.example.answers]):
        scores = [compute_character_f1(record.text, record.example.answers or ()) for record in answer_records]
        for record, score in zip(answer_records, scores, strict=True):
            record.scores[CHARACTER_F1_KEY] = score
        metrics[CHARACTER_F1_KEY] = suite.scale * sum(scores) / len(scores)
    diagnostics: Diagnostics = {"questions": sum(bool(record.scores) for record in records)}
    if suite.has_no_answer_label:
        diagnostics["abstained"] = sum(record.text == "" for record in records) / len(records)
    warnings: DataWarnings = {}
    if missing_ids := [record.example.id for record in records if record.answer is None]:
        warnings[MISSING_PREDICTION_WARNING] = missing_ids
    if truncated_ids := [record.example.id for record in records if record.answer and record.answer.question_cut]:
        warnings[TRUNCATED_QUESTION_WARNING] = truncated_ids
    return EvaluationResult(suite, records, metrics, diagnostics, warnings)


def describe_caveats(diagnostics: Diagnostics) -> list[str]:
    """What makes a score optimistic, as phrases that follow "on N questions"."""
    caveats = ["using gold facts"] if diagnostics.get("gold_facts") else []
    for key, template in COUNTED_CAVEATS.items():
        if key in diagnostics:
            caveats.append(template.format(diagnostics.get(key)))
    return caveats


def format_metrics_summary(metrics: Metrics, diagnostics: Diagnostics, data_name: str) -> str:
    """The scores in one line, in percent."""
    if not metrics:
        return f"no score: no question in {data_name} has a label"
    suite = identify_suite(metrics)
    parts = suite.format_metrics(metrics)
    if CHARACTER_F1_KEY in metrics:
        parts.append(f"character F1 {100 / suite.scale * metrics[CHARACTER_F1_KEY]:.2f}")
    if "abstained" in diagnostics:
        parts.append(f"abstained {diagnostics['abstained']:.0%}")
    scope = ", ".join([f"{diagnostics['questions']:,} questions", *describe_caveats(diagnostics)])
    return f"{', '.join(parts)} on {scope} ({data_name})"
