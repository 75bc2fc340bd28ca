"""Joining selected sentences of a multi-hop question into one passage for a reader."""

import random
from collections.abc import Collection, Sequence
from dataclasses import replace

from spanlab.data.answer_spans import find_answer_span
from spanlab.data.example import Example, Span, is_yes_or_no

SentenceIndex = tuple[int, int]  # a paragraph's index in the example, and a sentence's in that paragraph


def list_sentence_indices(example: Example) -> list[SentenceIndex]:
    """Every sentence, blank ones included, in document order."""
    return [
        (paragraph_index, sentence_index)
        for paragraph_index, paragraph in enumerate(example.paragraphs or ())
        for sentence_index in range(len(paragraph.sentences))
    ]


def list_gold_indices(example: Example) -> list[SentenceIndex]:
    paragraphs, facts = example.paragraphs or (), example.facts or ()
    return [index for index in list_sentence_indices(example) if (paragraphs[index[0]].title, index[1]) in facts]


def select_likely_sentences(
    example: Example, probabilities: Sequence[float], min_probability: float, max_count: int | None
) -> list[SentenceIndex]:
    """Up to `max_count` sentences above `min_probability`, best first. `probabilities` are in document order."""
    ranked = sorted(zip(probabilities, list_sentence_indices(example), strict=True), key=lambda pair: -pair[0])
    return [index for probability, index in ranked[:max_count] if probability > min_probability]


def build_passage(example: Example, indices: Collection[SentenceIndex] | None = None) -> Example:
    """The passage of `join_sentences`. A single-passage example is returned unchanged."""
    return example if example.paragraphs is None else join_sentences(example, indices)[0]


def join_sentences(
    example: Example, indices: Collection[SentenceIndex] | None
) -> tuple[Example, dict[SentenceIndex, Span]]:
    """Join the sentences at `indices`, or all, in document order under their titles. Also returns their offsets.

    The span label is an occurrence of the answer in a supporting sentence, or else in such a sentence's title.
    """
    paragraphs, gold_indices = example.paragraphs or (), set(list_gold_indices(example))
    context, previous_paragraph_index = "", -1
    boundaries: list[int] = []
    sentence_spans: dict[SentenceIndex, Span] = {}
    title_spans: dict[SentenceIndex, Span] = {}
    for index in sorted(list_sentence_indices(example) if indices is None else indices):
        paragraph_index, sentence_index = index
        title, sentences = paragraphs[paragraph_index]
        sentence = sentences[sentence_index].strip()
        if not sentence:
            continue
        if paragraph_index != previous_paragraph_index:
            context += "\n" if context else ""
            boundaries += [len(context), len(context) + len(title)]
            context += f"{title}:"
            boundaries.append(len(context))
            previous_paragraph_index = paragraph_index
        context += f" {sentence}"
        sentence_spans[index] = Span(len(context) - len(sentence), len(context))
        title_spans[index] = Span(boundaries[-3], boundaries[-2])
    label_indices = [index for index in sentence_spans if index in gold_indices or example.facts is None]
    regions = [spans[index] for spans in (sentence_spans, title_spans) for index in label_indices]
    span = _find_label_span(example.answers[0], context, regions) if example.answers else None
    passage = replace(
        example, context=context, spans=(span,) if span else (), paragraphs=None, boundaries=tuple(boundaries)
    )
    return passage, sentence_spans


def sample_training_passage(example: Example) -> Example:
    """The supporting sentences and up to five distractors, which approximates a facts model's selection.

    The sample is seeded by the question. A distractor has more weight if it shares words with the question, or is in
    a paragraph with a supporting sentence.
    """
    if example.paragraphs is None or example.facts is None:
        return build_passage(example)
    paragraphs, generator = example.paragraphs, random.Random(f"{example.question} 0")
    gold_indices, question_words = list_gold_indices(example), set(example.question.lower().split())
    gold_paragraph_indices = {paragraph_index for paragraph_index, _ in gold_indices}

    def compute_sampling_key(index: SentenceIndex) -> float:
        """Sorting by this key samples without replacement, in proportion to the squared weight."""
        paragraph_index, sentence_index = index
        title, sentences = paragraphs[paragraph_index]
        shared_words = question_words.intersection(f"{title} {sentences[sentence_index]}".lower().split())
        weight = 1 + sum(len(word) > 3 for word in shared_words)
        if paragraph_index in gold_paragraph_indices:
            weight += 3
        if sentence_index == 0:
            weight += 1
        return generator.random() ** (1 / weight**2)

    distractors = [index for index in list_sentence_indices(example) if index not in gold_indices]
    distractors.sort(key=compute_sampling_key, reverse=True)
    return build_passage(example, gold_indices + distractors[: generator.randint(0, 5)])


def _find_label_span(answer: str, context: str, regions: list[Span]) -> Span | None:
    if is_yes_or_no(answer):
        return None
    for start, end in regions:
        if span := find_answer_span(answer, context[start:end]):
            return Span(start + span.start, start + span.end)
    return None
