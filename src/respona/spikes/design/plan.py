"""What a fit will use of a recording, and what it leaves out and why. Checked before any unit is fitted."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from respona.errors import UserError
from respona.spikes.data import breathing
from respona.spikes.data.clock import ticks
from respona.spikes.data.events import Events
from respona.spikes.data.observed import observed_time, touches
from respona.spikes.data.recording import DAY, Recording
from respona.spikes.design import confounds, covariates, terms
from respona.spikes.design.covariates import Covariate
from respona.spikes.design.timeline import Timeline, longest_block, split_into_blocks
from respona.spikes.model.effects import Effects
from respona.spikes.settings import SpikeSettings
from respona.status import record_dropped

MAX_KERNEL_VALUES = 6_000  # kernels x bins
MAX_CELLS = 30_000_000  # events x bins
MAX_OVERLAPS = 1_000_000_000  # pairs of overlapping events x bins
MAX_BAND = 200_000_000  # events x the most that overlap one
MAX_OBSERVED = 30 * DAY
MAX_POOLED = 500_000_000  # with shared kernels, units x (kernels x bins) squared
MAX_SEARCH_BINS, MAX_SEARCH_CELLS = 3_000_000, 1_000_000_000
TRANSIENT = (3.0, 0.01, 600)  # a trace's kernel is followed at least so long, in steps no finer, and no more of them


@dataclass(frozen=True)
class Design:
    """With several components, all but the timeline have an entry for each component of each event and type."""

    timeline: Timeline
    blocks: np.ndarray  # (blocks, 2) starts and stops of the observed time
    kernel_names: list[str]
    dropped: list[dict[str, Any]]
    event_rows: np.ndarray  # the timeline's events, as rows of the events table
    event_times: np.ndarray
    event_kernels: np.ndarray
    event_phases: np.ndarray | None = None
    covariates: list[Covariate] = field(default_factory=list)
    effects: Effects | None = None
    delays: list[tuple[int, int, float]] = field(default_factory=list)  # between types, as `confounds` finds them
    notes: list[str] = field(default_factory=list)

    @classmethod
    def plan(cls, recording: Recording, settings: SpikeSettings) -> "Design":
        if (events := recording.events) is None:
            return cls._plan_search(recording, settings)
        lag_edges, components = np.array(settings.lag_edges), settings.kernels
        times, phases = timing(events, recording.cycles, settings)
        unaligned = np.isnan(times)
        windows = np.where(unaligned, events.times, times)[:, None] + lag_edges[[0, -1]]
        observed, blocks, dropped = _observed(recording, windows, settings)
        unseen = ~touches(windows, observed)
        repeated = pd.MultiIndex.from_arrays([ticks(events.times), events.kinds]).duplicated()
        if phases is not None and np.isnan(phases[~unseen]).mean() > 0.5:
            raise UserError(_breaths_elsewhere(events, recording.cycles))
        rows = np.flatnonzero(~unseen & ~repeated & ~unaligned)
        rows = rows[np.lexsort((events.kinds[rows], times[rows]))]
        used, kind_of = np.unique(events.kinds[rows], return_inverse=True)
        _check_size(windows[rows].repeat(components, axis=0), len(used) * components, len(recording.spikes), settings)

        names = np.array(events.names, dtype=object)
        reasons = {
            "window outside the observed time": unseen,
            "same time and kernel as an earlier row": repeated & ~unseen,
            "no breath recorded to align to": unaligned & ~unseen & ~repeated,
        }
        dropped += record_dropped("events", {reason: events.rows[which] for reason, which in reasons.items()})
        dropped += record_dropped("kernels", {"no event in the observed time": np.delete(names, used)})
        timeline = Timeline.build(times[rows], kind_of, lag_edges, blocks)
        if recording.cycles is not None:
            timeline = terms.with_breathing(timeline, recording.cycles)
        delays = confounds.fixed_delays(timeline, times[rows], settings.bin)

        rows, kernel_of = rows.repeat(components), timeline.with_components(components).kernel_of
        phases = None if phases is None else phases[rows]
        chosen = covariates.choose(events, settings, rows, kernel_of)
        matrix, harmonic = covariates.design(chosen, events, settings, rows, kernel_of, phases)
        return cls(
            timeline, blocks, kernel_names(names[used].tolist(), components), dropped, rows, times[rows], kernel_of,
            phases, chosen, Effects.first(matrix, harmonic, kernel_of) if len(harmonic) else None, delays,
            confounds.describe(delays, names[used].tolist()),
        )  # fmt: skip

    @classmethod
    def _plan_search(cls, recording: Recording, settings: SpikeSettings) -> "Design":
        """A regular timeline. For traces it is finer than the kernel's bins, and the kernel is followed for longer."""
        observed, blocks, dropped = _observed(recording, None, settings)
        step, lags = settings.bin, len(settings.lag_edges) - 1
        if lags < 3 or np.diff(blocks).min() < 2 * step:
            raise UserError("To find events, the window needs three bins, and each trial ten. Narrow the bins.")
        if settings.window[0] != 0:
            raise UserError("Found events have nothing before them to fit. Start the window at 0, or give --events.")
        if recording.traces is not None:
            if settings.changed("smoothing"):
                raise UserError("Without --events a trace's kernel is a smooth transient. Leave out --smoothing.")
            seconds, finest, most = TRANSIENT
            sample = np.median(np.diff(next(iter(recording.spikes.values()))))
            parts = max(1, int(step / max(sample, finest, settings.window[1] / most) + 1e-3))
            step, lags = step / parts, max(lags * parts, min(round(seconds * parts / step), most))
        bins = int(np.diff(observed).sum() / step) + 2 * lags * len(observed)
        _refuse_beyond(
            (bins, MAX_SEARCH_BINS, "The bins to search for events", "Widen the bins, or fit fewer trials"),
            (bins * lags, MAX_SEARCH_CELLS, f"{bins:,} bins to search with a kernel of {lags}", _COARSER),
        )
        none = np.empty(0, np.intp)
        return cls(Timeline.regular(step, lags, blocks), blocks, ["all"], dropped, none, np.empty(0), none)


