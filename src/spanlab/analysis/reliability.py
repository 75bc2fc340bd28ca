"""The calibration of a run's probabilities."""

import numpy as np

from spanlab.analysis.scored_run import ScoredRun
from spanlab.metrics.calibration import Reliability, bin_probabilities


def compute_reliability(run: ScoredRun) -> Reliability | None:
    probabilities = np.array([record.probability for record in run.records], float)
    has_probability = ~np.isnan(probabilities)
    if not has_probability.any():
        return None
    is_correct = run.get_scores(run.suite.exact_match_key)
    return bin_probabilities(probabilities[has_probability], is_correct[has_probability])
