"""Readouts: from a core's maps to each neuron's response, in its standard deviations."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from respona.images.fused.sampling import sample, weighted_sample
from respona.images.models.architecture import Architecture

SHIFTER_WIDTH = 5
POOLED_AT_ONCE = 2**22  # values; a larger temporary costs page faults at every step


class Readout(nn.Module):
    """Each neuron weighs the channels at its `places`: an x and y across the maps, from -1 to 1, or a mask over them.

    `states` are each trial's standardised behaviour, followed by the pupil's x and y if there is a shifter.
    """

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.architecture, neurons = architecture, architecture.neurons
        self.factorized = architecture.readout == "factorized"
        self.places = nn.Parameter(torch.zeros(neurons, *architecture.mask_size if self.factorized else [2]))
        self.weights = nn.Parameter(torch.zeros(neurons, architecture.core.features))
        self.bias = nn.Parameter(torch.zeros(neurons))
        self.behavior_weights = None
        if architecture.behavior not in (0, architecture.core.behavior_channels):  # the core cannot take it
            self.behavior_weights = nn.Parameter(torch.zeros(neurons, architecture.behavior))
        self.shifter = None
        if architecture.shifter:
            sizes = ((2, SHIFTER_WIDTH), (SHIFTER_WIDTH, SHIFTER_WIDTH), (SHIFTER_WIDTH, 2))
            self.shifter = nn.Sequential(*(layer for size in sizes for layer in (nn.Linear(*size), nn.Tanh())))

    def forward(
        self, maps: Tensor, states: Tensor, places: Tensor | None = None, weights: Tensor | None = None
    ) -> Tensor:
        """Training gives `places` and `weights` of its own. Positions may then differ from image to image."""
        places, weights = self.places if places is None else places, self.weights if weights is None else weights
        if self.factorized:
            cells, size = self.cells(maps, states), max(1, POOLED_AT_ONCE // (len(maps) * maps.shape[1] or 1))
            parts = zip(places.split(size), weights.split(size), strict=True)
            drive = torch.cat([(_pool(cells, masks) * own[:, None]).sum(2) for masks, own in parts]).T
        else:
            drive = weighted_sample(maps, self.positions(places, states), weights)
        return self.output(drive + self.offsets(states))

    def offsets(self, states: Tensor) -> Tensor:
        """The part of the drive that does not come from the maps."""
        if self.behavior_weights is None:
            return self.bias
        return F.linear(states[:, : self.architecture.behavior], self.behavior_weights, self.bias)

    def output(self, drive: Tensor) -> Tensor:
        return F.elu(drive) + 1 if self.architecture.rectified else drive

    def features(self, maps: Tensor, states: Tensor, neurons: slice) -> Tensor:
        """(neurons, batch, channels): what the weights multiply."""
        if self.factorized:
            return _pool(self.cells(maps, states), self.places[neurons])
        return sample(maps.to(self.weights.dtype), self.positions(self.places[neurons], states)).permute(2, 0, 1)

    def centres(self) -> Tensor:
        """(neurons, 2) x and y across the maps. A mask's is the centre of its energy."""
        if not self.factorized:
            return self.places
        energy = F.normalize(self.places.flatten(1).square(), p=1, eps=1e-30)
        return energy @ cell_positions(self.places.shape[1], self.places.shape[2]).to(energy)

    def _shifts(self, states: Tensor) -> Tensor:
        assert self.shifter is not None
        return self.shifter(states[:, -2:])[:, None]

    def positions(self, places: Tensor, states: Tensor) -> Tensor:
        return places.expand(len(states), -1, -1) if self.shifter is None else places + self._shifts(states)

    def cells(self, maps: Tensor, states: Tensor) -> Tensor:
        """(cells, batch, channels), as the masks take them."""
        maps = maps.to(self.weights.dtype)
        if self.shifter is not None:
            shifted = sample(
                maps, self.positions(cell_positions(maps.shape[2], maps.shape[3], maps.device).to(maps), states)
            )
            maps = shifted.reshape(maps.shape)
        return shrink(maps, self.architecture.mask_cell).flatten(2).permute(2, 0, 1).contiguous()


def _pool(cells: Tensor, masks: Tensor) -> Tensor:
    return (masks.flatten(1) @ cells.flatten(1)).view(len(masks), *cells.shape[1:])


def cell_positions(height: int, width: int, device: torch.device | None = None) -> Tensor:
    """(height * width, 2) x and y, from -1 to 1."""
    return (
        torch.cartesian_prod(*(torch.linspace(-1, 1, side, device=device) for side in (height, width)))
        .view(-1, 2)
        .flip(1)
    )


def windows(centres: Tensor, width: float, size: tuple[int, int]) -> Tensor:
    """(centres, *size) Gaussian masks that sum to one. `width` is in cells."""
    distances = (cell_positions(*size) - centres[:, None]) * (torch.tensor(size[::-1]) - 1) / 2
    return (-distances.square().sum(2) / (2 * width**2)).clamp(min=-30).softmax(1).view(-1, *size)


def shrink(images: Tensor, factor: int) -> Tensor:
    return images if factor == 1 else F.avg_pool2d(images, factor, ceil_mode=True)