def kernel_names(kinds: list[str], components: int) -> list[str]:
    return kinds if components == 1 else [f"{kind}/{part + 1}" for kind in kinds for part in range(components)]


def timing(events: Events, cycles: np.ndarray | None, settings: SpikeSettings) -> tuple[np.ndarray, np.ndarray | None]:
    """When each event acts, which is NaN if it cannot be aligned; and the phase at which it came."""
    if cycles is None:
        return events.times, None
    phases = breathing.phase_at(events.times, cycles)
    if np.isnan(phases).all():
        raise UserError(_breaths_elsewhere(events, cycles))
    return breathing.next_inhalations(events.times, cycles) if settings.align else events.times, phases


def _breaths_elsewhere(events: Events, cycles: Any) -> str:
    return (
        f"Most events ({events.times.min():g} to {events.times.max():g} s) fall in no breath ({cycles[0]:g} to "
        f"{cycles[-1]:g} s). Are they on different clocks, or in different units? Give all in seconds on one clock."
    )


def _observed(
    recording: Recording, windows: np.ndarray | None, settings: SpikeSettings
) -> tuple[np.ndarray, np.ndarray, list[dict[str, Any]]]:
    """The observed stretches, the same in blocks, and the record of the trials left out."""
    observed, unrecorded = observed_time(recording, windows, longest_block(settings.window))
    _refuse_beyond((int(np.diff(observed).sum()), MAX_OBSERVED, "The observed seconds", "Convert all times to seconds"))
    if (cycles := recording.cycles) is not None and np.median(np.diff(cycles)) > 4 / breathing.BREATH_RATES[0]:
        raise UserError(f"Breaths last {np.median(np.diff(cycles)):g} s. Give their times in seconds.")
    dropped = record_dropped("trials", {"before the first spike of any unit, or after the last": unrecorded})
    return observed, split_into_blocks(observed, settings.window), dropped


_COARSER = "Widen the bins or shorten the window"


def _check_size(windows: np.ndarray, kernels: int, units: int, settings: SpikeSettings) -> None:
    events, lags = len(windows), len(settings.lag_edges) - 1
    later = np.searchsorted(windows[:, 0], windows[:, 1]) - np.arange(events) - 1
    overlaps, fewer = int(later.sum()), f"{_COARSER}, or group by a column with fewer values"
    _refuse_beyond(
        (kernels * lags, MAX_KERNEL_VALUES, f"{kernels:,} kernels of {lags} bins", fewer),
        (events * lags, MAX_CELLS, f"{events:,} events of {lags} bins", _COARSER),
        (overlaps * lags, MAX_OVERLAPS, f"{overlaps:,} pairs of overlapping events of {lags} bins", _COARSER),
        (events * later.max(), MAX_BAND, f"{events:,} events times {later.max():,} overlapping one", _COARSER),
        (
            settings.shared * units * (kernels * lags) ** 2,
            MAX_POOLED,
            "Units times shared kernel values squared",
            fewer,
        ),
    )
    if settings.shared and units < 2:
        raise UserError("--shared needs at least two units. Leave it out.")


def _refuse_beyond(*limits: tuple[int, int, str, str]) -> None:
    for size, limit, what, remedy in limits:
        if size > limit:
            raise UserError(f"{what} come to {size:,}, and the limit is {limit:,}. {remedy}.")
