"""Most exciting clips: the recent past, at a fixed contrast, after which a model neuron responds most."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
import torch
import torch.nn.functional as F
from torch import Tensor

from respona.errors import UserError
from respona.images.experiments.ascent import Constraint, ascend
from respona.images.models.prediction import running_networks
from respona.io.arrays import check_bytes
from respona.movies.models.network import MovieNetwork
from respona.movies.results.recording import RecordingRecord
from respona.movies.settings import ClipSettings
from respona.settings import Progress
from respona.status import OK

UNPREDICTED = "the model does not predict it"
USUAL_NORM = 5.0  # where no neuron has a linear filter to set it
START_NOISE = 0.2  # as a share of the start's norm


@dataclass(frozen=True, repr=False)
class ClipRecord:
    settings: ClipSettings  # with the norm that was used
    clips: np.ndarray  # (neurons, frames, channels, height, width) pixel values; the response is that of the last frame
    neurons: pd.DataFrame
    background: np.ndarray  # (channels, 1, 1)
    frame_rate: float

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self.summary}>"

    @property
    def found(self) -> np.ndarray:
        """The rows that have a clip. The others are blank."""
        return np.flatnonzero(self.neurons["status"] == OK)

    @property
    def summary(self) -> str:
        return (
            f"Found the most exciting clip of {self.clips.shape[1]} frames for {len(self.found):,} of "
            f"{len(self.neurons):,} neurons, at a norm of {self.settings.norm:.3g}."
        )


@running_networks()
def find_clips(recording: RecordingRecord, settings: ClipSettings, progress: Progress) -> ClipRecord:
    network, chosen = recording.network, _choose(recording, settings)
    (channels, height, width), scales, frames = network.view.frame_shape, network.scales, network.memory
    check_bytes(4 * len(chosen) * frames * channels * height * width)
    norm, generator = settings.norm or _usual_norm(recording), torch.Generator().manual_seed(settings.seed)
    # The ascent takes a clip's frames as the channels of one picture.
    black, white = (
        ((end - scales.pixel_mean) / scales.pixel_sd).repeat(frames, 1, 1) for end in scales.monitor_range()
    )
    varied = (scales.contrast > 0).repeat(frames, 1, 1)
    limit = Constraint(norm, (black.clamp(max=0) * varied, white.clamp(min=0) * varied))
    if (
        norm > 0.9 * (recording.fields[0].size * float(torch.minimum(-black, white).square().sum())) ** 0.5
        and settings.norm
    ):
        raise UserError(f"A norm of {norm:g} does not fit between black and white. Give a smaller --norm.")

    clips = np.empty((len(chosen), frames, channels, height, width), np.float32)
    clips[:], activations = (background := scales.pixel_mean.cpu().numpy()), np.full((len(chosen), 2), np.nan)
    for row, neuron in enumerate(chosen):
        progress("Most exciting clips", row, len(chosen))
        if recording.responsive[neuron]:
            starts, objective = (
                _starts(recording, neuron, generator).to(black),
                partial(_last_response, network.only(neuron)),
            )
            found, values = ascend(objective, starts, torch.zeros(len(starts), dtype=torch.long), limit)
            best = found[values.argmax()].unflatten(0, (frames, channels)) * scales.pixel_sd + scales.pixel_mean
            enlarged = best.repeat_interleave(network.view.shrink, 2).repeat_interleave(network.view.shrink, 3)
            clips[row] = enlarged[..., :height, :width].cpu().numpy()
            activations[row] = float(values.max()), float(objective(0 * starts[:1], starts))
    progress("Most exciting clips", len(chosen), len(chosen))

    table = recording.neurons.loc[chosen, ["neuron", "neuron_id", "correlation"]].reset_index(drop=True)
    table["activation"], table["blank_response"] = activations.T
    unpredicted = recording.fitted[chosen] & ~recording.responsive[chosen]
    table["status"] = np.where(unpredicted, UNPREDICTED, np.array(recording.statuses)[chosen])
    return ClipRecord(settings.model_copy(update={"norm": norm}), clips, table, background, network.view.frame_rate)


def _choose(recording: RecordingRecord, settings: ClipSettings) -> np.ndarray:
    if settings.top is None:
        return np.array(settings.listed_neurons(len(recording.statuses)))
    scores = recording.neurons["correlation"].fillna(pd.Series(recording.validation_correlations))
    return np.lexsort((-scores.fillna(-1).to_numpy(), ~recording.responsive))[: settings.top]


def _usual_norm(recording: RecordingRecord) -> float:
    """That at which the median neuron's filter gives the largest output that it gave in training."""
    linear, neurons = recording.network.linear, np.flatnonzero(recording.responsive & recording.is_linear)
    norms = [float(linear.bounds[neuron, 1] / linear.filters(slice(neuron, neuron + 1)).norm()) for neuron in neurons]
    return float(f"{np.median(norms):.3g}") if norms else USUAL_NORM


def _starts(recording: RecordingRecord, neuron: int, generator: torch.Generator) -> Tensor:
    """The neuron's field and time course with some noise; and the opposite too, for an on-off cell."""
    courses = torch.tensor(recording.time_courses[neuron])
    in_time = F.pad(courses, (0, recording.network.memory - courses.shape[1])).flip(1).T.flatten()
    start = in_time[:, None, None] * torch.tensor(recording.fields[neuron])
    noise = start.abs() * torch.randn(start.shape, generator=generator)
    signs = (1, -1) if recording.neurons["polarity"].iloc[neuron] == "on-off" else (1,)
    return torch.stack([sign * start + START_NOISE * noise for sign in signs])


def _last_response(network: MovieNetwork, contrasts: Tensor, _: Tensor) -> Tensor:
    """Of a network of one neuron, to each of (batch, frames times channels, height, width)."""
    clips, states = contrasts.unflatten(1, (network.memory, -1)), network.states(network.memory)
    return torch.cat([network.in_units(*network.pathways(clip, states))[0] for clip in clips])
