"""Splitting a corpus into the windows that a span model's settings allow."""

from typing import NamedTuple

import numpy as np

from spanlab.features.corpus import Corpus
from spanlab.features.featurizer import SpanFeaturizer
from spanlab.features.windows import Windows, split_into_windows
from spanlab.models.configs import FactEncoderConfig, SpanConfig


class WindowedCorpus(NamedTuple):
    corpus: Corpus
    windows: Windows
    lengths: np.ndarray  # [windows] token counts, including those that are not the passage's
    is_question_truncated: np.ndarray  # [examples]


def get_token_limits(
    config: SpanConfig | FactEncoderConfig, featurizer: SpanFeaturizer, question_length: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each question: its length after truncation, and the number of passage tokens that fit in a window."""
    truncated_length = np.minimum(question_length, min(config.max_question, config.window // 2))
    return truncated_length, config.window - featurizer.count_non_context_tokens(truncated_length)


def build_windows(
    corpus: Corpus,
    config: SpanConfig | FactEncoderConfig,
    featurizer: SpanFeaturizer,
    overlap: int,
    max_overlap_share: float = 0.5,
) -> WindowedCorpus:
    question_length = corpus.questions[:, 1]
    truncated_length, max_context_tokens = get_token_limits(config, featurizer, question_length)
    windows = split_into_windows(corpus, truncated_length, max_context_tokens, overlap, max_overlap_share)
    lengths = windows.length + featurizer.count_non_context_tokens(windows.question_length)
    return WindowedCorpus(corpus, windows, lengths, truncated_length < question_length)
