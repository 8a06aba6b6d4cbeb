"""The reader of MATLAB and NumPy files, whose variables' names say little that can be relied on."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from respona.errors import UserError
from respona.io.cells import column_key
from respona.io.formats import format_of
from respona.spikes.data import columns, matrices
from respona.spikes.data.event_tables import event_table, joined_events, stated_time
from respona.spikes.data.inputs import pairs_of_times
from respona.spikes.data.request import Request
from respona.spikes.data.signals import Signal, parse_signals, signal_times
from respona.spikes.data.sorting import Sorting
from respona.spikes.data.trials import trial_table
from respona.spikes.readers import array_files, description
from respona.spikes.readers.array_files import (
    Variables,
    describe,
    flattened,
    is_cells,
    is_numeric,
    last_name,
    pick,
    read_variables,
    vector,
)
from respona.spikes.readers.array_spikes import read_spikes, with_gathered_cells
from respona.spikes.readers.array_traces import clocks_in, read_traces
from respona.spikes.readers.reader import Reader
from respona.status import Inspection


def _events_in(
    contents: Variables, name: str | None, sorting: Sorting | None, option: str = "--event-times"
) -> tuple[pd.DataFrame, str]:
    """The times, beside the variables of the same struct that have a value for each. Also the times' key."""
    name, value = pick(contents, name, option)
    if is_cells(value) and all(cell.size <= 1 for cell in value.flat):  # a field that some trials leave empty
        value = np.array([cell.item() if cell.size else np.nan for cell in value.flat])
    if is_cells(value):  # a cell for each type, or for each trial
        if value.ndim > 1 or any(vector(cell) is None for cell in value):
            raise UserError(f"{name} holds matrices. Give one list of times for each type of event.")
        of_trials = sorting is not None and sorting.clock is not None and len(value) == len(sorting.clock.table)
        numbers = np.arange(1, len(value) + 1).repeat([cell.size for cell in value])
        return pd.DataFrame({"time": flattened(value), "trial" if of_trials else "type": numbers}), "time"
    if (times := vector(value)) is not None:
        table, key = pd.DataFrame({last_name(name): times}), last_name(name)
    elif value.ndim == 2 and 2 in value.shape:
        table, key = pairs_of_times(value if value.shape[1] == 2 else value.T, f"The times of {name}"), "onset"
    else:
        raise UserError(f"{name} is {describe(value)}. Give one time after another, or onsets beside offsets.")
    beside = {
        last_name(other): variable.ravel()
        for other, variable in contents.items()
        if other.rpartition(".")[0] == name.rpartition(".")[0]
        and not is_cells(variable)
        and variable.size == len(table)
        and vector(variable) is not None
    }
    return pd.DataFrame(beside | dict(table.items())), key


def _read_events(path: Path, request: Request, sorting: Sorting | None) -> pd.DataFrame:
    contents, name = read_variables(path), request.take("event_times")
    if stated_time(request) is not None and sorting is not None and sorting.clock is not None:
        conditions = {
            last_name(key): variable
            for key, variable in contents.items()
            if variable.shape == (len(sorting.clock.table),) and not is_cells(variable)
        }
        return event_table(pd.DataFrame(conditions), request, sorting)
    parts = {}
    for variable in [name] if name is None or name in contents else name.split(","):
        try:
            table, key = _events_in(contents, variable, sorting)
        except UserError as error:  # by the spikes' times, one can tell the right variable, or that there is none
            extent = "" if sorting is None else f"For spikes from {description.span(sorting.span)} s: "
            raise UserError(f"{extent}{error}") from None
        parts[variable or ""] = event_table(table, request, sorting, [key])
    return joined_events(parts)


def _read_trials(path: Path, request: Request) -> pd.DataFrame:
    contents = read_variables(path)
    vectors = {
        last_name(key): variable.ravel()
        for key, variable in contents.items()
        if not is_cells(variable) and vector(variable) is not None
    }
    if starts := [key for key in columns.starts_among(vectors) if columns.stop_of(key, vectors)]:
        table = pd.DataFrame({key: values for key, values in vectors.items() if len(values) == len(vectors[starts[0]])})
    else:
        pairs = np.atleast_2d(pick(contents, None, "the names start and stop")[1])
        if pairs.ndim != 2 or 2 not in pairs.shape or is_cells(pairs):
            raise UserError(f"Trials have shape {pairs.shape}. Give a start and a stop for each: (trials, 2).")
        table = pd.DataFrame(pairs if pairs.shape[1] == 2 else pairs.T, columns=["start", "stop"])
    return trial_table(table, request)


