"""Whether a scan is really a movie. Splitting that by image would test on the neighbours of training frames."""

from collections.abc import Iterable

import numpy as np

from respona.errors import UserError
from respona.images.data.scan import USE_MOVIES, Scan

NAMES = {"stimulus", "videos", "frame_rate", "frame_times"}  # of a movie's arrays
SAMPLED_PIXELS = 256


def check_names(names: Iterable[str]) -> None:
    if found := sorted(NAMES.intersection(map(str.lower, names))):
        raise UserError(f"It holds {' and '.join(found)}, as a movie does. {USE_MOVIES}")


def check_not_a_movie(scan: Scan) -> None:
    check_names(name for name in scan.unused if name.lower() != "stimulus")
    if _has_stacked_lags(scan.images):
        raise UserError(f"The channels of each image are frames that other images hold too, one lag on. {USE_MOVIES}")


def _has_stacked_lags(images: np.ndarray) -> bool:
    """Most trials' first channel is the second channel of some other trial, in whatever order the trials come."""
    if images.shape[1] < 2:
        return False
    pixels = np.random.default_rng(0).permutation(images[0, 0].size)[:SAMPLED_PIXELS]
    rows, columns = np.unravel_index(pixels, images.shape[2:])
    first, second = ([pixels.tobytes() for pixels in images[:, channel, rows, columns]] for channel in (0, 1))
    seconds = set(second)
    moved = {image for image, beside in zip(first, second, strict=True) if image != beside and image in seconds}
    return len(moved) > len(images) / 2
