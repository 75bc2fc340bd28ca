"""F1 by slice. A partition assigns every question to exactly one slice."""

import bisect
import re
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from spanlab.analysis.entities import CATEGORIES, NO_ANSWER, OTHER, EntityTagger
from spanlab.analysis.intervals import compute_interval, estimate_passage_variance
from spanlab.analysis.scored_run import ScoredRun
from spanlab.data.example import Example, is_yes_or_no

QUESTION_TYPE, ENTITY = "Question type", "Answer entity"
TAG_TITLES = {"type": "Hop type", "level": "Level"}
QUESTION_TYPES = ("who", "where", "when", "what", "how", "why", "which", "how many", OTHER)
QUESTION_WORD = re.compile(r"\b(how many|who(?=(?:m|se)?\b)|(?:where|when|what|how|why|which)\b)")
PASSAGE_LENGTH_BINS = {
    "under 100": 99,
    "100–149": 149,
    "150–199": 199,
    "200–399": 399,
    "400–999": 999,
    "1,000 or more": np.inf,
}
ANSWER_LENGTH_BINS = {NO_ANSWER: 0, "1": 1, "2": 2, "3–4": 4, "5–9": 9, "10 or more": np.inf}


class Partition(NamedTuple):
    order: tuple[str, ...]  # the slice names, in display order
    labels: list[str]  # each question's slice


class SliceScore(NamedTuple):
    """F1 and its 95% interval, in percent. A slice with too few passages has no interval."""

    questions: int
    f1: float
    low: float | None
    high: float | None


def classify_question(question: str) -> str:
    """The first question word, at any position. "Whom" and "whose" count as "who"."""
    match = QUESTION_WORD.search(" ".join(question.lower().split()))
    return match[1] if match else OTHER


def build_partitions(run: ScoredRun, tagger: EntityTagger | None) -> dict[str, Partition]:
    examples = [record.example for record in run.records]
    partitions = {
        QUESTION_TYPE: Partition(QUESTION_TYPES, [classify_question(example.question) for example in examples])
    }
    if tagger:
        partitions[ENTITY] = Partition((*CATEGORIES.values(), NO_ANSWER, OTHER), tagger.categorize_answers(examples))
    answers = [example.answers[0] if example.answers else "" for example in examples]
    count_words = cache(lambda text: len(text.split()))  # questions share passages
    passage_lengths = [sum(map(count_words, example.list_passage_texts())) for example in examples]
    partitions["Passage length in words"] = _partition_by_bins(PASSAGE_LENGTH_BINS, passage_lengths)
    answer_lengths = [len(answer.split()) for answer in answers]
    partitions["Answer length in words"] = _partition_by_bins(ANSWER_LENGTH_BINS, answer_lengths)
    for name, standard_values in run.suite.tag_values.items():
        partitions[TAG_TITLES[name]] = _partition_by_tag(examples, name, standard_values)
    if run.suite.has_yes_no_label:
        forms = ["yes or no" if is_yes_or_no(answer) else "span" for answer in answers]
        partitions["Answer form"] = Partition(("span", "yes or no"), forms)
    return partitions


def score_slices(run: ScoredRun, partition: Partition) -> dict[str, SliceScore]:
    """For each slice that has questions."""
    labels, scores = np.array(partition.labels), 100 * run.get_scores(run.main_metric)
    passage_indices = run.assign_passage_indices()
    slices = {}
    for name in partition.order:
        if (is_member := labels == name).any():
            slices[name] = _score_slice(scores[is_member], passage_indices[is_member])
    return slices


def _score_slice(scores: np.ndarray, passage_indices: np.ndarray) -> SliceScore:
    f1, variance = float(scores.mean()), estimate_passage_variance(scores, passage_indices)
    if variance is None or scores.min() == scores.max():  # constant scores give no estimate of the variance
        return SliceScore(len(scores), f1, None, None)
    low, high, _ = compute_interval(f1, [variance])
    return SliceScore(len(scores), f1, max(low, 0.0), min(high, 100.0))


def _partition_by_bins(bins: dict[str, float], values: list[int]) -> Partition:
    names, upper_bounds = tuple(bins), list(bins.values())
    return Partition(names, [names[bisect.bisect_left(upper_bounds, value)] for value in values])


def _partition_by_tag(examples: Sequence[Example], tag_name: str, standard_values: tuple[str, ...]) -> Partition:
    labels = [dict(example.tags).get(tag_name, "not given") for example in examples]
    return Partition(tuple(dict.fromkeys([*standard_values, *labels])), labels)
