"""Multi-hop answering in two stages: the facts model scores sentences, and the reader reads the likely ones.

Sentences above `thresholds.score` are the predicted supporting facts. Those above `thresholds.read`, in document order
under their titles, are the reader's passage.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from spanlab.data.example import Example
from spanlab.data.fields import parse_text
from spanlab.data.hotpot import parse_paragraphs
from spanlab.data.limits import require_within_limits
from spanlab.data.passages import SentenceIndex, join_sentences
from spanlab.errors import require
from spanlab.features.words import split_sentences
from spanlab.inference.predictor import Predictor
from spanlab.runtime.process_state import preserve_process_state
from spanlab.tasks.predictions import DEFAULT_READ_THRESHOLD, Answer, Thresholds
from spanlab.tasks.span_extraction import SpanExtractionTask
from spanlab.tasks.span_windows import get_token_limits
from spanlab.tasks.supporting_facts import (
    SentenceProbabilities,
    index_probabilities,
    rank_sentences,
    select_supporting_facts,
)
from spanlab.tasks.task import Scorer

MAX_FILL_SENTENCES = 7  # about the most in a reader's training passage; more lowered the score


@dataclass
class Pipeline:
    reader: Predictor
    facts: Predictor

    def __post_init__(self) -> None:
        require_facts_model(self.facts)

    @preserve_process_state()
    def answer(
        self,
        question: str,
        paragraphs: Mapping[str, Any] | Sequence[Any],
        *,
        n_best: int = 1,
        no_answer: float | str | None = None,
        disjoint: bool = False,
    ) -> Answer:
        """`paragraphs` maps or pairs each title with its list of sentences, or with its text.

        `Answer.facts` are the supporting sentences, and the offsets index `Answer.passage`.
        """
        pairs = list(paragraphs.items()) if isinstance(paragraphs, Mapping) else paragraphs
        parsed_paragraphs = parse_paragraphs(pairs, "paragraphs", split_sentences)
        example = require_within_limits(Example("", parse_text(question, "the question"), paragraphs=parsed_paragraphs))
        return self.answer_examples([example], n_best, no_answer, disjoint)[0]

    def answer_examples(
        self, examples: Sequence[Example], n_best: int, no_answer: float | str | None, disjoint: bool
    ) -> list[Answer]:
        thresholds = Thresholds(no_answer).with_defaults(self.reader.thresholds, self.facts.thresholds)
        probabilities = index_probabilities(examples, self.facts.compute_scores(examples))
        scorer = partial(self.reader.compute_scores, n_best=n_best, disjoint=disjoint)
        return answer_from_facts(examples, probabilities, self.reader.get_span_task(), scorer, thresholds)


def get_facts_precision(reader_precision: str) -> str:
    return "auto" if reader_precision == "int8" else reader_precision


def require_facts_model(predictor: Predictor) -> None:
    require(
        predictor.model.spec.task.label_field == "facts",
        f"facts needs a facts model's run, not a {predictor.model.config.name}'s",
    )


def answer_from_facts(
    examples: Sequence[Example],
    probabilities: Sequence[SentenceProbabilities],
    task: SpanExtractionTask,
    scorer: Scorer,
    thresholds: Thresholds,
) -> list[Answer]:
    joined = [
        join_sentences(example, _select_reader_sentences(example, values, task, thresholds))
        for example, values in zip(examples, probabilities, strict=True)
    ]
    answers = task.answer_from_passages(examples, [passage for passage, _ in joined], scorer, thresholds)
    for position, (example, values, (_, spans)) in enumerate(zip(examples, probabilities, joined, strict=True)):
        start = answers[position].start if thresholds.cite_answer else None
        cited_indices = [index for index, span in spans.items() if start is not None and span.start <= start < span.end]
        facts = select_supporting_facts(example, values, thresholds, cited_indices)
        answers[position] = replace(answers[position], facts=facts)
    return answers


def _select_reader_sentences(
    example: Example, probabilities: SentenceProbabilities, task: SpanExtractionTask, thresholds: Thresholds
) -> list[SentenceIndex]:
    ranked_indices = rank_sentences(probabilities)
    min_probability = DEFAULT_READ_THRESHOLD if thresholds.read is None else thresholds.read
    count = max(sum(probability > min_probability for probability in probabilities.values()), 1)
    if thresholds.fill:
        count = max(count, _count_fitting_sentences(example, ranked_indices[:MAX_FILL_SENTENCES], task))
    return ranked_indices[:count]


def _count_fitting_sentences(example: Example, ranked_indices: list[SentenceIndex], task: SpanExtractionTask) -> int:
    """How many of the best sentences, with their titles, fit in one of the reader's windows."""
    paragraphs, texts, seen_paragraphs = example.paragraphs or (), [example.question], set()
    for paragraph_index, sentence_index in ranked_indices:
        title, sentences = paragraphs[paragraph_index]
        prefix = "" if paragraph_index in seen_paragraphs else f"\n{title}:"
        texts.append(f"{prefix} {sentences[sentence_index].strip()}")
        seen_paragraphs.add(paragraph_index)
    lengths = np.diff(task.featurizer.tokenizer(texts).bounds)
    _, max_context_tokens = get_token_limits(task.config, task.featurizer, lengths[:1])
    return int((lengths[1:].cumsum() <= max_context_tokens).sum())
