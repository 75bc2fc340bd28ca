"""Inputs of the word-level models.

Shapes: B rows, T tokens (P in a passage, Q in a question), U distinct words in the batch.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path
from typing import ClassVar, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from spanlab.features.batches import LENGTH_MULTIPLE, round_up
from spanlab.features.matches import MatchFeaturizer
from spanlab.features.tokens import Tokens, pad_slices
from spanlab.features.vectors import Vocabulary
from spanlab.features.windows import Windows
from spanlab.features.words import WordTokenizer
from spanlab.io.hashing import hash_values


class Words(NamedTuple):
    vectors: Tensor  # [U, width] frozen vectors, or [U] rows of a learned table
    chars: Tensor  # [U, 16]

    def pad_to_bucket(self) -> Words:
        return Words(*(pad_to_multiples(part, 2048) for part in self))


class Text(NamedTuple):
    words: Tensor  # [B, T] indices into Words
    mask: Tensor  # [B, T] true on real tokens
    match: Tensor  # [B, T, features] match features against the other text

    def pad_to_bucket(self, row_multiple: int, token_multiple: int) -> Text:
        return Text(*(pad_to_multiples(part, row_multiple, token_multiple) for part in self))


class WordBatch(NamedTuple):
    """Passage and question both start with the null word, so neither is ever empty."""

    words: Words
    passage: Text
    question: Text

    def pad_to_bucket(self) -> WordBatch:
        """Pad to one of a few shapes. On a GPU padding is cheap, and each new shape is expensive."""
        return WordBatch(self.words.pad_to_bucket(), self.passage, self.question.pad_to_bucket(1, 32))


def pad_to_multiples(tensor: Tensor, *multiples: int, value: int = 0) -> Tensor:
    """Pad dimension i to a multiple of `multiples[i]`."""
    padding = [round_up(size, multiple) - size for size, multiple in zip_longest(tensor.shape, multiples, fillvalue=1)]
    return F.pad(tensor, [side for count in reversed(padding) for side in (0, count)], value=value)


def collect_distinct_words(lexicon: np.ndarray, vectors: np.ndarray, *ids: np.ndarray) -> tuple[Words, list[Tensor]]:
    """The words that occur in `ids`, and each of `ids` as indices into them."""
    is_present, batch_indices = np.zeros(len(lexicon), bool), np.empty(len(lexicon), np.int64)  # faster than sorting
    for part in ids:
        is_present[part] = True
    distinct = np.flatnonzero(is_present)
    batch_indices[distinct] = np.arange(len(distinct))
    distinct = np.pad(distinct, (0, round_up(len(distinct), 128) - len(distinct)))
    chars = lexicon.take(distinct)["chars"].astype(np.int64)
    words = Words(torch.from_numpy(vectors.take(distinct, 0)), torch.from_numpy(chars))
    return words, [torch.from_numpy(batch_indices.take(part)) for part in ids]


@dataclass
class WordInputs:
    """The featurizer of the word-level models."""

    vectors: Vocabulary | None  # without pretrained vectors, None until `fit_vocabulary`
    vector_coverage: float | None = None  # the share of training tokens that have a pretrained vector
    tokenizer = WordTokenizer()
    splits_words: ClassVar[bool] = False

    @classmethod
    def load(cls, directory: Path) -> WordInputs:
        return cls(Vocabulary.load(directory))

    def fit_vocabulary(self, tokens: Tokens) -> None:
        self.vectors = self.vectors or Vocabulary.from_frequent_words(tokens)
        if self.vectors.table is not None and len(tokens.ids):
            self.vector_coverage = float((self.vectors.find_rows(tokens.lexicon) > 0)[tokens.ids].mean())

    @property
    def vocabulary(self) -> Vocabulary:
        assert self.vectors is not None, "call fit_vocabulary first"
        return self.vectors

    @property
    def key(self) -> str:
        return hash_values(self.tokenizer.key, self.vocabulary.key)

    def hash_vocabulary(self) -> str:
        return self.vocabulary.key

    def count_non_context_tokens(self, question_length: np.ndarray) -> np.ndarray:
        """A window has the null word besides its passage tokens."""
        return np.ones_like(question_length)

    def build_collator(self, tokens: Tokens) -> Callable[[Windows], WordBatch]:
        vectors, compute_matches = self.vocabulary.look_up_words(tokens.lexicon), MatchFeaturizer(tokens.lexicon)

        def pad_texts(start: np.ndarray, length: np.ndarray, multiple: int) -> tuple[np.ndarray, np.ndarray]:
            ids, mask = pad_slices(tokens.ids, start, length, round_up(length.max() + 1, multiple) - 1)
            return np.pad(ids, ((0, 0), (1, 0))), np.pad(mask, ((0, 0), (1, 0)), constant_values=True)

        def collate(windows: Windows) -> WordBatch:
            passage, passage_mask = pad_texts(windows.start, windows.length, LENGTH_MULTIPLE)
            question, question_mask = pad_texts(windows.question_start, windows.question_length, LENGTH_MULTIPLE // 2)
            words, (passage_indices, question_indices) = collect_distinct_words(
                tokens.lexicon, vectors, passage, question
            )
            passage_match, question_match = map(torch.from_numpy, compute_matches(passage, question))
            return WordBatch(
                words,
                Text(passage_indices, torch.from_numpy(passage_mask), passage_match),
                Text(question_indices, torch.from_numpy(question_mask), question_match),
            )

        return collate

    def save(self, directory: Path) -> None:
        self.vocabulary.save(directory)
