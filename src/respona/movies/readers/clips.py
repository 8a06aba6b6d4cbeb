"""The folders of Sensorium 2023: a file for each clip, whose last axis is time and is padded with NaN."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from respona.errors import UserError
from respona.images.data.scan import labels
from respona.images.readers import folders
from respona.io import arrays
from respona.movies.data.frames import spooled

FRAME_RATE = 30.0
OF_FRAMES = ("responses", "behavior", "pupil_center")  # each (columns, frames)
IN_META = ("tiers", "neuron_ids", "match_ids", "animal_ids")
REPEATED_TIER = "oracle"  # its clips are shown about ten times, and their responses are public


def are_clips(files: arrays.Files) -> bool:
    return "videos" in folders.trial_files(files)[1]


def read_clips(files: arrays.Files, wanted: tuple[str, ...]) -> dict[str, Any]:
    by_name = {name: folders.in_order(paths, name) for name, paths in folders.trial_files(files)[1].items()}
    lengths: list[int] = []

    def videos() -> Iterator[np.ndarray]:
        for name in by_name["videos"]:
            if (video := folders.read_trials(files, [name])[0]).ndim not in (3, 4):
                raise UserError(f"{name} has shape {video.shape}. Give (height, width, frames).")
            padding = np.isnan(video).any(axis=tuple(range(video.ndim - 1)))
            lengths.append(int(np.argmax(np.r_[padding, True])))
            yield np.moveaxis(video[..., : lengths[-1]], -1, 0)

    found: dict[str, Any] = {"stimulus": spooled(videos()), "frame_rate": FRAME_RATE}
    found["clips"] = np.arange(len(lengths)).repeat(lengths)
    found |= {name: _joined(files, by_name[name], lengths) for name in OF_FRAMES if name in by_name and name in wanted}
    described, _ = folders.read_folder(files, tuple(name for name in IN_META if name in wanted)) or ({}, [])
    if "tiers" in described:
        tiers = labels(described["tiers"], "tiers", len(lengths), "clips")
        described["tiers"] = np.where(np.char.lower(tiers) == REPEATED_TIER, "test", tiers).repeat(lengths)
    return found | described


def _joined(files: arrays.Files, names: list[str], lengths: list[int]) -> np.ndarray:
    """(frames, columns), NaN where a clip's video outlasts them."""
    if len(names) != len(lengths):
        raise UserError(f"There are {len(lengths):,} videos, and {len(names):,} files like {names[0]}. Copy it again.")
    columns = len(np.atleast_2d(folders.read_trials(files, names[:1])[0]))
    arrays.check_bytes(4 * sum(lengths) * columns)
    joined = np.full((sum(lengths), columns), np.nan, np.float32)
    for name, space in zip(names, np.split(joined, np.cumsum(lengths)), strict=False):
        if (values := folders.read_trials(files, [name])[0]).ndim != 2 or len(values) != columns:
            raise UserError(f"{name} has shape {values.shape}. Give every clip ({columns}, frames).")
        space[: values.shape[1]] = values.T[: len(space)]
    return joined
