"""The model of a unit's mean rate: a generalised linear model in which every term learns its own smoothness.

    log mean rate(t) = baseline(block of t) + sum over terms of columns(t) @ coefficients

Newton's method finds the posterior's mode. Between its stages, the priors and the dispersion are learned again.
"""

import copy
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from respona.spikes.design.matrix import DesignMatrix
from respona.spikes.design.terms import Term
from respona.spikes.fitting.batch import Batch, Point, Sums
from respona.spikes.model import priors
from respona.spikes.model.baseline import Baseline, FreeBaseline
from respona.spikes.model.priors import Priors, Quadratic

# A stage ends with a step this short, in posterior standard deviations for each term.
TOLERANCES = (8.0, 3.0, 1.0, 0.3)
MAX_ROUNDS = 40
SETTLED_RATIO = 1.1
SMALL_RISE = 0.3  # in log rate: a step that rises no more is taken whole


class MeanFit:
    """One unit's state. Its parts are replaced and never written to, so copies are cheap."""

    sums: Sums  # at `evaluated`, from which the coefficients are a short step away
    evaluated: Point

    def __init__(self, batch: Batch, lane: int, first: Priors) -> None:
        self.matrix, self.likelihood, self.priors = batch.matrix, batch.likelihood, first
        self.count, self.present = len(batch.activities[lane].times), batch.present[lane]
        self.coefficients, self.term_count = np.zeros(self.matrix.size), len(self.matrix.terms)
        seconds = self.matrix.blocks.seconds @ self.present
        level = self.likelihood.linear(self.count / seconds) if self.likelihood.of_spikes else 0.0
        self.baseline, self.dispersion = Baseline.flat(level, len(self.present)), 1.0

    @property
    def point(self) -> Point:
        return Point(self.coefficients, self.baseline.levels)

    @property
    def is_whole(self) -> bool:
        """A model that lacks terms keeps the whole one's priors and dispersion."""
        return len(self.matrix.terms) == self.term_count

    def reduced_to(self, smaller: DesignMatrix) -> "MeanFit":
        """A start for the model of some of the terms."""
        fit, kept = copy.copy(self), self.matrix.mask(smaller.terms)
        fit.matrix, fit.coefficients = smaller, self.coefficients[kept]
        fit.priors = self.priors.among(kept)
        lost = self.sums.shared @ (self.coefficients * ~kept) / np.maximum(self.sums.weights, 1e-12)
        levels, mean = self.baseline.levels + lost / 2, self.baseline.mean + np.average(lost, weights=self.present) / 2
        fit.baseline = replace(self.baseline, levels=levels, mean=mean)
        return fit

    def under_first_priors(self, terms: Sequence[Term], first: Priors) -> "MeanFit":
        """With these terms back under the priors that the fit began with, and the other terms held."""
        fit, chosen = copy.copy(self), self.matrix.mask(terms)
        fit.coefficients = self.coefficients.copy()
        fit.coefficients[chosen] = first.among(chosen).mode(self.local.likelihood.of_part(chosen, self.coefficients))
        fit.baseline = self.local.baseline.after(fit.coefficients - self.evaluated.coefficients)
        covariances = [
            (first if chosen[place].all() else self.priors).covariances[index]
            for index, place in enumerate(first.places)
        ]
        fit.priors = replace(first, covariances=covariances)
        return fit

    def evaluate(self, sums: Sums, relearn: bool) -> None:
        """Takes the sums at the present point."""
        self.sums, self.evaluated = sums, self.point
        if relearn:
            self.dispersion = self._dispersion() if self.is_whole else self.dispersion
            self.baseline = self.baseline.relearned(sums.residuals / self.dispersion, sums.weights / self.dispersion)
        self.local = Expansion(self, sums)
        if relearn and self.is_whole:
            self.priors = self.priors.relearned(self.local.likelihood, self.coefficients, self.of_counts)

    @property
    def of_counts(self) -> list[bool]:
        """Whether each term's values scale counts of spikes."""
        return [self.likelihood.of_spikes and not term.is_signed for term in self.matrix.terms]

    @cached_property
    def covariance(self) -> np.ndarray:
        """Of the coefficients, once the fit has ended."""
        return priors.inverse(self.priors.added_to(self.local.likelihood.information))

    def newton_step(self) -> tuple[np.ndarray, float]:
        """With its length."""
        precision = self.priors.added_to(self.local.likelihood.information)
        step = priors.solve(precision, self.local.likelihood.linear) - self.coefficients
        moves = self.local.baseline.after(step).levels - self.baseline.levels
        # The blocks count as one more term.
        of_blocks = self.sums.weights @ (moves + self.local.block_means(step)) ** 2 / self.dispersion / len(moves)
        return step, float(np.sqrt(abs(step @ precision @ step) / self.term_count + of_blocks))

    def move(self, step: np.ndarray, rises: np.ndarray) -> None:
        """`rises` are the most that the step raises each block's linear predictor."""
        target = self.local.baseline.after(step)
        moves = target.levels - self.baseline.levels
        within = (rises - self.local.block_means(step))[self.present].max()
        share = float(self.likelihood.safe(within) / within) if within > SMALL_RISE else 1.0
        if share < 1:
            step, target = share * step, self.local.baseline.after(share * step)
            moves = target.levels - self.baseline.levels
        whole = moves + self.local.block_means(step)
        excess = np.where((whole > SMALL_RISE) & self.present, whole - self.likelihood.safe(whole), 0)
        self.coefficients, self.baseline = self.coefficients + step, replace(target, levels=target.levels - excess)

    def _dispersion(self) -> float:
        """The pieces' variance over the likelihood's, so that a burst does not count as many witnesses."""
        residuals, weights = self.sums.pieces.astype(float)
        least = self.likelihood.least_dispersion
        if not self.likelihood.of_spikes:  # the samples' own variance, whose squares sum to their count
            least = max(least, 1 + 2 * self.sums.misfits.sum() / self.count)
        return max(least, residuals @ residuals / weights.sum())


