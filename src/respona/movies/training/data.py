"""One recording as training takes it, and as one core sees it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from respona.compute.memory import release_freed_memory
from respona.images.models.architecture import Architecture
from respona.images.models.core import CoreShape, ReadoutKind
from respona.images.models.readouts import Readout
from respona.images.training.scaling import ResponseScaling
from respona.movies.data.movie import Movie
from respona.movies.data.repeats import Moments
from respona.movies.data.screen import Box, Screen
from respona.movies.data.split import Split
from respona.movies.models.core import SubunitCore
from respona.status import OK

FRAMES_IN_STEP, STEP_OVER_MEMORY = 128, 3  # a step takes at least so many frames, and so many times the core's memory
MOST_VALIDATION = 2**14  # frames


@dataclass(frozen=True)
class StandardResponses:
    """They are standardised as they are asked for, so that memory holds them once."""

    values: np.ndarray
    scaling: ResponseScaling
    device: torch.device

    def __getitem__(self, rows: Tensor) -> Tensor:
        return self.scaling.standardised(self.values[rows.numpy()]).to(self.device)

    def of_neurons(self, rows: np.ndarray, neurons: np.ndarray) -> Tensor:
        return self.scaling.of(neurons).standardised(self.values[np.ix_(rows, neurons)])


@dataclass(frozen=True)
class Recording:
    """A row is a frame."""

    movie: Movie
    moments: Moments
    split: Split
    screen: Screen
    responses: StandardResponses
    states: Tensor  # (frames, variables), standardised: behaviour, then the pupil's position
    behavior: int  # variables
    dropped: list[dict[str, Any]]
    box: Box  # the part of the screen that the core sees

    @property
    def train(self) -> Tensor:
        return torch.from_numpy(self.split.train)

    @property
    def validation(self) -> Tensor:
        """Of a long movie, only some stretches."""
        frames = self.split.validation
        every = -(-len(frames) // MOST_VALIDATION)
        return torch.from_numpy(frames[np.arange(len(frames)) // (MOST_VALIDATION // 16) % every == 0])

    @property
    def rectified(self) -> bool:
        return self.responses.scaling.rectified

    @property
    def mean_responses(self) -> Tensor:
        return self.responses.scaling.means

    @property
    def fitted(self) -> np.ndarray:
        return np.array(self.responses.scaling.statuses) == OK

    @property
    def match_ids(self) -> np.ndarray | None:
        return self.movie.match_ids

    @property
    def has_pupil(self) -> bool:
        return self.states.shape[1] > self.behavior

    def architecture(self, core: CoreShape, readout: ReadoutKind = "factorized") -> Architecture:
        top, bottom, left, right = self.box
        return Architecture(
            image_shape=(self.screen.shape[0], bottom - top, right - left),
            shrink=1,
            core=core,
            neurons=len(self.fitted),
            readout=readout,
            behavior=self.behavior,
            shifter=self.has_pupil,
            rectified=self.rectified,
        )


@dataclass(frozen=True)
class MovieFeed:
    data: Recording
    core: SubunitCore
    precision: str = "float32"
    on_disk = True

    def sequence(self, rows: Tensor) -> tuple[Tensor, Tensor, np.ndarray]:
        """The pixels and states that these ascending rows need, and each row's place among the maps."""
        data, shape = self.data, self.core.shape
        frames, places = data.movie.timeline.context(rows.numpy(), shape.memory)
        states = data.states[frames[shape.lags - 1 :].clip(min=0)]
        return data.screen.pixels(frames, data.box).to(states.device), states, places - shape.lags + 1

    def rates(
        self, readout: Readout, rows: Tensor, places: Tensor | None = None, weights: Tensor | None = None
    ) -> Tensor:
        pixels, states, wanted = self.sequence(rows)
        with torch.autocast(states.device.type, torch.bfloat16, self.precision == "bfloat16", cache_enabled=False):
            maps = self.core(pixels)
        return readout(maps, states, places, weights)[wanted]

    def parts(self, rows: Tensor) -> Sequence[Tensor]:
        release_freed_memory()  # validation follows an epoch, whose many steps leave the heap full of holes
        memory = self.core.shape.memory
        return [rows[some] for some in self.data.movie.timeline.parts(rows.numpy(), memory, frames_in_step(memory))]


def frames_in_step(memory: int) -> int:
    return max(FRAMES_IN_STEP, STEP_OVER_MEMORY * memory)
