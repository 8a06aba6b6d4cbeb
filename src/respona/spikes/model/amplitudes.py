"""The prior on single-event amplitudes: some events are missed, and the rest are gamma distributed.

Amplitudes live on a grid and have mean one, so the kernel carries the size of the response. Covariates give each
event a mean of its own, by changing either how large its answers are or how often they come.
"""

from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import product

import numpy as np

from respona.spikes.loops import sweeps
from respona.spikes.loops.grid import EDGES, GRID, GRID_32, POINTS
from respona.spikes.model.likelihoods import HIGHEST_LOG_GAIN

MEANS = 1.2 ** np.arange(-19, 14)  # under covariates, priors are tabulated at these means

# Whether a mean acts on how often, the share of events missed, and the others' coefficient of variation.
_OFTEN, _MISSED, _VARIATION = np.array(
    list(product((0, 1), (0.0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.65, 0.8, 0.92), (0.08, 0.2, 0.35, 0.55)))
).T[..., None]
_FLOOR = 1e-9  # no amplitude is ruled out
FULL_PACE = 0.8
FIRST_MISSED = 0.5  # the first prior is the mean of the candidates that miss no more
_TRUST = 0.5  # events that overlap are not independent witnesses


def _candidates(means: np.ndarray) -> np.ndarray:
    """(means, candidates, grid), from (means, 1 or candidates). With one mean it is all the same how the mean acts."""
    kinds = slice(len(_MISSED) // (1 if len(means) > 1 else 2))
    usual, shape, mean = 1 - _MISSED[kinds], _VARIATION[kinds] ** -2, means[..., None]
    relative = GRID[1:] * np.minimum(usual * mean ** _OFTEN[kinds], np.maximum(usual, 0.97)) / mean
    log_density = (shape - 1) * np.log(relative) - shape * relative
    sizes = np.exp(log_density - log_density.max(axis=-1, keepdims=True)) * np.diff(EDGES)[1:]
    sizes /= sizes.sum(axis=-1, keepdims=True)
    answered = np.minimum(np.minimum(mean, GRID[-1]) / (sizes @ GRID[1:, None]), 1)
    return (np.concatenate([1 - answered, answered * sizes], axis=-1) + _FLOOR).astype(np.float32)


@cache
def _tabulated(with_covariates: bool) -> np.ndarray:
    return _candidates(MEANS[:, None] if with_covariates else np.ones((1, 1)))


@dataclass(frozen=True)
class AmplitudePrior:
    table: np.ndarray  # (kernels, means, grid), at the mean one alone or at all MEANS
    kernel_of: np.ndarray
    event_means: np.ndarray | None = None
    siblings: int = 1  # runs of so many kernels share one prior
    move: np.ndarray | float = 0.0
    pace: np.ndarray | float = FULL_PACE

    @classmethod
    def first(cls, kernel_of: np.ndarray, with_covariates: bool = False) -> "AmplitudePrior":
        candidates = _tabulated(with_covariates)
        table = candidates[:, _MISSED[: candidates.shape[1], 0] <= FIRST_MISSED].mean(axis=1)
        means = np.ones(len(kernel_of)) if with_covariates else None
        return cls(np.tile(table, (kernel_of.max() + 1, 1, 1)), kernel_of, means)

    def _places(self, scales: np.ndarray | float) -> tuple[np.ndarray, np.ndarray]:
        """Each event's tabulated mean just below its own, and the share of the next one."""
        if self.event_means is None:
            return np.zeros(len(self.kernel_of), np.intp), np.zeros(len(self.kernel_of), np.float32)
        place = np.interp(self.event_means * scales, MEANS, np.arange(len(MEANS))).clip(max=len(MEANS) - 1.001)
        return place.astype(np.intp), (place % 1).astype(np.float32)

    @cached_property
    def by_event(self) -> np.ndarray:
        """(events, grid) probabilities."""
        (below, share), table = self._places(1), self.table.astype(np.float32)
        rows = table[self.kernel_of, below]
        return rows if self.event_means is None else rows + share[:, None] * (table[self.kernel_of, below + 1] - rows)

    @property
    def variance(self) -> np.ndarray:
        """Of each kernel's amplitudes, at the mean one."""
        return variances(self.table[:, 0 if self.event_means is None else np.searchsorted(MEANS, 0.99)])

    def relearned(
        self, likelihood: np.ndarray, scales: np.ndarray, bends: np.ndarray | None = None
    ) -> "AmplitudePrior":
        """The candidates averaged by evidence, from (events, grid) likelihoods of amplitudes that run `scales` high.

        Given each kernel's `bends`, a candidate is tried at the size of kernel that leaves the mean rate as it is.
        """
        evidence, (below, share) = [], self._places(scales[self.kernel_of])
        for kernel, scale in enumerate(scales):
            if bends is None:
                tried = _tabulated(True)
            else:
                wider = variances(_tabulated(False)[0]) - self.variance[kernel]
                tried = _candidates(scale * size_for_same_rate(bends[kernel], wider)[None])
            events = np.flatnonzero(self.kernel_of == kernel)
            evidence.append(_TRUST * sweeps.prior_evidence(likelihood, events, below, share, tried))
        together = np.reshape(evidence, (-1, self.siblings, tried.shape[1])).sum(axis=1).repeat(self.siblings, axis=0)
        weights = np.exp(together - together.max(axis=1, keepdims=True))
        table = np.einsum("kc,mcg->kmg", weights / weights.sum(axis=1, keepdims=True), _tabulated(len(tried) > 1))
        # The kernel's size answers the same misfit in the same round, so go part of the way, and less after a turn.
        move = table - self.table
        turned = (move * self.move).sum(axis=(1, 2), keepdims=True) < 0
        pace = np.where(turned, self.pace / 2, np.minimum(self.pace * 1.25, FULL_PACE))
        return replace(self, table=self.table + pace * move, move=move, pace=pace)


@dataclass(frozen=True)
class Belief:
    """Each event's distribution over the grid. A trace can place a mean between the points."""

    probabilities: np.ndarray  # (events, grid)
    means: np.ndarray

    @classmethod
    def of(cls, probabilities: np.ndarray) -> "Belief":
        return cls(probabilities, means_of(probabilities))

    def divided(self, divisors: np.ndarray, kernel_of: np.ndarray) -> "Belief":
        """Of amplitude / its kernel's divisor, shared between the nearest points of the grid."""
        places = np.interp(GRID / divisors[:, None], GRID, np.arange(POINTS))
        moves = np.maximum(1 - np.abs(places[..., None] - np.arange(POINTS)), 0).astype(np.float32)
        return Belief(each_by_its_kernel(self.probabilities, moves, kernel_of), self.means / divisors[kernel_of])


def size_for_same_rate(bend: np.ndarray | float, wider: np.ndarray) -> np.ndarray:
    """The factor on a kernel that makes up for so much more variance of its amplitudes, which raises the mean rate."""
    return np.exp(np.arctan(-2 * bend * wider) / 2)


def each_by_its_kernel(rows: np.ndarray, matrices: np.ndarray, kernel_of: np.ndarray) -> np.ndarray:
    if len(matrices) == 1:
        return rows @ matrices[0]
    products = np.empty((len(rows), matrices.shape[-1]), np.result_type(rows, matrices))
    for kernel, matrix in enumerate(matrices):
        products[kernel_of == kernel] = rows[kernel_of == kernel] @ matrix
    return products


def means_of(probabilities: np.ndarray) -> np.ndarray:
    return (probabilities @ GRID_32).astype(float)


def variances(probabilities: np.ndarray) -> np.ndarray:
    return np.maximum(probabilities @ GRID_32**2 - means_of(probabilities) ** 2, 1e-4)


def _running_sums(rows: np.ndarray) -> np.ndarray:
    """As a product, which is several times faster than `np.cumsum` along so short an axis."""
    return np.ascontiguousarray(rows) @ np.tri(rows.shape[-1], dtype=np.float32).T


def without_tail(probabilities: np.ndarray, events: int | np.ndarray) -> np.ndarray:
    """Less the tail that none of so many events would show: its exponential would swamp the rest."""
    shown = probabilities * (_running_sums(probabilities[..., ::-1])[..., ::-1] > 0.5 / events)
    return shown / shown.sum(axis=-1, keepdims=True)


def log_mean_gains(probabilities: np.ndarray, changes: np.ndarray, odds: float = 0.0) -> np.ndarray:
    """(events, lags) the log of the mean factor on the rate, from the (grid, lags) change in log rate at each point.

    Given a slot's usual `odds` of a spike, its probability is averaged: a rare huge amplitude can only fill the slot.
    """
    factors = np.exp(changes.clip(-HIGHEST_LOG_GAIN, HIGHEST_LOG_GAIN))
    empty = 1 / (1 + odds * factors)
    return np.log((probabilities @ (factors * empty)) / (probabilities @ empty))


def quantile(posterior: np.ndarray, level: float) -> np.ndarray:
    """Of each event's amplitude, with each point's probability spread evenly between its edges."""
    cumulative = _running_sums(posterior)
    events, point = np.arange(len(posterior)), (cumulative < level).sum(axis=1)
    return EDGES[point + 1] - np.diff(EDGES)[point] * (cumulative[events, point] - level) / posterior[events, point]


def share_above(posterior: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    """The probability that each event's amplitude exceeds its positive threshold, spread likewise."""
    return (posterior[:, 1:] * np.clip((EDGES[2:] - thresholds[:, None]) / np.diff(EDGES)[1:], 0, 1)).sum(axis=1)
