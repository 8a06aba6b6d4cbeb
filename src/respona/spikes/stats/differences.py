"""Whether a unit's events differ more than its firing does at other times."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from respona.spikes.data.clock import lag_ticks, ticks
from respona.spikes.design.blocks import Blocks
from respona.spikes.design.terms import Kernel
from respona.spikes.fitting.signed import Scatter, smooth_directions

SHIFTS = (-1.4, -0.9, 1.1, 1.6)  # in windows: where sham events lie from the real ones
MOST_BINS, FOLDS = 12, 4


@dataclass(frozen=True)
class Windows:
    """Coarse cells of one type's events and of their shams, on the clock of observed seconds."""

    lag_edges: np.ndarray  # (bins + 1,) indices into the kernel's edges
    clock: np.ndarray  # (1 + shifts, events, bins + 1)

    @classmethod
    def of(cls, kernel: Kernel, onsets: np.ndarray, blocks: Blocks, most_events: int) -> "Windows":
        edges = np.unique(np.linspace(0, kernel.size, MOST_BINS + 1).round().astype(int))
        times = onsets[:: -(-len(onsets) // most_events)] + kernel.seconds * np.r_[0, SHIFTS][:, None]
        return cls(edges, blocks.clock(ticks(times)[..., None] + lag_ticks(kernel.edges[edges])))

    def coarse(self, values: np.ndarray) -> np.ndarray:
        """From a value for each of the kernel's bins, along the last axis."""
        return np.add.reduceat(values[..., : self.lag_edges[-1]], self.lag_edges[:-1], axis=-1) / np.diff(
            self.lag_edges
        )


@dataclass(frozen=True)
class Excess:
    """Of the events' variance along a shape."""

    ratio: float  # to the shams'
    sham_variance: float  # over the likelihood's
    p_value: float


def along(shapes: np.ndarray, residuals: np.ndarray, weights: np.ndarray) -> Excess:
    """Along (events, bins) shapes, or one for all. The others are (1 + shifts, events, bins), the real events first."""
    information = (weights * shapes**2).sum(axis=-1)
    seen = information > 0.3 * np.median(information[0]) * weights.sum() / max(weights[0].sum() * len(weights), 1e-12)
    squares = (residuals * shapes).sum(axis=-1) ** 2 / np.maximum(information, 1e-12)
    real, sham = squares[0][seen[0]], squares[1:][seen[1:]]
    if len(real) < 5 or not real.any():
        return Excess(1.0, 1.0, 1.0)
    if len(sham) < len(real) / 2:  # there is hardly any time beside the events, so the likelihood's word must do
        sham = special.chdtri(1, (np.arange(1000) + 0.5) / 1000)
    # The logs of two mean squares, with the real ones taken to have tails no lighter than the shams'.
    usual = max(sham.mean(), 1e-12)
    sham_tails = max(sham.var() / usual**2, 2.0)
    real_tails = max(real.var() / real.mean() ** 2, sham_tails)
    z = np.log(real.mean() / usual) / np.sqrt(real_tails / len(real) + sham_tails / len(sham))
    return Excess(real.mean() / usual, usual, float(special.ndtr(-z)))


def in_any_way(
    residuals: np.ndarray, weights: np.ndarray, way: int = 0, apart_from: np.ndarray | None = None
) -> Excess:
    """Along the events' own most variable smooth direction, or a later `way`, which each fold takes from the others.

    With `apart_from`, only in so far as it is not that shape.
    """
    shapes, fold_of = np.zeros(residuals.shape[1:]), np.arange(residuals.shape[1]) % FOLDS
    if apart_from is not None:
        sizes = (residuals @ apart_from) / np.maximum(weights @ apart_from**2, 1e-12)
        residuals = residuals - weights * sizes[..., None] * apart_from
    for fold in range(FOLDS):
        scatter = Scatter.of(residuals[0, fold_of != fold], weights[0, fold_of != fold])
        if scatter.weights.any():
            lags, noise, covariance = scatter.whitened()
            shapes[np.ix_(fold_of == fold, lags)] = smooth_directions(covariance, way + 1)[way] / noise
    return along(shapes, residuals, weights)
