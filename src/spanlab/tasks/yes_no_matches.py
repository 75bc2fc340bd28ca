"""A logistic model of "yes" against "no" for a question that compares two titled paragraphs.

An encoder does not learn "Are A and B both American poets?" from a hundred examples. Whether the question's words
occur in both paragraphs decides most of them. The model's log-odds are added to those of the answer-type head.
"""

import math
import re
from collections.abc import Sequence

import numpy as np

from spanlab.data.example import Example, normalize_yes_no
from spanlab.tasks.comparison_subjects import MIN_QUESTION_COUNT, find_stems, find_subjects

IDENTITY_WORDS = re.compile(r"\b(?:same|share)\b", re.IGNORECASE)
CAPITALIZED_WORD = re.compile(r"(?<=[a-z,] )[A-Z]\w+")
L2_PENALTY = 0.5
NEWTON_STEP_COUNT = 20


def compute_comparison_features(passage: Example) -> list[float] | None:
    """For a passage from `join_sentences`. None unless the question names two of its titles."""
    if not (subjects := find_subjects(passage)):
        return None
    question, texts = find_stems(passage.question), [subject.text for subject in subjects]
    titles = subjects[0].title_stems | subjects[1].title_stems
    if IDENTITY_WORDS.search(passage.question):  # "from the same country?"
        first_names, second_names = (find_stems(" ".join(CAPITALIZED_WORD.findall(text))) - titles for text in texts)
        return [0, 0, 0, 0, 1, math.log1p(len(first_names & second_names))]
    predicate, (first_stems, second_stems) = question - titles, map(find_stems, texts)
    in_both, in_one = predicate & first_stems & second_stems, predicate & (first_stems ^ second_stems)
    word_count = max(len(predicate), 1)
    return [1, bool(in_one), len(in_one) / word_count, len(in_both) / word_count, 0, 0]


def fit_comparison_weights(passages: Sequence[Example]) -> list[float]:
    """Empty if too few of `passages` are comparisons with a yes/no answer."""
    rows, labels = [], []
    for passage in passages:
        answer = normalize_yes_no(passage.answers[0]) if passage.answers else None
        if answer and (features := compute_comparison_features(passage)):
            rows.append(features)
            labels.append(answer == "yes")
    if len(rows) < MIN_QUESTION_COUNT:
        return []
    x, weights = np.array(rows, float), np.zeros(len(rows[0]))
    for _ in range(NEWTON_STEP_COUNT):
        probabilities = 1 / (1 + np.exp(-x @ weights))
        hessian = (x.T * probabilities * (1 - probabilities)) @ x + L2_PENALTY * np.eye(len(weights))
        weights -= np.linalg.solve(hessian, x.T @ (probabilities - labels) + L2_PENALTY * weights)
    return weights.tolist()


def adjust_yes_no_probabilities(
    probabilities: Sequence[float], passage: Example, weights: Sequence[float]
) -> Sequence[float]:
    """Their sum, the probability that the answer is either word, is unchanged."""
    features = compute_comparison_features(passage) if any(probabilities) else None
    if not features:
        return probabilities
    yes, no = probabilities[0] * math.exp(np.dot(features, weights)), probabilities[1]
    return [sum(probabilities) * weight / (yes + no) for weight in (yes, no)]
