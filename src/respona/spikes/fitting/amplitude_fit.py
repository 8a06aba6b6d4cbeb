"""Single events of positive size: variational EM with the amplitudes integrated out.

    log rate(t) = the mean model's other terms + baseline(t) + sum over events of amplitude * kernel(t - event time)

It starts from the mean rate's kernels. Each round gives every event a posterior over its amplitude, takes a Newton
step on the kernels and the baseline together, and learns the amplitudes' prior again.
"""

from typing import Protocol, Self

import numpy as np

from respona.spikes.design.shapes import Shapes
from respona.spikes.design.timeline import Sums
from respona.spikes.loops import pairs
from respona.spikes.model import amplitudes, priors
from respona.spikes.model.amplitudes import AmplitudePrior, Belief
from respona.spikes.model.baseline import Baseline, FreeBaseline
from respona.spikes.model.coupling import Coupling
from respona.spikes.model.observations import Observations, Sweep
from respona.spikes.model.priors import Priors, Quadratic

# A stage ends with a step this short, in posterior standard deviations. The smoothing is learned again between stages.
TOLERANCES, TOLERANCES_FROM_BELOW = (2.0, 0.6), (4.0, 1.0, 0.5, 0.3)
# They widen only where a standard deviation is tiny and a round is slow: beyond so many events to a kernel, and cells.
MANY_EVENTS, MANY_CELLS = 2500, 500_000
MORE_STAGES = 4  # while the noise still halves: in a clean trace, the amplitudes explain nearly all of it
UNSETTLED = 2.0
MAX_ROUNDS, RECOUPLE_EVERY = 30, 3
LONGEST_STEP = 1.0  # in log rate: the quadratic model of an exponential holds no farther
_PADDING_VARIANCE = 1e-12


class KernelPrior(Protocol):
    """Free and smooth kernels, or ones that are held to given shapes."""

    def added_to(self, information: np.ndarray) -> np.ndarray: ...

    def mode(self, likelihood: Quadratic) -> np.ndarray: ...

    def relearned(self, likelihood: Quadratic, values: np.ndarray, of_counts: list[bool]) -> Self: ...


def smooth_prior(shapes: list[Shapes], covariances: list[np.ndarray], lags: int) -> Priors:
    """On (kernels, lags) values, which are zero beyond each kernel's own length. The kernels' priors come first."""
    places = [slice(index * lags, index * lags + len(covariance)) for index, covariance in enumerate(covariances)]
    padding = [slice(place.stop, place.start + lags) for place in places if place.stop < place.start + lags]
    held = [np.eye(place.stop - place.start) * _PADDING_VARIANCE for place in padding]
    return Priors(
        [*shapes, *(Shapes.fixed(covariance) for covariance in held)], [*places, *padding], [*covariances, *held]
    )


