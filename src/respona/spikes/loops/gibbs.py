"""Gibbs sampling of events on a regular grid of bins. `state[bin]` is the event's index into SIZES, or -1 for none.

A move renews a run of bins that holds at most one event, so that an event can shift as well as come and go.
"""

from typing import Any

import numpy as np

from respona.compute.compiled import compiled
from respona.compute.vectors import LANES, add_to, at_least, exp, full, highest, load, store, total

SIZES = 1.25 ** np.arange(-7, 9)  # the amplitudes that an event may have
assert len(SIZES) == LANES, "The loops below hold all sizes in one vector."
_SIZES_32 = SIZES.astype(np.float32)
FORBIDDEN = 1e4  # nats
LONGEST_RUN, OWN = 4, 2  # bins


@compiled
def sample(
    of_spikes: bool,
    kernel: np.ndarray,
    bin_odds: np.ndarray,
    size_odds: np.ndarray,
    totals: np.ndarray,
    current: np.ndarray,
    state: np.ndarray,
    tally: np.ndarray,
    run: int,
    apart: int,
    rng: np.random.Generator,
) -> None:
    """One sweep. Updates `current` and `state`, and adds each bin's and size's probability to `tally`.

    No event comes within `apart` bins of another.
    For spikes, `totals` are counts and `current` is expected counts. For a trace they are weights and residuals.
    """
    excess = np.expm1(np.minimum(np.maximum(kernel[:, None] * SIZES, -15.0), 15.0))
    excess_32, odds, bins = excess.astype(np.float32), np.empty(LONGEST_RUN * LANES, np.float32), len(state)
    start, size_prior = -int(rng.integers(0, run)), load(size_odds.astype(np.float32), 0)
    while start < bins:
        first, last = max(start, 0), min(start + run, bins)
        start += run
        held = 0
        for place in range(first, last):
            held += state[place] >= 0
        step = 1 if held > 1 else last - first
        for begin in range(first, last, step):
            for place in range(begin, begin + step):
                if state[place] >= 0:
                    held -= 1
                    _place(of_spikes, kernel, excess, totals, current, place, state[place], -1)
                    state[place] = -1
            # A crowded run stays crowded, since the other kind of move could not bring it back.
            may_be_empty = held != 1
            top = 0.0 if may_be_empty else -np.inf
            for offset in range(step):
                logs = _log_likelihoods(of_spikes, kernel, excess_32, totals, current, begin + offset)
                prior = bin_odds[begin + offset]
                for near in range(max(begin + offset - apart, 0), min(begin + offset + apart + 1, bins)):
                    prior -= FORBIDDEN * (state[near] >= 0)
                store(odds, offset * LANES, logs + size_prior + prior)
                top = max(top, highest(load(odds, offset * LANES)))
            none = whole = (np.exp(-top) if top else 1.0) if may_be_empty else 0.0
            for offset in range(step):
                store(odds, offset * LANES, exp(at_least(load(odds, offset * LANES) - top, -40)))
                whole += total(load(odds, offset * LANES))
            for offset in range(step):
                add_to(tally, (begin + offset) * LANES, load(odds, offset * LANES) * (1 / whole))
            left, choice = rng.random() * whole - none, 0
            while left > 0 and choice < step * LANES:
                left -= odds[choice]
                if left <= 0:
                    held += 1
                    state[begin + choice // LANES] = choice % LANES
                    _place(of_spikes, kernel, excess, totals, current, begin + choice // LANES, choice % LANES, 1)
                choice += 1


@compiled
def _log_likelihoods(
    of_spikes: bool, kernel: np.ndarray, excess: np.ndarray, totals: np.ndarray, current: np.ndarray, place: int
) -> Any:
    """Of an event of each size at this bin, against none."""
    sizes, expected_count, linear, curvature = load(_SIZES_32, 0), full(0), 0.0, 0.0
    if of_spikes:
        for lag in range(len(kernel)):
            linear += totals[np.uintp(place + lag)] * kernel[lag]
        for lag in range(len(kernel)):
            expected_count += load(excess, lag * LANES) * current[np.uintp(place + lag)]
        return sizes * linear - expected_count
    for lag in range(len(kernel)):
        linear += current[np.uintp(place + lag)] * kernel[lag]
        curvature += totals[np.uintp(place + lag)] * kernel[lag] ** 2
    return sizes * (linear - sizes * (curvature / 2))


@compiled
def _place(
    of_spikes: bool,
    kernel: np.ndarray,
    excess: np.ndarray,
    totals: np.ndarray,
    current: np.ndarray,
    place: int,
    size: int,
    sign: int,
) -> None:
    """Add an event, or with a negative sign take it away."""
    for lag in range(len(kernel)):
        if not of_spikes:
            current[place + lag] -= sign * SIZES[size] * kernel[lag] * totals[place + lag]
        elif sign > 0:
            current[place + lag] *= 1 + excess[lag, size]
        else:
            current[place + lag] /= 1 + excess[lag, size]


@compiled
def neighbours(marks: np.ndarray, reach: int) -> np.ndarray:
    """The marks within reach of each bin, except those so close that they may be its own event, shifted."""
    before, counts = np.zeros(len(marks) + 1), np.empty(len(marks))
    for place in range(len(marks)):
        before[place + 1] = before[place] + marks[place]
    for place in range(len(marks)):
        counts[place] = before[min(place + reach + 1, len(marks))] - before[max(place - reach, 0)]
        counts[place] -= before[min(place + OWN + 1, len(marks))] - before[max(place - OWN, 0)]
    return counts


@compiled
def gather(probability: np.ndarray, order: np.ndarray, reach: int, most: float) -> np.ndarray:
    """Each bin's event, or -1. In the order given, a free bin starts one and takes the free bins within reach.

    Where those would hold more than `most` events, it reaches less far.
    """
    owner, events = np.full(len(probability), -1), 0
    for centre in order:
        if owner[centre] >= 0:
            continue
        for distance in range(reach, -1, -1):
            near = slice(max(centre - distance, 0), centre + distance + 1)
            if not distance or (probability[near] * (owner[near] < 0)).sum() <= most:
                owner[near] = np.where(owner[near] < 0, events, owner[near])
                break
        events += 1
    return owner
