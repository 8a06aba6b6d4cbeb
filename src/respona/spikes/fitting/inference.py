"""One unit's fit: variational EM with the amplitudes integrated out.

    log rate(t) = background(t) + sum over events of amplitude * kernel(t - event time)

Each round gives every event a posterior over its amplitude, then takes a Newton step on the kernels and
the background together. The three priors (amplitudes, kernels, baseline) are learned on the way.
"""

import copy
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from respona.spikes.design.timeline import Sums
from respona.spikes.model import amplitudes
from respona.spikes.model.amplitudes import AmplitudePrior, Belief
from respona.spikes.model.background import LONGEST_STEP, MAX_ROUNDS, Background, Information, Terms
from respona.spikes.model.coupling import Coupling
from respona.spikes.model.effects import Effects
from respona.spikes.model.kernel_priors import KernelPriors
from respona.spikes.model.likelihoods import Noise, Sweep

# Steps are measured in posterior standard deviations. The smoothing is learned again between these stages.
TOLERANCES = (6.0, 1.5, 0.5, 0.15)
# They widen only where a standard deviation is tiny and a round is slow: beyond so many events to a kernel, and cells.
MANY_EVENTS, MANY_CELLS = 2500, 500_000
UNSETTLED = 2.0
RECOUPLE_EVERY = 3  # rounds


