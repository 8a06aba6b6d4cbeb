"""Carrying times from one stream's clock to another's, by pulses that both recorded."""

import numpy as np

TOLERANCE = 0.01  # seconds by which an edge may miss the place that the earlier ones predict
MATCHED = 0.8  # the share of both streams' edges that must have a partner


def paired_edges(ours: np.ndarray, theirs: np.ndarray, reach: float) -> tuple[np.ndarray, np.ndarray] | None:
    """The rising edges that both streams saw, in each one's seconds; or None if these are not the same pulses.

    At the start, the clocks differ by less than `reach`. From there on their drift is followed.
    """
    if min(len(ours), len(theirs)) < 3:
        return None
    shifts = _nearest(theirs, ours[:3]) - ours[:3]
    drift, count = np.array([0.0, np.median(shifts)]), 3
    if abs(drift[1]) > reach:
        return None
    while True:
        early = ours[:count]
        partners = _nearest(theirs, early + np.polyval(drift, early))
        found = np.abs(partners - early - np.polyval(drift, early)) < TOLERANCE + 5e-4 * np.ptp(early) * (count == 3)
        if found.sum() < 2:
            return None
        if count >= len(ours):
            break
        drift, count = np.polyfit(early[found], (partners - early)[found], 1), 2 * count
    shared = partners[found]
    expected_edges = max(
        ((edges >= near[0]) & (edges <= near[-1])).sum() for edges, near in ((ours, ours[found]), (theirs, shared))
    )
    if (
        len(shared) < max(3, MATCHED * expected_edges, MATCHED * min(len(ours), len(theirs)))
        or (np.diff(shared) <= 0).any()
    ):
        return None
    return ours[found], shared


def _nearest(times: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    return times[np.searchsorted((times[1:] + times[:-1]) / 2, wanted)]


def carried(times: np.ndarray, ours: np.ndarray, theirs: np.ndarray, slope: float = 1.0) -> np.ndarray:
    """From our clock to theirs, given the same rising moments on both. `slope` serves where those are too close."""
    if ours[-1] - ours[0] > 0.05 * np.abs(times - ours[0]).max(initial=0):
        slope = (theirs[-1] - theirs[0]) / (ours[-1] - ours[0])
    return np.interp(times, ours, theirs) + (times - times.clip(ours[0], ours[-1])) * slope
