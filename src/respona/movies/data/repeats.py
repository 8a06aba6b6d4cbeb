"""Which frames repeat an earlier moment of the movie: the same frame after the same recent past."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from respona.movies.data.movie import Stimulus
from respona.movies.data.timeline import BLANK

FIRST_SPAN, SHORTEST_SPAN, DOUBLINGS = 1.0, 16, 3  # the first is in seconds, and the second in frames
_MULTIPLIER = 0x9E3779B97F4A7C15  # odd, so that it has an inverse modulo 2**64


@dataclass(frozen=True)
class Moments:
    span: int  # the frames that make up a moment
    keys: np.ndarray  # (frames,) a hash of those
    still: np.ndarray  # (frames,) whether they are all one picture, as on a blank screen, which repeats nothing

    @classmethod
    def of(cls, stimulus: Stimulus, span: int | None = None) -> "Moments":
        """By default a moment is just so long that moments do not match by chance, as those of a binary flicker can."""
        if span is not None:
            return cls(span, *_hashes(stimulus, span))
        span = max(SHORTEST_SPAN, stimulus.timeline.count(FIRST_SPAN))
        for _ in range(DOUBLINGS):
            if not (moments := cls.of(stimulus, span)).match_by_chance:
                return moments
            span *= 2
        return cls.of(stimulus, span)

    @cached_property
    def first_showing(self) -> np.ndarray:
        """(frames,) the frame at which each one's moment first came."""
        _, firsts, moment = np.unique(self.keys, return_index=True, return_inverse=True)
        return np.where(self.still, np.arange(len(moment)), firsts[moment])

    @cached_property
    def showings(self) -> np.ndarray:
        """(frames,) how often each one's moment comes."""
        return np.bincount(self.first_showing)[self.first_showing]

    @property
    def match_by_chance(self) -> bool:
        """Such matches end within a few frames."""
        edges = np.flatnonzero(np.diff(np.r_[0, self.showings > 1, 0]))
        return bool(len(edges)) and np.median(edges[1::2] - edges[::2]) < self.span / 2

    def among(self, keys: np.ndarray) -> np.ndarray:
        return np.isin(self.keys, keys) & ~self.still


def _hashes(stimulus: Stimulus, span: int) -> tuple[np.ndarray, np.ndarray]:
    """A rolling polynomial hash, whose sums wrap around at 2**64; and whether the picture stood still."""
    frames, places = stimulus.timeline.context(np.arange(len(stimulus.frames)), span)
    values = np.where(frames == BLANK, 0, stimulus.fingerprints[frames]).view(np.uint64)
    powers, inverses = (
        np.cumprod(np.full(len(values), factor, np.uint64)) for factor in (_MULTIPLIER, pow(_MULTIPLIER, -1, 2**64))
    )
    sums = np.cumulative_sum(values * powers, include_initial=True)
    keys = (sums[places + 1] - sums[places + 1 - span]) * inverses[places]
    changes = np.cumulative_sum((values[1:] != values[:-1]) & (frames[:-1] != BLANK), include_initial=True)
    return keys.view(np.int64), changes[places] == changes[places + 1 - span]
