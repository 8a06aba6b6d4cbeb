"""Goodness of fit by time rescaling: in units of the spikes due, a right model's intervals are exponential.

The rate is predicted one step ahead, with the amplitudes and the block's baseline integrated out given the earlier
spikes. The mean rate would reject a right model, and the fitted one would have seen the answer.
"""

import numpy as np
from scipy import special

from respona.compiled import compiled
from respona.spikes import grid
from respona.spikes.grid import POINTS, plus_scaled, read, scaled, times, total, write
from respona.spikes.inference import UnitFit
from respona.spikes.noise import Spikes, boosts
from respona.spikes.timeline import TICKS_PER_SECOND, ticks

QUANTILES = np.linspace(0, 1, 101)
SHRUNK = 1.24
KS_95 = special.kolmogi(0.05) / SHRUNK
_NODES = np.linspace(-4.5, 4.5, POINTS)  # of a block's baseline, in standard deviations
_NORMAL = special.softmax(-(_NODES**2) / 2)


def rescaled_intervals(fit: UnitFit, seed: int) -> np.ndarray:
    """Trials are joined end to end, so that short ones do not censor the long intervals."""
    noise, timeline, baseline = fit.noise, fit.timeline, fit.background.baseline
    assert isinstance(noise, Spikes)
    moments = ticks(noise.times)
    rates = fit.background.drive(noise, np.full(timeline.blocks, baseline.level)) * (timeline.exposure > 0)
    priors = np.vstack([fit.typical().probabilities, _NORMAL], dtype=np.float32)
    intervals, at_spikes = _filter(
        timeline.edges, timeline.cuts, timeline.kernel_of, timeline.block_cuts, moments, rates, boosts(fit.kernels),
        priors, baseline.spread, baseline.correlation, noise.slot,
    )  # fmt: skip
    # A time that was rounded to a clock's step stands for any moment within it.
    chance = np.random.default_rng(seed).random(len(moments))
    if noise.slot:
        return np.abs(intervals - noise.slot * at_spikes * chance)[1:]
    step = np.gcd.reduce(np.diff(moments)) / TICKS_PER_SECOND
    return np.abs(intervals[1:] + step * at_spikes[1:] * np.diff(chance))


def ks_test(intervals: np.ndarray) -> tuple[float, np.ndarray]:
    """The p value, and the intervals' cumulative share at each of the exponential's QUANTILES.

    The mean rate was fitted to these spikes, so the null is Lilliefors's. With Stephens's (1974) correction for
    the count, that is close to Kolmogorov's distribution divided by SHRUNK.
    """
    count, uniform = len(intervals), np.sort(-np.expm1(-intervals / max(intervals.mean(), 1e-300)))
    distance = np.abs(uniform - (np.arange(count) + 0.5) / count).max() + 0.5 / count
    statistic = (distance - 0.2 / count) * (np.sqrt(count) + 0.26 + 0.5 / np.sqrt(count))
    return float(special.kolmogorov(SHRUNK * statistic)), np.searchsorted(uniform, QUANTILES, side="right") / count


@compiled
def _filter(
    edges: np.ndarray,
    cuts: np.ndarray,
    kernel_of: np.ndarray,
    block_cuts: np.ndarray,
    spikes: np.ndarray,
    rates: np.ndarray,
    boost: np.ndarray,
    prior: np.ndarray,
    spread: float,
    correlation: float,
    slot: float,
) -> tuple[np.ndarray, np.ndarray]:
    """The spikes due before each spike, and the rate at it.

    Each factor on the rate has an independent belief over a grid: one for each event, and last the baseline's.
    """
    events, lags = len(cuts), boost.shape[1]
    belief, factors = prior.copy(), np.empty_like(prior)
    gain, lag_of, active = np.empty(events + 1), np.zeros(events, np.intp), np.empty(events + 1, np.intp)
    intervals, at_spikes, offsets = np.zeros(len(spikes) + 1), np.zeros(len(spikes)), np.zeros(POINTS, np.float32)
    first, last, block, spike, mean, variance = 0, 0, 0, 0, 0.0, spread**2
    for segment in range(len(rates)):
        if segment == block_cuts[block]:
            if block:
                mean = total(times(read(belief, events), read(offsets, 0)))
                variance = max(
                    total(times(times(read(belief, events), read(offsets, 0)), read(offsets, 0))) - mean**2, 0
                )
            deviation = np.sqrt(correlation**2 * variance + (1 - correlation**2) * spread**2)
            for point in range(POINTS):
                offsets[point] = correlation * mean + _NODES[point] * deviation
                belief[events, point], factors[events, point] = _NORMAL[point], np.exp(offsets[point])
            gain[events] = total(times(read(belief, events), read(factors, events)))
            block += 1
        while last < events and cuts[last, 0] == segment:
            last += 1
        while first < last and cuts[first, -1] == segment:
            first += 1
        for event in range(first, last):
            active[event - first] = event
            if cuts[event, lag_of[event]] == segment:
                write(factors, event, read(boost, kernel_of[event] * lags + lag_of[event]))
                gain[event] = total(times(read(belief, event), read(factors, event)))
                lag_of[event] += 1
        count, now = last - first + 1, edges[segment]
        active[count - 1] = events
        while rates[segment] > 0:
            fires = spike < len(spikes) and spikes[spike] < edges[segment + 1]
            until = spikes[spike] if fires else edges[segment + 1]
            rate = rates[segment]
            for place in range(count):
                rate *= gain[active[place]]
            hazard = np.log1p(rate * slot) / slot if slot else rate
            due, relief = hazard * (until - now) / TICKS_PER_SECOND, 1.0
            for place in range(count):
                own = active[place]
                factor = read(factors, own)
                weights = times(read(belief, own), grid.exp(scaled(factor, -due / gain[own])))
                if due > 1e-3:  # silence makes a high factor less likely, and so lowers the rate as it lasts
                    relief *= -np.log(total(weights)) / due
                if fires:
                    weights = times(weights, factor)
                weights = plus_scaled(scaled(weights, 1 / total(weights)), read(prior, own), 1e-12)  # against underflow
                write(belief, own, weights)
                gain[own] = total(times(weights, factor))
            intervals[spike] += due * relief
            if not fires:
                break
            at_spikes[spike], now = hazard, until
            spike += 1
    return intervals[:-1], at_spikes
