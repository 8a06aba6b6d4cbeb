"""The whole network of one scan: pixels in, responses out."""

from collections.abc import Sequence
from functools import cache

import torch
from torch import Tensor, nn

from respona.images.models.core import Core
from respona.images.models.readouts import Readout
from respona.images.models.scales import Scales


class Network(nn.Module):
    """The mean of an ensemble's members, which may be one. Members whose core is one object compute it once."""

    def __init__(self, scales: Scales, cores: Sequence[Core], readouts: Sequence[Readout]) -> None:
        super().__init__()
        self.architecture, self.scales = readouts[0].architecture, scales
        self.cores, self.readouts = nn.ModuleList(cores), nn.ModuleList(readouts)

    @property
    def members(self) -> list[tuple[Core, Readout]]:
        return list(zip(self.cores, self.readouts, strict=True))  # type: ignore[arg-type]

    @property
    def distinct_cores(self) -> list[Core]:
        return list(dict.fromkeys(core for core, _ in self.members))

    def forward(
        self,
        images: Tensor,
        behavior: Tensor | None = None,
        pupil_center: Tensor | None = None,
        *,
        neurons: Tensor | None = None,
    ) -> Tensor:
        """(batch, [channels,] height, width) on the fitted scale, to (batch, neurons) in the responses' units.

        Behaviour and pupil that are not given, or NaN, are held at their training medians. With (batch,) `neurons`,
        each image is shown to its own neuron alone, and the result is (batch, 1).
        """
        pixels = self.scales.pixels(images[:, None] if images.ndim == 3 else images, self.architecture.shrink)
        return self.respond(pixels, self.states(len(images), behavior, pupil_center), neurons)

    def states(self, count: int, behavior: Tensor | None = None, pupil_center: Tensor | None = None) -> Tensor:
        """(count, variables), standardised: any behaviour that the network takes, then any pupil position."""
        return self.scales.given_states(self.architecture, count, behavior, pupil_center)

    def respond(self, pixels: Tensor, states: Tensor, neurons: Tensor | None = None) -> Tensor:
        """As `forward`, from standardised pixels and states."""
        behavior, rates = states[:, : self.architecture.behavior], []
        maps_of = cache(lambda core: core(pixels, behavior))
        for core, readout in self.members:
            if neurons is not None and (cropped := readout.crop(core, pixels, states, neurons)):
                crops, places = cropped
                rates.append(readout(core(crops, behavior), states, places, neurons=neurons))
            else:
                rates.append(readout(maps_of(core), states, neurons=neurons))
        chosen = slice(None) if neurons is None else neurons[:, None]
        return torch.stack(rates).mean(0) * self.scales.response_scale[chosen] + self.scales.response_offset[chosen]

    def image_positions(self) -> Tensor:
        """(neurons, 2) x and y of each readout, from -1 at the first pixel of the image to 1 at the last."""
        return torch.stack([readout.architecture.to_image(readout.centres()) for _, readout in self.members]).mean(0)
