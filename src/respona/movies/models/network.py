"""The whole model of one recording: frames in, responses out."""

from collections.abc import Sequence
from functools import cache
from typing import Literal

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import BaseModel, ConfigDict
from torch import Tensor, nn

from respona.images.models.prediction import running_networks
from respona.images.models.scales import Scales
from respona.movies.data.movie import Stimulus
from respona.movies.data.screen import Box, Screen
from respona.movies.models.core import SubunitCore
from respona.movies.models.linear import LinearNonlinear
from respona.movies.models.readout import PoolingReadout

FRAMES_AT_ONCE = 192  # at least; the filter in time costs their square
Pathway = Literal["model", "ensemble", "baseline"]


class View(BaseModel):
    """How the model sees a movie. It is stored in run.json."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    frame_shape: tuple[int, int, int]  # channels, height, width, as the user gives them
    frame_rate: float
    shrink: int  # squares of this many pixels a side are averaged
    box: Box  # the part that the core sees, which holds the neurons' fields


class MovieNetwork(nn.Module):
    """For each neuron, a weighted mean of the ensemble's prediction and the LN model's."""

    shares: Tensor  # (neurons,) the ensemble's weight

    def __init__(
        self,
        view: View,
        scales: Scales,
        linear: LinearNonlinear,
        cores: Sequence[SubunitCore],
        readouts: Sequence[PoolingReadout],
    ) -> None:
        super().__init__()
        self.view, self.scales, self.linear, self.architecture = view, scales, linear, readouts[0].architecture
        self.cores, self.readouts = nn.ModuleList(cores), nn.ModuleList(readouts)
        self.register_buffer("shares", torch.ones(self.architecture.neurons))

    @property
    def members(self) -> list[tuple[SubunitCore, PoolingReadout]]:
        return list(zip(self.cores, self.readouts, strict=True))  # type: ignore[arg-type]

    @property
    def memory(self) -> int:
        """The frames on which a response depends, counting the present one."""
        return max(self.linear.lags, *(core.shape.memory for core, _ in self.members))

    def only(self, neuron: int) -> "MovieNetwork":
        """The model of one neuron, on the same cores."""
        architecture, linear = self.architecture.model_copy(update={"neurons": 1}), self.linear
        readouts = [PoolingReadout(architecture, core) for core, _ in self.members]
        shape = self.view.frame_shape[0], linear.fields.shape[2], linear.fields.shape[3]
        alone = LinearNonlinear(1, shape, linear.lags, linear.rectified)
        network = MovieNetwork(self.view, Scales.of(architecture), alone, [core for core, _ in self.members], readouts)
        wanted = network.state_dict()
        network.load_state_dict(
            {
                name: tensor if tensor.shape == wanted[name].shape else tensor[neuron, None]
                for name, tensor in self.state_dict().items()
            }
        )
        return network.to(self.shares.device).eval().requires_grad_(False)

    def forward(self, clip: Tensor, behavior: Tensor | None = None, pupil_center: Tensor | None = None) -> Tensor:
        """From one clip's frames on the fitted scale, to (frames, neurons) in the responses' units.

        Before the clip the screen is at the training mean. Behaviour and pupil are by default at their medians.
        """
        pixels = self.scales.pixels(clip.reshape(len(clip), *self.view.frame_shape), self.view.shrink)
        states = self.states(len(clip), behavior, pupil_center)
        past = self.memory - 1
        pixels, states = F.pad(pixels, (0, 0, 0, 0, 0, 0, past, 0)), torch.cat([states[:1].expand(past, -1), states])
        windows = (slice(start, start + past + FRAMES_AT_ONCE) for start in range(0, len(clip), FRAMES_AT_ONCE))
        return torch.cat([self.in_units(*self.pathways(pixels[some], states[some])) for some in windows])

    def states(self, count: int, behavior: Tensor | None = None, pupil_center: Tensor | None = None) -> Tensor:
        return self.scales.given_states(self.architecture, count, behavior, pupil_center)

    def pathways(self, pixels: Tensor, states: Tensor) -> tuple[Tensor, Tensor]:
        """The ensemble's and the LN model's (frames - memory + 1, neurons), from a sequence. All are standardised."""
        (top, bottom, left, right), count = self.view.box, len(pixels) - self.memory + 1
        maps_of = cache(lambda core: core(pixels[-(count + core.shape.memory - 1) :, :, top:bottom, left:right]))
        rates = [readout(maps := maps_of(core), states[-len(maps) :])[-count:] for core, readout in self.members]
        return torch.stack(rates).mean(0), self.linear(pixels[-(count + self.linear.lags - 1) :])

    def in_units(self, ensemble: Tensor, linear: Tensor, which: Pathway = "model") -> Tensor:
        """From the `pathways` to responses."""
        rates = linear.lerp(ensemble, self.shares) if which == "model" else linear if which == "baseline" else ensemble
        return rates * self.scales.response_scale + self.scales.response_offset

    def states_of(self, stimulus: Stimulus) -> Tensor:
        given = (None if state is None else torch.tensor(state) for state in (stimulus.behavior, stimulus.pupil_center))
        return self.states(len(stimulus.frames), *given)

    @running_networks()
    def predict(self, stimulus: Stimulus, rows: np.ndarray, wanted: Sequence[Pathway]) -> list[np.ndarray]:
        """For each that is wanted, the (rows, neurons) responses to these ascending frames."""
        screen, states, memory = Screen(stimulus, self.scales, self.view.shrink), self.states_of(stimulus), self.memory
        predictions = [np.empty((len(rows), self.architecture.neurons), np.float32) for _ in wanted]
        for some in stimulus.timeline.parts(rows, memory, max(FRAMES_AT_ONCE, 2 * memory)):
            frames, places = stimulus.timeline.context(rows[some], memory)
            pathways = self.pathways(screen.pixels(frames), states[frames.clip(min=0)])
            for space, which in zip(predictions, wanted, strict=True):
                space[some] = self.in_units(*pathways, which)[places - memory + 1].cpu().numpy()
        return predictions
