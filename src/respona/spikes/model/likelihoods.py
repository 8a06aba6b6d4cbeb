"""One unit's data on the timeline, and their likelihood: Poisson or binomial spikes, or a Gaussian trace.

The *drive* of a segment is what baseline and events come to there: a rate in Hz for spikes, where they multiply, and
a level for a trace, where they add. Each log likelihood is divided by the `dispersion`.
"""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np
from scipy.special import ndtr

from respona.compute.vectors import aligned, padded
from respona.spikes.design.timeline import Sums, Timeline
from respona.spikes.loops import segments as loops
from respona.spikes.loops import sweeps
from respona.spikes.loops.grid import GRID
from respona.spikes.loops.sweeps import SPREADS
from respona.spikes.model import amplitudes
from respona.spikes.model.amplitudes import Belief

HIGHEST_LOG_GAIN = 30.0
LEVELS = (0.025, 0.975)
TRACE_PASSES = 8  # a clean trace ties overlapping amplitudes tightly


@dataclass(frozen=True)
class Base:
    """The drive without events."""

    by_block: np.ndarray
    of_terms: np.ndarray | None = None  # (segments,)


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

    def restricted_to(self, blocks: np.ndarray) -> "Sweep":
        segments = self.weights.timeline.spread_blocks(blocks)
        return replace(
            self,
            score=self.score * blocks[:, None],
            shared=self.shared * blocks[:, None],
            residuals=lambda: self.residuals() * segments,
            block_residuals=self.block_residuals * blocks,
            weights=Sums(self.weights.timeline, self.weights.by_segment * segments),
        )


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
        if attributes.keys() & {"totals", "timeline"}:
            for cached in ("_counts", "_cell_counts"):
                vars(other).pop(cached, None)
        return other

    def restricted_to(self, blocks: np.ndarray) -> Self:
        segments = self.timeline.spread_blocks(blocks)
        return self.changed(totals=self.totals * segments, exposure=self.exposure * segments)

    def dispersions_at(self, drive: np.ndarray, seconds: np.ndarray) -> np.ndarray:
        """The variance about this drive over the model's own, in pieces of observed time about so long."""
        ends = self.timeline.piece_ends(seconds.min())
        before = self._residuals_before(self.mean(drive), ends)
        joined = np.maximum(np.rint(seconds / max(seconds.min(), ends[1])), 1).astype(int)
        squares = {count: (np.diff(before[:-1:count], append=before[-1]) ** 2).sum() for count in set(joined)}
        return np.array([squares[count] for count in joined]) / self.variance(drive)

    def dispersion_at(self, drive: np.ndarray, seconds: float) -> float:
        return float(self.dispersions_at(drive, np.array([seconds]))[0])

    def mean(self, drive: np.ndarray) -> np.ndarray:
        return drive

    def spread(self, base: Base) -> np.ndarray:
        drive = self.timeline.spread_blocks(base.by_block)
        return drive if base.of_terms is None else self.combine(drive, base.of_terms)

    def predicted(self, base: Base, kernels: np.ndarray, belief: Belief) -> np.ndarray:
        """The drive whose mean is that over these amplitudes."""
        return self.driven(base, kernels, belief)

    @abstractmethod
    def lift(self, linear: np.ndarray) -> np.ndarray:
        """From the scale on which effects add to that of the drive."""

    @abstractmethod
    def first_level(self) -> float: ...

    @abstractmethod
    def driven(self, base: Base, kernels: np.ndarray, belief: Belief) -> np.ndarray:
        """The drive once events with these amplitudes act on `base`."""

    @abstractmethod
    def by_block(self, response: np.ndarray | None) -> Self | None:
        """With a segment for each block, if that says all of a baseline beside this part of the drive."""

    @abstractmethod
    def variance(self, drive: np.ndarray) -> float:
        """Of the grand total, at a dispersion of one."""

    @abstractmethod
    def moments(self, drive: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each segment's residual and weight."""

    @abstractmethod
    def sweep(
        self, base: Base, kernels: np.ndarray, prior: np.ndarray, belief: Belief, sharpness: np.ndarray
    ) -> Sweep: ...

    @abstractmethod
    def with_learned_dispersion(self, drive: np.ndarray, seconds: float) -> Self: ...

    @abstractmethod
    def summarise(self, sweep: Sweep, kernels: np.ndarray, prior: np.ndarray, sharpness: np.ndarray) -> np.ndarray:
        """(events, 4): each amplitude's mean, its interval, and the probability that the event was answered."""

    @abstractmethod
    def misfit(self, drive: np.ndarray, segments: np.ndarray) -> float:
        """Of a drive on these segments, up to a constant: nats for spikes, squared error for a trace."""

    @abstractmethod
    def gain_units(self) -> np.ndarray:
        """By block, what a fall in misfit is divided by, to give bits per spike or the share of variance explained."""

    @abstractmethod
    def _residuals_before(self, means: np.ndarray, ends: np.ndarray) -> np.ndarray:
        """Their running sum at these moments of the timeline's clock."""

    def _thresholds(self, means: np.ndarray) -> np.ndarray:
        """An event counts as answered above a third of its kernel's mean amplitude."""
        kernel_of = self.timeline.kernel_of
        return np.maximum(np.bincount(kernel_of, means) / np.bincount(kernel_of), 1e-9)[kernel_of] / 3


class Spikes(Noise):
    """Poisson; or, given a `slot` that holds at most one spike, binomial with odds of drive * slot."""

    combine, least_dispersion = np.multiply, 1.0

    def __init__(self, timeline: Timeline, times: np.ndarray, slot: float = 0.0) -> None:
        super().__init__(timeline, times, timeline.count(times), timeline.exposure)
        self.slot, self._on_clock = slot, timeline.on_clock(times)

    @cached_property
    def _counts(self) -> Sums:
        return Sums(self.timeline, self.totals)

    @cached_property
    def _cell_counts(self) -> np.ndarray:
        """Only a sweep needs these, and a search has far too many cells for them."""
        return padded(self._counts.by_cell)

    @property
    def block_counts(self) -> np.ndarray:
        return self._counts.by_block

    def lift(self, linear: np.ndarray) -> np.ndarray:
        return np.exp(linear)

    def mean(self, drive: np.ndarray) -> np.ndarray:
        return drive / (1 + drive * self.slot) if self.slot else drive

    def first_level(self) -> float:
        return np.log(self.totals.sum() / self.exposure.sum())

    def driven(self, base: Base, kernels: np.ndarray, belief: Belief) -> np.ndarray:
        return self._rates(base, _tables(kernels)[1], belief)[0]

    def predicted(self, base: Base, kernels: np.ndarray, belief: Belief) -> np.ndarray:
        return self._rates(base, _tables(kernels)[1], belief, float(base.by_block.mean()) * self.slot)[0]

    def by_block(self, response: np.ndarray | None) -> Self | None:
        if self.slot:
            return None
        exposure = self.timeline.sum_blocks(self.exposure, response)
        return self.changed(timeline=self.timeline.of_blocks, totals=self.block_counts, exposure=exposure)

    def variance(self, drive: np.ndarray) -> float:
        return self.exposure @ (drive / (1 + drive * self.slot) ** 2 if self.slot else drive)

    def moments(self, drive: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        expected = self.exposure * self.mean(drive) * (1 / self.dispersion)
        weights = expected / (1 + drive * self.slot) if self.slot else expected
        return self.totals * (1 / self.dispersion) - expected, weights

    def sweep(self, base: Base, kernels: np.ndarray, prior: np.ndarray, belief: Belief, sharpness: np.ndarray) -> Sweep:
        timeline, (boost, by_point) = self.timeline, _tables(kernels)
        rates, gain = self._rates(base, by_point, belief)
        # The binomial's log(1 + odds) lies under its tangent, which leaves a Poisson with less exposure.
        free = 1 / (1 + rates * self.slot) if self.slot else None
        posterior, cavity, slope, running = sweeps.sweep_spikes(
            timeline.cuts, timeline.kernel_of, timeline.longest, self._cell_counts,
            self.exposure if free is None else self.exposure * free, 1 / self.dispersion, padded(kernels), boost,
            by_point, prior, sharpness, gain, rates,
        )  # fmt: skip
        belief, slope, expected = Belief.of(posterior), slope.reshape(len(prior), -1), Sums(timeline, rates, running)
        counts, due = self._counts, expected.by_value(slope, len(kernels))
        weights = expected if free is None else Sums(timeline, rates * free)
        return Sweep(
            belief,
            cavity,
            slope,
            score=counts.by_value(belief.means, len(kernels)) / self.dispersion - due,
            shared=due if free is None else weights.by_value(slope, len(kernels)),
            residuals=lambda: self.totals / self.dispersion - rates,
            block_residuals=counts.by_block / self.dispersion - expected.by_block,
            weights=weights,
        )

    def _rates(
        self, base: Base, by_point: np.ndarray, belief: Belief, odds: float = 0.0
    ) -> tuple[np.ndarray, np.ndarray]:
        """With each cell's gain."""
        gain = mean_gains(belief.probabilities, by_point, self.timeline.kernel_of, odds)
        rates = loops.apply_gains(self.timeline.cuts, gain, self.timeline.block_cuts, base.by_block)
        return rates if base.of_terms is None else rates * base.of_terms, gain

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
        due = np.log1p(drive * self.slot) / self.slot if self.slot else drive
        return float(self.exposure[segments] @ due - self.totals[segments] @ np.log(drive))

    def gain_units(self) -> np.ndarray:
        return self.block_counts * np.log(2)

    def _residuals_before(self, means: np.ndarray, ends: np.ndarray) -> np.ndarray:
        due = np.interp(ends, self.timeline.clock, loops.running_sum(self.exposure * means))
        return _sums_before(ends, self._on_clock) - due


def _sums_before(ends: np.ndarray, moments: np.ndarray, values: np.ndarray | None = None) -> np.ndarray:
    """The values' sum, or else the count of the moments, before each of the evenly spaced `ends`."""
    return np.cumsum(np.bincount((moments / ends[1]).astype(int).clip(max=len(ends) - 2) + 1, values, len(ends)))


def boosts(kernels: np.ndarray) -> np.ndarray:
    """(kernels, lags, grid) factors on the rate."""
    return np.exp(np.clip(kernels[..., None] * GRID, -HIGHEST_LOG_GAIN / 2, HIGHEST_LOG_GAIN)).astype(np.float32)


def mean_gains(probabilities: np.ndarray, by_point: np.ndarray, kernel_of: np.ndarray, odds: float) -> np.ndarray:
    """(events, lags) from (kernels, grid, lags) factors.

    Given a slot's usual `odds` of a spike, its probability is averaged: a rare huge amplitude can only fill the slot.
    """
    if not odds:
        return amplitudes.each_by_its_kernel(probabilities, by_point, kernel_of)
    empty = 1 / (1 + odds * by_point)
    return mean_gains(probabilities, by_point * empty, kernel_of, 0) / mean_gains(probabilities, empty, kernel_of, 0)


def _tables(kernels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The boosts with their lags padded, and the same as (kernels, grid, lags)."""
    boost = aligned(boosts(padded(kernels)))
    return boost, aligned(boost.transpose(0, 2, 1))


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

    def driven(self, base: Base, kernels: np.ndarray, belief: Belief) -> np.ndarray:
        return self.spread(base) + self.timeline.spread_cells(belief.means[:, None] * kernels[self.timeline.kernel_of])

    def by_block(self, response: np.ndarray | None) -> Self:
        totals, exposure = (self.timeline.sum_blocks(part) for part in (self.totals, self.exposure))
        explained = 0 if response is None else self.timeline.sum_blocks(self.exposure, response)
        return self.changed(timeline=self.timeline.of_blocks, totals=totals - explained, exposure=exposure)

    def variance(self, drive: np.ndarray) -> float:
        return self.exposure.sum()

    def moments(self, drive: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return (self.totals - self.exposure * drive) / self.dispersion, self.exposure / self.dispersion

    def sweep(self, base: Base, kernels: np.ndarray, prior: np.ndarray, belief: Belief, sharpness: np.ndarray) -> Sweep:
        timeline, means = self.timeline, belief.means.copy()
        residuals, by_segment = self.moments(self.driven(base, kernels, belief))
        weights, own = Sums(timeline, by_segment), kernels[timeline.kernel_of]
        curvatures = _curvatures(weights, own)
        posterior, variances = sweeps.sweep_trace(
            timeline.cuts, timeline.kernel_of, timeline.longest, kernels, prior, by_segment, curvatures, residuals,
            means, TRACE_PASSES,
        )  # fmt: skip
        left = Sums(timeline, residuals)
        score = left.by_value(means, len(kernels))
        score -= weights.by_value(variances, len(kernels)) * kernels.ravel()
        cavity = self._mixture(own, means, left, sharpness * curvatures)[0].clip(min=1e-20).astype(np.float32)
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

    def with_learned_dispersion(self, drive: np.ndarray, seconds: float) -> Self:
        """The samples' variance, or more where neighbouring samples share their noise."""
        white = np.mean((self.values - drive[self.segments]) ** 2)
        return self.changed(dispersion=max(self.least_dispersion, white, self.dispersion_at(drive, seconds)))

    def summarise(self, sweep: Sweep, kernels: np.ndarray, prior: np.ndarray, sharpness: np.ndarray) -> np.ndarray:
        own = kernels[self.timeline.kernel_of]
        left, curvatures = Sums(self.timeline, sweep.residuals()), sharpness * _curvatures(sweep.weights, own)
        weights, centres, spreads = self._mixture(own, sweep.belief.means, left, curvatures)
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
        return float((self.exposure[segments] * drive - 2 * self.totals[segments]) @ drive)

    def gain_units(self) -> np.ndarray:
        return self.timeline.sum_blocks(self.exposure)

    def _mixture(
        self, own: np.ndarray, means: np.ndarray, residuals: Sums, curvatures: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """In the cavity, each grid point's likelihood, and the centre and spread that its normal takes on."""
        curvature = curvatures[:, None]
        linear = (residuals.by_cell * own).sum(axis=1, keepdims=True) + curvature * means[:, None]
        log_likelihood, centres, shrink = sweeps.normal_point.py_func(GRID, SPREADS, linear, curvature)  # type: ignore[attr-defined]
        likelihood = np.exp(log_likelihood - log_likelihood.max(axis=1, keepdims=True)) * np.sqrt(shrink)
        return likelihood, centres, SPREADS * np.sqrt(shrink)

    def _residuals_before(self, means: np.ndarray, ends: np.ndarray) -> np.ndarray:
        return _sums_before(ends, self.timeline.on_clock(self.times), self.values - means[self.segments])


def _curvatures(weights: Sums, own: np.ndarray) -> np.ndarray:
    """Of the log likelihood in each amplitude, from each event's own kernel."""
    return (weights.by_cell * own**2).sum(axis=1)
