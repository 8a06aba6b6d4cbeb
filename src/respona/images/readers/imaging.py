"""Two-photon output: Suite2p's plain arrays, or an NWB series of regions' activity."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from respona.errors import UserError, about, listed
from respona.io import arrays
from respona.io.tables import read_table


@dataclass(frozen=True)
class Activity:
    values: np.ndarray  # (frames, regions)
    ids: np.ndarray  # (regions,) text
    cells: np.ndarray  # (regions,) whether each was judged a cell
    times: np.ndarray | None = None  # (frames,)
    cortex: np.ndarray | None = None  # (regions, 2)


def read_activity(path: Path, series: str | None) -> Activity:
    if path.suffix.lower() == ".nwb":
        return _read_nwb(path, series)
    with about(path):
        if series is not None:
            raise UserError("--series is for NWB files. Leave it out.")
        folder = suite2p_folder(path)
    values, judged = (arrays.load_array(folder / name) for name in ("spks.npy", "iscell.npy"))
    if values.ndim != 2 or judged.ndim not in (1, 2) or len(judged) != len(values) or values.dtype.kind not in "iuf":
        raise UserError(
            f"{folder}: spks.npy is {values.shape} and iscell.npy {judged.shape}. Both need a row a region."
        )
    return Activity(values.T, np.arange(len(values)).astype(str), judged.reshape(len(judged), -1)[:, 0] == 1)


def suite2p_folder(path: Path) -> Path:
    return arrays.folder_with(
        path,
        "spks.npy",
        absent="Give a Suite2p plane's folder, or an NWB file",
        several="There are several planes. Give one, or combined",
    )


def series_in(file: Any) -> dict[str, Any]:
    from pynwb.ophys import RoiResponseSeries

    found = (own for own in file.objects.values() if isinstance(own, RoiResponseSeries))
    return dict(sorted((f"{own.parent.name}/{own.name}", own) for own in found))


def _read_nwb(path: Path, name: str | None) -> Activity:
    with arrays.opened_nwb(path) as file:
        known = series_in(file)
        found = [
            own for key, own in known.items() if name is None or name.lower() in (key.lower(), *key.lower().split("/"))
        ]
        if len(found) != 1:
            raise UserError(f"Give --series, from {listed(known)}." if known else "There is no imaging series.")
        (series,), rows = found, arrays.read_dataset(found[0].rois.data)
        values, table = arrays.read_dataset(series.data).reshape(len(series.data), -1), series.rois.table
        values = values.T if values.shape[1] != len(rows) else values  # some writers put the regions first
        stamped = series.timestamps is not None
        times = (
            arrays.read_dataset(series.timestamps)
            if stamped
            else series.starting_time + np.arange(len(values)) / series.rate
        )
        if values.shape != (len(times), len(rows)):
            raise UserError(f"The series is {values.shape}, for {len(times):,} times and {len(rows):,} regions.")
        judged = arrays.read_dataset(table["iscell"].data) if "iscell" in table.colnames else np.ones(len(table))
        return Activity(
            values * np.float32(series.conversion) + np.float32(series.offset),
            arrays.read_dataset(table.id.data)[rows].astype(str),
            judged.reshape(len(judged), -1)[rows, 0] == 1,
            times,
            _centres(table, rows),
        )


def _centres(table: Any, rows: np.ndarray) -> np.ndarray | None:
    """Of the regions' masks."""
    if sparse := [name for name in ("pixel_mask", "voxel_mask") if name in table.colnames]:
        ends, pixels = arrays.read_dataset(table[sparse[0]].data), arrays.read_dataset(table[sparse[0]].target.data)
        masks = np.split(pixels, ends.astype(int))
        return np.array([[np.average(masks[row][axis], weights=masks[row]["weight"]) for axis in "xy"] for row in rows])
    if "image_mask" not in table.colnames:
        return None
    arrays.check_bytes(table["image_mask"].data.nbytes // len(table))
    from scipy import ndimage

    return np.array([ndimage.center_of_mass(table["image_mask"].data[row])[:2] for row in rows])


def read_cortex(path: Path, activity: Activity) -> np.ndarray:
    """A table with x and y, and a row for each region or for each cell."""
    table = read_table(path, ["x", "y"], role="cortex")
    positions = table[["x", "y"]].to_numpy()
    if named := [name for name in ("roi", "id", "cell", "region") if name in table]:
        ids, cells = pd.Index(table[named[0]]), activity.ids[activity.cells]
        if ids.has_duplicates or not set(cells) <= set(ids) <= set(activity.ids):
            raise UserError(
                f"{path}: Its {named[0]} must name each cell once, as {listed(cells, 3)}. Or remove that column."
            )
        return positions[ids.get_indexer(cells)]
    if len(positions) == len(activity.cells):
        return positions[activity.cells]
    if len(positions) != activity.cells.sum():
        raise UserError(
            f"{path} has {len(positions):,} rows, for {len(activity.cells):,} regions of which "
            f"{activity.cells.sum():,} are cells. Give a row for each of either."
        )
    return positions


def window_means(activity: Activity, times: np.ndarray, onsets: np.ndarray, window: tuple[float, float]) -> np.ndarray:
    """(onsets, cells) over the frames in each window, and NaN where that is not wholly recorded."""
    if len(times) != len(activity.values) or len(times) < 2 or (np.diff(times) <= 0).any():
        raise UserError(f"There are {len(activity.values):,} frames and {len(times):,} times. Give each a later time.")
    if (step := float(np.median(np.diff(times)))) > window[1] - window[0]:
        raise UserError(f"Frames come every {step:g} s, which is longer than the window. Widen it, or give seconds.")
    firsts, ends = (np.searchsorted(times, onsets + edge - 1e-9) for edge in window)
    whole = (ends > firsts) & ((ends - firsts + 1.5) * step > window[1] - window[0])
    if whole.mean() < 0.5:
        raise UserError(
            f"Most events ({onsets.min():g} to {onsets.max():g} s) fall outside the frames ({times[0]:g} to "
            f"{times[-1]:g} s). Are they on different clocks? Give both in seconds on one clock."
        )
    means = np.full((len(onsets), activity.cells.sum()), np.nan, np.float32)
    for trial in np.flatnonzero(whole):
        means[trial] = activity.values[firsts[trial] : ends[trial]].mean(axis=0)[activity.cells]
    return means
