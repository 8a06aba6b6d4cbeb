"""Sampled signals, checked: the cells' traces, and the breathing."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from respona.errors import UserError, listed
from respona.io.tables import column_key
from respona.spikes.data.adapters import plain_times
from respona.spikes.data.breathing import BREATH_RATES, inhalation_onsets
from respona.spikes.data.checks import to_seconds
from respona.spikes.settings import SpikeSettings

_COUNTERS = ("frame", "frames", "sample", "index")  # one that counts up by one is simply left out


def parse_traces(
    table: Any, rate: float | None, option: str = "--sample-rate"
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """The samples' times, and each trace. The first sample is at zero unless there is a time column."""
    try:
        if isinstance(table, Mapping):
            table = {name: pd.Series(np.asarray(values)) for name, values in table.items()}
        table = pd.DataFrame(table)
        columns = {str(name): values.to_numpy(float) for name, values in table.items()}
    except (TypeError, ValueError) as error:
        raise UserError(f"Traces must be a table of numbers, with a column for each ({error}).") from None
    if len(columns) < table.shape[1]:
        raise UserError("Two traces have the same name. Rename one.")
    keys = {column_key(name): name for name in columns}
    if {"unit", "time"} <= keys.keys():
        raise UserError("The columns unit and time are those of spikes. For these, leave out --noise gaussian.")
    if len(table) < max(3, table.shape[1] / 10):
        raise UserError(f"There are {len(table):,} rows and {table.shape[1]:,} columns. Give a row for each sample.")
    times = _sample_times(columns.pop(keys["time"]) if "time" in keys else None, len(table), rate, option)
    traces = {
        name: values
        for name, values in columns.items()
        if not (np.diff(values) == 1).all() and not (np.isnan(values).all() and name.startswith("column "))
    }
    if counters := [name for name in traces if column_key(name) in _COUNTERS or "time" in column_key(name)]:
        raise UserError(
            f"The column {listed(counters)} seems to be no trace. Remove it, or give seconds in a column named time."
        )
    if not traces:
        raise UserError("There is no trace. Give a column of numbers for each.")
    if endless := [name for name, values in traces.items() if (np.abs(values) > 1e30).any()]:
        raise UserError(f"The trace {listed(endless)} holds an infinite value. Correct it, or leave it blank.")
    return times, traces


def _sample_times(given: np.ndarray | None, samples: int, rate: float | None, option: str) -> np.ndarray:
    if given is None:
        if rate is None:
            raise UserError(f"The samples' times are unknown. Give {option} in Hz, or a time column in seconds.")
        return to_seconds(np.arange(samples) / rate, "Sample times")
    times = to_seconds(given, "Sample times")
    if len(back := np.flatnonzero(np.diff(times) <= 0)):
        raise UserError(f"The time does not advance after {times[back[0]]:g} s. Sort the rows, and remove repeats.")
    if rate is not None and abs(np.median(np.diff(times)) * rate - 1) > 0.1:
        raise UserError(
            f"The time column has {1 / np.median(np.diff(times)):.4g} rows a second, and {option} is {rate:g}. "
            "Give times in seconds, and leave out one of the two."
        )
    return times


def parse_cycles(phase: Any, settings: SpikeSettings, as_fitted: bool = False) -> np.ndarray:
    """The start of each breath, from those times or from a trace. `as_fitted` settings were not given for it."""
    phase = plain_times(phase)
    columns = {"time": phase}
    if isinstance(phase, pd.DataFrame | Mapping):
        columns = {column_key(name): values for name, values in phase.items()}
    elif settings.phase_rate is not None:
        columns = {"breathing": phase}
    if "time" in columns and settings.phase_rate is None:
        cycles = np.unique(to_seconds(columns["time"], "Breath times"))
        if len(columns) == 1 or not is_sampled(cycles):
            if settings.changed("inhalation") and not as_fitted:
                raise UserError(
                    "--inhalation describes a breathing trace, and --phase holds onset times. Leave it out."
                )
            return _checked(cycles)
    times, traces = parse_traces(columns, settings.phase_rate, "--phase-rate")
    if len(traces) > 1:
        raise UserError(f"The breathing might be any of the columns {listed(traces)}. Keep one.")
    (trace,), step = traces.values(), np.median(np.diff(times))
    known = np.isfinite(trace)
    if known.sum() < 3 or np.ptp(times) > 100 * step * len(times):
        raise UserError("The breathing trace is blank for nearly all of its time. Check the column and its times.")
    even = np.arange(times[0], times[-1] + step / 2, step)
    onsets = inhalation_onsets(even, np.interp(even, times[known], trace[known]), settings.inhalation)
    # A line drawn across a gap holds no breath.
    following = np.searchsorted(times[known], onsets).clip(1, known.sum() - 1)
    return _checked(onsets[np.diff(times[known])[following - 1] < 10 * step])


def is_sampled(times: np.ndarray) -> bool:
    """Whether these times come faster than any animal breathes."""
    return len(times) > 2 and np.median(np.diff(times)) < 1 / BREATH_RATES[1]


def _checked(cycles: np.ndarray) -> np.ndarray:
    if len(cycles) < 3:
        raise UserError(f"There are {len(cycles)} breaths, and a phase needs at least three. Check the table.")
    return cycles
