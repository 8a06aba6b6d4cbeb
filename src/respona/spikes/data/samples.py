"""The breathing, from the times of breaths or from a sampled trace."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from respona.errors import UserError, listed
from respona.io.cells import column_key
from respona.spikes.data.adapters import plain_phase
from respona.spikes.data.breathing import BREATH_RATES, inhalation_onsets
from respona.spikes.data.checks import to_seconds
from respona.spikes.data.request import Request
from respona.spikes.data.trace_tables import as_table, traces_from_table
from respona.spikes.settings import SpikeSettings


def parse_cycles(phase: Any, settings: SpikeSettings, as_fitted: bool = False) -> np.ndarray:
    """The start of each breath, from those times or from a trace. `as_fitted` settings were not given for it."""
    phase = plain_phase(phase)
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
    try:
        sampled = traces_from_table(
            as_table(columns), Request.of(SpikeSettings.parse({"sample_rate": settings.phase_rate}))
        )
    except UserError as error:
        raise UserError(str(error).replace("--sample-rate", "--phase-rate")) from None
    times, traces = sampled.samples, sampled.traces
    assert times is not None and traces is not None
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
