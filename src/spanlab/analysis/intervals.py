"""Confidence intervals for a mean over questions, clustered by passage.

The variance is the bias-reduced cluster-robust estimate (CR2), with Bell and McCaffrey's degrees of freedom.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import stdtr, stdtrit

CONFIDENCE = 0.95
MIN_DEGREES_OF_FREEDOM = 9  # that of 10 passages of equal size
MIN_PASSAGES = MIN_DEGREES_OF_FREEDOM + 1


class Variance(NamedTuple):
    """An estimated variance of a mean."""

    value: float
    degrees_of_freedom: float


class Interval(NamedTuple):
    low: float
    high: float
    p: float  # two-sided, against a true mean of 0


def estimate_passage_variance(values: np.ndarray, passage_indices: np.ndarray) -> Variance | None:
    """Of the mean of `values` [questions]. None if the passages are too few, or a few of them hold most questions."""
    _, passage_indices = np.unique(passage_indices, return_inverse=True)
    shares = np.bincount(passage_indices) / max(len(values), 1)
    if len(shares) < MIN_PASSAGES:
        return None
    residual_sums = np.bincount(passage_indices, values - values.mean()) / len(values)
    weights = shares**2 / (1 - shares)
    degrees_of_freedom = 1 / ((shares**2).sum() + weights.sum() ** 2 - (weights**2).sum())
    if round(degrees_of_freedom, 6) < MIN_DEGREES_OF_FREEDOM:
        return None
    return Variance(float((residual_sums**2 / (1 - shares)).sum()), float(degrees_of_freedom))


def estimate_seed_variance(seed_means: np.ndarray) -> Variance:
    return Variance(float(seed_means.var(ddof=1)) / len(seed_means), len(seed_means) - 1)


def compute_interval(mean: float, variances: Sequence[Variance]) -> Interval:
    """A t interval for a sum of independent errors, with Welch and Satterthwaite's degrees of freedom."""
    total = sum(variance.value for variance in variances)
    if total < 1e-20:  # every passage and seed gave the same value
        return Interval(mean, mean, 1.0 if abs(mean) < 1e-10 else 0.0)
    degrees_of_freedom = total**2 / sum(value**2 / count for value, count in variances)
    standard_error = math.sqrt(total)
    margin = float(stdtrit(degrees_of_freedom, (1 + CONFIDENCE) / 2)) * standard_error
    return Interval(mean - margin, mean + margin, 2 * float(stdtr(degrees_of_freedom, -abs(mean) / standard_error)))
