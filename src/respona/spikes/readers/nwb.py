"""NWB files, which keep all times as seconds on one clock."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from respona.errors import UserError, listed
from respona.io import regions
from respona.io.cells import column_key
from respona.io.formats import format_of
from respona.io.nwb import matching, objects_in, opened_nwb, plain_columns, ragged_column, times_of, values_of
from respona.io.tables import label_text
from respona.spikes.data import lines, matrices
from respona.spikes.data.event_tables import event_table, joined_events
from respona.spikes.data.observed import intersection
from respona.spikes.data.request import Request
from respona.spikes.data.signals import Signal, parse_signals
from respona.spikes.data.sorting import Sorting, labels_in
from respona.spikes.data.trials import trial_table
from respona.spikes.readers import companions, description
from respona.spikes.readers.reader import Reader
from respona.status import Inspection

_IN_SECONDS = ("start_time", "stop_time", "timestamp")  # as the standard fixes; a lab's own columns may not be
_OF_PROBES = ("probe", "probe_id", "probe_name", "group_name", "electrode_group_name")
MOST_COLUMNS = 16  # of a series that counts as signals


def _unit_table(file: Any) -> pd.DataFrame:
    """Indexed by name, with the columns of each unit's electrode where the file links them."""
    if (units := file.units) is None or "spike_times" not in units.colnames:
        remedy = "For its traces, give --noise gaussian" if regions.series_in(file) else "Give a file of sorted spikes"
        raise UserError(f"There is no units table with spike times. {remedy}.")
    table = plain_columns(units).set_axis([str(unit) for unit in units.id[:]])
    if table.index.has_duplicates:
        raise UserError("Two units have one id. Number them apart.")
    if "electrode_group" in units.colnames:
        table["electrode_group_name"] = [group.name for group in units["electrode_group"][:]]
    if file.electrodes is None:
        return table
    if "peak_channel_id" in table:  # the Allen Institute's link
        rows = pd.Index(file.electrodes.id[:]).get_indexer(table["peak_channel_id"])
    elif "electrodes" in units.colnames and hasattr(units["electrodes"], "target"):
        rows = np.array(
            [electrodes[0] if len(electrodes) else -1 for electrodes in ragged_column(units["electrodes"])], int
        )
    else:
        return table
    electrodes = plain_columns(file.electrodes).reindex(rows).set_axis(table.index)
    return table.join(electrodes.drop(columns=list(table), errors="ignore"))


def _units_in(file: Any) -> Sorting:
    table, units = _unit_table(file), file.units
    spikes = dict(zip(table.index, ragged_column(units["spike_times"]), strict=True))
    observed = {}
    if "obs_intervals" in units.colnames:
        observed = dict(zip(table.index, ragged_column(units["obs_intervals"]), strict=True))
    sorting = Sorting(spikes, labels=labels_in(table), observed=observed, has_unit_table=True)
    if file.invalid_times is None or not len(file.invalid_times):
        return sorting
    invalid, whole = plain_columns(file.invalid_times), np.array([sorting.span]) + np.array([0, 1e-6])
    concerned = _concerned_units(file, table)
    valid = {unit: _between(invalid[concerned[row]]) for row, unit in enumerate(table.index)}
    return replace(sorting, observed={unit: intersection(observed.get(unit, whole), valid[unit]) for unit in spikes})


def _concerned_units(file: Any, table: pd.DataFrame) -> np.ndarray:
    """(units, invalid times). One whose tags name a probe holds for that probe's units alone."""
    concerned = np.ones((len(table), len(file.invalid_times)), bool)
    probes = table[[key for key in _OF_PROBES if key in table]].map(label_text, na_action="ignore")
    if "tags" in file.invalid_times.colnames and probes.shape[1]:
        known = {*probes.to_numpy().ravel(), *file.electrode_groups}
        for column, tags in enumerate(ragged_column(file.invalid_times["tags"])):
            if "all_probes" not in tags and (known & set(tags) or "EcephysProbe" in tags):
                concerned[:, column] = probes.isin(list(tags)).any(axis=1) | probes.isna().all(axis=1)
    return concerned


