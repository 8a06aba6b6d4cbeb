"""Two-photon output: Suite2p's plain arrays, or an NWB series of regions' activity."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from respona.errors import UserError, about, listed
from respona.io import arrays
from respona.io.formats import format_of
from respona.io.nwb import opened_nwb
from respona.io.regions import Activity, choose_series, nwb_activity, series_in, suite2p_activity, suite2p_files
from respona.io.tables import read_table


def read_activity(path: Path, series: str | None) -> Activity:
    with about(path):
        if format_of(path) == "nwb":
            with opened_nwb(path) as file:
                chosen = choose_series(series_in(file), series, "--series")
                cortex = _centres(chosen.rois.table, arrays.read_dataset(chosen.rois.data))
                return replace(nwb_activity(chosen), cortex=cortex)
        if series is not None:
            raise UserError("--series is for NWB files. Leave it out.")
        files = suite2p_files(path, "spks")
        return suite2p_activity(
            {name: arrays.load_array(files[name]) for name in ("spks", "iscell") if name in files}, "spks"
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
