"""`--method unrolled`: the network's kernels and code, in the default method's result.

The network gives point estimates only. For known events the default method supplies the baseline and the smoothing,
and afterwards, with its kernels held to the network's shapes, the intervals and tests.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from respona.compute.devices import choose_device
from respona.errors import UserError
from respona.spikes.fitting import components, methods, sharing
from respona.spikes.fitting.discovery import EventFinder
from respona.spikes.fitting.fitter import Fitter, FreeFit, Unfitted, settled
from respona.spikes.fitting.summary import holding, summarise
from respona.spikes.fitting.unrolled_network import SEEN, AtEvents, Data, Everywhere, Network, train
from respona.spikes.loops import gibbs as sampler
from respona.spikes.model.background import Background
from respona.spikes.model.likelihoods import Noise, Spikes
from respona.spikes.stats import held_out
from respona.spikes.stats.uncertainty import errors, with_interval

KNOWN_PENALTIES, UNKNOWN_PENALTIES = (0.0, 0.3, 1.0), (1.0, 2.0, 3.5)
CHOOSING_STEPS, FINAL_STEPS, SPLITS = 15, 40, 4
BATCH, LARGEST_BATCH = 500_000, 12_000_000  # segments x units
STIFFEST = 10.0  # the smoothing's curvature, in that of the data: beyond it Adam would crawl


@dataclass(frozen=True)
class Start:
    """What the network needs of one unit."""

    noise: Noise
    background: Background
    kernels: np.ndarray
    relative: np.ndarray
    precisions: np.ndarray | None


@dataclass(frozen=True)
class Trained:
    kernels: np.ndarray  # (kernels, lags) of unit norm
    without_held_out: np.ndarray  # the same before the first fold was seen
    code: np.ndarray
    level: float
    penalty: float


def fit(fitter: Fitter) -> methods.Fitted:
    settings, timeline, units = fitter.settings, fitter.design.timeline, len(fitter.names)
    device, known = choose_device(settings.device), fitter.recording.events is not None
    if known:
        timeline = timeline.with_components(settings.kernels)
    size = max(len(timeline.exposure), timeline.cuts.size * known)
    batch = units if settings.shared else max(1, BATCH * (1 if device.type == "cpu" else 8) // size)
    if batch * size > LARGEST_BATCH:
        raise UserError(
            f"The unrolled network would hold {batch * size:,} values at once, and the limit is {LARGEST_BATCH:,}. "
            "Widen the bins, fit fewer trials, or use the default method."
        )
    convolution = (AtEvents if known else Everywhere)(timeline, device)
    for first in range(0, units, batch):
        chosen = range(first, min(first + batch, units))
        yield from (_known_events if known else _unknown_events)(fitter, chosen, convolution)


def _known_events(fitter: Fitter, units: range, convolution: AtEvents | Everywhere) -> methods.Fitted:
    fits = dict(fitter.each("Fitting baselines", fitter.free_fit, units))
    trained = dict(
        zip(fits, _train(fitter, [_start(free, fitter) for free in fits.values()], convolution), strict=True)
    )

    def fit_unit(unit: int) -> dict[str, Any]:
        free, own = fits[unit], trained[unit]
        if fitter.settings.penalty is not None and not own.code.any():
            raise Unfitted("penalty leaves no amplitude")
        arrays = summarise(
            free, settled(sharing.with_shapes(free.full, own.kernels)), fitter.design, fitter.settings.seed
        )
        norms = np.linalg.norm(free.full.kernels, axis=1)[:, None, None]
        intervals = with_interval(free.full.kernels, errors(free.full).kernels)[..., 1:] / norms
        unseen = sharing.with_shapes(free.full, own.without_held_out)
        return arrays | {
            "kernel_values": holding(own.kernels, intervals),
            "amplitude_values": holding(own.code * free.full.noise.scale, arrays["amplitude_values"][:, 1:]),
            "held_out_gains": held_out.gain(unseen, fitter.folds, range(1)),
            "penalties": own.penalty,
        }

    return fitter.each("Fitting units", fit_unit, units)


def _start(free: FreeFit, fitter: Fitter) -> Start:
    """The kernels start as the PSTH about the mean."""
    single, fit, noise = free.single, free.full, free.single.noise
    kinds, lags = single.kernels.shape
    sums, seen = (
        single.timeline.sum_kernels(single.timeline.sum_cells(part), kinds) for part in (noise.totals, noise.exposure)
    )
    mean = noise.totals.sum() / noise.exposure.sum()
    psth = np.log((sums + 1) / (seen * mean + 1)) if isinstance(noise, Spikes) else (sums - seen * mean) / (seen + 1)
    precisions = None
    if fitter.smoother.smooth:
        softening = np.eye(lags) / (STIFFEST * np.diag(fit.information).reshape(-1, lags).mean(axis=1))[:, None, None]
        precisions = np.linalg.inv(np.linalg.inv(fit.kernel_priors.precisions) + softening)
    relative = np.ones(len(fit.sharpness)) if fit.effects is None else fit.effects.means()
    kernels = components.cut(psth.reshape(kinds, lags), fitter.settings.kernels)
    return Start(fit.noise, fit.background, kernels, relative, precisions)


def _unknown_events(fitter: Fitter, units: range, convolution: AtEvents | Everywhere) -> methods.Fitted:
    searches = dict(fitter.each("Fitting baselines", lambda unit: methods.start_search(fitter, unit), units))
    starts = [_search_start(finder) for finder, _ in searches.values()]
    trained = dict(zip(searches, _train(fitter, starts, convolution), strict=True))

    def fit_unit(unit: int) -> dict[str, Any]:
        (finder, p), own = searches[unit], trained[unit]
        baseline = replace(finder.background.baseline, level=finder.background.baseline.level + own.level)
        finder.background = replace(finder.background, baseline=baseline)
        owner = sampler.gather(own.code, np.argsort(-own.code, kind="stable")[: (own.code > 0).sum()], 1, np.inf)
        sizes, moments = (np.bincount(owner + 1, own.code * factor)[1:] for factor in (1, methods.search_times(fitter)))
        order = np.argsort(moments / sizes)
        kernel, unknown = methods.to_bins(fitter) @ own.kernels[0], np.full((1, fitter.smoother.lags), np.nan)
        events = np.column_stack([sizes, np.full((len(sizes), 3), np.nan)])[order]
        arrays = methods.found_arrays(finder, p, kernel, unknown, (moments / sizes)[order], events)
        return arrays | {"penalties": own.penalty}

    return fitter.each("Fitting units", fit_unit, units)


def _search_start(finder: EventFinder) -> Start:
    noise = finder.noise
    if not isinstance(noise, Spikes):  # the steps between samples show the noise, and a low quantile the baseline
        noise = noise.changed(dispersion=max(np.diff(noise.values).var() / 2, noise.least_dispersion))  # type: ignore[attr-defined]
        level = np.quantile(noise.values * np.sign(finder.kernel.sum()), 0.2) * np.sign(finder.kernel.sum())  # type: ignore[attr-defined]
        finder.background = replace(finder.background, baseline=replace(finder.background.baseline, level=level))
    return Start(noise, finder.background, finder.kernel[None], np.zeros(len(finder.state)), None)


class _Batch:
    """Units side by side, and several copies of them where several penalties are tried."""

    def __init__(self, fitter: Fitter, starts: Sequence[Start], device: torch.device, copies: int) -> None:
        self.starts, self.device, self.copies, self.seed = starts, device, copies, fitter.settings.seed
        of_spikes, noises = isinstance(starts[0].noise, Spikes), [start.noise for start in starts]
        drives = (start.background.drive(start.noise) for start in starts)
        self.data = Data(
            self.stacked(noise.totals / noise.dispersion for noise in noises),
            self.stacked(noise.exposure / noise.dispersion for noise in noises),
            self.stacked(map(np.log, drives) if of_spikes else drives),
            fitter.slot if of_spikes else None,
        )
        self.precisions = None if starts[0].precisions is None else self.stacked(start.precisions for start in starts)
        columns = torch.arange(copies * len(starts), device=device)
        self.owners = columns // len(starts) if fitter.settings.shared else columns

    def stacked(self, arrays: Iterable[Any]) -> Tensor:
        return torch.as_tensor(np.stack(list(arrays), axis=-1, dtype=np.float32), device=self.device).tile(self.copies)

    def parts(self, draw: int) -> Tensor:
        """Each unit has a generator of its own, so that its result does not depend on the others."""
        return self.stacked(_part(start.noise, np.random.default_rng([self.seed, draw])) for start in self.starts)


def _part(noise: Noise, rng: np.random.Generator) -> np.ndarray:
    """The SEEN share of each segment's total, independent of the rest."""
    if not isinstance(noise, Spikes):
        spread = np.sqrt(SEEN * (1 - SEEN) * noise.exposure * noise.dispersion)
        return rng.normal(SEEN * noise.totals, spread) / noise.dispersion
    part, fired = np.zeros(len(noise.totals)), np.flatnonzero(noise.totals)
    part[fired] = rng.binomial(noise.totals[fired].astype(int), SEEN) / noise.dispersion
    return part


