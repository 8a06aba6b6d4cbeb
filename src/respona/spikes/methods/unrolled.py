"""`--method unrolled`: the network's kernels and code, in the default method's records.

The network gives point estimates only. For known events the default method supplies the rest of the rate and the
smoothing, and afterwards, with its kernels held to the network's shapes, the intervals.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

import numpy as np
import torch
from torch import Tensor

from respona.compute.devices import choose_device
from respona.errors import UserError
from respona.spikes.design.single_events import Layout
from respona.spikes.fitting import components
from respona.spikes.fitting.unrolled_network import SEEN, AtEvents, Data, Everywhere, Lesson, Network, Tie, train
from respona.spikes.loops import gibbs
from respona.spikes.methods import known_events, signed, unknown_events
from respona.spikes.methods.job import Job, SharedShapes
from respona.spikes.methods.positive import PositiveFit
from respona.spikes.methods.scheduling import Method
from respona.spikes.methods.shared import Mapper, unit_fit
from respona.spikes.methods.unit import Unit, UnitData
from respona.spikes.model.observations import Observations, Trace
from respona.spikes.model.priors import Priors
from respona.spikes.results.records import UnitResult
from respona.spikes.stats.intervals import holding

KNOWN_PENALTIES, UNKNOWN_PENALTIES = (0.0, 0.3, 1.0), (1.0, 2.0, 3.5)
CHOOSING_STEPS, FINAL_STEPS, SPLITS = 15, 40, 4
BATCH, LARGEST_BATCH = 500_000, 12_000_000  # segments x units
STIFFEST = 10.0  # the smoothing's curvature, in that of the data: beyond it Adam would crawl
# Signed shapes start from the default method's, and a long way from there lies only the timing of bursts.
SHAPE_RATES = {"auto": 0.12, "positive": 0.12, "signed": 0.02}


@dataclass(frozen=True)
class Start:
    """What the network needs of one unit."""

    data: Observations
    levels: np.ndarray  # (blocks,)
    kernels: np.ndarray
    precisions: np.ndarray | None = None


@dataclass(frozen=True)
class Trained:
    kernels: np.ndarray  # (kernels, lags) of unit norm
    code: np.ndarray
    level: float
    penalty: float


def checked_method(jobs: Sequence[Job]) -> Method:
    choose_device(jobs[0].settings.device)
    if (size := max(map(_size, jobs))) > LARGEST_BATCH:
        raise UserError(
            f"The unrolled network would hold {size:,} values at once, and the limit is {LARGEST_BATCH:,}. "
            "Widen the bins, fit fewer trials, or use the default method."
        )
    if jobs[0].design.search is not None:
        return _unknown_events
    return _signed if jobs[0].settings.amplitudes == "signed" else _positive


def _size(job: Job) -> int:
    if job.design.search is not None:
        return len(job.design.search.exposure)
    return job.layout(job.with_amplitudes).timeline.cuts.size * job.settings.kernels


def _positive(job: Job, data: Sequence[UnitData]) -> list[UnitResult]:
    records, units = known_events.recorded_means(job, data)
    fits = [(unit, known_events.positive_fit(unit)) for unit in units]
    for unit, fit in fits:
        known_events.record_single_events(unit, fit)
    settled = [(unit, fit) for unit, fit in fits if fit is not None]
    for (unit, fit), trained in zip(settled, _trained(job, [_start(*pair) for pair in settled]), strict=True):
        order = np.arange(len(trained.kernels)) if job.shared else components.by_peak(trained.kernels, fit.components)
        _record_network(unit, trained, [name for name, _, _ in fit.named()], order, fit.fit.timeline.kernel_of)
    return records


def _signed(job: Job, data: Sequence[UnitData]) -> list[UnitResult]:
    records, units = known_events.recorded_means(job, data)
    starts = []
    for unit in units:
        known_events.record_goodness(unit, None)
        if job.with_amplitudes:
            shapes = job.shared or signed.learned_shapes([unit])
            fit, free, p = signed.signed_fit(unit, shapes)
            signed.record_signed(unit, shapes, fit, free, p)
            starts.append(Start(fit.data, fit.levels, fit.shapes))
    for unit, start, trained in zip(units, starts, _trained(job, starts), strict=False):
        _record_network(
            unit, trained, list(unit.record.singles), np.arange(len(trained.kernels)), start.data.timeline.kernel_of
        )
    return records


def _record_network(unit: Unit, trained: Trained, names: list[str], order: np.ndarray, kernel_of: np.ndarray) -> None:
    """In place of the default method's estimates, whose intervals are widened to hold them."""
    record = unit.record
    if unit.job.settings.penalty is not None and not trained.code.any():
        vars(record).update(vars(UnitResult(record.name, "penalty leaves no amplitude", record.count)))
        return
    record.penalty = trained.penalty
    for name, index in zip(names, order, strict=True):
        response, singles = record.responses[name], record.singles[name]
        response.shape = holding(trained.kernels[index, : len(response.shape)], response.shape[:, 1:])
        code = (trained.code[kernel_of == index] * unit.activity.scale).astype(np.float32)
        singles.amplitudes = holding(code + 0 * singles.amplitudes[:, 0], singles.amplitudes[:, 1:])


