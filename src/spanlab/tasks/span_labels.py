"""The label of each training window, and the questions that have no usable label."""

from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np
from torch import Tensor

from spanlab.data.example import DataWarnings, Example
from spanlab.features.cache import load_or_build_arrays
from spanlab.features.corpus import AnswerType, Corpus
from spanlab.features.tokens import Tokenizer
from spanlab.features.windows import Windows
from spanlab.tasks.scoring import TRUNCATED_QUESTION_WARNING
from spanlab.tasks.task import DecodingConfig

IGNORE_INDEX = -100
NEGATIVE_WINDOWS_PER_QUESTION = 2
YES_NO_TYPES = (AnswerType.YES, AnswerType.NO)

ANSWER_NOT_FOUND_WARNING = "left out of training: the answer is not in the passage"
NO_WINDOW_WARNING = "left out of training: no window holds the whole answer"
NO_YES_NO_WARNING = "left out of training: the model cannot say yes or no"


class SpanLabels(NamedTuple):
    start: Tensor  # [B] positions as in SpanLogits, or IGNORE_INDEX
    end: Tensor  # [B]
    kind: Tensor  # [B] the AnswerType
    weight: Tensor  # [B] in the loss


def infer_decoding_config(corpus: Corpus, has_answer_type_head: bool) -> DecodingConfig:
    long_answer_length = int(np.percentile(np.diff(corpus.answers) + 1, 99)) if len(corpus.answers) else 0
    return DecodingConfig(
        abstains=bool((corpus.answer_types == AnswerType.NO_ANSWER).any()),
        yes_no=has_answer_type_head and bool(np.isin(corpus.answer_types, YES_NO_TYPES).any()),
        max_answer=max(DecodingConfig.max_answer, long_answer_length),
    )


def label_windows(corpus: Corpus, windows: Windows, yes_no: bool) -> tuple[np.ndarray, np.ndarray]:
    """Each window's start, end and answer type [windows, 3], and the indices of the windows to train on."""
    answer_types = corpus.answer_types[windows.example_index].astype(np.int64)
    offsets, is_positive = _find_gold_spans(corpus, windows)
    is_yes_no = np.isin(answer_types, YES_NO_TYPES)
    positions = np.where(is_positive[:, None], offsets + 1, np.where(is_yes_no, IGNORE_INDEX, 0)[:, None])
    labels = np.column_stack([positions, np.where(is_positive | is_yes_no, answer_types, AnswerType.NO_ANSWER)])

    # Keep every positive window, and at least one for each question. Subsample the other windows to
    # NEGATIVE_WINDOWS_PER_QUESTION * question_count, to limit class imbalance.
    has_positive_window = np.isin(windows.example_index, windows.example_index[is_positive])
    is_usable = has_positive_window | (answer_types == AnswerType.NO_ANSWER) | (is_yes_no & yes_no)
    order = np.random.default_rng(0).permutation(np.flatnonzero(is_usable))
    order = order[np.argsort(~is_positive[order], kind="stable")]
    is_required = is_positive[order]
    _, first_indices = np.unique(windows.example_index[order], return_index=True)
    is_required[first_indices] = True
    negative_sample = order[~is_required][: NEGATIVE_WINDOWS_PER_QUESTION * len(first_indices)]
    return labels, np.sort(np.concatenate([order[is_required], negative_sample]))


def _find_gold_spans(corpus: Corpus, windows: Windows) -> tuple[np.ndarray, np.ndarray]:
    """The offsets [windows, 2] of the first gold span that lies wholly in each window, and whether one does."""
    offsets, is_positive = np.zeros((len(windows), 2), np.int64), np.zeros(len(windows), bool)
    answer_rows, end_rows = corpus.answer_bounds[windows.example_index], corpus.answer_bounds[windows.example_index + 1]
    pending = np.flatnonzero(answer_rows < end_rows)
    while len(pending):  # each iteration tries the next span of every window that has none yet
        offsets[pending] = corpus.answers[answer_rows[pending]] - windows.start[pending, None]
        is_positive[pending] = (offsets[pending, 0] >= 0) & (offsets[pending, 1] < windows.length[pending])
        answer_rows[pending] += 1
        pending = pending[~is_positive[pending] & (answer_rows[pending] < end_rows[pending])]
    return offsets, is_positive


def find_omitted_questions(corpus: Corpus, training_windows: Windows, is_truncated: np.ndarray) -> DataWarnings:
    """The ids of the truncated questions, and of those without a training window, by cause."""
    is_omitted = ~np.isin(np.arange(len(corpus.ids)), training_windows.example_index)
    masks = {
        TRUNCATED_QUESTION_WARNING: is_truncated,
        ANSWER_NOT_FOUND_WARNING: corpus.answer_types == AnswerType.NOT_FOUND,
        NO_WINDOW_WARNING: is_omitted & (corpus.answer_types == AnswerType.SPAN),
        NO_YES_NO_WARNING: is_omitted & np.isin(corpus.answer_types, YES_NO_TYPES),
    }
    return {cause: [corpus.ids[index] for index in np.flatnonzero(mask)] for cause, mask in masks.items() if mask.any()}


def find_overlong_answers(examples: Sequence[Example], tokenizer: Tokenizer, max_answer_length: int) -> list[str]:
    """The ids of the questions whose every gold answer has more than `max_answer_length` tokens."""
    # A token covers at least one byte, so most answers need no tokenizing.
    candidates = {
        example.id: example.answers
        for example in examples
        if example.answers and min(len(text.encode()) for text in example.answers) > max_answer_length
    }
    if not candidates:
        return []
    texts = [f" {text.strip()}" for answers in candidates.values() for text in answers]
    arrays = load_or_build_arrays(("answer lengths", tokenizer.key, texts), lambda: {"bounds": tokenizer(texts).bounds})
    lengths = iter(np.diff(arrays["bounds"]))
    return [name for name, answers in candidates.items() if min(islice(lengths, len(answers))) > max_answer_length]
