"""From a log rate to a unit's spikes or trace, with the ways in which real units depart from a Poisson process."""

import numpy as np
import pandas as pd

from respona.errors import UserError
from respona.spikes.loops.drawing import interacting
from respona.spikes.simulation_settings import HIGHEST_RATE, SimulationSettings

STEP, SAMPLE = 0.001, 0.01  # seconds: of the log rate, and of traces
DRIFT_SECONDS, WANDER_SECONDS = 100.0, 1.0
MAX_SECONDS, MAX_UNIT_SECONDS = 50_000, 20_000_000


def check_length(seconds: float, units: int) -> None:
    if seconds > min(MAX_SECONDS, MAX_UNIT_SECONDS / units):
        raise UserError(
            f"It would last {seconds:,.0f} s, and the limits are {MAX_SECONDS:,} s and {MAX_UNIT_SECONDS:,} "
            "seconds times units. Shorten it, and give times in seconds."
        )


def slow_noise(times: np.ndarray, seconds: float, rng: np.random.Generator) -> np.ndarray:
    """Of unit variance, and correlated over so many seconds."""
    from scipy import signal

    knots, kept = np.arange(times.min(), times.max() + seconds / 10, seconds / 10), np.exp(-0.1)
    values = signal.lfilter([np.sqrt(1 - kept**2)], [1, -kept], rng.normal(size=len(knots)), zi=[kept * rng.normal()])[
        0
    ]
    return np.interp(times, knots, values)


def responsiveness(times: np.ndarray, settings: SimulationSettings, rng: np.random.Generator) -> np.ndarray | float:
    """The factor on a unit's responses at these times."""
    return (
        np.exp(settings.drift * slow_noise(times, 2 * DRIFT_SECONDS, rng) - settings.drift**2 / 2)
        if settings.drift
        else 1.0
    )


def activity(log_rate: np.ndarray, settings: SimulationSettings, rng: np.random.Generator) -> np.ndarray:
    """Spike times from the first step, or the samples of a trace."""
    for size, seconds in ((settings.drift, DRIFT_SECONDS), (settings.wander, WANDER_SECONDS)):
        if size:
            log_rate = log_rate + size * slow_noise(np.arange(len(log_rate)) * STEP, seconds, rng)
    if settings.noise == "gaussian":
        return rng.normal(log_rate[:: round(SAMPLE / STEP)])
    counts = rng.poisson(np.exp(log_rate.clip(max=np.log(HIGHEST_RATE))) * STEP)
    steps = (steps := np.flatnonzero(counts)).repeat(counts[steps])
    times = (steps + rng.random(len(steps))) * STEP
    return (
        interacting(np.sort(times), settings.refractory, settings.bursting, rng)
        if settings.refractory or settings.bursting
        else times
    )


def as_table(units: list[np.ndarray], origin: float, settings: SimulationSettings) -> pd.DataFrame:
    if settings.noise == "gaussian":
        times = (origin + np.arange(len(units[0])) * SAMPLE).round(3)
        return pd.DataFrame({"time": times} | {str(unit): trace.round(4) for unit, trace in enumerate(units)})
    tables = (pd.DataFrame({"unit": unit, "time": (origin + times).round(5)}) for unit, times in enumerate(units))
    return pd.concat(tables).sort_values("time", ignore_index=True)
