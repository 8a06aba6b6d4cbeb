"""Whether a covariate's effect on the amplitudes is real, and whether a change of size describes it."""

import numpy as np

from respona.spikes.design.terms.base import runs_of
from respona.spikes.stats import variance
from respona.spikes.stats.significance import joined
from respona.spikes.stats.variance import Inflation


def effect_inflation(column: np.ndarray, gradients: np.ndarray, information: float) -> Inflation:
    """Of an effect's variance, from each event's covariate, in time order, and its gradient by the mean amplitude."""
    parts, squares = (column * gradients)[:, None], column[:, None] ** 2
    plain = variance.sandwich(parts, squares, np.array([information]), np.ones(1), trust_less=True)
    return plain.times(variance.slowness(column, gradients[:, None]))


def misfit_p(column: np.ndarray, residuals: np.ndarray, weights: np.ndarray, kernels: np.ndarray) -> float:
    """Against the covariate changing only the size of these (components, lags) kernels.

    `residuals` and `weights` are (events, lags), in time order.
    """
    probes, usual = runs_of(kernels.shape[1]), weights.mean(axis=0)
    gram = (kernels * usual) @ kernels.T
    boxes = probes.boxes - (probes.boxes * usual) @ kernels.T @ np.linalg.pinv(gram, 1e-6) @ kernels
    responses, shares = residuals @ boxes.T, column[:, None] ** 2 * (weights @ boxes.T**2)
    responses, expected = responses - responses.mean(axis=0), shares.sum(axis=0)
    scores = column @ responses
    left = responses - np.outer(column, scores / (column @ column))
    inflation = variance.sandwich(column[:, None] * left, shares, expected, np.ones(len(boxes)), trust_less=True)
    inflation = Inflation(np.maximum(inflation.ratio, 1), inflation.freedom).times(variance.slowness(column, left))
    known = expected > 1e-3 * (probes.boxes @ usual) * (column @ column) + 1e-9
    return joined(inflation.p_values(np.where(known, scores**2 / np.maximum(expected, 1e-12), np.nan)), probes.widths)
