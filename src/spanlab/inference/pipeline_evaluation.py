"""Scoring a reader on multi-hop questions, with the facts from a model, a file or the labels."""

from collections.abc import Sequence
from dataclasses import replace

from spanlab.data.answer_spans import find_answer_span
from spanlab.data.example import Example, is_yes_or_no
from spanlab.data.passages import build_passage, list_gold_indices
from spanlab.errors import require
from spanlab.inference.pipeline import answer_from_facts
from spanlab.tasks.predictions import Sentence, Thresholds
from spanlab.tasks.scoring import EvaluationResult
from spanlab.tasks.span_extraction import SpanExtractionTask
from spanlab.tasks.supporting_facts import (
    index_probabilities,
    label_sentences,
    measure_calibration_error,
    require_multi_hop,
)
from spanlab.tasks.task import Scorer

NO_PREDICTED_FACTS_WARNING = "questions with no predicted fact in their paragraphs, which were read whole"

PredictedFacts = Sequence[tuple[Sentence, ...]]  # of each example
FactSource = Scorer | PredictedFacts | str  # a string is "gold" for the labelled facts, or "all" for every sentence


def evaluate_pipeline(
    examples: Sequence[Example], facts: FactSource, task: SpanExtractionTask, scorer: Scorer, thresholds: Thresholds
) -> EvaluationResult:
    require_multi_hop(examples, "the data")
    if callable(facts):
        scores = facts(examples)
        answers = answer_from_facts(examples, index_probabilities(examples, scores), task, scorer, thresholds)
        result = task.score_answers(examples, answers, thresholds)
        if (error := measure_calibration_error(examples, scores)) is not None:
            result.diagnostics["fact_calibration_error"] = error
    elif not isinstance(facts, str):
        result = _evaluate_with_predicted_facts(examples, facts, task, scorer, thresholds)
    elif facts == "gold":
        require(any(example.facts for example in examples), "facts=gold needs data with supporting facts")
        scores = [label_sentences([example]).astype(float).tolist() for example in examples]
        answers = answer_from_facts(examples, index_probabilities(examples, scores), task, scorer, thresholds)
        result = task.score_answers(examples, answers, thresholds)
    else:
        answers = task.answer_from_passages(examples, list(map(build_passage, examples)), scorer, thresholds)
        result = task.score_answers(examples, answers, thresholds)
    is_answer_in_passage = [
        find_answer_span(record.example.answers[0], record.answer.passage or "") is not None
        for record in result.records
        if record.answer and record.example.answers and not is_yes_or_no(record.example.answers[0])
    ]
    if is_answer_in_passage:
        result.diagnostics["answer_survival"] = sum(is_answer_in_passage) / len(is_answer_in_passage)
    result.diagnostics["gold_facts"] = facts == "gold"
    return result


def _evaluate_with_predicted_facts(
    examples: Sequence[Example], facts: PredictedFacts, task: SpanExtractionTask, scorer: Scorer, thresholds: Thresholds
) -> EvaluationResult:
    """The facts are scored as they are, including any that name no sentence of the question."""
    passages, unselected_ids = [], []
    for example, sentences in zip(examples, facts, strict=True):
        pairs = tuple((sentence.title, sentence.index) for sentence in sentences)
        passage = build_passage(example, list_gold_indices(replace(example, facts=pairs)))
        if not passage.context:
            passage = build_passage(example)
            unselected_ids.append(example.id)
        passages.append(passage)
    answers = task.answer_from_passages(examples, passages, scorer, thresholds)
    answers = [replace(answer, facts=sentences) for answer, sentences in zip(answers, facts, strict=True)]
    result = task.score_answers(examples, answers, thresholds)
    if unselected_ids:
        result.warnings[NO_PREDICTED_FACTS_WARNING] = unselected_ids
    return result
