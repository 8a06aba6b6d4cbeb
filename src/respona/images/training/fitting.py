"""From scans to a result: prepare each, find or make the cores, train, and predict the test trials."""

import copy
import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from respona.compute.hardware import choose_device, choose_precision, torch_threads, whole_float32
from respona.errors import UserError, about
from respona.images.data.scan import Scan
from respona.images.data.split import NO_IMAGES, split_trials
from respona.images.metrics import images_answered, mean_of_defined
from respona.images.models.architecture import AnyCore
from respona.images.models.network import Network
from respona.images.models.prediction import batch_size
from respona.images.models.separable import Core
from respona.images.models.trunks import Trunk
from respona.images.pretrained.transfer import Source
from respona.images.result import ImageResult, ScanResult
from respona.images.settings import ImageSettings
from respona.images.training import data as training_data
from respona.images.training import trunk_choice
from respona.images.training.data import TrainingData, spread
from respona.images.training.default import DefaultRecipe
from respona.images.training.disk_cache import Shelf
from respona.images.training.feed import Feed
from respona.images.training.loop import Checkpoint, Member, seed_with, train
from respona.images.training.published import LurzRecipe, SensoriumRecipe
from respona.images.training.recipe import Recipe, check_size
from respona.settings import Progress, no_progress

RECIPES: dict[str, type[Recipe]] = {"default": DefaultRecipe, "lurz": LurzRecipe, "sensorium": SensoriumRecipe}
EXAMPLE_IMAGES, RENORMALISING_IMAGES = 6, 128


def fit_scans(
    scans: Iterable[tuple[object, Scan]],
    settings: ImageSettings,
    source: Source | None,
    progress: Progress = no_progress,
    folder: Path | None = None,
    checkpoint: Checkpoint | None = None,
    features: Path | None = None,
) -> ImageResult:
    """`scans` come one at a time, each with what an error should call it. What memory cannot hold goes to `folder`.

    Fits that are given one folder of `features` compute a frozen core's maps once for all.
    """
    device = choose_device(settings.device)
    precision, readout = choose_precision(settings.precision, device), _readout(settings, source)
    with _own_state(), torch_threads(), Shelf(device, folder, features) as shelf:
        prepared = _prepare(scans, settings, source, shelf)
        cores, choices = _cores(prepared, settings, source, readout, device, progress)
        feeds = {core: [Feed(data, core, precision) for data in prepared] for core in cores}
        if source is not None and not settings.fine_tune:
            for feed in (feed for own in feeds.values() for feed in own):
                feed.freeze(shelf, progress)
        members = []
        for index, core in enumerate(cores):
            seed_with(settings.seed, index, 0)
            members.append(Member(RECIPES[settings.recipe](settings, feeds[core], readout), device))
        history, validated = train(members, settings.seed, progress, checkpoint)
        recipes = [member.recipe for member in members]
        del members  # and their optimisers, before the test predictions take their memory
        shown = [data.known_by[:, torch.cat([data.train, data.validation]).numpy()].ravel() for data in prepared]
        seen = np.unique(np.concatenate([*shown, NO_IMAGES if source is None else source.seen_fingerprints]))
        results = [_scan_result(recipes, scan, own, seen, device) for scan, own in enumerate(validated)]
    validation = mean_of_defined(np.concatenate(validated))
    training = {"device": str(device), "precision": precision, "validation_correlation": validation}
    return ImageResult(
        settings=settings if source is None else settings.model_copy(update={"core": source.name}),
        scans=results,
        history=history,
        training=training | ({"layers_tried": choices} if choices else {}),
        notes=[*(source.notes if source else ()), *_notes(prepared, recipes, settings)],
    )


@contextmanager
def _own_state() -> Iterator[None]:
    """The caller's random numbers and default type are left as they were."""
    usual = torch.get_default_dtype()
    torch.set_default_dtype(torch.float32)
    try:
        with (
            torch.random.fork_rng(devices=range(torch.cuda.device_count() * torch.cuda.is_initialized())),
            torch.enable_grad(),
        ):
            yield
    finally:
        torch.set_default_dtype(usual)


def _readout(settings: ImageSettings, source: Source | None) -> str:
    on_trunk = source is not None and isinstance(source.cores[0], Trunk)
    unless_told = "factorized" if on_trunk and settings.recipe == "default" else "gaussian"
    readout = unless_told if settings.readout == "auto" else settings.readout
    if readout == "factorized" and settings.cortex_map != "auto":
        raise UserError("The factorized readout has no cortex map. Leave out --cortex-map, or give --readout gaussian.")
    return readout


