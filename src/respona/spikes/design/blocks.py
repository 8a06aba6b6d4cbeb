"""The observed time, in blocks and pieces.

A *block* is a trial, or part of a long one. It has one baseline, and is held out whole. A *piece* is a fraction of a
window: the pieces' residuals show how much more a unit varies than its likelihood says.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from respona.spikes.data.clock import TICKS_PER_SECOND, sorted_once, ticks

FOLDS = 5
LONGEST_BLOCK_SECONDS, LONGEST_BLOCK_WINDOWS = 20.0, 10  # the longer of these
WANTED_BLOCKS, SHORTEST_BLOCK_WINDOWS = 60, 5  # tests compare blocks, so a short recording gets shorter ones
PIECES_IN_WINDOW, MAX_PIECES = 4, 50_000


@dataclass(frozen=True)
class Blocks:
    spans: np.ndarray  # (blocks, 2) starts and stops, in seconds
    piece_seconds: float

    @classmethod
    def split(cls, observed: np.ndarray, window: float, longest: bool = False) -> "Blocks":
        """From (stretches, 2) starts and stops, and the seconds that a response lasts."""
        durations = observed[:, 1] - observed[:, 0]
        wanted = np.inf if longest else durations.sum() / WANTED_BLOCKS
        parts = np.ceil(durations / np.clip(wanted, SHORTEST_BLOCK_WINDOWS * window, longest_block(window)))
        parts = parts * np.ceil(FOLDS / parts.sum())
        starts, stops = _equal_parts(observed, parts.astype(int))
        return cls(np.c_[starts, stops], max(window / PIECES_IN_WINDOW, durations.sum() / MAX_PIECES))

    def __len__(self) -> int:
        return len(self.spans)

    @cached_property
    def edges(self) -> np.ndarray:
        """Each block's start and stop in turn, in ticks."""
        return ticks(self.spans).ravel()

    @property
    def seconds(self) -> np.ndarray:
        return self.spans[:, 1] - self.spans[:, 0]

    @cached_property
    def piece_starts(self) -> np.ndarray:
        """In ticks. Each block starts a piece."""
        parts = np.maximum(np.rint(self.seconds / self.piece_seconds), 1).astype(int)
        return sorted_once(ticks(_equal_parts(self.spans, parts)[0]))

    def observes(self, moments: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.edges, moments, side="right") % 2 == 1

    def clock(self, moments: np.ndarray) -> np.ndarray:
        """The seconds that were observed before each of these ticks."""
        lengths = np.diff(self.edges) * (np.arange(len(self.edges) - 1) % 2 == 0)
        return np.interp(moments, self.edges, np.r_[0, np.cumsum(lengths)]) / TICKS_PER_SECOND

    def grid(self, step: float) -> np.ndarray:
        """The ticks of the multiples of `step` seconds that fall in the blocks."""
        firsts, lasts = np.floor(self.spans / step).astype(np.int64).T
        counts = lasts - firsts
        return ticks((np.arange(counts.sum()) + (firsts + 1 - np.cumsum(counts) + counts).repeat(counts)) * step)

    def sample(self, count: int) -> np.ndarray:
        """Sorted ticks that cover the observed time evenly, and keep step with no rhythm in it."""
        ends = np.cumsum(self.seconds)
        on_clock = (np.arange(count) + np.random.default_rng(0).random(count)) / count * ends[-1]
        block = np.searchsorted(ends, on_clock)
        return ticks(self.spans[block, 1] - (ends[block] - on_clock))

    def folds(self, seed: int) -> np.ndarray:
        """Each block's fold. Each run of FOLDS blocks is dealt out at random, so folds span the recording."""
        deals = np.tile(np.arange(FOLDS), (-(-len(self) // FOLDS), 1))
        return np.random.default_rng(seed).permuted(deals, axis=1).ravel()[: len(self)]


def longest_block(window: float) -> float:
    return max(LONGEST_BLOCK_SECONDS, LONGEST_BLOCK_WINDOWS * window)


def _equal_parts(spans: np.ndarray, parts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The starts and stops of so many equal parts of each span."""
    start, stop, count = spans[:, 0].repeat(parts), spans[:, 1].repeat(parts), parts.repeat(parts)
    place = np.arange(parts.sum()) - (np.cumsum(parts) - parts).repeat(parts)
    ends = start + (stop - start) * (place + 1) / count
    return start + (stop - start) * place / count, np.where(place + 1 == count, stop, ends)
