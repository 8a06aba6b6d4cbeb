import numpy as np
from scipy import signal

from respona.movies import MovieModel


def quickly(arrays, **settings):
    return MovieModel(**{"epochs": 1, "lags": 12, "device": "cpu"} | settings).fit(**arrays)


def cosines(found, true):
    """Of (neurons, lags, ...) filters, the shorter of which goes on with zeros."""
    lags = max(found.shape[1], true.shape[1])
    flat = (own.reshape(*own.shape[:2], -1) for own in (found, true))
    first, second = (np.pad(own, ((0, 0), (0, lags - own.shape[1]), (0, 0))).reshape(len(own), -1) for own in flat)
    return (first * second).sum(1) / np.linalg.norm(first, axis=1) / np.linalg.norm(second, axis=1)


def correlations(first, second):
    return np.array([np.corrcoef(*pair)[0, 1] for pair in zip(first.T, second.T, strict=True)])


def drive(stimulus, kernel):
    """The output of a (lags, ...) filter, standardised."""
    pixels, weights = stimulus.reshape(len(stimulus), -1), kernel.reshape(len(kernel), -1)
    output = signal.fftconvolve(pixels - pixels.mean(), weights, axes=0)[: len(pixels)].sum(1)
    return (output - output.mean()) / output.std()


def biphasic(peak, lags=12):
    return np.exp(-((np.arange(lags) - peak) ** 2) / 2) - 0.4 * np.exp(-((np.arange(lags) - peak - 3.5) ** 2) / 4)


def gaussian(shape, centre, widths):
    return np.exp(
        -sum(((own - at) / width) ** 2 for own, at, width in zip(np.indices(shape), centre, widths, strict=True)) / 2
    )
