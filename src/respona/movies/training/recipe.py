"""The variational training of images, on stretches of a movie."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from respona.images.models.architecture import Architecture
from respona.images.models.readouts import Readout
from respona.images.training.heads import Places
from respona.images.training.priors import NoisyMasks
from respona.images.training.variational import VariationalRecipe
from respona.movies.models.core import SubunitCore
from respona.movies.models.readout import PoolingReadout
from respona.movies.settings import MovieSettings
from respona.movies.training.data import MovieFeed, Recording, frames_in_step
from respona.movies.training.fields import Fields
from respona.movies.training.start import first_masks, first_weights

LEARNING_RATE, FILTER_RATE = 0.02, 0.006
EPOCHS, EPOCHS_AT, FEWEST_EPOCHS, MOST_EPOCHS = 6, 200, 2, 40  # the second is in steps an epoch


def usual_epochs(steps: float) -> int:
    """A longer movie needs fewer passes, though more steps in all."""
    return min(MOST_EPOCHS, max(FEWEST_EPOCHS, round(EPOCHS * (EPOCHS_AT / steps) ** 0.5)))


class MovieRecipe(VariationalRecipe[MovieSettings, Recording]):
    core: SubunitCore
    feeds: Sequence[MovieFeed]

    def __init__(self, settings: MovieSettings, feeds: Sequence[MovieFeed], fields: Sequence[Fields]) -> None:
        self._masks = {id(feed.data): first_masks(feed, located) for feed, located in zip(feeds, fields, strict=True)}
        super().__init__(settings, feeds, "factorized")
        del self._masks
        for head, located in zip(self.heads, fields, strict=True):
            shared = first_weights(self.core, located) / head.tuning.recordings[head.cells, None]
            head.tuning.own.data.index_add_(0, head.cells, shared)
        # On a given core, each readout sees only its own recording's frames.
        steps = self.trials / frames_in_step(self.core.shape.memory) / (1 if settings.core is None else len(feeds))
        self.epochs = settings.epochs or usual_epochs(steps)

    def make_readout(self, architecture: Architecture) -> Readout:
        return PoolingReadout(architecture, self.core)

    def make_places(self, data: Recording, architecture: Architecture) -> Places:
        return NoisyMasks(self._masks[id(data)])

    def cut(self, rows: Tensor) -> Sequence[Tensor]:
        """Into stretches in a random order, whose edges move from epoch to epoch."""
        size, generator = frames_in_step(self.core.shape.memory), self.noise.generator
        turned = rows.sort().values.roll(int(torch.randint(size, (), generator=generator)))
        stretches = turned.tensor_split(max(1, len(rows) // size))
        return [stretches[at].sort().values for at in torch.randperm(len(stretches), generator=generator).tolist()]

    def own_groups(self, parameters: list[nn.Parameter]) -> list[dict[str, Any]]:
        shifters = [head.readout.shifter for head in self.heads if head.readout.shifter is not None]
        slow = {
            self.core.spatial,
            self.core.temporal,
            *(parameter for shifter in shifters for parameter in shifter.parameters()),
        }
        return [
            {"params": [parameter for parameter in parameters if parameter in slow], "lr": FILTER_RATE},
            {"params": [parameter for parameter in parameters if parameter not in slow], "lr": LEARNING_RATE},
        ]
