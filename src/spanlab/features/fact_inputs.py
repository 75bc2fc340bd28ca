"""Inputs of the facts model: each question's titled paragraphs, split into pieces of bounded length.

Shapes: B questions, R pieces, T tokens in a piece, S sentences.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from spanlab.data.example import Example
from spanlab.features.batches import round_up
from spanlab.features.cache import Arrays
from spanlab.features.fact_features import (
    SENTENCE_FEATURE_COUNT,
    StemIndex,
    compute_sentence_features,
    compute_word_features,
    unpack_word_features,
)
from spanlab.features.sentences import SentenceTable
from spanlab.features.tokens import Tokens, pad_slices
from spanlab.features.word_inputs import Text, Words, collect_distinct_words, pad_to_multiples
from spanlab.features.words import WordTokenizer
from spanlab.progress import create_progress_bar

BUCKET_MULTIPLES = (64, 64)  # of R and T in `pad_to_bucket`


class FactBatch(NamedTuple):
    words: Words
    pieces: Text  # [R, T]
    question: Text  # [B, Q]
    piece_question: Tensor  # [R] each piece's row of `question`
    slots: Tensor  # [R, T] each token's sentence as b * S + s, or B * S in a title or padding
    sentence_features: Tensor  # [B, S, features]
    sentence_mask: Tensor  # [B, S] true on sentences that have words

    def pad_to_bucket(self) -> FactBatch:
        """As `WordBatch.pad_to_bucket`."""
        return self._replace(
            words=self.words.pad_to_bucket(),
            pieces=self.pieces.pad_to_bucket(*BUCKET_MULTIPLES),
            question=self.question.pad_to_bucket(1, 64),
            piece_question=pad_to_multiples(self.piece_question, BUCKET_MULTIPLES[0]),
            slots=pad_to_multiples(self.slots, *BUCKET_MULTIPLES, value=self.sentence_mask.numel()),
        )


@dataclass
class FactCorpus:
    """An example's texts are its question, then each paragraph's title and sentences."""

    tokens: Tokens
    sentences: SentenceTable
    texts: np.ndarray  # [examples + 1] each example's first text
    is_sentence: np.ndarray  # [texts]
    word_features: np.ndarray  # [positions]
    sentence_features: np.ndarray  # [sentences, features]

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> FactCorpus:
        sentences = SentenceTable(*map(arrays.pop, SentenceTable._fields))
        return cls(Tokens.pop_from_arrays(arrays), sentences, **arrays)

    @property
    def lengths(self) -> np.ndarray:
        return np.diff(self.tokens.bounds[self.texts])

    def collate(self, row_indices: np.ndarray, vectors: np.ndarray, window: int, max_question: int) -> FactBatch:
        bounds, features = self.tokens.bounds, self.sentences.pad_values(self.sentence_features, row_indices)
        batch_size, sentence_count = features.shape[:2]
        padding_slot = batch_size * sentence_count
        pieces, token_slots = [], []
        for row, example_index in enumerate(row_indices):
            first_text, end_text = self.texts[example_index] + 1, self.texts[example_index + 1]
            is_sentence = self.is_sentence[first_text:end_text]
            text_slots = np.where(is_sentence, row * sentence_count + is_sentence.cumsum() - 1, padding_slot)
            token_slots.append(np.repeat(text_slots, np.diff(bounds[first_text : end_text + 1])))
            paragraph_bounds = bounds[[*(first_text + np.flatnonzero(~is_sentence)), end_text]].tolist()
            for start, end in pairwise(paragraph_bounds):
                pieces += [(row, position, min(window, end - position)) for position in range(start, end, window)]
        piece_rows, piece_starts, piece_lengths = np.array(pieces or [(0, 0, 0)]).T
        question_starts = bounds[self.texts[row_indices]]
        question_lengths = np.minimum(bounds[self.texts[row_indices] + 1] - question_starts, max_question)

        piece_ids, piece_mask, piece_features = self._pad_texts(piece_starts, piece_lengths)
        question_ids, question_mask, question_features = self._pad_texts(question_starts, question_lengths)
        question_mask[:, 0] = True  # an empty question is read as the null word
        words, (piece_words, question_words) = collect_distinct_words(
            self.tokens.lexicon, vectors, piece_ids, question_ids
        )
        slots = np.full(piece_mask.shape, padding_slot)
        slots[piece_mask] = np.concatenate(token_slots)
        token_counts = np.bincount(slots.ravel(), minlength=padding_slot + 1)[:padding_slot]
        return FactBatch(
            words,
            Text(piece_words, torch.from_numpy(piece_mask), piece_features),
            Text(question_words, torch.from_numpy(question_mask), question_features),
            torch.from_numpy(piece_rows.copy()),
            torch.from_numpy(slots),
            torch.from_numpy(features.astype(np.float32)),
            torch.from_numpy(token_counts.reshape(batch_size, sentence_count) > 0),
        )

    def _pad_texts(self, starts: np.ndarray, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray, Tensor]:
        """Padded token ids, their mask and their match features."""
        width = round_up(lengths.max(), 8)
        ids, mask = pad_slices(self.tokens.ids, starts, lengths, width)
        packed_features, _ = pad_slices(self.word_features, starts, lengths, width)
        return ids, mask, torch.from_numpy(unpack_word_features(packed_features))


def build_fact_arrays(examples: Sequence[Example], tokenize: WordTokenizer) -> Arrays:
    texts, sentence_flags, text_bounds = [], [], [0]
    for example in examples:
        texts.append(example.question)
        sentence_flags.append(False)
        for paragraph in example.paragraphs or ():
            texts += [paragraph.title, *paragraph.sentences]
            sentence_flags += [False, *[True] * len(paragraph.sentences)]
        text_bounds.append(len(texts))
    tokens, is_sentence = tokenize(texts, with_offsets=False), np.array(sentence_flags)
    sentences = SentenceTable.from_examples(examples)
    bounds, sentence_bounds = tokens.bounds, sentences.sentence_bounds

    word_features = np.zeros(len(tokens.ids), np.uint16)
    sentence_features = np.zeros((sentence_bounds[-1], SENTENCE_FEATURE_COUNT), np.float16)
    for index, example in enumerate(create_progress_bar("features", "question", examples)):
        first_text, end_text = text_bounds[index] + 1, text_bounds[index + 1]
        question, body = slice(bounds[first_text - 1], bounds[first_text]), slice(bounds[first_text], bounds[end_text])
        is_title, token_counts = ~is_sentence[first_text:end_text], np.diff(bounds[first_text : end_text + 1])
        stem_index = StemIndex(
            question=tokens.lexicon.take(tokens.ids[question]),
            words=tokens.lexicon.take(tokens.ids[body]),
            word_paragraph=np.repeat(is_title.cumsum() - 1, token_counts),
            word_sentence=np.repeat(np.where(is_title, -1, (~is_title).cumsum() - 1), token_counts),
            sentence_counts=[len(paragraph.sentences) for paragraph in example.paragraphs or ()],
        )
        word_features[body], word_features[question] = compute_word_features(stem_index)
        sentence_features[sentence_bounds[index] : sentence_bounds[index + 1]] = compute_sentence_features(stem_index)
    return tokens.to_arrays() | {
        "texts": np.array(text_bounds),
        **sentences._asdict(),
        "is_sentence": is_sentence,
        "word_features": word_features,
        "sentence_features": sentence_features,
    }
