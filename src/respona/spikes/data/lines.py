"""Events from a sampled digital line."""

import numpy as np
import pandas as pd

from respona.errors import UserError

NEAR_LEVEL = 0.2  # of the swing between a line's two levels


def is_line(values: np.ndarray) -> bool:
    """Whether these stay at either of two levels, as no list of times does."""
    if values.dtype.kind == "b":
        return True
    if values.dtype.kind not in "iuf" or len(values := values[np.isfinite(values)]) < 8:
        return False
    low, high = float(values.min()), float(values.max())
    if low == high:
        return low == 0
    if ((values == low) | (values == high)).all():
        return low == 0 or len(values) >= 100
    swing = high - low
    at_level = (values < low + NEAR_LEVEL * swing) | (values > high - NEAR_LEVEL * swing)
    crossings = np.count_nonzero(np.diff(values > low + swing / 2))
    ordered = max((values[1:] > values[:-1]).mean(), (values[1:] < values[:-1]).mean()) > 0.7
    return bool(at_level.mean() > 0.95 and 2 <= crossings < len(values) / 8 and not ordered)


def edges_of(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first sample after each change of level, and whether it rose. Noise near the threshold makes no edge."""
    low, high = float(np.nanmin(values)), float(np.nanmax(values))
    sides = (values > low + 0.6 * (high - low)).astype(np.int8) - (values < low + 0.4 * (high - low))
    changes = np.r_[0, np.flatnonzero(sides[1:] != sides[:-1]) + 1]
    changes = changes[sides[changes] != 0]
    crossed = changes[1:][np.diff(sides[changes]) != 0]
    return crossed, sides[crossed] > 0


def pulses(times: np.ndarray, rising: np.ndarray, edge: str) -> pd.DataFrame:
    """The `time` of each rising or falling edge among these, and the `duration` until the opposite one."""
    closed = np.r_[rising[1:] != rising[:-1], False][: len(times)]
    durations = np.where(closed, np.diff(times, append=np.nan), np.nan)
    if not (chosen := rising == (edge == "rising")).any():
        raise UserError(f"There is no {edge} edge on that line. Choose another line or --edge.")
    return pd.DataFrame({"time": times[chosen], "duration": durations[chosen]})
