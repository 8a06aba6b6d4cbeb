"""Spikes, traces, events and signals in MATLAB and NumPy files, whose names say little that can be relied on."""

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
from respona.spikes.data.request import Request, proposal
from respona.spikes.data.signals import Signal, parse_signals, signal_times
from respona.spikes.data.sorting import Sorting
from respona.spikes.data.spike_tables import check_one_clock, sorting_from_table
from respona.spikes.data.trials import trial_table
from respona.spikes.readers import array_files, companions, description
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
from respona.spikes.readers.reader import Reader
from respona.status import Inspection

SHORTEST_TRACE = 50  # samples; a shorter side of a matrix is not its time
_CLOCK = re.compile(r"t|tt|ts|tvec|sec|seconds|.*time.*")


def _read_spikes(path: Path, request: Request) -> Sorting:
    contents = read_variables(path)
    if format_of(path) == "npy" and len(contents) == 1 and not request.reading.axes:
        request.taken.add("spike_times")
        return _with_arrays_beside(path, next(iter(contents.values())), request)
    units = request.take("unit_column") or ("unit" if "unit" in contents else None)
    contents, names = _gathered(contents)
    offered = {
        key: own for key, own in contents.items() if "{" not in key or "{" in (request.reading.spike_times or "")
    }
    if names and (name := pick(offered, request.take("spike_times"), "--spike-times")[0]) in names:
        return _from_cells(name, contents[name], {"unit": names[name]}, "unit", request, matrices.stated_axes(request))
    return spikes_in(contents, request.take("spike_times"), units, path, request, matrices.stated_axes(request))


def _gathered(contents: Variables) -> tuple[Variables, Variables]:
    """Ragged cells such as spikes{tetrode}{unit}.time as one cell array, spikes.time; and its units' names, as 3_1."""
    families: dict[str, dict[str, np.ndarray]] = {}
    for key, value in contents.items():
        if len(places := re.findall(r"\{(\d+)\}", key)) in (1, 2) and not is_cells(value) and value.size:
            families.setdefault(re.sub(r"\{\d+\}", "", key), {})["_".join(places)] = value
    families = {name: members for name, members in families.items() if "." in name and name not in contents}
    gathered = {name: _as_cells(list(members.values())) for name, members in families.items()}
    return gathered | contents, {name: np.array(list(members)) for name, members in families.items()}


def _with_arrays_beside(path: Path, value: np.ndarray, request: Request) -> Sorting:
    """The arrays of its folder that have a label for each time are the columns of one table."""
    times = vector(value)
    beside = {} if times is None else companions.arrays_beside(path, len(times))
    beside = {file: labels for file, labels in beside.items() if companions.could_be_units(labels)}
    named = [file for file in beside if companions.NAMES_UNITS.search(file.stem)]
    units = [file.stem for file in [file for file in named if "template" not in file.stem] or named]
    request.files += beside
    contents = {path.stem: value} | {file.stem: labels for file, labels in beside.items()}
    given = (request.take("unit_column") or "").removesuffix(".npy")
    return spikes_in(contents, path.stem, given or (units[0] if len(units) == 1 else None), path, request, [])


def unit_labels(contents: Variables, names: str) -> np.ndarray:
    """From the variables that --unit-column names."""
    table = _labels_table(contents, names)
    return np.asarray(columns.joined_labels(table, list(table), "unit"))


def _labels_table(contents: Variables, names: str) -> pd.DataFrame:
    found = dict(pick(contents, name.strip(), "--unit-column") for name in names.split(","))
    if (
        any(is_cells(own) or vector(own) is None for own in found.values())
        or len({own.size for own in found.values()}) > 1
    ):
        raise UserError("--unit-column must hold one name or number for each unit, or for each spike.")
    return pd.DataFrame({column_key(name): own.ravel() for name, own in found.items()}, copy=False)


