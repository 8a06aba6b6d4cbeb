"""One recording's spikes or traces, events, trials and breaths, checked."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from respona.errors import UserError
from respona.io.tables import column_key
from respona.spikes.data import adapters as objects
from respona.spikes.data.checks import by_label, columns_of, from_samples, to_seconds
from respona.spikes.data.events import Events
from respona.spikes.data.samples import parse_cycles, parse_traces
from respona.spikes.data.signals import Signal, parse_signals
from respona.spikes.data.unit_columns import parse_unit_columns
from respona.spikes.settings import SpikeSettings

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
    ) -> "Recording":
        """Takes the forms that `SpikeModel.fit` lists."""
        if phase is None and (idle := settings.changed("align", "phase_rate", "inhalation")):
            raise UserError(f"{idle[0]} needs the breathing: give --phase.")
        if events is None:
            idle = settings.changed("by", "kernels", "shared", "covariates", "since_last", "align")
            if signals is None:  # then events are searched for, by a model with no other terms
                idle += settings.changed("history") + ["--phase"] * (phase is not None)
            if idle:
                raise UserError(f"{idle[0]} needs the events' times: give --events.")
        traces, (spikes, observed) = None, objects.plain_spikes(spikes)
        if settings.noise == "gaussian":
            times, traces = parse_traces(spikes, settings.sample_rate)
            by_unit = dict.fromkeys(traces, times)
        else:
            by_unit = _spikes_by_unit(spikes, settings.sample_rate)
        return cls(
            by_unit,
            traces,
            None if events is None else Events.parse(events, settings.by, settings.covariates),
            None if trials is None else _trials(objects.plain_trials(trials)),
            None if phase is None else parse_cycles(phase, settings),
            observed,
            signals={} if signals is None else parse_signals(signals, wanted=None),
            unit_columns=pd.DataFrame() if units is None else parse_unit_columns(units, list(by_unit)),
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


def _spikes_by_unit(spikes: Any, sample_rate: float | None) -> dict[str, np.ndarray]:
    if isinstance(spikes, pd.Series) and spikes.dtype == object:
        spikes = dict(spikes.items())
    elif isinstance(spikes, pd.Series) and column_key(spikes.index.name) == "unit":
        spikes = {"unit": spikes.index, "time": spikes.to_numpy()}
    elif isinstance(spikes, np.ndarray) and spikes.shape[1:] == (2,):
        raise UserError('Spikes in two columns are ambiguous. Name them: {"unit": array[:, 0], "time": array[:, 1]}.')
    if isinstance(spikes, pd.DataFrame) or (isinstance(spikes, Mapping) and "time" in map(column_key, spikes)):
        columns = columns_of(spikes, ["unit", "time"], "spikes")
        spikes = by_label(to_seconds(columns["time"], "Spike times"), columns["unit"])
    elif not isinstance(spikes, Mapping):
        if isinstance(spikes, str) or not isinstance(spikes, Iterable):
            raise UserError("Spikes must be a table, or each unit's times. To read files, use respona.spikes.fit.")
        spikes = list(spikes)
        spikes = dict(enumerate(spikes if spikes and np.ndim(spikes[0]) else [spikes]))
    by_unit = {str(unit): np.sort(to_seconds(times, f"Spike times of unit {unit}")) for unit, times in spikes.items()}
    if len(by_unit) < len(spikes):
        raise UserError("Two units have the same name when written as text. Rename one.")
    if not any(map(len, by_unit.values())):
        raise UserError("There are no spikes. Check the export.")
    if len(by_unit) > MAX_UNITS:
        raise UserError(f"There are {len(by_unit):,} units, and the limit is {MAX_UNITS:,}. Are the columns swapped?")
    if sample_rate is not None:
        by_unit = from_samples(by_unit, sample_rate)
    busiest = max(by_unit.values(), key=len)
    if len(busiest) >= 50 and np.ptp(np.quantile(busiest, [0.05, 0.95])) > DAY / 4 and np.median(np.diff(busiest)) > 2:
        raise UserError(
            f"Spike times run from {busiest[0]:g} to {busiest[-1]:g}, which would be many hours, and even the busiest "
            f"unit's are typically {np.median(np.diff(busiest)):.3g} apart. "
            "Are they milliseconds or samples? Give --time-unit ms or --sample-rate, or convert all times to seconds."
        )
    return by_unit


def _trials(trials: Any) -> np.ndarray:
    if not isinstance(trials, pd.DataFrame | Mapping):
        pairs = np.asarray(trials, dtype=object)
        if pairs.ndim != 2 or pairs.shape[1] != 2:
            raise UserError(f"Trials have shape {pairs.shape}. Give a start and a stop for each: (trials, 2).")
        trials = {"start": pairs[:, 0], "stop": pairs[:, 1]}
    columns = columns_of(trials, ["start", "stop"], "trials")
    spans = np.column_stack([to_seconds(columns[end], f"Trial {end}s") for end in ("start", "stop")])
    if not len(spans):
        raise UserError("There are no trials. Give at least one, or no trials table.")
    spans = spans[np.argsort(spans[:, 0])]
    if len(short := spans[spans[:, 1] - spans[:, 0] < 1e-4]):
        raise UserError(
            f"A trial starts at {short[0, 0]:g} s and stops at {short[0, 1]:g} s. Each must stop after it starts."
        )
    if len(early := np.flatnonzero(spans[1:, 0] < spans[:-1, 1] - 1e-6)):
        (start, stop), (following, _) = spans[early[0] : early[0] + 2]
        raise UserError(
            f"Trials overlap: one runs from {start:g} to {stop:g} s, and the next starts at {following:g} s. "
            "Shorten or merge them, so that no spike counts twice."
        )
    spans[:-1, 1] = np.minimum(spans[:-1, 1], spans[1:, 0])  # rounding may leave touching trials a hair apart
    return spans