def _start(unit: Unit, positive: PositiveFit) -> Start:
    """A unit's own kernels start as its PSTH about the mean, as published."""
    fit, layout = positive.fit, positive.layout
    if not isinstance(fit.kernel_prior, Priors):
        return Start(fit.data, fit.baseline.levels, fit.kernels)
    precisions = None
    if layout.kernels[0].smooth:
        precisions = np.zeros((len(fit.kernels), layout.lags, layout.lags))
        curvatures = np.diag(fit.likelihood.information).reshape(fit.kernels.shape).mean(axis=1) + 1e-9
        for precision, covariance, curvature in zip(precisions, fit.kernel_prior.covariances, curvatures, strict=False):
            precision[: len(covariance), : len(covariance)] = np.linalg.inv(
                covariance + np.eye(len(covariance)) / (STIFFEST * curvature)
            )
    return Start(
        fit.data, fit.baseline.levels, components.cut(_psths(fit.data, layout), positive.components), precisions
    )


def _psths(data: Observations, layout: Layout) -> np.ndarray:
    timeline, count = layout.timeline, len(layout.kernels)
    sums, seen = (timeline.sum_kernels(timeline.sum_cells(part), count) for part in (data.totals, data.exposure))
    mean = data.totals.sum() / data.exposure.sum()
    psths = np.log((sums + 1) / (seen * mean + 1)) if data.likelihood.of_spikes else (sums - seen * mean) / (seen + 1)
    return layout.padded(
        [row[: term.size] + 1e-9 for row, term in zip(psths.reshape(count, -1), layout.kernels, strict=True)]
    )


