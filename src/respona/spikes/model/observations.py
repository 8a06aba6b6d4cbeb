"""One unit's spikes or trace on the timeline, beside all of its rate that is not the single events' or the baseline's.

The *drive* of a segment is what baseline and events come to there: a rate in Hz for spikes, where they multiply, and
a level for a trace, where they add. Each log likelihood is divided by the `dispersion`.
"""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Self

import numpy as np
from scipy.special import ndtr

from respona.compute.vectors import aligned, padded
from respona.spikes.data.clock import TICKS_PER_SECOND
from respona.spikes.design.timeline import Sums, Timeline
from respona.spikes.loops import segments, sweeps
from respona.spikes.loops.grid import GRID
from respona.spikes.loops.sweeps import SPREADS
from respona.spikes.model import amplitudes
from respona.spikes.model.amplitudes import Belief
from respona.spikes.model.likelihoods import HIGHEST_LOG_GAIN, Likelihood
from respona.spikes.model.warp import Warp

LEVELS = (0.025, 0.975)
LEAST_NOISE_LEFT = 0.8
TRACE_PASSES = 8  # a clean trace ties overlapping amplitudes tightly
MAX_PIECES = 500_000


@dataclass(frozen=True)
class Sweep:
    """The state after every event's posterior was renewed."""

    belief: Belief
    cavity: np.ndarray  # (events, grid) each event's likelihood, with the other events integrated out
    slope: np.ndarray  # (events, lags) how the log rate, or the trace, follows the kernel's value
    score: np.ndarray  # (blocks, kernels * lags) each block's part of the gradient by those values
    shared: np.ndarray  # (blocks, kernels * lags) their cross information with its baseline
    residuals: Callable[[], np.ndarray]  # (segments,) the gradient by a constant, which few steps need so finely
    block_residuals: np.ndarray
    weights: Sums  # the information on a constant


