"""The shapes that a term's values may take: a family of Gaussian processes, among which the data will choose.

Each process is a *basis*, (rank, values), whose weights are independent standard normals.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

MAX_RANK = 128  # of a kernel's processes
FIRST_DECAY = 7.0  # of the first prior's log variance, over the window
FAMILY_ODDS = (1, 1, 0.3)  # of a kernel being stationary, transient or local
_POINTS_PER_BIN = 4


@dataclass(frozen=True)
class Shapes:
    rows: np.ndarray  # (rows, values) all the bases, one below the other
    starts: np.ndarray  # (bases + 1,) the row at which each begins
    log_weights: np.ndarray  # (bases,) their prior probabilities
    first: np.ndarray  # (values, values) the covariance that a fit starts from
    broad: np.ndarray  # (values, values) a smooth covariance of unit size, for what must be left free
    scale: float = 1.0  # of the values, where a size of one is a change of one in log rate
    lone_peaks: bool = False  # whether single values may stand out from their neighbours

    @classmethod
    def of(
        cls,
        *families: Sequence[np.ndarray],
        first: np.ndarray,
        broad: np.ndarray,
        odds: Sequence[float] = (1, 1, 1),
        lone_peaks: bool = False,
    ) -> "Shapes":
        """The families of bases have these prior odds, and the bases within one are equally likely."""
        bases = [_compressed(basis) for family in families for basis in family]
        log_weights = np.concatenate(
            [np.full(len(family), np.log(odds[at] / len(family))) for at, family in enumerate(families)]
        )
        broad = _compressed(broad)
        starts = np.cumsum([0, *map(len, bases)])
        return cls(np.concatenate(bases), starts, log_weights, first, broad.T @ broad, lone_peaks=lone_peaks)

    @classmethod
    def fixed(cls, covariance: np.ndarray) -> "Shapes":
        """With nothing to choose."""
        return cls(covariance[:0], np.zeros(1, np.intp), np.empty(0), covariance, covariance)


@cache
def over_lags(lags: int, event_at: float) -> Shapes:
    """Of a kernel whose event comes `event_at` bins after its start."""
    # Evenly spaced events cannot tell a response from its echo one interval later. Start from the earlier.
    after_event = np.arange(lags) + 0.5 - np.clip(event_at, 0, lags)
    first = np.diag(np.exp(-FIRST_DECAY * np.abs(after_event) / lags * (1 + (after_event < 0))))
    families = list(_stationary_bases(lags)), list(_transient_bases(lags, event_at)), list(_local_bases(lags))
    return Shapes.of(*families, first=first, broad=bumps(_points(lags), lags / 8), odds=FAMILY_ODDS, lone_peaks=True)


@cache
def beyond_window(edges: tuple[float, ...]) -> Shapes:
    """Of a response's tail, whose bins' edges count windows. It ends somewhere, abruptly or by decay."""
    middles, count = (np.array(edges[1:]) + edges[:-1]) / 2, len(edges) - 1
    reaches = [np.arange(count) <= last for last in range(count)]
    ending = [basis for reach in reaches for basis in (np.diag(reach * 1.0), np.vstack([reach, np.diag(reach) / 3]))]
    decaying = [np.vstack([decay, np.diag(decay) / 4]) for decay in np.exp(-middles / np.c_[[0.25, 0.6, 1.5, 4]])]
    fading = np.exp(-middles / 2)
    return Shapes.of(ending, decaying, first=np.diag(fading**2), broad=np.diag(fading))


def over_places(places: np.ndarray, widths: Sequence[float], circular: np.ndarray | bool = False) -> list[np.ndarray]:
    """Squared-exponential processes of these widths on (values, dimensions) places. A circle's length is one."""
    gaps = np.abs(places[:, None] - places)
    squares = (np.where(circular, np.sin(np.pi * gaps) / np.pi, gaps) ** 2).sum(axis=-1)
    bases = []
    for width in widths:
        variances, directions = np.linalg.eigh(np.exp(-squares / (2 * width**2)))
        bases.append((directions * np.sqrt(variances.clip(min=0))).T)
    return bases


def bumps(time: np.ndarray, width: float, envelope: np.ndarray | float = 1.0) -> np.ndarray:
    """Gaussian bumps one width apart, averaged over each bin's (bins, points) times: a squared-exponential process."""
    centres = np.arange(time.min() - width, time.max() + 1.5 * width, width)
    return (envelope * np.exp(-(((time - centres[:, None, None]) / width) ** 2) / 2)).mean(axis=-1)


def _points(lags: int) -> np.ndarray:
    """(lags, points) times within each bin, in bins from the window's start."""
    return (np.arange(lags * _POINTS_PER_BIN).reshape(lags, -1) + 0.5) / _POINTS_PER_BIN


def _stationary_bases(lags: int) -> Iterator[np.ndarray]:
    """Equally smooth at every lag, down to not at all."""
    for width in lags / 2.0 ** np.arange(1, np.log2(min(2 * lags, MAX_RANK))):
        yield bumps(_points(lags), width)
    if lags <= MAX_RANK:
        yield np.eye(lags)


def _transient_bases(lags: int, event_at: float) -> Iterator[np.ndarray]:
    """Nothing until an onset, then fast at first and ever slower and weaker."""
    start = event_at if 0 < event_at < lags else 0
    delays = (lags - start) * np.r_[0, np.geomspace(1 / 80, 1 / 2, 9)]
    for onset in np.unique(np.r_[0, np.floor(2 * (start + delays)) / 2].clip(max=lags - 0.5)):
        since, left = np.maximum(_points(lags) - onset, 0), lags - onset
        for decay in left * np.array([1 / 20, 1 / 9, 1 / 4, 1]):
            envelope = -np.expm1(-4 * since / decay) * np.exp(-since / decay)
            for width in (0.15, 0.3, 0.6, 1.2):
                yield bumps(np.log(since + decay), width, envelope)


def _local_bases(lags: int) -> Iterator[np.ndarray]:
    """Rising and falling about some lag, as activity about a movement does."""
    for extent in lags * np.array([1 / 10, 1 / 5]):
        for centre in np.arange(0, lags + extent / 2, extent):
            envelope = np.exp(-(((_points(lags) - centre) / extent) ** 2) / 2)
            for width in (extent / 2, extent * 1.5):
                yield bumps(_points(lags), width, envelope)


def _compressed(basis: np.ndarray) -> np.ndarray:
    """The same process in as few rows as hold nearly all of it, with a largest variance of one."""
    variances, directions = np.linalg.eigh(basis @ basis.T)
    rows = directions[:, variances > 1e-4 * variances[-1]].T @ basis
    return rows / np.sqrt((rows**2).sum(axis=0).max())
