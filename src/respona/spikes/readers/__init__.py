"""Spikes, events, trials and breathing from a lab's files, all in seconds on the spikes' clock."""

import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from respona.errors import UserError, about
from respona.io.sample_tables import read_samples
from respona.io.storage import check_present
from respona.io.tables import column_key, read_table
from respona.spikes.data.checks import from_samples, to_seconds
from respona.spikes.data.recording import Recording
from respona.spikes.data.samples import is_sampled
from respona.spikes.read_settings import ReadSettings
from respona.spikes.readers import kilosort, nwb, open_ephys, variables
from respona.spikes.readers.sorting import Sorting
from respona.spikes.readers.tabular import STATED_UNIT, read_event_table, read_spike_table, read_trial_table
from respona.spikes.settings import SpikeSettings
from respona.status import record_dropped

PER_SECOND = {None: 1.0, "s": 1.0, "ms": 1e3, "us": 1e6}
_OF_OPEN_EPHYS = ("line", "edge", "stream", "event_stream", "first_sample")


@dataclass(frozen=True)
class Files:
    spikes: Path
    events: Path | None = None
    trials: Path | None = None
    phase: Path | None = None


@dataclass(frozen=True)
class EventTable:
    table: pd.DataFrame  # with `time`; its index is each event's row in the file
    dropped: list[dict[str, Any]] = field(default_factory=list)
    files: list[Path] = field(default_factory=list)


def kind_of(path: Path) -> str:
    if path.is_dir():
        return "folder"
    suffix = path.suffix.lower()
    return "nwb" if suffix == ".nwb" else "variables" if suffix in variables.SUFFIXES else "table"


def read_recording(
    files: Files, settings: SpikeSettings, reading: ReadSettings
) -> tuple[Recording, dict[str, list[Path]]]:
    """With the files that were read for each role."""
    given = {role: path for role, path in vars(files).items() if path is not None}
    check_present(given.values())
    source = files.events or (files.spikes if reading.event_times else None)
    if source is None:
        _refuse_idle(reading, "needs --events", *_OF_OPEN_EPHYS)
    unfixed = [kind_of(path) not in ("folder", "nwb") for path in (source, files.trials, files.phase) if path]
    if not any(unfixed) and not (reading.event_times and reading.event_times[-10:] not in ("start_time", "/stop_time")):
        _refuse_idle(reading, "has no use, since no file of events leaves its unit open", "event_unit")
    if kind_of(files.spikes) in ("folder", "nwb") and (reading.event_unit or not any(unfixed)):
        _refuse_idle(reading, "has no use, since these formats settle their units", "time_unit")
    sorting = read_sorting(files.spikes, settings, reading)
    with about(files.spikes):
        sorting = sorting.kept(reading.keep)
    events = None if source is None else read_events(source, reading, sorting)
    per_second = _event_scale(reading, sorting)
    trials = None if files.trials is None else _read_trials(files.trials, per_second)
    phase = None if files.phase is None else read_phase(files.phase, settings, per_second)
    with about(*dict.fromkeys(given.values())):
        in_seconds = settings if settings.noise == "gaussian" else settings.model_copy(update={"sample_rate": None})
        recording = Recording.from_arrays(sorting.spikes, events and events.table, trials, phase, in_seconds)
    read = {role: [path] for role, path in given.items()} | {"spikes": sorting.files or [files.spikes]}
    if events is not None and recording.events is not None:
        recording = replace(recording, events=replace(recording.events, rows=events.table.index.to_numpy()))
        read["events"] = events.files
    dropped = sorting.dropped + (events.dropped if events else [])
    return replace(recording, observed=sorting.observed, dropped=dropped), read


def _refuse_idle(reading: ReadSettings, why: str, *names: str) -> None:
    if idle := reading.changed(*names):
        raise UserError(f"{idle[0]} {why}. Leave it out.")


def read_sorting(path: Path, settings: SpikeSettings, reading: ReadSettings) -> Sorting:
    """With Gaussian noise its `spikes` are traces."""
    path = kilosort.whole_sorting(path)
    kind, rate = kind_of(path), settings.sample_rate
    if settings.noise == "gaussian":
        _refuse_idle(reading, "is for spikes, not traces", "unit_column", "keep")
        return Sorting(_read_traces(path, kind, reading), rate)
    if kind in ("folder", "nwb"):
        _refuse_idle(reading, f"has no use on {path}, whose format settles that", "spike_times", "unit_column")
        if kind == "nwb" and rate is not None:
            raise UserError(f"{path} holds seconds. Leave out --sample-rate.")
        return kilosort.read_kilosort(path, rate) if kind == "folder" else nwb.read_units(path)
    if kind == "table":
        spikes, names = read_spike_table(path, reading.spike_times, reading.unit_column)
    else:
        contents, names = variables.read_variables(path) | variables.clusters_beside(path), [reading.spike_times or ""]
        with about(path):
            spikes = variables.spikes_in(contents, reading.spike_times, reading.unit_column)
    with about(path):
        for name in names if reading.time_unit is None else ():
            _check_stated_unit(name, "--time-unit")
        if rate is not None:
            _refuse_idle(reading, "and --sample-rate both give the spikes' unit", "time_unit")
            return Sorting(from_samples(spikes, rate), rate)
    return Sorting({unit: times / PER_SECOND[reading.time_unit] for unit, times in spikes.items()})