def spikes_in(
    contents: Variables, name: str | None, units: str | None, path: Path, request: Request, axes: Sequence[str]
) -> Sorting:
    """Units without names count from 1 in a cell array, and from 0 elsewhere."""
    if name is not None and "," in name and name not in contents:  # a variable for each unit
        found = dict(pick(contents, own.strip(), "--spike-times") for own in name.split(","))
        return matrices.from_cells(_as_cells(list(found.values())), [], request, list(found))
    name, value = pick({key: own for key, own in contents.items() if key not in ("unit", units)}, name, "--spike-times")
    if not is_numeric(value):
        raise UserError(f"{name} does not hold numbers. Choose other --spike-times.")
    others = {key: own for key, own in contents.items() if key != name}
    beside = {last_name(key): own for key, own in others.items()}
    if is_cells(value) and not ("time" in axes and len(axes) > value.ndim and _hold_bins(value)):
        return _from_cells(name, value, others, units, request, axes)
    if axes and "time" not in axes and value.ndim == 2:
        return _from_matrix(name, value, request, axes)
    if axes:
        array = _stacked(value) if is_cells(value) else value
        names = None if units is None else unit_labels(contents, units).tolist()
        times = _sample_times(path, others, array, axes, request)
        return matrices.from_matrix(array, axes, request, times=times, units=names, beside=beside)
    if (times := vector(value)) is not None and not matrices.are_counts(times):
        return _from_columns(name, times, others, units, request)
    return _from_matrix(name, value, request)


def _as_cells(arrays: list[np.ndarray]) -> np.ndarray:
    cells = np.empty(len(arrays), object)
    for place, own in enumerate(arrays):
        cells[place] = own
    return cells


def _hold_bins(cells: np.ndarray) -> bool:
    return any(vector(own) is None for own in cells.flat) or matrices.are_counts(flattened(cells))


def _stacked(cells: np.ndarray) -> np.ndarray:
    """The cells' axes, and then those of what they hold, padded with NaN."""
    filled = [own for own in cells.flat if own.size]
    if len({own.ndim for own in filled}) != 1:
        raise UserError("The cells hold arrays with different numbers of axes. Give them all the same.")
    stacked = np.full((*cells.shape, *np.max([own.shape for own in filled], axis=0)), np.nan, np.float32)
    for place in np.ndindex(cells.shape):
        if cells[place].size:
            stacked[place][tuple(map(slice, cells[place].shape))] = cells[place]
    return stacked


def _from_cells(
    name: str, cells: np.ndarray, others: Variables, units: str | None, request: Request, axes: Sequence[str]
) -> Sorting:
    if _hold_bins(cells):
        raise UserError(
            f"{name} is {describe(cells)}, which are no lists of times. If they count spikes in bins, name the cells' "
            "axes and then theirs, as with --axes trial,unit,time, and give the bins per second as --sample-rate."
        )
    names = None if units is None else unit_labels(others, units).tolist()
    struct = name.rpartition(".")[0]
    for key, trials in others.items():  # as FieldTrip keeps each spike's trial
        alike = is_cells(trials) and [own.size for own in trials.flat] == [own.size for own in cells.flat]
        if alike and cells.ndim == 1 and key.rpartition(".")[0] == struct and columns.TRIAL.fullmatch(last_name(key)):
            unit = np.repeat(names or np.arange(1, len(cells) + 1), [own.size for own in cells])
            table = pd.DataFrame({"unit": unit, "trial": flattened(trials), "time": flattened(cells)})
            return sorting_from_table(table, "time", ["unit"], request)
    if not axes:
        axes = _cell_axes(name, cells, names, request)
    beside = {last_name(key): own for key, own in others.items()}
    sorting = matrices.from_cells(cells, axes, request, names, beside, name, first_unit=1)
    if sorting.clock is None and request.take("trial_column") is None:
        check_one_clock(sorting.spikes)
    return sorting


def _cell_axes(name: str, cells: np.ndarray, names: list[str] | None, request: Request) -> list[str]:
    """Where the names of the units, or the length of the recording, settle them."""
    if cells.ndim == 2 and names is not None and cells.shape.count(len(names)) == 1:
        return ["unit", "trial"] if len(cells) == len(names) else ["trial", "unit"]
    if cells.ndim > 1:
        raise UserError(
            f"{name} is {describe(cells)}. If each row is a unit and each column a trial, give --axes unit,trial; "
            "if the reverse, --axes trial,unit."
        )
    times = flattened(cells) / (request.settings.sample_rate or request.per_second("time_unit", name))
    brief = len(times) and np.nanmax(times) - np.nanmin(times) < matrices.LONGEST_TRIAL
    if names is None and len(cells) >= 5 and (brief or "trial" in name.lower()):
        raise UserError(
            f"{name} is {describe(cells)}. If each is a trial of one unit, give --axes trial; if a unit, --axes unit."
        )
    return ["unit"]


