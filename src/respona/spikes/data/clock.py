"""Times as whole microseconds, so that a spike on a bin's edge always falls the same way."""

import numpy as np
from numpy.typing import ArrayLike

TICKS_PER_SECOND = 1_000_000


def ticks(seconds: ArrayLike) -> np.ndarray:
    return np.rint(np.asarray(seconds) * TICKS_PER_SECOND).astype(np.int64)


def lag_ticks(lag_edges: ArrayLike) -> np.ndarray:
    """Each is rounded down, so that a sample on an edge always falls after it, and no edge drifts from its label."""
    return np.floor(np.asarray(lag_edges) * TICKS_PER_SECOND + 1e-3).astype(np.int64)


def inside(times: np.ndarray, stretches: np.ndarray) -> np.ndarray:
    """Whether each time is in one of the sorted (stretches, 2) starts and stops."""
    return np.searchsorted(ticks(stretches).ravel(), ticks(times), side="right") % 2 == 1


def sorted_once(*parts: np.ndarray) -> np.ndarray:
    """As `np.unique`, which hashes whole numbers and then takes several times as long."""
    values = np.sort(np.concatenate(parts, axis=None))
    return values[np.r_[True, values[1:] != values[:-1]][: len(values)]]
