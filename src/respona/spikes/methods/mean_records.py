"""What the mean-rate model adds to each unit's record."""

import numpy as np

from respona.spikes.design.terms import Kernel, Tail, Term, TrialTime
from respona.spikes.design.terms.lagged import Lagged
from respona.spikes.fitting.batch import Batch, Point, Sums
from respona.spikes.methods.unit import Unit
from respona.spikes.results.records import Contrast, Contribution, Response
from respona.spikes.results.tables import contrast_name
from respona.spikes.stats import intervals
from respona.spikes.stats.contrasts import contrast
from respona.spikes.stats.features import Features, features
from respona.spikes.stats.held_out import held_out
from respona.spikes.stats.significance import Evidence
from respona.spikes.stats.variance import with_interval

# A tail's bin counts if it clears zero by so many standard errors, and is this share of the largest change.
TAIL_Z, TAIL_SHARE = 3.5, 0.2


def record_means(batch: Batch, units: list[Unit]) -> None:
    job, fits = units[0].job, {lane: unit.mean for lane, unit in enumerate(units)}
    scores = held_out(batch, fits, job.groups, job.design.blocks.folds(job.settings.seed))
    of_events = batch.matrix.mask(term for term in job.design.terms if term.follows_events)
    quiet = batch.sums(
        {lane: Point(fit.coefficients * ~of_events, fit.baseline.levels) for lane, fit in fits.items()}, order=0
    )
    predicting = batch.matrix.mask(job.design.predicting)
    flat = batch.sums(
        {
            lane: Point(fit.coefficients * predicting, 0 * fit.baseline.levels + fit.baseline.mean)
            for lane, fit in fits.items()
        },
        order=0,
    )
    for lane, unit in enumerate(units):
        record, activity, evidence = unit.record, unit.activity, Evidence(unit.mean, job.design)
        _record_rate(unit, quiet[lane].residuals.sum(), flat[lane])
        for term in job.design.predicting:
            if isinstance(term, Lagged):
                record.responses[term.name] = _response(unit, evidence, term)
            elif term.table:
                record.curves[term.key] = activity.centre + activity.scale * _curve(unit, evidence, term)
        for name, terms in job.groups.items():
            tested = [term for term in terms if term.table]
            alone = len(tested) == 1 and isinstance(tested[0], Lagged)
            p = record.responses[tested[0].name].p_value if alone else evidence.p_value(tested)
            record.contributions[name] = Contribution(scores[lane].contributions[name] if lane in scores else np.nan, p)
        record.p_value = p if len(job.groups) == 1 else evidence.overall_p_value()
        if lane in scores:
            record.gain, record.psth_explained = scores[lane].gain, scores[lane].psth_explained
        for names in job.settings.compared:
            if all(name in job.design.kernels for name in names):
                difference, p = contrast(evidence, *(job.design.kernels[name] for name in names))
                seen = np.isfinite(record.responses[names[0]].change + record.responses[names[1]].change)
                record.contrasts[contrast_name(*names)] = Contrast(
                    np.where(seen, difference * activity.scale, np.nan), p
                )


def _record_rate(unit: Unit, quiet_residual: float, flat: Sums) -> None:
    """All that a prediction needs, from the model's residual without its events, and its sums without its drift."""
    fit, record, activity, likelihood = unit.mean, unit.record, unit.activity, unit.job.likelihood
    matrix, seconds = fit.matrix, fit.matrix.blocks.seconds * fit.present
    quiet = (fit.count - quiet_residual) / seconds.sum() if likelihood.of_spikes else -quiet_residual / fit.count
    record.baseline, levels = activity.centre + activity.scale * quiet, fit.baseline.levels
    excess = flat.residuals.sum() / flat.weights.sum()  # the level is that which predicts all the observed spikes
    level = fit.baseline.mean + (np.log1p(max(excess, -0.999)) if likelihood.of_spikes else excess)
    for term in unit.job.design.predicting:
        values = fit.coefficients[matrix[term]]
        if isinstance(term, TrialTime):  # a prediction may know no trials, and must then have the mean rate
            mean = _typical(unit, values, fit.present @ matrix.block_sums[:, matrix[term]])
            values, levels, level = values - mean, levels + mean, level + mean
        record.coefficients[term.key] = values * activity.scale
    record.level = activity.centre + activity.scale * level
    record.block_levels = activity.centre + activity.scale * levels


def _typical(unit: Unit, values: np.ndarray, weights: np.ndarray) -> float:
    """The linear predictor whose rate is the mean of these values' rates."""
    if not unit.job.likelihood.of_spikes:
        return float(np.average(values, weights=weights))
    return float(np.log(np.average(np.exp(values), weights=weights)))


def _response(unit: Unit, evidence: Evidence, term: Lagged) -> Response:
    values, covariance = unit.mean.coefficients[unit.mean.matrix[term]], intervals.term_covariance(evidence, term)
    seen, confounded = intervals.observed(evidence, term, term.bin), unit.job.design.confounds
    change = with_interval(values, np.sqrt(np.diag(covariance))) * term.unit * unit.activity.scale
    change[~seen] = np.nan
    response = Response(
        term.key, intervals.shape_of(values * seen, covariance), change, evidence.p_value([term]),
        distinct=not any(term.name in confound.terms for confound in confounded),
        features=features_of(unit, term, change),
    )  # fmt: skip
    if type(term) is Kernel:
        response.amplitudes, response.reach = "fixed", _reach(unit, evidence, term)
    return response


def features_of(unit: Unit, term: Lagged, change: np.ndarray) -> Features:
    likelihood, baseline = unit.job.likelihood, unit.record.baseline
    return features(
        term.lags, change, term.bin, lambda linear: likelihood.mean(likelihood.linear(baseline) + linear) - baseline
    )


def _reach(unit: Unit, evidence: Evidence, kernel: Kernel) -> float:
    """The lag at which the last clear bin of its tail ends."""
    for tail in (term for term in unit.job.design.terms if isinstance(term, Tail) and term.name in ("", kernel.name)):
        sizes = np.abs(unit.mean.coefficients[unit.mean.matrix[tail]])
        sizes = sizes * (sizes > TAIL_SHARE * max(sizes.max(), np.abs(unit.kernel(kernel)).max(), 0.25))
        if (
            sizes.any()
            and (clear := sizes > TAIL_Z * np.sqrt(np.diag(intervals.term_covariance(evidence, tail)))).any()
        ):
            return float(tail.edges(kernel)[np.flatnonzero(clear)[-1] + 1])
    return np.nan


def _curve(unit: Unit, evidence: Evidence, term: Term) -> np.ndarray:
    """(knots, 3) rates, at the level at which their mean over the time spent at each is the unit's mean rate."""
    fit, likelihood = unit.mean, unit.job.likelihood
    values, seconds = fit.coefficients[fit.matrix[term]], fit.present @ fit.matrix.block_sums[:, fit.matrix[term]]
    if not seconds.any():
        return np.full((term.size, 3), np.nan)
    mean = fit.count / (fit.matrix.blocks.seconds @ fit.present) if likelihood.of_spikes else 0.0
    level = likelihood.linear(mean) - _typical(unit, values, seconds)
    shares = seconds * (np.exp(values - values.max()) if likelihood.of_spikes else 1)
    covariance = intervals.term_covariance(evidence, term, np.eye(term.size) - shares / shares.sum())
    rates = likelihood.mean(with_interval(level + values, np.sqrt(np.diag(covariance) + fit.dispersion / fit.count)))
    return np.where(intervals.observed(evidence, term, unit.job.settings.bin)[:, None], rates, np.nan)
