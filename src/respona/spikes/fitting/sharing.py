"""Kernel shapes that all units share. A unit then has only a size for each, which is never negative."""

import copy
from dataclasses import dataclass

import numpy as np

from respona.spikes.fitting.inference import UnitFit
from respona.spikes.model.kernel_priors import KernelPriors

ROUNDS = 12
SIZE_PRECISION, LEAST_SIZE = 1 / 5.0**2, 1e-6


@dataclass(frozen=True)
class Evidence:
    """What one unit's own fit says of its kernels: their mode, and a quadratic log likelihood."""

    kernels: np.ndarray
    linear: np.ndarray
    information: np.ndarray


@dataclass(frozen=True)
class FixedShapes(KernelPriors):
    shapes: np.ndarray  # (kernels, lags) of unit norm

    def solve(self, linear: np.ndarray, information: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return (sizes_of(self.shapes, linear, information)[:, None] * self.shapes).ravel(), information

    def relearned(self, linear: np.ndarray, information: np.ndarray, kernels: np.ndarray) -> "FixedShapes":
        return self


def with_shapes(free: UnitFit, kernels: np.ndarray) -> UnitFit:
    """A start for a fit in which only these kernels' sizes are free."""
    shapes, fit, priors = _unit_norm(kernels), copy.copy(free), free.kernel_priors
    along = shapes[:, :, None] * shapes[:, None]
    precisions = along * SIZE_PRECISION + (np.eye(shapes.shape[1]) - along) * 1e8
    fit.kernel_priors = FixedShapes(priors.smoother, precisions, priors.of_spikes, shapes)
    fit.kernels = sizes_of(shapes, free.linear, free.information)[:, None] * shapes
    fit.sweep_events()
    return fit


def sizes_of(shapes: np.ndarray, linear: np.ndarray, information: np.ndarray) -> np.ndarray:
    kernels, lags = shapes.shape
    pull = (linear.reshape(kernels, lags) * shapes).sum(axis=1)
    rows = (information.reshape(-1, kernels, lags) * shapes).sum(axis=2).reshape(kernels, lags, kernels)
    precision = (rows * shapes[..., None]).sum(axis=1) + SIZE_PRECISION * np.eye(kernels)
    free, sizes = np.ones(kernels, bool), np.zeros(kernels)
    while free.any():
        sizes[free] = np.linalg.solve(precision[np.ix_(free, free)], pull[free])
        if (sizes >= 0).all():
            break
        free, sizes = free & (sizes > 0), sizes.clip(min=0)
    return sizes.clip(min=LEAST_SIZE)


class Pool:
    """The shapes that serve the units best, by alternating between shapes and sizes."""

    def __init__(self, units: dict[int, Evidence], priors: KernelPriors) -> None:
        self.units, self.priors = units, priors
        by_kernel = np.array([unit.kernels for unit in units.values()]).transpose(1, 0, 2)
        leading = np.linalg.svd(by_kernel, full_matrices=False)[2][:, 0]
        # The sign is that which explains more spikes. In log rate, a suppression would look the larger.
        gains = [sum(_gains(sign * leading, unit) for unit in units.values()) for sign in (1, -1)]
        self.shapes = leading * np.where(gains[0] < gains[1], -1, 1)[:, None]
        for _ in range(ROUNDS):
            sizes = {name: sizes_of(self.shapes, unit.linear, unit.information) for name, unit in units.items()}
            largest = np.max(list(sizes.values()), axis=0)  # the smoothing expects the size of a real kernel
            self.sizes = {name: (own / largest).repeat(self.shapes.shape[1]) for name, own in sizes.items()}
            self.linear, self.information = 0.0 * self.shapes.ravel(), np.zeros((self.shapes.size, self.shapes.size))
            for name in units:
                linear, information = self._part(name)
                self.linear, self.information = self.linear + linear, self.information + information
            self.priors = self.priors.relearned(self.linear, self.information, self.shapes * largest[:, None])
            self.kernels = self.priors.solve(self.linear, self.information)[0].reshape(self.shapes.shape)
            self.shapes = _unit_norm(self.kernels)
        self.covariance = np.linalg.inv(self.priors.added_to(self.information))

    def without(self, name: int) -> np.ndarray:
        """The kernels of the other units, with which this one can be scored."""
        linear, information = self._part(name)
        solved = self.priors.solve(self.linear - linear, self.information - information)[0]
        return solved.reshape(self.shapes.shape) + 1e-12

    def _part(self, name: int) -> tuple[np.ndarray, np.ndarray]:
        sizes, unit = self.sizes[name], self.units[name]
        return sizes * unit.linear, np.outer(sizes, sizes) * unit.information


def _gains(shapes: np.ndarray, unit: Evidence) -> np.ndarray:
    """Twice the log likelihood that each shape adds."""
    return sizes_of(shapes, unit.linear, unit.information) * (unit.linear.reshape(shapes.shape) * shapes).sum(axis=1)


def is_absent(kernels: np.ndarray) -> np.ndarray:
    """Whether each kernel of a fit with fixed shapes got no size."""
    return np.linalg.norm(kernels, axis=1) < 10 * LEAST_SIZE


def _unit_norm(kernels: np.ndarray) -> np.ndarray:
    return kernels / np.linalg.norm(kernels, axis=1, keepdims=True)
