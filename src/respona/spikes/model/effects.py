"""How covariates set an event's mean amplitude, relative to its kernel's.

    mean = exp(columns @ coefficients) * (1 + tanh(harmonics of the phase @ coefficients))

The phase acts almost linearly, as a cosine tuning curve does, and can neither silence nor more than double.
"""

from dataclasses import dataclass, replace

import numpy as np

from respona.spikes.model.amplitudes import MEANS
from respona.spikes.model.coupling import Coupling

# The prior's standard deviation of the change in log amplitude: for one of a column's, and at its farthest event.
# A wider one lets the few most extreme events claim a weak unit's whole response.
COLUMN_DEVIATION, FARTHEST_DEVIATION = 0.7, 1.5
_HARMONIC_VARIANCES = np.geomspace(0.01, 2, 12) ** 2
LONGEST_STEP = 0.5


@dataclass(frozen=True)
class Effects:
    design: np.ndarray  # (events, coefficients)
    harmonic: np.ndarray  # (coefficients,) 1 or 2 for the phase's, which come in pairs, and 0 for a column
    kernel_of: np.ndarray
    coefficients: np.ndarray
    precisions: np.ndarray
    information: np.ndarray | None = None  # (coefficients, coefficients), as of the last step

    @classmethod
    def first(cls, design: np.ndarray, harmonic: np.ndarray, kernel_of: np.ndarray) -> "Effects":
        precisions = np.maximum(1 / COLUMN_DEVIATION, np.abs(design).max(axis=0) / FARTHEST_DEVIATION) ** 2
        return cls(design, harmonic, kernel_of, np.zeros(len(harmonic)), precisions)

    def unscaled_means(self) -> np.ndarray:
        return mean_factors(self.design, self.harmonic, self.coefficients)

    def means(self) -> np.ndarray:
        unscaled = self.unscaled_means()
        return unscaled / self.by_kernel(unscaled)[self.kernel_of]

    def by_kernel(self, by_event: np.ndarray) -> np.ndarray:
        return np.bincount(self.kernel_of, by_event) / np.bincount(self.kernel_of)

    def slopes(self) -> np.ndarray:
        """(events, coefficients) derivatives of the means, which the prior follows only as far as it is tabulated."""
        means, phase = self.means(), self.design @ (self.coefficients * (self.harmonic > 0))
        in_log = self.design * np.where(self.harmonic > 0, 1 - np.tanh(phase)[:, None], 1)
        common = np.column_stack([self.by_kernel(means * column) for column in in_log.T])
        return (means * (means < MEANS[-1]))[:, None] * (in_log - common[self.kernel_of])

    def improved(self, surprises: np.ndarray, coupling: Coupling) -> tuple["Effects", float]:
        """One scoring step from each amplitude's posterior mean less its prior one, and the step's squared length."""
        slopes = self.slopes()
        gradients = slopes / coupling.variances[:, None]
        information = gradients.T @ (slopes - coupling.solve(gradients))
        linear = surprises @ gradients + information @ self.coefficients
        precisions = self.precisions.copy()
        for pair in np.flatnonzero(self.harmonic).reshape(-1, 2):
            of_pair = information[np.ix_(pair, pair)]
            alone = linear[pair] - information[pair] @ self.coefficients + of_pair @ self.coefficients[pair]
            precisions[pair] = 1 / _supported_variance(alone, of_pair)
        precision = information + np.diag(precisions)
        step = np.linalg.solve(precision, linear) - self.coefficients
        share = 1 / max(1, np.abs(step).max() / LONGEST_STEP)
        return replace(
            self, coefficients=self.coefficients + share * step, precisions=precisions, information=information
        ), step @ precision @ step


def mean_factors(design: np.ndarray, harmonic: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
    columns, phase = (design @ (coefficients * kind) for kind in (harmonic == 0, harmonic > 0))
    return np.exp(columns.clip(-20, 20)) * (1 + np.tanh(phase.clip(-5, 5)))


def _supported_variance(linear: np.ndarray, information: np.ndarray) -> float:
    """The prior variance of a few coefficients, averaged in the log by evidence."""
    strengths, directions = np.linalg.eigh(information)
    widened = 1 + _HARMONIC_VARIANCES[:, None] * strengths.clip(min=0)
    evidence = (_HARMONIC_VARIANCES[:, None] * (linear @ directions) ** 2 / widened - np.log(widened)).sum(axis=1) / 2
    return np.exp(np.average(np.log(_HARMONIC_VARIANCES), weights=np.exp(evidence - evidence.max())))
