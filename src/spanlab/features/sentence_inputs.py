"""Inputs of the fact encoder: windows over each question's candidate sentences, joined under their titles.

Shapes: B questions, S sentences, R windows, T tokens in a window.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from torch import Tensor

from spanlab.data.example import Span
from spanlab.features.corpus import Corpus
from spanlab.features.piece_inputs import PieceBatch, SubwordFeaturizer
from spanlab.features.vectors import WORD_INDEX_FILENAME
from spanlab.features.word_inputs import WordInputs, pad_to_multiples
from spanlab.io.hashing import hash_values

NO_SENTENCE = -1


class SentenceBatch(NamedTuple):
    windows: PieceBatch  # [R, T]
    slots: Tensor  # [R, 1 + P] each pointable token's sentence as b * S + s, or B * S if it is in none
    first_stage_logits: Tensor  # [B, S] zeros if there is no first stage
    sentence_mask: Tensor  # [B, S] true on sentences that are not blank

    def pad_to_bucket(self) -> SentenceBatch:
        """As `WordBatch.pad_to_bucket`."""
        slots = pad_to_multiples(self.slots, 1, self.windows.ids.size(1), value=self.sentence_mask.numel())
        return self._replace(windows=self.windows.pad_to_bucket(), slots=slots)


@dataclass
class FactEncoderInputs:
    """The featurizer of the fact encoder."""

    subwords: SubwordFeaturizer
    words: WordInputs | None  # of the first stage

    @classmethod
    def load(cls, directory: Path) -> FactEncoderInputs:
        has_words = (directory / WORD_INDEX_FILENAME).exists()
        return cls(SubwordFeaturizer.load(directory), WordInputs.load(directory) if has_words else None)

    @property
    def max_window(self) -> int:
        return self.subwords.max_window

    @property
    def key(self) -> str:
        return hash_values([part.key for part in self._list_parts()])

    def hash_vocabulary(self) -> str:
        return hash_values([part.hash_vocabulary() for part in self._list_parts()])

    def save(self, directory: Path) -> None:
        for part in self._list_parts():
            part.save(directory)

    def _list_parts(self) -> list[SubwordFeaturizer | WordInputs]:
        return [self.subwords, self.words] if self.words else [self.subwords]


def find_token_sentences(
    corpus: Corpus, example_index: int, sentence_spans: Sequence[Span], numbers: Sequence[int]
) -> np.ndarray:
    """For each token of one example's passage: the item of `numbers` whose span contains it, or NO_SENTENCE."""
    start, length = corpus.passages[example_index]
    token_starts = corpus.tokens.offsets[start : start + length, 0]
    sentences = np.full(length, NO_SENTENCE)
    for number, (first, end) in zip(numbers, np.searchsorted(token_starts, sentence_spans), strict=True):
        sentences[first:end] = number
    return sentences
