"""Some neurons' training responses beside the frames that came before them. Lags are applied, and never stacked."""

from collections.abc import Callable

import numpy as np
import torch
from scipy import fft
from torch import Tensor

from respona.movies.data.screen import Screen
from respona.movies.models.linear import project


class Series:
    """Time runs over the training frames and their pasts, and is the last axis."""

    def __init__(self, screen: Screen, train: np.ndarray, lags: int, responses: Tensor) -> None:
        """`responses` are (training frames, neurons)."""
        self.screen, self.lags = screen, lags
        self.frames, places = screen.stimulus.timeline.context(train, lags)
        self.length, self.padded = len(self.frames), fft.next_fast_len(len(self.frames) + lags, real=True)
        self.responses = torch.zeros(responses.shape[1], self.length)
        self.known = torch.zeros_like(self.responses, dtype=torch.bool)
        self.responses[:, places], self.known[:, places] = responses.T.nan_to_num(), ~responses.T.isnan()
        self.counts = self.known.sum(1, keepdim=True).clamp(min=1)

    def mean(self, values: Tensor) -> Tensor:
        """(neurons, 1), over each neuron's known responses."""
        return (values * self.known).sum(1, keepdim=True) / self.counts

    def transform(self, values: Tensor) -> Tensor:
        return torch.fft.rfft(values, self.padded)

    def inverse(self, transformed: Tensor, length: int | None = None) -> Tensor:
        return torch.fft.irfft(transformed, self.padded)[..., : length or self.length]

    def projections(self, fields: Tensor) -> Tensor:
        """(neurons, components, channels, time). A pass over the movie."""
        found = torch.empty(*fields.shape[:2], self.screen.shape[0], self.length)
        fields = fields.to(self.screen.dtype)
        for some, pixels in self.screen.over(self.frames):
            found[..., some] = project(pixels, fields)
        return found

    def triggered(self, weights_of: Callable[[slice], Tensor]) -> Tensor:
        """(..., height, width) sums of the frames under (..., channels, time) weights. A pass over the movie.

        The weights are asked for a stretch at a time.
        """
        total = torch.zeros(())
        for some, pixels in self.screen.over(self.frames):
            weights = weights_of(some)
            flat = weights.mT.reshape(-1, weights.shape[-2] * weights.shape[-1])
            sums = flat.to(pixels) @ pixels.flatten(2).flatten(0, 1)
            total = total.add_(sums) if total.ndim else sums.float()
        return total.view(*weights.shape[:-2], *pixels.shape[2:])