def _read_signals(
    path: Path, request: Request, sorting: Sorting | None, wanted: Sequence[str] | None
) -> dict[str, Signal]:
    """Each variable with a clock of its length, by preference in its own struct. A matrix's columns count from 1."""
    contents = {
        key: variable
        for key, variable in read_variables(path).items()
        if not is_cells(variable) and is_numeric(variable) and variable.ndim <= 2
    }
    clocks = clocks_in(contents, [max(variable.shape) for variable in contents.values()])
    fields = [last_name(key) for key in contents]
    pairs: dict[str, Any] = {}
    for key, value in contents.items():
        samples, struct = max(value.shape), key.rpartition(".")[0]
        alike = [clock for clock in clocks if contents[clock].size == samples]
        alike = [clock for clock in alike if clock.rpartition(".")[0] == struct] or alike
        if key in clocks or samples < 10 or value.size > 16 * samples or len(alike) != bool(clocks):
            continue
        name = column_key(last_name(key) if fields.count(last_name(key)) == 1 else key)
        parts = (value if len(value) == samples else value.T).reshape(samples, -1).T
        names = [name] if len(parts) == 1 else [f"{name}_{place + 1}" for place in range(len(parts))]
        if wanted is None or set(names) & set(wanted):
            times = (
                contents[alike[0]].ravel() / request.per_second("event_unit", alike[0])
                if alike
                else signal_times(samples, request, sorting)
            )
            pairs |= {column_name: (times, part) for column_name, part in zip(names, parts, strict=True)}
        request.signal_names += names
    return parse_signals(pairs, wanted and [name for name in wanted if name in pairs])


def _read_phase(path: Path, request: Request) -> np.ndarray:
    table, key = _events_in(read_variables(path), None, None, "a file of its own for --phase")
    return table[key].to_numpy() / (1 if request.settings.phase_rate else request.per_second("event_unit"))


def _describe(path: Path, request: Request) -> Inspection:
    """A variable is proposed only if its name and its values both fit the part."""
    contents, kind = read_variables(path), "A MATLAB file" if format_of(path) == "matlab" else "NumPy arrays"
    contents, gathered = with_gathered_cells(contents)
    contents = {name: value for name, value in contents.items() if not (gathered and "{" in name)}
    facts = {name: describe(value) for name, value in contents.items()}
    numeric = [name for name, value in contents.items() if is_numeric(value) and (value.size > 1 or is_cells(value))]
    spiking = [
        name
        for name in numeric
        if re.search("spike|spk|raster|^time$", name, re.I)
        and not re.search("wave|(?<!st)amp|templ|clu|depth|pos|rate|range|count", last_name(name))
    ]
    timing = [
        name
        for name in numeric
        if name not in spiking
        and re.search(r"on(set|_?time)|stim.*time|event|stamps", name, re.I)
        and _could_be_times(contents[name])
    ]
    timing = [name for name in timing if "off" not in last_name(name)] or timing
    events = ["--event-times", timing[0] if len(timing) == 1 else "NAME"] * bool(timing)
    if timing and not spiking:
        return Inspection(kind, facts, [], description.fit_command("SPIKES", "--events", str(path), *events))
    readings, problems = {}, []
    spiking = spiking or [name for name in numeric if contents[name].ndim > 1 and matrices.are_counts(contents[name])]
    for name in spiking or numeric * (len(numeric) == 1):
        attempt = Request.of(request.settings, request.reading.model_copy(update={"spike_times": name}))
        try:
            readings[name] = description.of_spikes(
                kind, path, read_spikes(path, attempt), attempt, *["--spike-times", name] * (len(numeric) > 1), *events
            )
        except UserError as problem:
            problems.append(str(problem))
    sound = [found for found in readings.values() if "time" in found.facts]
    if len(sound) != 1:
        problems += [problem for found in readings.values() for problem in found.problems] * (not sound)
        command = description.fit_command(
            path, "--spike-times", "NAME", *(events or ["--events", "EVENTS"]), request=request
        )
        return Inspection(kind, facts, problems[:1] * (not sound), command * (len(numeric) > 1))
    return replace(sound[0], facts=facts | {f"as spikes, {name}": fact for name, fact in sound[0].facts.items()})


def _could_be_times(value: np.ndarray) -> bool:
    return is_cells(value) or (
        value.ndim <= 2 and min(value.shape) <= 2 + value.size * (value.ndim == 1) and not matrices.are_counts(value)
    )


READER = Reader(
    "a MATLAB or NumPy file",
    lambda path: format_of(path) in array_files.FORMATS,
    _describe,
    spikes=read_spikes,
    traces=read_traces,
    events=_read_events,
    trials=_read_trials,
    signals=_read_signals,
    phase=_read_phase,
)
