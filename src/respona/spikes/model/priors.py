"""The priors on several terms' values side by side, and the posterior that they give with a quadratic likelihood."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.linalg import lapack

from respona.spikes.design.shapes import Shapes
from respona.spikes.loops import regression
from respona.spikes.model import smoothing


@dataclass(frozen=True)
class Quadratic:
    """A log likelihood: linear @ h - h @ information @ h / 2."""

    linear: np.ndarray
    information: np.ndarray

    def of_part(self, part: np.ndarray, values: np.ndarray) -> "Quadratic":
        """Of the values that `part` marks or lists, with all others held at these `values`."""
        others = values.copy()
        others[part] = 0
        return Quadratic(self.linear[part] - self.information[part] @ others, self.information[np.ix_(part, part)])


@dataclass(frozen=True)
class Priors:
    shapes: list[Shapes]
    places: list[slice]  # of each term's values among all
    covariances: list[np.ndarray]

    @classmethod
    def first(cls, shapes: list[Shapes], places: list[slice]) -> Self:
        return cls(shapes, places, [smoothing.first_covariance(family) for family in shapes])

    def among(self, kept: np.ndarray) -> Self:
        """Of the terms whose values are marked true, on those values alone."""
        terms, before = [at for at, place in enumerate(self.places) if kept[place].all()], np.r_[0, np.cumsum(kept)]
        places = [slice(before[self.places[at].start], before[self.places[at].stop]) for at in terms]
        return type(self)([self.shapes[at] for at in terms], places, [self.covariances[at] for at in terms])

    @cached_property
    def precisions(self) -> list[np.ndarray]:
        return [inverse(covariance) for covariance in self.covariances]

    def added_to(self, information: np.ndarray) -> np.ndarray:
        """The posterior's precision. Parameters that are of no term are left as they are."""
        precision = information.copy()
        for place, prior in zip(self.places, self.precisions, strict=True):
            precision[place, place] += prior
        return precision

    def precision_times(self, columns: np.ndarray) -> np.ndarray:
        product = np.zeros(columns.shape)
        for place, prior in zip(self.places, self.precisions, strict=True):
            product[place] = prior @ columns[place]
        return product

    def mode(self, likelihood: Quadratic) -> np.ndarray:
        return solve(self.added_to(likelihood.information), likelihood.linear)

    def marginals(self, likelihood: Quadratic, covariance: np.ndarray | None = None) -> list[Quadratic]:
        """What the data say of each term once the others are integrated out. `covariance` is the posterior's."""
        covariance = inverse(self.added_to(likelihood.information)) if covariance is None else covariance
        mode, parts = covariance @ likelihood.linear, []
        for place, prior in zip(self.places, self.precisions, strict=True):
            precision = inverse(covariance[place, place])
            parts.append(Quadratic(precision @ mode[place], precision - prior))
        return parts

    def relearned(self, likelihood: Quadratic, values: np.ndarray, of_counts: list[bool]) -> Self:
        """About these fitted values. `of_counts` says of the first terms whether they scale counts of spikes."""
        covariances = list(self.covariances)
        for index, (marginal, counts) in enumerate(zip(self.marginals(likelihood), of_counts, strict=False)):
            marginal = skewed(marginal, values[self.places[index]]) if counts else marginal
            covariances[index] = smoothing.learned_covariance(self.shapes[index], marginal.linear, marginal.information)
        return replace(self, covariances=covariances)


def skewed(likelihood: Quadratic, values: np.ndarray) -> Quadratic:
    """A quadratic overrates a few spikes where hardly any were due.

    With n seen and m due, Poisson's deviance is (n - m)^2 / (m + (n - m) / 3) to third order. So a third of each
    value's excess of spikes joins its information.
    """
    excess = np.maximum(likelihood.linear - likelihood.information @ values, 0) / 3
    return Quadratic(likelihood.linear + excess * values, likelihood.information + np.diag(excess))


def inverse(matrix: np.ndarray) -> np.ndarray:
    """Of a positive definite matrix."""
    lower, _ = lapack.dpotri(_cholesky(matrix), lower=True, overwrite_c=True)
    return regression.mirrored(lower.T)


def solve(matrix: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """With a positive definite matrix."""
    return lapack.dpotrs(_cholesky(matrix), columns, lower=True)[0] if len(matrix) else columns


def is_definite(matrix: np.ndarray) -> bool:
    return not lapack.dpotrf(matrix.T, lower=True, clean=False)[1]


def _cholesky(matrix: np.ndarray) -> np.ndarray:
    """In the lower triangle; the upper is left as it was.

    Rounding in the sums of single precision can leave a direction a hair below zero, which a ridge mends.
    """
    for ridge in (0, 1e-6, 1e-4, 1e-2):
        raised = matrix + np.diag(ridge * np.abs(np.diag(matrix))) if ridge else matrix
        factor, failed = lapack.dpotrf(raised.T, lower=True, clean=False)
        if not failed:
            return factor
    raise np.linalg.LinAlgError("A precision is not positive definite.")
