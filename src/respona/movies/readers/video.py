"""Video files, through PyAV. They are decoded once, into a temporary file."""

import math
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from respona.errors import UserError, need
from respona.io.arrays import foreign
from respona.movies.data.frames import ChosenFrames, spooled
from respona.movies.data.screen import MOST_PIXELS

GREY_WITHIN = 3  # levels by which a codec may tint a grey pixel
# FFmpeg would otherwise follow a playlist to other files and hosts, whatever its suffix.
_OPTIONS = {"format_whitelist": "mov,avi,matroska,mpeg,mpegvideo,asf,ogg"}


def read_video(path: Path) -> tuple[dict[str, Any], list[str]]:
    """The `stimulus` with its `frame_times` from zero, and notes on how it was read."""
    av, times, tints, notes = need("av", "video"), list[float | None](), list[int](), list[str]()

    def frames(container: Any) -> Iterator[np.ndarray]:
        stream = container.streams.video[0]
        height, width = stream.codec_context.height, stream.codec_context.width
        factor = next(side for side in count(1) if math.ceil(height / side) * math.ceil(width / side) <= MOST_PIXELS)
        size = {"height": math.ceil(height / factor), "width": math.ceil(width / factor)}
        if factor > 1:
            notes.append(f"The video was shrunk to {size['height']} x {size['width']}, whose pixels the results count.")
        for frame in container.decode(stream):
            pixels = frame.reformat(**size, format="rgb24", interpolation="AREA").to_ndarray().transpose(2, 0, 1).copy()
            times.append(frame.time)
            tints.append(int(np.ptp(pixels, axis=0).max()))
            yield pixels[None]

    with foreign("video"), path.open("rb") as file, av.open(file, container_options=_OPTIONS) as container:
        if not container.streams.video:
            raise UserError("It holds no video. Give another file.")
        decoded, rate = spooled(frames(container)), container.streams.video[0].guessed_rate
    stimulus = ChosenFrames(decoded, np.arange(len(decoded)), 1) if max(tints) <= GREY_WITHIN else decoded
    if not (np.diff(seconds := np.array(times, float)) > 0).all():  # some containers keep no times
        return {"stimulus": stimulus, "frame_rate": rate and float(rate)}, notes
    return {"stimulus": stimulus, "frame_times": seconds - seconds[0]}, notes
