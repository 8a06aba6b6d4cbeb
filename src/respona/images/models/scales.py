"""Between the user's units and a network's."""

import math

import torch
from torch import Tensor, nn

from respona.images.models.architecture import Architecture
from respona.images.models.maps import shrink


class Scales(nn.Module):
    """A state is a trial's behaviour followed by its pupil position."""

    pixel_mean: Tensor  # (channels, 1, 1), as are the next two
    pixel_sd: Tensor
    contrast: Tensor  # the standard deviation before shrinking, and zero for a constant channel
    pixel_range: Tensor  # the least and most of the training images; NaN if they are unknown
    state_mean: Tensor  # (variables,), as are the next two
    state_sd: Tensor
    state_median: Tensor  # stands in for what is not given
    response_scale: Tensor  # (neurons,); zero for a neuron that was not fitted
    response_offset: Tensor  # (neurons,): the floor, or the mean under a Gaussian loss or for such a neuron

    def __init__(self, channels: int, states: int, neurons: int) -> None:
        super().__init__()
        sizes = {"pixel": (channels, 1, 1), "state": (states,), "response": (neurons,)}
        for name in ("pixel_mean", "state_mean", "state_median", "response_offset"):
            self.register_buffer(name, torch.zeros(sizes[name.split("_")[0]]))
        for name in ("pixel_sd", "state_sd", "response_scale"):
            self.register_buffer(name, torch.ones(sizes[name.split("_")[0]]))
        self.register_buffer("contrast", torch.ones(sizes["pixel"]))
        self.register_buffer("pixel_range", torch.full((2,), torch.nan))

    @classmethod
    def of(cls, architecture: Architecture) -> "Scales":
        return cls(architecture.image_shape[0], architecture.behavior + 2 * architecture.shifter, architecture.neurons)

    def pixels(self, images: Tensor, factor: int) -> Tensor:
        return (shrink(images.to(self.pixel_mean), factor) - self.pixel_mean) / self.pixel_sd

    def monitor_range(self) -> tuple[float, float]:
        """The pixel values of black and white: 0 to 1 or to 255 where the training images suggest it, else theirs."""
        (low, high), mean, sd = self.pixel_range.tolist(), float(self.pixel_mean.mean()), float(self.pixel_sd.mean())
        if math.isnan(low):
            low, high = (0, mean + sd) if mean > sd else (mean - 2 * sd, mean + 2 * sd)
        return next(((0.0, white) for white in (1.0, 255.0) if low >= 0 and white / 4 < high <= white), (low, high))

    def states(self, states: Tensor) -> Tensor:
        return (torch.where(states.isnan(), self.state_median, states) - self.state_mean) / self.state_sd

    def given_states(
        self, architecture: Architecture, count: int, behavior: Tensor | None, pupil_center: Tensor | None
    ) -> Tensor:
        """(count, variables), standardised. What is not given is held at its median."""
        median, sizes = self.state_median, (architecture.behavior, 2 * architecture.shifter)
        parts = [
            usual.expand(count, -1) if given is None or not len(usual) else given.to(usual)
            for given, usual in zip((behavior, pupil_center), median.split(sizes), strict=True)
        ]
        return self.states(torch.cat(parts, dim=1))
