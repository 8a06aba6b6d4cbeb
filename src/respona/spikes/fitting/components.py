"""Several kernels for one event. Their sum is the mean response; how events differ decides how it divides.

That leaves the components free to turn into each other, unless their amplitudes are taken to vary alike. So they
share one amplitude prior, unless that leaves one with a lobe that only cancels another.
"""

import copy
from dataclasses import replace
from itertools import permutations

import numpy as np

from respona.spikes.fitting.inference import UnitFit
from respona.spikes.model.amplitudes import FULL_PACE, AmplitudePrior, Belief, means_of
from respona.spikes.model.coupling import Coupling
from respona.spikes.model.effects import Effects
from respona.spikes.stats.clusters import similarity

OVERLAP = 0.5  # of the first guesses, as a share of the distance between them
TOLERANCES, MOMENTUM = (1.0, 0.5, 0.3), 0.7  # the division creeps, and in the end toward kernels that cancel
UNTANGLED_TOLERANCES = (1.0, 0.5)  # nothing holds the division now but the kernels' priors, so stop early
LOBE = 0.25  # as a cosine with the sibling
DISTINCT = 12.0  # nats: more than a shape that was fitted to noise would gain
ALIKE = 0.9  # the cosine above which two components count as one


def cut(kernels: np.ndarray, components: int) -> np.ndarray:
    """Each kernel in equal shares, from early to late."""
    sizes = np.abs(kernels) + 1e-12
    progress = components * (np.cumsum(sizes, axis=1) - sizes / 2) / sizes.sum(axis=1, keepdims=True)
    shares = np.exp(-(((progress[:, None] - np.arange(components)[:, None] - 0.5) / OVERLAP) ** 2) / 2)
    return (kernels[:, None] * shares / shares.sum(axis=1, keepdims=True)).reshape(-1, sizes.shape[1])


def split(single: UnitFit, components: int, effects: Effects | None) -> UnitFit:
    """A start from the fit with one kernel for each type."""
    fit = copy.copy(single)
    fit.timeline, fit.effects = single.timeline.with_components(components), effects
    fit.noise = single.noise.changed(timeline=fit.timeline)
    fit.prior = replace(AmplitudePrior.first(fit.timeline.kernel_of, effects is not None), siblings=components)
    fit.belief = Belief(single.belief.probabilities.repeat(components, 0), single.belief.means.repeat(components))
    _restart(fit, single, cut(single.kernels, components))
    return fit


def untangled(fit: UnitFit, single: UnitFit) -> UnitFit | None:
    """A new start, if a component has a lobe of the other sign that mirrors a sibling. It is given to that sibling.

    Such a lobe is how one prior imitates amplitudes that vary differently, so each component then gets its own.
    """
    kernels, components = fit.kernels.copy(), fit.prior.siblings
    signs = np.sign(cut(single.kernels, components).sum(axis=1))
    for siblings in np.arange(len(kernels)).reshape(-1, components):
        for first, second in permutations(siblings, 2):
            own, other = kernels[first], kernels[second]
            lobe = own * (own * signs[first] < 0)
            if abs(lobe @ other) > LOBE * np.linalg.norm(own) * np.linalg.norm(other):
                share = np.clip(-(lobe @ other) / (other**2 @ (lobe != 0)), -1, 0.9)
                own += share * other
                other *= 1 - share
    if np.array_equal(kernels, fit.kernels):
        return None
    again = copy.copy(fit)
    again.prior = replace(fit.prior, siblings=1, move=0.0, pace=FULL_PACE)
    _restart(again, single, kernels)
    return again


def _restart(fit: UnitFit, single: UnitFit, kernels: np.ndarray) -> None:
    """From these kernels, each under the prior that it would have if it had been seen alone."""
    priors, covariances = single.kernel_priors, []
    for index, kernel in enumerate(kernels):
        own = priors.own(index * len(single.kernels) // len(kernels))
        covariances.append(
            priors.smoother.covariance(single.information[own, own] @ kernel, single.information[own, own])
        )
    fit.kernels, fit.kernel_priors = kernels, replace(priors, precisions=np.linalg.inv(covariances))
    fit.uncouple()


def distinct(fit: UnitFit, components: int) -> np.ndarray:
    """Whether each kernel explains the events' differences better apart from its neighbours than merged with one."""
    timeline, sweep, coupling = fit.timeline, fit.sweep, fit.coupling()
    surprises = fit.belief.means - means_of(fit.prior.by_event)
    residuals = sweep.residuals() + sweep.weights.by_segment * timeline.spread_cells(
        surprises[:, None] * fit.kernels[timeline.kernel_of]
    )
    apart, verdicts = coupling.evidence(residuals), np.ones(len(fit.kernels), bool)
    for first in np.flatnonzero(np.arange(len(verdicts)) % components < components - 1):
        kernels, pair = fit.kernels.copy(), [first, first + 1]
        kernels[pair] = kernels[pair].mean(axis=0)
        tried = (
            coupling.variances * np.where(np.isin(timeline.kernel_of, pair), factor, 1)
            for factor in (0.5, 1, 1.4, 2, 3)
        )
        merged = max(Coupling(kernels, sweep.weights, variances).evidence(residuals) for variances in tried)
        verdicts[pair] &= apart - merged > DISTINCT and similarity(fit.kernels[pair])[0, 1] < ALIKE
    return verdicts
