"""The arrays, tables and objects that Python users give, in the forms in which readers return files."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from respona.errors import UserError, listed
from respona.io.cells import column_key
from respona.spikes.data import adapters, matrices, spike_tables
from respona.spikes.data.checks import columns_of, to_seconds
from respona.spikes.data.columns import TRIAL, matching
from respona.spikes.data.event_tables import event_table
from respona.spikes.data.request import Request
from respona.spikes.data.sorting import Sorting
from respona.spikes.data.trace_tables import as_table, traces_from_table
from respona.spikes.data.trials import trial_table


def given_sorting(value: Any, request: Request) -> Sorting:
    of_traces = request.settings.noise == "gaussian"
    value, observed = adapters.plain_traces(value) if of_traces else adapters.plain_spikes(value)
    if (axes := matrices.stated_axes(request)) and "time" in axes:
        return matrices.from_matrix(np.asarray(value), axes, request)
    if axes:
        return matrices.from_cells(_cells(value, len(axes)), axes, request)
    sorting = traces_from_table(as_table(value), request) if of_traces else _spikes(value, request)
    return replace(sorting, observed=observed or sorting.observed)


def _cells(value: Any, depth: int) -> np.ndarray:
    rows = [list(row) for row in value] if depth > 1 else [list(value)]
    if len({len(row) for row in rows}) > 1:
        raise UserError("Every unit needs a list of times for each trial, even an empty one.")
    cells = np.empty((len(rows), len(rows[0])), object)
    for row, column in np.ndindex(cells.shape):
        cells[row, column] = to_seconds(rows[row][column], "Spike times", np.inf)
    return cells if depth > 1 else cells[0]


def _spikes(spikes: Any, request: Request) -> Sorting:
    if isinstance(spikes, pd.Series) and spikes.dtype == object:
        spikes = dict(spikes.items())
    elif isinstance(spikes, pd.Series) and column_key(spikes.index.name) == "unit":
        spikes = {"unit": spikes.index, "time": spikes.to_numpy()}
    elif isinstance(spikes, np.ndarray) and spikes.shape[1:] == (2,):
        raise UserError('Spikes in two columns are ambiguous. Name them: {"unit": array[:, 0], "time": array[:, 1]}.')
    if isinstance(spikes, pd.DataFrame) or (isinstance(spikes, Mapping) and "time" in map(column_key, spikes)):
        table = _table(spikes, "spikes")
        time, units = spike_tables.time_key(list(table), request), spike_tables.unit_keys(list(table), request)
        if time is None:
            raise UserError(
                f"The spikes have no column 'time', only {listed(table)}. Name one so, or give spike_times."
            )
        if not units and request.reading.trial_column is None and not matching(TRIAL, table):
            raise UserError(
                f"The spikes have no column 'unit', only {listed(table)}. Name one so, or give unit_column."
            )
        return spike_tables.sorting_from_table(table, time, units, request)
    if not isinstance(spikes, Mapping):
        if isinstance(spikes, str) or not isinstance(spikes, Iterable):
            raise UserError("Spikes must be a table, or each unit's times. To read files, use respona.spikes.fit.")
        if isinstance(spikes, np.ndarray) and matrices.are_counts(spikes):
            matrices.refuse_counts("The array", spikes.shape)
        spikes = list(spikes)
        spikes = dict(enumerate(spikes if spikes and not np.isscalar(spikes[0]) else [spikes]))
    by_unit = {
        str(unit): spike_tables.spike_seconds(to_seconds(times, f"Spike times of unit {unit}", np.inf), "", request)
        for unit, times in spikes.items()
    }
    if len(by_unit) < len(spikes):
        raise UserError("Two units have the same name when written as text. Rename one.")
    return Sorting(by_unit, sample_rate=request.settings.sample_rate)


def _table(value: Any, what: str) -> pd.DataFrame:
    """By key."""
    if isinstance(value, pd.DataFrame):
        table = value.rename(columns=column_key)
        return table.loc[:, ~table.columns.duplicated(keep="last")].reset_index(drop=True)
    held = columns_of(value, [], what)
    return pd.DataFrame({key: np.ravel(adapters.plain_times(column)) for key, column in held.items()})


def given_events(value: Any, request: Request, sorting: Sorting | None = None) -> pd.DataFrame:
    """See `event_table`. An array holds times, pairs of onset and offset, or the samples of a line."""
    value = adapters.plain_events(value)
    if isinstance(value, pd.DataFrame | Mapping):
        table = _table(value, "events")
    elif np.ndim(value) == 2 and np.shape(value)[1] == 2 and np.asarray(value).dtype.kind in "iuf":
        table = pairs_of_times(np.asarray(value), "Event times")
    else:
        boolean = np.asarray(value).dtype == bool
        table = pd.DataFrame(
            {"time": to_seconds(np.asarray(value, float) if boolean else value, "Event times", np.inf)}
        )
    if not len(table):
        raise UserError("There are no events. Give at least one.")
    if "time" in table and request.reading.event_times is None and table["time"].dtype.kind in "fmb":
        to_seconds(table["time"], "Event times", np.inf)
    return event_table(table, request, sorting)


def pairs_of_times(pairs: np.ndarray, name: str) -> pd.DataFrame:
    """(events, 2) as `onset` and `offset`. A second column of codes would hardly always be a little larger."""
    whole = pairs[np.isfinite(pairs).all(axis=1)].astype(float) if pairs.dtype.kind in "iuf" else np.empty((0, 2))
    lengths = np.diff(whole)[:, 0]
    if not len(whole) or (lengths < 0).any() or np.median(lengths) > max(np.ptp(whole[:, 0]) / 2, 60):
        raise UserError(f"{name} have shape {pairs.shape}, and are no onsets and offsets. Give one time after another.")
    return pd.DataFrame(pairs, columns=["onset", "offset"])


def given_trials(value: Any, request: Request) -> pd.DataFrame:
    value = adapters.plain_trials(value)
    if not isinstance(value, pd.DataFrame | Mapping):
        pairs = np.asarray(value, dtype=object)
        if pairs.ndim != 2 or pairs.shape[1] != 2:
            raise UserError(f"Trials have shape {pairs.shape}. Give a start and a stop for each: (trials, 2).")
        value = {
            end: to_seconds(pairs[:, place], f"Trial {end}s", np.inf) for place, end in enumerate(("start", "stop"))
        }
    return trial_table(_table(value, "trials"), request)