def shared_shapes(units: Sequence[Unit], shapes: signed.Shapes, mapped: Mapper) -> signed.Shapes:
    """The default method's shared shapes, trained on by a network for each recording."""
    settings, lessons, tied = units[0].job.settings, [], dict[tuple[str, int], list[Tie]]()

    def start(unit: Unit) -> Start | None:
        layout = unit.job.layout(unit.job.with_amplitudes)
        if settings.amplitudes == "signed":
            (signed_fit := signed.start(unit, shapes)).converge(learn_sizes=True)
            return Start(signed_fit.data, signed_fit.levels, signed_fit.shapes)
        fit = unit_fit(unit, layout, shapes)
        return None if fit is None else _start(unit, fit)

    for _, members in groupby(units, lambda unit: id(unit.job)):
        job = (own_units := list(members))[0].job
        if not (
            starts := [
                started
                for started in mapped(start, own_units[: max(LARGEST_BATCH // _size(job), 1)])
                if started is not None
            ]
        ):
            continue
        batch = _Batch(job, starts, [settings.penalty or 0.0])
        lessons.append(Lesson(network := batch.network(shared=True), batch.data, batch.parts, None))
        for index in range(len(starts[0].kernels)):
            term = job.with_amplitudes[index // settings.kernels]
            tied.setdefault((term.name, index % settings.kernels), []).append((network, index, term.size))
    train(lessons, FINAL_STEPS, SHAPE_RATES["signed"], list(tied.values()))
    kernels = {name: shared.kernels.copy() for name, shared in shapes.items()}
    for (name, component), ((network, index, size), *_) in tied.items():
        learned = network.kernels()[index, :size, 0].detach().cpu().numpy()
        kernels[name][component] = learned * np.linalg.norm(kernels[name][component])
    return {name: SharedShapes(kernels[name], shared.covariances) for name, shared in shapes.items()}


def _unknown_events(job: Job, data: Sequence[UnitData]) -> list[UnitResult]:
    started = [unknown_events.start_search(job, unit_data) for unit_data in data]
    searches = [search for _, search in started if search is not None]
    starts = [_search_start(search) for search in searches]
    for search, start, trained in zip(searches, starts, _trained(job, starts), strict=True):
        search.finder.baseline = replace(search.finder.baseline, levels=start.levels + trained.level)
        owner = gibbs.gather(
            trained.code, np.argsort(-trained.code, kind="stable")[: (trained.code > 0).sum()], 1, np.inf
        )
        sizes, moments = (np.bincount(owner + 1, trained.code * factor)[1:] for factor in (1, search.times))
        order = np.argsort(moments / sizes)
        events = np.column_stack([sizes, np.full((len(sizes), 3), np.nan)])[order]
        search.record_events(trained.kernels[0], None, (moments / sizes)[order], events)
        search.record.penalty = trained.penalty
    return [record for record, _ in started]


def _search_start(search: unknown_events.Search) -> Start:
    finder = search.finder
    data, levels = finder.data, finder.baseline.levels
    if isinstance(data, Trace):  # the steps between samples show the noise, and a low quantile the baseline
        sign = np.sign(finder.kernel.sum())
        levels = np.full(len(levels), np.quantile(data.values * sign, 0.2) * sign)
        data = data.changed(dispersion=max(np.diff(data.values).var() / 2, data.likelihood.least_dispersion))
    return Start(data, levels, finder.kernel[None] + 1e-9)


class _Batch:
    """Units side by side, and a copy of them for each penalty that is tried."""

    def __init__(self, job: Job, starts: Sequence[Start], penalties: Sequence[float]) -> None:
        self.job, self.starts, self.penalties = job, starts, penalties
        self.device, of_spikes = choose_device(job.settings.device), job.likelihood.of_spikes
        self.data = Data(
            self.stacked(start.data.totals / start.data.dispersion for start in starts),
            self.stacked(start.data.exposure / start.data.dispersion for start in starts),
            self.stacked(start.data.timeline.spread_blocks(start.levels) for start in starts),
            job.likelihood.slot if of_spikes else None,
        )
        self.precisions = None if starts[0].precisions is None else self.stacked(start.precisions for start in starts)

    def network(self, shared: bool = False) -> Network:
        kind = AtEvents if self.job.design.search is None else Everywhere
        penalties = torch.tensor(self.penalties, dtype=torch.float32, device=self.device).repeat_interleave(
            len(self.starts)
        )
        convolution, kernels = (
            kind(self.starts[0].data.timeline, self.device),
            self.stacked(start.kernels for start in self.starts),
        )
        return Network(convolution, kernels, penalties, self.job.settings.amplitudes == "signed", shared)

    def stacked(self, arrays: Iterable[Any]) -> Tensor:
        return torch.as_tensor(np.stack(list(arrays), axis=-1, dtype=np.float32), device=self.device).tile(
            len(self.penalties)
        )

    def parts(self, draw: int) -> Tensor:
        """Each unit has a generator of its own, so that its result does not depend on the others."""
        return self.stacked(
            _part(start.data, np.random.default_rng([self.job.settings.seed, draw])) for start in self.starts
        )


def _part(data: Observations, rng: np.random.Generator) -> np.ndarray:
    """The SEEN share of each segment's total, independent of the rest."""
    if not data.likelihood.of_spikes:
        spread = np.sqrt(SEEN * (1 - SEEN) * data.exposure * data.dispersion)
        return rng.normal(SEEN * data.totals, spread) / data.dispersion
    part, fired = np.zeros(len(data.totals)), np.flatnonzero(data.totals)
    part[fired] = rng.binomial(data.totals[fired].astype(int), SEEN) / data.dispersion
    return part


def _trained(job: Job, starts: Sequence[Start]) -> list[Trained]:
    at_once = max(1, BATCH * (1 if choose_device(job.settings.device).type == "cpu" else 8) // _size(job))
    return [
        trained for first in range(0, len(starts), at_once) for trained in _train(job, starts[first : first + at_once])
    ]


def _train(job: Job, starts: Sequence[Start]) -> list[Trained]:
    """First without the held-out trials at every penalty, side by side; then with all trials at the best."""
    given, units = job.settings.penalty, len(starts)
    usual = KNOWN_PENALTIES if job.design.search is None else UNKNOWN_PENALTIES
    shape_rate = 0.0 if job.shared else SHAPE_RATES[job.settings.amplitudes]
    batch = _Batch(job, starts, usual if given is None else [given])
    held_blocks = job.design.blocks.folds(job.settings.seed) == 0
    tried, held = (
        batch.network(),
        torch.as_tensor(starts[0].data.timeline.spread_blocks(held_blocks)[:, None], device=batch.device),
    )
    train([Lesson(tried, batch.data.masked(~held), batch.parts, batch.precisions)], CHOOSING_STEPS, shape_rate)
    with torch.no_grad():
        splits = (batch.data.split(batch.parts(draw)) for draw in range(SPLITS))
        losses = torch.stack([rest.masked(held).losses(tried(seen)[1]) for seen, rest in splits]).sum(0)
        best = losses.nan_to_num(torch.inf).view(-1, units).argmin(0) * units + torch.arange(units, device=batch.device)

    batch, final = _Batch(job, starts, [0.0]), tried.chosen(best)
    train([Lesson(final, batch.data, batch.parts, batch.precisions)], FINAL_STEPS, shape_rate)
    with torch.no_grad():
        found = final.kernels(), final(batch.data)[0], final.levels, final.penalties
    by_unit = [np.moveaxis(part.detach().cpu().numpy().astype(float), -1, 0) for part in found]
    return [Trained(*parts) for parts in zip(*by_unit[:-1], by_unit[-1].round(6), strict=True)]
