"""Several kernels for one event. Their sum is the mean response; how events differ decides how it divides.

That leaves the components free to turn into each other, unless their amplitudes are taken to vary alike. So they
share one amplitude prior.
"""

import copy
from dataclasses import replace

import numpy as np

from respona.spikes.amplitudes import AmplitudePrior, Belief, means_of
from respona.spikes.coupling import Coupling
from respona.spikes.effects import Effects
from respona.spikes.inference import UnitFit
from respona.spikes.population import similarity

OVERLAP = 0.5  # of the first guesses, as a share of the distance between them
TOLERANCES, MOMENTUM = (1.0, 0.5, 0.25, 0.15), 0.7  # the division creeps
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
    kernels = cut(single.kernels, components)
    fit, priors = copy.copy(single), single.kernel_priors
    fit.timeline = single.timeline.with_components(components)
    fit.noise = single.noise.changed(timeline=fit.timeline, totals=single.noise.totals)
    informations = [single.information[priors.own(kind), priors.own(kind)] for kind in range(len(single.kernels))]
    covariances = [
        priors.smoother.covariance(informations[index // components] @ kernel, informations[index // components])
        for index, kernel in enumerate(kernels)
    ]
    fit.kernels, fit.kernel_priors = kernels, replace(priors, precisions=np.linalg.inv(covariances))
    fit.effects, fit.prior = effects, AmplitudePrior.first(fit.timeline.kernel_of, effects is not None)
    fit.belief = Belief(
        *(part.repeat(components, axis=0) for part in (single.belief.probabilities, single.belief.means))
    )
    fit.prior = replace(fit.prior, siblings=components)
    fit.uncouple()
    return fit


def distinct(fit: UnitFit, components: int) -> np.ndarray:
    """Whether each kernel explains the events' differences better apart from its neighbours than merged with one."""
    timeline, sweep, coupling = fit.timeline, fit.sweep, fit.coupling()
    surprises = fit.belief.means - means_of(fit.prior.by_event)
    residuals = sweep.residuals + sweep.weights * timeline.spread_cells(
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
        merged = max(Coupling(timeline, kernels, sweep.weights, variances).evidence(residuals) for variances in tried)
        verdicts[pair] &= apart - merged > DISTINCT and similarity(fit.kernels[pair])[0, 1] < ALIKE
    return verdicts
