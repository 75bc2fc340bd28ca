"""The answer normalization and token overlap that both official scripts use."""

import re
import string
from collections import Counter
from functools import lru_cache
from typing import NamedTuple

ARTICLES = re.compile(r"\b(a|an|the)\b")
PUNCTUATION = str.maketrans("", "", string.punctuation)


class Overlap(NamedTuple):
    precision: float
    recall: float

    @property
    def f1(self) -> float:
        total = self.precision + self.recall
        return 2 * self.precision * self.recall / total if total else 0.0


@lru_cache(1 << 15)  # a question's texts are normalized in decoding, in scoring and in the threshold search
def normalize_answer(text: str) -> str:
    """Lower case, without ASCII punctuation, articles or extra space."""
    return " ".join(ARTICLES.sub(" ", text.lower().translate(PUNCTUATION)).split())


def compute_word_overlap(predicted: str, gold: str) -> Overlap:
    """Token precision and recall of two normalized answers."""
    if not predicted or not gold:
        return Overlap(0.0, 0.0)
    predicted_words, gold_words = predicted.split(), gold.split()
    shared_words = set(predicted_words).intersection(gold_words)
    shared_count = (Counter(predicted_words) & Counter(gold_words)).total() if shared_words else 0
    return (
        Overlap(shared_count / len(predicted_words), shared_count / len(gold_words))
        if shared_count
        else Overlap(0.0, 0.0)
    )
