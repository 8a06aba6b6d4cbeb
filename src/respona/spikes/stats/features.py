"""Latency, peak and duration of a kernel."""

import numpy as np


def features(lags: np.ndarray, change: np.ndarray, bin: float) -> tuple[float, float, float, float]:
    """Latency, peak lag, peak and duration, from the change in log rate at the bins' middles.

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
