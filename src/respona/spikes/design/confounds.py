"""Kernels, and lags, that the events' timing cannot tell apart."""

import numpy as np

from respona.spikes.design.timeline import Timeline

ALWAYS, FEWEST_EVENTS, SAMPLE = 0.9, 5, 500


def fixed_delays(timeline: Timeline, times: np.ndarray, bin: float) -> list[tuple[int, int, float]]:
    """(first kernel, second kernel, seconds) where nearly all events of both come that far apart, within a window.

    A kernel pairs with itself if its events are evenly spaced.
    """
    counts, kernel_of, found = np.bincount(timeline.kernel_of), timeline.kernel_of, []
    # A sample of each kernel's events tells as much as all of them.
    for kernel, count in enumerate(counts):
        first = np.flatnonzero(kernel_of == kernel)[:: -(-count // SAMPLE)]
        later = timeline.reach[first] - 1
        second = np.arange(later.sum()) + (first + 1 - np.cumsum(later) + later).repeat(later)
        delays, needed = times[second] - times[first].repeat(later), max(ALWAYS * len(first), FEWEST_EVENTS)
        for other in np.flatnonzero(np.bincount(kernel_of[second]) >= needed):
            own = np.sort(delays[kernel_of[second] == other])
            within = np.searchsorted(own, own + bin / 2) - np.arange(len(own))
            by_chance = len(own) / (timeline.cuts.shape[1] - 1)  # twice what dense events at random would give
            crowded = np.flatnonzero(within >= max(needed, by_chance))
            if len(crowded) and counts[other] * ALWAYS <= count:
                found.append((kernel, int(other), float(np.median(own[crowded[0] :][: within[crowded[0]]]))))
    return found


def describe(delays: list[tuple[int, int, float]], names: list[str]) -> list[str]:
    return [
        f"Events of {names[first]!r} come every {seconds:.3g} s, so a response cannot be told from its echo one "
        "interval later, and the earlier is preferred. Jitter them, or shorten the window."
        if first == second
        else f"{names[second]!r} always comes {seconds:.3g} s after {names[first]!r}, so where their windows overlap "
        "the two kernels cannot be told apart. Jitter them, or shorten the window."
        for first, second, seconds in delays
    ]
