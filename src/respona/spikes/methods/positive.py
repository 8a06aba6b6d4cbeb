"""Positive amplitudes: which events get them, their fit, and their records."""

from dataclasses import dataclass, replace

import numpy as np

from respona.spikes.design.single_events import Layout
from respona.spikes.design.terms import Kernel
from respona.spikes.design.timeline import Sums
from respona.spikes.fitting import components, sharing
from respona.spikes.fitting.amplitude_fit import TOLERANCES, AmplitudeFit, smooth_prior
from respona.spikes.fitting.history import History
from respona.spikes.loops.grid import GRID
from respona.spikes.methods.mean_records import features_of
from respona.spikes.methods.unit import Unit
from respona.spikes.model import amplitudes
from respona.spikes.model.coupling import Coupling
from respona.spikes.model.observations import Spikes
from respona.spikes.model.warp import Warp
from respona.spikes.results.prediction import mean_changes
from respona.spikes.results.records import Response, SingleEvents
from respona.spikes.stats import differences, intervals
from respona.spikes.stats.variance import with_interval

USUAL_VARIANCE = 0.4  # of amplitudes whose mean is one
STRONG = 1.1  # in log rate: a response that triples the rate
# A type is dense if its typical event is followed by so many more within the window. It then gets amplitudes only in
# units whose spikes would reveal this share of their variance.
DENSE, RESOLVED = 4, 0.05
# Events overlap if an open window has so many open on average, itself included. They do so evenly if the variance of
# that number is under this share of what events at random give.
OVERLAPPING, EVEN = 1.5, 0.4
HISTORY_TURNS = 5  # at most; they end when no bin of the history moves by a standard error
# Events plainly differ in another way than in size if they vary along it by this ratio more than at other times.
OTHER_WAY_RATIO, OTHER_WAY_P, OTHER_WAY_EVENTS = 1.5, 0.001, 300


