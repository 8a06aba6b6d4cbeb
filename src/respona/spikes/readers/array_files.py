"""The variables of MATLAB and NumPy files, and how one is picked by name."""

import re
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path

import numpy as np
import pandas as pd

from respona.errors import UserError
from respona.io import arrays
from respona.io.cells import column_key
from respona.io.formats import format_of
from respona.io.matlab import read_matlab
from respona.spikes.data import columns
from respona.spikes.readers.description import span

FORMATS = ("matlab", "npy", "npz")
Variables = dict[str, np.ndarray]  # a cell array is an array of objects


def read_variables(path: Path) -> Variables:
    """The fields of a structured array count as variables."""
    if format_of(path) == "npy":
        array = np.atleast_1d(arrays.load_array(path))
        return {name: array[name] for name in array.dtype.names} if array.dtype.names else {path.stem: array}
    if format_of(path) == "matlab":
        return read_matlab(path)
    arrays.check_zip(path)
    with arrays.explained(), np.load(path) as archive:
        return {name: np.atleast_1d(array) for name, array in archive.items()}


def matlab_names(path: Path) -> tuple[str, ...]:
    """Of a MATLAB file's variables, which are not read. Any other file has none."""
    return (
        _matlab_names(path.resolve(), path.stat().st_mtime_ns, path.stat().st_size)
        if format_of(path) == "matlab"
        else ()
    )


@lru_cache(maxsize=4)  # several readers ask in turn
def _matlab_names(path: Path, *version: int) -> tuple[str, ...]:
    import h5py
    from scipy.io import whosmat

    with arrays.foreign("a MATLAB file"):
        if not h5py.is_hdf5(path):
            return tuple(name for name, *_ in whosmat(path))
        with h5py.File(path) as file:
            return tuple(file)


def is_cells(value: np.ndarray) -> bool:
    return value.dtype == object


def is_numeric(value: np.ndarray) -> bool:
    return all(array.dtype.kind in "iufb" for array in (value.flat if is_cells(value) else [value]))


def vector(value: np.ndarray) -> np.ndarray | None:
    return value.ravel() if value.size in (0, max(value.shape, default=1)) else None


def flattened(value: np.ndarray) -> np.ndarray:
    return np.concatenate([np.empty(0), *(cell.ravel() for cell in value.flat)]) if is_cells(value) else value.ravel()


def last_name(name: str) -> str:
    """That of the field, without its struct's."""
    return name.rpartition(".")[2].lower()


def describe(value: np.ndarray) -> str:
    shape = " x ".join(f"{side:,}" for side in value.shape)
    if is_cells(value):
        shape += f" arrays of {', '.join(f'{cell.size:,}' for cell in value.flat[:4])}{', ...' * (value.size > 4)}"
    return f"{shape}, from {span(flattened(value))}" if is_numeric(value) else f"{shape}, not numbers"


def pick(variables: Mapping[str, np.ndarray], name: str | None, option: str) -> tuple[str, np.ndarray]:
    """The named variable, one cell or row of cells such as times{2}, or else the only one that holds numbers."""
    numeric = {key: value for key, value in variables.items() if is_numeric(value)}
    if name is None:
        several = [key for key, value in numeric.items() if is_cells(value) or value.size > 1]
        is_table = len({len(variables[key]) for key in several}) == 1  # else `time` may be a sampling axis
        found = [key for key in numeric if key.lower() == "time" and is_table] or several or list(numeric)
    else:
        found = (
            [name]
            if name in variables
            else [key for key in variables if f".{key.lower()}".endswith(f".{name.lower()}")]
        )
        if not found and (cell := re.fullmatch(r"(.+)\{(\d+)\}", name)):
            whole, value = pick(variables, cell[1], option)
            if (is_cells(value) or value.ndim > 1) and 1 <= int(cell[2]) <= len(value):
                return f"{whole}{{{cell[2]}}}", value[int(cell[2]) - 1]
    if len(found) != 1:
        choices = ", ".join(f"{key} ({describe(value)})" for key, value in list(numeric.items())[:30])
        raise UserError(f"Say which variable is meant, with {option}: {choices or 'none holds numbers'}.")
    return found[0], variables[found[0]]


def unit_labels(contents: Variables, names: str) -> np.ndarray:
    """From the variables that --unit-column names."""
    table = labels_table(contents, names)
    return np.asarray(columns.joined_labels(table, list(table), "unit"))


def labels_table(contents: Variables, names: str) -> pd.DataFrame:
    found = dict(pick(contents, name.strip(), "--unit-column") for name in names.split(","))
    if (
        any(is_cells(array) or vector(array) is None for array in found.values())
        or len({array.size for array in found.values()}) > 1
    ):
        raise UserError("--unit-column must hold one name or number for each unit, or for each spike.")
    return pd.DataFrame({column_key(name): array.ravel() for name, array in found.items()}, copy=False)


def as_cells(arrays: list[np.ndarray]) -> np.ndarray:
    cells = np.empty(len(arrays), object)
    for place, array in enumerate(arrays):
        cells[place] = array
    return cells


def stacked_cells(cells: np.ndarray) -> np.ndarray:
    """The cells' axes, and then those of what they hold, padded with NaN."""
    filled = [cell for cell in cells.flat if cell.size]
    if len({cell.ndim for cell in filled}) != 1:
        raise UserError("The cells hold arrays with different numbers of axes. Give them all the same.")
    stacked = np.full((*cells.shape, *np.max([cell.shape for cell in filled], axis=0)), np.nan, np.float32)
    for place in np.ndindex(cells.shape):
        if cells[place].size:
            stacked[place][tuple(map(slice, cells[place].shape))] = cells[place]
    return stacked
