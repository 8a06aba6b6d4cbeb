"""From spike times, or traces on a clock of their own, to a response in each frame."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from respona.errors import UserError
from respona.images.data.scan import numbers
from respona.io.arrays import check_bytes
from respona.movies.data.timeline import Timeline

LEAST_OVERLAP = 0.5  # of the frames, which must lie within the recording
SILENCE = 20  # times the mean interval between all units' spikes, and at least a second: the recording has ended
PAUSE, SHORTEST_PAUSE, PAUSING_UNITS = 300, 10.0, 3  # the same for a pause within it, and the units that show one
SAMPLE_GAP = 3  # times the usual interval between samples


def count_spikes(spikes: Mapping[Any, Any], timeline: Timeline, observed: Mapping[str, np.ndarray]) -> np.ndarray:
    """(frames, units) counts in each frame's first period, and NaN where nothing was recorded.

    `observed` has the (stretches, 2) of any unit that states them.
    """
    by_unit = {unit: np.sort(numbers(times, f"spike times of unit {unit}").ravel()) for unit, times in spikes.items()}
    active = [times for times in by_unit.values() if len(times)]
    if not active or not all(np.isfinite(times[[0, -1]]).all() for times in active):
        raise UserError("There are no spikes, or some have no finite time. Give each unit's times in seconds.")
    every, starts, ends = np.sort(np.concatenate(active)), timeline.times, timeline.ends
    interval = (every[-1] - every[0]) / len(every)
    slack = max(1.0, SILENCE * interval)
    outside = (starts < every[0] - slack) | (ends > every[-1] + slack)
    _check_overlap(outside, timeline, "spikes", every[0], every[-1])
    if len(active) >= PAUSING_UNITS:
        for before in np.flatnonzero(np.diff(every) > max(SHORTEST_PAUSE, PAUSE * interval)):
            outside |= (starts > every[before]) & (ends < every[before + 1])
    check_bytes(4 * len(starts) * len(by_unit))
    counts = np.empty((len(starts), len(by_unit)), np.float32)
    for column, (unit, times) in zip(counts.T, by_unit.items(), strict=True):
        column[:] = np.searchsorted(times, ends) - np.searchsorted(times, starts)
        if len(stretches := observed.get(unit, np.empty((0, 2)))):
            stretch = np.searchsorted(stretches[:, 0], starts, "right") - 1
            column[(stretch < 0) | (ends > stretches[stretch, 1])] = np.nan
    counts[outside] = np.nan
    return counts


def sample_traces(traces: Sequence[np.ndarray], times: np.ndarray, timeline: Timeline) -> np.ndarray:
    """(frames, cells): each frame's mean of the line through a trace's samples, and NaN in a gap."""
    if len(times) < 2 or (np.diff(times) <= 0).any():
        raise UserError("The imaging series' times do not rise. Correct them.")
    starts, ends, step = timeline.times, timeline.ends, float(np.median(np.diff(times)))
    following = np.searchsorted(times, (starts + ends) / 2).clip(1, len(times) - 1)
    outside = (starts < times[0] - step) | (ends > times[-1] + step)
    _check_overlap(outside, timeline, "samples", times[0], times[-1])
    points = int(np.ceil(0.9 / (step * timeline.rate)))
    within = starts + (ends - starts) * (np.arange(points)[:, None] + 0.5) / points
    check_bytes(4 * len(starts) * len(traces))
    means = np.stack([np.interp(within, times, cell).mean(0).astype(np.float32) for cell in traces], axis=1)
    means[outside | (np.diff(times)[following - 1] > SAMPLE_GAP * step)] = np.nan
    return means


def _check_overlap(outside: np.ndarray, timeline: Timeline, what: str, first: float, last: float) -> None:
    if not timeline.on_one_clock:
        raise UserError(f"The {what} can be placed in separate clips only by each frame's time. Give frame_times.")
    if outside.mean() > 1 - LEAST_OVERLAP:
        raise UserError(
            f"Most frames ({timeline.times.min():g} to {timeline.times.max():g} s) fall outside the {what} ({first:g} "
            f"to {last:g} s). Are they on different clocks? Give the frames' times on that of the {what}."
        )
