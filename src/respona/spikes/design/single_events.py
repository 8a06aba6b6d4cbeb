"""The events that get amplitudes of their own, on one timeline."""

from dataclasses import dataclass

import numpy as np

from respona.spikes.data.clock import lag_ticks, ticks
from respona.spikes.design.blocks import Blocks
from respona.spikes.design.inputs import Inputs
from respona.spikes.design.terms import Kernel
from respona.spikes.design.timeline import Timeline


@dataclass(frozen=True)
class Layout:
    kernels: list[Kernel]  # of the types, as the timeline numbers them
    timeline: Timeline
    events: np.ndarray  # (events,) each one's index in the list of all events

    @classmethod
    def of(cls, kernels: list[Kernel], inputs: Inputs, blocks: Blocks) -> "Layout":
        lags, seen = (
            max((kernel.size for kernel in kernels), default=1),
            [kernel.seen(inputs, blocks) for kernel in kernels],
        )
        cells = [
            ticks(inputs.events.onsets[indices])[:, None] + lag_ticks(kernel.start + kernel.bin * np.arange(lags + 1))
            for kernel, indices in zip(kernels, seen, strict=True)
        ]
        edges, events = (
            np.vstack([np.empty((0, lags + 1), np.int64), *cells]),
            np.concatenate([np.empty(0, int), *seen]),
        )
        kernel_of, order = np.arange(len(kernels)).repeat([*map(len, seen)]), np.argsort(edges[:, 0], kind="stable")
        return cls(kernels, Timeline.of_cells(edges[order], kernel_of[order], blocks.spans), events[order])

    @property
    def lags(self) -> int:
        return self.timeline.cuts.shape[1] - 1

    def padded(self, values: list[np.ndarray]) -> np.ndarray:
        """(kernels, lags) from each kernel's own values."""
        stacked = np.zeros((len(values), self.lags))
        for row, kernel in zip(stacked, values, strict=True):
            row[: len(kernel)] = kernel
        return stacked
