"""From a movie to what training takes: tiers, scales and screened responses."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from respona.compute.devices import CPU, choose_precision
from respona.errors import UserError, about
from respona.images.data import split as trials
from respona.images.models.scales import Scales
from respona.images.training.preparation import screened, usable_states
from respona.images.training.scaling import scale_pixels, scale_responses, scale_states
from respona.movies.data.frames import evenly, frames_at_once
from respona.movies.data.movie import Movie
from respona.movies.data.repeats import Moments
from respona.movies.data.screen import Screen, shrink_factor
from respona.movies.data.split import check_enough, dropped_frames, split_frames
from respona.movies.settings import MovieSettings
from respona.movies.training.data import Recording, StandardResponses
from respona.status import dropped_by_status, record_dropped

RESPONSES_AT_ONCE, FEWEST_AT_ONCE = 2**20, 16_384  # values, and frames
NO_FRAMES = np.empty(0, int)


def prepare(movie: Movie, settings: MovieSettings, familiar: np.ndarray, device: torch.device) -> Recording:
    """`familiar` are the frames that a transferred core was trained on."""
    if (movie.fingerprints == movie.fingerprints[0]).all():
        raise UserError("Every frame is the same picture. Check the export of the stimulus.")
    moments = Moments.of(movie)
    split = split_frames(movie, moments, settings.lags, familiar)
    pixels = movie.frames[evenly(split.train, max(64, 2 * frames_at_once(math.prod(movie.frames.frame_shape))))]
    shrink = shrink_factor(pixels, settings.shrink)
    behavior, pupil, unused = usable_states(
        len(movie.frames), movie.behavior, movie.pupil_center, split.train, settings.behavior == "on"
    )
    states = np.hstack([behavior, pupil])
    scales = Scales(movie.frames.frame_shape[0], states.shape[1], movie.responses.shape[1])
    scale_pixels(scales, pixels, np.arange(len(pixels)), shrink)
    scale_states(scales, states[split.train])

    at_once = max(FEWEST_AT_ONCE, RESPONSES_AT_ONCE // movie.responses.shape[1])
    responses, rectified, strays = _screened(movie.responses, np.r_[split.train, split.validation], at_once, settings)
    scaling = scale_responses(scales, responses[evenly(split.train, at_once)].astype(np.float32), rectified)
    dropped = movie.dropped + split.dropped + strays + record_dropped("arrays", {"not used": unused})
    screen = Screen(movie, scales, shrink, getattr(torch, choose_precision(settings.precision, CPU)))
    return Recording(
        movie=movie,
        moments=moments,
        split=split,
        screen=screen,
        responses=StandardResponses(responses, scaling, device),
        states=scales.states(torch.from_numpy(states)).to(device),
        behavior=behavior.shape[1],
        dropped=dropped + dropped_by_status("neurons", range(len(scaling.statuses)), scaling.statuses),
        box=(0, screen.shape[1], 0, screen.shape[2]),
    )


def without_tests_of(data: Recording, others: Sequence[Recording]) -> Recording:
    """Less the moments that another recording tests, since the two may hold the same cells."""
    tested = np.zeros(len(data.movie.frames), bool)
    for other in others:
        moments = (
            data.moments if other.moments.span == data.moments.span else Moments.of(data.movie, other.moments.span)
        )
        tested |= moments.among(other.moments.keys[other.split.test])
    tested &= np.isin(np.arange(len(tested)), np.r_[data.split.train, data.split.validation])
    train, validation = (frames[~tested[frames]] for frames in (data.split.train, data.split.validation))
    with about(data.movie.name):
        check_enough(train, validation, "Give all recordings the same test frames")
    dropped = data.dropped + dropped_frames({"another recording tests this moment": tested})
    return replace(data, split=replace(data.split, train=train, validation=validation), dropped=dropped)


def _screened(
    responses: np.ndarray, seen: np.ndarray, at_once: int, settings: MovieSettings
) -> tuple[np.ndarray, bool, list[dict[str, Any]]]:
    """As `screened` of images, but in parts. Each is spread over the movie, and the first sets the loss."""
    parts, loss, clean, counts = -(-len(seen) // at_once), settings.loss, responses, dict[str, int]()
    for part in range(parts):
        frames = seen[part::parts]
        values, rectified, dropped = screened(
            responses[frames].astype(np.float32), trials.Split(np.arange(len(frames)), NO_FRAMES, NO_FRAMES, []), loss
        )
        if not part:
            loss = "auto" if rectified else "gaussian"
        if dropped:
            clean = responses.astype(np.float32) if clean is responses else clean
            clean[frames] = values
            counts |= {entry["reason"]: counts.get(entry["reason"], 0) + entry["count"] for entry in dropped}
    entries = [{"what": "responses", "reason": why, "count": count, "which": []} for why, count in counts.items()]
    return clean, loss != "gaussian", entries
