"""One recording's spikes or traces, events, trials and breaths, checked."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from respona.errors import UserError
from respona.io.tables import label_text
from respona.spikes.data import event_clocks, event_logs, event_tables, inputs
from respona.spikes.data.checks import to_seconds
from respona.spikes.data.columns import UNIT, matching
from respona.spikes.data.events import Events
from respona.spikes.data.request import Request
from respona.spikes.data.samples import parse_cycles
from respona.spikes.data.signals import Signal, given_signals
from respona.spikes.data.sorting import Sorting
from respona.spikes.data.trials import TrialClock, observed_trials
from respona.spikes.data.unit_columns import parse_unit_columns
from respona.spikes.read_settings import ReadSettings
from respona.spikes.settings import SpikeSettings

FASTEST = 1000  # Hz; no neuron keeps this up
DAY, MAX_UNITS = 86_400, 50_000
FEWEST = 10  # spikes, or samples, from which a unit is fitted


@dataclass(frozen=True)
class Recording:
    """Times are seconds on one clock."""

    spikes: dict[str, np.ndarray]  # each unit's sorted times; for traces, the samples' times, which all share
    traces: dict[str, np.ndarray] | None  # NaN where a sample is missing
    events: Events | None
    trials: np.ndarray | None  # (trials, 2) sorted starts and stops
    cycles: np.ndarray | None  # the sorted start of each breath
    observed: dict[str, np.ndarray] = field(default_factory=dict)  # (stretches, 2), for units that state them
    dropped: list[dict[str, Any]] = field(default_factory=list)  # by the reader
    name: str = ""  # among several
    unusable: dict[str, str] = field(default_factory=dict)  # statuses that are known before the fit
    signals: dict[str, Signal] = field(default_factory=dict)  # by `column_key` of their names
    session: dict[str, str] = field(default_factory=dict)  # the other columns of its --sessions row
    unit_columns: pd.DataFrame = field(default_factory=pd.DataFrame)  # indexed by the keys of `spikes`, or empty
    notes: list[str] = field(default_factory=list)  # sentences on how the files were read, for the result's summary
    continuous: bool = False  # whether its format leaves out no time, so that a silence of all units is real

    @classmethod
    def from_arrays(
        cls,
        spikes: Any,
        events: Any,
        trials: Any,
        phase: Any,
        settings: SpikeSettings,
        *,
        signals: Any = None,
        units: Any = None,
        reading: ReadSettings | None = None,
    ) -> "Recording":
        """Takes the forms that `SpikeModel.fit` lists."""
        request = Request.of(settings, reading)
        sorting = inputs.given_sorting(spikes, request).kept(request)
        request.spike_rate = sorting.sample_rate
        recording = cls.assemble(
            sorting,
            request,
            events=None if events is None else inputs.given_events(events, request, sorting),
            trials=None if trials is None else inputs.given_trials(trials, request),
            phase=phase,
            signals={} if signals is None else given_signals(signals, request, sorting, settings.signal_names or None),
            units=units,
        )
        request.check_all_heeded()
        return recording

    @classmethod
    def assemble(
        cls,
        sorting: Sorting,
        request: Request,
        *,
        events: pd.DataFrame | None = None,
        trials: pd.DataFrame | None = None,
        phase: Any = None,
        signals: dict[str, Signal] | None = None,
        units: Any = None,
    ) -> "Recording":
        """From what readers return: --where is applied, and all times are put on one clock and checked."""
        settings, clock = request.settings, sorting.clock
        if events is None and clock is not None and request.reading.event_times is not None:
            events = event_tables.event_table(clock.table, request, sorting)
        _check_needs(settings, events is not None, phase is not None, bool(signals))
        known = sorting.columns.reindex(list(sorting.spikes))
        if units is not None:
            stated = parse_unit_columns(units, list(sorting.spikes))
            known = known.drop(columns=list(stated), errors="ignore").join(stated)
        sorting = sorting.chosen(known, request)
        names = [key for key in matching(UNIT, known) if (known[key].map(label_text) == known.index).all()]
        known = known.drop(columns=names)  # such as cluster_id, which only --where needed
        if clock is not None:
            if phase is not None:
                raise UserError("--phase needs times on one clock, and these count within each trial. Leave it out.")
            clock, events = _within_trials(clock if trials is None else clock.with_spans(trials), events, request)
        elif events is not None:
            events = event_clocks.on_one_clock(events, request, sorting.span, trials)
        parsed = None if events is None else Events.from_table(events, settings.by, settings.covariates)
        if parsed is not None:
            parsed.check_repeats()
        return cls(
            sorting.spikes if sorting.traces else checked_spikes(sorting),
            sorting.traces,
            parsed,
            clock.observed if clock else None if trials is None else observed_trials(trials, request),
            None if phase is None else parse_cycles(phase, settings),
            sorting.observed,
            request.dropped,
            signals=signals or {},
            unit_columns=known.loc[list(sorting.spikes)].rename_axis("unit") if known.shape[1] else pd.DataFrame(),
            notes=request.notes,
            continuous=sorting.continuous,
        )

    def only(self, units: list[str]) -> "Recording":
        traces = self.traces and {unit: self.traces[unit] for unit in units}
        columns = self.unit_columns if self.unit_columns.empty else self.unit_columns.loc[units]
        return replace(self, spikes={unit: self.spikes[unit] for unit in units}, traces=traces, unit_columns=columns)

    @property
    def span(self) -> tuple[float, float]:
        """From the first spike of any unit to the last."""
        active = [times for times in self.spikes.values() if len(times)]
        return min(times[0] for times in active), max(times[-1] for times in active)


def _check_needs(settings: SpikeSettings, events: bool, phase: bool, signals: bool) -> None:
    if not phase and (idle := settings.changed("align", "phase_rate", "inhalation")):
        raise UserError(f"{idle[0]} needs the breathing: give --phase.")
    if not events:
        idle = settings.changed("by", "kernels", "shared", "covariates", "since_last", "align")
        if not signals:  # then events are searched for, by a model with no other terms
            idle += settings.changed("history") + ["--phase"] * phase
        if idle:
            raise UserError(f"{idle[0]} needs the events' times: give --events.")


def _within_trials(
    clock: TrialClock, events: pd.DataFrame | None, request: Request
) -> tuple[TrialClock, pd.DataFrame | None]:
    """The events on the trials' clock, with their trials' conditions. A trial goes if --where takes all its events."""
    if events is not None:
        placed, trial_of = clock.place(events, "events")
        if placed.index.isin(events.index).all():
            request.drop("events", {"of no trial that is fitted": events.index.difference(placed.index).to_numpy()})
        conditions = {key: column.to_numpy()[trial_of] for key, column in clock.table.items() if key not in placed}
        placed = event_logs.with_type(placed.assign(**conditions), request)
        events = event_clocks.chosen_events(placed, request)
        clock = clock.without(np.setdiff1d(trial_of, trial_of[placed.index.isin(events.index)]))
    first, last = np.nanmin(clock.spans), np.nanmax(clock.spans)
    request.notes.append(
        f"Times count within each of {clock.kept.sum():,} trials, from {first:.4g} to {last:.4g} s. In the results, "
        f"the trials' zeros lie {clock.period:g} s apart."
    )
    return clock, events


def checked_spikes(sorting: Sorting) -> dict[str, np.ndarray]:
    """Sorted, and refused if they cannot be the seconds at which neurons fired."""
    if len(sorting.spikes) > MAX_UNITS:
        raise UserError(
            f"There are {len(sorting.spikes):,} units, and the limit is {MAX_UNITS:,}. Are the columns swapped?"
        )
    by_unit = {unit: to_seconds(times, f"Spike times of unit {unit}") for unit, times in sorting.spikes.items()}
    by_unit = {unit: np.sort(times) if (times[1:] < times[:-1]).any() else times for unit, times in by_unit.items()}
    if not any(map(len, by_unit.values())):
        raise UserError("There are no spikes. Check the export.")
    busiest, clock = max(by_unit.values(), key=len), sorting.clock
    if len(busiest) < 50:
        return by_unit
    if (distinct := np.count_nonzero(np.diff(busiest)) + 1) < len(busiest) / 10:
        raise UserError(
            f"The busiest unit's {len(busiest):,} spikes have only {distinct:,} different times, from {busiest[0]:g} "
            f"to {busiest[-1]:g}. Are they the numbers of units, counts, or a digital line? See --spike-times and "
            "--axes."
        )
    first, last = (busiest[0], busiest[-1]) if clock is None else (np.nanmin(clock.spans), np.nanmax(clock.spans))
    seconds = np.ptp(np.quantile(busiest, [0.05, 0.95])) if clock is None else last - first
    if seconds > (DAY / 4 if clock is None else 200) and np.median(np.diff(busiest)) > 2:
        raise UserError(
            f"Spike times run from {first:g} to {last:g}, which would be {'long trials' if clock else 'many hours'}, "
            f"and even the busiest unit's are typically {np.median(np.diff(busiest)):.3g} apart. "
            "Are they milliseconds or samples? Give --time-unit ms or --sample-rate, or convert all times to seconds."
        )
    rates = [len(times) / max(times[-1] - times[0], 1e-3) for times in by_unit.values() if len(times) >= 50]
    if (usual := np.median(rates)) > FASTEST:
        raise UserError(
            f"The units would fire at {usual:,.0f} Hz, as no neuron does. Are several units or trials on top of each "
            "other, or the times in minutes? See --unit-column and --trial-column."
        )
    return by_unit
