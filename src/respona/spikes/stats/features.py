"""The sizes and times of a response."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from respona.spikes.stats.variance import Z_95

CLEAR_Z = 3.0  # standard errors by which a rise or a fall must clear zero


@dataclass(frozen=True)
class Features:
    """Sizes are changes in log rate unless in Hz, and times are seconds of lag."""

    latency: float = np.nan
    peak_lag: float = np.nan
    peak: float = np.nan
    duration: float = np.nan
    rise: float = np.nan
    rise_hz: float = np.nan
    rise_latency: float = np.nan
    fall: float = np.nan
    fall_hz: float = np.nan
    fall_latency: float = np.nan


def features(lags: np.ndarray, change: np.ndarray, bin: float, in_hz: Callable[[np.ndarray], np.ndarray]) -> Features:
    """From the (lags, 3) change with its interval, at the bins' middles, and what turns a change into one in Hz.

    In log rate, the silence after an evoked spike outweighs the spike. So the rise and the fall are each measured in
    Hz too, and the latency is that of the earlier, unless it is less than half the other by both measures.
    """
    values, errors = np.nan_to_num(change[:, 0]), np.nan_to_num(change[:, 2] - change[:, 0]) / Z_95
    latency, peak_lag, peak, duration = peak_of(lags, values, bin)
    found, hertz = dict[str, float](), in_hz(values)
    for name, sign in (("rise", 1), ("fall", -1)):
        if (clear := sign * values > CLEAR_Z * errors).any():
            top = np.argmax(sign * values * clear)
            start = peak_of(lags, (sign * hertz).clip(0, sign * hertz[top]), bin)[0]
            found |= {name: values[top], f"{name}_hz": hertz[top], f"{name}_latency": start}
            if 2 * abs(values[top]) > abs(peak) or 2 * abs(hertz[top]) > np.abs(hertz).max():
                latency = min(latency, start) if sign * peak < 0 else latency
    return Features(latency, peak_lag, peak, duration, **found)


def peak_of(lags: np.ndarray, change: np.ndarray, bin: float) -> tuple[float, float, float, float]:
    """Latency, peak lag, peak and duration.

    The peak is the largest change of either sign. The latency is when the change first reaches half that size, and
    the duration is the time that it spends beyond that.
    """
    if not change.any():
        return np.nan, np.nan, 0.0, np.nan
    peak = int(np.argmax(np.abs(change)))
    times, above = np.r_[lags[0] - bin / 2, lags, lags[-1] + bin / 2], np.abs(np.r_[0, change, change[-1]])
    above = above - above.max() / 2
    before, after = above[:-1], above[1:]
    share = (np.maximum(before, 0) + np.maximum(after, 0)) / np.maximum(np.abs(before) + np.abs(after), 1e-300)
    first = int(np.argmax(share > 0))
    latency = times[first + 1] - share[first] * (times[first + 1] - times[first])
    return latency, lags[peak], change[peak], float(share @ np.diff(times))
