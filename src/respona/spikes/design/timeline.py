"""Time cut into segments on which the model's rate is constant.

Every event brings its own bin edges, so the likelihood is exact wherever events fall, and no spike is
moved to a grid. A *cell* is one bin of one event's window; it spans whole segments. A *block* is a trial,
or part of a long one, with one baseline.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from respona.spikes.data.clock import TICKS_PER_SECOND, lag_ticks, sorted_once, ticks
from respona.spikes.loops import pairs
from respona.spikes.loops import segments as loops

BLOCK_SECONDS, BLOCK_WINDOWS = 20.0, 10  # a block is at most the longer of these
FOLDS = 5
MAX_PIECES = 500_000


def cell_edges(times: np.ndarray, start: float, bin: float, lags: int) -> np.ndarray:
    """(events, lags + 1) ticks."""
    return ticks(times)[:, None] + lag_ticks(start + bin * np.arange(lags + 1))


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
        cells = cell_edges(times, lag_edges[0], lag_edges[1] - lag_edges[0], len(lag_edges) - 1)
        block_edges = ticks(blocks)
        edges = sorted_once(cells, block_edges)
        observed = np.searchsorted(block_edges.ravel(), edges[:-1], side="right") % 2
        block_cuts = np.r_[0, np.searchsorted(edges, block_edges[1:, 0]), len(edges) - 1]
        exposure = observed * np.diff(edges) / TICKS_PER_SECOND
        return cls(edges, exposure, np.searchsorted(edges, cells).astype(np.int32), kernel_of, block_cuts)

    @classmethod
    def regular(cls, bin: float, lags: int, blocks: np.ndarray) -> "Timeline":
        """Equal bins over the observed time and a window to either side, with an event starting at each."""
        width, origin = ticks(np.array(bin)), ticks(blocks[0, 0])
        spans = ticks(blocks) - origin
        numbers = [np.arange(start // width - lags, -(-stop // width) + lags + 1) for start, stop in spans]
        edges = sorted_once(*numbers) * width
        clock = np.cumsum(np.c_[np.zeros(len(spans)), np.diff(spans)])
        exposure = np.diff(np.interp(edges, spans.ravel(), clock)) / TICKS_PER_SECOND
        block_cuts = np.r_[0, np.searchsorted(edges, spans[1:, 0], side="right") - 1, len(exposure)]
        cuts = np.lib.stride_tricks.sliding_window_view(np.arange(len(edges), dtype=np.int32), lags + 1)
        return cls(edges + origin, exposure, cuts, np.zeros(len(cuts), np.intp), block_cuts)

    def refined(self, more_ticks: np.ndarray) -> "Timeline":
        """With further edges, where something other than an event changes the rate."""
        edges = sorted_once(self.edges, more_ticks[self._observes(more_ticks)])
        exposure = self._observes(edges[:-1]) * np.diff(edges) / TICKS_PER_SECOND
        moved = np.searchsorted(edges, self.edges)
        return Timeline(edges, exposure, moved[self.cuts].astype(np.int32), self.kernel_of, moved[self.block_cuts])

    def with_components(self, components: int) -> "Timeline":
        """Each event several times over, with a kernel for each."""
        kernel_of = (self.kernel_of[:, None] * components + np.arange(components)).ravel()
        return replace(self, cuts=self.cuts.repeat(components, axis=0), kernel_of=kernel_of)

    @property
    def blocks(self) -> int:
        return len(self.block_cuts) - 1

    @cached_property
    def of_blocks(self) -> "Timeline":
        """With a segment for each block, and no events."""
        edges, exposure = self.edges[self.block_cuts], self.sum_blocks(self.exposure)
        return Timeline(edges, exposure, self.cuts[:0], self.kernel_of[:0], np.arange(len(edges)))

    @property
    def middles(self) -> np.ndarray:
        """Of the segments, in seconds."""
        return (self.edges[:-1] + np.diff(self.edges) / 2) / TICKS_PER_SECOND

    @cached_property
    def reach(self) -> np.ndarray:
        """How many events, from each one on, overlap it."""
        return np.searchsorted(self.cuts[:, 0], self.cuts[:, -1]) - np.arange(len(self.cuts))

    @cached_property
    def aheads(self) -> np.ndarray:
        """(events, the most reach) the lag in which each of those starts."""
        return pairs.lags_ahead(self.cuts, self.reach, np.zeros((len(self.cuts), self.reach.max(initial=0)), np.int16))

    @cached_property
    def longest(self) -> int:
        """The most segments in one event's window."""
        return int((self.cuts[:, -1] - self.cuts[:, 0]).max())

    @cached_property
    def block_of(self) -> np.ndarray:
        """The block in which each event's window has its middle."""
        return np.searchsorted(self.block_cuts, self.cuts[:, (self.cuts.shape[1] - 1) // 2], side="right") - 1

    @cached_property
    def clock(self) -> np.ndarray:
        """The seconds observed before each edge."""
        return np.r_[0, np.cumsum(self.exposure)]

    @cached_property
    def seconds_seen(self) -> np.ndarray:
        """Of each event's window."""
        return self.clock[self.cuts[:, -1]] - self.clock[self.cuts[:, 0]]

    def on_clock(self, observed_times: np.ndarray) -> np.ndarray:
        return np.interp(ticks(observed_times) + 0.5, self.edges, self.clock)

    def piece_ends(self, seconds: float) -> np.ndarray:
        """On the clock, of equal pieces about so long."""
        return np.linspace(0, self.clock[-1], int(min(self.clock[-1] / seconds, MAX_PIECES)) + 2)

    def observes(self, times: np.ndarray) -> np.ndarray:
        return self._observes(ticks(times))

    def _observes(self, moments: np.ndarray) -> np.ndarray:
        return np.r_[False, self.exposure > 0, False][np.searchsorted(self.edges, moments, side="right")]

    def segments_of(self, observed_times: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.edges, ticks(observed_times), side="right") - 1

    def count(self, observed_times: np.ndarray, values: np.ndarray | None = None) -> np.ndarray:
        return np.bincount(self.segments_of(observed_times), values, len(self.exposure)).astype(float)

    def sum_cells(self, by_segment: np.ndarray) -> np.ndarray:
        return Sums(self, by_segment).by_cell

    def in_each_cell(self, by_event: np.ndarray) -> np.ndarray:
        return by_event.astype(np.float32)[:, None].repeat(self.cuts.shape[1] - 1, axis=1)

    def spread_cells(self, by_cell: np.ndarray) -> np.ndarray:
        return self.spread_steps(np.diff(by_cell, prepend=0, append=0))

    def spread_steps(self, by_edge: np.ndarray) -> np.ndarray:
        return loops.spread_steps(self.cuts, by_edge, len(self.exposure))

    def sum_kernels(self, by_cell: np.ndarray, kernels: int) -> np.ndarray:
        """Over each kernel's events, as (kernels * lags,)."""
        return loops.sum_rows(by_cell, self.kernel_of, kernels).ravel()

    def sum_kernels_by_block(self, by_cell: np.ndarray, kernels: int) -> np.ndarray:
        """The same within each block, as `block_of` places the events."""
        sums = loops.sum_rows(by_cell, self.block_of * kernels + self.kernel_of, self.blocks * kernels)
        return sums.reshape(self.blocks, -1)

    def sum_blocks(self, by_segment: np.ndarray, factors: np.ndarray | None = None) -> np.ndarray:
        if factors is not None:
            return loops.sum_products(self.block_cuts, by_segment, factors)
        return np.add.reduceat(by_segment, self.block_cuts[:-1], axis=-1)

    def spread_blocks(self, by_block: np.ndarray) -> np.ndarray:
        return by_block.repeat(self.block_cuts[1:] - self.block_cuts[:-1])


class Sums:
    """A quantity on the segments. Its sum over any cell or block is a difference of its running sum."""

    def __init__(self, timeline: Timeline, by_segment: np.ndarray, running: np.ndarray | None = None) -> None:
        self.timeline, self.by_segment = timeline, by_segment
        if running is not None:
            self.running = running

    @cached_property
    def running(self) -> np.ndarray:
        return loops.running_sum(self.by_segment)

    @cached_property
    def at_cuts(self) -> np.ndarray:
        return loops.at_cuts(self.timeline.cuts, self.running)

    @property
    def by_cell(self) -> np.ndarray:
        return np.diff(self.at_cuts)

    @property
    def by_block(self) -> np.ndarray:
        at_blocks = self.running[self.timeline.block_cuts]
        return at_blocks[1:] - at_blocks[:-1]

    def by_value(self, factors: np.ndarray, kernels: int) -> np.ndarray:
        """(blocks, kernels * lags) over each kernel value's cells, times a factor for each cell, or each event."""
        timeline, at_blocks = self.timeline, self.running[self.timeline.block_cuts]
        factors = (factors if factors.ndim > 1 else factors[:, None]).astype(np.float32, copy=False)
        return loops.sum_by_value(
            timeline.cuts, timeline.kernel_of, timeline.block_cuts, self.at_cuts, at_blocks, factors, kernels
        ).reshape(timeline.blocks, -1)


def longest_block(window: tuple[float, float]) -> float:
    return max(BLOCK_SECONDS, BLOCK_WINDOWS * (window[1] - window[0]))


def split_into_blocks(trials: np.ndarray, window: tuple[float, float]) -> np.ndarray:
    """Long trials in equal parts, so that the baseline can drift and each fold has some time to hold out."""
    durations = trials[:, 1] - trials[:, 0]
    parts = np.ceil(durations / longest_block(window))
    parts = (parts * np.ceil(FOLDS / parts.sum())).astype(int)
    pieces = [np.linspace(start, stop, count + 1) for (start, stop), count in zip(trials, parts, strict=True)]
    return np.concatenate([np.c_[piece[:-1], piece[1:]] for piece in pieces])
