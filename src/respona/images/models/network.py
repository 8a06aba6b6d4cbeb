"""The whole network of one scan: pixels in, responses out."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from respona.images.models.architecture import AnyCore, Architecture
from respona.images.models.readouts import Readout, shrink


class Scales(nn.Module):
    """Between the user's units and a network's. A state is a trial's behaviour followed by its pupil position."""

    pixel_mean: Tensor
    pixel_sd: Tensor
    contrast: Tensor  # the standard deviation before shrinking, and zero for a constant channel
    pixel_range: Tensor  # the least and most of the training images; NaN if they are unknown
    state_mean: Tensor
    state_sd: Tensor
    state_median: Tensor  # stands in for what is not given
    response_scale: Tensor  # zero for a neuron that was not fitted
    response_offset: Tensor  # the floor, or the mean under a Gaussian loss or for such a neuron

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


class Network(nn.Module):
    """The mean of an ensemble's members, which may be one. Members whose core is one object compute it once."""

    def __init__(self, scales: Scales, cores: Sequence[AnyCore], readouts: Sequence[Readout]) -> None:
        super().__init__()
        self.architecture, self.scales = readouts[0].architecture, scales
        self.cores, self.readouts = nn.ModuleList(cores), nn.ModuleList(readouts)

    @property
    def members(self) -> list[tuple[AnyCore, Readout]]:
        return list(zip(self.cores, self.readouts, strict=True))  # type: ignore[arg-type]

    @property
    def distinct_cores(self) -> list[AnyCore]:
        return list(dict.fromkeys(core for core, _ in self.members))

    def forward(self, images: Tensor, behavior: Tensor | None = None, pupil_center: Tensor | None = None) -> Tensor:
        """(batch, [channels,] height, width) on the fitted scale, to (batch, neurons) in the responses' units.

        Behaviour and pupil that are not given, or NaN, are held at their training medians.
        """
        pixels = self.scales.pixels(images[:, None] if images.ndim == 3 else images, self.architecture.shrink)
        return self.respond(pixels, self.states(len(images), behavior, pupil_center))

    def states(self, count: int, behavior: Tensor | None = None, pupil_center: Tensor | None = None) -> Tensor:
        median, sizes = self.scales.state_median, (self.architecture.behavior, 2 * self.architecture.shifter)
        parts = [
            usual.expand(count, -1) if given is None or not len(usual) else given.to(usual)
            for given, usual in zip((behavior, pupil_center), median.split(sizes), strict=True)
        ]
        return self.scales.states(torch.cat(parts, dim=1))

    def respond(self, pixels: Tensor, states: Tensor) -> Tensor:
        """From standardised pixels and states."""
        maps = {core: core(pixels, states[:, : self.architecture.behavior]) for core in self.distinct_cores}
        rates = torch.stack([readout(maps[core], states) for core, readout in self.members]).mean(0)
        return rates * self.scales.response_scale + self.scales.response_offset

    def image_positions(self) -> Tensor:
        """(neurons, 2) x and y of each readout, from -1 at the first pixel of the image to 1 at the last."""
        return torch.stack([readout.architecture.to_image(readout.centres()) for _, readout in self.members]).mean(0)
