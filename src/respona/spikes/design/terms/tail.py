"""A response's tail: coarse bins beyond the window. Without them, what outlasts the window would pass for baseline."""

from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np
from scipy import sparse

from respona.spikes.data.clock import lag_ticks, ticks
from respona.spikes.design import shapes
from respona.spikes.design.blocks import Blocks
from respona.spikes.design.inputs import Inputs
from respona.spikes.design.shapes import Shapes
from respona.spikes.design.terms.base import Term, from_spans
from respona.spikes.design.terms.kernel import Kernel
from respona.spikes.settings import SpikeSettings

EDGES = (0.0, 0.25, 0.5, 1.0, 2.0, 4.0, 8.0)  # in windows, from the window's end
MOST_TAILS = 20  # more event types share one tail
BASELINE_KEPT = 0.2  # the share of the information on the baseline that the tails must leave
_SAMPLE = 5000


@dataclass(frozen=True)
class Tail(Term):
    kernels: list[Kernel]
    size: int = 0

    follows_events: ClassVar[bool] = True

    @classmethod
    def planned(cls, settings: SpikeSettings, inputs: Inputs, blocks: Blocks) -> list[Self]:
        """As long as can be. Between evenly spaced events, some time must be left to show the baseline."""
        kernels, moments, longest = Kernel.planned(settings, inputs, blocks), blocks.sample(_SAMPLE), len(EDGES) - 1
        tails = [cls(kernel.name, [kernel], longest) for kernel in kernels]
        if len(tails) > MOST_TAILS:
            tails = [cls("", kernels, longest)]
        if not tails:
            return []
        in_windows = np.column_stack([kernel.columns(inputs, moments).sum(axis=1) for kernel in kernels])
        in_tails = np.stack([tail.columns(inputs, moments).toarray() for tail in tails], axis=1)
        without = _baseline_information(in_windows)
        for size in range(longest, 0, -1):
            covered = np.c_[in_windows, in_tails[..., :size].reshape(len(moments), -1)]
            if _baseline_information(covered) > max(BASELINE_KEPT * without, 1e-3):
                return [replace(tail, size=size) for tail in tails]
        return []

    def edges(self, kernel: Kernel) -> np.ndarray:
        """In seconds from the event, or from its end if it lasts. They are edges of the kernel's bins, continued."""
        bins = np.rint(np.array(EDGES[: self.size + 1]) * kernel.size)
        return kernel.edges[-1] + kernel.bin * np.maximum(bins, np.arange(self.size + 1))

    def cuts(self, inputs: Inputs, blocks: Blocks) -> np.ndarray:
        return self._cells(inputs)

    def columns(self, inputs: Inputs, moments: np.ndarray) -> sparse.csr_array:
        cells = self._cells(inputs)
        return from_spans(moments, cells[:, :-1], cells[:, 1:], np.arange(self.size), np.ones(1), self.size)

    def shapes(self) -> Shapes:
        return shapes.beyond_window(EDGES[: self.size + 1])

    def _cells(self, inputs: Inputs) -> np.ndarray:
        return np.vstack(
            [ticks(kernel.ends(inputs))[:, None] + lag_ticks(self.edges(kernel)) for kernel in self.kernels]
        )


def _baseline_information(columns: np.ndarray) -> float:
    """The share of a constant that these (moments, count) columns cannot imitate."""
    ones = np.ones(len(columns))
    return float(np.mean((ones - columns @ np.linalg.lstsq(columns.astype(float), ones)[0]) ** 2))
