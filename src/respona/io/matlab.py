"""MATLAB files, v5 and v7.3, as arrays by name."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from respona.io.arrays import check_bytes, foreign


def read_matlab(path: Path) -> dict[str, np.ndarray]:
    """By names such as `stim.onsets`. A cell array, or a field of a struct array, is an object array of its shape.

    One that holds only scalars is a plain array.
    """
    import h5py

    with foreign("a MATLAB file"):
        contents = _read_hdf5(path) if h5py.is_hdf5(path) else _read_v5(path)
        return dict(
            _flattened({name: variable for name, variable in contents.items() if not name.startswith(("__", "#"))}, "")
        )


def _read_v5(path: Path) -> dict[str, Any]:
    """By SciPy alone, since pymatreader keeps only the first elements of a struct array of two dimensions."""
    from scipy.io import loadmat

    def plain(value: Any) -> Any:
        if isinstance(value, np.ndarray) and value.dtype.names:
            return {field: plain(value[field]) for field in value.dtype.names}
        if isinstance(value, np.ndarray) and value.dtype == object:
            return [plain(value[at, ...]) for at in range(len(value))] if value.ndim else plain(value.item())
        return value

    check_bytes(path.stat().st_size)
    return {name: plain(value) for name, value in loadmat(path, squeeze_me=True).items()}


def _read_hdf5(path: Path) -> dict[str, Any]:
    import h5py
    from pymatreader import read_mat

    def reshaped(value: Any, item: Any) -> Any:
        """pymatreader lays a cell array's elements end to end. HDF5 lists MATLAB's axes in reverse."""
        if isinstance(value, dict) and isinstance(item, h5py.Group):
            return {field: reshaped(member, item[field]) for field, member in value.items()}
        if not (isinstance(value, list) and isinstance(item, h5py.Dataset) and item.dtype == object):
            return value
        if len(value) != item.size:
            return value
        cells = np.empty(item.size, object)
        for at, reference in enumerate(item[()].ravel()):
            cells[at] = reshaped(value[at], item.file[reference])
        return np.atleast_1d(cells.reshape(item.shape).T.squeeze()).tolist()

    with h5py.File(path) as file:
        sizes = [path.stat().st_size]
        file.visititems(lambda _, item: sizes.append(getattr(item, "nbytes", 0)))
        check_bytes(sum(sizes), sizes[0])
        return reshaped(read_mat(path), file)


def _flattened(value: Any, name: str) -> Iterator[tuple[str, np.ndarray]]:
    if isinstance(value, Mapping):
        for field, member in value.items():
            yield from _flattened(member, f"{name}.{field}".lstrip("."))
    elif (
        isinstance(value, list)
        and value
        and all(isinstance(entry, Mapping) and entry.keys() == value[0].keys() for entry in value)
    ):
        yield from _flattened({field: [entry[field] for entry in value] for field in value[0]}, name)
    elif isinstance(value, list) and (cells := _as_cells(value)) is None:
        for number, member in enumerate(value, start=1):
            yield from _flattened(member, f"{name}{{{number}}}")
    elif value is not None:
        yield name, cells if isinstance(value, list) else _as_array(value)


def _as_cells(value: list[Any]) -> Any:
    """None unless the lists within it all have one length, and hold arrays."""
    shape, leaves = [len(value)], value
    while leaves and all(isinstance(group, list) and len(group) == len(leaves[0]) for group in leaves):
        shape.append(len(leaves[0]))
        leaves = [leaf for group in leaves for leaf in group]
    if any(isinstance(leaf, Mapping | list) for leaf in leaves):
        return None
    if all(map(np.isscalar, leaves)):
        return np.reshape(leaves, shape)
    cells = np.empty(len(leaves), object)
    for at, leaf in enumerate(leaves):
        cells[at] = _as_array([] if leaf is None else leaf)
    return cells.reshape(shape)


def _as_array(value: Any) -> np.ndarray:
    if hasattr(value, "toarray"):  # sparse, as spike rasters often are
        check_bytes(value.shape[0] * value.shape[1] * value.dtype.itemsize)
        return np.atleast_1d(value.toarray().squeeze())
    array = np.atleast_1d(value)
    return array.astype(str) if array.dtype == object else array
