"""One recording's movie and responses, checked."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from respona.errors import UserError
from respona.images.data import scan
from respona.movies.data.frames import ArrayFrames, Frames
from respona.movies.data.spike_counts import count_spikes
from respona.movies.data.timeline import Timeline


@dataclass(frozen=True)
class Stimulus:
    """All that a prediction needs."""

    frames: Frames
    timeline: Timeline
    behavior: np.ndarray | None  # (frames, variables) float32, NaN where missing
    pupil_center: np.ndarray | None  # (frames, 2)

    @staticmethod
    def of(
        stimulus: Any,
        *,
        frame_rate: Any = None,
        frame_times: Any = None,
        clips: Any = None,
        behavior: Any = None,
        pupil_center: Any = None,
    ) -> "Stimulus":
        frames = stimulus if isinstance(stimulus, Frames) else ArrayFrames(stimulus)
        timeline = Timeline.of(len(frames), frame_rate, frame_times, clips)
        return Stimulus(frames, timeline, *scan.check_states(len(frames), behavior, pupil_center))

    @cached_property
    def fingerprints(self) -> np.ndarray:
        """A number for each frame's pixels, the same in any file. This pass also checks every pixel."""
        found, done = np.empty(len(self.frames), np.int64), 0
        for part in self.frames.in_parts():
            found[done : (done := done + len(part))] = scan.Stimuli(part, None, None).fingerprints
        return found


@dataclass(frozen=True)
class Movie(Stimulus):
    name: str
    responses: np.ndarray  # (frames, neurons) float32, NaN where missing; or bytes, if all are small counts
    tiers: np.ndarray | None  # (frames,) an index into `tier_names`
    tier_names: np.ndarray  # lower-case text
    neuron_ids: list[str] | None
    match_ids: np.ndarray | None  # (neurons,) text that names a cell across recordings; empty if it is not matched
    dropped: list[dict[str, Any]] = field(default_factory=list)  # in reading
    notes: list[str] = field(default_factory=list)

    @classmethod
    def from_arrays(
        cls,
        stimulus: Any,
        responses: Any = None,
        *,
        spikes: Mapping[Any, Any] | Sequence[Any] | None = None,
        tiers: Any = None,
        neuron_ids: Any = None,
        match_ids: Any = None,
        animal_ids: Any = None,
        name: str = "movie",
        **shown: Any,
    ) -> "Movie":
        """`shown` are the options of `Stimulus.of`."""
        checked = Stimulus.of(stimulus, **shown)
        if (responses is None) == (spikes is None):
            raise UserError("Give either responses for each frame, or spikes: each unit's times in seconds.")
        if spikes is not None:
            by_unit = dict(spikes.items() if isinstance(spikes, Mapping) else enumerate(spikes))
            responses = count_spikes(by_unit, checked.timeline, {})
            neuron_ids = list(by_unit) if neuron_ids is None else neuron_ids
        frames, neurons = (responses := _check_responses(responses, len(checked.frames))).shape
        names, tiers = (np.empty(0, str), None) if tiers is None else _tier_numbers(tiers, frames)
        ids = None if neuron_ids is None else scan.labels(neuron_ids, "neuron_ids", neurons, "neurons").tolist()
        matches = None if match_ids is None else scan.cell_names(match_ids, animal_ids, neurons)
        return cls(
            **vars(checked),
            name=name,
            responses=responses,
            tiers=tiers,
            tier_names=names,
            neuron_ids=ids,
            match_ids=matches,
        )

    def in_tier(self, names: tuple[str, ...]) -> np.ndarray:
        """(frames,) whether each has one of these tiers."""
        return np.isin(self.tier_names, names)[self.tiers]

    @cached_property
    def sha256(self) -> str:
        """Of the contents, which may come from several files."""
        timeline, digest = self.timeline, hashlib.sha256(repr([self.frames.frame_shape, self.timeline.rate]).encode())
        of_frames = (self.fingerprints, timeline.ticks, self.responses, self.tiers, self.behavior, self.pupil_center)
        for part in (*of_frames, self.tier_names, self.neuron_ids, self.match_ids):
            digest.update(b"none" if part is None or not len(part) else np.ascontiguousarray(part).view(np.uint8).data)
        return digest.hexdigest()


def _tier_numbers(tiers: Any, frames: int) -> tuple[np.ndarray, np.ndarray]:
    """Text for every frame would take as much memory as ten neurons' responses."""
    given = np.asarray(tiers)
    if given.size != frames or given.squeeze().ndim > 1:
        raise UserError(f"tiers has shape {given.shape}, but there are {frames:,} frames. Give one for each.")
    starts = np.flatnonzero(np.r_[True, given.ravel()[1:] != given.ravel()[:-1]])
    of_runs = np.char.lower(scan.labels(given.ravel()[starts], "tiers", len(starts), "frames"))
    names, numbers = np.unique(of_runs, return_inverse=True)
    return names, numbers.astype(np.int32).repeat(np.diff(starts, append=frames))


def _check_responses(values: Any, frames: int) -> np.ndarray:
    responses = scan.numbers(values, "responses")
    responses = responses[:, None] if responses.ndim == 1 else responses
    if responses.ndim != 2 or not responses.size or len(responses) != frames:
        raise UserError(
            f"There are {frames:,} frames, and the responses have shape {responses.shape}. Give (frames, neurons), "
            "and the frames along the first axis of the stimulus."
        )
    extremes = np.array([np.fmin.reduce(responses), np.fmax.reduce(responses)], float)
    if len(bad := np.flatnonzero((abs(extremes) > 1e15).any(axis=0))):
        raise UserError(f"A response of neuron {bad[0]} is infinite. Mark it as missing, with NaN.")
    parts = np.array_split(responses, -(-responses.size // 2**20))
    are_counts = extremes.min() >= 0 and extremes.max() < 256 and all((part == part // 1).all() for part in parts)
    return responses.astype(np.uint8 if are_counts else np.float32, copy=False)
