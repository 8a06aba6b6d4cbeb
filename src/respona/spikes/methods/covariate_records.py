"""What covariates and the breathing phase add to a unit's record."""

import numpy as np
from scipy import special

from respona.spikes.design.covariates import PHASE_HARMONICS, amplitude_design
from respona.spikes.design.timeline import Sums
from respona.spikes.fitting import informed
from respona.spikes.fitting.amplitude_fit import AmplitudeFit
from respona.spikes.loops.grid import GRID
from respona.spikes.methods.positive import PositiveFit
from respona.spikes.methods.unit import Unit
from respona.spikes.model import amplitudes
from respona.spikes.model.effects import Effects
from respona.spikes.results.prediction import mean_changes
from respona.spikes.results.records import Effect, PhaseTuning, Steering
from respona.spikes.stats.effects import effect_inflation, misfit_p
from respona.spikes.stats.variance import with_interval

PHASE_BINS = 12


def record_informed(unit: Unit, positive: PositiveFit) -> None:
    job, record, scale = unit.job, unit.record, unit.activity.scale
    design, of_kernel, of_phase = _design(unit, positive)
    if not design.shape[1]:
        return
    harmonic, kernel_of = np.zeros(design.shape[1], np.intp), positive.fit.timeline.kernel_of
    for places in of_phase:
        harmonic[places] = np.arange(1, PHASE_HARMONICS + 1).repeat(2)
    fit, effects = informed.informed(positive.fit, Effects.first(design, harmonic, kernel_of))
    assert effects.information is not None
    covariance = np.linalg.inv(effects.information + np.diag(effects.precisions))
    summary = fit.data.summarise(fit.sweep, fit.kernels, fit.prior.by_event, fit.sharpness)
    sizes, means = np.linalg.norm(fit.kernels, axis=1) * scale, effects.by_kernel(effects.unscaled_means())
    for name, term, index in positive.named():
        its_events, singles = kernel_of == index, record.singles[name]
        singles.informed = (summary[its_events, 0] * sizes[index]).astype(np.float32) + 0 * singles.p_response
        changes = GRID[:, None] * fit.kernels[index, : term.size] * scale
        typical = mean_changes(
            fit.typical()[its_events].mean(axis=0, keepdims=True), changes, job.likelihood.of_spikes
        )[0]
        places = np.r_[of_kernel[index], of_phase[index % positive.components] if of_phase else []].astype(int)
        singles.steering = Steering(
            fit.prior.table[index].astype(np.float32), changes, effects.coefficients[places], means[index], typical
        )
        covariates = [covariate for covariate in job.design.covariates if covariate.event_type == term.name]
        for covariate, place in zip(covariates, of_kernel[index], strict=True):
            effect = _effect(unit, positive, fit, effects, index, place, covariance[place, place])
            rates = np.sort(effect[0][1:] * _rate_slope(unit, name)), effect[0][0] * _rate_slope(unit, name)
            record.effects.append(
                Effect(
                    name,
                    covariate.name,
                    effect[0] / covariate.scale,
                    effect[1],
                    np.r_[rates[1], rates[0]] / covariate.scale,
                    effect[2],
                )
            )
    if of_phase:
        record.phase = _phase_tuning(unit, positive, effects, covariance)


