"""Whether a unit's firing is more than noise, before its events are sought."""

import numpy as np
from scipy import special

from respona.spikes.model.baseline import Baseline, FreeBaseline
from respona.spikes.model.observations import Observations
from respona.spikes.stats.variance import simes

ROUNDS = 6  # of the baseline's fit


def p_clustered(data: Observations, lags: int) -> float:
    """Against the residuals on a regular timeline being independent, out to so many lags."""
    timeline = data.timeline
    baseline = Baseline.flat(data.first_level(), timeline.blocks)
    for _ in range(ROUNDS):
        by_block = [timeline.sum_blocks(part) for part in data.moments(data.drive(baseline.levels))]
        free = FreeBaseline(baseline.relearned(*by_block), by_block[0], by_block[1], np.empty((timeline.blocks, 0)))
        baseline = baseline.toward(free.after(np.empty(0)), 1.0)
    residuals, weights = data.moments(data.drive(baseline.levels))
    # Fitting a block's baseline leaves its residuals slightly opposed, which only favours the null.
    sums, squares = np.r_[0, np.cumsum(residuals)], np.r_[0, np.cumsum(residuals**2)]
    if not data.likelihood.of_spikes:
        weights = weights * (residuals @ residuals) / weights.sum()
    expected, p = np.r_[0, np.cumsum(weights)], []
    for reach in 2 ** np.arange(int(np.log2(lags)) + 1):
        pairs = residuals[reach:] @ (sums[reach:-1] - sums[: -reach - 1])
        before = np.maximum(expected[reach:-1] - expected[: -reach - 1], squares[reach:-1] - squares[: -reach - 1])
        p.append(special.ndtr(-pairs / np.sqrt(weights[reach:] @ before + 1e-12)))
    return simes(np.array(p))
