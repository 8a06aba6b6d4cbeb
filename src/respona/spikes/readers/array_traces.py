"""Traces in MATLAB and NumPy files, and the clocks that such files hold."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from respona.errors import UserError
from respona.spikes.data import matrices
from respona.spikes.data.request import Request
from respona.spikes.data.sorting import Sorting
from respona.spikes.readers import companions, description
from respona.spikes.readers.array_files import (
    Variables,
    describe,
    is_cells,
    is_numeric,
    last_name,
    pick,
    read_variables,
    stacked_cells,
    unit_labels,
    vector,
)

SHORTEST_TRACE = 50  # samples; a shorter side of a matrix is not its time
_CLOCK = re.compile(r"t|tt|ts|tvec|sec|seconds|.*time.*")


def clocks_in(contents: Variables, lengths: Sequence[int]) -> list[str]:
    """The variables that are named as times, rise, and have one of these lengths."""
    vectors = {
        key: variable.ravel()
        for key, variable in contents.items()
        if not is_cells(variable) and variable.dtype.kind in "iuf" and vector(variable) is not None
    }
    return [
        key
        for key, values in vectors.items()
        if len(values) in lengths
        and len(values) > 2
        and _CLOCK.fullmatch(last_name(key))
        and (np.diff(values.astype(float)) > 0).all()
    ]


def times_of_axis(
    path: Path, others: Variables, array: np.ndarray, axes: Sequence[str], request: Request
) -> np.ndarray | None:
    """Those that --sample-times names, or the file's only clock of the right length."""
    if "time" not in axes:
        return None
    samples = matrices.in_order(array, axes, ("unit", "trial", "time")).shape[2]
    if request.reading.sample_times is not None or len(clocks := clocks_in(others, [samples])) != 1:
        return companions.sample_times(path, others, samples, request)
    times, rate = others[clocks[0]].ravel() / request.per_second("time_unit", clocks[0]), request.settings.sample_rate
    if rate is not None and abs((step := np.median(np.diff(times))) * rate - 1) > 0.1:
        if abs(step * rate / 1000 - 1) > 0.1:
            return None  # it is in some other unit, or counts the samples
        times = times / 1000
    request.notes.append(f"The samples' times are those of {clocks[0]}, from {description.span(times)} s.")
    return times


def read_traces(path: Path, request: Request) -> Sorting:
    contents = read_variables(path)
    name, units = request.take("traces") or request.take("spike_times"), request.take("unit_column")
    clocks = clocks_in(
        contents,
        [side for variable in contents.values() if variable.ndim > 1 for side in variable.shape]
        or [variable.size for variable in contents.values()],
    )
    offered = {key: variable for key, variable in contents.items() if name or len(contents) == 1 or key not in clocks}
    name, value = pick(offered, name, "--traces")
    if not is_numeric(value):
        raise UserError(f"{name} does not hold numbers. Choose other --traces.")
    others = {key: variable for key, variable in contents.items() if key != name}
    names = None if units is None else unit_labels(others, units).tolist()
    array = stacked_cells(value) if is_cells(value) else value
    axes = matrices.stated_axes(request) or _trace_axes(name, array, others, names)
    times, beside = (
        times_of_axis(path, others, array, axes, request),
        {last_name(key): variable for key, variable in others.items()},
    )
    return matrices.from_matrix(array, axes, request, times=times, units=names, beside=beside)


def _trace_axes(name: str, array: np.ndarray, others: Variables, names: list[str] | None) -> list[str]:
    """By a clock or the cells' names in the file, or by a side that is too short for a recording."""
    if vector(array) is not None:
        return ["time"]
    if array.ndim == 2:
        timed = [bool(clocks_in(others, [side])) for side in array.shape]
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
    alike = [(samples[1:] * samples[:-1]).sum() / max((samples**2).sum(), 1e-30) for samples in (corner, corner.T)]
    return [
        array.shape[axis] > array.shape[1 - axis] and alike[axis] > max(0.2, 3 * alike[1 - axis]) for axis in (0, 1)
    ]
