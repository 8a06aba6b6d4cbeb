"""One recording's spikes, events and trials, checked."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from respona.errors import UserError, listed
from respona.tables import column_key

LATEST_TIME = 1e11  # seconds; past any clock, and within what whole microseconds can count
DAY = 86_400


@dataclass(frozen=True)
class Recording:
    """Times are seconds on one clock."""

    spikes: dict[str, np.ndarray]  # each unit's sorted times
    event_times: np.ndarray  # in the order of the events table
    event_kernels: np.ndarray  # each event's index into kernel_names
    kernel_names: list[str]
    trials: np.ndarray | None  # (trials, 2) sorted starts and stops

    @classmethod
    def from_arrays(cls, spikes: Any, events: Any, trials: Any = None, by: str | None = None) -> "Recording":
        """Takes the forms that `SpikeModel.fit` lists."""
        return cls(_spikes_by_unit(spikes), *_events(events, by), None if trials is None else _trials(trials))

    @property
    def span(self) -> tuple[float, float]:
        """From the first spike of any unit to the last."""
        active = [times for times in self.spikes.values() if len(times)]
        return min(times[0] for times in active), max(times[-1] for times in active)


def _seconds(values: Any, what: str) -> np.ndarray:
    try:
        given = np.atleast_1d(values)
        if given.dtype.kind in "mMbc":
            raise TypeError(f"they are of type {given.dtype}")
        times = given.astype(float)
    except (TypeError, ValueError) as error:
        raise UserError(f"{what} must be numbers of seconds ({error}).") from None
    if times.size != len(times):
        raise UserError(f"{what} have shape {times.shape}. Give one time after another.")
    times = times.ravel()
    if len(bad := np.flatnonzero(~(np.abs(times) < LATEST_TIME))):
        raise UserError(
            f"{what} include {times[bad[0]]:g} at position {bad[0]}, from 0. "
            f"Times must be seconds, finite and below {LATEST_TIME:g}: correct or remove it."
        )
    return times


def _columns(table: Any, required: list[str], what: str) -> dict[str, Any]:
    columns = {column_key(name): values for name, values in table.items()}
    if missing := [name for name in required if name not in columns]:
        raise UserError(f"The {what} have no column {listed(missing)}, only {listed(columns)}. Name one of those.")
    if len(set(lengths := {name: np.size(values) for name, values in columns.items()}.values())) > 1:
        raise UserError(
            f"The columns of the {what} have unequal lengths ({', '.join(map(str, lengths))}). "
            "Give each the same number of rows."
        )
    return columns


def _in_natural_order(names: Iterable[str]) -> list[str]:
    """Numbers by value, and unit2 before unit10."""

    def key(name: str) -> tuple[Any, ...]:
        if re.fullmatch(r"-?\d+(\.\d+)?", name):
            return 0, float(name), name
        return 1, re.sub(r"\d+", lambda digits: digits[0].zfill(20), name), name

    return sorted(names, key=key)


def _encode(labels: Any, what: str) -> tuple[np.ndarray, list[str]]:
    """Each label's index into the names, which are text."""
    codes, values = pd.factorize(pd.Series(labels))
    if len(missing := np.flatnonzero(codes < 0)):
        raise UserError(
            f"Row {missing[0] + 1} has no {what} ({len(missing):,} such in all). Fill it in or remove the row."
        )
    names = _in_natural_order({str(value) for value in values})
    return pd.Index(names).get_indexer([str(value) for value in values])[codes], names


def _spikes_by_unit(spikes: Any) -> dict[str, np.ndarray]:
    if isinstance(spikes, pd.Series) and spikes.dtype == object:
        spikes = dict(spikes.items())
    elif isinstance(spikes, pd.Series) and column_key(spikes.index.name) == "unit":
        spikes = {"unit": spikes.index, "time": spikes.to_numpy()}
    elif isinstance(spikes, np.ndarray) and spikes.shape[1:] == (2,):
        raise UserError('Spikes in two columns are ambiguous. Name them: {"unit": array[:, 0], "time": array[:, 1]}.')
    if isinstance(spikes, pd.DataFrame) or (isinstance(spikes, Mapping) and "time" in map(column_key, spikes)):
        columns = _columns(spikes, ["unit", "time"], "spikes")
        codes, names = _encode(columns["unit"], "unit")
        times = _seconds(columns["time"], "Spike times")[np.argsort(codes, kind="stable")]
        spikes = dict(zip(names, np.split(times, np.cumsum(np.bincount(codes))[:-1]), strict=False))
    elif not isinstance(spikes, Mapping):
        if isinstance(spikes, str) or not isinstance(spikes, Iterable):
            raise UserError("Spikes must be a table, or each unit's times. To read files, use respona.spikes.fit.")
        spikes = list(spikes)
        spikes = dict(enumerate(spikes if spikes and np.ndim(spikes[0]) else [spikes]))
    by_unit = {str(unit): np.sort(_seconds(times, f"Spike times of unit {unit}")) for unit, times in spikes.items()}
    if len(by_unit) < len(spikes):
        raise UserError("Two units have the same name when written as text. Rename one.")
    if not any(map(len, by_unit.values())):
        raise UserError("There are no spikes. Check the export.")
    busiest = max(by_unit.values(), key=len)
    if len(busiest) >= 50 and np.ptp(np.quantile(busiest, [0.05, 0.95])) > DAY / 4 and np.median(np.diff(busiest)) > 2:
        raise UserError(
            f"Spike times run from {busiest[0]:g} to {busiest[-1]:g}, which would be many hours, and even the busiest "
            f"unit's are typically {np.median(np.diff(busiest)):.3g} apart. "
            "Are they milliseconds or samples? Convert all times to seconds."
        )
    return by_unit


def _events(events: Any, by: str | None) -> tuple[np.ndarray, np.ndarray, list[str]]:
    table = events if isinstance(events, pd.DataFrame | Mapping) else {"time": _seconds(events, "Event times")}
    column = "type" if by is None else column_key(by)
    columns = _columns(table, ["time", column] if by else ["time"], "events")
    times = _seconds(columns["time"], "Event times")
    if not len(times):
        raise UserError("There are no events. Give at least one.")
    if not column or column not in columns:
        return times, np.zeros(len(times), np.intp), ["all"]
    codes, names = _encode(columns[column], f"event {column!r}")
    if (alike := pd.Index(names).str.normalize("NFKC").str.casefold().str.rstrip(".").duplicated(keep=False)).any():
        raise UserError(
            f"In the events' column {column!r}, {listed(np.array(names)[alike])} differ only in letter case or a stop. "
            "Spell them alike if they are one type, or name them apart."
        )
    return times, codes, names


def _trials(trials: Any) -> np.ndarray:
    if not isinstance(trials, pd.DataFrame | Mapping):
        pairs = np.asarray(trials, dtype=object)
        if pairs.ndim != 2 or pairs.shape[1] != 2:
            raise UserError(f"Trials have shape {pairs.shape}. Give a start and a stop for each: (trials, 2).")
        trials = {"start": pairs[:, 0], "stop": pairs[:, 1]}
    columns = _columns(trials, ["start", "stop"], "trials")
    spans = np.column_stack([_seconds(columns[end], f"Trial {end}s") for end in ("start", "stop")])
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
