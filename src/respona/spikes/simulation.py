"""A simulated recording with overlapping events and known truth."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

STEP = 0.001  # seconds
LAGS = np.arange(0, 1, STEP)
TRIAL, PAUSE, EVENT_RATE = 8.0, 2.0, 2.5


@dataclass(frozen=True)
class SimulatedRecording:
    spikes: pd.DataFrame
    events: pd.DataFrame
    trials: pd.DataFrame
    lags: np.ndarray
    kernels: np.ndarray  # (units, lags) change in log rate after an event of amplitude one
    amplitudes: np.ndarray  # (units, events)


def simulate(units: int = 12, trials: int = 100, seed: int = 0) -> SimulatedRecording:
    """Events at random, 2.5 a second. Units are in turn brisk, sustained, suppressed, rebounding and unresponsive."""
    rng = np.random.default_rng(seed)
    starts = np.arange(trials) * (TRIAL + PAUSE)
    in_trials = [start + rng.uniform(1, TRIAL - 1, rng.poisson(EVENT_RATE * (TRIAL - 2))) for start in starts]
    onsets = np.unique(np.rint(np.concatenate(in_trials) / STEP).astype(int))
    kernels = np.array([_kernel(unit, rng) for unit in range(units)])
    amplitudes = (rng.random((units, len(onsets))) > 0.25) * rng.gamma(8, 1 / 8, (units, len(onsets)))

    tables = []
    for unit in range(units):
        log_rate = rng.normal(np.log(rng.uniform(4, 15)), 0.15, trials).repeat(round((TRIAL + PAUSE) / STEP))
        np.add.at(log_rate, onsets[:, None] + np.arange(len(LAGS)), np.outer(amplitudes[unit], kernels[unit]))
        steps = np.arange(len(log_rate)).repeat(rng.poisson(np.exp(log_rate).clip(max=500) * STEP))
        tables.append(pd.DataFrame({"unit": unit, "time": ((steps + rng.random(len(steps))) * STEP).round(5)}))
    return SimulatedRecording(
        spikes=pd.concat(tables).sort_values("time", ignore_index=True),
        events=pd.DataFrame({"time": (onsets * STEP).round(3)}),
        trials=pd.DataFrame({"start": starts, "stop": starts + TRIAL}),
        lags=LAGS,
        kernels=kernels,
        amplitudes=amplitudes,
    )


def _kernel(unit: int, rng: np.random.Generator) -> np.ndarray:
    peak, size = rng.uniform(0.1, 0.18), rng.uniform(0.7, 1.1)

    def hump(at: float, width: float) -> np.ndarray:
        return np.exp(-(np.log((LAGS + STEP) / at) ** 2) / (2 * width**2))

    shapes = [
        hump(peak, 0.4),
        0.5 * hump(2 * peak, 0.55),
        -hump(1.3 * peak, 0.5),
        0.6 * hump(3 * peak, 0.25) - hump(peak, 0.4),
        np.zeros_like(LAGS),
    ]
    return size * shapes[unit % len(shapes)]
