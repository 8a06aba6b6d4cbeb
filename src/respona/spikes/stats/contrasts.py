"""The difference between two kernels, with a band that holds at all lags at once, and a test."""

import numpy as np
from scipy import special

from respona.spikes.design.terms import Kernel
from respona.spikes.model import priors, smoothing
from respona.spikes.stats import variance
from respona.spikes.stats.significance import Evidence, joined

COMMON_DEVIATION = 3.0  # of the prior on what the two kernels share, which must be left free
# A band must hold where the difference is not what its learned prior expects. So that prior is widened by this factor
# in variance, by a smooth part and by a rough part, of these sizes in log rate.
WIDENING, SMOOTH_SIZE, ROUGH_SIZE = 4.0, 0.5, 0.05
DRAWS = 2000


def contrast(evidence: Evidence, first: Kernel, second: Kernel) -> tuple[np.ndarray, float]:
    """(lags, 3) the first less the second, and the p value against their being the same."""
    fit, matrix, shapes = evidence.fit, evidence.fit.matrix, first.shapes()
    information, influence = fit.local.likelihood.information, evidence.influence([first, second])
    of_first, of_second = influence[first.key].columns, influence[second.key].columns
    common, half = of_first + of_second, (of_first - of_second) / 2

    def of_common(informed: np.ndarray) -> np.ndarray:
        return informed[matrix[first]] + informed[matrix[second]]

    # Take off the difference's direction what the common kernel could do in its place.
    precision = of_common(information @ common) + np.eye(first.size) / COMMON_DEVIATION**2
    direction = half - common @ priors.solve(precision, of_common(information @ half))
    informed = information @ direction
    on_difference, linear = (
        (informed[matrix[first]] - informed[matrix[second]]) / 2,
        fit.local.likelihood.linear @ direction,
    )
    on_difference = (on_difference + on_difference.T) / 2

    def inflation(weights: np.ndarray, boxes: np.ndarray | None) -> variance.Inflation:
        """Of each column of `weights` times `linear`."""
        expected = ((informed @ weights) * (direction @ weights)).sum(axis=0)
        plain = evidence.inflation(first, direction @ weights, expected, boxes, [first, second], trust_less=True)
        # Two types that come in blocks are as slow a column as any.
        balance = (matrix.block_sums[:, matrix[first]] - matrix.block_sums[:, matrix[second]]).sum(axis=1)
        responses = (fit.local.block_scores[:, matrix[first]] + fit.local.block_scores[:, matrix[second]]) @ weights
        return plain.times(variance.slowness(balance * fit.present, responses))

    probes = first.probes()
    known = ((probes.boxes @ on_difference) * probes.boxes).sum(axis=1)
    deviances = np.where(
        known > 1e-4 * known.max() + 1e-6, (probes.boxes @ linear) ** 2 / np.maximum(known, 1e-9), np.nan
    )
    p = joined(inflation(probes.boxes.T, probes.boxes).p_values(deviances), probes.widths)

    prior = WIDENING * smoothing.learned_covariance(shapes, linear, on_difference) + SMOOTH_SIZE**2 * shapes.broad
    covariance = priors.inverse(on_difference + priors.inverse(prior + ROUGH_SIZE**2 * np.eye(first.size)))
    widened, variances = inflation(covariance, None), np.diag(covariance)
    of_data = ((covariance @ on_difference) * covariance).sum(axis=1).clip(0, variances)
    critical = special.stdtrit(widened.freedom, special.ndtr(simultaneous_z(covariance)))
    difference, reach = covariance @ linear, critical * np.sqrt(variances + (widened.ratio - 1) * of_data)
    return difference[:, None] + reach[:, None] * (0, -1, 1), p


def simultaneous_z(covariance: np.ndarray) -> float:
    """The standard deviations within which normal values with this covariance all lie, 95 times in 100."""
    deviations = np.sqrt(np.maximum(np.diag(covariance), 1e-300))
    strengths, directions = np.linalg.eigh(covariance / np.outer(deviations, deviations))
    draws = np.random.default_rng(0).normal(size=(DRAWS, len(covariance))) * np.sqrt(strengths.clip(min=0))
    return float(np.quantile(np.abs(draws @ directions.T).max(axis=1), 0.95))
