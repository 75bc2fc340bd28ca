"""A paired significance test of two systems on the same questions."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from spanlab.analysis.intervals import compute_interval, estimate_passage_variance, estimate_seed_variance
from spanlab.analysis.scored_run import ScoredRun
from spanlab.errors import require
from spanlab.tasks.records import PredictionRecord
from spanlab.tasks.suites import PER_QUESTION_METRICS

# Each output that is scored, with its exact-match and F1 keys.
OUTPUTS = (("answers", "exact", "f1"), ("answers", "em", "f1"), ("facts", "sp_em", "sp_f1"))


class Difference(NamedTuple):
    """On the scale of `metrics.json`. With too few passages, `low`, `high` and `p` are None."""

    a: float
    b: float
    difference: float
    low: float | None = None
    high: float | None = None
    p: float | None = None


class RecordPair(NamedTuple):
    a: PredictionRecord  # from each side's first run
    b: PredictionRecord


class OutputChanges(NamedTuple):
    fixed: list[RecordPair]  # an exact match in most of B's runs, and in fewer than half of A's
    broken: list[RecordPair]
    improved_count: int  # questions whose mean F1 is higher in B
    worsened_count: int


@dataclass
class PairedTest:
    differences: dict[str, Difference]
    changes: dict[str, OutputChanges]  # for "answers", "facts" or both
    question_count: int
    passage_count: int


def run_paired_test(a: list[ScoredRun], b: list[ScoredRun]) -> PairedTest:
    """A paired t test over passages. A side with several seeds adds their variance."""
    reference = a[0]
    for run in a + b:
        _align_records(run, reference)
    keys = [key for key in PER_QUESTION_METRICS if all(key in run.metrics for run in a + b)]
    require(keys, f"{reference.directory} and {b[0].directory} have no metric in common")
    # For each metric, A's and B's scores [seeds, questions].
    scores = {key: [np.array([run.get_scores(key) for run in runs]) for runs in (a, b)] for key in keys}
    passage_indices, scale = reference.assign_passage_indices(), reference.suite.scale
    differences = {
        key: compute_difference(scale * a_scores, scale * b_scores, passage_indices)
        for key, (a_scores, b_scores) in scores.items()
    }
    pairs = list(map(RecordPair, reference.records, b[0].records, strict=True))
    changes = {
        output: _find_changes(scores[exact_key], scores[f1_key], pairs)
        for output, exact_key, f1_key in OUTPUTS
        if exact_key in keys
    }
    return PairedTest(differences, changes, len(pairs), int(passage_indices.max()) + 1)


def compute_difference(a_scores: np.ndarray, b_scores: np.ndarray, passage_indices: np.ndarray) -> Difference:
    """Scores are [seeds, questions], with NaN for a question that lacks the metric."""
    is_scored = ~np.isnan(a_scores.sum(0) + b_scores.sum(0))
    a_scores, b_scores = a_scores[:, is_scored], b_scores[:, is_scored]
    a_mean, b_mean = float(a_scores.mean()), float(b_scores.mean())
    variance = estimate_passage_variance(b_scores.mean(0) - a_scores.mean(0), passage_indices[is_scored])
    if variance is None:
        return Difference(a_mean, b_mean, b_mean - a_mean)
    seed_variances = [estimate_seed_variance(scores.mean(1)) for scores in (a_scores, b_scores) if len(scores) > 1]
    return Difference(a_mean, b_mean, b_mean - a_mean, *compute_interval(b_mean - a_mean, [variance, *seed_variances]))


def _find_changes(
    exact_scores: list[np.ndarray], f1_scores: list[np.ndarray], pairs: list[RecordPair]
) -> OutputChanges:
    a_exact, b_exact = (scores.mean(0) for scores in exact_scores)
    f1_gain = f1_scores[1].mean(0) - f1_scores[0].mean(0)
    return OutputChanges(
        fixed=[pairs[index] for index in np.flatnonzero((a_exact < 0.5) & (b_exact > 0.5))],
        broken=[pairs[index] for index in np.flatnonzero((a_exact > 0.5) & (b_exact < 0.5))],
        improved_count=int((f1_gain > 1e-9).sum()),
        worsened_count=int((f1_gain < -1e-9).sum()),
    )


def have_same_questions(a: ScoredRun, b: ScoredRun) -> bool:
    return set(map(_get_question_key, a.records)) == set(map(_get_question_key, b.records))


def _get_question_key(record: PredictionRecord) -> tuple[object, ...]:
    return record.example.id, record.example.question, record.example.answers or ()


def _align_records(run: ScoredRun, reference: ScoredRun) -> None:
    """Reorder `run.records` to match `reference.records`, or raise InputError if their questions differ."""
    records = {_get_question_key(record): record for record in run.records}
    expected_keys = list(map(_get_question_key, reference.records))
    require(
        records.keys() == set(expected_keys),
        f"{reference.directory} and {run.directory} were scored on different questions ({len(expected_keys):,} and "
        f"{len(records):,}, {len(records.keys() & expected_keys):,} in common): evaluate both on one file",
    )
    run.records = [records[key] for key in expected_keys]
