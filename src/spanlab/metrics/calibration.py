"""The agreement between probabilities and how often their predictions are correct."""

from typing import NamedTuple

import numpy as np

BIN_COUNT = 10


class Reliability(NamedTuple):
    """One value for each non-empty bin of probability."""

    mean_probability: np.ndarray
    accuracy: np.ndarray
    prediction_count: np.ndarray

    @property
    def expected_calibration_error(self) -> float:
        return float(np.average(np.abs(self.mean_probability - self.accuracy), weights=self.prediction_count))


def bin_probabilities(probabilities: np.ndarray, is_correct: np.ndarray) -> Reliability:
    bin_indices = np.minimum((probabilities * BIN_COUNT).astype(int), BIN_COUNT - 1)
    _, bin_indices, counts = np.unique(bin_indices, return_inverse=True, return_counts=True)
    return Reliability(
        np.bincount(bin_indices, probabilities) / counts, np.bincount(bin_indices, is_correct) / counts, counts
    )
