"""Where the network starts for each neuron: at its LN field, or failing that where local contrast drives it."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from respona.images.metrics.sums import centred
from respona.images.models.maps import blur
from respona.movies.data.screen import Box, Screen
from respona.movies.linear.fitting import first_look, fit_linear, in_groups, longest_lags
from respona.movies.linear.series import Series
from respona.movies.linear.spectrum import Spectrum
from respona.movies.linear.whitening import Whitening
from respona.movies.models.linear import LinearNonlinear
from respona.movies.training.data import Recording
from respona.settings import Progress

CLEAR = 4.0  # standard deviations of the covariance between predictions and shifted responses
PROMINENT = 2.2  # a peak of the average that contrast triggers, over its mean
EDGE, MARGIN = 0.1, 2  # the box holds what exceeds this share of a field's peak, and so many pixels more
CONTRAST_SECONDS = 0.03  # over which the movie is smoothed before its contrast is taken


@dataclass(frozen=True)
class Fields:
    """Of one recording's neurons."""

    linear: LinearNonlinear
    maps: Tensor  # (neurons, height, width), positive at the peak
    courses: Tensor  # (neurons, channels, lags), of unit norm
    is_linear: Tensor  # (neurons,) whether these are the LN model's, or else those of contrast
    found: Tensor  # (neurons,) whether they stand out from the noise

    @property
    def box(self) -> Box:
        """The part of the screen that holds all the fields that were found."""
        maps = self.maps[self.found].abs()
        covered = (maps >= EDGE * maps.amax((1, 2), keepdim=True)).any(0) | ~self.found.any()
        rows, columns = covered.any(1).nonzero(), covered.any(0).nonzero()
        top, left = (max(0, int(indices[0]) - MARGIN) for indices in (rows, columns))
        return (
            top,
            min(len(covered), int(rows[-1]) + 1 + MARGIN),
            left,
            min(covered.shape[1], int(columns[-1]) + 1 + MARGIN),
        )


class ContrastScreen(Screen):
    """The square of the movie's local changes, which drives a cell that answers to both light and dark."""

    def pixels(self, frames: np.ndarray, box: Box | None = None) -> Tensor:
        pixels, width = super().pixels(frames, box), max(0.5, CONTRAST_SECONDS * self.stimulus.timeline.rate)
        apart = (torch.arange(len(frames))[:, None] - torch.arange(len(frames))).square() / (2 * width**2)
        changes = torch.tensordot(
            (-apart).clamp(min=-30).softmax(1) - (-apart / 16).clamp(min=-30).softmax(1), pixels, 1
        )
        return blur(changes, 0.7).abs()

    @property
    def frames_at_once(self) -> int:
        return min(256, super().frames_at_once)


@torch.no_grad()
def find_fields(data: Recording, lags: int | None, progress: Progress) -> Fields:
    train, done = data.split.train, 0
    task, total = f"LN models of {data.movie.name}", int(data.fitted.sum())

    def advance(count: int) -> None:
        nonlocal done
        progress(task, done := done + count, total)

    advance(0)
    responses = partial(data.responses.of_neurons, train)
    linear = fit_linear(data.screen, train, responses, data.fitted, data.rectified, lags, advance)
    maps, courses = linear.main_components()
    found, is_linear = _validates(linear, data), torch.ones(len(maps), dtype=torch.bool)
    if len(missing := np.flatnonzero(data.fitted & ~found.numpy())):
        screen = ContrastScreen(data.movie, data.screen.scales, data.screen.shrink, data.screen.dtype)
        longest = max(linear.lags, longest_lags(screen, train) // 2)
        spectrum, courses = Spectrum(screen, train, longest), F.pad(courses, (0, longest - linear.lags))
        for some in in_groups(screen, len(train), missing):
            location, _ = first_look(Series(screen, train, longest, responses(some)), spectrum)
            prominent = (location.prominence > PROMINENT) | (math.prod(screen.shape[1:]) < 16)
            distances = (
                (torch.from_numpy(np.indices(maps.shape[1:])) - location.centres[..., None, None]).square().sum(1)
            )
            widths = (1.5 * location.scales).clamp(min=2)[:, None, None]
            chosen = torch.from_numpy(some)[prominent]
            maps[chosen] = (-distances / (2 * widths**2))[prominent].clamp(min=-30).exp()
            flat = location.courses[prominent, 0].flatten(1)
            upright = F.normalize(flat) * flat.gather(1, flat.abs().argmax(1, keepdim=True)).sign()
            courses[chosen] = upright.view(-1, *courses.shape[1:])
            found[chosen], is_linear[chosen] = True, False
    return Fields(linear, maps, courses, is_linear, found)


def _validates(linear: LinearNonlinear, data: Recording) -> Tensor:
    rows, timeline, rates = data.validation.numpy(), data.movie.timeline, []
    for some in timeline.parts(rows, linear.lags, max(2 * linear.lags, data.screen.frames_at_once)):
        frames, places = timeline.context(rows[some], linear.lags)
        rates.append(linear(data.screen.pixels(frames))[places - linear.lags + 1])
    return torch.from_numpy(predicts(torch.cat(rates).numpy(), data.responses.values[rows], linear.lags))


def predicts(rates: np.ndarray, responses: np.ndarray, lags: int) -> np.ndarray:
    """(neurons,) whether (frames, neurons) rates go with the responses clearly better than when shifted in time.

    Shifting keeps the slowness of both, which would otherwise pass for evidence. Whitening keeps slow noise from
    hiding a response.
    """
    clear, apart = [], min(lags, len(rates) // 4)
    for rate, response in zip(rates.T, responses.T, strict=True):
        known = ~np.isnan(response[:, None])
        pair = torch.from_numpy(centred(np.c_[rate, response], known.repeat(2, 1)).T).float()
        first, second = np.fft.rfft(Whitening.of(pair[1:])(pair).numpy() * known.T)
        products = np.fft.irfft(first * second.conj(), len(rate))
        clear.append(products[0] > CLEAR * np.sqrt(np.mean(products[apart:-apart] ** 2)))
    return np.array(clear)