def _between(invalid: pd.DataFrame) -> np.ndarray:
    ordered = invalid.sort_values("start_time")
    return np.c_[np.r_[-np.inf, ordered["stop_time"].cummax()], np.r_[ordered["start_time"], np.inf]]


def _read_spikes(path: Path, request: Request) -> Sorting:
    if request.settings.sample_rate is not None:
        raise UserError("NWB holds seconds. Leave out --sample-rate.")
    with opened_nwb(path) as file:
        return _units_in(file)


def _read_units(path: Path, request: Request) -> pd.DataFrame:
    with opened_nwb(path) as file:
        table = _unit_table(file)
    return table.assign(unit=table.index)


def _series_in(file: Any) -> dict[str, Any]:
    """Of a few numbers at each time, such as behaviour or photometry."""
    from pynwb import TimeSeries

    return {
        name: series
        for name, series in objects_in(file, TimeSeries).items()
        if series.neurodata_type not in ("ElectricalSeries", "SpikeEventSeries", "RoiResponseSeries")
        and getattr(series.data, "ndim", 0) in (1, 2)
        and len(series.data) > 1
        and np.prod(series.data.shape[1:]) <= MOST_COLUMNS
        and series.data.dtype.kind in "iufb"
    }


def _column_names(name: str, series: Any) -> list[str]:
    count = int(np.prod(series.data.shape[1:]))
    spatial = series.neurodata_type == "SpatialSeries" and count <= 3
    return [name] if count == 1 else [f"{name}_{'xyz'[place] if spatial else place}" for place in range(count)]


def _read_traces(path: Path, request: Request) -> Sorting:
    if request.settings.sample_rate is not None:
        raise UserError("NWB holds the samples' times. Leave out --sample-rate.")
    name = request.take("traces")
    with opened_nwb(path) as file:
        imaged, others = regions.series_in(file), _series_in(file)
        if imaged and (name is None or matching(name, imaged)):
            return companions.imaged_cells(
                regions.nwb_activity(regions.choose_series(imaged, name, "--traces")), request
            )
        if name is None or len(found := matching(name, others)) != 1:
            raise UserError(f"Give --traces, from {listed([*imaged, *others], 30)}.")
        values = values_of(series := others[found[0]])
        times, names = times_of(series, len(values)), _column_names(series.name, series)
        return matrices.from_matrix(
            values.reshape(len(values), -1), ["time", "unit"], request, times=times, units=names
        )


def _read_signals(
    path: Path, request: Request, sorting: Sorting | None, wanted: Sequence[str] | None
) -> dict[str, Signal]:
    """A spatial series `position` gives position_x and position_y; another's columns count from 0."""
    pairs: dict[str, Any] = {}
    with opened_nwb(path) as file:
        for name, series in _series_in(file).items():
            names = _column_names(column_key(name), series)
            if wanted is None or set(names) & set(wanted):
                values = values_of(series).reshape(len(series.data), -1)
                times = times_of(series, len(values))
                if wanted is not None or (len(times) == len(values) and np.isfinite(times).all()):
                    pairs |= {column_name: (times, column) for column_name, column in zip(names, values.T, strict=True)}
            request.signal_names += names
    return parse_signals(pairs, wanted and [name for name in wanted if name in pairs])


def _event_tables(file: Any) -> dict[str, pd.DataFrame]:
    """Tables of intervals or of events, also those inside processing modules."""
    from pynwb.core import DynamicTable

    return {
        name: plain_columns(table)
        for name, table in objects_in(file, DynamicTable).items()
        if table.name != "invalid_times" and {"start_time", "timestamp"} & set(table.colnames)
    }


def _own_times(table: pd.DataFrame) -> str:
    return "start_time" if "start_time" in table else "timestamp"


