"""Running a network over any number of images."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from respona.errors import UserError
from respona.images.network import Network

BATCH, BATCH_PIXELS = 64, 2**23
SCALE_TOLERANCE = 20


def batches(images: np.ndarray, trials: np.ndarray) -> Iterator[Tensor]:
    size = int(np.clip(BATCH_PIXELS // images[0].size, 1, BATCH))
    for start in range(0, len(trials), size):
        yield torch.from_numpy(images[trials[start : start + size]].astype(np.float32, order="C", copy=False))


def check_fits(network: Network, images: np.ndarray) -> None:
    """Refuse images of another size, or plainly on another scale, than the network was fitted to."""
    if images.shape[1:] != (shape := network.architecture.image_shape):
        raise UserError(
            f"The images are (channels, height, width) = {images.shape[1:]}, but the model was fitted to {shape}. "
            "Give images of that shape."
        )
    low, high = float(images.min()), float(images.max())
    mean, sd = float(network.pixel_mean.mean()), float(network.pixel_sd.mean())
    ratio = max(-low, high) / (abs(mean) + 2 * sd)
    if high > low and not 1 / SCALE_TOLERANCE < ratio < SCALE_TOLERANCE:
        raise UserError(
            f"The pixels run from {low:.3g} to {high:.3g}, but the model was fitted to pixels of mean {mean:.3g} "
            f"and standard deviation {sd:.3g}. Put the images on that scale."
        )


@torch.no_grad()
def predict_trials(network: Network, images: np.ndarray, trials: np.ndarray) -> np.ndarray:
    predictions, done = np.empty((len(trials), network.architecture.neurons), np.float32), 0
    for batch in batches(images, trials):
        predictions[done : done + len(batch)] = network(batch.to(network.pixel_mean.device)).cpu().numpy()
        done += len(batch)
    return predictions
