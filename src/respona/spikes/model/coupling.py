"""What overlapping events, and the baseline, take from each other's evidence.

Here amplitudes are taken to be normal, with their prior's variance. Their joint precision is then banded, since an
event overlaps only its neighbours. `band[e, d]` is the entry of events e and e + d.
"""

from functools import cached_property

import numpy as np
from scipy.ndimage import maximum_filter1d

from respona.spikes.design.timeline import Sums
from respona.spikes.loops import banded, pairs
from respona.spikes.loops import segments as loops

_CHUNK = 2**22  # entries of the (events, kernel values) cross information that are held at once


class Coupling:
    def __init__(self, kernels: np.ndarray, weights: Sums, variances: np.ndarray) -> None:
        """`weights` are the segments' information, and `variances` the amplitudes' under their priors."""
        self.timeline = timeline = weights.timeline
        self.kernels, self.weights, self.variances = kernels, weights, variances
        self._pairs = weights.at_cuts, timeline.reach, timeline.aheads, timeline.kernel_of
        self._factor, self.with_level = pairs.amplitude_information(*self._pairs, kernels)
        self._curvatures = self._factor[:, 0].copy()
        self._factor[:, 0] += 1 / variances
        banded.factorise(self._factor, timeline.reach)
        self.level_shift = self.solve(self.with_level[:, None])[:, 0]  # how far amplitudes give way to the baseline

    def solve(self, columns: np.ndarray) -> np.ndarray:
        solved = np.array(columns, order="C")
        banded.forward(self._factor, self.timeline.reach, solved, len(solved))
        banded.backward(self._factor, self.timeline.reach, solved)
        return solved

    @cached_property
    def covariance(self) -> np.ndarray:
        """The amplitudes' posterior covariance, within the band."""
        return banded.inverse(self._factor, self.timeline.reach)

    def neglected(self, in_log: bool) -> tuple[np.ndarray, np.ndarray]:
        """What independent posteriors miss: of each cell's score, and of the variance of each segment's log rate."""
        covariance, timeline = self.covariance.copy(), self.timeline
        covariance[:, 0] -= 1 / (self._curvatures + 1 / self.variances)
        if in_log:  # a normal describes no amplitude that leaves the rate in doubt by orders of magnitude
            log_variances = self.covariance[:, 0] * (self.kernels**2).max(axis=1)[timeline.kernel_of]
            covariance /= 1 + maximum_filter1d(log_variances, 2 * covariance.shape[1] - 1)[:, None] ** 4
        score, steps = pairs.neglected(*self._pairs, self.kernels, covariance)
        return score, timeline.spread_steps(steps)

    def evidence(self, residuals: np.ndarray) -> float:
        """The log likelihood ratio of amplitudes that vary, to ones at the means that leave these residuals."""
        gradients = (self.timeline.sum_cells(residuals) * self.kernels[self.timeline.kernel_of]).sum(axis=1)
        return (
            gradients @ self.solve(gradients[:, None])[:, 0] / 2
            - np.log(self._factor[:, 0] * np.sqrt(self.variances)).sum()
        )

    def block_weights(self) -> np.ndarray:
        """The information on each block's baseline once amplitudes may make up for it."""
        plain, made_up = self.weights.by_block, self.weights.by_value(self.level_shift, len(self.kernels))
        return np.maximum(plain - made_up @ self.kernels.ravel(), 1e-3 * plain)

    def sharpness(self, baseline_precision: float) -> np.ndarray:
        """The share of each event's own curvature that is left when the other events and the baseline are free."""
        variance = (
            self.covariance[:, 0]
            + self.level_shift**2 / (self.block_weights() + baseline_precision)[self.timeline.block_of]
        )
        return np.clip((1 / variance - 1 / self.variances + 1e-9) / (self._curvatures + 1e-9), 0.01, 1)

    def lost(self, slope: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """What the information on the kernels' values, and its share with each block, lose to the amplitudes."""
        timeline, events, band = self.timeline, len(slope), self._factor.shape[1]
        width = self.kernels.size
        information, shared = np.zeros((width, width)), np.zeros((timeline.blocks, width))
        rows, carried = max(_CHUNK // width, band), np.zeros((0, width))
        for first in range(0, events, rows):
            last = min(first + rows, events)
            cross = np.zeros((min(last + band, events) - first, width))
            at, reach, aheads, kernel_of = (each[first:] for each in self._pairs)
            pairs.add_cross_information(
                at, reach[: last - first], aheads, kernel_of, self.kernels, slope[first:], cross
            )
            chunk = slice(first, first + len(cross))
            shared += loops.sum_rows(cross * self.level_shift[chunk, None], timeline.block_of[chunk], timeline.blocks)
            cross[: len(carried)] += carried
            banded.forward(self._factor[first:], timeline.reach[first:], cross, last - first)
            information += cross[: last - first].T @ cross[: last - first]
            carried = cross[last - first :]
        return information, shared
