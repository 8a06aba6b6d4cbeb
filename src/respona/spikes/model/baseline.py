"""The baseline log rate: blocks vary about the unit's level, and neighbours may resemble each other.

The prior is a first-order autoregression, whose spread and correlation are chosen by evidence.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from respona.compute.compiled import compiled

# Each standard deviation, in log rate, with each correlation.
_SPREADS, _CORRELATIONS = map(np.ravel, np.meshgrid(np.geomspace(0.01, 3, 20), [0, 0.5, 0.8, 0.95, 0.99]))
_MOMENTS = np.array([np.ones(len(_SPREADS)), np.log(_SPREADS), _CORRELATIONS])


@dataclass(frozen=True)
class Baseline:
    level: float
    offsets: np.ndarray  # (blocks,)
    spread: float = 0.3
    correlation: float = 0.0

    @property
    def log_rates(self) -> np.ndarray:
        return self.level + self.offsets

    def from_neighbours(self) -> np.ndarray:
        """Each block's log rate as the blocks on either side predict it."""
        padded = np.concatenate([self.offsets[1:2], self.offsets, self.offsets[-2:-1]])
        return self.level + (padded[:-2] + padded[2:]) * self.correlation / (1 + self.correlation**2)

    def toward(self, target: "Baseline", share: float) -> "Baseline":
        level = self.level + share * (target.level - self.level)
        return Baseline(
            level, self.offsets + share * (target.offsets - self.offsets), target.spread, target.correlation
        )

    @property
    def precision(self) -> float:
        """Of a block's offset under the prior, given its neighbours'."""
        return (1 + self.correlation**2) / (self.spread**2 * (1 - self.correlation**2))

    def relearned(self, residuals: np.ndarray, weights: np.ndarray) -> "Baseline":
        """With the prior that each block's residual and weight support."""
        evidence = _evidence(weights * self.offsets + residuals, weights, _SPREADS, _CORRELATIONS)
        shares = np.exp(evidence - evidence.max())
        # Means, not the best pair, so that the fit cannot flip between two neighbours for ever.
        whole, log_spread, correlation = _MOMENTS @ shares
        return Baseline(self.level, self.offsets, math.exp(log_spread / whole), correlation / whole)

    def eliminate(
        self, residuals: np.ndarray, weights: np.ndarray, shared: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, Callable[[np.ndarray], "Baseline"]]:
        """Take the baseline out of a Newton step that it shares with other parameters.

        `shared` is the (blocks, parameters) cross information. Returns what their score and information
        lose to the baseline, and the function from their step to the new baseline.
        """
        log_rates, innovation = self.log_rates, self.spread**2 * (1 - self.correlation**2)
        columns = np.empty((len(weights), shared.shape[1] + 2))
        columns[:, :-2], columns[:, -2], columns[:, -1] = shared, weights, residuals + weights * log_rates
        solved, with_level = _solve_offsets(weights, self.precision, self.correlation, innovation, columns)
        lost = columns.T @ solved[:, :-2] + with_level[:, None] * (with_level[:-2] / with_level[-2])

        def after(step: np.ndarray) -> Baseline:
            level = (with_level[-1] - with_level[:-2] @ step) / with_level[-2]
            offsets = solved[:, -1] - level * solved[:, -2] - solved[:, :-2] @ step
            return Baseline(level, offsets, self.spread, self.correlation)

        return lost[-1] - log_rates @ shared, lost[:-2], after


@compiled
def _solve_offsets(
    weights: np.ndarray, precision: float, correlation: float, innovation: float, columns: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The columns under the offsets' tridiagonal precision, and what each still shares with the level."""
    blocks, width = columns.shape
    solved, with_level, diagonal = np.empty((blocks, width)), np.zeros(width), np.empty(blocks)
    beside = -correlation / innovation
    for row in range(blocks):
        ratio = beside / diagonal[row - 1] if row else 0.0
        diagonal[row] = (
            weights[row] + precision - ratio * beside + (row == 0 or row == blocks - 1) * correlation * beside
        )
        for column in range(width):
            solved[row, column] = columns[row, column] - (ratio * solved[row - 1, column] if row else 0.0)
    for row in range(blocks - 1, -1, -1):
        for column in range(width):
            known = beside * solved[row + 1, column] if row + 1 < blocks else 0.0
            solved[row, column] = (solved[row, column] - known) / diagonal[row]
            with_level[column] += columns[row, column] - weights[row] * solved[row, column]
    return solved, with_level


@compiled
def _evidence(linear: np.ndarray, information: np.ndarray, spreads: np.ndarray, correlations: np.ndarray) -> np.ndarray:
    """Log evidence of each pair of spread and correlation, by a Kalman filter on the quadratic log likelihood."""
    count = len(spreads)
    evidence, means, variances, determinants = np.zeros(count), np.zeros(count), np.empty(count), np.ones(count)
    for pair in range(count):
        variances[pair] = spreads[pair] ** 2
    for block in range(len(linear)):
        pull, weight = linear[block], information[block]
        for pair in range(count):
            mean, variance, correlation = means[pair], variances[pair], correlations[pair]
            residual, shrink = pull - weight * mean, 1 + variance * weight
            evidence[pair] += (mean * (pull + residual) + variance / shrink * residual**2) / 2
            determinants[pair] *= shrink
            means[pair] = correlation * (mean + variance / shrink * residual)
            variances[pair] = correlation**2 * (variance / shrink) + (1 - correlation**2) * spreads[pair] ** 2
        for pair in range(count if block % 16 == 15 or block == len(linear) - 1 else 0):  # one log serves many blocks
            evidence[pair] -= np.log(determinants[pair]) / 2
            determinants[pair] = 1.0
    return evidence
