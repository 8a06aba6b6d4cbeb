"""The shape of one member's network for one scan, and where its feature maps lie in the image."""

import math
from itertools import count
from typing import Literal

import torch
from pydantic import BaseModel, ConfigDict
from torch import Tensor

from respona.images.models.core import CoreShape, ReadoutKind

MAX_PIXELS = 256 * 256  # after shrinking
MASKED_VALUES = 40_000  # a factorized readout's cost is the neurons times the values of the maps


class Architecture(BaseModel):
    """All that is needed to build a network again. It is stored in run.json."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    image_shape: tuple[int, int, int]  # channels, height, width, as the user gives them
    shrink: int  # squares of this many pixels a side are averaged before the core
    core: CoreShape
    neurons: int
    readout: ReadoutKind = "gaussian"
    mask_cell: int = 1  # a factorized mask is constant within squares of the maps of this side
    behavior: int = 0  # variables
    shifter: bool = False  # whether the pupil's position shifts the readouts
    rectified: bool = True  # ELU + 1 and the Poisson loss, or else a linear output and the Gaussian loss
    resizes: Literal["no", "any", "as Sensorium"] = "no"  # images of another size; Sensorium's are four times as large

    @property
    def grid(self) -> tuple[Tensor, Tensor]:
        """y of each row of the maps and x of each column, from -1 at the image's first pixel to 1 at its last."""
        sides = self.image_shape[1:]
        centres = self.core.grid(*(math.ceil(side / self.shrink) for side in sides))
        rows, columns = (
            (2 * ((pixels + 0.5) * self.shrink - 0.5) / max(side - 1, 1) - 1).clamp(-1, 1)
            for pixels, side in zip(centres, sides, strict=True)
        )
        return rows, columns

    @property
    def mask_size(self) -> tuple[int, int]:
        rows, columns = (math.ceil(len(centres) / self.mask_cell) for centres in self.grid)
        return rows, columns

    def with_affordable_masks(self) -> "Architecture":
        tried = (self.model_copy(update={"mask_cell": side}) for side in count(1))
        return next(shape for shape in tried if math.prod(shape.mask_size) * self.core.features <= MASKED_VALUES)

    def to_image(self, positions: Tensor) -> Tensor:
        """From x and y across the maps to x and y across the image, both from -1 to 1."""
        first, last = self._corners.to(positions)
        return first + (last - first) * (positions.clamp(-1, 1) + 1) / 2

    @property
    def _corners(self) -> Tensor:
        return torch.stack([centres[[0, -1]] for centres in reversed(self.grid)], dim=1)

    def from_image(self, positions: Tensor) -> Tensor:
        first, last = self._corners
        return 2 * (positions - first) / (last - first).clamp(min=1e-3) - 1
