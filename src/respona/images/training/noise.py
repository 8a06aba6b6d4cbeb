"""The random numbers of training."""

import math

import numpy as np
import torch
from torch import Tensor


def seed_with(*numbers: int, generator: torch.Generator | None = None) -> None:
    """Each member's every epoch has a seed of its own, so a resumed fit draws what an unbroken one does."""
    (generator or torch).manual_seed(int(np.random.SeedSequence(numbers).generate_state(1)[0]))


class Noise:
    """One member's. On the CPU it has its own generator, since members may train at once.

    A GPU uses the default one, which is the only one that a CUDA graph follows.
    """

    def __init__(self, device: torch.device) -> None:
        self.device, self.generator = device, torch.Generator() if device.type == "cpu" else None

    def normal(self, *shape: int) -> Tensor:
        return torch.empty(shape, device=self.device).normal_(generator=self.generator)

    def moves(self, count: int) -> Tensor:
        """(count, 2) steps of -1, 0 or 1."""
        return torch.randint(-1, 2, (count, 2), generator=self.generator, device=self.device)


class FixedNoise(Noise):
    """The same on every device, so that their steps can be compared."""

    def normal(self, *shape: int) -> Tensor:
        return torch.arange(math.prod(shape), device=self.device).sin().view(shape)

    def moves(self, count: int) -> Tensor:
        return torch.arange(2 * count, device=self.device).view(count, 2) % 3 - 1
