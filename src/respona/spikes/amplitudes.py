"""The prior on single-event amplitudes: some events are missed, and the rest are gamma distributed.

Amplitudes live on a grid and have mean one, so the kernel carries the size of the response.
"""

import numpy as np

GRID = np.r_[np.arange(0, 2, 0.125), 2 * 1.22 ** np.arange(8)]
EDGES = np.r_[0, 0, (GRID[1:-1] + GRID[2:]) / 2, 1.1 * GRID[-1]]  # what each point stands for; zero is exact

_MISSED = (0.0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.65, 0.8)
_VARIATION = (0.08, 0.2, 0.35, 0.55)  # coefficient of variation of the answered events
_FLOOR = 1e-9  # no amplitude is ruled out
_TRUST = 0.5  # independent posteriors overstate the evidence of events that overlap


def _candidate(missed: float, variation: float) -> np.ndarray:
    relative = GRID[1:] * (1 - missed)
    log_density = (variation**-2 - 1) * np.log(relative) - relative / variation**2
    answered = np.exp(log_density - log_density.max()) * np.diff(EDGES)[1:]
    return np.r_[missed, (1 - missed) * answered / answered.sum()] + _FLOOR


_CANDIDATES = np.array([_candidate(missed, variation) for missed in _MISSED for variation in _VARIATION])
FIRST_PRIOR = _candidate(0.1, 0.28)


def learn_prior(posterior: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """The candidates averaged by their evidence, from (events, grid) posteriors made under `prior`."""
    evidence = _TRUST * np.log(posterior @ (_CANDIDATES / prior).T).sum(axis=0)
    weights = np.exp(evidence - evidence.max())
    # Half way, since the kernel's size answers the same misfit in the same round.
    return (prior + weights @ _CANDIDATES / weights.sum()) / 2


def quantile(posterior: np.ndarray, level: float) -> np.ndarray:
    """Of each event's amplitude, with each point's probability spread evenly between its edges."""
    cumulative = np.cumsum(posterior, axis=1)
    events, point = np.arange(len(posterior)), (cumulative < level).sum(axis=1)
    return (
        EDGES[point + 1]
        - np.diff(EDGES)[point] * (cumulative[events, point] - level) / posterior[events, point]
    )
