"""Running a network over any number of images."""

from collections.abc import Container, Iterator

import numpy as np
import torch
from torch import Tensor

from respona.compute.hardware import torch_threads, whole_float32
from respona.errors import UserError
from respona.images.data.scan import Stimuli
from respona.images.models.network import Network

BATCH, BATCH_PIXELS = 64, 2**23
SCALE_TOLERANCE = 20
STATE_TOLERANCE = 10  # standard deviations


def batch_size(pixels: int) -> int:
    return int(np.clip(BATCH_PIXELS // pixels, 1, BATCH))


def batches(images: np.ndarray, trials: np.ndarray) -> Iterator[Tensor]:
    size = batch_size(images[0].size)
    for start in range(0, len(trials), size):
        yield torch.from_numpy(images[trials[start : start + size]].astype(np.float32, order="C", copy=False))


def check_fits(network: Network, stimuli: Stimuli) -> None:
    """Refuse inputs of another size, or plainly on another scale, than the network was fitted to."""
    check_shapes(network, stimuli)
    check_scales(network, float(stimuli.images.min()), float(stimuli.images.max()), states_of(network, stimuli))


def check_shapes(network: Network, stimuli: Stimuli) -> None:
    if (given := stimuli.images.shape[1:]) != (shape := network.architecture.image_shape):
        raise UserError(
            f"The images are (channels, height, width) = {given}, but the model was fitted to {shape}. "
            "Give images of that shape, or fit with --resize."
        )
    if stimuli.behavior is not None and (count := network.architecture.behavior) not in (0, stimuli.behavior.shape[1]):
        raise UserError(f"behavior has {stimuli.behavior.shape[1]} variables, and the model takes {count}. Give those.")


def check_scales(network: Network, low: float, high: float, states: Tensor) -> None:
    mean, sd = float(network.scales.pixel_mean.mean()), float(network.scales.pixel_sd.mean())
    ratio = max(-low, high) / (abs(mean) + 2 * sd)
    if high > low and not 1 / SCALE_TOLERANCE < ratio < SCALE_TOLERANCE:
        raise UserError(
            f"The pixels run from {low:.3g} to {high:.3g}, but the model was fitted to pixels of mean {mean:.3g} "
            f"and standard deviation {sd:.3g}. Put the images on that scale."
        )
    distances = states.abs().median(0).values
    if len(far := (distances > STATE_TOLERANCE).nonzero()):
        name = "behavior" if far[0] < network.architecture.behavior else "pupil_center"
        raise UserError(
            f"{name} is typically {float(distances[far[0]]):.3g} standard deviations from what the model was fitted "
            "to. Put it on that scale."
        )


def missing_states(network: Network, given: Container[str]) -> list[str]:
    """What the network takes, and is not given."""
    taken = {"behavior": network.architecture.behavior, "pupil_center": network.architecture.shifter}
    return [name for name, used in taken.items() if used and name not in given]


def states_of(network: Network, stimuli: Stimuli) -> Tensor:
    given = (None if part is None else torch.tensor(part) for part in (stimuli.behavior, stimuli.pupil_center))
    return network.states(len(stimuli.images), *given)


@torch.no_grad()
@torch_threads()
@whole_float32()
def predict_trials(network: Network, stimuli: Stimuli, trials: np.ndarray) -> np.ndarray:
    predictions, done = np.empty((len(trials), network.architecture.neurons), np.float32), 0
    states = states_of(network, stimuli)[trials]
    for batch in batches(stimuli.images, trials):
        rows, done = slice(done, done + len(batch)), done + len(batch)
        pixels = network.scales.pixels(batch.to(states.device), network.architecture.shrink)
        predictions[rows] = network.respond(pixels, states[rows]).cpu().numpy()
    return predictions
