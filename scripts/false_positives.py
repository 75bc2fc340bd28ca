"""Measures how often `spanlab compare` reports a difference that does not exist.

    python scripts/false_positives.py runs/a runs/b

Both runs are scored on the same questions. B's F1 scores are shifted to A's mean, so that the true difference is 0, and
each trial compares them on a random sample of passages.
"""

import sys
from pathlib import Path

import numpy as np

from spanlab.analysis.compare import compute_difference, run_paired_test
from spanlab.analysis.scored_run import ScoredRun
from spanlab.io.tables import TableRow, format_markdown

PASSAGE_COUNTS = (2, 5, 10, 12, 15, 20, 50, 100, 300)
TRIAL_COUNT = 5000


def simulate_comparisons(a: ScoredRun, b: ScoredRun, passage_count: int) -> TableRow:
    a_scores, b_scores = a.get_scores(a.main_metric), b.get_scores(a.main_metric)
    b_scores += a_scores.mean() - b_scores.mean()
    passage_indices, generator = a.assign_passage_indices(), np.random.default_rng(0)
    passages = [np.flatnonzero(passage_indices == index) for index in range(passage_indices.max() + 1)]
    p_values = []
    for _ in range(TRIAL_COUNT):
        sample = [passages[index] for index in generator.integers(len(passages), size=passage_count)]
        rows, clusters = np.concatenate(sample), np.repeat(np.arange(passage_count), list(map(len, sample)))
        if (p_value := compute_difference(a_scores[None, rows], b_scores[None, rows], clusters).p) is not None:
            p_values.append(p_value)
    rate = f"{np.mean(np.array(p_values) < 0.05):.1%}" if p_values else ""
    return {"passages": passage_count, "trials with an interval": len(p_values), "p below 0.05": rate}


def main(a_directory: str, b_directory: str) -> None:
    a, b = ScoredRun(Path(a_directory)), ScoredRun(Path(b_directory))
    run_paired_test([a], [b])  # aligns the questions, or refuses
    print(format_markdown([simulate_comparisons(a, b, count) for count in PASSAGE_COUNTS]), end="")


if __name__ == "__main__":
    main(*sys.argv[1:])
