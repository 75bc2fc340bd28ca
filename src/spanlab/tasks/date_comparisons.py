"""Questions such as "Who was born first, A or B?", which an encoder answers at chance after a thousand examples.

The years in the two paragraphs select a subject, and spans elsewhere are penalized. The network still picks the span.
"""

import re
from collections.abc import Sequence

import numpy as np
import torch

from spanlab.data.example import Example
from spanlab.features.corpus import Corpus
from spanlab.features.windows import Windows
from spanlab.models.layers import SpanLogits
from spanlab.tasks.comparison_subjects import MIN_QUESTION_COUNT, Subject, find_subjects

EARLIER_WORDS = re.compile(r"\b(?:first|earlie(?:r|st)|olde(?:r|st))\b")
LATER_WORDS = re.compile(r"\b(?:last|late(?:r|st)|younge(?:r|st)|newe(?:r|st)|recent(?:ly)?)\b")
ALTERNATIVE_WORDS = re.compile(r"\b(?:or|between|of)\b", re.IGNORECASE)
DEATH_WORDS = re.compile(r"\b(?:died?|death|passed)\b")
YEAR = re.compile(r"\b(?:1\d|20)\d\d\b")
MIN_ACCURACY = 0.8  # on the training questions
PENALTY = 8.0


def select_subject_by_date(passage: Example) -> Subject | None:
    """For "Who was born first, A or B?", by the first year in each paragraph. None for any other question."""
    question, subjects = passage.question, find_subjects(passage)
    asks_for_earlier = bool(EARLIER_WORDS.search(question))
    if not subjects or asks_for_earlier == bool(LATER_WORDS.search(question)) or not ALTERNATIVE_WORDS.search(question):
        return None
    position = 1 if DEATH_WORDS.search(question) else 0
    years = [YEAR.findall(subject.text.partition(": ")[2])[position : position + 1] for subject in subjects]
    if not all(years) or years[0] == years[1]:
        return None
    return subjects[0] if (years[0] < years[1]) == asks_for_earlier else subjects[1]


def should_compare_dates(passages: Sequence[Example]) -> bool:
    """Whether `select_subject_by_date` applies to enough of these labelled passages, and is mostly right."""
    is_correct = [
        subject.start <= passage.span.start < subject.end
        for passage in passages
        if passage.span and (subject := select_subject_by_date(passage))
    ]
    return len(is_correct) >= MIN_QUESTION_COUNT and sum(is_correct) >= MIN_ACCURACY * len(is_correct)


def penalize_other_subjects(
    logits: SpanLogits, windows: Windows, corpus: Corpus, subjects: Sequence[Subject | None]
) -> SpanLogits:
    """`subjects` has the output of `select_subject_by_date` for each example."""
    penalties = np.zeros(logits.start.shape, np.float32)
    for row, example_index in enumerate(windows.example_index):
        if subject := subjects[example_index]:
            offsets = corpus.tokens.offsets[windows.start[row] : windows.start[row] + windows.length[row], 0]
            penalties[row, 1 : 1 + len(offsets)] = PENALTY * ((offsets < subject.start) | (offsets >= subject.end))
    return logits._replace(start=logits.start - torch.from_numpy(penalties).to(logits.start.device))
