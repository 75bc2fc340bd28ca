"""The two metric suites: how SQuAD and HotpotQA score predictions, and their file formats."""

from collections.abc import Mapping, Sequence
from operator import itemgetter
from typing import Any, Protocol

from spanlab.data.example import TAG_NAMES, Example, Paragraph, Span
from spanlab.data.fields import is_blank, parse_label, parse_object
from spanlab.data.hotpot import parse_facts
from spanlab.data.labels import is_no_answer_sentinel
from spanlab.metrics import hotpot, squad
from spanlab.metrics.characters import CHARACTER_F1_KEY
from spanlab.tasks.predictions import Answer, Sentence
from spanlab.tasks.records import (
    PredictionRecord,
    SerializedHotpotRecord,
    SerializedSquadRecord,
    parse_answer,
    parse_question,
    serialize_answer,
    serialize_question,
)

Metrics = dict[str, float]  # the official script's keys, on its scale

# The main metrics that are the mean of each question's score of the same name.
PER_QUESTION_METRICS = ("f1", CHARACTER_F1_KEY, "exact", "em", "sp_f1", "sp_em", "joint_f1", "joint_em")


class MetricSuite(Protocol):
    scale: int  # the value of a perfect score in `Metrics`
    exact_match_key: str
    has_no_answer_label: bool  # whether "no answer" can be correct
    has_yes_no_label: bool
    tag_values: Mapping[str, tuple[str, ...]]  # the standard values of each of its questions' tags
    record_schema: type  # of the output of `serialize_record`

    def score_records(self, records: Sequence[PredictionRecord], with_answers: bool) -> Metrics:
        """Set each labelled record's `scores`, and return the aggregate."""

    def format_metrics(self, metrics: Metrics) -> list[str]:
        """The main metrics, in percent."""

    def format_predictions(self, records: Sequence[PredictionRecord]) -> dict[str, Any]:
        """The content of predictions.json."""

    def parse_prediction(self, predictions: dict[str, Any], question_id: str) -> Answer | None:
        """The inverse of `format_predictions`, for one question."""

    def serialize_record(self, record: PredictionRecord) -> dict[str, Any]:
        """A line of details.jsonl."""

    def parse_record(self, values: dict[str, Any]) -> PredictionRecord:
        """The inverse of `serialize_record`."""

    def get_cluster_key(self, example: Example) -> str:
        """Equal for questions whose errors are correlated, because they share a passage."""


class SquadSuite:
    scale = 100
    exact_match_key = "exact"
    has_no_answer_label = True
    has_yes_no_label = False
    tag_values: Mapping[str, tuple[str, ...]] = {}
    record_schema: type = SerializedSquadRecord

    def score_records(self, records: Sequence[PredictionRecord], with_answers: bool) -> Metrics:
        labelled = [record for record in records if record.example.answers is not None]
        golds = [record.example.answers or () for record in labelled]
        scores = [squad.score_answer(record.text, gold) for record, gold in zip(labelled, golds, strict=True)]
        for record, score in zip(labelled, scores, strict=True):
            record.scores = {"exact": score.exact, "f1": score.f1}
        metrics = squad.aggregate_scores(scores, [bool(gold) for gold in golds])
        no_answer_scores = [record.exported_no_answer_score for record in labelled]
        if any(value is not None for value in no_answer_scores):
            texts = [record.unthresholded_text for record in labelled]
            metrics |= squad.find_best_thresholds(texts, golds, [value or 0.0 for value in no_answer_scores])
        return metrics

    def format_metrics(self, metrics: Metrics) -> list[str]:
        return [f"F1 {metrics['f1']:.2f}", f"EM {metrics['exact']:.2f}"]

    def format_predictions(self, records: Sequence[PredictionRecord]) -> dict[str, Any]:
        return {record.example.id: record.text for record in records if record.answer}

    def parse_prediction(self, predictions: dict[str, Any], question_id: str) -> Answer | None:
        if question_id not in predictions:
            return None
        value = predictions[question_id]
        if is_blank(value) or is_no_answer_sentinel(str(value)):
            return Answer("")
        if isinstance(value, bool):
            return Answer("yes" if value else "no")
        if isinstance(value, float) and value.is_integer():  # pandas converts a column of integers that has a NaN
            value = int(value)
        return Answer(parse_label(value, f"the prediction for {question_id!r}"))

    def serialize_record(self, record: PredictionRecord) -> dict[str, Any]:
        example = record.example
        passage = {"title": example.title, "context": example.context, "gold_span": example.span}
        scores = {"scores": record.scores} if record.scores else {}
        return serialize_question(example) | passage | serialize_answer(record) | scores

    def parse_record(self, values: dict[str, Any]) -> PredictionRecord:
        spans = (Span(*values["gold_span"]),) if values["gold_span"] else ()
        example = parse_question(values, title=values["title"], context=values["context"], spans=spans)
        return PredictionRecord(example, parse_answer(values), values.get("scores", {}))

    def get_cluster_key(self, example: Example) -> str:
        return example.context


