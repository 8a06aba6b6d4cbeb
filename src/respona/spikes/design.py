"""What a fit will use of a recording, and what it leaves out and why. Checked before any unit is fitted."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from respona.errors import UserError
from respona.spikes.observed import observed_time, touches
from respona.spikes.recording import DAY, Recording
from respona.spikes.settings import SpikeSettings
from respona.spikes.timeline import Timeline, longest_block, split_into_blocks, ticks
from respona.status import record_dropped

MAX_KERNEL_VALUES = 6_000  # kernels x bins
MAX_CELLS = 30_000_000  # events x bins
MAX_OVERLAPS = 1_000_000_000  # pairs of overlapping events x bins
MAX_OBSERVED = 30 * DAY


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
        observed, unrecorded = observed_time(recording, windows, longest_block(settings.window))
        unseen = ~touches(windows, observed)
        repeated = pd.MultiIndex.from_arrays([ticks(times), recording.event_kernels]).duplicated() & ~unseen
        rows = np.flatnonzero(~unseen & ~repeated)
        rows = rows[np.lexsort((recording.event_kernels[rows], times[rows]))]
        used, kernel_of = np.unique(recording.event_kernels[rows], return_inverse=True)
        _check_size(windows[rows], len(used), len(lag_edges) - 1, observed)

        names = np.array(recording.kernel_names, dtype=object)
        dropped = [
            *record_dropped("trials", {"before the first spike of any unit, or after the last": unrecorded}),
            *record_dropped("events", {"window outside the observed time": np.flatnonzero(unseen)}),
            *record_dropped("events", {"same time and kernel as an earlier row": np.flatnonzero(repeated)}),
            *record_dropped("kernels", {"no event in the observed time": np.delete(names, used)}),
        ]
        blocks = split_into_blocks(observed, settings.window)
        timeline = Timeline.build(times[rows], kernel_of, lag_edges, blocks)
        return cls(timeline, blocks, rows, names[used].tolist(), dropped)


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
