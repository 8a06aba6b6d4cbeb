"""A published checkpoint as a result that predicts."""

from pathlib import Path

import numpy as np
import pandas as pd

from respona.compute.torch_state import own_random_numbers, usual_modes
from respona.errors import UserError
from respona.images.data.split import NO_IMAGES
from respona.images.models.architecture import MAX_PIXELS
from respona.images.models.network import Network
from respona.images.pretrained import checkpoints
from respona.images.pretrained.transfer import linearity_note
from respona.images.results.fit import HISTORY, FitRecord, TrainingLog
from respona.images.results.scan import ScanRecord
from respona.status import OK

PUBLISHED_SIZE = (36, 64)


@usual_modes()
@own_random_numbers()
def import_result(path: Path, linear: bool, size: tuple[int, int]) -> FitRecord:
    weights = checkpoints.read_weights(path)
    published = checkpoints.read_core(weights, linear)
    if not (published.core.shape.first_size < min(size) and size[0] * size[1] <= MAX_PIXELS):
        raise UserError(
            f"--size must be over {published.core.shape.first_size} a side, and at most {MAX_PIXELS:,} pixels."
        )
    networks = checkpoints.read_networks(weights, published, size)
    notes = [
        f"By its batch statistics the model takes {pixel_scale(published)}. "
        f"Images are assumed to be {size[0]} x {size[1]}.",
        linearity_note(linear),
        "Responses are in each neuron's standard deviations.",
    ]
    if published.core.shape.behavior_channels:
        notes.append("It takes behaviour divided by its standard deviation, and any pupil position standardised.")
    scans = [_untested(name, network) for name, network in networks.items()]
    return FitRecord(None, scans, pd.DataFrame(columns=HISTORY, dtype=float), TrainingLog(), notes)


def pixel_scale(published: checkpoints.PublishedCore) -> str:
    mean, sd = float(published.means[0]), float(published.deviations[0])
    return "standardised pixels" if published.standardised else f"raw pixels, of mean {mean:.3g} and deviation {sd:.2g}"


def _untested(name: str, network: Network) -> ScanRecord:
    neurons = network.architecture.neurons
    return ScanRecord(
        name=name,
        network=network,
        neuron_ids=None,
        statuses=[OK] * neurons,
        trials={"train": 0, "validation": 0, "test": 0},
        dropped=[],
        seen_fingerprints=NO_IMAGES,
        validation_correlations=np.full(neurons, np.nan),
        validation_images=np.zeros(neurons, int),
        test_responses=np.empty((0, neurons), np.float32),
        test_predictions=np.empty((0, neurons), np.float32),
        cortex=np.empty((0, 2)),
        test_images=NO_IMAGES,
        example_images=np.empty((0, *network.architecture.image_shape), np.float32),
    )