def _read_traces(path: Path, kind: str, reading: ReadSettings) -> Any:
    if kind in ("folder", "nwb"):
        raise UserError(f"{path}: Traces are read from a table, an .npy or a MATLAB file. Leave out --noise gaussian.")
    if kind == "variables":
        contents = variables.read_variables(path)
        with about(path):
            return variables.traces_in(contents, reading.spike_times)
    _refuse_idle(reading, "has no use on a table of traces", "spike_times")
    return _in_seconds(read_samples(path, role="traces"), PER_SECOND[reading.time_unit])


def _in_seconds(table: pd.DataFrame, per_second: float) -> pd.DataFrame:
    return table.assign(**{str(name): table[name] / per_second for name in table if column_key(name) == "time"})


def _check_stated_unit(name: str, option: str) -> None:
    if stated := re.search(f"{STATED_UNIT}$", name.lower()):
        unit = "ms" if stated[1].startswith("m") else "us"
        raise UserError(f"By its name, {name!r} is in {unit}. Give {option} {unit}, or {option} s if it is not.")


def _event_scale(reading: ReadSettings, sorting: Sorting | None) -> float:
    if (unit := reading.event_unit or reading.time_unit) != "samples":
        return PER_SECOND[unit]
    if sorting is None or sorting.sample_rate is None:
        raise UserError("--event-unit samples needs spikes that count samples too. Give --sample-rate.")
    return sorting.sample_rate


def read_events(path: Path, reading: ReadSettings | None = None, sorting: Sorting | None = None) -> EventTable:
    reading = reading or ReadSettings.parse({})
    check_present([path])
    if (kind := kind_of(path)) == "folder":
        _refuse_idle(reading, "has no use on an Open Ephys recording", "event_times")
        table, files = open_ephys.read_open_ephys(path, sorting, reading)
        return EventTable(table, files=files)
    _refuse_idle(reading, f"is for Open Ephys folders, which {path} is not", *_OF_OPEN_EPHYS)
    unit, per_second = reading.event_unit or reading.time_unit, _event_scale(reading, sorting)
    if kind == "nwb":
        table, column = nwb.read_intervals(path, reading.event_times, "--event-times")
        if reading.event_unit is None or column in ("start_time", "stop_time"):  # which NWB fixes as seconds
            unit, per_second = None, 1
    elif kind == "table":
        table, column = read_event_table(path, reading.event_times)
    else:
        contents = variables.read_variables(path)
        with about(path, _extent(sorting)):
            table, column = variables.events_in(contents, reading.event_times)
    with about(path):
        if unit is None:
            _check_stated_unit(column, "--event-unit")
        timed = table[column].notna().to_numpy()
        table = table[timed].assign(time=to_seconds(table[column][timed], "Event times", np.inf) / per_second)
    lacking = np.flatnonzero(~timed[: max(table.index, default=0)])  # after the last, blanks are padding
    return EventTable(table, record_dropped("events", {"no time": lacking}), [path])


def _extent(sorting: Sorting | None) -> str | None:
    """By which to tell the right variable, or that none is on the spikes' clock."""
    if sorting is None or not isinstance(sorting.spikes, dict):
        return None
    ends = [end(times) for times in sorting.spikes.values() if len(times) for end in (np.min, np.max)]
    return f"for spikes from {variables.span(ends)} s"


def _read_trials(path: Path, per_second: float) -> pd.DataFrame | np.ndarray:
    if (kind := kind_of(path)) == "nwb":
        table, _ = nwb.read_intervals(path, "trials", "a table of your own for --trials, made from")
        return table[["start_time", "stop_time"]].to_numpy()
    if kind == "variables":
        contents = variables.read_variables(path)
        with about(path):
            return variables.trials_in(contents) / per_second
    return read_trial_table(path) / per_second


def read_phase(path: Path, settings: SpikeSettings, per_second: float = 1.0) -> Any:
    """Onset times, or a trace."""
    if kind_of(path) == "variables":
        contents = variables.read_variables(path)
        with about(path):
            values = variables.events_in(contents, None, "a file of its own for --phase")[0].iloc[:, -1].to_numpy()
        return values if settings.phase_rate else values / per_second
    if settings.phase_rate is None:
        table = _in_seconds(read_table(path, ["time"], role="phase"), per_second)
        if not is_sampled(table["time"].sort_values().to_numpy()):
            return table
    return _in_seconds(read_samples(path, role="phase"), per_second)
