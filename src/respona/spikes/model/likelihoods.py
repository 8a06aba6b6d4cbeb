"""All that differs between spikes, spikes in slots, and traces.

The *linear predictor* is the baseline plus all terms: a log rate, the log of a slot's odds over its length, or a trace.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy import special

from respona.spikes.data.clock import ticks
from respona.spikes.data.recording import FEWEST
from respona.spikes.loops import regression
from respona.spikes.settings import SpikeSettings

HIGHEST_LOG_GAIN = 30.0


@dataclass(frozen=True)
class Activity:
    """One unit's observed spikes, or its trace in standard deviations from its mean, so that every prior suits it."""

    times: np.ndarray
    values: np.ndarray | None = None
    centre: float = 0.0
    scale: float = 1.0


class Unfitted(Exception):
    """Its text is the unit's status."""


@dataclass(frozen=True)
class Likelihood(ABC):
    slot: float = 0.0  # the seconds that hold at most one spike

    link: ClassVar[int]
    of_spikes: ClassVar[bool]
    least_dispersion: ClassVar[float]
    rate_label: ClassVar[str]
    change_label: ClassVar[str]

    @abstractmethod
    def activity(self, times: np.ndarray, values: np.ndarray | None) -> Activity:
        """From a unit's observed spikes or samples. Raises `Unfitted` if they are too few."""

    @abstractmethod
    def mean(self, linear: Any) -> Any:
        """The rate in Hz, or the trace."""

    @abstractmethod
    def linear(self, mean: Any) -> Any:
        """The inverse of `mean`."""

    @abstractmethod
    def safe(self, rise: Any) -> Any:
        """How far to go, where Newton's method proposes this rise of the linear predictor."""

    @abstractmethod
    def misfit_after(self, shift: float, residuals: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """How the negative log likelihood of some stretches changes when their linear predictor shifts."""

    @abstractmethod
    def gain(self, nats: float, count: float) -> float:
        """A gain in log likelihood over so many spikes or samples: in bits per spike, or as a share of the variance."""

    def deviance(self, linear: np.ndarray, information: np.ndarray, fitted: np.ndarray) -> np.ndarray:
        """Against each of some values being zero, from their quadratic log likelihoods about the `fitted` values."""
        return linear**2 / information


class Poisson(Likelihood):
    link, of_spikes, least_dispersion = regression.LOG, True, 1.0
    rate_label, change_label = "Rate (Hz)", "Change in log rate"

    def activity(self, times: np.ndarray, values: np.ndarray | None) -> Activity:
        if len(times) < FEWEST:
            raise Unfitted("too few spikes" if len(times) else "silent")
        return Activity(times)

    def mean(self, linear: Any) -> Any:
        return np.exp(np.minimum(linear, HIGHEST_LOG_GAIN))

    def linear(self, mean: Any) -> Any:
        return np.log(mean)

    def safe(self, rise: Any) -> Any:
        """Newton's method overshoots an exponential. For a lone count, this is the exact way."""
        return np.where(rise > 0, np.log1p(np.maximum(rise, 0)), rise)

    def misfit_after(self, shift: float, residuals: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return weights * (np.expm1(shift) - shift) - shift * residuals

    def gain(self, nats: float, count: float) -> float:
        return nats / count / np.log(2)

    def deviance(self, linear: np.ndarray, information: np.ndarray, fitted: np.ndarray) -> np.ndarray:
        """Poisson's, since a quadratic overrates a few spikes where hardly any were due."""
        seen = np.maximum(linear + information * (1 - fitted), 0)
        return 2 * special.kl_div(seen, information * np.exp(-fitted.clip(-20, 20)))


class Binomial(Poisson):
    link, change_label = regression.LOGIT, "Change in log odds"

    def activity(self, times: np.ndarray, values: np.ndarray | None) -> Activity:
        """Only the first spike in each slot."""
        return super().activity(times[np.diff(ticks(times) // ticks(self.slot), prepend=-(2**62)) > 0], None)

    def mean(self, linear: Any) -> Any:
        return special.expit(linear + np.log(self.slot)) / self.slot

    def linear(self, mean: Any) -> Any:
        return special.logit(np.minimum(mean * self.slot, 1 - 1e-6)) - np.log(self.slot)


class Gaussian(Likelihood):
    link, of_spikes, least_dispersion = regression.IDENTITY, False, 1e-6
    rate_label, change_label = "Trace", "Change in trace"

    def activity(self, times: np.ndarray, values: np.ndarray | None) -> Activity:
        assert values is not None
        if len(values) < FEWEST or not np.ptp(values):
            raise Unfitted("too few samples" if len(values) < FEWEST else "flat")
        centre, scale = float(values.mean()), float(values.std())
        return Activity(times, (values - centre) / scale, centre, scale)

    def mean(self, linear: Any) -> Any:
        return linear

    def linear(self, mean: Any) -> Any:
        return mean

    def safe(self, rise: Any) -> Any:
        return rise

    def misfit_after(self, shift: float, residuals: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return weights * shift**2 / 2 - shift * residuals

    def gain(self, nats: float, count: float) -> float:
        return 2 * nats / count


def likelihood_of(settings: SpikeSettings) -> Likelihood:
    if settings.noise == "binomial":
        return Binomial(settings.slot)
    return Poisson() if settings.noise == "poisson" else Gaussian()
