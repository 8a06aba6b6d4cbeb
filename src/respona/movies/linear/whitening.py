"""Noise that lasts for many frames, as that of calcium and of a drifting rate does, is filtered white."""

from dataclasses import dataclass
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor

ORDER = 8
RIDGE = 0.01  # of the variance; smoothed traces would otherwise have their rounding amplified


@dataclass(frozen=True)
class Whitening:
    """Each neuron's filter, from an autoregression. Values are (neurons, time), and zero where they are unknown."""

    taps: Tensor  # (neurons, ORDER + 1); the first is that of the present, and is one

    @classmethod
    def of(cls, noise: Tensor) -> Self:
        """By the equations of Yule and Walker."""
        length, lags = noise.shape[1], torch.arange(ORDER)
        covariances = torch.stack([(noise[:, lag:] * noise[:, : length - lag]).sum(1) for lag in range(ORDER + 1)], 1)
        correlations = covariances.double() / (covariances[:, :1] + 1e-30)
        correlations[:, 0] = 1 + RIDGE
        root = torch.linalg.cholesky(correlations[:, (lags[:, None] - lags).abs()])
        weights = torch.cholesky_solve(correlations[:, 1:, None], root)[..., 0]
        return cls(F.pad(-weights.float(), (1, 0), value=1))

    def __call__(self, values: Tensor) -> Tensor:
        whitened = values.clone()
        for lag in range(1, ORDER + 1):
            whitened[:, lag:].addcmul_(values[:, :-lag], self.taps[:, lag, None])
        return whitened

    def transposed(self, values: Tensor) -> Tensor:
        return self(values.flip(1)).flip(1)

    def gains(self, length: int) -> Tensor:
        """(neurons, frequencies) of the amplitude, for a transform of this length."""
        return torch.fft.rfft(self.taps, length).abs()
