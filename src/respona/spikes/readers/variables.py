"""Spikes, traces and events in MATLAB and NumPy files, whose names say nothing that can be relied on."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from respona.errors import UserError, about, listed
from respona.io import arrays
from respona.io.tables import column_key
from respona.spikes.data.checks import by_label

SUFFIXES = (".mat", ".npy", ".npz")
Variables = dict[str, Any]  # arrays, or lists of them


def read_variables(path: Path) -> Variables:
    """The fields of a structured array count as variables."""
    if path.suffix.lower() == ".npy":
        array = arrays.load_array(path)
        return {name: array[name] for name in array.dtype.names} if array.dtype.names else {path.stem: array}
    with about(path):
        if path.suffix.lower() == ".mat":
            return arrays.read_matlab(path)
        arrays.check_zip(path)
        with arrays.explained(), np.load(path) as archive:
            return {name: np.asarray(array) for name, array in archive.items()}


def clusters_beside(path: Path) -> Variables:
    """Such as spikes.clusters.npy beside spikes.times.npy."""
    other = path.with_name(path.name.replace("times", "clusters"))
    return {"unit": arrays.load_array(other)} if path.suffix == ".npy" and other != path and other.is_file() else {}


def describe(value: Any) -> str:
    if isinstance(value, list):
        shape = (
            f"{len(value):,} arrays of {', '.join(f'{len(own):,}' for own in value[:4])}{', ...' * (len(value) > 4)}"
        )
        value = np.concatenate([own.ravel() for own in value])
    else:
        shape = " x ".join(f"{side:,}" for side in value.shape)
    return f"{shape}, from {span(value)}" if is_numeric(value) else f"{shape}, not numbers"


def span(values: Any) -> str:
    return f"{np.nanmin(values):.6g} to {np.nanmax(values):.6g}" if np.isfinite(values).any() else "none"


def is_numeric(value: Any) -> bool:
    return all(own.dtype.kind in "iuf" for own in (value if isinstance(value, list) else [value]))


def pick(variables: Variables, name: str | None, option: str) -> tuple[str, Any]:
    """The named variable, one cell of it such as times{2}, or else the only one that holds numbers."""
    cells = {
        f"{key}{{{number}}}": own
        for key, value in variables.items()
        if isinstance(value, list)
        for number, own in enumerate(value, start=1)
    }
    numeric = {key: value for key, value in variables.items() if is_numeric(value)}
    if name is None:
        arrays_only = [key for key, value in numeric.items() if isinstance(value, list) or value.size > 1]
        is_table = len({len(variables[key]) for key in arrays_only}) == 1  # else `time` may be a sampling axis
        found = [key for key in numeric if key.lower() == "time" and is_table] or arrays_only or list(numeric)
    else:
        known = variables | cells
        found = [name] if name in known else [key for key in known if f".{key.lower()}".endswith(f".{name.lower()}")]
    if len(found) != 1:
        choices = ", ".join(f"{key} ({describe(value)})" for key, value in list(numeric.items())[:30])
        raise UserError(f"Say which variable is meant, with {option}: {choices or 'none holds numbers'}.")
    return found[0], (variables | cells)[found[0]]


def _vector(value: np.ndarray) -> np.ndarray | None:
    return value.ravel() if value.size in (0, max(value.shape, default=1)) else None


def spikes_in(variables: Variables, times: str | None, units: str | None) -> dict[str, np.ndarray]:
    """Units without names count from 1 in a cell array, and from 0 elsewhere."""
    name, value = pick(
        {key: own for key, own in variables.items() if key not in ("unit", units)}, times, "--spike-times"
    )
    if not is_numeric(value):
        raise UserError(f"{name} does not hold numbers. Choose other --spike-times.")
    labels = None
    if units is not None or "unit" in variables:
        labels = pick(variables, units or "unit", "--unit-column")[1]
        if isinstance(labels, list) or (labels := _vector(labels)) is None:
            raise UserError("--unit-column must hold one name or number for each unit, or for each spike.")
    if isinstance(value, list):
        if any(_vector(own) is None for own in value):
            raise UserError(f"{name} holds matrices. Give one list of times for each unit.")
        names = list(by_label(np.arange(len(labels)), labels).items()) if labels is not None else []
        if labels is not None and not len(names) == len(labels) == len(value):
            raise UserError(f"{name} has {len(value):,} units, which --unit-column must name apart. Choose another.")
        return {unit: value[at[0]].ravel() for unit, at in names or ((str(n + 1), [n]) for n in range(len(value)))}
    if (vector := _vector(value)) is not None:
        if labels is not None and len(labels) not in (1, len(vector)):
            raise UserError(f"There are {len(vector):,} times and {len(labels):,} units. Give a unit for each spike.")
        if labels is None and (rivals := _rivals(variables, name, len(vector))):
            raise UserError(f"{listed(rivals)} may say which unit fired each spike. Give --unit-column, or remove it.")
        return by_label(vector, np.broadcast_to(0 if labels is None else labels, len(vector)))
    return _from_matrix(name, value)


def _rivals(variables: Variables, name: str, count: int) -> list[str]:
    """Whole numbers that repeat, one for each time."""
    return [
        key
        for key, value in variables.items()
        if key != name and not isinstance(value, list) and value.size == count and _could_be_units(value.ravel())
    ]


def _could_be_units(values: np.ndarray) -> bool:
    whole = values.dtype.kind in "iuf" and np.isfinite(values).all() and not (values % 1).any()
    return (bool(whole) or values.dtype.kind in "US") and len(pd.unique(values)) <= len(values) / 2


def _from_matrix(name: str, value: np.ndarray) -> dict[str, np.ndarray]:
    """A unit and a time in each row, or each unit's times padded with NaN."""
    if value.ndim == 2:
        tall = value if len(value) >= value.shape[1] else value.T
        if tall.shape[1] == 2 and sum(are_units := [_could_be_units(column) for column in tall.T]) == 1:
            return by_label(tall[:, are_units.index(False)], tall[:, are_units.index(True)])
        columns = [column[~np.isnan(column)] for column in tall.T.astype(float)]
        if np.isnan(tall).any() and all((np.diff(column) > 0).all() for column in columns):
            return {str(unit): column for unit, column in enumerate(columns)}
    raise UserError(
        f"{name} is {describe(value)}, and its layout is not plain. Give a column of units beside one of times, a cell "
        "for each unit, or rising times padded with NaN. For traces, give --noise gaussian."
    )


