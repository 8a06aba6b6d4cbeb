"""From fitted networks to each chosen neuron's most exciting input and controls."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from respona.errors import UserError
from respona.images.data.scan import Stimuli
from respona.images.experiments import choice
from respona.images.experiments.ascent import MOST_STEPS, Constraint, Objective, ascend, value_and_gradient
from respona.images.experiments.gabors import best_gabors
from respona.images.experiments.mei_record import MeiRecord, as_bytes
from respona.images.experiments.probe import Probe
from respona.images.models.input_checks import check_fits
from respona.images.models.maps import blur
from respona.images.models.prediction import BATCH, predict_trials, running_networks
from respona.images.results.scan import ScanRecord
from respona.images.settings import MeiSettings
from respona.settings import Progress, no_progress
from respona.status import OK

USUAL_CONTRAST = 0.2  # of the norm of a training image: 9.6 at 36 x 64
ROUNDS = ((1, 12), (3, 25), (6, MOST_STEPS))  # the best of every so many starts goes on, for so many steps
MASKED_ENERGY, NATURAL_IMAGES = 0.9, 3
BATCH_PIXELS, MAX_VALUES = 2**18, 2**30
FLAT = "the model does not depend on the image"


@running_networks()
def find_meis(
    scans: Sequence[ScanRecord], settings: MeiSettings, shown: Stimuli | None = None, progress: Progress = no_progress
) -> MeiRecord:
    """`scans` have passed `choice.check_alike`. The best natural images are sought among `shown`."""
    probe, statuses = Probe([scan.network for scan in scans]), choice.statuses_of(scans)
    neurons, pixels = choice.choose(scans, statuses, settings), math.prod(probe.shape)
    if (values := len(neurons) * pixels * (7 if settings.controls else 1)) > MAX_VALUES:
        raise UserError(f"These images come to {values:,} pixels, and the limit is {MAX_VALUES:,}. Take fewer neurons.")
    if shown is not None:
        check_fits(scans[0].network, shown := scans[0].sized(shown))
    black, white = probe.scales.monitor_range()
    monitor = probe.contrasts(torch.tensor(black)).clamp(max=0), probe.contrasts(torch.tensor(white)).clamp(min=0)
    limit = Constraint(settings.norm) if settings.norm else Constraint(USUAL_CONTRAST * pixels**0.5, monitor)
    table = pd.DataFrame({"neuron": neurons, "neuron_id": np.array(scans[0].names, object)[neurons]})
    statuses, arrays, columns = statuses[neurons], dict[str, np.ndarray](), dict[str, np.ndarray]()
    blank, wanted = probe.images(torch.zeros(probe.shape, device=probe.device)).cpu().numpy(), statuses == OK
    arrays["meis"] = np.repeat(blank[None], len(neurons), axis=0)
    size, done = int(np.clip(BATCH_PIXELS // pixels, 1, BATCH // 2)), 0
    for rows in torch.from_numpy(np.flatnonzero(wanted)).split(size) if wanted.any() else ():
        progress("Neurons", done, int(wanted.sum()))
        some, done = torch.from_numpy(neurons)[rows].to(probe.device), done + len(rows)
        meis = _extremes(_objective(probe, 1), some, probe, limit, settings)
        moved = (probe(meis, some) - probe(meis * 0, some) > 1e-6 * probe.scales.response_scale[some]).cpu()
        statuses[rows[~moved].numpy()] = FLAT
        if not moved.any():
            continue
        rows, some, meis = rows[moved], some[moved], meis[moved]
        found = _described(meis, some, probe)
        if settings.controls:
            found |= _controls(meis, some, probe, limit, settings, found)
        for name, value in found.items():
            if value.ndim == 1:
                columns.setdefault(name, np.full(len(neurons), np.nan))[rows.numpy()] = value.cpu()
                continue
            if name not in arrays:
                arrays[name] = np.repeat((blank if value.ndim == 4 else blank[0] > np.inf)[None], len(neurons), axis=0)
            arrays[name][rows.numpy()] = value.cpu()
    progress("Neurons", done, max(done, 1))
    table = table.assign(**{"activation": np.nan} | columns)
    if shown is not None:
        arrays["naturals"], best = _best_natural(scans, shown, neurons, progress)
        table = table.join(best.where(pd.Series(statuses == OK), axis=0))
        arrays["naturals"][statuses != OK] = blank
    scores = np.mean([scan.held_out_correlations[neurons] for scan in scans], axis=0)
    table = _in_degrees(table, settings.degrees, probe.shape).assign(correlation=scores, status=statuses)
    return MeiRecord(settings, table, arrays, (black, white), limit.norm, len(probe.members))


def _objective(probe: Probe, sign: int) -> Objective:
    """A rate's logarithm has the same optimum, and goes on falling where the rate is all but zero."""
    if all(network.architecture.rectified for network in probe.networks):
        return lambda contrasts, neurons: sign * (probe(contrasts, neurons) + 1e-15).log()
    return lambda contrasts, neurons: sign * probe(contrasts, neurons)


