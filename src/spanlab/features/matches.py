"""Match features: how each word of a window occurs in its question, and vice versa.

Shapes: B rows, P passage tokens, Q question tokens, S sentences. Padding and the null word are both word 0.
"""

from typing import NamedTuple

import numpy as np

MATCH_FORMS = ("exact", "lower", "stem")
MATCH_DETAIL_COUNT = 6  # the features after one flag for each form
CONTENT_WORD_WEIGHT = 8  # of a word in its question, against 1 for a stop word or punctuation
SENTENCE_ENDS = [ord(mark) for mark in ".?!"]


class MatchPairs(NamedTuple):
    row: np.ndarray
    question_position: np.ndarray
    passage_position: np.ndarray


def find_equal_pairs(question: np.ndarray, passage: np.ndarray) -> MatchPairs:
    """[B, Q], [B, P] -> every pair of equal values within a row."""
    is_equal = question[:, :, None] == passage[:, None]
    return MatchPairs(*np.unravel_index(np.flatnonzero(is_equal), is_equal.shape))


def count_passage_occurrences(pairs: MatchPairs) -> np.ndarray:
    """For each pair, the number of occurrences of its question word in the passage."""
    word_index = pairs.row * (pairs.question_position.max(initial=0) + 1) + pairs.question_position
    return np.bincount(word_index)[word_index]


class MatchFeaturizer:
    def __init__(self, lexicon: np.ndarray) -> None:
        self.forms = np.stack(
            [np.unique(lexicon[form], return_inverse=True)[1] for form in MATCH_FORMS], dtype=np.int32
        )
        self.word_shapes = np.stack([lexicon["capitalised"], lexicon["number"]])
        self.ends_sentence = np.isin(lexicon["chars"][:, 0], SENTENCE_ENDS) & (lexicon["chars"][:, 1] == 0)
        # Integer sums do not depend on the order, so padding cannot break a tie between sentences.
        self.weights = np.where(lexicon["alphanumeric"] & ~lexicon["stop_word"], CONTENT_WORD_WEIGHT, 1)
        self.weights[0] = 0

    def __call__(self, passage: np.ndarray, question: np.ndarray) -> list[np.ndarray]:
        """Word ids [B, P], [B, Q] -> [B, P, features], [B, Q, features]"""
        # Words that match in any form match by stem, and such pairs are few.
        stems = np.where(question > 0, self.forms[-1][question], -1), self.forms[-1][passage]
        row, question_position, passage_position = pairs = find_equal_pairs(*stems)
        is_equal = self.forms[:, question[row, question_position]] == self.forms[:, passage[row, passage_position]]
        # Each side is padded with its own sentinel, so shifts of 0 and 2 reach the words before and after a pair.
        question_stems = np.pad(stems[0], ((0, 0), (1, 1)), constant_values=-1)
        passage_stems = np.pad(stems[1], ((0, 0), (1, 1)), constant_values=-2)
        is_previous_equal = question_stems[row, question_position] == passage_stems[row, passage_position]
        is_next_equal = question_stems[row, question_position + 2] == passage_stems[row, passage_position + 2]
        is_in_bigram = is_previous_equal | is_next_equal
        rarity = 1 / count_passage_occurrences(pairs).astype(np.float32)

        sides, flag_count = [], len(MATCH_FORMS)
        sentence_features = self._compute_sentence_features(passage, question, pairs)
        for words, positions, sentence_values in zip(
            (passage, question), (passage_position, question_position), sentence_features, strict=True
        ):
            features = np.zeros((*words.shape, flag_count + MATCH_DETAIL_COUNT), np.float32)
            form, pair = np.nonzero(is_equal)
            features[row[pair], positions[pair], form] = 1
            features[row, positions, flag_count] = rarity
            features[row[is_in_bigram], positions[is_in_bigram], flag_count + 1] = 1
            for column, values in enumerate([*sentence_values, *self.word_shapes.take(words, 1)], flag_count + 2):
                features[..., column] = values
            sides.append(features)
        return sides

    def _compute_sentence_features(
        self, passage: np.ndarray, question: np.ndarray, pairs: MatchPairs
    ) -> tuple[list[np.ndarray], list[np.ndarray]]:
        """For a passage word: how much of the question its sentence covers, and whether no other covers more.

        For a question word: whether that best sentence contains it, and how much that sentence covers.
        """
        is_sentence_end, rows = self.ends_sentence[passage], np.arange(len(passage))
        sentence_index = is_sentence_end.cumsum(1) - is_sentence_end
        is_in_sentence = np.zeros((*question.shape, sentence_index.max() + 1), bool)  # [B, Q, S]
        row, question_position, passage_position = pairs
        is_in_sentence[row, question_position, sentence_index[row, passage_position]] = True
        weights = self.weights[question]
        coverage = (weights[..., None] * is_in_sentence).sum(1)  # [B, S]
        scale = 2 / np.maximum(weights.sum(1, keepdims=True), 1)
        word_coverage, max_coverage = np.take_along_axis(coverage, sentence_index, 1), coverage.max(1, keepdims=True)
        is_in_best_sentence = is_in_sentence[rows, :, coverage.argmax(1)]
        passage_features = [word_coverage * scale, word_coverage == max_coverage]
        return passage_features, [is_in_best_sentence, np.broadcast_to(max_coverage * scale, question.shape)]
