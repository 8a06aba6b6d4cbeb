"""One unit's fit: variational EM with the amplitudes integrated out.

    log rate(t) = background(t) + sum over events of amplitude * kernel(t - event time)

Each round gives every event a posterior over its amplitude, then takes a Newton step on the kernels and
the background together. The three priors (amplitudes, kernels, baseline) are learned on the way.
"""

import copy
from dataclasses import replace

import numpy as np

from respona.spikes import amplitudes
from respona.spikes.amplitudes import AmplitudePrior, Belief
from respona.spikes.background import LONGEST_STEP, MAX_ROUNDS, Background, Information, Terms
from respona.spikes.coupling import Coupling
from respona.spikes.effects import Effects
from respona.spikes.kernel_priors import KernelPriors
from respona.spikes.noise import Noise, Sweep

# Steps are measured in posterior standard deviations. The smoothing is learned again between these stages.
TOLERANCES = (6.0, 1.5, 0.5, 0.15)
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
        """`neglected` is what independent posteriors miss of each cell's score and each segment's residual."""
        self.sharpness = np.ones(len(self.timeline.kernel_of))
        self.neglected = np.zeros((len(self.sharpness), self.kernels.shape[1])), np.zeros(len(self.timeline.exposure))

    def restricted_to(self, segments: np.ndarray) -> "UnitFit":
        """A copy that starts from this state and sees only the segments marked true."""
        part = copy.copy(self)
        part.noise = self.noise.restricted_to(segments)
        part.neglected = self.neglected[0] * segments[self.timeline.cuts[:, :-1]], self.neglected[1] * segments
        return part

    def drive(self) -> np.ndarray:
        return self.noise.driven(self.background.drive(self.noise), self.kernels, self.belief)

    def typical(self) -> Belief:
        """What is known of each amplitude before its spikes are seen."""
        return Belief.of(amplitudes.without_tail(self.prior.by_event, len(self.sharpness)))

    def converge(self, tolerances: tuple[float, ...] = TOLERANCES, momentum: float = 0.0) -> bool:
        """Run to the end, and say whether the estimate settled."""
        for stage, tolerance in enumerate(tolerances):
            if stage > 0:
                self.noise = self.noise.with_learned_dispersion(self.drive(), self.kernel_priors.seconds / 4)
            damping, previous, before = 1.0, np.zeros(self.kernels.size), self.kernels
            for turn in range(MAX_ROUNDS):
                step, length = self.improve(stage > 0 and turn == 0, damping, recouple=turn % RECOUPLE_EVERY == 0)
                if length < tolerance:
                    break
                overshot = step @ previous < -0.7 * previous @ previous
                onward = momentum * (self.kernels - before) * (step @ previous > 0)
                before, self.kernels = self.kernels, self.kernels + onward
                damping, previous = (damping / 2 if overshot else min(1.0, damping * 1.2)), step
        self._sweep()
        return bool(length < UNSETTLED and np.isfinite(self.belief.means).all())

    def improve(self, relearn: bool, damping: float = 1.0, recouple: bool = False) -> tuple[np.ndarray, float]:
        """One round. Returns the kernels' undamped step, and its length."""
        timeline, values, sweep = self.timeline, self.kernels.ravel(), self._sweep()
        coupling = self.coupling() if recouple or self.effects is not None else None
        if coupling is not None and recouple:
            self._recouple(coupling)
        information = Information.of(timeline, self.background.terms, sweep.weights, sweep.slope, len(self.kernels))
        score = timeline.sum_kernels(sweep.score + self.neglected[0], len(self.kernels))
        score, self.information, after = self.background.eliminate(
            timeline, sweep.residuals + self.neglected[1], sweep.weights, score, information
        )
        self.linear = score + self.information @ values
        if relearn:
            self.kernel_priors = self.kernel_priors.relearned(self.linear, self.information, self.kernels)
        solved, precision = self.kernel_priors.solve(self.linear, self.information)
        step = solved - values
        target = after(step)
        share = damping / max(1, np.abs(step).max() / LONGEST_STEP, self.background.distance(target) / LONGEST_STEP)
        self.background = self.background.toward(target, share)
        scales, effects_length = self._learn_amplitude_prior(coupling, share)
        self.kernels = (values + share * step).reshape(self.kernels.shape) * scales[:, None]
        step = (self.kernels.ravel() - values) / share
        return step, float(np.sqrt((abs(step @ precision @ step) + effects_length) / len(self.kernels)))

    def coupling(self) -> Coupling:
        return Coupling(self.timeline, self.kernels, self.sweep.weights, amplitudes.variances(self.prior.by_event))

    def _recouple(self, coupling: Coupling) -> None:
        self.sharpness = coupling.sharpness(self.background.baseline.precision)
        score, variance = coupling.neglected(self.kernel_priors.of_spikes)
        # Overlapping amplitudes that offset each other vary less in sum, and so fewer spikes are due.
        residuals = -self.sweep.weights * np.expm1(variance.clip(-2, 2) / 2) * self.kernel_priors.of_spikes
        self.neglected = score + self.timeline.sum_cells(residuals) * self.sweep.slope, residuals

    def _sweep(self) -> Sweep:
        base = self.background.drive(self.noise)
        self.sweep = self.noise.sweep(base, self.kernels, self.prior.by_event, self.belief, self.sharpness)
        self.belief = self.sweep.belief
        return self.sweep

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
