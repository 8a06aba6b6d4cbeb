"""The activity of imaged regions, from Suite2p or NWB. Both families fit it."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from respona.errors import UserError, listed
from respona.io import arrays, nwb

SUITE2P_ARRAYS = ("F", "Fneu", "spks", "F_chan2", "Fneu_chan2", "iscell")
# Columns in which NWB writers say whether a region is a cell, and what they hold if it is.
_VERDICTS = {"iscell": 1, "accepted": 1, "rejected": 0, "is_soma": 1, "valid_roi": 1}


@dataclass(frozen=True)
class Activity:
    values: np.ndarray  # (frames, regions)
    ids: np.ndarray  # (regions,) text
    cells: np.ndarray  # (regions,) whether each was judged a cell
    times: np.ndarray | None = None  # (frames,)
    cortex: np.ndarray | None = None  # (regions, 2)


def suite2p_files(path: Path, needed: str) -> dict[str, Path]:
    """Of the plane at or below `path` that has the array `needed`. Its other files are pickles."""
    folder = arrays.folder_with(
        path,
        f"{needed}.npy",
        absent="Give a Suite2p plane's folder, or an NWB file",
        several="There are several planes. Give one, or combined",
    )
    return {name: file for name in SUITE2P_ARRAYS if (file := folder / f"{name}.npy").is_file()}


def suite2p_activity(variables: Mapping[str, np.ndarray], name: str) -> Activity:
    """One of Suite2p's arrays, which have a row for each region."""
    if "iscell" not in variables:
        raise UserError("There is no iscell, which says which regions are cells. Copy the plane's whole folder.")
    values, judged = np.atleast_2d(variables[name]), variables["iscell"]
    judged = judged.reshape(1, -1) if len(values) == 1 else judged  # MATLAB's single row comes flat
    if values.ndim != 2 or judged.ndim not in (1, 2) or len(judged) != len(values) or values.dtype.kind not in "iuf":
        raise UserError(f"{name} is {values.shape} and iscell {judged.shape}. Both need a row for each region.")
    return Activity(values.T, np.arange(len(values)).astype(str), judged.reshape(len(judged), -1)[:, 0] == 1)


def series_in(file: Any) -> dict[str, Any]:
    """An open NWB file's series of regions' activity."""
    from pynwb.ophys import RoiResponseSeries

    return nwb.objects_in(file, RoiResponseSeries, least_parts=2)


def choose_series(known: dict[str, Any], name: str | None, option: str) -> Any:
    found = list(known) if name is None else nwb.matching(name, known)
    if len(found) != 1:
        raise UserError(f"Give {option}, from {listed(found or known)}." if known else "There is no imaging series.")
    return known[found[0]]


def nwb_activity(series: Any) -> Activity:
    rows, table = arrays.read_dataset(series.rois.data), series.rois.table
    values = nwb.values_of(series).reshape(len(series.data), -1)
    values = values.T if values.shape[1] != len(rows) else values  # some writers put the regions first
    if values.shape != (len(times := nwb.times_of(series, len(values))), len(rows)):
        raise UserError(f"The series is {values.shape}, for {len(times):,} times and {len(rows):,} regions.")
    cells = np.ones(len(table), bool)
    for column in (name for name in table.colnames if name.lower() in _VERDICTS):
        verdicts = arrays.read_dataset(table[column].data).reshape(len(table), -1)[:, 0]
        if column.lower() != "accepted" or verdicts.any():  # where nobody judged, NeuroConv accepts none
            cells &= verdicts == _VERDICTS[column.lower()]
    return Activity(values, arrays.read_dataset(table.id.data)[rows].astype(str), cells[rows], times)


def times_of_frames(times: np.ndarray, frames: int, plane: int | None) -> np.ndarray:
    """A microscope that takes several planes in turn logs a time for each of them."""
    planes = round(len(times) / max(frames, 1))
    if planes > 1 and abs(len(times) - planes * frames) < planes:
        if plane is None or not 0 <= plane < planes:
            count = {2: "two", 3: "three", 4: "four"}.get(planes, planes)
            raise UserError(
                f"There are {count} times for each of the {frames:,} frames, as when {count} planes are taken in turn. "
                f"Say which of them this is, from 0 to {planes - 1}: the first is --plane 0."
            )
        of_plane = times[plane::planes][:frames]
        return np.r_[of_plane, of_plane[-1:] + np.diff(of_plane[-2:])][
            :frames
        ]  # the last round may have been cut short
    if plane is not None:
        raise UserError("There are not several times for each frame. Leave out --plane.")
    if len(times) != frames:
        raise UserError(f"There are {frames:,} frames and {len(times):,} times. Give one time for each frame.")
    return times
