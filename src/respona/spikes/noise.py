"""One unit's data on the timeline, and their likelihood: Poisson or binomial spikes, or a Gaussian trace.

The *drive* of a segment is what baseline and events come to there: a rate in Hz for spikes, where they multiply, and
a level for a trace, where they add. Each log likelihood is divided by the `dispersion`.
"""

import copy
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Self

import numpy as np
from scipy.special import ndtr

from respona.spikes import amplitudes, loops
from respona.spikes.amplitudes import Belief
from respona.spikes.grid import GRID
from respona.spikes.loops import SPREADS
from respona.spikes.timeline import Timeline

HIGHEST_LOG_GAIN = 30.0
LEVELS = (0.025, 0.975)
TRACE_PASSES = 8  # a clean trace ties overlapping amplitudes tightly


@dataclass(frozen=True)
class Sweep:
    """The state after every event's posterior was renewed."""

    belief: Belief
    cavity: np.ndarray  # (events, grid) each event's likelihood, with the other events integrated out
    slope: np.ndarray  # (events, lags) how the log rate, or the trace, follows the kernel's value
    score: np.ndarray  # (events, lags) each cell's part of the gradient by that value
    residuals: np.ndarray  # (segments,) the gradient by a constant
    weights: np.ndarray  # (segments,) the information on it


