"""The movie's power at each spatial and temporal frequency, from which any filter's output variance follows.

Space is in the cosine basis, in which the covariance of natural pictures, as of noise, is nearly diagonal.
"""

import math
from functools import cache

import numpy as np
import torch
from scipy import fft
from torch import Tensor

from respona.movies.data.screen import Screen

SAMPLED_VALUES, FEWEST_STRETCHES, MOST_STRETCHES = 2**24, 8, 128


@cache
def cosines(side: int) -> Tensor:
    """(frequencies, pixels), orthonormal."""
    return torch.from_numpy(fft.dct(np.eye(side, dtype=np.float32), norm="ortho", axis=0))


def to_frequencies(maps: Tensor) -> Tensor:
    return cosines(maps.shape[-2]) @ maps @ cosines(maps.shape[-1]).T


def to_pixels(coefficients: Tensor) -> Tensor:
    return cosines(coefficients.shape[-2]).T @ coefficients @ cosines(coefficients.shape[-1])


class Spectrum:
    """Welch's estimate, from stretches spread over the training frames."""

    def __init__(self, screen: Screen, train: np.ndarray, lags: int) -> None:
        self.length = length = min(len(train), max(3 * lags, 16))
        count = np.clip(SAMPLED_VALUES // (length * math.prod(screen.shape)), FEWEST_STRETCHES, MOST_STRETCHES)
        mean = screen.pixels(train[np.linspace(0, len(train) - 1, 4 * screen.frames_at_once).astype(int)]).mean(0)
        window = torch.hann_window(length + 2, periodic=False)[1:-1]
        power = torch.zeros(length // 2 + 1, screen.shape[0], *screen.shape)
        for start in np.linspace(0, len(train) - length, count).astype(int):
            stretch = to_frequencies(screen.pixels(train[start : start + length]) - mean)
            transform = torch.fft.rfft(stretch * (window / window.norm())[:, None, None, None], dim=0)
            for part in (transform.real, transform.imag):
                power.addcmul_(part[:, :, None], part[:, None])
        power[1 : (length + 1) // 2] *= 2  # for the negative frequencies
        self.power = power / (count * length)  # (temporal frequencies, channels, channels, rows, columns)

    def filtered(self, courses: Tensor, further: Tensor | float = 1.0) -> Tensor:
        """(..., rows, columns) the variance at each spatial frequency, after (..., channels, lags) filters.

        `further` are the gains of a second filter, at each temporal frequency.
        """
        gains = torch.fft.rfft(courses, self.length) * further
        pairs = torch.einsum("...cf,...df->...fcd", gains, gains.conj()).real
        return torch.tensordot(pairs, self.power, 3).clamp(min=0)

    def covariance(self, courses: Tensor) -> Tensor:
        """Between the outputs of (filters, channels, lags), in the mean over the pixels."""
        gains = torch.fft.rfft(courses, self.length)
        return torch.einsum("acf,fcd,bdf->ab", gains, self.power.mean((3, 4)).to(gains.dtype), gains.conj()).real