def traces_in(variables: Variables, name: str | None) -> np.ndarray:
    """(samples, cells), taking the longer side for time."""
    name, value = pick(variables, name, "--spike-times")
    if isinstance(value, list) or value.ndim not in (1, 2):
        raise UserError(f"{name} is {describe(value)}. Give traces as a matrix of samples by cells.")
    return value if len(value) >= value.shape[-1] else value.T


def trials_in(variables: Variables) -> np.ndarray:
    ends = {key.rpartition(".")[2].lower(): value for key, value in variables.items()}
    if {"start", "stop"} <= ends.keys() and np.size(ends["start"]) == np.size(ends["stop"]):
        variables = {"trials": np.c_[np.ravel(ends["start"]), np.ravel(ends["stop"])]}
    return np.atleast_2d(pick(variables, None, "the names start and stop")[1])


def events_in(variables: Variables, name: str | None, option: str = "--event-times") -> tuple[pd.DataFrame, str]:
    """The times, beside the variables of the same struct that have a value for each."""
    name, value = pick(variables, name, option)
    if isinstance(value, list) and all(own.size <= 1 for own in value):  # a field that some trials leave empty
        value = np.array([own.item() if own.size else np.nan for own in value])
    if isinstance(value, list):  # a cell for each type
        if any(_vector(own) is None for own in value):
            raise UserError(f"{name} holds matrices. Give one list of times for each type of event.")
        types = np.arange(1, len(value) + 1).repeat([own.size for own in value])
        return pd.DataFrame({"time": np.concatenate([own.ravel() for own in value]), "type": types}), "time"
    if (times := _vector(value)) is None:
        raise UserError(f"{name} is {describe(value)}. Give one time after another.")
    struct, _, own = name.rpartition(".")
    columns = {
        column_key(key.rpartition(".")[2]): other.ravel()
        for key, other in variables.items()
        if key.rpartition(".")[0] == struct and not isinstance(other, list) and other.shape == value.shape
    }
    return pd.DataFrame(columns | {column_key(own): times}), column_key(own)
