"""Whether stimuli are of the size and on the scale that a network was fitted to."""

from collections.abc import Container
from typing import Protocol

import numpy as np
from torch import Tensor

from respona.errors import UserError
from respona.images.data.scan import Stimuli
from respona.images.models.architecture import Architecture
from respona.images.models.network import Network
from respona.images.models.prediction import states_of
from respona.images.models.scales import Scales

TOO_LARGE, TOO_FAINT = 20, 100  # times the monitor's range, and the other way
MARGIN, OUTSIDE_SHARE = 0.1, 0.01  # images leave the range if this share of pixels is beyond it by this share of it
STATE_TOLERANCE = 10  # standard deviations


class Scaled(Protocol):
    """A network of images or of movies."""

    architecture: Architecture
    scales: Scales


def check_fits(network: Network, stimuli: Stimuli) -> None:
    check_shapes(network, stimuli)
    check_scales(network, pixel_sample(stimuli.images), states_of(network, stimuli))


def check_shapes(network: Network, stimuli: Stimuli) -> None:
    if (given := stimuli.images.shape[1:]) != (shape := network.architecture.image_shape):
        raise UserError(
            f"The images are (channels, height, width) = {given}, but the model was fitted to {shape}. "
            "Give images of that shape, or fit with --resize."
        )
    if stimuli.behavior is not None and (count := network.architecture.behavior) not in (0, stimuli.behavior.shape[1]):
        raise UserError(f"behavior has {stimuli.behavior.shape[1]} variables, and the model takes {count}. Give those.")


def pixel_sample(images: np.ndarray) -> np.ndarray:
    """A few of the pixels, with the least and the most."""
    drawn = np.random.default_rng(0).integers(images.size, size=1024 + images.size // 1024)
    return np.r_[images.flat[drawn], images.min(), images.max()].astype(np.float32)


def check_scales(network: Scaled, pixels: np.ndarray, states: Tensor) -> None:
    """`pixels` are a `pixel_sample`, and `states` are standardised."""
    if _on_another_scale(pixels.astype(float), scales := network.scales):
        known = not scales.pixel_range.isnan().any()
        low, high = scales.pixel_range.tolist() if known else scales.monitor_range()
        raise UserError(
            f"The pixels run from {pixels.min():.3g} to {pixels.max():.3g}, but the model was fitted to pixels from "
            f"{'' if known else 'about '}{low:.3g} to {high:.3g}, of mean {scales.pixel_mean.mean():.3g} and standard "
            f"deviation {scales.pixel_sd.mean():.3g}. Put the images on that scale."
        )
    distances = states.abs().median(0).values
    if len(far := (distances > STATE_TOLERANCE).nonzero()):
        name = "behavior" if far[0] < network.architecture.behavior else "pupil_center"
        raise UserError(
            f"{name} is typically {float(distances[far[0]]):.3g} standard deviations from what the model was fitted "
            "to. Put it on that scale."
        )


def _on_another_scale(pixels: np.ndarray, scales: Scales) -> bool:
    """Dark images and gratings stay in the monitor's range. A most exciting input may not, but keeps its background."""
    (black, white), low, high, median = scales.monitor_range(), pixels.min(), pixels.max(), np.median(pixels)
    mean, sd = float(scales.pixel_mean.mean()), float(scales.pixel_sd.mean())
    if low == high:  # a blank screen shows no scale
        return False
    size = max(-low, high) / max(-black, white, 1e-30)
    if size > TOO_LARGE or (black >= 0 and size < (1 / TOO_FAINT if low >= 0 else 1 / TOO_LARGE)):
        return True
    if black < 0 <= low < 0.05 and 0.95 < high <= 1 and 0.1 < median < 0.9:  # 0 to 1, where the model's are signed
        return True
    margin = (white - black) * (0.5 if scales.pixel_range.isnan().any() else MARGIN)  # an import's range is a guess
    leaves_range = np.mean((pixels < black - margin) | (pixels > white + margin)) > OUTSIDE_SHARE
    other_background = abs(median - mean) > max(sd / 2, pixels.std() / 4)
    minus_one_to_one = -1 <= low < -0.9 and 0.9 < high <= 1
    standardised = abs(pixels.mean()) < 0.1 and abs(pixels.std() - 1) < 0.1 and not 0.7 < sd < 1.4
    return bool(leaves_range and (other_background or minus_one_to_one or standardised))


def missing_states(network: Scaled, given: Container[str]) -> list[str]:
    """What the network takes, and is not given."""
    taken = {"behavior": network.architecture.behavior, "pupil_center": network.architecture.shifter}
    return [name for name, used in taken.items() if used and name not in given]
