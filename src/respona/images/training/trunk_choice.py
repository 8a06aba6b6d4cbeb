"""Which layer of an ImageNet network, at which image size, predicts the validation trials best."""

from collections.abc import Sequence

import torch
from torch import Tensor

from respona.images.metrics.sums import correlation, mean_of_defined
from respona.images.models.maps import pool
from respona.images.models.trunks import Trunk, TrunkShape, standardisation
from respona.images.results.fit import LayerTrial
from respona.images.settings import ImageSettings
from respona.images.training.data import TrainingData, spread
from respona.images.training.member import Route
from respona.images.training.recipe import affordable
from respona.images.training.ridge import WIDTHS, fit_ridge
from respona.settings import Progress

TRIED_LAYERS = {
    "vgg16": ("conv2_2", "conv3_1", "conv3_3", "conv4_1", "conv4_3", "conv5_1"),
    "resnet18": ("layer1.1", "layer2.0", "layer2.1", "layer3.0", "layer3.1", "layer4.0"),
}
TRIED_SIZES = {"vgg16": (56, 80, 112, 160), "resnet18": (80, 112, 160, 224)}
WORTHWHILE = 0.003  # the gain in correlation for which a size is worth twice the time
MOST_TRAINING, MOST_VALIDATION, MOST_NEURONS, MOST_CELLS = 1000, 500, 1000, 64
BATCH, SCALING_IMAGES = 32, 128
MEMBERS_TIMES_TRIALS, MOST_MEMBERS = 6000, 3


def members(settings: ImageSettings, trials: int) -> int:
    several = settings.recipe == "default" and not settings.fine_tune and not (settings.layer and settings.size)
    return settings.ensemble or (affordable(MEMBERS_TIMES_TRIALS, MOST_MEMBERS, trials) if several else 1)


@torch.no_grad()
def choose_trunks(
    whole: Trunk, scans: Sequence[TrainingData], settings: ImageSettings, readout: str, route: Route, progress: Progress
) -> tuple[list[Trunk], list[LayerTrial]]:
    """Sizes are tried from the smallest while they gain, and layers up to one beyond the best, on the largest scan.

    The best trial is the first member. Each further one is that which adds most to the mean of those before.
    """
    data, count = (
        max(scans, key=lambda data: len(data.train)),
        members(settings, sum(len(data.train) for data in scans)),
    )
    if settings.layer and settings.size:
        return [_scaled(_cut(whole, settings.layer, settings.size), data, route)], []
    kind, drives, best = whole.shape.kind, dict[LayerTrial, Tensor](), None
    layers: tuple[str, ...] = (settings.layer,) if settings.layer else TRIED_LAYERS[kind]
    train, validation = spread(data.train, MOST_TRAINING), spread(data.validation, MOST_VALIDATION)
    neurons = spread(torch.arange(len(data.statuses)), MOST_NEURONS)
    responses = data.responses[torch.cat([train, validation])][:, neurons].split([len(train), len(validation)])
    for size in (settings.size,) if settings.size else TRIED_SIZES[kind]:
        trunk = _cut(whole, layers[-1], size).to(route.device)
        maps = _pooled_maps(trunk, layers, data, torch.cat([train, validation]), route.precision, progress)
        drives |= (tried := dict(_try(layer, size, torch.cat(maps.pop(layer)), *responses) for layer in layers))
        better = max(tried, key=lambda trial: trial.validation_correlation)
        if best is not None and better.validation_correlation < best.validation_correlation + WORTHWHILE:
            break
        best, layers = better, layers[max(0, layers.index(better.layer) - 1) : layers.index(better.layer) + 2]
    chosen = list[LayerTrial]()
    while len(chosen) < count and (left := [trial for trial in drives if trial not in chosen]):
        chosen.append(
            max(left, key=lambda trial: _score(sum(map(drives.__getitem__, chosen), drives[trial]), responses[1]))
        )
    trunks = [_cut(whole, trial.layer, trial.size, trial.width if readout == "gaussian" else 0) for trial in chosen]
    return [_scaled(trunk, data, route) for trunk in trunks], list(drives)


def _scaled(trunk: Trunk, data: TrainingData, route: Route) -> Trunk:
    trunk, images = trunk.to(route.device), data.images[spread(data.shown, SCALING_IMAGES)]
    with torch.autocast(route.device.type, torch.bfloat16, enabled=route.precision == "bfloat16"):
        maps = torch.cat([trunk(batch) for batch in images.split(BATCH)])
    trunk.mean, trunk.scale = standardisation(maps)
    return trunk


def _cut(whole: Trunk, layer: str, size: int, blur: float = 0) -> Trunk:
    trunk = Trunk(TrunkShape(kind=whole.shape.kind, layer=layer, size=size, blur=blur))
    trunk.published.load_state_dict(whole.published.state_dict(), strict=False)
    return trunk.eval().requires_grad_(False)


def _pooled_maps(
    trunk: Trunk, layers: tuple[str, ...], data: TrainingData, rows: Tensor, precision: str, progress: Progress
) -> dict[str, list[Tensor]]:
    kept = {layer: list[Tensor]() for layer in layers}
    for done, some in enumerate(batches := rows.split(BATCH), start=1):
        with torch.autocast(trunk.mean.device.type, torch.bfloat16, enabled=precision == "bfloat16"):
            for layer, maps in trunk.layers(data.images[some]):
                if layer in kept:
                    factor = min(1, (MOST_CELLS / (maps.shape[2] * maps.shape[3])) ** 0.5)
                    height, width = (max(1, int(side * factor)) for side in maps.shape[2:])
                    kept[layer].append(pool(maps.float(), height, width).bfloat16())
        progress(f"Trying layers at {trunk.shape.size} pixels", done, len(batches))
    return kept


def _try(layer: str, size: int, maps: Tensor, train: Tensor, validation: Tensor) -> tuple[LayerTrial, Tensor]:
    """With the drives on the validation trials, whose maps come last."""
    mean, scale = standardisation(maps[: len(train)])
    maps = maps.float().sub_(mean).mul_(scale)
    ridge = fit_ridge(maps[: len(train)], train, WIDTHS[1:])
    drives = torch.cat([ridge.drives(batch) for batch in maps[len(train) :].split(BATCH)])
    return LayerTrial(layer, size, _score(drives, validation), float(ridge.widths.median())), drives


def _score(drives: Tensor, responses: Tensor) -> float:
    return mean_of_defined(correlation(drives.cpu().numpy(), responses.cpu().numpy())) or 0.0
