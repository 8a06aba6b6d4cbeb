"""One scan's trials, as one core's maps."""

import hashlib
import math
from collections.abc import Iterator, Sequence
from functools import cached_property

import torch
from torch import Tensor

from respona.images.models.core import Core
from respona.images.models.prediction import batch_size
from respona.images.models.readouts import Readout
from respona.images.training.data import TrainingData
from respona.images.training.disk_cache import FileRows, Rows, TrialStore
from respona.settings import Progress


class Feed:
    """All that training knows of the images."""

    def __init__(self, data: TrainingData, core: Core, precision: str) -> None:
        self.data, self.core, self.precision = data, core, precision
        self.kept: Rows | None = None

    @property
    def on_disk(self) -> bool:
        return any(isinstance(rows, FileRows) for rows in (self.data.responses, self.data.images, self.kept))

    def freeze(self, store: TrialStore, progress: Progress) -> None:
        """Compute the maps once. They are kept in bfloat16, whose rounding is far below any neuron's noise."""
        count = len(self.data.shown)

        def parts() -> Iterator[Tensor]:
            for rows, maps, _ in self.over(self.data.shown):
                progress(f"Features of {self.data.name}", int(rows[-1]) + 1, count)
                yield maps.permute(0, 2, 3, 1).bfloat16()

        with torch.no_grad():
            self.kept = store.keep(parts(), count) if store.shared is None else store.share(parts(), self._identity())

    def _identity(self) -> str:
        """Of all that sets the maps."""
        data, scales = self.data, self.data.scales
        digest = hashlib.sha256(
            f"{self.core.shape!r} {self.precision} {data.image_shape} {data.shrink} {len(data.shown)}".encode()
        )
        for tensor in (*self.core.state_dict().values(), scales.pixel_mean, scales.pixel_sd, data.states):
            digest.update(tensor.cpu().numpy().tobytes())
        digest.update(data.fingerprints.tobytes())
        return digest.hexdigest()[:32]

    def __call__(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """The (rows, features, height, width) maps and the (rows, variables) states."""
        states = self.data.states[rows]
        if self.kept is not None:
            return self.kept[rows].permute(0, 3, 1, 2), states
        return self._maps(self.data.images[rows], states), states

    def moved(self, rows: Tensor, moves: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """With each image moved by (rows, 2) pixels in x and y. Adds how far that is across the maps, (rows, 1, 2)."""
        images, states = self.data.images[rows], self.data.states[rows]
        (height, width), device = images.shape[2:], images.device
        xs = (torch.arange(width, device=device) - moves[:, :1]).clamp(0, width - 1)
        ys = (torch.arange(height, device=device) - moves[:, 1:]).clamp(0, height - 1)
        moved = images.take_along_dim(ys[:, None, :, None], 2).take_along_dim(xs[:, None, None], 3)
        down, across = self._spans
        return self._maps(moved, states), states, 2 * torch.stack([moves[:, :1] / across, moves[:, 1:] / down], dim=2)

    @cached_property
    def _spans(self) -> list[float]:
        """The pixels between the maps' outer rows, and between their outer columns."""
        sides = (math.ceil(side / self.data.shrink) for side in self.data.image_shape[1:])
        return [max(1, float(centres[-1] - centres[0])) for centres in self.core.shape.grid(*sides)]

    def _maps(self, images: Tensor, states: Tensor) -> Tensor:
        # Within any outer autocast, even a disabled one, a cache would keep the first step's weights.
        with torch.autocast(states.device.type, torch.bfloat16, self.precision == "bfloat16", cache_enabled=False):
            return self.core(images, states[:, : self.data.behavior])

    def rates(
        self, readout: Readout, rows: Tensor, places: Tensor | None = None, weights: Tensor | None = None
    ) -> Tensor:
        return readout(*self(rows), places, weights)

    def parts(self, rows: Tensor) -> Sequence[Tensor]:
        return rows.split(batch_size(math.prod(self.data.image_shape)))

    def over(self, rows: Tensor) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        """Some rows at a time, with their maps and states."""
        for some in self.parts(rows):
            yield some, *self(some)
