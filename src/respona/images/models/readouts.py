"""Readouts: from a core's maps to each neuron's response, in its standard deviations."""

from abc import ABC, abstractmethod

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from respona.images.fused.sampling import sample, weighted_sample
from respona.images.models.architecture import Architecture
from respona.images.models.core import Core
from respona.images.models.maps import cell_positions, shrink

SHIFTER_WIDTH = 5
POOLED_AT_ONCE = 2**22  # values; a larger temporary costs page faults at every step


class Readout(nn.Module, ABC):
    """Each neuron weighs the channels of (batch, channels, rows, columns) maps at its own place.

    `states` are each trial's standardised behaviour, followed by the pupil's x and y if there is a shifter.
    """

    def __init__(self, architecture: Architecture, place_shape: tuple[int, ...]) -> None:
        super().__init__()
        self.architecture, neurons = architecture, architecture.neurons
        self.places = nn.Parameter(torch.zeros(neurons, *place_shape))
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
        self,
        maps: Tensor,
        states: Tensor,
        places: Tensor | None = None,
        weights: Tensor | None = None,
        neurons: Tensor | None = None,
    ) -> Tensor:
        """(batch, neurons), or with (batch,) `neurons` the (batch, 1) response of each image's own neuron.

        Training draws `places` and `weights` of its own. Places may then have a first axis for the batch.
        """
        chosen: slice | Tensor = slice(None)
        offsets = self.offsets(states)
        if neurons is not None:
            chosen = neurons[:, None]
            offsets = offsets.expand(len(maps), -1).gather(1, chosen)
        places = self.places[chosen] if places is None else places
        weights = self.weights[chosen] if weights is None else weights
        return self.output(self.drive(maps, states, places, weights) + offsets)

    def offsets(self, states: Tensor) -> Tensor:
        """([batch,] neurons): the part of the drive that does not come from the maps."""
        if self.behavior_weights is None:
            return self.bias
        return F.linear(states[:, : self.architecture.behavior], self.behavior_weights, self.bias)

    def output(self, drive: Tensor) -> Tensor:
        """ELU + 1. Its quick form rounds tiny rates to zero, which only training need not mind."""
        if not self.architecture.rectified:
            return drive
        return F.elu(drive) + 1 if self.training else drive.relu() + drive.clamp(max=0).exp()

    def shifted(self, positions: Tensor, states: Tensor) -> Tensor:
        """([batch,] count, 2) positions as (batch, count, 2), moved with each trial's pupil."""
        if self.shifter is None:
            return positions.expand(len(states), -1, -1)
        return positions + self.shifter(states[:, -2:])[:, None]

    def crop(self, core: Core, images: Tensor, states: Tensor, neurons: Tensor) -> tuple[Tensor, Tensor] | None:
        """What each image's own neuron can see of it, and the neurons' places there; None if they need it all."""
        return None

    @abstractmethod
    def drive(self, maps: Tensor, states: Tensor, places: Tensor, weights: Tensor) -> Tensor:
        """(batch, neurons): the weights times `features`, which need never be held all at once."""

    @abstractmethod
    def features(self, maps: Tensor, states: Tensor, neurons: slice | list[int]) -> Tensor:
        """(neurons, batch, channels): what the weights multiply."""

    @abstractmethod
    def centres(self) -> Tensor:
        """(neurons, 2) x and y across the maps, from -1 to 1."""


class GaussianReadout(Readout):
    """A place is an x and y across the maps, from -1 to 1. Training draws it from a Gaussian."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__(architecture, (2,))

    def drive(self, maps: Tensor, states: Tensor, places: Tensor, weights: Tensor) -> Tensor:
        return weighted_sample(maps, self.shifted(places, states), weights)

    def features(self, maps: Tensor, states: Tensor, neurons: slice | list[int]) -> Tensor:
        return sample(maps.to(self.weights.dtype), self.shifted(self.places[neurons], states)).permute(2, 0, 1)

    def centres(self) -> Tensor:
        return self.places

    def crop(self, core: Core, images: Tensor, states: Tensor, neurons: Tensor) -> tuple[Tensor, Tensor] | None:
        places = self.places[neurons, None]
        positions = self.shifted(places, states)
        cropped = core.crop(images, positions)
        return cropped and (cropped[0], cropped[1] - (positions - places))  # `drive` shifts them again


class FactorizedReadout(Readout):
    """A place is a (rows, columns) mask over the maps."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__(architecture, architecture.mask_size)

    def drive(self, maps: Tensor, states: Tensor, places: Tensor, weights: Tensor) -> Tensor:
        cells = self._cells(maps, states)
        if weights.ndim == 3:  # each image has its own neuron
            return torch.einsum("kbc,bnk,bnc->bn", cells, places.flatten(2), weights)
        size = max(1, POOLED_AT_ONCE // (len(maps) * maps.shape[1] or 1))
        parts = zip(places.split(size), weights.split(size), strict=True)
        return torch.cat([(_pooled(cells, masks) * their_weights[:, None]).sum(2) for masks, their_weights in parts]).T

    def features(self, maps: Tensor, states: Tensor, neurons: slice | list[int]) -> Tensor:
        return _pooled(self._cells(maps, states), self.places[neurons])

    def centres(self) -> Tensor:
        """The centre of each mask's energy."""
        energy = F.normalize(self.places.flatten(1).square(), p=1, eps=1e-30)
        rows, columns = map(len, self.architecture.grid)
        positions = cell_positions(rows, columns).T.reshape(1, 2, rows, columns)
        return energy @ shrink(positions, self.architecture.mask_cell).view(2, -1).T.to(energy)

    def _cells(self, maps: Tensor, states: Tensor) -> Tensor:
        """(cells, batch, channels), as the masks take them."""
        maps = maps.to(self.weights.dtype)
        if self.shifter is not None:
            grid = cell_positions(maps.shape[2], maps.shape[3], maps.device).to(maps)
            maps = sample(maps, self.shifted(grid, states)).reshape(maps.shape)
        return shrink(maps, self.architecture.mask_cell).flatten(2).permute(2, 0, 1).contiguous()


def build_readout(architecture: Architecture) -> Readout:
    return GaussianReadout(architecture) if architecture.readout == "gaussian" else FactorizedReadout(architecture)


def _pooled(cells: Tensor, masks: Tensor) -> Tensor:
    return (masks.flatten(1) @ cells.flatten(1)).view(len(masks), *cells.shape[1:])
