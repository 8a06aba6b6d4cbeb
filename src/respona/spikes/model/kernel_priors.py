"""The priors on all of a unit's kernels, and the posterior that they give with a quadratic log likelihood."""

from dataclasses import dataclass, replace

import numpy as np

from respona.spikes.model.smoothing import Smoother


@dataclass(frozen=True)
class KernelPriors:
    smoother: Smoother
    precisions: np.ndarray  # (kernels, lags, lags)
    of_spikes: bool

    @classmethod
    def first(cls, smoother: Smoother, kernels: int, of_spikes: bool) -> "KernelPriors":
        return cls(smoother, np.tile(smoother.first_precision, (kernels, 1, 1)), of_spikes)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.precisions), self.smoother.lags

    @property
    def seconds(self) -> float:
        return self.smoother.seconds

    def own(self, kernel: int) -> slice:
        return slice(kernel * self.smoother.lags, (kernel + 1) * self.smoother.lags)

    def added_to(self, information: np.ndarray) -> np.ndarray:
        """Kernel values come first. Any further parameters are left as they are."""
        precision = information.copy()
        for kernel, prior in enumerate(self.precisions):
            precision[self.own(kernel), self.own(kernel)] += prior
        return precision

    def solve(self, linear: np.ndarray, information: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The posterior's mode and precision."""
        precision = self.added_to(information)
        return np.linalg.solve(precision, linear), precision

    def marginals(self, linear: np.ndarray, information: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
        """What the data say of each kernel once the other kernels are integrated out."""
        if len(self.precisions) == 1:
            return [(linear, information)]
        covariance, parts = np.linalg.inv(self.added_to(information)), []
        for kernel, prior in enumerate(self.precisions):
            precision = np.linalg.inv(covariance[self.own(kernel), self.own(kernel)])
            parts.append((precision @ (covariance[self.own(kernel)] @ linear), precision - prior))
        return parts

    def relearned(self, linear: np.ndarray, information: np.ndarray, kernels: np.ndarray) -> "KernelPriors":
        covariances = []
        for (own_linear, own), kernel in zip(self.marginals(linear, information), kernels, strict=True):
            # A quadratic overrates a few spikes where hardly any were due. This matches Poisson's deviance.
            skew = np.maximum(own_linear - own @ kernel, 0) / 3 * self.of_spikes
            covariances.append(self.smoother.covariance(own_linear + skew * kernel, own + np.diag(skew)))
        return replace(self, precisions=np.linalg.inv(covariances))
