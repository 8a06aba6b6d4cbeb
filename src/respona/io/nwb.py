"""What any reader needs of an NWB file: its objects by name, their tables and their series."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from respona.io.arrays import foreign, read_dataset, unwrapped
from respona.io.cells import column_key


@contextmanager
def opened_nwb(path: Path) -> Iterator[Any]:
    from pynwb import NWBHDF5IO

    with foreign("NWB"), NWBHDF5IO(path, "r") as file:
        yield file.read()


def objects_in(file: Any, kind: Any, least_parts: int = 1) -> dict[str, Any]:
    """Each by its own name, after as many of its containers' as it takes to tell it from the others."""
    found = [(_lineage(container), container) for container in file.objects.values() if isinstance(container, kind)]
    named = {}
    for parts, container in found:
        depth = least_parts
        while depth < len(parts) and sum(other[-depth:] == parts[-depth:] for other, _ in found) > 1:
            depth += 1
        named["/".join(parts[-depth:])] = container
    return dict(sorted(named.items()))


def _lineage(item: Any) -> list[str]:
    return [] if item.parent is None else [*_lineage(item.parent), item.name]


def matching(name: str, known: Iterable[str]) -> list[str]:
    """The names that `name` gives in full, or else in some of their parts."""
    names, wanted = list(known), name.lower().strip("/")
    return [candidate for candidate in names if candidate.lower() == wanted] or [
        candidate for candidate in names if f"/{wanted}/" in f"/{candidate.lower()}/"
    ]


def plain_columns(table: Any) -> pd.DataFrame:
    """Those with one number or text in each row."""
    from h5py import Dataset
    from pynwb.core import VectorIndex

    columns = {name: unwrapped(table[name].data) for name in table.colnames if not isinstance(table[name], VectorIndex)}
    plain = {
        column_key(name): read_dataset(data)
        for name, data in columns.items()
        if isinstance(data, Dataset) and data.ndim == 1 and not data.dtype.names
    }
    return pd.DataFrame(plain, index=range(len(table)))


def ragged_column(column: Any) -> list[np.ndarray]:
    """An array for each row."""
    return np.split(read_dataset(column.target.data), read_dataset(column.data).astype(int))[:-1]


def values_of(series: Any) -> np.ndarray:
    """In the series' stated unit."""
    return read_dataset(series.data) * np.float32(series.conversion) + np.float32(series.offset)


def times_of(series: Any, samples: int) -> np.ndarray:
    if series.timestamps is not None:
        return read_dataset(series.timestamps)
    return series.starting_time + np.arange(samples) / series.rate