class Expansion:
    """The log likelihood about a fit's evaluated point, with the baseline integrated out."""

    def __init__(self, fit: MeanFit, sums: Sums) -> None:
        self.sums, self._dispersion = sums, fit.dispersion
        baseline = replace(fit.baseline, levels=fit.evaluated.levels)
        weighed = (part / fit.dispersion for part in (sums.residuals, sums.weights, sums.shared))
        self.baseline = FreeBaseline(baseline, *weighed)
        information = self.baseline.information(sums.information / fit.dispersion)
        score = self.baseline.score(sums.scores.sum(axis=0) / fit.dispersion)
        self.likelihood = Quadratic(score + information @ fit.evaluated.coefficients, information)

    @cached_property
    def block_scores(self) -> np.ndarray:
        """(blocks, coefficients)."""
        return self.baseline.block_scores(self.sums.scores / self._dispersion)

    def block_means(self, step: np.ndarray) -> np.ndarray:
        """What a step of the coefficients adds to each block's linear predictor, on average."""
        return self.sums.shared @ step / np.maximum(self.sums.weights, 1e-12)


def first_priors(matrix: DesignMatrix) -> Priors:
    return Priors.first([term.shapes() for term in matrix.terms], [matrix[term] for term in matrix.terms])


def converge(batch: Batch, fits: dict[int, MeanFit], tolerances: tuple[float, ...] = TOLERANCES) -> None:
    """Each lane's fit goes through the stages at its own pace, and then rests."""
    stages, is_new = dict.fromkeys(fits, 0), dict.fromkeys(fits, False)
    for _ in range(MAX_ROUNDS):
        if not (active := {lane: fit for lane, fit in fits.items() if stages[lane] < len(tolerances)}):
            return
        steps = {}
        for lane, sums in batch.sums({lane: fit.point for lane, fit in active.items()}).items():
            fit = fits[lane]
            spread, dispersion = max(fit.baseline.spread, 0.3), fit.dispersion
            fit.evaluate(sums, relearn=is_new[lane])
            steps[lane], length = fit.newton_step()
            is_new[lane] = length < tolerances[stages[lane]]
            # In a unit that comes and goes, the baseline takes over from the dispersion only bit by bit.
            is_shifting = max(fit.baseline.spread / spread, dispersion / fit.dispersion) > SETTLED_RATIO
            stages[lane] += is_new[lane] and not (is_shifting and stages[lane] == len(tolerances) - 1)
        for lane, rises in batch.largest_rises(steps).items():
            fits[lane].move(steps[lane], rises)
