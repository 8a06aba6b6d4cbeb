"""What a fit will use of a recording, and what it leaves out and why. Checked before any unit is fitted."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from respona.errors import UserError
from respona.spikes.recording import DAY, Recording
from respona.spikes.settings import SpikeSettings
from respona.spikes.timeline import Timeline, longest_block, split_into_blocks, ticks
from respona.status import record_dropped

MAX_KERNEL_VALUES = 6_000  # kernels x bins
MAX_CELLS = 30_000_000  # events x bins
MAX_OVERLAPS = 1_000_000_000  # pairs of overlapping events x bins
MAX_OBSERVED = 30 * DAY
MARGIN_BLOCKS = 3  # without trials, the baseline is fitted this far beyond the first and last event


@dataclass(frozen=True)
class Design:
    timeline: Timeline
    blocks: np.ndarray  # (blocks, 2) starts and stops of the observed time
    event_rows: np.ndarray  # the timeline's events, as rows of the events table
    kernel_names: list[str]
    dropped: list[dict[str, Any]]

    @classmethod
    def plan(cls, recording: Recording, settings: SpikeSettings) -> "Design":
        times, lag_edges = recording.event_times, np.array(settings.lag_edges)
        windows = times[:, None] + lag_edges[[0, -1]]
        observed = _observed_time(recording, windows, settings)
        unseen = ~_touches(windows, observed)
        repeated = pd.MultiIndex.from_arrays([ticks(times), recording.event_kernels]).duplicated() & ~unseen
        rows = np.flatnonzero(~unseen & ~repeated)
        rows = rows[np.lexsort((recording.event_kernels[rows], times[rows]))]
        used, kernel_of = np.unique(recording.event_kernels[rows], return_inverse=True)
        _check_size(windows[rows], len(used), len(lag_edges) - 1, observed)

        names = np.array(recording.kernel_names, dtype=object)
        dropped = record_dropped(
            "events",
            {
                "window outside the observed time": np.flatnonzero(unseen),
                "same time and kernel as an earlier row": np.flatnonzero(repeated),
            },
        ) + record_dropped("kernels", {"no event in the observed time": np.delete(names, used)})
        blocks = split_into_blocks(observed, settings.window)
        timeline = Timeline.build(times[rows], kernel_of, lag_edges, blocks)
        return cls(timeline, blocks, rows, names[used].tolist(), dropped)


def _touches(windows: np.ndarray, stretches: np.ndarray) -> np.ndarray:
    """Whether each window shares time with any of the sorted stretches."""
    windows, stretches = ticks(windows), ticks(stretches)
    begun = np.searchsorted(stretches[:, 0], windows[:, 1], side="left")
    return begun > np.searchsorted(stretches[:, 1], windows[:, 0], side="right")


def _observed_time(recording: Recording, windows: np.ndarray, settings: SpikeSettings) -> np.ndarray:
    (first, last), trials, times = recording.span, recording.trials, recording.event_times
    events = f"(events: {times.min():g} to {times.max():g} s)"
    remedy = "Are they on different clocks, or in different units? Give all times in seconds on one clock"
    among_spikes = _touches(windows, np.array([[first, last]]))
    if not among_spikes.any() or (trials is None and last - first < 0.001):
        raise UserError(f"No event falls within the spikes' {first:g} to {last:g} s {events}. {remedy}.")
    wanted = np.ones(len(times), bool) if trials is None else _touches(windows, trials)
    if trials is not None and not wanted.any():
        raise UserError(f"No event falls within the trials' {trials.min():g} to {trials.max():g} s {events}. {remedy}.")
    # A few spikes say little of when the recording ran.
    if among_spikes[wanted].mean() < 0.5 and sum(map(len, recording.spikes.values())) >= 100:
        raise UserError(
            f"Only {among_spikes[wanted].sum():,} of {wanted.sum():,} events fall within the spikes' {first:g} to "
            f"{last:g} s {events}. {remedy}; or, to fit a part, give trials that cover just the recorded time."
        )
    if trials is not None:
        return trials
    margin = MARGIN_BLOCKS * longest_block(settings.window)
    near = windows[among_spikes]
    return np.array([[max(first, near.min() - margin), min(last + 1e-6, near.max() + margin)]])


def _check_size(windows: np.ndarray, kernels: int, lags: int, observed: np.ndarray) -> None:
    overlaps = int((np.searchsorted(windows[:, 0], windows[:, 1]) - np.arange(len(windows)) - 1).sum())
    coarser = "Widen the bins or shorten the window"
    fewer = f"{coarser}, or group by a column with fewer values"
    for size, limit, what, remedy in [
        (kernels * lags, MAX_KERNEL_VALUES, f"{kernels:,} kernels of {lags} bins", fewer),
        (len(windows) * lags, MAX_CELLS, f"{len(windows):,} events of {lags} bins", coarser),
        (overlaps * lags, MAX_OVERLAPS, f"{overlaps:,} pairs of overlapping events of {lags} bins", coarser),
        (int(np.diff(observed).sum()), MAX_OBSERVED, "The observed seconds", "Convert all times to seconds"),
    ]:
        if size > limit:
            raise UserError(f"{what} come to {size:,}, and the limit is {limit:,}. {remedy}.")
