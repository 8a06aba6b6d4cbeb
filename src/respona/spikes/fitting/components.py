"""Several kernels for one event. Their sum is the mean response; how events differ decides how it divides.

That leaves the components free to turn into each other, unless their amplitudes are taken to vary alike. So they
share one amplitude prior, unless that leaves one with a lobe that only cancels another.
"""

import copy
from dataclasses import replace
from itertools import permutations

import numpy as np

from respona.spikes.fitting.amplitude_fit import AmplitudeFit, smooth_prior
from respona.spikes.model import smoothing
from respona.spikes.model.amplitudes import FULL_PACE, AmplitudePrior, Belief, means_of
from respona.spikes.model.coupling import Coupling
from respona.spikes.model.priors import Priors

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


def divided(single: AmplitudeFit, components: int) -> AmplitudeFit | None:
    """From the fit with one kernel for each type, if it settles."""
    fit = split(single, components)
    _restart(fit, single, cut(single.kernels, components))
    if not fit.converge(TOLERANCES, MOMENTUM):
        return None
    again = untangled(fit, single)
    return again if again is not None and again.converge(UNTANGLED_TOLERANCES) else fit


def split(single: AmplitudeFit, components: int) -> AmplitudeFit:
    """With each event several times over. Its kernels and their prior are still to be set."""
    fit = copy.copy(single)
    fit.timeline = single.timeline.with_components(components)
    fit.data = single.data.changed(timeline=fit.timeline)
    fit.prior = replace(AmplitudePrior.first(fit.timeline.kernel_of), siblings=components)
    fit.belief = Belief(single.belief.probabilities.repeat(components, 0), single.belief.means.repeat(components))
    return fit


def by_peak(kernels: np.ndarray, components: int) -> np.ndarray:
    """The kernels' indices, with each type's components from the earliest peak to the latest."""
    peaks = np.abs(kernels).argmax(axis=1).reshape(-1, components)
    return (np.argsort(peaks, axis=1, kind="stable") + components * np.arange(len(peaks))[:, None]).ravel()


def untangled(fit: AmplitudeFit, single: AmplitudeFit) -> AmplitudeFit | None:
    """A new start, if a component has a lobe of the other sign that mirrors a sibling. It is given to that sibling.

    Such a lobe is how one prior imitates amplitudes that vary differently, so each component then gets its own.
    """
    kernels, components = fit.kernels.copy(), fit.prior.siblings
    signs = np.sign(cut(single.kernels, components).sum(axis=1))
    for siblings in np.arange(len(kernels)).reshape(-1, components):
        for first, second in permutations(siblings, 2):
            kernel, other = kernels[first], kernels[second]
            if (lobe := mirroring_lobe(kernel, signs[first], other)).any():
                share = np.clip(-(lobe @ other) / (other**2 @ (lobe != 0)), -1, 0.9)
                kernel += share * other
                other *= 1 - share
    if np.array_equal(kernels, fit.kernels):
        return None
    again = copy.copy(fit)
    again.prior = replace(fit.prior, siblings=1, move=0.0, pace=FULL_PACE)
    _restart(again, single, kernels)
    return again


def mirroring_lobe(kernel: np.ndarray, sign: float, other: np.ndarray) -> np.ndarray:
    """A component's part that is not of its sign, if that does much to cancel or repeat a sibling. Otherwise zeros."""
    lobe = kernel * (kernel * sign < 0)
    return lobe * (abs(lobe @ other) > LOBE * np.linalg.norm(kernel) * np.linalg.norm(other))


def _restart(fit: AmplitudeFit, single: AmplitudeFit, kernels: np.ndarray) -> None:
    """From these kernels, each under the prior that it would have if it had been seen alone."""
    priors = single.kernel_prior
    assert isinstance(priors, Priors)
    shapes, covariances = [], []
    for index, kernel in enumerate(kernels):
        parent = index * len(single.kernels) // len(kernels)
        information = single.likelihood.information[priors.places[parent], priors.places[parent]]
        shapes.append(priors.shapes[parent])
        covariances.append(
            smoothing.learned_covariance(shapes[-1], information @ kernel[: len(information)], information)
        )
    fit.kernels, fit.kernel_prior = kernels, smooth_prior(shapes, covariances, kernels.shape[1])
    fit.uncouple()


def distinct(fit: AmplitudeFit, components: int) -> np.ndarray:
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
        cosine = np.dot(*fit.kernels[pair]) / np.linalg.norm(fit.kernels[pair], axis=1).prod()
        verdicts[pair] &= apart - merged > DISTINCT and cosine < ALIKE
    return verdicts
