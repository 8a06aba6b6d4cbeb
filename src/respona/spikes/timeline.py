"""Time cut into segments on which the model's rate is constant.

Every event brings its own bin edges, so the likelihood is exact wherever events fall, and no spike is
moved to a grid. A *cell* is one bin of one event's window; it spans whole segments. A *block* is a trial,
or part of a long one, with one baseline.
"""

from dataclasses import dataclass

import numpy as np

TICKS_PER_SECOND = 1_000_000  # whole microseconds, so that a spike on a bin's edge always falls the same way
BLOCK_SECONDS, BLOCK_WINDOWS = 20.0, 10  # a block is at most the longer of these
FOLDS = 5
MAX_PIECES = 500_000


def ticks(seconds: np.ndarray) -> np.ndarray:
    return np.rint(np.asarray(seconds) * TICKS_PER_SECOND).astype(np.int64)


@dataclass(frozen=True)
class Timeline:
    edges: np.ndarray  # (segments + 1,) ticks
    exposure: np.ndarray  # (segments,) seconds, zero where unobserved
    cuts: np.ndarray  # (events, lags + 1) the segment at which each cell starts; events are in time order
    kernel_of: np.ndarray  # (events,)
    block_cuts: np.ndarray  # (blocks + 1,) the segment at which each block starts; gaps join the block before

    @classmethod
    def build(cls, times: np.ndarray, kernel_of: np.ndarray, lag_edges: np.ndarray, blocks: np.ndarray) -> "Timeline":
        """From sorted event times, the window's bin edges, and (blocks, 2) starts and stops, all in seconds."""
        cell_edges, block_edges = ticks(times)[:, None] + ticks(lag_edges), ticks(blocks)
        edges = np.unique(np.concatenate([cell_edges.ravel(), block_edges.ravel()]))
        observed = np.searchsorted(block_edges.ravel(), edges[:-1], side="right") % 2
        block_cuts = np.r_[0, np.searchsorted(edges, block_edges[1:, 0]), len(edges) - 1]
        exposure = observed * np.diff(edges) / TICKS_PER_SECOND
        return cls(edges, exposure, np.searchsorted(edges, cell_edges), kernel_of, block_cuts)

    @property
    def blocks(self) -> int:
        return len(self.block_cuts) - 1

    def observes(self, times: np.ndarray) -> np.ndarray:
        return np.r_[False, self.exposure > 0, False][np.searchsorted(self.edges, ticks(times), side="right")]

    def count(self, observed_spikes: np.ndarray) -> np.ndarray:
        segments = np.searchsorted(self.edges, ticks(observed_spikes), side="right") - 1
        return np.bincount(segments, minlength=len(self.exposure)).astype(float)

    def residuals(self, observed_spikes: np.ndarray, expected: np.ndarray) -> np.ndarray:
        """Spikes less the segments' expected counts, in equal pieces of observed time a quarter window long."""
        clock = np.r_[0, np.cumsum(self.exposure)]
        piece = np.ptp(self.edges[self.cuts[0]]) / 4 / TICKS_PER_SECOND
        ends = np.linspace(0, clock[-1], int(min(clock[-1] / piece, MAX_PIECES)) + 2)
        counts, _ = np.histogram(np.interp(ticks(observed_spikes), self.edges, clock), ends)
        return counts - np.diff(np.interp(ends, clock, np.r_[0, np.cumsum(expected)]))

    def sum_cells(self, by_segment: np.ndarray) -> np.ndarray:
        return np.diff(np.r_[0, np.cumsum(by_segment)][self.cuts], axis=1)

    def sum_blocks(self, by_segment: np.ndarray) -> np.ndarray:
        return np.add.reduceat(by_segment, self.block_cuts[:-1])

    def spread_blocks(self, by_block: np.ndarray) -> np.ndarray:
        return np.repeat(by_block, np.diff(self.block_cuts))


def longest_block(window: tuple[float, float]) -> float:
    return max(BLOCK_SECONDS, BLOCK_WINDOWS * (window[1] - window[0]))


def split_into_blocks(trials: np.ndarray, window: tuple[float, float]) -> np.ndarray:
    """Long trials in equal parts, so that the baseline can drift and each fold has some time to hold out."""
    durations = trials[:, 1] - trials[:, 0]
    parts = np.ceil(durations / longest_block(window))
    parts = (parts * np.ceil(FOLDS / parts.sum())).astype(int)
    pieces = [np.linspace(start, stop, count + 1) for (start, stop), count in zip(trials, parts, strict=True)]
    return np.concatenate([np.c_[piece[:-1], piece[1:]] for piece in pieces])