def _from_columns(name: str, times: np.ndarray, others: Variables, units: str | None, request: Request) -> Sorting:
    """Variables with a label for each time are the other columns of a table of spikes."""
    labels = pd.DataFrame() if units is None else _labels_table(others, units)
    if units is not None and len(labels) not in (1, len(times)):
        raise UserError(f"There are {len(times):,} times and {len(labels):,} units. Give a unit for each spike.")
    table = {
        last_name(key): own.ravel()
        for key, own in others.items()
        if not is_cells(own)
        and own.size == len(times) > 1
        and column_key(key) not in labels
        and companions.could_be_units(own.ravel())
    }
    table |= {key: np.broadcast_to(column.to_numpy(), len(times)) for key, column in labels.items()}
    keys = list(labels) or columns.matching(columns.UNIT, table)[:1]
    return sorting_from_table(
        pd.DataFrame(table | {column_key(name): times}, copy=False), column_key(name), keys, request
    )


def _from_matrix(name: str, value: np.ndarray, request: Request, axes: Sequence[str] = ()) -> Sorting:
    """A unit and a time in each row, or each unit's times padded with NaN."""
    if value.ndim == 2 and 2 in value.shape:
        tall = value if value.shape[1] == 2 else value.T
        if sum(are_units := [companions.could_be_units(column) for column in tall.T]) == 1:
            table = pd.DataFrame({"unit": tall[:, are_units.index(True)], "time": tall[:, are_units.index(False)]})
            if "trial" in axes:
                return sorting_from_table(table.rename(columns={"unit": "trial"}), "time", [], request)
            _check_not_trials(name, table, request)
            return sorting_from_table(table, "time", ["unit"], request)
    if matrices.are_counts(value):
        matrices.refuse_counts(name, value.shape)
    if value.ndim == 2 and np.isnan(value.astype(float)).any():
        rising = [rows for rows in (value, value.T) if all((np.diff(row[~np.isnan(row)]) > 0).all() for row in rows)]
        if len(rising) == 1:
            cells = _as_cells([row[~np.isnan(row)] for row in rising[0]])
            time_last = rising[0] is value
            _check_not_trials(
                name,
                pd.DataFrame({"unit": np.arange(len(cells)).repeat([*map(len, cells)]), "time": flattened(cells)}),
                request,
                time_last,
            )
            return matrices.from_cells(cells, [], request, name=name)
    raise UserError(
        f"{name} is {describe(value)}, and its layout is not plain. Give a column of units beside one of times, or a "
        "cell for each unit; or name its axes, as with --axes unit,time. For traces, give --noise gaussian."
    )


def _check_not_trials(name: str, table: pd.DataFrame, request: Request, time_last: bool | None = None) -> None:
    """Nothing in a bare matrix tells units from trials, but for how long they last."""
    seconds = np.ptp(table["time"]) / (request.settings.sample_rate or request.per_second("time_unit", name))
    if table["unit"].nunique() < 5 or seconds >= matrices.LONGEST_TRIAL or request.take("trial_column") == "":
        return
    as_trials = "--axes trial" if time_last is None else f"--axes {'trial,time' if time_last else 'time,trial'}"
    raise UserError(
        f"{name} holds {table['unit'].nunique():,} lists of times within {seconds:.3g} s. If they are trials of one "
        f"unit, give {as_trials}; if units, {proposal('trial_column', '')}."
    )


def _clocks(contents: Variables, lengths: Sequence[int]) -> list[str]:
    """The variables that are named as times, rise, and have one of these lengths."""
    vectors = {
        key: own.ravel()
        for key, own in contents.items()
        if not is_cells(own) and own.dtype.kind in "iuf" and vector(own) is not None
    }
    return [
        key
        for key, own in vectors.items()
        if len(own) in lengths
        and len(own) > 2
        and _CLOCK.fullmatch(last_name(key))
        and (np.diff(own.astype(float)) > 0).all()
    ]