class HotpotSuite:
    scale = 1
    exact_match_key = "em"
    has_no_answer_label = False
    has_yes_no_label = True
    tag_values: Mapping[str, tuple[str, ...]] = {"type": ("bridge", "comparison"), "level": ("easy", "medium", "hard")}
    record_schema: type = SerializedHotpotRecord

    def score_records(self, records: Sequence[PredictionRecord], with_answers: bool) -> Metrics:
        with_facts = any(record.facts is not None for record in records)
        for record in records:
            if with_answers and record.example.answers:
                alias_scores = [hotpot.score_answer(record.text, gold) for gold in record.example.answers]
                record.scores |= max(alias_scores, key=itemgetter("em", "f1"))
            if with_facts and record.example.facts is not None:
                record.scores |= hotpot.score_facts(record.facts or (), record.example.facts)
            if "em" in record.scores and "sp_em" in record.scores:
                record.scores |= hotpot.score_joint(record.scores)
        return hotpot.aggregate_scores([record.scores for record in records])

    def format_metrics(self, metrics: Metrics) -> list[str]:
        labels = {"f1": "answer F1", "sp_f1": "fact F1", "joint_f1": "joint F1"}
        return [f"{label} {100 * metrics[key]:.2f}" for key, label in labels.items() if key in metrics]

    def format_predictions(self, records: Sequence[PredictionRecord]) -> dict[str, Any]:
        facts = {record.example.id: record.facts or [] for record in records if record.answer}
        return {"answer": SQUAD_SUITE.format_predictions(records), "sp": facts}

    def parse_prediction(self, predictions: dict[str, Any], question_id: str) -> Answer | None:
        answers = predictions.get("answer", {} if "sp" in predictions else None)
        answer = SQUAD_SUITE.parse_prediction(parse_object(answers, "'answer'"), question_id)
        if "sp" not in predictions:
            return answer
        pairs = parse_object(predictions["sp"], "'sp'").get(question_id)
        if answer is None and pairs is None:
            return None
        facts = tuple(Sentence(*fact) for fact in parse_facts(pairs or [], f"'sp' for {question_id!r}"))
        return Answer(answer.text if answer else "", facts=facts)

    def serialize_record(self, record: PredictionRecord) -> dict[str, Any]:
        example = record.example
        passage = {"paragraphs": example.paragraphs, "gold_facts": example.facts, **dict(example.tags)}
        return serialize_question(example) | passage | serialize_answer(record) | {"scores": record.scores}

    def parse_record(self, values: dict[str, Any]) -> PredictionRecord:
        example = parse_question(
            values,
            paragraphs=tuple(Paragraph(title, tuple(sentences)) for title, sentences in values["paragraphs"]),
            facts=None if values["gold_facts"] is None else tuple(map(tuple, values["gold_facts"])),
            tags=tuple((name, values[name]) for name in TAG_NAMES if name in values),
        )
        return PredictionRecord(example, parse_answer(values, passage=values.get("context")), values["scores"])

    def get_cluster_key(self, example: Example) -> str:
        return example.id


SQUAD_SUITE, HOTPOT_SUITE = SquadSuite(), HotpotSuite()


def select_suite(example: Example) -> MetricSuite:
    return HOTPOT_SUITE if example.is_multi_hop else SQUAD_SUITE


def identify_suite(metrics: Mapping[str, Any]) -> MetricSuite:
    """The suite that produced a non-empty metrics.json."""
    return SQUAD_SUITE if SQUAD_SUITE.exact_match_key in metrics else HOTPOT_SUITE
