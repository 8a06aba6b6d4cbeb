"""The sums over test images of which every score is a function. A bootstrap of the images is then a matrix product."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse


@dataclass(frozen=True)
class Moments:
    """Sums of paired values x and y, all of one shape."""

    count: np.ndarray
    x: np.ndarray
    y: np.ndarray
    xx: np.ndarray
    yy: np.ndarray
    xy: np.ndarray

    @property
    def correlation(self) -> np.ndarray:
        spreads = scatter(self.count, self.x, self.xx) * scatter(self.count, self.y, self.yy)
        return ratio(self.xy - ratio(self.x * self.y, self.count), np.sqrt(spreads) * (self.count > 2))


class Sums:
    """Of (trials, neurons) predictions and responses. Every sum is (draws, neurons).

    `image` is each trial's, from 0. The (draws, images) `weights` say how often each image counts in each draw.
    """

    def __init__(self, predictions: np.ndarray, responses: np.ndarray, image: np.ndarray, weights: np.ndarray) -> None:
        self.predictions, self.responses, self.image, self.weights = predictions, responses, image, weights
        trials = np.arange(len(image))
        self.by_image = sparse.csr_array((np.ones(len(image)), (image, trials)), (weights.shape[1], len(image)))
        self.known = ~(np.isnan(responses) | np.isnan(predictions))
        self.centred_predictions = centred(predictions, self.known)
        self.centred_responses = centred(responses, self.known)
        self.repeats = self.by_image @ self.known.astype(float)  # (images, neurons)
        self.inverse_repeats = np.nan_to_num(ratio(1, self.repeats))

    def over_images(self, values: np.ndarray) -> np.ndarray:
        return self.weights @ values

    def over_trials(self, values: np.ndarray) -> np.ndarray:
        return self.weights @ (self.by_image @ values)

    def image_means(self, values: np.ndarray) -> np.ndarray:
        """(images, neurons), from (trials, neurons) values that are zero where unknown."""
        return self.by_image @ values * self.inverse_repeats

    @cached_property
    def single(self) -> Moments:
        """x is the prediction, and y the response of a single trial."""
        return Moments(*map(self.over_trials, products(self.known, self.centred_predictions, self.centred_responses)))

    @cached_property
    def averaged(self) -> Moments:
        """x is an image's mean prediction, and y its mean response."""
        x, y = self.image_means(self.centred_predictions), self.image_means(self.centred_responses)
        return Moments(*map(self.over_images, products(self.repeats > 0, x, y)))

    @property
    def total_variance(self) -> np.ndarray:
        return ratio(scatter(self.single.count, self.single.y, self.single.yy), self.single.count - 1)

    @cached_property
    def noise_and_signal(self) -> tuple[np.ndarray, np.ndarray]:
        return self.noise_and_signal_of(self.centred_responses)

    def noise_and_signal_of(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean variance over repeats; and the scatter of the images' means, less what that noise adds to it."""
        means, images = self.image_means(values), self.averaged.count
        variances = self.by_image @ ((values - means[self.image]) ** 2 * self.known) / np.maximum(self.repeats - 1, 1)
        noise = ratio(self.over_images(variances * (variances > 1e-24 * means**2)), self.over_images(self.repeats > 1))
        observed = scatter(images, self.over_images(means), self.over_images(means**2))
        return noise, observed - noise * self.over_images(self.inverse_repeats) * ratio(images - 1, images)


def correlation(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Pearson's, column by column, over the rows where both are known."""
    known = ~(np.isnan(first) | np.isnan(second))
    terms = products(known, centred(first, known), centred(second, known))
    return Moments(*(values.sum(axis=0) for values in terms)).correlation


def images_answered(responses: np.ndarray, images: np.ndarray) -> np.ndarray:
    """How many different images each neuron has a response to."""
    return pd.DataFrame(responses).notna().groupby(images).any().sum().to_numpy()


def mean_of_defined(values: np.ndarray) -> float | None:
    defined = values[~np.isnan(values)]
    return float(defined.mean()) if len(defined) else None


def products(counted: np.ndarray, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, ...]:
    """What `Moments` are the sums of. Both x and y are zero where not `counted`."""
    return counted.astype(float), x, y, x**2, y**2, x * y


def scatter(count: np.ndarray, total: np.ndarray, squares: np.ndarray) -> np.ndarray:
    """The sum of squares about the mean, and exactly zero for a constant."""
    about_mean = squares - total**2 / np.maximum(count, 1)
    return np.where(about_mean > 1e-12 * squares, about_mean, 0)


def ratio(above: np.ndarray | int, below: np.ndarray) -> np.ndarray:
    """NaN unless `below` is positive."""
    return above / np.where(below > 0, below, np.nan)


def centred(values: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Less each column's mean, and zero where unknown. A constant column comes out as exactly zero."""
    values = np.where(known, values, 0).astype(float)
    deviations = np.where(known, values - ratio(values.sum(axis=0), known.sum(axis=0)), 0)
    return deviations * ((deviations**2).sum(axis=0) > 1e-20 * (values**2).sum(axis=0))
