"""One question with its prediction and scores: a line of details.jsonl."""

import math
from dataclasses import dataclass, field
from typing import Any, NotRequired, TypedDict

from spanlab.data.example import Example, Fact
from spanlab.metrics import squad
from spanlab.metrics.characters import CHARACTER_F1_KEY, compute_character_f1
from spanlab.tasks.predictions import Answer, Candidate, Sentence

CANDIDATE_FIELDS = ("text", "start", "end", "probability")
ANSWER_FIELDS = (*CANDIDATE_FIELDS, "no_answer_score")


class SerializedCandidate(TypedDict):
    text: str
    start: int | None
    end: int | None
    probability: float | None


class SerializedRecord(TypedDict):
    """The keys that both suites have. Those from "text" on are absent if the question has no prediction."""

    id: str
    question: str
    gold: list[str] | None
    scores: NotRequired[dict[str, float]]
    context: NotRequired[str]
    text: NotRequired[str]
    start: NotRequired[int | None]
    end: NotRequired[int | None]
    probability: NotRequired[float | None]
    no_answer_score: NotRequired[float | None]
    best_candidate: NotRequired[SerializedCandidate | None]
    facts: NotRequired[list[Fact]]


class SerializedSquadRecord(SerializedRecord):
    title: str
    gold_span: tuple[int, int] | None
    context_id: NotRequired[str]  # in place of "context"


class SerializedHotpotRecord(SerializedRecord):
    paragraphs: list[tuple[str, list[str]]]
    gold_facts: list[Fact] | None
    type: NotRequired[str]
    level: NotRequired[str]


@dataclass
class PredictionRecord:
    example: Example
    answer: Answer | None  # None if a predictions file omits the question
    scores: dict[str, float] = field(default_factory=dict)  # from 0 to 1; empty if the question has no label

    @property
    def text(self) -> str | None:
        return self.answer.text if self.answer else None

    @property
    def unthresholded_text(self) -> str | None:
        """The best answer, even if the model abstained."""
        return self.answer.n_best[0].text if self.answer and self.answer.n_best else self.text

    @property
    def probability(self) -> float | None:
        return self.answer.probability if self.answer else None

    @property
    def no_answer_score(self) -> float | None:
        return self.answer.no_answer_score if self.answer else None

    @property
    def exported_no_answer_score(self) -> float | None:
        """The no-answer score in the units of no_answer_scores.json and of `best_f1_thresh`.

        A model's log-odds become a probability, so that the official script's threshold of 1 changes no prediction.
        Scores read from a file keep their own units.
        """
        if self.probability is None or self.no_answer_score is None:
            return self.no_answer_score
        return 1 / (1 + math.exp(min(-self.no_answer_score, 700)))

    @property
    def facts(self) -> list[Fact] | None:
        """The predicted supporting facts, or None if the system predicts none."""
        if self.answer is None or self.answer.facts is None:
            return None
        return [(sentence.title, sentence.index) for sentence in self.answer.facts]

    def compute_f1_by_decision(self) -> tuple[float, float]:
        """The F1 if the model answers, and if it abstains. It is the character F1 if the record has that score."""
        golds = self.example.answers or ()
        if CHARACTER_F1_KEY in self.scores:
            return compute_character_f1(self.unthresholded_text, golds), compute_character_f1("", golds)
        return squad.score_answer(self.unthresholded_text, golds).f1, squad.score_answer("", golds).f1


def serialize_question(example: Example) -> dict[str, Any]:
    """The keys of details.jsonl that both suites have. The suite adds the passage and the scores."""
    return {"id": example.id, "question": example.question, "gold": example.answers}


def parse_question(values: dict[str, Any], **passage_fields: Any) -> Example:
    answers = None if values["gold"] is None else tuple(values["gold"])
    return Example(values["id"], values["question"], answers=answers, **passage_fields)


def serialize_answer(record: PredictionRecord) -> dict[str, Any]:
    if (answer := record.answer) is None:
        return {}
    values = {name: getattr(answer, name) for name in ANSWER_FIELDS}
    values["best_candidate"] = vars(answer.n_best[0]) if answer.n_best else None
    if answer.passage is not None:
        values["context"] = answer.passage
    if answer.facts is not None:
        values["facts"] = record.facts
    return values


def parse_answer(values: dict[str, Any], passage: str | None = None) -> Answer | None:
    if values.keys().isdisjoint(ANSWER_FIELDS):
        return None
    best = values["best_candidate"]
    return Answer(
        **{name: values[name] for name in ANSWER_FIELDS},
        n_best=(Candidate(**{name: best[name] for name in CANDIDATE_FIELDS}),) if best else (),
        facts=tuple(Sentence(*fact) for fact in values["facts"]) if "facts" in values else None,
        passage=passage,
    )
