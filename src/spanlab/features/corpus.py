"""Tokenized questions and passages, with the token positions of each answer."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from spanlab.data.example import Example, normalize_yes_no
from spanlab.features.cache import Arrays, decode_json_array, encode_json_array
from spanlab.features.tokens import Tokenizer, Tokens


class AnswerType(IntEnum):
    """The type of a question's label. The first four are the classes of an answer-type head."""

    SPAN = 0
    YES = 1
    NO = 2
    NO_ANSWER = 3
    NOT_FOUND = 4
    UNLABELLED = 5


@dataclass
class Corpus:
    """Positions index the flat arrays of `tokens`. Questions about one passage share its tokens."""

    tokens: Tokens
    ids: list[str]
    passages: np.ndarray  # [examples, 2] first position and length
    questions: np.ndarray  # [examples, 2] the same
    answer_types: np.ndarray  # [examples]
    answers: np.ndarray  # [gold spans, 2] first and last position
    answer_bounds: np.ndarray  # [examples + 1] each example's first row of `answers`
    segments: np.ndarray  # [positions] an answer lies within one segment; 0 on zero-width tokens

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Corpus:
        tokens, ids = Tokens.pop_from_arrays(arrays), decode_json_array(arrays.pop("ids_json"))
        return cls(tokens, ids, **arrays)


def build_corpus_arrays(examples: Sequence[Example], tokenize: Tokenizer, strips_questions: bool = True) -> Arrays:
    texts: dict[tuple[str, tuple[int, ...]], int] = {}
    passages = np.array(
        [texts.setdefault((example.context, example.boundaries), len(texts)) for example in examples], np.int64
    )
    question_texts = [example.question.strip() if strips_questions else example.question for example in examples]
    questions = np.array([texts.setdefault((text, ()), len(texts)) for text in question_texts], np.int64)
    tokens = tokenize([text for text, _ in texts])
    bounds, (starts, ends) = tokens.bounds, tokens.offsets.T

    segments = np.ones(len(starts), np.int16)
    for (_, boundaries), text_index in texts.items():
        if boundaries:
            positions = slice(bounds[text_index], bounds[text_index + 1])
            segments[positions] += np.searchsorted(boundaries, starts[positions], "right").astype(np.int16)
    segments[starts == ends] = 0

    answer_types = np.array([_get_answer_type(example) for example in examples], np.int8)
    answers: list[tuple[int, int]] = []
    answer_bounds = [0]
    for index, (example, text_index) in enumerate(zip(examples, passages.tolist(), strict=True)):
        positions = slice(bounds[text_index], bounds[text_index + 1])
        for span in example.spans:
            answer_tokens = np.flatnonzero((ends[positions] > span.start) & (starts[positions] < span.end))
            if len(answer_tokens):
                answers.append((positions.start + answer_tokens[0], positions.start + answer_tokens[-1]))
        if example.spans and len(answers) == answer_bounds[-1]:
            answer_types[index] = AnswerType.NOT_FOUND
        answer_bounds.append(len(answers))

    extents = np.stack([bounds[:-1], np.diff(bounds)], axis=1)
    return tokens.to_arrays() | {
        "ids_json": encode_json_array([example.id for example in examples]),
        "passages": extents[passages],
        "questions": extents[questions],
        "answer_types": answer_types,
        "answers": np.array(answers, np.int64).reshape(-1, 2),
        "answer_bounds": np.array(answer_bounds),
        "segments": segments,
    }


def _get_answer_type(example: Example) -> AnswerType:
    if example.answers is None:
        return AnswerType.UNLABELLED
    if not example.answers:
        return AnswerType.NO_ANSWER
    if example.span:
        return AnswerType.SPAN
    return {"yes": AnswerType.YES, "no": AnswerType.NO, None: AnswerType.NOT_FOUND}[
        normalize_yes_no(example.answers[0])
    ]
