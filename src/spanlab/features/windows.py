"""Overlapping windows that cover every token of every passage."""

from dataclasses import dataclass, fields

import numpy as np

from spanlab.features.corpus import Corpus


@dataclass
class Windows:
    """One row per window, in the order of the examples. Positions index the corpus's tokens."""

    example_index: np.ndarray
    start: np.ndarray
    length: np.ndarray
    question_start: np.ndarray
    question_length: np.ndarray
    # A span is owned by the window that gives it the most context: that for which the sum of its first and last
    # index lies in [owned_start, owned_end). So no span is scored twice, and none by a window that truncates it.
    owned_start: np.ndarray
    owned_end: np.ndarray

    def __len__(self) -> int:
        return len(self.example_index)

    def __getitem__(self, row_indices: np.ndarray) -> Windows:
        return Windows(*(getattr(self, field.name)[row_indices] for field in fields(self)))


def split_into_windows(
    corpus: Corpus,
    question_length: np.ndarray,
    max_context_tokens: np.ndarray,
    overlap: int,
    max_overlap_share: float = 0.5,
) -> Windows:
    """`question_length` and `max_context_tokens` [examples] are the question and passage tokens in one window.

    An empty passage gets one empty window.
    """
    passage_start, passage_length = corpus.passages.T
    overlaps = np.minimum(overlap, (max_context_tokens * max_overlap_share).astype(int))
    stride = max_context_tokens - overlaps
    window_counts = 1 + np.maximum(-(-(passage_length - max_context_tokens) // stride), 0)
    example_index = np.repeat(np.arange(len(window_counts)), window_counts)
    window_index = np.arange(len(example_index)) - (np.cumsum(window_counts) - window_counts)[example_index]
    offset = window_index * stride[example_index]
    length = np.minimum(max_context_tokens[example_index], passage_length[example_index] - offset)
    is_last = window_index == window_counts[example_index] - 1
    return Windows(
        example_index,
        passage_start[example_index] + offset,
        length,
        corpus.questions[example_index, 0],
        question_length[example_index],
        owned_start=np.where(window_index == 0, 0, overlaps[example_index] - 1),
        owned_end=np.where(is_last, 2 * length, 2 * length - overlaps[example_index] - 1),
    )
