"""The baseline log rate: blocks vary about the unit's level, and neighbours may resemble each other.

The prior is a first-order autoregression, whose spread and correlation are chosen by evidence.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from respona.compiled import compiled

# Each standard deviation, in log rate, with each correlation.
_SPREADS, _CORRELATIONS = map(np.ravel, np.meshgrid(np.geomspace(0.01, 3, 20), [0, 0.5, 0.8, 0.95, 0.99]))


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
        padded = np.pad(self.offsets, 1, mode="reflect")
        return self.level + (padded[:-2] + padded[2:]) * self.correlation / (1 + self.correlation**2)

    def toward(self, target: "Baseline", share: float) -> "Baseline":
        level = self.level + share * (target.level - self.level)
        return replace(target, level=level, offsets=self.offsets + share * (target.offsets - self.offsets))

    @property
    def precision(self) -> float:
        """Of a block's offset under the prior, given its neighbours'."""
        return (1 + self.correlation**2) / (self.spread**2 * (1 - self.correlation**2))

    def relearned(self, residuals: np.ndarray, weights: np.ndarray) -> "Baseline":
        """With the prior that each block's residual and weight support."""
        evidence = _evidence(weights * self.offsets + residuals, weights, _SPREADS, _CORRELATIONS)
        shares = np.exp(evidence - evidence.max())
        shares /= shares.sum()
        # Means, not the best pair, so that the fit cannot flip between two neighbours for ever.
        return Baseline(self.level, self.offsets, np.exp(shares @ np.log(_SPREADS)), shares @ _CORRELATIONS)

    def eliminate(
        self, residuals: np.ndarray, weights: np.ndarray, shared: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, Callable[[np.ndarray], "Baseline"]]:
        """Take the baseline out of a Newton step that it shares with other parameters.

        `shared` is the (blocks, parameters) cross information. Returns what their score and information
        lose to the baseline, and the function from their step to the new baseline.
        """
        innovation = self.spread**2 * (1 - self.correlation**2)
        diagonal = weights + self.precision
        diagonal[[0, -1]] -= self.correlation**2 / innovation
        columns = np.column_stack([shared, weights, residuals + weights * self.log_rates])
        solved = _solve_tridiagonal(diagonal, -self.correlation / innovation, columns.copy())
        by_offsets = columns.T @ solved
        with_level = columns.sum(axis=0) - by_offsets[-2]
        lost = by_offsets[:, :-2] + np.outer(with_level, with_level[:-2]) / with_level[-2]

        def after(step: np.ndarray) -> Baseline:
            level = (with_level[-1] - with_level[:-2] @ step) / with_level[-2]
            return replace(self, level=level, offsets=solved @ np.append(-step, (-level, 1)))

        return lost[-1] - self.log_rates @ shared, lost[:-2], after


@compiled
def _solve_tridiagonal(diagonal: np.ndarray, beside: float, columns: np.ndarray) -> np.ndarray:
    """In place, and without the GIL."""
    for row in range(1, len(diagonal)):
        ratio = beside / diagonal[row - 1]
        diagonal[row] -= ratio * beside
        for column in range(columns.shape[1]):
            columns[row, column] -= ratio * columns[row - 1, column]
    for row in range(len(diagonal) - 1, -1, -1):
        for column in range(columns.shape[1]):
            known = beside * columns[row + 1, column] if row + 1 < len(diagonal) else 0.0
            columns[row, column] = (columns[row, column] - known) / diagonal[row]
    return columns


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