class AmplitudeFit:
    """One unit's state. Its parts are replaced and never written to, so copies are cheap."""

    sweep: Sweep
    likelihood: Quadratic  # of the kernels' values, with the baseline free
    keeps_mean_rate = True  # whether a kernel is resized when its amplitudes' variance changes

    def __init__(
        self,
        data: Observations,
        baseline: Baseline,
        kernels: np.ndarray,
        kernel_prior: KernelPrior,
        piece_seconds: float,
    ) -> None:
        """`kernels` is (kernels, lags), for an event of mean amplitude."""
        self.data, self.timeline, self.baseline = data, data.timeline, baseline
        self.kernels, self.kernel_prior, self.piece_seconds = kernels, kernel_prior, piece_seconds
        self.prior = AmplitudePrior.first(self.timeline.kernel_of)
        self.belief = Belief.of(self.prior.by_event)
        self.uncouple()

    def uncouple(self) -> None:
        """Forgets the corrections for overlap: each likelihood's share of its curvature, and those of the gradient."""
        self.sharpness = np.ones(len(self.timeline.kernel_of))
        self.score_correction, self.residual_correction = np.zeros(self.kernels.size), np.zeros(self.timeline.blocks)

    def drive(self) -> np.ndarray:
        return self.data.driven(self.baseline.levels, self.kernels, self.belief)

    def typical(self) -> np.ndarray:
        """(events, grid) what is known of each amplitude before its spikes are seen."""
        return amplitudes.without_tail(self.prior.by_event, len(self.sharpness))

    def converge(self, tolerances: tuple[float, ...] = TOLERANCES, momentum: float = 0.0) -> bool:
        """Runs to the end, and says whether the estimate settled."""
        fewest, cells = np.bincount(self.timeline.kernel_of).min(), self.timeline.cuts.size
        widening = max(1, min(np.sqrt(fewest / MANY_EVENTS), cells / MANY_CELLS))
        for stage in range(len(tolerances) + MORE_STAGES):
            before = self.data.dispersion
            if stage > 0:
                self.data = self.data.with_learned_dispersion(self.drive(), self.piece_seconds, self._fitted())
            length = self._settle(tolerances[min(stage, len(tolerances) - 1)] * widening, stage > 0, momentum)
            if not np.isfinite(length):
                return False
            if stage >= len(tolerances) - 1 and self.data.dispersion > before / 2:
                break
        self.sweep_events()
        return bool(length < UNSETTLED * widening and np.isfinite(self.belief.means).all())

    def converge_from_below(self) -> bool:
        """For responses so strong that single events are plain to see.

        At full size, the first of two overlapping events would take the spikes of both and keep them. And the spread
        of the amplitudes would pass for bursts.
        """
        self.kernels, self.keeps_mean_rate = self.kernels / 2, False
        self.data = self.data.changed(dispersion=min(self.data.dispersion, 1.0))
        return self.converge(TOLERANCES_FROM_BELOW)

    def _fitted(self) -> float:
        """The amplitudes' degrees of freedom: the shares of their variances that the data have removed."""
        left = amplitudes.variances(self.belief.probabilities) / self.prior.variance[self.timeline.kernel_of]
        return max(float((1 - left).sum()), 0)

    def _settle(self, tolerance: float, relearn: bool, momentum: float) -> float:
        """Rounds until a step is so short, damped where they swing. Returns the last step's length."""
        damping, previous, before = 1.0, np.zeros(self.kernels.size), self.kernels
        for turn in range(MAX_ROUNDS):
            step, length = self.improve(relearn and turn == 0, damping, turn % RECOUPLE_EVERY == 0)
            if not length >= tolerance:
                break
            overshot = step @ previous < -0.7 * previous @ previous
            onward = momentum * (self.kernels - before) * (step @ previous > 0)
            before, self.kernels = self.kernels, self.kernels + onward
            damping, previous = (damping / 2 if overshot else min(1.0, damping * 1.2)), step
        return length

    def improve(self, relearn: bool, damping: float = 1.0, recouple: bool = False) -> tuple[np.ndarray, float]:
        """One round. Returns the kernels' undamped step, and its length."""
        before = self.kernels.ravel()
        self.sweep_events()
        if not np.isfinite(self.sweep.block_residuals).all():  # overlapping gains have overflowed
            return before, np.nan
        if recouple:
            self.recouple()
        free = self.linearise(relearn)
        if relearn:
            self.kernel_prior = self.kernel_prior.relearned(
                self.likelihood, before, [self.data.likelihood.of_spikes] * len(self.kernels)
            )
        step = self.kernel_prior.mode(self.likelihood) - before
        share = damping / max(1, np.abs(step).max() / LONGEST_STEP)
        target = free.after(share * step)
        self.baseline = self.baseline.toward(target, LONGEST_STEP)
        self.kernels = (before + share * step).reshape(self.kernels.shape) * self._learn_amplitude_prior(share)[:, None]
        step = (self.kernels.ravel() - before) / share
        return step, float(
            np.sqrt(abs(step @ self.kernel_prior.added_to(self.likelihood.information) @ step) / len(self.kernels))
        )

    def sweep_events(self) -> None:
        self.sweep = self.data.sweep(
            self.baseline.levels, self.kernels, self.prior.by_event, self.belief, self.sharpness
        )
        self.belief = self.sweep.belief

    def plain_information(self) -> np.ndarray:
        """On the kernels' values, with the amplitudes and the baseline held."""
        timeline, sweep = self.timeline, self.sweep
        return pairs.kernel_information(
            sweep.weights.at_cuts, timeline.reach, timeline.aheads, timeline.kernel_of, sweep.slope, len(self.kernels)
        )

    def linearise(self, relearn: bool = False) -> FreeBaseline:
        """Sets the kernels' quadratic log likelihood from the last sweep."""
        sweep = self.sweep
        by_block = sweep.block_residuals + self.residual_correction, sweep.weights.by_block
        free = FreeBaseline(self.baseline.relearned(*by_block) if relearn else self.baseline, *by_block, sweep.shared)
        information = free.information(self.plain_information())
        score = free.score(sweep.score.sum(axis=0) + self.score_correction)
        self.likelihood = Quadratic(score + information @ self.kernels.ravel(), information)
        return free

    def coupling(self) -> Coupling:
        return Coupling(self.kernels, self.sweep.weights, amplitudes.variances(self.prior.by_event))

    def recouple(self) -> None:
        """What independent posteriors miss where events overlap, from a normal approximation to the joint one."""
        coupling, of_spikes, sweep = self.coupling(), self.data.likelihood.of_spikes, self.sweep
        self.sharpness = coupling.sharpness(self.baseline.precision)
        by_cell, variance = coupling.neglected(of_spikes)
        self.score_correction = self.timeline.sum_kernels(by_cell, len(self.kernels))
        if of_spikes:  # amplitudes that offset each other vary less in sum, so fewer spikes are due
            excess = Sums(self.timeline, np.expm1(variance.clip(-2, 2, variance) * 0.5) * sweep.weights.by_segment)
            self.score_correction = self.score_correction - excess.by_value(sweep.slope, len(self.kernels)).sum(axis=0)
            self.residual_correction = -excess.by_block

    def covariance(self) -> np.ndarray:
        """Of the kernels' values, with the amplitudes and the baseline integrated out."""
        coupling, sweep = self.coupling(), self.sweep
        lost, lost_shared = coupling.lost(sweep.slope)
        weights = coupling.block_weights()
        free = FreeBaseline(self.baseline, np.zeros(len(weights)), weights, sweep.shared - lost_shared)
        information = free.information(self.plain_information() - lost)
        # Rounding, and events that straddle two blocks, can leave a direction a hair below zero.
        if not priors.is_definite(self.kernel_prior.added_to(2 * information)):
            strengths, directions = np.linalg.eigh(information)
            information = (directions * strengths.clip(min=0)) @ directions.T
        return priors.inverse(self.kernel_prior.added_to(information))

    def _learn_amplitude_prior(self, share: float) -> np.ndarray:
        """Also divides the amplitudes by their mean, and returns what each kernel must take over.

        Newton steps alone would creep along this trade, which the spikes cannot see.
        """
        kernel_of, expected = self.timeline.kernel_of, amplitudes.means_of(self.prior.by_event)
        scales = np.clip(np.bincount(kernel_of, self.belief.means) / np.bincount(kernel_of, expected), 0.5, 2)
        before, bends = self.prior.variance, self._bends()
        self.prior = self.prior.relearned(self.sweep.cavity, scales, bends)
        factors = scales**share * amplitudes.size_for_same_rate(bends, self.prior.variance - before)
        self.belief = self.belief.divided(scales**share, kernel_of)
        return factors

    def _bends(self) -> np.ndarray:
        """By how much of its size each kernel's mean response grows with its amplitudes' variance."""
        if not (self.data.likelihood.of_spikes and self.keeps_mean_rate):
            return np.zeros(len(self.kernels))
        weights = np.diag(self.likelihood.information).reshape(self.kernels.shape).clip(min=0) * self.kernels**2
        return (weights * self.kernels).sum(axis=1) / np.maximum(2 * weights.sum(axis=1), 1e-300)
