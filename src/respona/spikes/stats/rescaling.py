"""Goodness of fit by time rescaling: in units of the spikes due, a right model's intervals are exponential.

The rate is predicted one step ahead, with the amplitudes and the block's baseline integrated out given the earlier
spikes. The mean rate would reject a right model, and the fitted one would have seen the answer.
"""

import numpy as np
from scipy import special

from respona.spikes.data.clock import TICKS_PER_SECOND, ticks
from respona.spikes.loops import rescaling
from respona.spikes.model.baseline import Baseline
from respona.spikes.model.observations import Spikes, boosts

QUANTILES = np.linspace(0, 1, 101)
SHRUNK = 1.24
LONGEST = 15.0  # spikes due: a right model waits longer once in three million intervals
KS_95 = special.kolmogi(0.05) / SHRUNK


def rescaled_intervals(
    spikes: Spikes, baseline: Baseline, kernels: np.ndarray, priors: np.ndarray, seed: int
) -> np.ndarray:
    """`priors` is (events, grid). Trials are joined end to end, so that short ones do not censor the long intervals."""
    timeline, beliefs = spikes.timeline, np.vstack([priors, rescaling.NORMAL], dtype=np.float32)
    intervals, hazards = rescaling.predicted_intervals(
        spikes.clock, timeline.cuts, timeline.kernel_of, timeline.block_cuts, spikes.on_clock,
        np.exp(baseline.mean) * (spikes.exposure > 0), boosts(kernels), beliefs, baseline.spread,
        baseline.drift_share * baseline.correlation, spikes.slot,
    )  # fmt: skip
    # A time that was rounded to a clock's step stands for any moment within it.
    chance, hazards = np.random.default_rng(seed).random(len(intervals)), hazards * spikes.pace()
    if spikes.slot:
        return np.abs(intervals - spikes.slot * hazards * chance)[1:]
    step = np.gcd.reduce(np.diff(ticks(spikes.times))) / TICKS_PER_SECOND
    return np.abs(intervals[1:] + step * hazards[1:] * np.diff(chance))


def ks_test(intervals: np.ndarray) -> tuple[float, float, np.ndarray]:
    """The p value, the distance, and the intervals' cumulative share at each of the exponential's QUANTILES.

    The mean rate was fitted to these spikes, so the null is Lilliefors's. With Stephens's (1974) correction for
    the count, that is close to Kolmogorov's distribution divided by SHRUNK.
    """
    intervals = intervals.clip(max=LONGEST)  # so that one wild prediction does not rescale all the others
    count, uniform = len(intervals), np.sort(-np.expm1(-intervals / max(intervals.mean(), 1e-300)))
    distance = np.abs(uniform - (np.arange(count) + 0.5) / count).max() + 0.5 / count
    statistic = (distance - 0.2 / count) * (np.sqrt(count) + 0.26 + 0.5 / np.sqrt(count))
    curve = np.searchsorted(uniform, QUANTILES, side="right") / count
    return float(special.kolmogorov(SHRUNK * statistic)), float(distance), curve