def _events_named(file: Any, name: str | None, request: Request, sorting: Sorting | None) -> pd.DataFrame:
    """`name` is table/column, or either where that is enough, or a series."""
    tables, wanted = _event_tables(file), column_key(name or "")
    found = [
        (table, column)
        for table, columns in tables.items()
        for column in columns
        if wanted in (column, f"{table.lower()}/{column}", f"{table.lower()}.{column}")
        or (wanted in ("", table.lower()) and column == _own_times(columns))
    ]
    if len(found) == 1:
        ((table, column),) = found
        in_seconds = column in _IN_SECONDS or request.reading.event_unit is None
        return event_table(tables[table], request, sorting, [column], in_seconds)
    known = _series_in(file)
    if not found and name is not None and len(series := matching(name, known)) == 1:
        values = values_of(known[series[0]]).reshape(len(known[series[0]].data), -1)[:, 0]
        table = pd.DataFrame({"time": times_of(known[series[0]], len(values)), "value": values})
        key = "value" if lines.is_line(values) and values.any() else "time"
        return event_table(table, request, sorting, [key], in_seconds=True)
    times = [f"{table}/{column}" for table, columns in tables.items() for column in columns if "time" in column]
    if not (choices := [f"{table}/{column}" for table, column in found] or [*times, *known]):
        raise UserError("There is no table of intervals or events. Give a table of your own.")
    raise UserError(f"Say which times are meant, with --event-times: {listed(choices, 30)}.")


def _read_events(path: Path, request: Request, sorting: Sorting | None) -> pd.DataFrame:
    names = (request.take("event_times") or "").split(",")
    with opened_nwb(path) as file:
        parts = {name.strip(): _events_named(file, name.strip() or None, request, sorting) for name in names}
    return joined_events(
        {
            name.rpartition("/")[2] if len({part.rpartition("/")[2] for part in parts}) == len(parts) else name: part
            for name, part in parts.items()
        }
    )


def _read_trials(path: Path, request: Request) -> pd.DataFrame:
    with opened_nwb(path) as file:
        if file.trials is None:
            raise UserError("There is no trials table. Give a table of your own for --trials.")
        return trial_table(plain_columns(file.trials), request, in_seconds=True)


def _describe(path: Path, request: Request) -> Inspection:
    if request.settings.sample_rate is not None:
        raise UserError("NWB counts nothing in samples. Leave out --sample-rate.")
    with opened_nwb(path) as file:
        sorted_spikes, tables, imaged = file.units is not None, _event_tables(file), regions.series_in(file)
        facts, problems = description.sorting_facts(_units_in(file), request) if sorted_spikes else ({}, [])
        facts |= {f"table {name}": f"{len(table):,} rows of {', '.join(table)}" for name, table in tables.items()}
        facts.setdefault("table trials", "none")
        if signals := [
            column_name
            for name, series in _series_in(file).items()
            for column_name in _column_names(column_key(name), series)
        ]:
            facts["signals"] = listed(signals, 30)
    offered = [name for name in tables if name != "epochs"]
    name = "trials" if "trials" in tables else offered[0] if len(offered) == 1 else None
    events = (
        ["--event-times", f"{name}/{_own_times(tables[name])}" if name else "TABLE/COLUMN"]
        if offered
        else ["--events", "EVENTS"]
    )
    commands = [description.fit_command(path, *events)] * sorted_spikes
    if imaged:
        series = [] if len(imaged) == 1 else ["NAME"]
        commands.append(
            description.fit_command(path, "--noise", "gaussian", *["--traces"] * len(series), *series, *events)
        )
    return Inspection("An NWB file", facts, problems, commands[0] if commands else [], commands[1:])


READER = Reader(
    "an NWB file",
    lambda path: format_of(path) == "nwb",
    _describe,
    spikes=_read_spikes,
    traces=_read_traces,
    events=_read_events,
    trials=_read_trials,
    signals=_read_signals,
    units=_read_units,
)
