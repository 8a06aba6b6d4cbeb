"""Each neuron's scores. A new one is a function from `Sums` to (draws, neurons), and a line in `SCORES`."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from respona.images.metrics.sums import Moments, Sums, centred, products, ratio, scatter

FEWEST_REPEATED, AMPLY_REPEATED = 10, 50  # images


def oracle(sums: Sums) -> np.ndarray:
    """The correlation of each trial with the mean of its image's other trials."""
    responses, repeats = sums.centred_responses, sums.repeats[sums.image]
    paired = sums.known & (repeats > 1)
    others = ((sums.by_image @ responses)[sums.image] - responses) / np.maximum(repeats - 1, 1)
    return Moments(*map(sums.over_trials, products(paired, others * paired, responses * paired))).correlation


def explainable_variance(sums: Sums) -> np.ndarray:
    noise, _ = sums.noise_and_signal
    return 1 - ratio(noise, sums.total_variance)


def feve(sums: Sums) -> np.ndarray:
    """The fraction of the explainable variance that is explained."""
    noise, _ = sums.noise_and_signal
    squared_errors = sums.over_trials(np.where(sums.known, sums.predictions - sums.responses, 0) ** 2)
    return 1 - ratio(ratio(squared_errors, sums.single.count) - noise, sums.total_variance - noise)


def r2_er(sums: Sums) -> np.ndarray:
    """The squared correlation with the expected response (Pospisil and Bair, 2021), extended to unequal repeats."""
    (noise, signal), means = sums.noise_and_signal, sums.averaged
    x, centre = sums.image_means(sums.centred_predictions), ratio(means.x, means.count)
    # Noise adds its variance times the sum of (x - centre)^2 / repeats to the squared covariance.
    ones, xs, squares = (sums.over_images(sums.inverse_repeats * x**power) for power in range(3))
    covariance_squared = (means.xy - centre * means.y) ** 2 - noise * (centre**2 * ones - 2 * centre * xs + squares)
    return ratio(covariance_squared, scatter(means.count, means.x, means.xx) * signal)


def snr(sums: Sums) -> np.ndarray:
    noise, signal = sums.noise_and_signal
    return ratio(signal, sums.averaged.count * noise)


def snr_anscombe(sums: Sums) -> np.ndarray:
    """After Anscombe's transform, which gives counts of any rate the same noise."""
    stabilised = 2 * np.sqrt(np.where(sums.known, sums.responses, 0).clip(min=0) + 3 / 8)
    noise, signal = sums.noise_and_signal_of(centred(stabilised, sums.known))
    return ratio(signal, sums.averaged.count * noise * ~(sums.responses < -3 / 8).any(axis=0))


@dataclass(frozen=True)
class Score:
    compute: Callable[[Sums], np.ndarray]
    needs_repeats: bool


SCORES = {
    "correlation": Score(lambda sums: sums.single.correlation, needs_repeats=False),
    "correlation_to_average": Score(lambda sums: sums.averaged.correlation, needs_repeats=False),
    "oracle": Score(oracle, needs_repeats=True),
    "explainable_variance": Score(explainable_variance, needs_repeats=True),
    "feve": Score(feve, needs_repeats=True),
    "r2_er": Score(r2_er, needs_repeats=True),
    "snr": Score(snr, needs_repeats=True),
    "snr_anscombe": Score(snr_anscombe, needs_repeats=True),
}


def all_scores(sums: Sums) -> dict[str, np.ndarray]:
    """Those that need repeats are withheld unless a neuron has them for half its images, or else for ample ones."""
    needed = np.clip((sums.repeats > 0).sum(axis=0) / 2, FEWEST_REPEATED, AMPLY_REPEATED)
    too_few = (sums.repeats > 1).sum(axis=0) < needed
    return {
        name: np.where(too_few & score.needs_repeats, np.nan, score.compute(sums)) for name, score in SCORES.items()
    }
