"""Signed amplitudes: the shapes of one unit or of many, each unit's fit, and its records."""

import copy
from collections.abc import Sequence

import numpy as np

from respona.spikes.design.single_events import Layout
from respona.spikes.design.timeline import Sums
from respona.spikes.fitting import signed
from respona.spikes.fitting.signed import Scatter, SignedFit
from respona.spikes.methods.job import SharedShapes
from respona.spikes.methods.mean_records import features_of
from respona.spikes.methods.positive import insert_responses, observed_events
from respona.spikes.methods.unit import Unit
from respona.spikes.results.records import Response, SingleEvents
from respona.spikes.stats import differences, intervals
from respona.spikes.stats.variance import Z_95, with_interval

CLEANINGS = 2  # of the shapes, from what overlapping events add to each other's residuals
TESTED_EVENTS = 2000
# A way keeps the share p0 / (p0 + p) of its size, so that none is invented where events do not differ.
DOUBTED_P = 0.01
Shapes = dict[str, SharedShapes]


def start(unit: Unit, shapes: Shapes | None = None) -> SignedFit:
    """Without shapes, no event differs from the mean response."""
    layout, ways = unit.job.layout(unit.job.with_amplitudes), unit.job.settings.kernels
    data = unit.observations(layout)
    data = data.changed(
        timeline=layout.timeline.with_components(ways),
        dispersion=1.0 if data.likelihood.of_spikes else unit.mean.dispersion,
    )
    stacked = (
        np.full((len(layout.kernels) * ways, layout.lags), 1e-9) if shapes is None else stacked_shapes(layout, shapes)
    )
    return SignedFit(data, unit.mean.baseline.levels, stacked)


def stacked_shapes(layout: Layout, shapes: Shapes) -> np.ndarray:
    return layout.padded([row for term in layout.kernels for row in shapes[term.name].kernels])


def learned_shapes(units: Sequence[Unit]) -> Shapes:
    """Those that serve these units best."""
    shapes: Shapes | None = None
    overlap = any(unit.job.layout(unit.job.with_amplitudes).timeline.reach.mean() > 1.2 for unit in units)
    for _ in range(1 + CLEANINGS * overlap):
        scatters: dict[str, list[Scatter]] = {}
        for unit in units:
            fit, layout = start(unit, shapes), unit.job.layout(unit.job.with_amplitudes)
            if shapes is not None:
                fit.converge(learn_sizes=True)
            residuals, weights = fit.own_residuals(unit.job.settings.kernels)
            for index, term in enumerate(layout.kernels):
                cells = np.ix_(layout.timeline.kernel_of == index, np.arange(term.size))
                scatters.setdefault(term.name, []).append(Scatter.of(residuals[cells], weights[cells]))
        families = {term.name: term.shapes() for unit in units for term in unit.job.with_amplitudes}
        shapes = {
            name: SharedShapes(
                *signed.shapes_of(Scatter.pooled(of_units), units[0].job.settings.kernels, families[name])
            )
            for name, of_units in scatters.items()
        }
    assert shapes is not None
    return shapes


def signed_fit(unit: Unit, shapes: Shapes) -> tuple[SignedFit, SignedFit, np.ndarray]:
    """The fit whose ways are shrunk as far as they are in doubt, the one whose ways are not, and each way's p value.

    That is against events differing along it no more than the unit's firing does at other times.
    """
    job, free, excesses = unit.job, start(unit, shapes), []
    for term in job.with_amplitudes:
        windows = job.windows(term, TESTED_EVENTS)
        cells = unit.residuals_in(windows)
        for way, shape in enumerate(shapes[term.name].kernels):
            excesses.append(
                differences.along(windows.coarse(shape), *cells) if job.shared else differences.in_any_way(*cells, way)
            )
    free.converge(learn_sizes=True)
    free.data = free.data.with_learned_dispersion(free.drive(), job.design.blocks.piece_seconds)
    free.converge(learn_sizes=True)
    p, fit = np.array([excess.p_value for excess in excesses]), copy.copy(free)
    kept = np.maximum(DOUBTED_P / (DOUBTED_P + p) * (1 + DOUBTED_P), 1e-3)
    fit.shapes, fit.means = free.shapes * kept[:, None], free.means * kept[fit.timeline.kernel_of]
    fit.converge(learn_sizes=False)
    return fit, free, p


def record_signed(unit: Unit, shapes: Shapes, fit: SignedFit, free: SignedFit, p: np.ndarray) -> None:
    """Intervals are the `free` fit's, since a way that is in doubt may be real all the same."""
    job, record, ways, responses = unit.job, unit.record, unit.job.settings.kernels, {}
    layout, weights = job.layout(job.with_amplitudes), fit.moments()[1]
    added, seen = _added(unit, layout, fit, weights), observed_events(weights)
    for index, values in enumerate(fit.shapes):
        term, of_kernel, way = layout.kernels[index // ways], fit.timeline.kernel_of == index, index % ways
        name, learned, mean = f"{term.name}/{way + 1}", shapes[term.name], record.responses[term.name]
        size = np.linalg.norm(values) * unit.activity.scale
        shape = intervals.shape_of(learned.kernels[way], learned.covariances[way])
        # A standard deviation is known as well as the events' number, and how well each is seen, allow.
        known = max(((1 - free.variances[of_kernel]) ** 2).sum(), 1.0)
        errors = np.hypot((shape[:, 2] - shape[:, 0]) / Z_95, shape[:, 0] / np.sqrt(2 * known))
        change = np.where(np.isnan(mean.change), np.nan, with_interval(shape[:, 0], errors) * size)
        responses[name] = Response(
            term.key, shape, change, p[index], features=features_of(unit, term, change), amplitudes="signed"
        )
        blank = np.where(seen[of_kernel], 1, np.nan).astype(np.float32)
        widened = np.sqrt(free.variances[of_kernel] * (1 + 2 / np.sqrt(known)) + free.means[of_kernel] ** 2 / known)
        ends = (
            with_interval(free.means[of_kernel], widened)[:, 1:]
            * np.linalg.norm(free.shapes[index])
            * unit.activity.scale
        )
        amplitudes = intervals.holding(fit.means[of_kernel] * size, ends).astype(np.float32)
        record.singles[name] = SingleEvents(
            term.name, amplitudes * blank[:, None], np.nan * blank, added[of_kernel].astype(np.float32) * blank
        )
        if job.settings.factors:
            record.singles[name].variances = (fit.variances[of_kernel] * size**2).astype(np.float32)
    insert_responses(unit, responses, keep_means=True)


def _added(unit: Unit, layout: Layout, fit: SignedFit, weights: Sums) -> np.ndarray:
    """The spikes of each event's whole response, for each of its ways alike."""
    ways = unit.job.settings.kernels
    log_gains = fit.log_gains().reshape(len(layout.events), ways, -1).sum(axis=1)
    whole = log_gains + layout.padded([unit.kernel(term) for term in layout.kernels])[layout.timeline.kernel_of]
    return fit.data.added(weights, whole.repeat(ways, axis=0))
