"""The sentences of multi-hop questions, in one flat order. Shapes: B questions, S sentences."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from spanlab.data.example import Example
from spanlab.features.batches import round_up
from spanlab.features.tokens import pad_slices


class SentenceTable(NamedTuple):
    """Each example's sentences are in the order of `list_sentence_indices`."""

    sentence_bounds: np.ndarray  # [examples + 1] each example's first sentence
    paragraph_indices: np.ndarray  # [sentences] among the example's paragraphs that have a sentence

    @classmethod
    def from_examples(cls, examples: Sequence[Example]) -> SentenceTable:
        bounds, paragraph_indices = [0], []
        for example in examples:
            paragraphs = [paragraph for paragraph in example.paragraphs or () if paragraph.sentences]
            for index, paragraph in enumerate(paragraphs):
                paragraph_indices += [index] * len(paragraph.sentences)
            bounds.append(len(paragraph_indices))
        return cls(np.array(bounds), np.array(paragraph_indices, np.int64))

    def pad_values(self, values: np.ndarray, row_indices: np.ndarray) -> np.ndarray:
        """[sentences, ...] -> [B, S, ...], padded with zeros."""
        counts = self.sentence_bounds[row_indices + 1] - self.sentence_bounds[row_indices]
        return pad_slices(values, self.sentence_bounds[row_indices], counts, round_up(counts.max()))[0]
