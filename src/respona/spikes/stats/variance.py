"""How much an estimate really varies, where the likelihood's own answer would be too small.

Real units burst, wander and drift. Two measures of that are joined: the unit's noise at the frequencies at which the
estimate's columns vary, and the scatter of the blocks' own parts of the estimate (the sandwich).
"""

from dataclasses import dataclass

import numpy as np
from scipy import fft, ndimage, special

Z_95 = 1.959964
SPECTRAL_WEIGHT = 20.0  # in blocks: how far the spectrum is trusted beside the sandwich
SPECTRAL_FREEDOM = 100.0  # a band has at least 40 frequencies, of two degrees each
SMOOTHED_FREQUENCIES = 5  # over which a slow column's spectrum is averaged


@dataclass(frozen=True)
class Inflation:
    """Of some estimates' variances, over what the likelihood says."""

    ratio: np.ndarray
    freedom: np.ndarray  # the degrees of freedom with which that is known

    def times(self, other: "Inflation") -> "Inflation":
        return Inflation(self.ratio * other.ratio, np.minimum(self.freedom, other.freedom))

    def p_values(self, deviances: np.ndarray) -> np.ndarray:
        return 2 * special.stdtr(self.freedom, -np.sqrt(np.maximum(deviances, 0) / self.ratio))

    @property
    def for_intervals(self) -> np.ndarray:
        """The ratio, with Student's widening of a 95% interval in it."""
        return self.ratio * (special.stdtrit(self.freedom, 0.975) / Z_95) ** 2


def sandwich(
    parts: np.ndarray, shares: np.ndarray, expected: np.ndarray, spectral: np.ndarray, trust_less: bool = False
) -> Inflation:
    """From (blocks, estimates) parts of each estimate's error, and each block's share of what is known of it.

    `expected` is the likelihood's variance, and `spectral` the ratio that the unit's spectrum gives. With
    `trust_less`, the spectrum may raise the sandwich but not lower it.
    """
    shares = shares / np.maximum(shares.sum(axis=0), 1e-300)
    freedom = np.maximum(1 / np.maximum((shares**2).sum(axis=0), 1e-12) - 1, 0)
    # A block pulls the fit toward itself by its share, which hides so much of its variance.
    measured = (parts**2 / np.maximum(1 - shares, 0.3)).sum(axis=0) / np.maximum(expected, 1e-300)
    ratio = (freedom * measured + SPECTRAL_WEIGHT * spectral) / (freedom + SPECTRAL_WEIGHT)
    if trust_less:
        return Inflation(np.maximum(ratio, measured), freedom + SPECTRAL_WEIGHT)
    # Satterthwaite's degrees of freedom, for a weighted mean of two variances.
    return Inflation(ratio, (freedom + SPECTRAL_WEIGHT) ** 2 / (freedom + SPECTRAL_WEIGHT**2 / SPECTRAL_FREEDOM))


def slowness(column: np.ndarray, responses: np.ndarray) -> Inflation:
    """Of the sum of a column times each of (steps, count) series of responses, over that if steps were independent.

    A column that changes slowly correlates with any response that drifts. Shifting one against the other shows by how
    much, and the variance over all shifts is the product of their spectra.
    """
    power, theirs = (
        fft.dct(column - column.mean(), norm="ortho")[1:] ** 2,
        fft.dct(responses, axis=0, norm="ortho")[1:] ** 2,
    )
    if len(power) < 2 or not power.any():
        return Inflation(np.ones(responses.shape[1]), np.full(responses.shape[1], np.inf))
    power /= power.sum()
    weights = ndimage.gaussian_filter1d(power, SMOOTHED_FREQUENCIES / 2)
    # The fit has taken the column's own direction out of the responses.
    ratio = weights @ theirs / (1 - weights @ power) / np.maximum(theirs.mean(axis=0), 1e-300)
    met = weights[:, None] * (ndimage.gaussian_filter1d(theirs, SMOOTHED_FREQUENCIES, axis=0) + 1e-150)
    return Inflation(np.maximum(ratio, 1), np.maximum(met.sum(axis=0) ** 2 / (met**2).sum(axis=0) - 1, 1))


def simes(p: np.ndarray, weights: np.ndarray | None = None) -> float:
    """One p value from several, against all their nulls together."""
    order = np.argsort(p)
    counted = np.cumsum(np.ones(len(p)) if weights is None else weights[order])
    return float(min((p[order] * counted[-1] / counted).min(), 1.0)) if len(p) else 1.0


def with_interval(values: np.ndarray, deviations: np.ndarray) -> np.ndarray:
    """Value, low and high, along a new last axis."""
    return values[..., None] + deviations[..., None] * (0, -Z_95, Z_95)
