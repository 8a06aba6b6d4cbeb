"""The factorized readout of images, with the core's integration over time between the mask and the weights."""

import torch
from torch import Tensor

from respona.images.models.architecture import Architecture
from respona.images.models.readouts import FactorizedReadout
from respona.movies.models.core import SubunitCore

NEURONS_AT_ONCE = 512


class PoolingReadout(FactorizedReadout):
    """The maps are a sequence. A response is whole once `pooled_lags - 1` maps have come before it."""

    def __init__(self, architecture: Architecture, core: SubunitCore) -> None:
        super().__init__(architecture)
        self.integrate = core.integrate  # a method, so that the core's parameters stay its own

    def drive(self, maps: Tensor, states: Tensor, places: Tensor, weights: Tensor) -> Tensor:
        cells = self._flat(maps, states)
        parts = zip(places.split(NEURONS_AT_ONCE), weights.split(NEURONS_AT_ONCE), strict=True)
        return torch.cat([(activity[:, None] @ self._features(cells, masks))[:, 0] for masks, activity in parts]).T

    def features(self, maps: Tensor, states: Tensor, neurons: slice | list[int]) -> Tensor:
        return self._features(self._flat(maps, states), self.places[neurons]).mT

    def _flat(self, maps: Tensor, states: Tensor) -> Tensor:
        """(subunits, frames, cells), which is how the core lays its maps out."""
        return maps.transpose(0, 1).flatten(2) if self.shifter is None else self._cells(maps, states).permute(2, 1, 0)

    def _features(self, cells: Tensor, masks: Tensor) -> Tensor:
        masks = masks.flatten(1)
        # One more mask, an even one, gives the maps' means without another pass over them.
        even = masks.new_full((1, masks.shape[1]), 1 / masks.shape[1])
        pooled = (torch.cat([masks, even]).to(cells) @ cells.flatten(0, 1).T).to(masks).view(-1, *cells.shape[:2])
        return self.integrate(pooled[:-1], masks.sum(1), pooled[-1].mean(1))