def _sample_times(
    path: Path, others: Variables, array: np.ndarray, axes: Sequence[str], request: Request
) -> np.ndarray | None:
    """Those that --sample-times names, or the file's only clock of the right length."""
    if "time" not in axes:
        return None
    samples = matrices.in_order(array, axes, ("unit", "trial", "time")).shape[2]
    if request.reading.sample_times is not None or len(clocks := _clocks(others, [samples])) != 1:
        return companions.sample_times(path, others, samples, request)
    times, rate = others[clocks[0]].ravel() / request.per_second("time_unit", clocks[0]), request.settings.sample_rate
    if rate is not None and abs((step := np.median(np.diff(times))) * rate - 1) > 0.1:
        if abs(step * rate / 1000 - 1) > 0.1:
            return None  # it is in some other unit, or counts the samples
        times = times / 1000
    request.notes.append(f"The samples' times are those of {clocks[0]}, from {description.span(times)} s.")
    return times


def _read_traces(path: Path, request: Request) -> Sorting:
    contents = read_variables(path)
    name, units = request.take("traces") or request.take("spike_times"), request.take("unit_column")
    clocks = _clocks(
        contents,
        [side for own in contents.values() if own.ndim > 1 for side in own.shape]
        or [own.size for own in contents.values()],
    )
    offered = {key: own for key, own in contents.items() if name or len(contents) == 1 or key not in clocks}
    name, value = pick(offered, name, "--traces")
    if not is_numeric(value):
        raise UserError(f"{name} does not hold numbers. Choose other --traces.")
    others = {key: own for key, own in contents.items() if key != name}
    names = None if units is None else unit_labels(others, units).tolist()
    array = _stacked(value) if is_cells(value) else value
    axes = matrices.stated_axes(request) or _trace_axes(name, array, others, names)
    times, beside = (
        _sample_times(path, others, array, axes, request),
        {last_name(key): own for key, own in others.items()},
    )
    return matrices.from_matrix(array, axes, request, times=times, units=names, beside=beside)


def _trace_axes(name: str, array: np.ndarray, others: Variables, names: list[str] | None) -> list[str]:
    """By a clock or the cells' names in the file, or by a side that is too short for a recording."""
    if vector(array) is not None:
        return ["time"]
    if array.ndim == 2:
        timed = [bool(_clocks(others, [side])) for side in array.shape]
        unnamed = [names is not None and side != len(names) for side in array.shape]
        for is_time in (timed, unnamed, [side >= SHORTEST_TRACE for side in array.shape], _is_long_and_smooth(array)):
            if sum(is_time) == 1:
                return ["time", "unit"] if is_time[0] else ["unit", "time"]
    advice = "If each row is a cell, give --axes unit,time; if a sample, --axes time,unit"
    raise UserError(
        f"{name} is {describe(array)}. "
        f"{advice if array.ndim == 2 else 'Name its axes, as with --axes unit,trial,time'}."
    )


def _is_long_and_smooth(array: np.ndarray) -> list[bool]:
    """For each axis: whether it is the longer one, and neighbours along it are far more alike than along the other."""
    corner = np.nan_to_num(array[:500, :500].astype(float))
    corner -= corner.mean(axis=0)
    corner -= corner.mean(axis=1, keepdims=True)
    alike = [(own[1:] * own[:-1]).sum() / max((own**2).sum(), 1e-30) for own in (corner, corner.T)]
    return [
        array.shape[axis] > array.shape[1 - axis] and alike[axis] > max(0.2, 3 * alike[1 - axis]) for axis in (0, 1)
    ]


