"""Spikes in MATLAB and NumPy files: columns, cells and matrices."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from respona.errors import UserError
from respona.io.cells import column_key
from respona.io.formats import format_of
from respona.spikes.data import columns, matrices
from respona.spikes.data.request import Request, proposal
from respona.spikes.data.sorting import Sorting
from respona.spikes.data.spike_tables import check_one_clock, sorting_from_table
from respona.spikes.readers import companions
from respona.spikes.readers.array_files import (
    Variables,
    as_cells,
    describe,
    flattened,
    is_cells,
    is_numeric,
    labels_table,
    last_name,
    pick,
    read_variables,
    stacked_cells,
    unit_labels,
    vector,
)
from respona.spikes.readers.array_traces import times_of_axis


def read_spikes(path: Path, request: Request) -> Sorting:
    contents = read_variables(path)
    if format_of(path) == "npy" and len(contents) == 1 and not request.reading.axes:
        request.taken.add("spike_times")
        return _with_arrays_beside(path, next(iter(contents.values())), request)
    units = request.take("unit_column") or ("unit" if "unit" in contents else None)
    contents, names = with_gathered_cells(contents)
    offered = {
        key: variable
        for key, variable in contents.items()
        if "{" not in key or "{" in (request.reading.spike_times or "")
    }
    if names and (name := pick(offered, request.take("spike_times"), "--spike-times")[0]) in names:
        return _from_cells(name, contents[name], {"unit": names[name]}, "unit", request, matrices.stated_axes(request))
    return spikes_in(contents, request.take("spike_times"), units, path, request, matrices.stated_axes(request))


def with_gathered_cells(contents: Variables) -> tuple[Variables, Variables]:
    """Ragged cells such as spikes{tetrode}{unit}.time as one cell array, spikes.time; and its units' names, as 3_1."""
    families: dict[str, dict[str, np.ndarray]] = {}
    for key, value in contents.items():
        if len(places := re.findall(r"\{(\d+)\}", key)) in (1, 2) and not is_cells(value) and value.size:
            families.setdefault(re.sub(r"\{\d+\}", "", key), {})["_".join(places)] = value
    families = {name: members for name, members in families.items() if "." in name and name not in contents}
    gathered = {name: as_cells(list(members.values())) for name, members in families.items()}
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


def spikes_in(
    contents: Variables, name: str | None, units: str | None, path: Path, request: Request, axes: Sequence[str]
) -> Sorting:
    """Units without names count from 1 in a cell array, and from 0 elsewhere."""
    if name is not None and "," in name and name not in contents:  # a variable for each unit
        found = dict(pick(contents, part.strip(), "--spike-times") for part in name.split(","))
        return matrices.from_cells(as_cells(list(found.values())), [], request, list(found))
    name, value = pick(
        {key: variable for key, variable in contents.items() if key not in ("unit", units)}, name, "--spike-times"
    )
    if not is_numeric(value):
        raise UserError(f"{name} does not hold numbers. Choose other --spike-times.")
    others = {key: variable for key, variable in contents.items() if key != name}
    beside = {last_name(key): variable for key, variable in others.items()}
    if is_cells(value) and not ("time" in axes and len(axes) > value.ndim and _hold_bins(value)):
        return _from_cells(name, value, others, units, request, axes)
    if axes and "time" not in axes and value.ndim == 2:
        return _from_matrix(name, value, request, axes)
    if axes:
        array = stacked_cells(value) if is_cells(value) else value
        names = None if units is None else unit_labels(contents, units).tolist()
        times = times_of_axis(path, others, array, axes, request)
        return matrices.from_matrix(array, axes, request, times=times, units=names, beside=beside)
    if (times := vector(value)) is not None and not matrices.are_counts(times):
        return _from_columns(name, times, others, units, request)
    return _from_matrix(name, value, request)


def _hold_bins(cells: np.ndarray) -> bool:
    return any(vector(cell) is None for cell in cells.flat) or matrices.are_counts(flattened(cells))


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
        alike = is_cells(trials) and [cell.size for cell in trials.flat] == [cell.size for cell in cells.flat]
        if alike and cells.ndim == 1 and key.rpartition(".")[0] == struct and columns.TRIAL.fullmatch(last_name(key)):
            unit = np.repeat(names or np.arange(1, len(cells) + 1), [cell.size for cell in cells])
            table = pd.DataFrame({"unit": unit, "trial": flattened(trials), "time": flattened(cells)})
            return sorting_from_table(table, "time", ["unit"], request)
    if not axes:
        axes = _cell_axes(name, cells, names, request)
    beside = {last_name(key): variable for key, variable in others.items()}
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
    labels = pd.DataFrame() if units is None else labels_table(others, units)
    if units is not None and len(labels) not in (1, len(times)):
        raise UserError(f"There are {len(times):,} times and {len(labels):,} units. Give a unit for each spike.")
    table = {
        last_name(key): variable.ravel()
        for key, variable in others.items()
        if not is_cells(variable)
        and variable.size == len(times) > 1
        and column_key(key) not in labels
        and companions.could_be_units(variable.ravel())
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
            cells = as_cells([row[~np.isnan(row)] for row in rising[0]])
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
