"""A filter that predicts the rate one step ahead, with the amplitudes and the block's baseline integrated out."""

import numpy as np
from scipy import special

from respona.compute.compiled import compiled, inlined
from respona.spikes.loops.grid import POINTS, exp, plus_scaled, read, scaled, times, total, write

_LONGEST_WAIT = 0.5  # in spikes due
_NODES = np.linspace(-4.5, 4.5, POINTS)  # of a block's baseline, in standard deviations
_ONES = np.ones(POINTS, np.float32)
NORMAL = special.softmax(-(_NODES**2) / 2)


@compiled
def predicted_intervals(
    clock: np.ndarray,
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
    """The spikes due before each spike, and the rate at it. `spikes` and the segments' edges are on one `clock`.

    Each factor on the rate has an independent belief over a grid: one for each event, and last the baseline's.
    Beliefs are renewed at a spike, a block's end, or after a long wait. Until then `excess` holds, for each point, how
    many more spikes were due than at the factor's mean.
    """
    events, lags = len(cuts), boost.shape[1]
    belief, factors, excess = prior.copy(), np.empty(prior.shape, np.float32), np.zeros(prior.shape, np.float32)
    gain, since, lag_of = np.ones(events + 1), np.zeros(events + 1), np.zeros(events, np.intp)
    intervals, at_spikes, offsets = np.zeros(len(spikes) + 1), np.zeros(len(spikes)), np.zeros(POINTS, np.float32)
    unrenewed, first, last, block, spike, mean, variance, expected = 0, 0, 0, 0, 0, 0.0, spread**2, 0.0
    for segment in range(len(rates)):
        if segment == block_cuts[block]:
            if block:
                moments = times(read(belief, events), read(offsets, 0))
                mean = total(moments)
                variance = max(total(times(moments, read(offsets, 0))) - mean**2, 0)
            deviation = np.sqrt(correlation**2 * variance + (1 - correlation**2) * spread**2)
            for point in range(POINTS):
                offsets[point] = correlation * mean + _NODES[point] * deviation
                belief[events, point], factors[events, point] = NORMAL[point], np.exp(offsets[point])
            gain[events] = total(times(read(belief, events), read(factors, events)))
            block += 1
        while last < events and cuts[last, 0] == segment:
            write(factors, last, read(_ONES, 0))
            since[last] = expected
            last += 1
        rate = rates[segment] * gain[events]
        for event in range(first, last):
            if cuts[event, lag_of[event]] == segment:
                _add_excess(excess, factors, gain, since, event, expected)
                ended = lag_of[event] == lags
                write(factors, event, read(_ONES, 0) if ended else read(boost, kernel_of[event] * lags + lag_of[event]))
                gain[event] = 1.0 if ended else total(times(read(belief, event), read(factors, event)))
                lag_of[event] += 1
                first += ended
            rate *= gain[event]
        now = clock[segment]
        while True:
            fires = rate > 0 and spike < len(spikes) and spikes[spike] < clock[segment + 1]
            until = spikes[spike] if fires else clock[segment + 1]
            hazard = np.log1p(rate * slot) / slot if slot else rate
            expected += hazard * (until - now)
            if not (fires or expected > _LONGEST_WAIT or segment + 1 == block_cuts[block]):
                break
            # Spikes that rounding has tied would raise every belief with no silence between them to lower it.
            rate, relief, tied = rates[segment], 1.0, fires and spike > 0 and spikes[spike] == spikes[spike - 1]
            for place in range(unrenewed, last + 1):
                factor = place if place < last else events
                _add_excess(excess, factors, gain, since, factor, expected)
                weights = times(
                    read(belief, factor),
                    exp(plus_scaled(scaled(read(_ONES, 0), -expected), read(excess, factor), -1.0)),
                )
                if expected > 1e-3:  # silence makes a high factor less likely, and so lowers the rate as it lasts
                    relief *= -np.log(total(weights)) / expected
                if fires and not tied:
                    weights = times(weights, read(factors, factor))
                weights = plus_scaled(
                    scaled(weights, 1 / total(weights)), read(prior, factor), 1e-12
                )  # against underflow
                write(belief, factor, weights)
                write(excess, factor, scaled(weights, 0.0))
                gain[factor], since[factor] = total(times(weights, read(factors, factor))), 0.0
                rate *= gain[factor]
            intervals[spike] += expected * relief
            unrenewed, expected = first, 0.0
            if not fires:
                break
            at_spikes[spike], now = hazard, until
            spike += 1
    return intervals[:-1], at_spikes


@inlined
def _add_excess(
    excess: np.ndarray, factors: np.ndarray, gain: np.ndarray, since: np.ndarray, factor: int, expected: float
) -> None:
    """For the time since this factor last changed."""
    more = plus_scaled(read(excess, factor), read(factors, factor), (expected - since[factor]) / gain[factor])
    write(excess, factor, plus_scaled(more, read(_ONES, 0), since[factor] - expected))
    since[factor] = expected