def _events_in(
    contents: Variables, name: str | None, sorting: Sorting | None, option: str = "--event-times"
) -> tuple[pd.DataFrame, str]:
    """The times, beside the variables of the same struct that have a value for each. Also the times' key."""
    name, value = pick(contents, name, option)
    if is_cells(value) and all(own.size <= 1 for own in value.flat):  # a field that some trials leave empty
        value = np.array([own.item() if own.size else np.nan for own in value.flat])
    if is_cells(value):  # a cell for each type, or for each trial
        if value.ndim > 1 or any(vector(own) is None for own in value):
            raise UserError(f"{name} holds matrices. Give one list of times for each type of event.")
        of_trials = sorting is not None and sorting.clock is not None and len(value) == len(sorting.clock.table)
        numbers = np.arange(1, len(value) + 1).repeat([own.size for own in value])
        return pd.DataFrame({"time": flattened(value), "trial" if of_trials else "type": numbers}), "time"
    if (times := vector(value)) is not None:
        table, key = pd.DataFrame({last_name(name): times}), last_name(name)
    elif value.ndim == 2 and 2 in value.shape:
        table, key = pairs_of_times(value if value.shape[1] == 2 else value.T, f"The times of {name}"), "onset"
    else:
        raise UserError(f"{name} is {describe(value)}. Give one time after another, or onsets beside offsets.")
    beside = {
        last_name(other): own.ravel()
        for other, own in contents.items()
        if other.rpartition(".")[0] == name.rpartition(".")[0]
        and not is_cells(own)
        and own.size == len(table)
        and vector(own) is not None
    }
    return pd.DataFrame(beside | dict(table.items())), key


def _read_events(path: Path, request: Request, sorting: Sorting | None) -> pd.DataFrame:
    contents, name = read_variables(path), request.take("event_times")
    if stated_time(request) is not None and sorting is not None and sorting.clock is not None:
        conditions = {
            last_name(key): own
            for key, own in contents.items()
            if own.shape == (len(sorting.clock.table),) and not is_cells(own)
        }
        return event_table(pd.DataFrame(conditions), request, sorting)
    parts = {}
    for own in [name] if name is None or name in contents else name.split(","):
        try:
            table, key = _events_in(contents, own, sorting)
        except UserError as error:  # by the spikes' times, one can tell the right variable, or that there is none
            extent = "" if sorting is None else f"For spikes from {description.span(sorting.span)} s: "
            raise UserError(f"{extent}{error}") from None
        parts[own or ""] = event_table(table, request, sorting, [key])
    return joined_events(parts)


def _read_trials(path: Path, request: Request) -> pd.DataFrame:
    contents = read_variables(path)
    vectors = {
        last_name(key): own.ravel() for key, own in contents.items() if not is_cells(own) and vector(own) is not None
    }
    if starts := [key for key in columns.starts_among(vectors) if columns.stop_of(key, vectors)]:
        table = pd.DataFrame({key: own for key, own in vectors.items() if len(own) == len(vectors[starts[0]])})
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
        key: own for key, own in read_variables(path).items() if not is_cells(own) and is_numeric(own) and own.ndim <= 2
    }
    clocks = _clocks(contents, [max(own.shape) for own in contents.values()])
    fields = [last_name(key) for key in contents]
    pairs: dict[str, Any] = {}
    for key, value in contents.items():
        samples, struct = max(value.shape), key.rpartition(".")[0]
        alike = [own for own in clocks if contents[own].size == samples]
        alike = [own for own in alike if own.rpartition(".")[0] == struct] or alike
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
            pairs |= {own: (times, part) for own, part in zip(names, parts, strict=True)}
        request.signal_names += names
    return parse_signals(pairs, wanted and [name for name in wanted if name in pairs])


def _read_phase(path: Path, request: Request) -> np.ndarray:
    table, key = _events_in(read_variables(path), None, None, "a file of its own for --phase")
    return table[key].to_numpy() / (1 if request.settings.phase_rate else request.per_second("event_unit"))


def _describe(path: Path, request: Request) -> Inspection:
    """A variable is proposed only if its name and its values both fit the part."""
    contents, kind = read_variables(path), "A MATLAB file" if format_of(path) == "matlab" else "NumPy arrays"
    contents, gathered = _gathered(contents)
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
                kind, path, _read_spikes(path, attempt), attempt, *["--spike-times", name] * (len(numeric) > 1), *events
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
    return replace(sound[0], facts=facts | {f"as spikes, {name}": own for name, own in sound[0].facts.items()})


def _could_be_times(value: np.ndarray) -> bool:
    return is_cells(value) or (
        value.ndim <= 2 and min(value.shape) <= 2 + value.size * (value.ndim == 1) and not matrices.are_counts(value)
    )


READER = Reader(
    "a MATLAB or NumPy file",
    lambda path: format_of(path) in array_files.FORMATS,
    _describe,
    spikes=_read_spikes,
    traces=_read_traces,
    events=_read_events,
    trials=_read_trials,
    signals=_read_signals,
    phase=_read_phase,
)
