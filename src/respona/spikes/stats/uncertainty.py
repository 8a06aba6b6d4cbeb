"""Standard errors of a unit's kernels and effects, with its amplitudes and background integrated out."""

from dataclasses import dataclass

import numpy as np

from respona.spikes.fitting.inference import UnitFit
from respona.spikes.model.background import Information

Z_95 = 1.959964
SURE_Z = 5.0  # a kernel this many standard errors in size keeps half of the doubt of it


@dataclass(frozen=True)
class Errors:
    kernels: np.ndarray  # (kernels, lags) standard deviations
    terms: np.ndarray
    effects: np.ndarray  # (coefficients, coefficients) covariance


def errors(fit: UnitFit) -> Errors:
    timeline, terms, sweep, coupling = fit.timeline, fit.background.terms, fit.sweep, fit.coupling()
    plain = Information.of(terms, sweep.weights, sweep.slope, sweep.shared)
    own = fit.kernels[timeline.kernel_of]
    with_terms = [
        (timeline.sum_cells(column) * own).sum(axis=1) for column in terms.columns.T * sweep.weights.by_segment
    ]
    # An effect acts on the amplitudes alone, by pulling on their prior.
    slopes = np.empty((len(own), 0)) if fit.effects is None else fit.effects.slopes()
    pulls, first_effect = slopes / coupling.variances[:, None], len(plain.own)
    lost, lost_shared = coupling.lost(sweep.slope, np.column_stack([*with_terms, -pulls]))
    information = np.pad(plain.own, (0, slopes.shape[1])) - lost
    information[first_effect:, first_effect:] += pulls.T @ slopes
    shared = np.pad(plain.shared, ((0, 0), (0, slopes.shape[1]))) - lost_shared
    information -= fit.background.baseline.eliminate(np.zeros(timeline.blocks), coupling.block_weights(), shared)[1]

    # Rounding, and events that straddle two blocks, can leave a direction a hair below zero.
    strengths, directions = np.linalg.eigh(information)
    precision = fit.kernel_priors.added_to((directions * strengths.clip(min=0)) @ directions.T)
    others = np.arange(fit.kernels.size, len(precision))
    precision[others, others] += np.r_[terms.precisions, [] if fit.effects is None else fit.effects.precisions]
    covariance = np.linalg.inv(precision)
    of_terms = np.sqrt(np.diag(covariance)[fit.kernels.size : first_effect])
    return Errors(shape_errors(fit.kernels, covariance), of_terms, covariance[first_effect:, first_effect:])


def shape_errors(kernels: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    """A kernel is reported at unit norm, so doubt of its size drops out; but not where that size may be zero."""
    lags, deviations = kernels.shape[1], []
    for index, kernel in enumerate(kernels):
        own = covariance[index * lags : (index + 1) * lags, index * lags : (index + 1) * lags]
        shape, size = kernel / np.linalg.norm(kernel), kernel @ kernel
        projection = np.eye(lags) - np.outer(shape, shape) * size / (size + SURE_Z**2 * shape @ own @ shape)
        deviations.append(np.sqrt(((projection @ own) * projection).sum(axis=1).clip(min=0)))
    return np.array(deviations)


def with_interval(values: np.ndarray, deviations: np.ndarray) -> np.ndarray:
    """Value, low and high, along a new last axis."""
    return values[..., None] + deviations[..., None] * (0, -Z_95, Z_95)
