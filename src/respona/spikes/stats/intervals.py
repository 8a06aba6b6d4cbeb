"""Intervals of a unit's terms, with its other terms and its baseline integrated out."""

import numpy as np

from respona.spikes.design.terms import Term
from respona.spikes.stats.significance import Evidence
from respona.spikes.stats.variance import with_interval

SURE_Z = 5.0  # a kernel this many standard errors in size has half of its size's variance left in its shape's
LEAST_SECONDS = 0.5  # in bins of time: a coefficient that was observed for less has no estimate


def term_covariance(evidence: Evidence, term: Term, readout: np.ndarray | None = None) -> np.ndarray:
    """Of the term's coefficients, or of `readout` times them. The data's part is widened to what they really vary."""
    directions = evidence.fit.covariance[evidence.fit.matrix[term]].T
    covariance = directions[evidence.fit.matrix[term]]
    if readout is not None:
        directions, covariance = directions @ readout.T, readout @ covariance @ readout.T
    variances = np.maximum(np.diag(covariance), 1e-300)
    of_priors = (evidence.fit.priors.precision_times(directions) * directions).sum(axis=0)
    of_data = (variances - of_priors).clip(1e-12 * variances, variances)
    ratio = evidence.inflation(term, directions, of_data, None).for_intervals
    widening = np.sqrt(1 + (ratio - 1) * of_data / variances)
    return covariance * np.outer(widening, widening)


def observed(evidence: Evidence, term: Term, bin: float) -> np.ndarray:
    """Whether each of the term's coefficients ever acted while the unit was observed."""
    matrix = evidence.fit.matrix
    return evidence.fit.present @ matrix.block_squares[:, matrix[term]] > LEAST_SECONDS * bin


def shape_of(kernel: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    """(lags, 3) at unit norm. Doubt of the kernel's size drops out of that; but not where the size may be zero."""
    size = max(kernel @ kernel, 1e-300)
    shape = kernel / np.sqrt(size)
    projection = np.eye(len(kernel)) - np.outer(shape, shape) * size / (size + SURE_Z**2 * shape @ covariance @ shape)
    return with_interval(shape, np.sqrt(((projection @ covariance) * projection).sum(axis=1).clip(min=0) / size))


def holding(values: np.ndarray, intervals: np.ndarray) -> np.ndarray:
    """Value, low and high, with the interval widened to hold the value. A mean may lie beyond a quantile."""
    return np.stack([values, np.minimum(intervals[..., 0], values), np.maximum(intervals[..., 1], values)], axis=-1)