class UnitFit:
    """The state of one unit's fit. Its parts are replaced and never written to, so copies are cheap."""

    sweep: Sweep

    def __init__(self, noise: Noise, terms: Terms, kernel_priors: KernelPriors, effects: Effects | None = None) -> None:
        self.noise, self.timeline, self.kernel_priors, self.effects = noise, noise.timeline, kernel_priors, effects
        self.kernels = np.zeros(kernel_priors.shape)
        self.background = Background.first(noise, terms)
        self.prior = AmplitudePrior.first(self.timeline.kernel_of, effects is not None)
        self.belief = Belief.of(self.prior.by_event)
        self.uncouple()

    def uncouple(self) -> None:
        """`neglected` is what independent posteriors miss, in each block: of the score, and last of the residual."""
        self.sharpness = np.ones(len(self.timeline.kernel_of))
        self.neglected = np.zeros((self.timeline.blocks, self.kernels.size + len(self.background.coefficients) + 1))

    def restricted_to(self, blocks: np.ndarray) -> "UnitFit":
        """A copy whose next Newton step knows only the blocks marked true. A new sweep would see the others too."""
        part = copy.copy(self)
        part.sweep, part.neglected = self.sweep.restricted_to(blocks), self.neglected * blocks[:, None]
        return part

    def drive(self) -> np.ndarray:
        return self.noise.driven(self.background.base(self.noise), self.kernels, self.belief)

    def typical(self) -> Belief:
        """What is known of each amplitude before its spikes are seen."""
        return Belief.of(amplitudes.without_tail(self.prior.by_event, len(self.sharpness)))

    def converge(self, tolerances: tuple[float, ...] = TOLERANCES, momentum: float = 0.0) -> bool:
        """Run to the end, and say whether the estimate settled."""
        fewest, cells = np.bincount(self.timeline.kernel_of).min(), self.timeline.cuts.size
        widening = max(1, min(np.sqrt(fewest / MANY_EVENTS), cells / MANY_CELLS))
        for stage, tolerance in enumerate(tolerances):
            if stage > 0:
                self.noise = self.noise.with_learned_dispersion(self.drive(), self.kernel_priors.seconds / 4)
            length = self.settle(tolerance * widening, relearn=stage > 0, momentum=momentum)
        self.sweep_events()
        return bool(length < UNSETTLED * widening and np.isfinite(self.belief.means).all())

    def settle(self, tolerance: float, relearn: bool, momentum: float = 0.0, coupled: bool = True) -> float:
        """Rounds until a step is so short, damped where they swing. Returns the last step's length."""
        damping, previous, before = 1.0, np.zeros(self.kernels.size), self.kernels
        for turn in range(MAX_ROUNDS):
            recouple = coupled and turn % RECOUPLE_EVERY == 0 and bool(self.kernels.any())
            step, length = self.improve(relearn and turn == 0, damping, recouple)
            if length < tolerance:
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
        coupling = self.coupling() if recouple or self.effects is not None else None
        if coupling is not None and recouple:
            self._recouple(coupling)
        after = self.linearise()
        if relearn:
            self.relearn_smoothing()
        share, precision = self.move(after, damping)
        scales, effects_length = self._learn_amplitude_prior(coupling, share)
        self.kernels = self.kernels * scales[:, None]
        step = (self.kernels.ravel() - before) / share
        return step, float(np.sqrt((abs(step @ precision @ step) + effects_length) / len(self.kernels)))

    def linearise(self) -> Callable[[np.ndarray], Background]:
        """Sets the kernels' quadratic log likelihood from the last sweep. Returns where a step takes the background."""
        terms, values, sweep = self.background.terms, self.kernels.ravel(), self.sweep
        score = sweep.score.sum(axis=0)
        score, self.information, after = self.background.eliminate(
            (terms.joined(score, sweep.residuals()) if len(terms.precisions) else score)
            + self.neglected[:, :-1].sum(0),
            sweep.block_residuals + self.neglected[:, -1],
            Information.of(terms, sweep.weights, sweep.slope, sweep.shared),
        )
        self.linear = score + self.information @ values
        return after

    def relearn_smoothing(self) -> None:
        self.kernel_priors = self.kernel_priors.relearned(self.linear, self.information, self.kernels)

    def newton_step(self) -> tuple[np.ndarray, np.ndarray]:
        """With the posterior's precision."""
        solved, precision = self.kernel_priors.solve(self.linear, self.information)
        return solved - self.kernels.ravel(), precision

    def move(self, after: Callable[[np.ndarray], Background], damping: float = 1.0) -> tuple[float, np.ndarray]:
        """Returns the share of Newton's step that was taken, and the precision."""
        step, precision = self.newton_step()
        target = after(step)
        share = damping / max(1, np.abs(step).max() / LONGEST_STEP, self.background.distance(target) / LONGEST_STEP)
        self.background = self.background.toward(target, share)
        self.kernels = self.kernels + share * step.reshape(self.kernels.shape)
        return share, precision

    def coupling(self) -> Coupling:
        return Coupling(self.kernels, self.sweep.weights, amplitudes.variances(self.prior.by_event))

    def _recouple(self, coupling: Coupling) -> None:
        self.sharpness = coupling.sharpness(self.background.baseline.precision)
        timeline, kernels, sweep = self.timeline, len(self.kernels), self.sweep
        score, variance = coupling.neglected(self.kernel_priors.of_spikes)
        self.neglected = np.zeros(self.neglected.shape)
        self.neglected[:, : self.kernels.size] = timeline.sum_kernels_by_block(score, kernels)
        if self.kernel_priors.of_spikes:  # amplitudes that offset each other vary less in sum, so fewer spikes are due
            excess = Sums(timeline, np.expm1(variance.clip(-2, 2, variance) * 0.5) * sweep.weights.by_segment)
            of_terms = [timeline.sum_blocks(excess.by_segment, column) for column in self.background.terms.columns.T]
            self.neglected -= np.column_stack([excess.by_value(sweep.slope, kernels), *of_terms, excess.by_block])

    def sweep_events(self) -> None:
        base = self.background.base(self.noise)
        self.sweep = self.noise.sweep(base, self.kernels, self.prior.by_event, self.belief, self.sharpness)
        self.belief = self.sweep.belief

    def _learn_amplitude_prior(self, coupling: Coupling | None, share: float) -> tuple[np.ndarray, float]:
        """Also divides the amplitudes by their mean, and returns what each kernel must take over.

        Newton steps alone would creep along this trade, which the spikes cannot see.
        """
        kernel_of, expected, length = self.timeline.kernel_of, amplitudes.means_of(self.prior.by_event), 0.0
        scales = np.clip(np.bincount(kernel_of, self.belief.means) / np.bincount(kernel_of, expected), 0.5, 2)
        self.prior = self.prior.relearned(self.sweep.cavity, scales)
        if self.effects is not None and coupling is not None:
            self.effects, length = self.effects.improved(
                self.belief.means / scales[kernel_of] - expected, coupling, share
            )
            self.prior = replace(self.prior, event_means=self.effects.means())
        self.belief = self.belief.divided(scales**share, kernel_of)
        return scales**share, length