@dataclass
class PositiveFit:
    layout: Layout
    fit: AmplitudeFit
    order: np.ndarray  # of the fit's kernels, as they are named

    @property
    def components(self) -> int:
        return len(self.order) // len(self.layout.kernels)

    def named(self) -> list[tuple[str, Kernel, int]]:
        """Each kernel's name, its type's term, and its index in the fit."""
        count = self.components
        terms = [self.layout.kernels[index // count] for index in self.order]
        names = [term.name if count == 1 else f"{term.name}/{place % count + 1}" for place, term in enumerate(terms)]
        return list(zip(names, terms, self.order.tolist(), strict=True))


def resolved_kernels(unit: Unit) -> list[Kernel]:
    """The types whose single events are worth estimating."""
    settings, kernels = unit.job.settings, unit.job.with_amplitudes
    wanted = settings.changed("amplitudes", "kernels", "shared", "covariates", "since_last", "factors", "method")
    return kernels if wanted else [kernel for kernel in kernels if _is_resolved(unit, kernel)]


def _is_resolved(unit: Unit, kernel: Kernel) -> bool:
    layout = unit.job.layout([kernel])
    if np.median(layout.timeline.reach) - 1 < DENSE:
        return True
    # If each event were seen alone, which is quick to tell.
    weights = np.diag(unit.mean.sums.information)[unit.mean.matrix[kernel]] / unit.mean.dispersion / len(layout.events)
    if USUAL_VARIANCE * weights @ unit.kernel(kernel) ** 2 < RESOLVED:
        return False
    return resolution(unit, layout) >= RESOLVED


def resolution(unit: Unit, layout: Layout) -> float:
    """The share of the variance of one type's amplitudes that the spikes would reveal."""
    data = unit.observations(layout).changed(dispersion=unit.mean.dispersion)
    weights = Sums(layout.timeline, data.moments(data.drive(unit.mean.baseline.levels))[1])
    coupling = Coupling(unit.kernel(layout.kernels[0])[None], weights, np.full(len(layout.events), USUAL_VARIANCE))
    return float(1 - coupling.covariance[:, 0].mean() / USUAL_VARIANCE)


def start(unit: Unit, layout: Layout, taken: list[np.ndarray] | None = None) -> AmplitudeFit:
    """From the mean model. `taken` is the part of each mean kernel that the amplitudes will make; by default all."""
    mean, terms = unit.mean, unit.job.design.terms
    taken = [unit.kernel(term) for term in layout.kernels] if taken is None else taken
    kernels = layout.padded(taken)
    if unit.job.likelihood.of_spikes:  # amplitudes that vary raise the mean rate more than their mean does
        kernels = kernels / np.maximum(1 + kernels * USUAL_VARIANCE / 4, 0.8)
    indices = [[term.key for term in terms].index(kernel.key) for kernel in layout.kernels]
    prior = smooth_prior(
        [mean.priors.shapes[at] for at in indices], [mean.priors.covariances[at] for at in indices], layout.lags
    )
    data = unit.observations(layout, taken)
    # The mean model's dispersion has the amplitudes' variance in it, and that of close spikes hardly does.
    dispersion = min(mean.dispersion, unit.close_dispersion) if data.likelihood.of_spikes else mean.dispersion
    data = data.changed(dispersion=1.0 if unit.history is not None else max(dispersion, data.least_dispersion))
    return AmplitudeFit(data, mean.baseline, kernels + 1e-9, prior, unit.job.design.blocks.piece_seconds)


def own_fit(unit: Unit, layout: Layout, count: int) -> PositiveFit | None:
    """With so many components, if it settles."""
    # The mean rate leaves these kernels open. From a broad start, each event would be given the next one's response.
    even = [kernel for kernel in layout.kernels if _overlaps_evenly(unit, kernel)]
    starting = replace(unit, mean=unit.mean.under_first_priors(even, unit.job.first_priors)) if even else unit
    fit = start(starting, layout)
    fit.keeps_mean_rate = not even
    # Beside the mean rate, amplitudes that vary look like spikes that excite each other.
    if history := unit.history and unit.history.only_suppressing():
        _put_beside(fit, history)
    is_strong = unit.job.likelihood.of_spikes and fit.kernels.max() > STRONG
    if not (fit.converge_from_below() if is_strong else fit.converge()):
        return None
    if history is not None:
        if not _settle_in_turns(fit, history):
            return None
        unit.history = history
    divided = fit if count == 1 else components.divided(fit, count)
    return None if divided is None else PositiveFit(layout, divided, components.by_peak(divided.kernels, count))


def _overlaps_evenly(unit: Unit, kernel: Kernel) -> bool:
    """Whether its events overlap, and so evenly that their sum could pass for baseline, as in rapid presentation."""
    place = unit.mean.matrix[kernel]
    plain = unit.mean.sums.information[place, place] / unit.mean.dispersion
    beside_baseline = unit.mean.local.likelihood.information[place, place]
    # Sums over time of the number of open windows, of its square, and of its squared deviation.
    count, square, deviation = np.trace(plain), plain.sum(), beside_baseline.sum()
    return bool(square > OVERLAPPING * count and deviation < EVEN * count)


def _settle_in_turns(fit: AmplitudeFit, history: History) -> bool:
    for _ in range(HISTORY_TURNS):
        assert isinstance(fit.data, Spikes)
        before = history.coefficients
        history.fit(_without_history(fit.data).times(fit.timeline.clock, fit.data.mean(fit.drive())))
        _put_beside(fit, history)
        if not fit.converge(TOLERANCES[-1:]):
            return False
        if (np.abs(history.coefficients - before) < np.sqrt(np.diag(history.covariance)))[:-1].all():
            break
    return True


def _put_beside(fit: AmplitudeFit, history: History) -> None:
    """In place of the history that the fit had."""
    data = fit.data
    assert isinstance(data, Spikes)
    spikes = Spikes(fit.timeline, data.likelihood, data.times, history.applied_to(_without_history(data)))
    fit.data = spikes.changed(dispersion=data.dispersion)


def _without_history(spikes: Spikes) -> Warp:
    return Warp(spikes.warp.maps[:-1])


def record_positive(unit: Unit, positive: PositiveFit) -> None:
    """Each kernel's norm moves into its amplitudes."""
    fit, job, record, lags = positive.fit, unit.job, unit.record, positive.layout.lags
    kernel_of, norms = fit.timeline.kernel_of, np.linalg.norm(fit.kernels, axis=1) * unit.activity.scale
    summary = fit.data.summarise(fit.sweep, fit.kernels, fit.prior.by_event, fit.sharpness)
    gains = fit.belief.means[:, None] * fit.kernels[kernel_of]
    if job.likelihood.of_spikes:
        boosts = np.exp((GRID[:, None] * fit.kernels[:, None]).clip(-15, 30)).astype(np.float32)
        gains = np.log(amplitudes.each_by_its_kernel(fit.belief.probabilities, boosts, kernel_of))
    added, covariance = fit.data.added(fit.sweep.weights, gains), None if job.shared else fit.covariance()
    distinct = components.distinct(fit, positive.components) if positive.components > 1 else np.ones(len(norms), bool)
    absent, seen = sharing.is_absent(fit.kernels), observed_events(fit.sweep.weights)
    responses = {}
    for name, term, index in positive.named():
        mean, of_kernel, values = record.responses[term.name], kernel_of == index, fit.kernels[index, : term.size]
        if covariance is None:
            shared = job.shared[term.name]
            shape = intervals.shape_of(
                shared.kernels[index % positive.components], shared.covariances[index % positive.components]
            )
            errors = (shape[:, 2] - shape[:, 0]) / 1.96 * np.linalg.norm(values)
        else:
            place = slice(index * lags, index * lags + term.size)
            values = values * np.isfinite(mean.change[:, 0])
            shape, errors = intervals.shape_of(values, covariance[place, place]), np.sqrt(np.diag(covariance)[place])
        response = replace(mean, shape=shape, amplitudes="positive", distinct=mean.distinct and bool(distinct[index]))
        if positive.components > 1:
            priors, ends = fit.typical()[of_kernel][:1], with_interval(values, errors).ravel()
            change = mean_changes(priors, GRID[:, None] * ends, job.likelihood.of_spikes).reshape(-1, 3)
            response.change = np.where(np.isnan(mean.change), np.nan, change * unit.activity.scale)
            response.features = features_of(unit, term, response.change)
            response.p_value = 1.0 if absent[index] else mean.p_value
        elif unit.advises:
            response.differs_otherwise = mean.p_value < OTHER_WAY_P and _differs_otherwise(unit, term, values)
        responses[name], blank = response, np.where(seen[of_kernel], 1, np.nan).astype(np.float32)
        record.singles[name] = SingleEvents(
            term.name,
            (intervals.holding(summary[of_kernel, 0], summary[of_kernel, 1:3]) * norms[index]).astype(np.float32)
            * blank[:, None],
            (summary[of_kernel, 3].clip(0, 1) * ~absent[index]).astype(np.float32) * blank,
            added[of_kernel].astype(np.float32) * blank,
        )
        if job.settings.factors:
            posterior = fit.prior.by_event[of_kernel] * fit.sweep.cavity[of_kernel]
            variances = amplitudes.variances(posterior / posterior.sum(axis=1, keepdims=True))
            record.singles[name].variances = (variances * norms[index] ** 2).astype(np.float32)
    insert_responses(unit, responses, keep_means=bool(job.shared))


def observed_events(weights: Sums) -> np.ndarray:
    """Whether the unit was observed in any of each event's window."""
    return weights.at_cuts[:, -1] > weights.at_cuts[:, 0]


def insert_responses(unit: Unit, responses: dict[str, Response], keep_means: bool) -> None:
    """Each after its type's own mean response, or in its place."""
    merged: dict[str, Response] = {}
    for name, mean in unit.record.responses.items():
        of_type = {other: response for other, response in responses.items() if response.term == mean.term}
        merged |= (
            of_type
            if of_type and not keep_means
            else {name: replace(mean, amplitudes="") if of_type else mean} | of_type
        )
    unit.record.responses = merged


def _differs_otherwise(unit: Unit, term: Kernel, kernel: np.ndarray) -> bool:
    windows = unit.job.windows(term, OTHER_WAY_EVENTS)
    excess = differences.in_any_way(*unit.residuals_in(windows), apart_from=windows.coarse(kernel))
    return excess.ratio > OTHER_WAY_RATIO and excess.p_value < OTHER_WAY_P