def _prepare(
    scans: Iterable[tuple[object, Scan]], settings: ImageSettings, source: Source | None, shelf: Shelf
) -> list[TrainingData]:
    on_trunk, prepared = source is not None and isinstance(source.cores[0], Trunk), []
    pixels = trunk_choice.USUAL_PIXELS if on_trunk else training_data.USUAL_PIXELS
    for label, scan in scans:
        with about(label):
            scan = scan if settings.resize is None else scan.resized(settings.resize)
            split = split_trials(scan, settings.seed, NO_IMAGES if source is None else source.seen_fingerprints)
            prepared.append(data := TrainingData.prepare(scan, split, settings, shelf, pixels))
            check_size(data, RECIPES[settings.recipe].core_shape if source is None else source.cores[0].shape)
            if settings.cortex_map in ("affine", "mlp") and data.cortex is None:
                raise UserError("--cortex-map needs the neurons' positions in the brain. Add cortex, or leave it out.")
        del scan
    if not prepared:
        raise UserError("There is no scan to fit. Give at least one.")
    tested = np.concatenate([data.fingerprints[data.test.numpy()] for data in prepared])
    for index, data in enumerate(prepared):
        with about(data.name):
            prepared[index] = data.without(tested)
    return prepared


def _cores(
    scans: Sequence[TrainingData],
    settings: ImageSettings,
    source: Source | None,
    readout: str,
    device: torch.device,
    progress: Progress,
) -> tuple[list[AnyCore], list[dict[str, Any]]]:
    """One for each member, and the record of a trunk's choice. Members take a source's cores in turn."""
    recipe, cores = RECIPES[settings.recipe], list[AnyCore]()
    if source is None:
        shape = recipe.shape_for(scans)
        for index in range(settings.ensemble or recipe.members(scans)):
            seed_with(settings.seed, index)
            cores.append(recipe.new_core(shape).to(device))
        return cores, []
    cores, trials = [copy.deepcopy(core).to(device) for core in source.cores], list[trunk_choice.Trial]()
    if source.undecided:
        assert isinstance(cores[0], Trunk)
        largest = max(scans, key=lambda data: len(data.train))
        count = trunk_choice.members(settings, sum(len(data.train) for data in scans))
        trunks, trials = trunk_choice.choose_trunks(cores[0], largest, settings, readout, count, progress)
        cores = [*trunks]
    for core in cores:
        if isinstance(core, Core):
            _renormalise(core, scans)
    cores = [cores[index % len(cores)] for index in range(settings.ensemble or len(cores))]
    if settings.fine_tune:
        cores = [copy.deepcopy(core).requires_grad_() for core in cores]
    return cores, [asdict(trial) for trial in trials]


@torch.no_grad()
def _renormalise(core: Core, scans: Sequence[TrainingData]) -> None:
    """A transferred core takes its batch statistics from the new images, as the authors' does."""
    norms = {norm: norm.momentum for norm in core.modules() if isinstance(norm, nn.BatchNorm2d)}
    core.train()
    for done, data in enumerate(scans, start=1):
        for norm in norms:
            norm.momentum = 1 / done
        rows = spread(data.shown, RENORMALISING_IMAGES)
        core(data.images[rows], data.states[rows][:, : data.behavior])
    for norm, usual in norms.items():
        norm.momentum = usual
    core.eval()


@torch.no_grad()
@whole_float32()
def _scan_result(
    recipes: Sequence[Recipe], scan: int, validated: np.ndarray, seen: np.ndarray, device: torch.device
) -> ScanResult:
    data = recipes[0].feeds[scan].data
    network = Network(data.scales, [own.core for own in recipes], [own.heads[scan].readout for own in recipes])
    network.to(device).eval().requires_grad_(False)
    predictions = np.empty_like(data.test_responses)
    for some in torch.arange(len(data.test)).split(batch_size(math.prod(data.image_shape))) if len(data.test) else ():
        rows = data.test[some]
        predictions[some.numpy()] = network.respond(data.images[rows], data.states[rows]).cpu().numpy()
    validation = data.responses[data.validation].cpu().numpy()
    _, examples = np.unique(data.fingerprints[data.train.numpy()], return_index=True)
    return ScanResult(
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
        example_images=data.images[data.train[examples[:EXAMPLE_IMAGES]]].cpu().numpy(),
    )


def _notes(scans: Sequence[TrainingData], recipes: Sequence[Recipe], settings: ImageSettings) -> Iterator[str]:
    """What the fit decided from the data."""
    recipe, shapes = recipes[0], dict.fromkeys(own.core.shape for own in recipes if isinstance(own.core, Trunk))
    if shapes:
        layers = ", ".join(f"{shape.layer} at {shape.size} pixels" for shape in shapes)
        yield f"The core is {recipe.core.shape.kind}, read at {layers}."
    if any(data.averaged for data in scans):
        yield "Repeats of a training image are averaged, and count as one trial."
    if settings.loss == "auto" and not all(data.rectified for data in scans):
        yield "Responses go negative, so the loss is Gaussian."
    if used := [
        name
        for name, own in (("behaviour", "behavior"), ("pupil position", "has_pupil"))
        if any(getattr(data, own) for data in scans)
    ]:
        yield f"The model uses each trial's {' and '.join(used)}."
    if shared := sum(int((tuning.recordings > 1).sum()) for tuning in {head.tuning for head in recipe.heads}):
        yield f"{shared:,} matched cells share their weights."
