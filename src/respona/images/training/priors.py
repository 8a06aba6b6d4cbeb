"""Places with a Gaussian posterior, under a prior that the population sets."""

import math

import torch
from torch import Tensor, nn

from respona.images.models.maps import blur
from respona.images.training.heads import CortexMap, Places
from respona.images.training.noise import Noise

FIRST_JITTER, FIRST_MASK_NOISE = 0.05, 0.1  # the posteriors' first standard deviations
ENVELOPE_WIDTH = 1.5  # cells


def divergence(means: Tensor, log_sd: Tensor, shares: Tensor | None = None) -> Tensor:
    """The Kullback-Leibler divergence of Gaussian posteriors from the zero-mean prior that fits them best.

    `means` are (neurons, columns), and each column has one posterior `log_sd` and a prior of its own. Neurons count
    by their `shares`.
    """
    count = len(means) if shares is None else shares.sum()
    squares = means.square().sum(0) if shares is None else shares @ means.square()
    return count / 2 * (squares / count * (-2 * log_sd).exp()).log1p().sum()


class JitteredPositions(Places):
    """A place on the cortex map, plus each neuron's own offset. They start at (neurons, 2) `mapped` and `start`."""

    def __init__(self, cortex_map: CortexMap, mapped: Tensor, start: Tensor) -> None:
        super().__init__()
        self.map = cortex_map
        self.map.coefficients.data = cortex_map.terms.T @ mapped / len(mapped)
        self.offsets = nn.Parameter(start - mapped)
        self.log_jitter = nn.Parameter(torch.full((2,), math.log(FIRST_JITTER)))
        if self.map.mlp is not None:
            start_at_zero(self.map.mlp)

    def mean(self) -> Tensor:
        return self.map() + self.offsets

    def draw(self, batch: int, noise: Noise) -> Tensor:
        return torch.addcmul(self.mean(), noise.normal(batch, *self.offsets.shape), self.log_jitter.exp())

    def cost(self, weights: Tensor) -> Tensor:
        return divergence(self.offsets, self.log_jitter)


class NoisyMasks(Places):
    """First (neurons, rows, columns) masks, plus changes that are likelier near them."""

    start: Tensor
    envelope: Tensor

    def __init__(self, start: Tensor) -> None:
        super().__init__()
        wide = blur(start.abs()[:, None], ENVELOPE_WIDTH)[:, 0]
        self.register_buffer("start", start)
        self.register_buffer("envelope", wide * (start.abs().amax((1, 2)) / wide.amax((1, 2)))[:, None, None])
        self.changes = nn.Parameter(torch.zeros_like(start))
        self.log_noise = nn.Parameter(torch.full((1,), math.log(FIRST_MASK_NOISE)))

    def mean(self) -> Tensor:
        return torch.addcmul(self.start, self.envelope, self.changes)

    def draw(self, batch: int, noise: Noise) -> Tensor:
        changes = torch.addcmul(self.changes, noise.normal(*self.changes.shape), self.log_noise.exp())
        return torch.addcmul(self.start, self.envelope, changes)

    def cost(self, weights: Tensor) -> Tensor:
        return divergence(self.changes.view(-1, 1), self.log_noise)


def start_at_zero(layers: nn.Sequential) -> None:
    """Of an MLP that ends in a tanh."""
    for tensor in layers[-2].parameters():
        nn.init.zeros_(tensor)
