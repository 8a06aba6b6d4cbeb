"""The Gaussian prior on a term's values, averaged by evidence over the shapes that it may take and over their sizes.

The data enter as a quadratic log likelihood in the values h: linear @ h - h @ information @ h / 2.
"""

import numpy as np

from respona.spikes.design.shapes import Shapes
from respona.spikes.loops import evidence

SIZES = np.geomspace(0.01, 4, evidence.SIZES)  # the largest standard deviation among the values, in log rate
JITTER = 0.002**2  # keeps every prior invertible
PEAK_ODDS = 0.1  # of a kernel having a lone peak anywhere
PEAK_VARIANCE, PEAK_Z, MAX_PEAKS = 1.5**2, 3.0, 8


def first_covariance(shapes: Shapes) -> np.ndarray:
    return (shapes.first + JITTER * np.eye(len(shapes.first))) * shapes.scale**2


def learned_covariance(shapes: Shapes, linear: np.ndarray, information: np.ndarray) -> np.ndarray:
    """The prior that the data support."""
    return learned_covariances(shapes, linear[None], information)[0]


def learned_covariances(shapes: Shapes, linears: np.ndarray, information: np.ndarray) -> np.ndarray:
    """(data sets, values, values), from the (data sets, values) linear terms of data that are equally informative.

    A value that stands out from its neighbours is freed from smoothing, where the evidence is better for that.
    """
    count = len(information)
    if not len(shapes.rows):
        return np.tile(first_covariance(shapes), (len(linears), 1, 1))
    linears, information = linears * shapes.scale, information * shapes.scale**2
    evidences, variances = _weigh(shapes, linears, information)
    extra = np.full(count, JITTER)
    for peak in _outstanding(linears.mean(axis=0), information) if shapes.lone_peaks else ():
        precision = information[peak, peak] + 1 / PEAK_VARIANCE
        explained = (linears[:, peak] ** 2 / precision - np.log(precision * PEAK_VARIANCE)) / 2
        rest = (
            linears - np.outer(linears[:, peak], information[peak]) / precision,
            information - np.outer(information[peak], information[peak]) / precision,
        )
        rest_evidences, rest_variances = _weigh(shapes, *rest)
        if (rest_evidences + explained - evidences).min() > -np.log(PEAK_ODDS / count):
            (linears, information), evidences, variances = rest, rest_evidences, rest_variances
            extra[peak] = PEAK_VARIANCE
    by_row = np.repeat(variances, np.diff(shapes.starts), axis=1)
    used = (by_row > 1e-5 * by_row.max(axis=1, keepdims=True)).any(axis=0)
    rows = shapes.rows[used]
    return ((rows.T * by_row[:, None, used]) @ rows + np.diag(extra)) * shapes.scale**2


def _weigh(shapes: Shapes, linears: np.ndarray, information: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each data set: the log evidence of all candidates together, and each basis's variance in their average."""
    rows = shapes.rows
    logs = evidence.log_evidence(rows, rows @ information, rows @ linears.T, shapes.starts, SIZES)
    logs += shapes.log_weights[:, None]
    top = logs.max(axis=(1, 2))
    weights = np.exp(logs - top[:, None, None])
    total, variances = weights.sum(axis=(1, 2)), weights @ SIZES**2
    # Sizes are averaged in the log, or a slight chance of a huge term would switch shrinkage off.
    variance = np.exp(weights.sum(axis=1) @ np.log(SIZES**2) / total)
    return top + np.log(total), variances * (variance / variances.sum(axis=1))[:, None]


def _outstanding(linear: np.ndarray, information: np.ndarray) -> np.ndarray:
    """The values whose unsmoothed estimate is far from their neighbours' mean, the farthest first."""
    count = len(linear)
    if count < 3:
        return np.arange(0)
    neighbours = np.eye(count, k=1) + np.eye(count, k=-1)
    contrast = np.eye(count) - neighbours / neighbours.sum(axis=1, keepdims=True)
    solved = np.linalg.solve(information + np.eye(count) / PEAK_VARIANCE, contrast.T)
    z = np.abs(linear @ solved) / np.sqrt((contrast.T * solved).sum(axis=0))
    return np.argsort(-z)[: min((z > PEAK_Z).sum(), MAX_PEAKS)]
