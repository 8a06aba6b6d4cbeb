"""The stimulus of an NWB file: a series of frames, of indices into templates, or one that names a video file."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from respona.errors import UserError, about, listed
from respona.io import arrays, nwb
from respona.io.storage import check_present
from respona.movies.data.frames import ChosenFrames, Frames, frames_at_once, spooled
from respona.movies.readers.video import read_video


def stimuli_in(file: Any) -> dict[str, Any]:
    """The series of what an open file says was presented."""
    from pynwb import TimeSeries

    return {name: series for name, series in file.stimulus.items() if isinstance(series, TimeSeries)}


def read_nwb(path: Path, name: str | None) -> tuple[dict[str, Any], bool]:
    """The `stimulus` with its `frame_times`, and whether the file has units."""
    with nwb.opened_nwb(path) as file:
        known = stimuli_in(file)
        if len(found := list(known) if name is None else nwb.matching(name, known)) != 1:
            raise UserError(
                f"Give --series, from {listed(found or known)}." if known else "It holds no stimulus series."
            )
        frames = _frames(series := known[found[0]], path.parent)
        return {"stimulus": frames, "frame_times": nwb.times_of(series, len(frames))}, file.units is not None


def _frames(series: Any, folder: Path) -> Frames:
    from pynwb.image import IndexSeries

    if isinstance(series, IndexSeries):
        templates, order = _templates(series, folder), arrays.read_dataset(series.data).astype(int)
        if not 0 <= order.min() <= order.max() < len(templates):
            raise UserError(
                f"{series.name} shows frames {order.min()} to {order.max()} of {len(templates):,} templates."
            )
        return ChosenFrames(templates, order)
    if (external := getattr(series, "external_file", None)) is not None:
        if len(external) != 1:
            raise UserError(
                f"{series.name} lies in {len(external)} video files. Join them, and give that as the movie."
            )
        check_present([video := folder / str(arrays.as_text(np.asarray(external[:]))[0]).replace("\\", "/")])
        with about(video):
            return read_video(video)[0]["stimulus"]
    data = arrays.unwrapped(series.data)
    Frames.check(data.shape, data.dtype)
    step = frames_at_once(math.prod(data.shape[1:]))
    return spooled(data[start : start + step] for start in range(0, len(data), step))


def _templates(series: Any, folder: Path) -> Frames:
    if series.indexed_timeseries is not None:
        return _frames(series.indexed_timeseries, folder)
    return spooled(arrays.read_dataset(image.data)[None] for image in series.indexed_images.order_of_images[:])
