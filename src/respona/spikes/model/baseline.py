"""The baseline: each block's log rate is the unit's mean, plus a slow drift, plus a part of the block's own.

How far blocks spread, how much of that is drift, and how slow it is, are averaged by evidence.
"""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from scipy.linalg import blas

from respona.spikes.loops import kalman, regression

_SHARES_AND_CORRELATIONS = [(0.0, 0.9), *product((0.3, 0.6, 0.85, 0.98), (0.7, 0.9, 0.97, 0.995))]
_SPREADS, _SHARES, _CORRELATIONS = np.array(
    [(spread, *pair) for spread in np.geomspace(0.01, 3, 18) for pair in _SHARES_AND_CORRELATIONS]
).T.copy()
_LEAST_WEIGHT = 1e-12


@dataclass(frozen=True)
class Baseline:
    levels: np.ndarray  # (blocks,) log rates, or a trace's levels
    mean: float
    spread: float = 0.3  # the standard deviation of the levels under the prior
    drift_share: float = 0.3  # of their variance
    correlation: float = 0.9  # of the drift, from one block to the next

    @classmethod
    def flat(cls, level: float, blocks: int) -> "Baseline":
        return cls(np.full(blocks, level), level)

    @property
    def process(self) -> tuple[float, float, float]:
        """The drift's variance and correlation, and the variance of a block's own part."""
        return self.spread**2 * self.drift_share, self.correlation, self.spread**2 * (1 - self.drift_share)

    @property
    def precision(self) -> float:
        """Of a block's level under the prior, given its neighbours' drift."""
        drift, correlation, own_variance = self.process
        return 1 / (own_variance + drift * (1 - correlation**2) / (1 + correlation**2))

    def toward(self, target: "Baseline", farthest: float) -> "Baseline":
        """With no block moved farther than this."""
        return replace(target, levels=self.levels + (target.levels - self.levels).clip(-farthest, farthest))

    def relearned(self, residuals: np.ndarray, weights: np.ndarray) -> "Baseline":
        """With the prior that each block's residual and weight support."""
        seen = self.levels - self.mean + residuals / np.maximum(weights, _LEAST_WEIGHT)
        logs = kalman.log_evidence(seen, weights, _SPREADS**2 * _SHARES, _CORRELATIONS, _SPREADS**2 * (1 - _SHARES))
        shares = np.exp(logs - logs.max())
        shares /= shares.sum()
        # Means, not the best prior, so that the fit cannot flip between two neighbours for ever.
        drifting = shares * _SHARES + 1e-300
        return replace(
            self,
            spread=float(np.exp(shares @ np.log(_SPREADS))),
            drift_share=float(drifting.sum()),
            correlation=float(1 - np.exp(drifting @ np.log(1 - _CORRELATIONS) / drifting.sum())),
        )


class FreeBaseline:
    """The baseline, integrated out of a Newton step that it shares with other parameters.

    What the columns do within blocks is untouched. What their block means do is weighed against the baseline's prior.
    """

    def __init__(self, baseline: Baseline, residuals: np.ndarray, weights: np.ndarray, shared: np.ndarray) -> None:
        """From each block's residual and weight, and its (blocks, parameters) columns times the weights."""
        self.baseline, self.residuals, self.weights = baseline, residuals, weights
        floored = np.maximum(weights, _LEAST_WEIGHT)
        # Each block's mean of the columns; the level that its spikes alone would give it; and a constant.
        self._seen = np.empty((len(weights), shared.shape[1] + 2))
        np.divide(shared, floored[:, None], out=self._seen[:, :-2])
        self._seen[:, -2], self._seen[:, -1] = baseline.levels + residuals / floored, 1
        whitened = kalman.whiten(self._seen, weights, *baseline.process)
        constant = whitened[:, -1]
        self._on_mean = constant @ whitened[:, :-1] / (constant @ constant)
        whitened = whitened[:, :-1] - np.outer(constant, self._on_mean)
        self._between, self._surprises = whitened[:, :-1], whitened[:, -1]

    def score(self, plain: np.ndarray) -> np.ndarray:
        """The parameters' gradient with the baseline free, from that with it held."""
        return plain - self.residuals @ self._seen[:, :-2] + self._surprises @ self._between

    def block_scores(self, plain: np.ndarray) -> np.ndarray:
        """The same for each block's part of the gradient. Under the model, these parts are uncorrelated."""
        return plain - self.residuals[:, None] * self._seen[:, :-2] + self._surprises[:, None] * self._between

    def information(self, plain: np.ndarray) -> np.ndarray:
        """The same for their information, which is written over `plain`."""
        if not plain.size:
            return plain
        within = self._seen[:, :-2] * np.sqrt(self.weights)[:, None]
        lower = plain.T  # BLAS takes its matrices by columns
        for sign, rows in ((1, self._between), (-1, within)):
            lower = blas.dsyrk(sign, rows.T, 1, lower, lower=True, overwrite_c=True)
        return regression.mirrored(lower.T)

    def after(self, step: np.ndarray) -> Baseline:
        """The best baseline once the parameters have taken this step. A block of no weight gets its prediction."""
        mean = self._on_mean[-1] - self._on_mean[:-1] @ step
        seen = self._seen[:, -2] - self._seen[:, :-2] @ step - mean
        return replace(
            self.baseline, levels=mean + kalman.smooth(seen, self.weights, *self.baseline.process), mean=mean
        )
