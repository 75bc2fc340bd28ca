"""Detecting scored questions that a model was trained on."""

from collections.abc import Sequence

import numpy as np

from spanlab.data.example import Example
from spanlab.features.words import hash_words


def hash_questions(examples: Sequence[Example]) -> np.ndarray:
    """A 64-bit hash of each question with its passage. A multi-hop question is identified by its text alone."""
    return hash_words(f"{example.question.strip()}\n{example.context.strip()}" for example in examples)


def count_training_questions(examples: Sequence[Example], training_hashes: np.ndarray) -> int:
    """How many of the labelled `examples` are among `training_hashes`."""
    labelled = [example for example in examples if example.is_labelled]
    return int(np.isin(hash_questions(labelled), training_hashes).sum())
