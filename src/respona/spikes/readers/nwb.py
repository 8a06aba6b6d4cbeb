"""Units and interval tables of NWB files, which keep all times on one clock."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from respona.errors import UserError, listed
from respona.io.arrays import opened_nwb, read_dataset, unwrapped
from respona.io.tables import column_key
from respona.spikes.data.observed import intersection
from respona.spikes.readers.sorting import Sorting

LABEL_COLUMNS = ("kslabel", "quality", "label", "group", "cluster_group")  # later ones win


def read_units(path: Path) -> Sorting:
    with opened_nwb(path) as file:
        return units_in(file)


def units_in(file: Any) -> Sorting:
    if (units := file.units) is None or "spike_times" not in units.colnames:
        raise UserError("There is no units table with spike times. Give a file of sorted spikes.")
    names = [str(unit) for unit in units.id[:]]
    if len(set(names)) < len(names):
        raise UserError("Two units have one id. Number them apart.")
    columns, labels = plain_columns(units), dict[str, str]()
    for name in LABEL_COLUMNS:
        if name in columns and columns[name].astype(str).str.lower().isin(["good", "mua", "noise"]).any():
            labels |= {unit: label for unit, label in zip(names, columns[name], strict=True) if label}
    observed = {}
    if "obs_intervals" in units.colnames:
        observed = dict(zip(names, _ragged(units["obs_intervals"]), strict=True))
    spikes = dict(zip(names, _ragged(units["spike_times"]), strict=True))
    if file.invalid_times is not None and len(invalid := plain_columns(file.invalid_times)):
        every = np.concatenate(list(spikes.values()))
        whole, valid = np.array([[every.min(), every.max() + 1e-6]]), _between(invalid)
        observed = {unit: intersection(observed.get(unit, whole), valid) for unit in names}
    return Sorting(spikes, labels=labels, observed=observed)


def _ragged(index: Any) -> list[np.ndarray]:
    return np.split(read_dataset(index.target.data).astype(float), read_dataset(index.data).astype(int))[:-1]


def _between(invalid: pd.DataFrame) -> np.ndarray:
    ordered = invalid.sort_values("start_time")
    return np.c_[np.r_[-np.inf, ordered["stop_time"].cummax()], np.r_[ordered["start_time"], np.inf]]


def plain_columns(table: Any) -> pd.DataFrame:
    """Those with one number or text in each row."""
    from h5py import Dataset
    from pynwb.core import VectorIndex

    columns = {name: unwrapped(table[name].data) for name in table.colnames if not isinstance(table[name], VectorIndex)}
    return pd.DataFrame({
        column_key(name): read_dataset(data)
        for name, data in columns.items()
        if isinstance(data, Dataset) and data.ndim == 1 and not data.dtype.names
    })  # fmt: skip


def interval_tables(file: Any) -> dict[str, pd.DataFrame]:
    """Also those inside processing modules."""
    from pynwb.epoch import TimeIntervals

    found = sorted((own for own in file.objects.values() if isinstance(own, TimeIntervals)), key=lambda own: own.name)
    return {table.name: plain_columns(table) for table in found if table.name != "invalid_times"}


def read_intervals(path: Path, name: str | None, option: str) -> tuple[pd.DataFrame, str]:
    """The table and the column that `name` gives as table/column, or as either where that is enough."""
    with opened_nwb(path) as file:
        tables = interval_tables(file)
    if not tables:
        raise UserError(f"{path} has no interval table. Give a table of your own.")
    wanted = column_key(name or "start_time")
    found = [
        (table, column)
        for table, columns in tables.items()
        for column in columns
        if wanted in (column, f"{table.lower()}/{column}", f"{table.lower()}.{column}")
        or (wanted, column) == (table.lower(), "start_time")
    ]
    if len(found) != 1:
        times = [(table, column) for table, columns in tables.items() for column in columns if "time" in column]
        choices = listed((f"{table}/{column}" for table, column in found or times), 30)
        raise UserError(f"{path}: Say which times are meant, with {option}: {choices}.")
    return tables[found[0][0]], found[0][1]
