"""A movie as the models see it: shrunk, standardised, and blank before each clip."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from respona.errors import UserError
from respona.images.models.maps import shrink
from respona.images.models.scales import Scales
from respona.movies.data.frames import frames_at_once
from respona.movies.data.movie import Stimulus
from respona.movies.data.timeline import BLANK

MOST_PIXELS = 2**15  # after shrinking
FAINT_EDGE = 0.02  # of the largest mean squared step between neighbouring rows or columns
FEWEST_EDGES = 10  # fewer strong ones may be the borders of a smooth picture
Box = tuple[int, int, int, int]  # top, bottom, left and right, in shrunk pixels; the second of each lies outside


@dataclass(frozen=True)
class Screen:
    stimulus: Stimulus
    scales: Scales
    shrink: int
    dtype: torch.dtype = torch.float32  # of the products with whole frames that `over` serves

    @property
    def shape(self) -> tuple[int, int, int]:
        channels, height, width = self.stimulus.frames.frame_shape
        return channels, math.ceil(height / self.shrink), math.ceil(width / self.shrink)

    @property
    def frames_at_once(self) -> int:
        return frames_at_once(math.prod(self.stimulus.frames.frame_shape))

    def pixels(self, frames: np.ndarray, box: Box | None = None) -> Tensor:
        """(frames, channels, height, width). A `BLANK` frame is zero, which is the training frames' mean."""
        top, bottom, left, right = (edge * self.shrink for edge in box or (0, self.shape[1], 0, self.shape[2]))
        parts, scales = [], self.scales
        for some in np.split(frames.clip(min=0), range(size := 4 * self.frames_at_once, len(frames), size)):
            stored = self.stimulus.frames[some][..., top:bottom, left:right]
            values = shrink(torch.from_numpy(stored.astype(np.float32, order="C")), self.shrink).to(scales.pixel_mean)
            parts.append(values.sub_(scales.pixel_mean).div_(scales.pixel_sd))  # as `scales.pixels`, but in place
        pixels = parts[0] if len(parts) == 1 else torch.cat(parts)
        pixels[np.flatnonzero(frames == BLANK)] = 0
        return pixels

    def over(self, frames: np.ndarray) -> Iterator[tuple[slice, Tensor]]:
        """Some of the frames at a time, with their places among all."""
        size = max(128, self.frames_at_once)
        for start in range(0, len(frames), size):
            yield slice(start, start + size), self.pixels(frames[start : start + size]).to(self.dtype)


def shrink_factor(sample: np.ndarray, chosen: int | None) -> int:
    """From some frames. A checkerboard that is stored at the monitor's resolution shrinks to its squares."""
    height, width = sample.shape[2:]
    square = _square_side(sample) or max(height, width)
    factor = chosen or square
    while math.ceil(height / factor) * math.ceil(width / factor) > MOST_PIXELS:
        if chosen:
            raise UserError(
                f"Frames of {height} x {width}, shrunk by {chosen}, keep over {MOST_PIXELS:,} pixels. Raise it."
            )
        factor += square
    return factor


def _square_side(sample: np.ndarray) -> int:
    """The step on which all edges lie, or zero for a full field. A video's codec also leaves faint ones between."""
    energies = [
        sum(np.square(np.diff(frame.astype(float), axis=axis)).mean((0, 3 - axis)) for frame in sample)
        for axis in (1, 2)
    ]
    energy, places = np.hstack(energies), np.hstack([np.arange(np.size(energy)) + 1 for energy in energies])
    strong = places[energy > FAINT_EDGE * energy.max(initial=0)]
    return math.gcd(*(strong if len(strong) >= FEWEST_EDGES else places[energy > 0]).tolist())
