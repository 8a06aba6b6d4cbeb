"""One scan's trials, as one core's maps."""

import hashlib
import math
from collections.abc import Iterator
from functools import cached_property

import torch
from torch import Tensor

from respona.images.models.architecture import AnyCore
from respona.images.models.prediction import batch_size
from respona.images.training.data import TrainingData
from respona.images.training.disk_cache import FileRows, Rows, Shelf
from respona.settings import Progress


class Feed:
    def __init__(self, data: TrainingData, core: AnyCore, precision: str) -> None:
        self.data, self.core, self.precision = data, core, precision
        self.kept: Rows | None = None

    @property
    def on_disk(self) -> bool:
        return any(isinstance(own, FileRows) for own in (self.data.responses, self.data.images, self.kept))

    def freeze(self, shelf: Shelf, progress: Progress) -> None:
        """Compute the maps once. They are kept in bfloat16, whose rounding is far below any neuron's noise."""
        count = len(self.data.shown)

        def parts() -> Iterator[Tensor]:
            for rows, maps, _ in self.over(self.data.shown):
                progress(f"Features of {self.data.name}", int(rows[-1]) + 1, count)
                yield maps.permute(0, 2, 3, 1).bfloat16()

        with torch.no_grad():
            self.kept = shelf.keep(parts(), count) if shelf.shared is None else shelf.share(parts(), self._identity())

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
        """The maps and the states."""
        states = self.data.states[rows]
        if self.kept is not None:
            return self.kept[rows].permute(0, 3, 1, 2), states
        return self._maps(self.data.images[rows], states), states

    def nudged(self, rows: Tensor, generator: torch.Generator | None) -> tuple[Tensor, Tensor, Tensor]:
        """With each image moved by up to a pixel, and how far that is across the maps, as (rows, 1, 2) x and y."""
        images, states = self.data.images[rows], self.data.states[rows]
        (height, width), device = images.shape[2:], images.device
        moves = torch.randint(-1, 2, (len(rows), 2), generator=generator, device=device)
        ys, xs = (
            (torch.arange(n, device=device) - moves[:, at, None]).clamp(0, n - 1) for at, n in ((1, height), (0, width))
        )
        moved = images.take_along_dim(ys[:, None, :, None], 2).take_along_dim(xs[:, None, None], 3)
        down, across = self._spans
        return self._maps(moved, states), states, 2 * torch.stack([moves[:, :1] / across, moves[:, 1:] / down], dim=2)

    @cached_property
    def _spans(self) -> list[float]:
        """The pixels between the maps' outer rows, and between their outer columns."""
        sides = (math.ceil(side / self.data.shrink) for side in self.data.image_shape[1:])
        return [max(1, float(centres[-1] - centres[0])) for centres in self.core.shape.grid(*sides)]

    def _maps(self, images: Tensor, states: Tensor) -> Tensor:
        with torch.autocast(states.device.type, torch.bfloat16, enabled=self.precision == "bfloat16"):
            return self.core(images, states[:, : self.data.behavior])

    def over(self, rows: Tensor) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        """Some rows at a time, with their maps and states."""
        for some in rows.split(batch_size(math.prod(self.data.image_shape))):
            yield some, *self(some)