def _extremes(objective: Objective, neurons: Tensor, probe: Probe, limit: Constraint, settings: MeiSettings) -> Tensor:
    """Many neurons have several peaks. Climbs start along the gradient at noise, from faint to as strong as a picture.

    The noise is the same for all neurons, so that none's image depends on which others are sought.
    """
    count, generator = settings.starts, torch.Generator().manual_seed(settings.seed)
    noise = blur(torch.randn(count, *probe.shape, generator=generator), probe.networks[0].architecture.shrink)
    noise = Constraint(limit.norm)(noise) * torch.logspace(-0.5, 1.2, count)[:, None, None, None]
    starts = (image.expand(len(neurons), -1, -1, -1) for image in noise.to(probe.device))
    climbs = torch.stack([value_and_gradient(objective, start, neurons)[1] for start in starts])
    climbs = blur(climbs.flatten(0, 1), settings.blur).reshape(climbs.shape) if settings.blur else climbs
    for among, steps in ROUNDS:
        ends = [
            ascend(objective, start, neurons, limit, settings.blur, steps)
            for start in climbs[: math.ceil(count / among)]
        ]
        climbs, values = map(torch.stack, zip(*ends, strict=True))
        climbs = climbs[values.argsort(0, descending=True), torch.arange(len(neurons))]
    return climbs[0]


def _described(meis: Tensor, neurons: Tensor, probe: Probe) -> dict[str, Tensor]:
    black, white = probe.scales.monitor_range()
    saved = as_bytes(probe.images(meis).cpu().numpy(), (black, white))
    as_saved = torch.from_numpy(saved) * ((white - black) / 255) + black
    masks, (height, width) = _masks(meis), probe.shape[1:]
    energy = meis.square().sum(1) * masks
    energy = energy / energy.sum((1, 2), keepdim=True)
    return {
        "meis": probe.images(meis),
        "activation": probe(meis, neurons),
        "png_activation": probe(probe.contrasts(as_saved), neurons),
        "blank_activation": probe(meis * 0, neurons),
        "x": energy.sum(1) @ torch.arange(width).to(meis),
        "y": energy.sum(2) @ torch.arange(height).to(meis),
        "diameter": 2 * (masks.sum((1, 2)) / math.pi).sqrt(),
    }


def _masks(meis: Tensor) -> Tensor:
    """The fewest pixels that hold most of the smoothed energy."""
    energy = blur(meis.square().sum(1, keepdim=True), max(1, (meis.shape[2] * meis.shape[3]) ** 0.5 / 32))[:, 0]
    ranked = energy.flatten(1).sort(descending=True).values
    within = (ranked.cumsum(1) < MASKED_ENERGY * ranked.sum(1, keepdim=True)).sum(1, keepdim=True)
    return energy >= ranked.take_along_dim(within, 1)[..., None]


def _controls(
    meis: Tensor, neurons: Tensor, probe: Probe, limit: Constraint, settings: MeiSettings, found: dict[str, Tensor]
) -> dict[str, Tensor]:
    leis = _extremes(_objective(probe, -1), neurons, probe, limit, settings)
    gabors, waves = best_gabors(_objective(probe, 1), meis, neurons, limit)
    blank = 0 if probe.networks[0].architecture.rectified else found["blank_activation"]  # signed ones have no zero
    controls = {
        "leis": probe.images(leis),
        "masks": _masks(meis),
        "gabors": probe.images(gabors),
        "lei_activation": probe(leis, neurons),
        "gabor_activation": (by_gabors := probe(gabors, neurons)),
        "gabor_ratio": (by_gabors - blank) / (found["activation"] - blank),
        "gabor_orientation": (90 - torch.atan2(waves[:, 1], waves[:, 0]).rad2deg()) % 180,
        "gabor_frequency": waves.norm(dim=1),
    }
    if (count := len(probe.members)) > 1 and len({core for _, core, _ in probe.members}) > 1:
        apart = [
            ascend(_objective(member, 1), meis, neurons, limit, settings.blur)[0] for member in probe.each_member()
        ]
        unit = torch.stack([Constraint(1)(image - image.mean((1, 2, 3), keepdim=True)) for image in apart])
        controls["agreement"] = (unit.sum(0).square().sum((1, 2, 3)) - count) / (count * (count - 1))
    return controls


def _best_natural(
    scans: Sequence[ScanRecord], shown: Stimuli, neurons: np.ndarray, progress: Progress
) -> tuple[np.ndarray, pd.DataFrame]:
    """(neurons, NATURAL_IMAGES, *image) different pictures, at their own contrast, and the best one's trial."""
    plain, parts = Stimuli(shown.images, None, None), list[np.ndarray]()
    trials = np.sort(np.unique(plain.fingerprints, return_index=True)[1])
    for done, some in enumerate(chunks := np.array_split(trials, -(-len(trials) // 1024)), start=1):
        parts.append(np.mean([predict_trials(scan.network, plain, some)[:, neurons] for scan in scans], axis=0))
        progress("Natural images", done, len(chunks))
    rates = np.concatenate(parts)
    best = trials[np.argsort(-rates, axis=0, kind="stable")[:NATURAL_IMAGES].T]
    table = {"natural_trial": pd.array(best[:, 0], "Int64"), "natural_activation": rates.max(axis=0)}
    return shown.images[best].astype(np.float32), pd.DataFrame(table)


def _in_degrees(table: pd.DataFrame, degrees: float | None, shape: tuple[int, int, int]) -> pd.DataFrame:
    """From the image's centre, to the right and up."""
    if degrees is None or "x" not in table:
        return table
    _, height, width = shape
    more: dict[str, Any] = {
        "x_degrees": (table["x"] - (width - 1) / 2) * degrees / width,
        "y_degrees": ((height - 1) / 2 - table["y"]) * degrees / width,
        "diameter_degrees": table["diameter"] * degrees / width,
    }
    if "gabor_frequency" in table:
        more["gabor_cycles_per_degree"] = table["gabor_frequency"] * width / degrees
    return table.assign(**more)
