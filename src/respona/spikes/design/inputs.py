"""What a unit's rate may depend on: events, signals, breaths and trials."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from respona.errors import UserError, listed
from respona.io.tables import column_key, label_text, numbers_or_labels
from respona.spikes.data import breathing
from respona.spikes.data.clock import ticks
from respona.spikes.data.events import Events
from respona.spikes.data.signals import Signal


@dataclass(frozen=True)
class EventList:
    """The events that can act, in the order of their onsets."""

    onsets: np.ndarray  # (events,) seconds
    arrivals: np.ndarray  # (events,) the same, before any was moved to an inhalation
    kinds: np.ndarray  # (events,) indices into types
    types: list[str]
    rows: np.ndarray  # (events,) in the events table
    columns: dict[str, np.ndarray]  # the table's, each of numbers, or of text with None for a blank

    @classmethod
    def none(cls) -> "EventList":
        return cls(np.empty(0), np.empty(0), np.empty(0, np.intp), [], np.empty(0, np.intp), {})

    @classmethod
    def of(cls, events: Events, onsets: np.ndarray, chosen: np.ndarray) -> "EventList":
        order = np.flatnonzero(chosen)[np.lexsort((events.kinds[chosen], onsets[chosen]))]
        columns = {name: plain_column(values)[order] for name, values in events.columns.items() if name != "time"}
        return cls(onsets[order], events.times[order], events.kinds[order], events.names, events.rows[order], columns)

    def of_type(self, name: str) -> np.ndarray:
        """Their indices."""
        return np.flatnonzero(self.kinds == self.types.index(name)) if name in self.types else np.empty(0, np.intp)

    def column(self, name: str, events: np.ndarray) -> pd.Series:
        """Of these events, with NaN for a blank. It may hold numbers for one type, and labels for another."""
        columns = {"time": self.arrivals} | self.columns
        if (key := column_key(name)) not in columns:
            raise UserError(f"The events have no column {name!r}, only {listed(columns)}.")
        return numbers_or_labels(columns[key][events], key, self.rows[events]).rename(key)


@dataclass(frozen=True)
class Inputs:
    events: EventList
    signals: dict[str, Signal] = field(default_factory=dict)
    cycles: np.ndarray | None = None  # the start of each breath
    trials: np.ndarray | None = None  # (trials, 2) starts and stops

    @property
    def event_phases(self) -> np.ndarray | None:
        """Where in the breath each event came."""
        return None if self.cycles is None else breathing.phase_at(self.events.arrivals, self.cycles)


def onsets_of(events: Events, cycles: np.ndarray | None, align: bool) -> np.ndarray:
    """When each event acts, or NaN if it has no breath to be aligned to."""
    if cycles is not None and np.isnan(breathing.phase_at(events.times, cycles)).all():
        raise breaths_elsewhere(events.times, cycles)
    return breathing.next_inhalations(events.times, cycles) if align and cycles is not None else events.times


def repeats(events: Events) -> np.ndarray:
    """Whether each event has the time and type of an earlier row."""
    return pd.MultiIndex.from_arrays([ticks(events.times), events.kinds]).duplicated()


def breaths_elsewhere(times: np.ndarray, cycles: np.ndarray) -> UserError:
    return UserError(
        f"Most events ({times.min():g} to {times.max():g} s) fall in no breath ({cycles[0]:g} to "
        f"{cycles[-1]:g} s). Are they on different clocks, or in different units? Give all in seconds on one clock."
    )


def plain_column(values: Any) -> np.ndarray:
    """Numbers, or text with None for a blank."""
    if (array := np.asarray(values).ravel()).dtype.kind in "iufb":
        return array
    return np.array([None if pd.isna(value) is True else label_text(value) for value in array.astype(object)], object)
