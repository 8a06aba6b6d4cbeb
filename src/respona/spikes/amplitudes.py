"""The prior on single-event amplitudes: some events are missed, and the rest are gamma distributed.

Amplitudes live on a grid and have mean one, so the kernel carries the size of the response.
"""

from itertools import product

import numpy as np

GRID = np.r_[np.arange(0, 2, 0.125), 2 * 1.23 ** np.arange(12)]
EDGES = np.r_[0, 0, (GRID[1:-1] + GRID[2:]) / 2, 1.1 * GRID[-1]]  # what each point stands for; zero is exact

_MISSED, _VARIATION = np.array(  # the share of events missed, and the others' coefficient of variation
    list(product((0.0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.65, 0.8, 0.92), (0.08, 0.2, 0.35, 0.55)))
).T[..., None]
_FLOOR = 1e-9  # no amplitude is ruled out
_TRUST = 0.5  # independent posteriors overstate the evidence of events that overlap


def _candidates(mean: float) -> np.ndarray:
    relative = GRID[1:] * (1 - _MISSED) / mean
    log_density = (_VARIATION**-2 - 1) * np.log(relative) - relative / _VARIATION**2
    answered = np.exp(log_density - log_density.max(axis=1, keepdims=True)) * np.diff(EDGES)[1:]
    return np.hstack([_MISSED, (1 - _MISSED) * answered / answered.sum(axis=1, keepdims=True)]) + _FLOOR


_CANDIDATES = _candidates(1)
FIRST_PRIOR = _CANDIDATES[_MISSED[:, 0] <= 0.2].mean(axis=0)


def learn_prior(posterior: np.ndarray, prior: np.ndarray, mean: float) -> np.ndarray:
    """The candidates averaged by evidence, from (events, grid) posteriors of this mean, made under `prior`."""
    evidence = _TRUST * np.log(posterior @ (_candidates(mean) / prior).T).sum(axis=0)
    weights = np.exp(evidence - evidence.max())
    # Half way, since the kernel's size answers the same misfit in the same round.
    return (prior + weights @ _CANDIDATES / weights.sum()) / 2


def divided(posterior: np.ndarray, divisor: float) -> np.ndarray:
    """The distribution of amplitude / divisor, shared between the nearest points of the grid."""
    places = np.arange(len(GRID))
    return posterior @ np.maximum(1 - np.abs(np.interp(GRID / divisor, GRID, places)[:, None] - places), 0)


def quantile(posterior: np.ndarray, level: float) -> np.ndarray:
    """Of each event's amplitude, with each point's probability spread evenly between its edges."""
    cumulative = np.cumsum(posterior, axis=1)
    events, point = np.arange(len(posterior)), (cumulative < level).sum(axis=1)
    return EDGES[point + 1] - np.diff(EDGES)[point] * (cumulative[events, point] - level) / posterior[events, point]