class Observations(ABC):
    """Arrays are replaced and never written to, so copies are cheap."""

    combine: ClassVar[np.ufunc]
    totals: np.ndarray  # (segments,) spikes, or the sum of the samples
    exposure: np.ndarray  # (segments,) seconds on the clock, or the number of samples
    clock: np.ndarray  # (segments + 1,)
    on_clock: np.ndarray  # of each spike or sample

    def __init__(self, timeline: Timeline, likelihood: Likelihood, times: np.ndarray) -> None:
        self.timeline, self.likelihood, self.times, self.dispersion = timeline, likelihood, times, 1.0
        self.least_dispersion = likelihood.least_dispersion

    def changed(self, **attributes: object) -> Self:
        other = copy.copy(self)
        vars(other).update(attributes)
        if "timeline" in attributes:
            for cached in ("_counts", "_cell_counts"):
                vars(other).pop(cached, None)
        return other

    def dispersion_at(self, drive: np.ndarray, seconds: float) -> float:
        """The variance about this drive over the model's own, in pieces of the clock about so long."""
        ends = np.linspace(0, self.clock[-1], int(min(self.clock[-1] / seconds, MAX_PIECES)) + 2)
        weights = self.changed(dispersion=1.0).moments(drive)[1]
        return float((np.diff(self._residuals_before(drive, ends)) ** 2).sum() / weights.sum())

    def drive(self, levels: np.ndarray, response: np.ndarray | None = None) -> np.ndarray:
        """From each block's level, and what is added to the linear predictor in each segment."""
        drive = self.timeline.spread_blocks(self.lift(levels))
        return drive if response is None else self.combine(drive, self.lift(response))

    @abstractmethod
    def lift(self, linear: np.ndarray) -> np.ndarray:
        """From the linear predictor to the drive."""

    @abstractmethod
    def first_level(self) -> float: ...

    @abstractmethod
    def driven(self, levels: np.ndarray, kernels: np.ndarray, belief: Belief) -> np.ndarray:
        """The mean drive, where events with these amplitudes act on the blocks' levels."""

    @abstractmethod
    def moments(self, drive: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each segment's residual and weight."""

    @abstractmethod
    def sweep(
        self, levels: np.ndarray, kernels: np.ndarray, prior: np.ndarray, belief: Belief, sharpness: np.ndarray
    ) -> Sweep: ...

    @abstractmethod
    def with_learned_dispersion(self, drive: np.ndarray, seconds: float, fitted: float = 0) -> Self: ...

    @abstractmethod
    def summarise(self, sweep: Sweep, kernels: np.ndarray, prior: np.ndarray, sharpness: np.ndarray) -> np.ndarray:
        """(events, 4): each amplitude's mean, its interval, and the probability that the event was answered."""

    @abstractmethod
    def added(self, weights: Sums, log_gains: np.ndarray) -> np.ndarray:
        """The spikes that each event added, from the fitted weights and its (events, lags) part of the log rate."""

    @abstractmethod
    def _residuals_before(self, drive: np.ndarray, ends: np.ndarray) -> np.ndarray:
        """Their running sum at these moments of the clock."""

    def _thresholds(self, means: np.ndarray) -> np.ndarray:
        """An event counts as answered above a third of its kernel's mean amplitude."""
        kernel_of = self.timeline.kernel_of
        return np.maximum(np.bincount(kernel_of, means) / np.bincount(kernel_of), 1e-9)[kernel_of] / 3


class Spikes(Observations):
    """Poisson; or, given a `slot` that holds at most one spike, binomial with odds of drive * slot."""

    combine = np.multiply

    def __init__(self, timeline: Timeline, likelihood: Likelihood, times: np.ndarray, warp: Warp | None = None) -> None:
        super().__init__(timeline, likelihood, times)
        self.slot, self.warp, self.totals = likelihood.slot, warp or Warp(), timeline.count(times)
        self.clock, self._unwarped = self.warp(timeline.clock), timeline.on_clock(times)
        self.exposure, self.on_clock = np.diff(self.clock), self.warp(self._unwarped).clip(max=self.clock[-1] - 1e-9)

    def pace(self) -> np.ndarray:
        """How fast the clock runs at each spike."""
        return (self.on_clock - self.warp(self._unwarped - 0.25 / TICKS_PER_SECOND)).clip(min=0) * 4 * TICKS_PER_SECOND

    @cached_property
    def _counts(self) -> Sums:
        return Sums(self.timeline, self.totals)

    @cached_property
    def _cell_counts(self) -> np.ndarray:
        """Only a sweep needs these, and a search has far too many cells for them."""
        return padded(self._counts.by_cell)

    def lift(self, linear: np.ndarray) -> np.ndarray:
        return np.exp(linear)

    def mean(self, drive: np.ndarray) -> np.ndarray:
        return drive / (1 + drive * self.slot) if self.slot else drive

    def first_level(self) -> float:
        return np.log(self.totals.sum() / self.exposure.sum())

    def driven(self, levels: np.ndarray, kernels: np.ndarray, belief: Belief) -> np.ndarray:
        return self._rates(levels, _tables(kernels)[1], belief)[0]

    def moments(self, drive: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        expected = self.exposure * self.mean(drive) * (1 / self.dispersion)
        weights = expected / (1 + drive * self.slot) if self.slot else expected
        return self.totals * (1 / self.dispersion) - expected, weights

    def sweep(
        self, levels: np.ndarray, kernels: np.ndarray, prior: np.ndarray, belief: Belief, sharpness: np.ndarray
    ) -> Sweep:
        timeline, (boost, by_point) = self.timeline, _tables(kernels)
        rates, gain = self._rates(levels, by_point, belief)
        # The binomial's log(1 + odds) lies under its tangent, which leaves a Poisson with less exposure.
        free = 1 / (1 + rates * self.slot) if self.slot else None
        posterior, cavity, slope, running = sweeps.sweep_spikes(
            timeline.cuts, timeline.kernel_of, timeline.longest, self._cell_counts,
            self.exposure if free is None else self.exposure * free, 1 / self.dispersion, padded(kernels), boost,
            by_point, prior, sharpness, gain, rates,
        )  # fmt: skip
        belief, slope, expected = Belief.of(posterior), slope.reshape(len(prior), -1), Sums(timeline, rates, running)
        counts, expected_score = self._counts, expected.by_value(slope, len(kernels))
        weights = expected if free is None else Sums(timeline, rates * free)
        return Sweep(
            belief,
            cavity,
            slope,
            score=counts.by_value(belief.means, len(kernels)) / self.dispersion - expected_score,
            shared=expected_score if free is None else weights.by_value(slope, len(kernels)),
            residuals=lambda: self.totals / self.dispersion - rates,
            block_residuals=counts.by_block / self.dispersion - expected.by_block,
            weights=weights,
        )

    def _rates(self, levels: np.ndarray, by_point: np.ndarray, belief: Belief) -> tuple[np.ndarray, np.ndarray]:
        """With each cell's gain."""
        gain = amplitudes.each_by_its_kernel(belief.probabilities, by_point, self.timeline.kernel_of)
        return segments.apply_gains(self.timeline.cuts, gain, self.timeline.block_cuts, np.exp(levels)), gain

    def with_learned_dispersion(self, drive: np.ndarray, seconds: float, fitted: float = 0) -> Self:
        """So that a burst does not count as many witnesses.

        So many `fitted` amplitudes have taken up part of the bursts. That is put back, up to the excess known so far.
        """
        seen, left = self.dispersion_at(drive, seconds), max(1 - fitted * seconds / self.clock[-1], LEAST_NOISE_LEFT)
        taken = min(seen / left - seen, max(self.dispersion - 1, 0))
        return self.changed(dispersion=max(self.least_dispersion, seen + taken))

    def summarise(self, sweep: Sweep, kernels: np.ndarray, prior: np.ndarray, sharpness: np.ndarray) -> np.ndarray:
        posterior = prior * sweep.cavity.astype(float)
        posterior /= posterior.sum(axis=1, keepdims=True)
        means = posterior @ GRID
        ends = [amplitudes.quantile(posterior, level) for level in LEVELS]
        return np.column_stack([means, *ends, amplitudes.share_above(posterior, self._thresholds(means))])

    def added(self, weights: Sums, log_gains: np.ndarray) -> np.ndarray:
        return -(weights.by_cell * np.expm1(-log_gains)).sum(axis=1) * self.dispersion

    def _residuals_before(self, drive: np.ndarray, ends: np.ndarray) -> np.ndarray:
        expected = np.interp(ends, self.clock, segments.running_sum(self.exposure * self.mean(drive)))
        return _sums_before(ends, self.on_clock) - expected


def _sums_before(ends: np.ndarray, moments: np.ndarray, values: np.ndarray | None = None) -> np.ndarray:
    """The values' sum, or else the count of the moments, before each of the evenly spaced `ends`."""
    return np.cumsum(np.bincount((moments / ends[1]).astype(int).clip(max=len(ends) - 2) + 1, values, len(ends)))


def boosts(kernels: np.ndarray) -> np.ndarray:
    """(kernels, lags, grid) factors on the rate."""
    return np.exp(np.clip(kernels[..., None] * GRID, -HIGHEST_LOG_GAIN / 2, HIGHEST_LOG_GAIN)).astype(np.float32)


def _tables(kernels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The boosts with their lags padded, and the same as (kernels, grid, lags)."""
    boost = aligned(boosts(padded(kernels)))
    return boost, aligned(boost.transpose(0, 2, 1))


class Trace(Observations):
    """Samples with normal noise."""

    combine = np.add

    def __init__(self, timeline: Timeline, likelihood: Likelihood, times: np.ndarray, values: np.ndarray) -> None:
        super().__init__(timeline, likelihood, times)
        self.values, self.segments = values, timeline.segments_of(times)
        self.totals, self.exposure = timeline.count(times, values), timeline.count(times)
        self.clock, self.on_clock = timeline.clock, timeline.on_clock(times)

    def lift(self, linear: np.ndarray) -> np.ndarray:
        return linear

    def first_level(self) -> float:
        return self.totals.sum() / self.exposure.sum()

    def driven(self, levels: np.ndarray, kernels: np.ndarray, belief: Belief) -> np.ndarray:
        return self.drive(levels, self.timeline.spread_cells(belief.means[:, None] * kernels[self.timeline.kernel_of]))

    def moments(self, drive: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return (self.totals - self.exposure * drive) / self.dispersion, self.exposure / self.dispersion

    def sweep(
        self, levels: np.ndarray, kernels: np.ndarray, prior: np.ndarray, belief: Belief, sharpness: np.ndarray
    ) -> Sweep:
        timeline, means = self.timeline, belief.means.copy()
        residuals, by_segment = self.moments(self.driven(levels, kernels, belief))
        weights, by_event = Sums(timeline, by_segment), kernels[timeline.kernel_of]
        curvatures = _curvatures(weights, by_event)
        posterior, variances = sweeps.sweep_trace(
            timeline.cuts, timeline.kernel_of, timeline.longest, kernels, prior, by_segment, curvatures, residuals,
            means, TRACE_PASSES,
        )  # fmt: skip
        left = Sums(timeline, residuals)
        score = left.by_value(means, len(kernels))
        score -= weights.by_value(variances, len(kernels)) * kernels.ravel()
        cavity = self._mixture(by_event, means, left, sharpness * curvatures)[0].clip(min=1e-20).astype(np.float32)
        slope, shared = timeline.in_each_cell(means), weights.by_value(means, len(kernels))
        return Sweep(
            Belief(posterior, means),
            cavity,
            slope,
            score,
            shared,
            lambda: residuals,
            timeline.sum_blocks(residuals),
            weights,
        )

    def with_learned_dispersion(self, drive: np.ndarray, seconds: float, fitted: float = 0) -> Self:
        """The samples' variance, or more where neighbouring samples share their noise."""
        white = np.mean((self.values - drive[self.segments]) ** 2)
        return self.changed(dispersion=max(self.least_dispersion, white, self.dispersion_at(drive, seconds)))

    def summarise(self, sweep: Sweep, kernels: np.ndarray, prior: np.ndarray, sharpness: np.ndarray) -> np.ndarray:
        by_event = kernels[self.timeline.kernel_of]
        left, curvatures = Sums(self.timeline, sweep.residuals()), sharpness * _curvatures(sweep.weights, by_event)
        weights, centres, spreads = self._mixture(by_event, sweep.belief.means, left, curvatures)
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

    def added(self, weights: Sums, log_gains: np.ndarray) -> np.ndarray:
        return np.full(len(log_gains), np.nan)

    def _mixture(
        self, by_event: np.ndarray, means: np.ndarray, residuals: Sums, curvatures: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """In the cavity, each grid point's likelihood, and the centre and spread that its normal takes on."""
        curvature = curvatures[:, None]
        linear = (residuals.by_cell * by_event).sum(axis=1, keepdims=True) + curvature * means[:, None]
        log_likelihood, centres, shrink = sweeps.normal_point.py_func(GRID, SPREADS, linear, curvature)  # type: ignore[attr-defined]
        likelihood = np.exp(log_likelihood - log_likelihood.max(axis=1, keepdims=True)) * np.sqrt(shrink)
        return likelihood, centres, SPREADS * np.sqrt(shrink)

    def _residuals_before(self, drive: np.ndarray, ends: np.ndarray) -> np.ndarray:
        return _sums_before(ends, self.on_clock, self.values - drive[self.segments])


def _curvatures(weights: Sums, by_event: np.ndarray) -> np.ndarray:
    """Of the log likelihood in each amplitude, from each event's own kernel."""
    return (weights.by_cell * by_event**2).sum(axis=1)
