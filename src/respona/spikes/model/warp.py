"""The rest of a unit's rate, as a clock that runs fast where that is high. On it, only the single events are left."""

from dataclasses import dataclass

import numpy as np

from respona.spikes.loops.segments import running_sum


@dataclass(frozen=True)
class Warp:
    """Straight lines from the observed seconds to the new clock, one map after another."""

    maps: tuple[tuple[np.ndarray, np.ndarray], ...] = ()

    def __call__(self, clock: np.ndarray) -> np.ndarray:
        for before, after in self.maps:
            clock = np.interp(clock, before, after)
        return clock

    def times(self, edges: np.ndarray, factors: np.ndarray) -> "Warp":
        """With the rate multiplied by a factor between each two of these edges, which are observed seconds."""
        before = self(edges)
        return Warp((*self.maps, (before, running_sum(np.diff(before) * factors))))
