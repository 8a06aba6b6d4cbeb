"""Time cut into segments on which the single events' part of the rate is constant.

Every event brings its own bin edges. A *cell* is one bin of one event's window, and spans whole segments. All events
have as many cells, so that the loops over them are simple: a shorter kernel is padded with zeros.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from respona.spikes.data.clock import TICKS_PER_SECOND, lag_ticks, sorted_once, ticks
from respona.spikes.loops import pairs
from respona.spikes.loops import segments as loops


@dataclass(frozen=True)
class Timeline:
    edges: np.ndarray  # (segments + 1,) ticks
    exposure: np.ndarray  # (segments,) seconds, zero where unobserved
    cuts: np.ndarray  # (events, lags + 1) the segment at which each cell starts; events are in time order
    kernel_of: np.ndarray  # (events,)
    block_cuts: np.ndarray  # (blocks + 1,) the segment at which each block starts; gaps join the block before

    @classmethod
    def build(cls, starts: np.ndarray, kernel_of: np.ndarray, lag_edges: np.ndarray, blocks: np.ndarray) -> "Timeline":
        """From sorted times, the bins' edges from each, and (blocks, 2) starts and stops, all in seconds."""
        return cls.of_cells(ticks(starts)[:, None] + lag_ticks(lag_edges), kernel_of, blocks)

    @classmethod
    def of_cells(cls, cells: np.ndarray, kernel_of: np.ndarray, blocks: np.ndarray) -> "Timeline":
        """From the (events, lags + 1) ticks of the cells' edges."""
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

    def with_components(self, components: int) -> "Timeline":
        """Each event several times over, with a kernel for each."""
        kernel_of = (self.kernel_of[:, None] * components + np.arange(components)).ravel()
        return replace(self, cuts=self.cuts.repeat(components, axis=0), kernel_of=kernel_of)

    @property
    def blocks(self) -> int:
        return len(self.block_cuts) - 1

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
        return int((self.cuts[:, -1] - self.cuts[:, 0]).max(initial=0))

    @cached_property
    def block_of(self) -> np.ndarray:
        """The block in which each event's window has its middle."""
        return np.searchsorted(self.block_cuts, self.cuts[:, (self.cuts.shape[1] - 1) // 2], side="right") - 1

    @cached_property
    def clock(self) -> np.ndarray:
        """The seconds observed before each edge."""
        return np.r_[0, np.cumsum(self.exposure)]

    def on_clock(self, observed_times: np.ndarray) -> np.ndarray:
        return np.interp(ticks(observed_times) + 0.5, self.edges, self.clock)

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
