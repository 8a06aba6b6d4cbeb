"""Signed amplitudes: the ways in which single events differ from their type's mean response.

    log rate(t) = the mean model + sum over events and ways of (amplitude * shape(t - event time) - shape^2 / 2)

Amplitudes are standard normal, so the last part keeps the mean rate as it is. The shapes come from the covariance of
the events' residuals. Its leading direction is often just the timing of a burst, so the search starts from the leading
*smooth* direction, and leaves that only as far as the evidence says.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np
from scipy import ndimage

from respona.spikes.design.shapes import Shapes
from respona.spikes.design.timeline import Sums
from respona.spikes.model import priors, smoothing
from respona.spikes.model.coupling import Coupling
from respona.spikes.model.observations import Observations

SMOOTHING = 0.1  # of the observed window
END_WEIGHT = 0.5  # of the window's last lags in that search: a window is chosen to outlast the response
LEAST_VARIANCE = 0.3  # that a way is first given, over the noise's
LEAST_SIZE, MAX_ROUNDS = 0.02, 12  # the size is an amplitude's standard deviation over that of its estimate
LONGEST_STEP = 1.0  # in log rate


@dataclass(frozen=True)
class Scatter:
    """Of the residuals of one type's events, summed over the events."""

    products: np.ndarray  # (lags, lags) of the residuals, less the weights on the diagonal: what noise would not give
    weight_products: np.ndarray  # (lags, lags)
    weights: np.ndarray  # (lags,)
    events: int

    @classmethod
    def of(cls, residuals: np.ndarray, weights: np.ndarray) -> "Scatter":
        """From (events, lags) arrays. Each event counts alike, or those of the fastest blocks would decide."""
        observed = weights > 0
        usual = observed @ (weights.sum(axis=0) / np.maximum(observed.sum(axis=0), 1))
        scales = (usual / np.maximum(weights.sum(axis=1), 0.1 * usual + 1e-300))[:, None]
        residuals, weights = residuals * np.sqrt(scales), weights * scales
        seen, sums = int(observed.any(axis=1).sum()), weights.sum(axis=0)
        return cls(residuals.T @ residuals - np.diag(sums), weights.T @ weights, sums, max(seen, 1))

    @classmethod
    def pooled(cls, units: Sequence["Scatter"]) -> "Scatter":
        return cls(*(np.sum([getattr(unit, field.name) for unit in units], axis=0) for field in fields(cls)))

    def whitened(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The lags that were observed; at those, the noise's size, and the covariance in units of that."""
        lags = np.flatnonzero(self.weights > 0.02 * self.weights.max())
        noise, among = np.sqrt(self.weights[lags] / self.events), np.ix_(lags, lags)
        in_log_rate = self.products[among] / np.maximum(self.weight_products[among], 1e-12)
        return lags, noise, np.eye(len(lags)) + in_log_rate * np.outer(noise, noise)


def smooth_directions(covariance: np.ndarray, count: int) -> np.ndarray:
    """(count, lags) of unit norm, the most variable first."""
    blur = ndimage.gaussian_filter1d(np.eye(len(covariance)), SMOOTHING * len(covariance), mode="constant")
    blur *= END_WEIGHT ** (np.linspace(0, 1, len(blur)) ** 2)
    directions = np.linalg.eigh(blur @ covariance @ blur.T)[1][:, ::-1][:, np.arange(count) % len(blur)].T @ blur
    return directions / np.linalg.norm(directions, axis=1, keepdims=True)


def shapes_of(scatter: Scatter, count: int, family: Shapes) -> tuple[np.ndarray, np.ndarray]:
    """(count, lags) changes in log rate for one standard deviation, and each one's (lags, lags) covariance."""
    shapes, covariances = np.zeros((count, len(scatter.weights))), np.zeros((count, *scatter.products.shape))
    if not scatter.weights.any():
        return shapes + 1e-9, covariances
    lags, noise, covariance = scatter.whitened()
    starts = smooth_directions(covariance, count)
    others = np.eye(len(lags)) - np.linalg.pinv(starts) @ starts
    slow = np.cos(
        np.outer(np.arange(len(lags)) + 0.5, np.arange(min(max(len(lags) // 3, 3), len(lags)))) * np.pi / len(lags)
    )
    slow /= np.linalg.norm(slow, axis=0)
    # What else varies from event to event is noise to this shape, and noise can be less than Poisson's.
    leftover = max(np.linalg.eigvalsh(slow.T @ others @ covariance @ others @ slow)[-1], 1)
    floor = min(np.median(np.linalg.eigvalsh(covariance)), 1)
    for shape, of_shape, start in zip(shapes, covariances, starts, strict=True):
        variance = max(start @ covariance @ start, 1e-6)
        signal = max(variance - floor, LEAST_VARIANCE)
        # Regress each lag on the amplitudes that the smooth start gives.
        departure, information = np.zeros(len(shape)), np.zeros(of_shape.shape)
        departure[lags] = others @ covariance @ start / np.sqrt(signal) / noise
        information[lags, lags] = scatter.events * signal / variance * noise**2 / leftover
        learned = smoothing.learned_covariance(family, information @ departure, information)
        shape[lags] = priors.solve(information + priors.inverse(learned), information @ departure)[lags]
        shape[lags] += start * np.sqrt(signal) / noise
        shape *= 1 if shape @ scatter.weights >= 0 else -1  # a positive amplitude means more spikes
        of_shape[:] = priors.inverse(information + priors.inverse(learned + np.abs(shape).max() ** 2 * family.broad))
    return shapes, covariances


class SignedFit:
    """One unit's amplitudes under given shapes, by Laplace's approximation. The timeline has each event once a way."""

    def __init__(self, data: Observations, levels: np.ndarray, shapes: np.ndarray) -> None:
        self.data, self.timeline, self.levels, self.shapes = data, data.timeline, levels, shapes
        self.means, self.variances = np.zeros(len(self.timeline.kernel_of)), np.ones(len(self.timeline.kernel_of))

    def log_gains(self) -> np.ndarray:
        """(events, lags) what each adds to the linear predictor, on average over its posterior."""
        by_event = self.shapes[self.timeline.kernel_of]
        bend = (self.variances - 1)[:, None] * by_event**2 / 2 if self.data.likelihood.of_spikes else 0
        return self.means[:, None] * by_event + bend

    def drive(self) -> np.ndarray:
        return self.data.drive(self.levels, self.timeline.spread_cells(self.log_gains()))

    def moments(self) -> tuple[Sums, Sums]:
        """The residuals and the weights."""
        residuals, weights = self.data.moments(self.drive())
        return Sums(self.timeline, residuals), Sums(self.timeline, weights)

    def converge(self, learn_sizes: bool) -> None:
        kernel_of = self.timeline.kernel_of
        for _ in range(MAX_ROUNDS):
            residuals, weights = self.moments()
            by_event, coupling = self.shapes[kernel_of], Coupling(self.shapes, weights, np.ones(len(kernel_of)))
            step = coupling.solve(((residuals.by_cell * by_event).sum(axis=1) - self.means)[:, None])[:, 0]
            farthest = (
                LONGEST_STEP / np.maximum(np.abs(by_event).max(axis=1), 1e-9)
                if self.data.likelihood.of_spikes
                else np.inf
            )
            self.means, self.variances = self.means + np.clip(step, -farthest, farthest), coupling.covariance[:, 0]
            scales = self._rescale(weights) if learn_sizes else np.ones(1)
            if np.abs(step).max() < 0.1 and np.abs(scales - 1).max() < 0.03:
                return

    def own_residuals(self, ways: int) -> tuple[np.ndarray, np.ndarray]:
        """(events, lags) residuals and weights about the mean response, with the other events' parts taken out."""
        residuals, weights = (sums.by_cell[::ways] for sums in self.moments())
        log_gains = self.log_gains().reshape(len(weights), ways, -1).sum(axis=1)
        if not self.data.likelihood.of_spikes:
            return residuals + weights * log_gains, weights
        return residuals - weights * np.expm1(-log_gains), weights * np.exp(-log_gains)

    def _rescale(self, weights: Sums) -> np.ndarray:
        """MacKay's update of each way's size: the amplitudes vary as much as the data can have moved them."""
        kernel_of = self.timeline.kernel_of
        scales = np.bincount(kernel_of, self.means**2) / np.maximum(np.bincount(kernel_of, 1 - self.variances), 1e-12)
        information = np.bincount(kernel_of, (weights.by_cell * self.shapes[kernel_of] ** 2).sum(axis=1))
        least = LEAST_SIZE / np.sqrt(np.maximum(information / np.bincount(kernel_of), 1e-12))
        scales = np.maximum(np.sqrt(scales).clip(0.5, 2), least.clip(max=2))
        self.shapes, self.means = self.shapes * scales[:, None], self.means / scales[kernel_of]
        return scales