def _train(fitter: Fitter, starts: Sequence[Start], convolution: AtEvents | Everywhere) -> list[Trained]:
    """First without the held-out trials at every penalty, side by side; then with all trials at the best."""
    if not starts:
        return []
    given, device, units = fitter.settings.penalty, convolution.kernel_of.device, len(starts)
    usual = KNOWN_PENALTIES if isinstance(convolution, AtEvents) else UNKNOWN_PENALTIES
    penalties = torch.tensor(usual if given is None else [given], dtype=torch.float32, device=device)
    batch = _Batch(fitter, starts, device, len(penalties))
    kernels, relative = (batch.stacked(getattr(start, name) for start in starts) for name in ("kernels", "relative"))
    tried = Network(convolution, kernels, relative, penalties.repeat_interleave(units), batch.owners)
    held = torch.as_tensor(fitter.design.timeline.spread_blocks(fitter.folds == 0)[:, None], device=device)
    train(tried, batch.data.masked(~held), batch.parts, batch.precisions, CHOOSING_STEPS)
    with torch.no_grad():
        splits = (batch.data.split(batch.parts(draw)) for draw in range(SPLITS))
        losses = torch.stack([rest.masked(held).losses(tried(seen)[1]) for seen, rest in splits]).sum(0)
        best = losses.nan_to_num(torch.inf).view(-1, units).argmin(0) * units + torch.arange(units, device=device)
        unseen = tried.kernels()[..., best]

    batch = _Batch(fitter, starts, device, 1)
    final = tried.chosen(best, batch.owners)
    train(final, batch.data, batch.parts, batch.precisions, FINAL_STEPS)
    with torch.no_grad():
        found = final.kernels(), unseen, final(batch.data)[0], final.levels, final.penalties
    by_unit = [np.moveaxis(part.detach().cpu().numpy().astype(float), -1, 0) for part in found]
    return [Trained(*parts) for parts in zip(*by_unit[:-1], by_unit[-1].round(6), strict=True)]
