"""A signal's values between its samples."""

import numpy as np

from respona.spikes.data.clock import TICKS_PER_SECOND
from respona.spikes.data.signals import Signal

GAP = 10  # samples this many times farther apart than most have a gap between them


def interval(signal: Signal) -> float:
    """The usual seconds between samples."""
    return float(np.median(np.diff(signal.times))) if len(signal.times) > 1 else 0.0


def values_at(signal: Signal, times: np.ndarray, period: float = 0.0) -> np.ndarray:
    """On straight lines between samples, the short way round if it has a period. NaN in a gap, or beyond the ends."""
    if len(signal.times) < 2:
        return np.full(len(times), np.nan)
    before = (np.searchsorted(signal.times, times, side="right") - 1).clip(0, len(signal.times) - 2)
    seconds, rise = np.diff(signal.times)[before], np.diff(signal.values)[before]
    if period:
        rise = (rise + period / 2) % period - period / 2
    share = (times - signal.times[before]) / seconds
    known = (seconds < GAP * interval(signal)) & (np.abs(share - 0.5) <= 1)
    return np.where(known, signal.values[before] + share.clip(0, 1) * rise, np.nan)


def means_between(signal: Signal, edges: np.ndarray, centre: float) -> np.ndarray:
    """Of the signal less `centre`, between neighbours along the last axis of `edges`. A gap counts as zero."""
    if len(signal.times) < 2:
        return np.zeros(edges[..., 1:].shape)
    seconds, middles = np.diff(signal.times), (signal.values[1:] + signal.values[:-1]) / 2 - centre
    areas = np.nan_to_num(middles) * seconds * (seconds < GAP * interval(signal))
    return np.diff(np.interp(edges, signal.times, np.r_[0, np.cumsum(areas)])) / np.diff(edges)


def step_middles(moments: np.ndarray, step: float) -> tuple[np.ndarray, np.ndarray]:
    """The middles, in seconds, of the steps of a regular grid that hold these sorted ticks; and the step of each."""
    numbers = np.floor((moments + 1) / TICKS_PER_SECOND / step)
    is_new = np.diff(numbers, prepend=-np.inf) > 0
    return (numbers[is_new] + 0.5) * step, np.cumsum(is_new) - 1
