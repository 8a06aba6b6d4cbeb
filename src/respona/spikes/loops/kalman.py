"""The blocks' baselines, as a slow drift plus a part of each block's own, seen through noise.

The drift is a first-order autoregression. Block b is seen with the precision `weights[b]`, which may be zero.
"""

import numpy as np

from respona.compute.compiled import compiled


@compiled
def whiten(
    columns: np.ndarray, weights: np.ndarray, drift: float, correlation: float, own_variance: float
) -> np.ndarray:
    """What is new in each row of (blocks, count) columns, in standard deviations. `drift` is a variance too."""
    whitened, predicted, variance = np.empty(columns.shape), np.zeros(columns.shape[1]), drift
    for block in range(len(columns)):
        precision = weights[block] / (1 + weights[block] * (variance + own_variance))
        root, gain = np.sqrt(precision), variance * precision
        for column in range(columns.shape[1]):
            surprise = columns[block, column] - predicted[column]
            whitened[block, column] = surprise * root
            predicted[column] = correlation * (predicted[column] + gain * surprise)
        variance = correlation**2 * variance * (1 - gain) + (1 - correlation**2) * drift
    return whitened


@compiled
def smooth(seen: np.ndarray, weights: np.ndarray, drift: float, correlation: float, own_variance: float) -> np.ndarray:
    """Each block's posterior mean, given all blocks."""
    count = len(seen)
    predicted, variances, precisions = np.zeros(count + 1), np.full(count + 1, drift), np.empty(count)
    for block in range(count):
        precisions[block] = weights[block] / (1 + weights[block] * (variances[block] + own_variance))
        gain = variances[block] * precisions[block]
        predicted[block + 1] = correlation * (predicted[block] + gain * (seen[block] - predicted[block]))
        variances[block + 1] = correlation**2 * variances[block] * (1 - gain) + (1 - correlation**2) * drift
    means, later = np.empty(count), 0.0  # the gradient of the later blocks' log likelihood by the drift
    for block in range(count - 1, -1, -1):
        gradient = precisions[block] * (seen[block] - predicted[block] - variances[block] * correlation * later)
        later = gradient + correlation * later
        means[block] = predicted[block] + variances[block] * later + own_variance * gradient
    return means


@compiled
def log_evidence(
    seen: np.ndarray, weights: np.ndarray, drifts: np.ndarray, correlations: np.ndarray, owns: np.ndarray
) -> np.ndarray:
    """Of each prior, up to a constant that they share."""
    count = len(drifts)
    evidence, predicted, variances, determinants = np.zeros(count), np.zeros(count), drifts.copy(), np.ones(count)
    for block in range(len(seen)):
        weight = weights[block]
        for prior in range(count):
            widening = 1 + weight * (variances[prior] + owns[prior])
            precision, surprise, kept = weight / widening, seen[block] - predicted[prior], correlations[prior]
            evidence[prior] -= precision * surprise**2 / 2
            determinants[prior] *= widening
            gain = variances[prior] * precision
            predicted[prior] = kept * (predicted[prior] + gain * surprise)
            variances[prior] = kept**2 * variances[prior] * (1 - gain) + (1 - kept**2) * drifts[prior]
        for prior in range(count if block % 16 == 15 or block == len(seen) - 1 else 0):  # one log serves many blocks
            evidence[prior] -= np.log(determinants[prior]) / 2
            determinants[prior] = 1.0
    return evidence
