"""The default method, for a batch of units: the mean rate, then the single events, then the goodness of fit."""

from collections.abc import Sequence

import numpy as np

from respona.spikes.fitting.amplitude_fit import AmplitudeFit
from respona.spikes.loops.grid import POINTS
from respona.spikes.methods import positive, shared, signed
from respona.spikes.methods.covariate_records import record_informed
from respona.spikes.methods.job import Job
from respona.spikes.methods.mean_records import record_means
from respona.spikes.methods.positive import PositiveFit
from respona.spikes.methods.unit import Unit, UnitData, fit_means
from respona.spikes.model.observations import Spikes
from respona.spikes.results.records import Goodness, UnitResult
from respona.spikes.stats import rescaling
from respona.spikes.stats.variance import with_interval


def fit_units(job: Job, data: Sequence[UnitData]) -> list[UnitResult]:
    records, units = recorded_means(job, data)
    while units:  # each is let go as soon as it is done
        unit = units.pop()
        if job.settings.amplitudes == "signed" and job.with_amplitudes:
            shapes = job.shared or signed.learned_shapes([unit])
            signed.record_signed(unit, shapes, *signed.signed_fit(unit, shapes))
            record_goodness(unit, None)
        else:
            record_single_events(unit, positive_fit(unit))
    return records


def recorded_means(job: Job, data: Sequence[UnitData]) -> tuple[list[UnitResult], list[Unit]]:
    records, units, batch = fit_means(job, data)
    if batch is not None:
        record_means(batch, units)
    return records, units


def positive_fit(unit: Unit) -> PositiveFit | None:
    """None leaves the unit's amplitudes fixed."""
    if not (kernels := positive.resolved_kernels(unit)):
        return None
    layout, settings = unit.job.layout(kernels), unit.job.settings
    if settings.shared:
        return shared.unit_fit(unit, layout, unit.job.shared)
    return positive.own_fit(unit, layout, settings.kernels)


def record_single_events(unit: Unit, fit: PositiveFit | None) -> None:
    if fit is not None:
        positive.record_positive(unit, fit)
        record_informed(unit, fit)
    record_goodness(unit, None if fit is None else fit.fit)


def record_goodness(unit: Unit, fit: AmplitudeFit | None) -> None:
    """Without positive amplitudes, it is that of the mean rate."""
    if not unit.job.likelihood.of_spikes:
        return
    if fit is None:
        data, model = (
            unit.observations(unit.job.layout([])),
            (unit.mean.baseline, np.zeros((1, 1)), np.empty((0, POINTS))),
        )
    else:
        data, model = fit.data, (fit.baseline, fit.kernels, fit.typical())
    assert isinstance(data, Spikes)
    unit.record.goodness = Goodness(
        *rescaling.ks_test(rescaling.rescaled_intervals(data, *model, unit.job.settings.seed))
    )
    if unit.history is not None:
        unit.record.history = with_interval(unit.history.coefficients, np.sqrt(np.diag(unit.history.covariance)))[:-1]
