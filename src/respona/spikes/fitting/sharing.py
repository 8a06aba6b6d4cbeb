"""Kernel shapes that all units share. A unit then has only a size for each, which is never negative."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import linalg, optimize

from respona.spikes.design.shapes import Shapes
from respona.spikes.fitting.amplitude_fit import AmplitudeFit
from respona.spikes.model import priors, smoothing
from respona.spikes.model.priors import Quadratic

ROUNDS = 12
SIZE_PRECISION, LEAST_SIZE = 1 / 5.0**2, 1e-6


@dataclass(frozen=True)
class FixedShapes:
    """A prior under which only each kernel's size is free."""

    shapes: np.ndarray  # (kernels, lags) of unit norm

    def added_to(self, information: np.ndarray) -> np.ndarray:
        return information + SIZE_PRECISION * np.eye(len(information))

    def mode(self, likelihood: Quadratic) -> np.ndarray:
        return (self.sizes(likelihood)[:, None] * self.shapes).ravel()

    def relearned(self, likelihood: Quadratic, values: np.ndarray, of_counts: list[bool]) -> Self:
        return self

    def sizes(self, likelihood: Quadratic) -> np.ndarray:
        basis = linalg.block_diag(*self.shapes)
        factor = np.linalg.cholesky(self.added_to(basis @ likelihood.information @ basis.T))
        return optimize.nnls(factor.T, np.linalg.solve(factor, basis @ likelihood.linear))[0].clip(min=LEAST_SIZE)


def with_shapes(free: AmplitudeFit, kernels: np.ndarray, sizes: np.ndarray | None = None) -> AmplitudeFit:
    """A start for a fit in which only these kernels' sizes are free. By default they are those that suit `free`."""
    fit, prior = copy.copy(free), FixedShapes(unit_norm(kernels))
    sizes = prior.sizes(free.likelihood) if sizes is None else sizes
    fit.kernel_prior, fit.kernels = prior, sizes[:, None] * prior.shapes
    fit.uncouple()
    return fit


def sizes_like(shapes: np.ndarray, kernel: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Of (components, lags) shapes, such that their sum is nearest to this kernel."""
    return optimize.nnls((shapes * np.sqrt(weights)).T, kernel * np.sqrt(weights))[0].clip(min=LEAST_SIZE)


def common_shape(kernels: np.ndarray, units: Sequence[Quadratic]) -> np.ndarray:
    """A start from (units, lags) kernels. Its sign explains more spikes: in log rate, a suppression looks larger."""
    leading = np.linalg.svd(kernels, full_matrices=False)[2][0]
    gains = [
        sum(max(sign * leading @ unit.linear, 0) ** 2 / (leading @ unit.information @ leading + 1) for unit in units)
        for sign in (1, -1)
    ]
    return leading if gains[0] >= gains[1] else -leading


def pooled(
    shapes: np.ndarray, units: Sequence[Quadratic], family: Shapes, rounds: int = ROUNDS
) -> tuple[np.ndarray, np.ndarray]:
    """The (components, lags) kernels of one event type that serve the units best, and their values' covariance.

    It alternates between these and the units' sizes, from what each unit's own fit says of them.
    """
    count, lags = shapes.shape
    places = [slice(index * lags, (index + 1) * lags) for index in range(count)]
    prior = priors.Priors([family] * count, places, [smoothing.first_covariance(family)] * count)
    for _ in range(rounds):
        sizes = np.array([FixedShapes(unit_norm(shapes)).sizes(unit) for unit in units])
        largest = sizes.max(axis=0)  # the smoothing expects the size of a real kernel
        by_value = (sizes / largest).repeat(lags, axis=1)
        together = Quadratic(
            np.sum([sizes * unit.linear for sizes, unit in zip(by_value, units, strict=True)], axis=0),
            np.sum(
                [np.outer(sizes, sizes) * unit.information for sizes, unit in zip(by_value, units, strict=True)], axis=0
            ),
        )
        prior = prior.relearned(together, (unit_norm(shapes) * largest[:, None]).ravel(), [False] * count)
        shapes = prior.mode(together).reshape(count, lags) + 1e-12
    return shapes, priors.inverse(prior.added_to(together.information))


def is_absent(kernels: np.ndarray) -> np.ndarray:
    """Whether each kernel of a fit with fixed shapes got no size."""
    return np.linalg.norm(kernels, axis=1) < 10 * LEAST_SIZE


def unit_norm(kernels: np.ndarray) -> np.ndarray:
    return kernels / np.maximum(np.linalg.norm(kernels, axis=1, keepdims=True), 1e-300)
