"""How a unit's own recent spikes change its rate: refractoriness and bursts.

The term multiplies the rest of the rate, which is held. So all that matters of a stretch of time is how many spikes
lie in each bin of its past, and stretches with the same counts are pooled.
"""

import copy
from typing import Self

import numpy as np
import pandas as pd

from respona.spikes.data.clock import ticks
from respona.spikes.design.blocks import Blocks
from respona.spikes.model.warp import Warp

FIRST_BIN = 0.002  # seconds; each later one is twice as long
DEVIATION = 3.0  # of each bin's prior, in log rate
MAX_ROUNDS, TOLERANCE = 40, 1e-3


def bin_edges(seconds: float) -> np.ndarray:
    doublings = max(0, round(np.log2(max(seconds, 1e-9) / FIRST_BIN)))
    return np.r_[0, FIRST_BIN * 2.0 ** np.arange(doublings), seconds][: None if seconds else 1]


class History:
    def __init__(self, spikes: np.ndarray, blocks: Blocks, seconds: float, slot: float) -> None:
        moments, edges = ticks(spikes), ticks(bin_edges(seconds))
        # A spike must not explain itself; and within its own slot, the want of a second one would look refractory.
        felt = (moments // ticks(slot) + 1) * ticks(slot) if slot else moments + 1
        cuts = (edges[:, None] + felt).ravel()
        order = np.argsort(cuts, kind="stable")
        # Each bin has a random code, so the running sum of those that spikes enter and leave names the counts.
        codes = np.r_[0, np.random.default_rng(0).integers(2**40, size=len(edges) - 1), 0]
        self.pattern_of = pd.factorize(np.r_[0, np.cumsum(np.diff(codes)[order // len(felt)])])[0]
        cuts, firsts = cuts[order], np.flatnonzero(np.diff(np.maximum.accumulate(self.pattern_of), prepend=-1))
        edge_of = order // len(felt)
        passed = [np.searchsorted(np.flatnonzero(edge_of == edge), firsts) for edge in range(len(edges))]
        self.columns = np.c_[-np.diff(passed, axis=0).T, np.ones(len(firsts))]  # (patterns, bins + 1), with a constant
        self.counts = np.bincount(self.pattern_of[np.searchsorted(cuts, moments, side="right")], minlength=len(firsts))
        self.clock = blocks.clock(np.r_[blocks.edges[0], cuts, max(cuts[-1], blocks.edges[-1])])
        self.coefficients, self.covariance = np.zeros(len(edges)), np.eye(len(edges))

    def fit(self, expected_before: Warp) -> None:
        """Beside a rate whose running integral is this."""
        self._expected = expected = np.bincount(self.pattern_of, np.diff(expected_before(self.clock)))
        precisions = np.r_[np.full(len(self.coefficients) - 1, DEVIATION**-2), 1e-6]
        for _ in range(MAX_ROUNDS):
            rates = expected * np.exp((self.columns @ self.coefficients).clip(max=30))
            self.covariance = np.linalg.inv((self.columns.T * rates) @ self.columns + np.diag(precisions))
            step = self.covariance @ ((self.counts - rates) @ self.columns - precisions * self.coefficients)
            self.coefficients = self.coefficients + step / max(1, (self.columns @ step)[expected > 0].max() / 2)
            if np.abs(step).max() < TOLERANCE:
                break

    def only_suppressing(self) -> Self:
        """A copy with no bin above zero, which still expects all the spikes."""
        history, lowered = copy.copy(self), self.coefficients[:-1].clip(max=0)
        level = np.log(self.counts.sum() / (self._expected @ np.exp(self.columns[:, :-1] @ lowered)))
        history.coefficients = np.r_[lowered, level]
        return history

    def applied_to(self, warp: Warp) -> Warp:
        return warp.times(self.clock, np.exp((self.columns @ self.coefficients).clip(max=30))[self.pattern_of])
