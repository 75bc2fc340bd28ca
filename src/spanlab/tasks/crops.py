"""Cropping training windows to the part that their question is about.

Early in training, a model learns mostly from a sentence or two, and reading only those costs a third as much.
Shapes: B windows, P passage tokens, Q question tokens.
"""

from dataclasses import replace

import numpy as np

from spanlab.features.matches import count_passage_occurrences, find_equal_pairs
from spanlab.features.tokens import Tokens, pad_slices
from spanlab.features.windows import Windows

NOISE_TABLE_SIZE = 1024


class Cropper:
    def __init__(self, tokens: Tokens) -> None:
        self.ids = tokens.ids
        self.surprisal = np.log(len(self.ids) / np.maximum(np.bincount(self.ids), 1), dtype=np.float32)

    def __call__(self, windows: Windows, labels: np.ndarray, size: int, seed: int) -> tuple[Windows, np.ndarray]:
        """Crop each window to the `size` tokens that contain its answer and the most of its question's rare words.

        Windows with and without an answer are cropped by the same rule, so that the crop does not leak the label.
        `labels` [B, 3] are those of `label_windows`. A window whose answer exceeds `size` is not cropped.
        """
        width = int(windows.length.max())
        if width <= size:
            return windows, labels
        cumulative_scores = self._score_tokens(windows, width).cumsum(1)
        offsets, first, last = np.arange(width - size + 1), labels[:, :1] - 1, labels[:, 1:2] - 1
        # Ties are broken by noise that depends on the window and the seed, and not on the rest of the batch.
        noise_indices = (windows.question_start[:, None] + offsets) % NOISE_TABLE_SIZE
        noise = np.random.default_rng(seed).random(NOISE_TABLE_SIZE)[noise_indices]
        crop_scores = cumulative_scores[:, size:] - cumulative_scores[:, :-size] + noise
        keeps_label = (first < 0) | (offsets <= first) & (last < offsets + size)
        is_allowed = (offsets + size <= windows.length[:, None]) & keeps_label
        offset = np.where(is_allowed, crop_scores, -1).argmax(1)
        shifted_labels = labels.copy()
        shifted_labels[:, :2] -= np.where(first >= 0, offset[:, None], 0)
        length = np.where(is_allowed.any(1), size, windows.length)
        return replace(windows, start=windows.start + offset, length=length), shifted_labels

    def _score_tokens(self, windows: Windows, width: int) -> np.ndarray:
        """[B, 1 + P]: each question word's surprisal, divided among its occurrences in the passage. Column 0 is 0."""
        passage, passage_mask = pad_slices(self.ids, windows.start, windows.length, width)
        question, question_mask = pad_slices(
            self.ids, windows.question_start, windows.question_length, windows.question_length.max()
        )
        pairs = find_equal_pairs(np.where(question_mask, question, -1), np.where(passage_mask, passage, -2))
        pair_scores = self.surprisal[passage[pairs.row, pairs.passage_position]] / count_passage_occurrences(pairs)
        token_scores = np.zeros((len(passage), 1 + width))
        np.add.at(token_scores, (pairs.row, 1 + pairs.passage_position), pair_scores)
        return token_scores
