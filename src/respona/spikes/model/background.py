"""What a unit does without events: the baseline, and terms for its breathing and its own recent spikes.

A Newton step on the kernels must move these too, so this is also where such a step is put together.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from respona.spikes.design.timeline import Sums, Timeline
from respona.spikes.loops import pairs
from respona.spikes.loops import segments as loops
from respona.spikes.model.baseline import Baseline
from respona.spikes.model.likelihoods import Base, Noise

LONGEST_STEP = 1.0  # in log rate: the quadratic model of an exponential holds no farther
MAX_ROUNDS = 30


@dataclass(frozen=True)
class Terms:
    columns: np.ndarray  # (segments, terms), column after column in memory
    precisions: np.ndarray  # (terms,) of the coefficients' normal priors

    @classmethod
    def none(cls, timeline: Timeline) -> "Terms":
        return cls(np.empty((len(timeline.exposure), 0)), np.empty(0))

    def joined(self, kernel_score: np.ndarray, residuals: np.ndarray) -> np.ndarray:
        """The score of the kernel values, and then that of the coefficients."""
        return np.append(kernel_score, residuals @ self.columns) if len(self.precisions) else kernel_score


@dataclass(frozen=True)
class Information:
    """On the kernel values, then the terms' coefficients."""

    own: np.ndarray
    shared: np.ndarray  # (blocks, parameters) with the baseline
    on_blocks: np.ndarray  # (blocks,) on the baseline itself

    @classmethod
    def at_sizes(cls, terms: Terms, weights: Sums, sizes: np.ndarray, kernels: int) -> "Information":
        """Where each event's amplitude is known."""
        return cls.of(terms, weights, weights.timeline.in_each_cell(sizes), weights.by_value(sizes, kernels))

    @classmethod
    def of(cls, terms: Terms, weights: Sums, slope: np.ndarray, shared: np.ndarray) -> "Information":
        """`shared` is that of the kernel values, of which there may be none."""
        timeline, own, kernels = weights.timeline, np.empty((0, 0)), shared.shape[1] // slope.shape[1]
        if kernels:
            own = pairs.kernel_information(
                weights.at_cuts, timeline.reach, timeline.aheads, timeline.kernel_of, slope, kernels
            )
        if not len(terms.precisions):
            return cls(own, shared, weights.by_block)
        products, with_blocks = loops.weighted_moments(timeline.block_cuts, terms.columns.T, weights.by_segment)
        information, values = np.zeros((len(own) + len(products),) * 2), len(own)
        information[:values, :values], information[values:, values:] = own, products
        for term, column in enumerate(terms.columns.T if kernels else (), start=values):
            cross = Sums(timeline, column * weights.by_segment).by_value(slope, kernels).sum(axis=0)
            information[term, :values] = information[:values, term] = cross
        return cls(information, np.hstack([shared, with_blocks]), weights.by_block)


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
    def fitted(
        cls, noise: Noise, terms: Terms, response: np.ndarray | None = None, blocks: np.ndarray | None = None
    ) -> "Background":
        """From nothing, beside the events' fixed part of the drive. By default to all blocks."""
        if not len(terms.precisions) and (pooled := noise.by_block(response)) is not None:
            noise, response = pooled, None
        noise = noise if blocks is None else noise.restricted_to(blocks)
        background, timeline = cls.first(noise, terms), noise.timeline
        for _ in range(MAX_ROUNDS):
            drive = background.drive(noise)
            residuals, weights = noise.moments(drive if response is None else noise.combine(drive, response))
            information = Information.of(
                terms, Sums(timeline, weights), np.empty((0, 1)), np.empty((timeline.blocks, 0))
            )
            score = terms.joined(np.empty(0), residuals)
            *_, after = background.eliminate(score, timeline.sum_blocks(residuals), information)
            target = after(np.empty(0))
            farthest = background.distance(target)
            background = background.toward(target, 1 / max(1, farthest / LONGEST_STEP))
            if farthest < 0.01:
                break
        return background

    def base(self, noise: Noise, by_block: np.ndarray | None = None) -> Base:
        """By default with each block's own baseline."""
        of_terms = noise.lift(self.terms.columns @ self.coefficients) if len(self.coefficients) else None
        return Base(noise.lift(self.baseline.log_rates if by_block is None else by_block), of_terms)

    def drive(self, noise: Noise, by_block: np.ndarray | None = None) -> np.ndarray:
        return noise.spread(self.base(noise, by_block))

    def distance(self, other: "Background") -> float:
        moves = other.baseline.log_rates - self.baseline.log_rates, other.coefficients - self.coefficients
        return np.abs(np.concatenate(moves)).max()

    def toward(self, target: "Background", share: float) -> "Background":
        if share == 1:
            return target
        coefficients = self.coefficients + share * (target.coefficients - self.coefficients)
        return Background(self.baseline.toward(target.baseline, share), self.terms, coefficients)

    def eliminate(
        self, score: np.ndarray, block_residuals: np.ndarray, information: Information
    ) -> tuple[np.ndarray, np.ndarray, Callable[[np.ndarray], "Background"]]:
        """The kernels' score and information with the background free, and the function from their step to it."""
        baseline = self.baseline.relearned(block_residuals, information.on_blocks)
        lost_score, lost, baseline_after = baseline.eliminate(
            block_residuals, information.on_blocks, information.shared
        )
        values, own, score = len(score) - len(self.coefficients), information.own - lost, score - lost_score
        if not len(self.coefficients):
            return score, own, lambda step: Background(baseline_after(step), self.terms, self.coefficients)
        score[values:] -= self.terms.precisions * self.coefficients
        cross = own[values:, :values]
        solved = np.linalg.solve(own[values:, values:] + np.diag(self.terms.precisions), np.c_[cross, score[values:]])

        def after(step: np.ndarray) -> Background:
            change = solved @ np.append(-step, 1)
            return Background(baseline_after(np.r_[step, change]), self.terms, self.coefficients + change)

        return score[:values] - cross.T @ solved[:, -1], own[:values, :values] - cross.T @ solved[:, :-1], after