def _design(unit: Unit, positive: PositiveFit) -> tuple[np.ndarray, list[np.ndarray], list[np.ndarray]]:
    """(events, coefficients); the columns of each kernel's covariates; and those of each component's phase."""
    job, count, kernel_of = unit.job, positive.components, positive.fit.timeline.kernel_of
    events, columns, of_kernel = positive.layout.events.repeat(count), list[np.ndarray](), []
    harmonics = np.zeros((len(events), 2 * PHASE_HARMONICS * (job.design.inputs.cycles is not None)))
    for index in range(len(positive.order)):
        its_events, term = kernel_of == index, positive.layout.kernels[index // count]
        values, harmonics[its_events] = amplitude_design(
            job.design.covariates, job.settings, job.design.inputs, term.name, events[its_events]
        )
        of_kernel.append(len(columns) + np.arange(values.shape[1]))
        for column in values.T:
            columns.append(np.zeros(len(events)))
            columns[-1][its_events] = column
    of_phase = []
    for component in range(count if harmonics.size else 0):
        of_phase.append(len(columns) + np.arange(harmonics.shape[1]))
        columns += list(harmonics.T * (kernel_of % count == component))
    return np.column_stack([np.empty((len(events), 0)), *columns]), of_kernel, of_phase


def _effect(
    unit: Unit, positive: PositiveFit, fit: AmplitudeFit, effects: Effects, index: int, place: int, variance: float
) -> tuple[np.ndarray, float, float]:
    """For one standard deviation of its column: the effect with its interval, its p value, and that of its misfit."""
    assert effects.information is not None
    of_kernel, value, count = fit.timeline.kernel_of == index, effects.coefficients[place], positive.components
    gradients = (informed.surprises(fit) / amplitudes.variances(fit.prior.by_event))[of_kernel]
    column = effects.design[of_kernel, place]
    inflation = effect_inflation(column, gradients * effects.means()[of_kernel], effects.information[place, place])
    # The test is of the likelihood alone, and the interval has the prior too.
    information = max(1 / variance - effects.precisions[place], 1e-12)
    p = float(inflation.p_values(np.array([(value / variance) ** 2 / information]))[0])
    widened = variance * (1 + (max(inflation.for_intervals[0], 1) - 1) * information * variance)
    size, siblings = positive.layout.kernels[index // count].size, fit.kernels[index // count * count :][:count]
    residuals, weights = Sums(fit.timeline, fit.sweep.residuals()).by_cell, fit.sweep.weights.by_cell
    misfit = misfit_p(column, residuals[of_kernel, :size], weights[of_kernel, :size], siblings[:, :size])
    return with_interval(np.array(value), np.sqrt(widened)), p, misfit


def _rate_slope(unit: Unit, name: str) -> float:
    """The change in Hz for one of log amplitude, at the lag where the response is largest in Hz."""
    likelihood, change = unit.job.likelihood, np.nan_to_num(unit.record.responses[name].change[:, 0])
    level = likelihood.linear(unit.record.baseline)
    peak = change[np.abs(likelihood.mean(level + change) - unit.record.baseline).argmax()]
    return float((likelihood.mean(level + 1.001 * peak) - likelihood.mean(level + peak)) / 0.001)


def _phase_tuning(unit: Unit, positive: PositiveFit, effects: Effects, covariance: np.ndarray) -> PhaseTuning:
    blind, first, phases = positive.fit, np.flatnonzero(effects.harmonic == 1), unit.job.design.inputs.event_phases
    assert phases is not None
    tuning, norms = effects.coefficients[first], np.linalg.norm(blind.kernels, axis=1)
    p = special.chdtrc(len(first), tuning @ np.linalg.solve(covariance[np.ix_(first, first)], tuning))
    cosine, sine = np.linalg.norm(norms.reshape(-1, positive.components), axis=0) @ tuning.reshape(-1, 2)
    sizes = np.concatenate([unit.record.singles[name].amplitudes[:, 0] for name, _, _ in positive.named()])
    events = np.concatenate([unit.job.seen[term.name] for _, term, _ in positive.named()])
    return PhaseTuning(np.arctan2(sine, cosine) % (2 * np.pi), float(p), _histogram(phases[events], sizes))


def _histogram(phases: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The mean amplitude in each part of the cycle, over that of all events; one where no event came."""
    known = np.isfinite(phases + sizes)
    parts = (phases[known] / (2 * np.pi) * PHASE_BINS).astype(int) % PHASE_BINS
    counts, sums = (np.bincount(parts, weights, PHASE_BINS) for weights in (None, sizes[known]))
    return np.where(counts > 0, sums / np.maximum(counts, 1) * counts.sum() / max(sums.sum(), 1e-300), 1)
