"""From scans to a fit: choose the device, assemble the members, train them, and predict the test trials."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from respona.compute.torch_state import own_random_numbers, torch_threads, usual_modes, whole_float32
from respona.images.data.split import NO_IMAGES
from respona.images.fused.bridge import fast_operators
from respona.images.metrics.sums import images_answered
from respona.images.models.network import Network
from respona.images.models.prediction import batch_size
from respona.images.pretrained.transfer import Source
from respona.images.results.fit import FitRecord, TrainingLog
from respona.images.results.scan import ScanRecord
from respona.images.settings import ImageSettings
from respona.images.training.assembly import Scans, assemble
from respona.images.training.baseline import linear_correlations
from respona.images.training.data import TrainingData
from respona.images.training.disk_cache import TrialStore
from respona.images.training.loop import Checkpoint, train
from respona.images.training.recipe import Recipe
from respona.images.training.rehearsal import choose_route
from respona.images.training.wavelet_choice import or_wavelets
from respona.settings import Progress, no_progress

EXAMPLE_IMAGES, EXAMPLE_VALUES = 100, 2**22  # at most
TRIALS_AT_ONCE = 256


@usual_modes()
@own_random_numbers()
@torch_threads()
def fit_scans(
    scans: Scans,
    settings: ImageSettings,
    source: Source | None,
    progress: Progress = no_progress,
    folder: Path | None = None,
    checkpoint: Checkpoint | None = None,
    features: Path | None = None,
    gpu: str | None = None,
) -> FitRecord:
    """What memory cannot hold goes to `folder`. `gpu` is the one that `--device auto` should try.

    Fits that are given one folder of `features` compute a frozen core's maps once for all.
    """
    device_notes: list[str] = []
    route = choose_route(settings, source, gpu, device_notes.append)
    for note in device_notes:
        progress(note, 1, 1)
    with fast_operators(not route.plain), TrialStore(route.device, folder, features) as store:
        members, layers_tried = assemble(scans, settings, source, route, store, progress)
        trained = train(members, settings.seed, progress, checkpoint)
        del members  # and their optimisers, before the test predictions take their memory
        trained, choice_notes = or_wavelets(trained, settings, route, store, progress)
        recipes, validated = trained.recipes, trained.correlations
        seen = _seen_fingerprints(recipes[0], source)
        records = [_scan_record(recipes, scan, correlations, seen) for scan, correlations in enumerate(validated)]
    log = TrainingLog(
        device=str(route.device),
        precision=route.precision,
        validation_correlation=trained.score,
        layers_tried=layers_tried,
    )
    return FitRecord(
        settings=settings if source is None else settings.model_copy(update={"core": source.name}),
        scans=records,
        history=trained.history,
        training=log,
        notes=[*(source.notes if source else ()), *choice_notes, *_notes(recipes, settings), *device_notes],
    )


def _seen_fingerprints(recipe: Recipe, source: Source | None) -> np.ndarray:
    """Of the images that any scan, or the core before them, trained or validated on."""
    scans = [feed.data for feed in recipe.feeds]
    seen = [data.known_by[:, torch.cat([data.train, data.validation]).numpy()].ravel() for data in scans]
    return np.unique(np.concatenate([*seen, NO_IMAGES if source is None else source.seen_fingerprints]))


@torch.no_grad()
@whole_float32()
def _scan_record(recipes: Sequence[Recipe], scan: int, validated: np.ndarray, seen: np.ndarray) -> ScanRecord:
    data = recipes[0].feeds[scan].data
    cores, readouts = [recipe.core for recipe in recipes], [recipe.heads[scan].readout for recipe in recipes]
    network = Network(data.scales, cores, readouts).to(data.states.device).eval().requires_grad_(False)
    predictions = np.empty_like(data.test_responses)
    for some in torch.arange(len(data.test)).split(batch_size(math.prod(data.image_shape))) if len(data.test) else ():
        rows = data.test[some]
        predictions[some.numpy()] = network.respond(data.images[rows], data.states[rows]).cpu().numpy()
    validation = data.responses[data.validation].cpu().numpy()
    return ScanRecord(
        name=data.name,
        network=network,
        neuron_ids=data.neuron_ids,
        statuses=data.statuses,
        trials={"train": len(data.train), "validation": len(data.validation), "test": len(data.test)},
        dropped=data.dropped,
        seen_fingerprints=seen,
        validation_correlations=validated,
        validation_images=images_answered(validation, data.fingerprints[data.validation.numpy()]),
        test_responses=data.test_responses,
        test_predictions=predictions,
        cortex=np.empty((0, 2)) if data.cortex is None else data.cortex.numpy(),
        test_images=data.test_images,
        example_images=_example_images(data),
        pixel_variances=_pixel_variances(data),
        largest_responses=_largest_responses(data),
        linear_correlations=linear_correlations(data),
        trial_tiers=data.trial_tiers,
        trial_images=pd.factorize(data.trial_fingerprints)[0],
        image_ids=None if data.image_ids is None else data.image_ids.tolist(),
    )


def _example_images(data: TrainingData) -> np.ndarray:
    """Different ones, in the random order of their fingerprints."""
    _, firsts = np.unique(data.fingerprints[data.train.numpy()], return_index=True)
    count = min(EXAMPLE_IMAGES, EXAMPLE_VALUES // data.images[data.train[:1]].numel())
    return data.images[data.train[firsts[:count]]].cpu().half().numpy()


def _pixel_variances(data: TrainingData) -> np.ndarray:
    parts = (data.images[rows].cpu() for rows in data.train.split(TRIALS_AT_ONCE))
    sums = sum(torch.stack([images.sum(0), images.square().sum(0)]).double() for images in parts)
    means, squares = torch.as_tensor(sums) / len(data.train)
    return (squares - means**2).clamp(min=0).mean(0).float().numpy()


def _largest_responses(data: TrainingData) -> np.ndarray:
    """Over the rows that train or validate. Stray values have been taken out of those."""
    parts = (data.responses[rows].cpu() for rows in data.shown.split(TRIALS_AT_ONCE))
    largest = torch.stack([part.nan_to_num(-torch.inf).amax(0) for part in parts]).amax(0)
    scales = data.scales
    return (
        largest.where(largest.isfinite(), torch.nan) * scales.response_scale.cpu() + scales.response_offset.cpu()
    ).numpy()


def _notes(recipes: Sequence[Recipe], settings: ImageSettings) -> Iterator[str]:
    """What the fit decided from the data."""
    first, scans = recipes[0], [feed.data for feed in recipes[0].feeds]
    if settings.core is not None:
        yield f"The core is {first.core.shape.describe([recipe.core.shape for recipe in recipes])}."
    if any(data.averaged for data in scans):
        yield "Repeats of a training image are averaged, and count as one trial."
    if settings.loss == "auto" and not all(data.rectified for data in scans):
        yield "Responses go negative, so the loss is Gaussian."
    taken = {"behaviour": any(data.behavior for data in scans), "pupil position": any(data.has_pupil for data in scans)}
    if used := [name for name in taken if taken[name]]:
        yield f"The model uses each trial's {' and '.join(used)}."
    if shared := sum(int((tuning.recordings > 1).sum()) for tuning in {head.tuning for head in first.heads}):
        yield f"{shared:,} matched cells share their weights."
