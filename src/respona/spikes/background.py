"""What a unit does without events: the baseline, and terms for its breathing and its own recent spikes.

A Newton step on the kernels must move these too, so this is also where such a step is put together.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from respona.spikes import loops
from respona.spikes.baseline import Baseline
from respona.spikes.noise import Noise
from respona.spikes.timeline import Timeline

LONGEST_STEP = 1.0  # in log rate: the quadratic model of an exponential holds no farther
MAX_ROUNDS = 30


@dataclass(frozen=True)
class Terms:
    columns: np.ndarray  # (segments, terms), column after column in memory
    precisions: np.ndarray  # (terms,) of the coefficients' normal priors

    @classmethod
    def none(cls, timeline: Timeline) -> "Terms":
        return cls(np.empty((len(timeline.exposure), 0)), np.empty(0))


@dataclass(frozen=True)
class Information:
    """On the kernel values, then the terms' coefficients."""

    own: np.ndarray
    shared: np.ndarray  # (blocks, parameters) with the baseline

    @classmethod
    def of(
        cls, timeline: Timeline, terms: Terms, weights: np.ndarray, slope: np.ndarray, kernels: int
    ) -> "Information":
        values = kernels * slope.shape[1]
        own, shared = np.empty((0, 0)), np.empty((timeline.blocks, 0))
        if values:
            own, shared = loops.kernel_information(
                timeline.cuts, timeline.kernel_of, timeline.block_cuts, slope, weights, values
            )
            own = own + own.T
        if not len(terms.precisions):
            return cls(own, shared)
        weighted, cross = terms.columns.T * weights, np.empty((len(terms.precisions), values))
        for term, column in enumerate(weighted if values else ()):
            cross[term] = timeline.sum_kernels(timeline.sum_cells(column) * slope, kernels)
        own = np.block([[own, cross.T], [cross, weighted @ terms.columns]])
        return cls(own, np.hstack([shared, timeline.sum_blocks(weighted).T]))


@dataclass(frozen=True)
class Background:
    baseline: Baseline
    terms: Terms
    coefficients: np.ndarray

    @classmethod
    def first(cls, noise: Noise, terms: Terms) -> "Background":
        baseline = Baseline(noise.first_level(), np.zeros(noise.timeline.blocks))
        return cls(baseline, terms, np.zeros(len(terms.precisions)))

    @classmethod
    def fitted(cls, noise: Noise, terms: Terms, response: np.ndarray | None = None) -> "Background":
        """From nothing, beside the events' fixed part of the drive."""
        return cls.first(noise, terms).refitted(noise, response)

    def refitted(self, noise: Noise, response: np.ndarray | None) -> "Background":
        background, terms, no_kernels = self, self.terms, np.empty((0, 0))
        for _ in range(MAX_ROUNDS):
            drive = background.drive(noise)
            residuals, weights = noise.moments(drive if response is None else noise.combine(drive, response))
            information = Information.of(noise.timeline, terms, weights, no_kernels, 0)
            *_, after = background.eliminate(noise.timeline, residuals, weights, np.empty(0), information)
            target = after(np.empty(0))
            farthest = background.distance(target)
            background = background.toward(target, 1 / max(1, farthest / LONGEST_STEP))
            if farthest < 0.01:
                break
        return background

    def drive(self, noise: Noise, by_block: np.ndarray | None = None) -> np.ndarray:
        """By default with each block's own baseline."""
        drive = noise.timeline.spread_blocks(noise.lift(self.baseline.log_rates if by_block is None else by_block))
        if len(self.coefficients):
            return noise.combine(drive, noise.lift(self.terms.columns @ self.coefficients))
        return drive

    def distance(self, other: "Background") -> float:
        moves = np.append(other.baseline.log_rates - self.baseline.log_rates, other.coefficients - self.coefficients)
        return np.abs(moves).max()

    def toward(self, target: "Background", share: float) -> "Background":
        coefficients = self.coefficients + share * (target.coefficients - self.coefficients)
        return replace(self, baseline=self.baseline.toward(target.baseline, share), coefficients=coefficients)

    def eliminate(
        self,
        timeline: Timeline,
        residuals: np.ndarray,
        weights: np.ndarray,
        score: np.ndarray,
        information: Information,
    ) -> tuple[np.ndarray, np.ndarray, Callable[[np.ndarray], "Background"]]:
        """The kernels' score and information with the background free, and the function from their step to it."""
        block_residuals, block_weights = timeline.sum_blocks(residuals), timeline.sum_blocks(weights)
        baseline = self.baseline.relearned(block_residuals, block_weights)
        lost_score, lost, baseline_after = baseline.eliminate(block_residuals, block_weights, information.shared)
        values, own = len(score), information.own - lost
        if not len(self.coefficients):
            return score - lost_score, own, lambda step: replace(self, baseline=baseline_after(step))
        score = np.r_[score, residuals @ self.terms.columns - self.terms.precisions * self.coefficients] - lost_score
        cross = own[values:, :values]
        solved = np.linalg.solve(own[values:, values:] + np.diag(self.terms.precisions), np.c_[cross, score[values:]])

        def after(step: np.ndarray) -> Background:
            change = solved @ np.append(-step, 1)
            return Background(baseline_after(np.r_[step, change]), self.terms, self.coefficients + change)

        return score[:values] - cross.T @ solved[:, -1], own[:values, :values] - cross.T @ solved[:, :-1], after