class Noise(ABC):
    """Arrays are replaced and never written to, so copies are cheap."""

    combine: ClassVar[np.ufunc]
    least_dispersion: ClassVar[float]
    scale = 1.0  # of the input's units to one of the fit's

    def __init__(self, timeline: Timeline, times: np.ndarray, totals: np.ndarray, exposure: np.ndarray) -> None:
        self.timeline, self.times, self.totals, self.exposure, self.dispersion = timeline, times, totals, exposure, 1.0

    def changed(self, **attributes: object) -> Self:
        other = copy.copy(self)
        vars(other).update(attributes)
        if "totals" in attributes:
            vars(other).pop("cell_totals", None)
        return other

    def restricted_to(self, segments: np.ndarray) -> Self:
        return self.changed(totals=self.totals * segments, exposure=self.exposure * segments)

    @cached_property
    def cell_totals(self) -> np.ndarray:
        return self.timeline.sum_cells(self.totals)

    def dispersion_at(self, drive: np.ndarray, seconds: float) -> float:
        """The variance about this drive over the model's own, in pieces of observed time so long."""
        residuals = self._residuals_in_pieces(self.mean(drive), seconds)
        return float(residuals @ residuals / (self.moments(drive)[1].sum() * self.dispersion))

    def mean(self, drive: np.ndarray) -> np.ndarray:
        return drive

    @abstractmethod
    def lift(self, linear: np.ndarray) -> np.ndarray:
        """From the scale on which effects add to that of the drive."""

    @abstractmethod
    def first_level(self) -> float: ...

    @abstractmethod
    def driven(self, base: np.ndarray, kernels: np.ndarray, belief: Belief) -> np.ndarray:
        """The drive once events with these amplitudes act on `base`."""

    @abstractmethod
    def moments(self, drive: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each segment's residual and weight."""

    @abstractmethod
    def sweep(
        self, base: np.ndarray, kernels: np.ndarray, prior: np.ndarray, belief: Belief, sharpness: np.ndarray
    ) -> Sweep: ...

    @abstractmethod
    def with_learned_dispersion(self, drive: np.ndarray, seconds: float) -> Self: ...

    @abstractmethod
    def summarise(self, sweep: Sweep, kernels: np.ndarray, prior: np.ndarray, sharpness: np.ndarray) -> np.ndarray:
        """(events, 4): each amplitude's mean, its interval, and the probability that the event was answered."""

    @abstractmethod
    def misfit(self, drive: np.ndarray, segments: np.ndarray) -> float:
        """In the segments marked true, up to a constant: nats for spikes, squared error for a trace."""

    @abstractmethod
    def gain_unit(self) -> float:
        """What a fall in misfit is divided by, to give bits per spike or the share of variance explained."""

    @abstractmethod
    def _residuals_in_pieces(self, means: np.ndarray, seconds: float) -> np.ndarray: ...

    def _thresholds(self, means: np.ndarray) -> np.ndarray:
        """An event counts as answered above a third of its kernel's mean amplitude."""
        kernel_of = self.timeline.kernel_of
        return np.maximum(np.bincount(kernel_of, means) / np.bincount(kernel_of), 1e-9)[kernel_of] / 3


class Spikes(Noise):
    """Poisson; or, given a `slot` that holds at most one spike, binomial with odds of drive * slot."""

    combine, least_dispersion = np.multiply, 1.0

    def __init__(self, timeline: Timeline, times: np.ndarray, slot: float = 0.0) -> None:
        super().__init__(timeline, times, timeline.count(times), timeline.exposure)
        self.slot = slot

    def lift(self, linear: np.ndarray) -> np.ndarray:
        return np.exp(linear)

    def mean(self, drive: np.ndarray) -> np.ndarray:
        return drive / (1 + drive * self.slot) if self.slot else drive

    def first_level(self) -> float:
        return np.log(self.totals.sum() / self.exposure.sum())

    def driven(self, base: np.ndarray, kernels: np.ndarray, belief: Belief) -> np.ndarray:
        return loops.apply_gains(self.timeline.cuts, self._gains(boosts(kernels), belief), base)

    def moments(self, drive: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        expected = self.exposure * self.mean(drive) * (1 / self.dispersion)
        return self.totals * (1 / self.dispersion) - expected, expected / (
            1 + drive * self.slot
        ) if self.slot else expected

    def sweep(
        self, base: np.ndarray, kernels: np.ndarray, prior: np.ndarray, belief: Belief, sharpness: np.ndarray
    ) -> Sweep:
        timeline, boost, counts = self.timeline, boosts(kernels), self.cell_totals / self.dispersion
        gain = self._gains(boost, belief)
        expected = loops.apply_gains(timeline.cuts, gain, base)
        # The binomial's log(1 + odds) lies under its tangent, which leaves a Poisson with less exposure.
        free = 1 / (1 + expected * self.slot) if self.slot else 1.0
        expected *= self.exposure * (free / self.dispersion)
        posterior, cavity, slope = loops.sweep_spikes(
            timeline.cuts, timeline.kernel_of, counts, kernels, boost, prior, sharpness, expected, gain
        )
        belief = Belief.of(posterior)
        score = counts * belief.means[:, None] - timeline.sum_cells(expected) * slope
        return Sweep(belief, cavity, slope, score, self.totals / self.dispersion - expected, expected * free)

    def with_learned_dispersion(self, drive: np.ndarray, seconds: float) -> Self:
        """So that a burst does not count as many witnesses."""
        return self.changed(dispersion=max(self.least_dispersion, self.dispersion_at(drive, seconds)))

    def summarise(self, sweep: Sweep, kernels: np.ndarray, prior: np.ndarray, sharpness: np.ndarray) -> np.ndarray:
        posterior = prior * sweep.cavity.astype(float)
        posterior /= posterior.sum(axis=1, keepdims=True)
        means = posterior @ GRID
        ends = [amplitudes.quantile(posterior, level) for level in LEVELS]
        return np.column_stack([means, *ends, amplitudes.share_above(posterior, self._thresholds(means))])

    def misfit(self, drive: np.ndarray, segments: np.ndarray) -> float:
        drive = drive[segments]
        due = np.log1p(drive * self.slot) / self.slot if self.slot else drive
        return float(self.exposure[segments] @ due - self.totals[segments] @ np.log(drive))

    def gain_unit(self) -> float:
        return self.totals.sum() * np.log(2)

    def _gains(self, boost: np.ndarray, belief: Belief) -> np.ndarray:
        return amplitudes.each_by_its_kernel(belief.probabilities, boost.transpose(0, 2, 1), self.timeline.kernel_of)

    def _residuals_in_pieces(self, means: np.ndarray, seconds: float) -> np.ndarray:
        ends = self.timeline.piece_ends(seconds)
        due = np.interp(ends, self.timeline.clock, loops.running_sum(self.exposure * means))
        return np.diff(np.searchsorted(self.timeline.on_clock(self.times), ends) - due)


def boosts(kernels: np.ndarray) -> np.ndarray:
    """(kernels, lags, grid) factors on the rate."""
    return np.exp(np.clip(kernels[..., None] * GRID, -HIGHEST_LOG_GAIN / 2, HIGHEST_LOG_GAIN)).astype(np.float32)


class Trace(Noise):
    """Samples with normal noise, in units of their standard deviation so that every prior suits any trace."""

    combine, least_dispersion = np.add, 1e-6

    def __init__(self, timeline: Timeline, times: np.ndarray, values: np.ndarray) -> None:
        self.scale = values.std()
        self.values, self.segments = values / self.scale, timeline.segments_of(times)
        super().__init__(timeline, times, timeline.count(times, self.values), timeline.count(times))

    def lift(self, linear: np.ndarray) -> np.ndarray:
        return linear

    def first_level(self) -> float:
        return self.totals.sum() / self.exposure.sum()

    def driven(self, base: np.ndarray, kernels: np.ndarray, belief: Belief) -> np.ndarray:
        return base + self.timeline.spread_cells(belief.means[:, None] * kernels[self.timeline.kernel_of])

    def moments(self, drive: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return (self.totals - self.exposure * drive) / self.dispersion, self.exposure / self.dispersion

    def sweep(
        self, base: np.ndarray, kernels: np.ndarray, prior: np.ndarray, belief: Belief, sharpness: np.ndarray
    ) -> Sweep:
        timeline, means = self.timeline, belief.means.copy()
        residuals, weights = self.moments(self.driven(base, kernels, belief))
        posterior, variances = loops.sweep_trace(
            timeline.cuts, timeline.kernel_of, kernels, prior, weights, residuals, means, TRACE_PASSES
        )
        own = kernels[timeline.kernel_of]
        score = timeline.sum_cells(residuals) * means[:, None] - timeline.sum_cells(weights) * own * variances[:, None]
        cavity, _, _ = self._mixture(own, means, residuals, weights, sharpness)
        slope = np.repeat(means[:, None], kernels.shape[1], axis=1)
        return Sweep(
            Belief(posterior, means), cavity.clip(min=1e-20).astype(np.float32), slope, score, residuals, weights
        )

    def with_learned_dispersion(self, drive: np.ndarray, seconds: float) -> Self:
        """The samples' variance, or more where neighbouring samples share their noise."""
        white = np.mean((self.values - drive[self.segments]) ** 2)
        return self.changed(dispersion=max(self.least_dispersion, white, self.dispersion_at(drive, seconds)))

    def summarise(self, sweep: Sweep, kernels: np.ndarray, prior: np.ndarray, sharpness: np.ndarray) -> np.ndarray:
        own = kernels[self.timeline.kernel_of]
        weights, centres, spreads = self._mixture(own, sweep.belief.means, sweep.residuals, sweep.weights, sharpness)
        weights *= prior
        weights /= weights.sum(axis=1, keepdims=True)

        def below(amplitude: np.ndarray) -> np.ndarray:
            return (weights * ndtr((amplitude[:, None] - centres) / (spreads + 1e-12))).sum(axis=1)

        means, ends = (weights * centres).sum(axis=1).clip(min=0), []
        for level in LEVELS:
            end, step = np.zeros(len(means)), 2 * GRID[-1]
            while (step := step / 2) > 1e-4:
                end += step * (below(end + step) < level)
            ends.append(end)
        return np.column_stack([means, *ends, 1 - below(self._thresholds(means))])

    def misfit(self, drive: np.ndarray, segments: np.ndarray) -> float:
        return float(((self.exposure * drive - 2 * self.totals) * drive)[segments].sum())

    def gain_unit(self) -> float:
        return self.exposure.sum()

    def _mixture(
        self, own: np.ndarray, means: np.ndarray, residuals: np.ndarray, weights: np.ndarray, sharpness: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """In the cavity, each grid point's likelihood, and the centre and spread that its normal takes on."""
        curvature = (sharpness * (self.timeline.sum_cells(weights) * own**2).sum(axis=1))[:, None]
        linear = (self.timeline.sum_cells(residuals) * own).sum(axis=1, keepdims=True) + curvature * means[:, None]
        log_likelihood, centres, shrink = loops.normal_point.py_func(GRID, SPREADS, linear, curvature)  # type: ignore[attr-defined]
        likelihood = np.exp(log_likelihood - log_likelihood.max(axis=1, keepdims=True)) * np.sqrt(shrink)
        return likelihood, centres, SPREADS * np.sqrt(shrink)

    def _residuals_in_pieces(self, means: np.ndarray, seconds: float) -> np.ndarray:
        pieces = np.searchsorted(self.timeline.piece_ends(seconds), self.timeline.on_clock(self.times), side="right")
        return np.bincount(pieces, self.values - means[self.segments])
