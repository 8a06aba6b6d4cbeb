"""The grid of amplitudes, and arithmetic on all its points at once in compiled loops.

A float32 array whose last axis is the grid is read a *row* at a time, counting its rows as if it were flat.
"""

from typing import Any

import numpy as np

from respona.compute import vectors
from respona.compute.compiled import inlined
from respona.compute.vectors import LANES

GRID = np.r_[np.arange(16) / 8, 2 * 1.165 ** np.arange(16)]  # in units of the mean amplitude
POINTS = len(GRID)
assert POINTS == 2 * LANES, "The functions below hold a row in two vectors. Give them more if either size changes."
EDGES = np.r_[0, 0, (GRID[1:-1] + GRID[2:]) / 2, 1.08 * GRID[-1]]  # what each point stands for; zero is exact
GRID_32 = GRID.astype(np.float32)
LOWEST_LOG = -40.0  # keeps products clear of float32's slow, smallest numbers


@inlined
def read(array: np.ndarray, row: int) -> Any:
    return vectors.load(array, row * POINTS), vectors.load(array, row * POINTS + LANES)


@inlined
def write(array: np.ndarray, row: int, values: Any) -> None:
    vectors.store(array, row * POINTS, values[0])
    vectors.store(array, row * POINTS + LANES, values[1])


@inlined
def times(first: Any, second: Any) -> Any:
    return first[0] * second[0], first[1] * second[1]


@inlined
def scaled(values: Any, factor: float) -> Any:
    return values[0] * factor, values[1] * factor


@inlined
def plus_scaled(first: Any, second: Any, factor: float) -> Any:
    return first[0] + second[0] * factor, first[1] + second[1] * factor


@inlined
def total(values: Any) -> float:
    return float(vectors.total(values[0] + values[1]))


@inlined
def at_least(values: Any, floor: float) -> Any:
    return vectors.at_least(values[0], floor), vectors.at_least(values[1], floor)


@inlined
def exp(values: Any) -> Any:
    """Of values that are not above zero."""
    first, second = at_least(values, LOWEST_LOG)
    return vectors.exp(first), vectors.exp(second)


@inlined
def to_likelihood(logs: Any) -> Any:
    """With a largest value of one."""
    top = vectors.highest(vectors.at_least(logs[0], logs[1]))
    return exp((logs[0] - top, logs[1] - top))
