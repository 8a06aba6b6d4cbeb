"""From a table of events as a lab keeps it to one with a row for each event, its `time` and its `duration`."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from respona.errors import UserError, listed
from respona.io.cells import NUMBER, column_key, is_clock, is_time_name, to_numbers
from respona.io.tables import numbers_or_labels
from respona.spikes.data import columns, lines
from respona.spikes.data.event_logs import with_durations, with_type
from respona.spikes.data.request import Request, proposal
from respona.spikes.data.sorting import Sorting


def stated_time(request: Request) -> float | None:
    """The number that --event-times gives in place of a name."""
    given = request.reading.event_times or ""
    return float(given) if NUMBER.fullmatch(given) and "," not in given else None


def time_keys(table: pd.DataFrame, request: Request) -> list[str]:
    """The columns that hold the events' times, or their lines."""
    if given := request.take_columns("event_times", list(table)):
        return given
    for found in (
        [key for key in table if key == "time"],
        [key for key in table if is_time_name(key) and not is_clock(table[key])],
        [key for key in table if is_time_name(key)],
        [
            key
            for key in table
            if re.fullmatch(r"(start|onset|event[ _]?time)s?([ _]?times?)?([ _(\[]+[mµu]s\W?)?", key)
        ],
        list(table) if table.shape[1] == 1 else [],
    ):
        if len(found) == 1:
            return found
    raise UserError(f"There is no column 'time'; the header seems to hold {listed(table, 30)}. Give --event-times.")


def event_table(
    table: pd.DataFrame,
    request: Request,
    sorting: Sorting | None = None,
    keys: Sequence[str] = (),
    in_seconds: bool = False,
) -> pd.DataFrame:
    """Its columns are keys, and its index is each event's row in `table`. `keys` are those of the times, if known."""
    table = table.reset_index(drop=True)
    if stated_time(request) is not None and request.take("event_times") not in table and not keys:
        table, keys, in_seconds = table.assign(time=stated_time(request)), ["time"], True
        if sorting is None or sorting.clock is None:
            raise UserError("A number for --event-times is a time within each trial, and these are on one clock.")
    keys = keys or time_keys(table, request)

    def seconds(key: str, scaled_as: str | None = None) -> np.ndarray:
        scale = 1 if in_seconds or is_clock(table[key]) else request.per_second("event_unit", scaled_as or key)
        return _numbers(table, key) / scale

    if found := _lines_in(table, keys, request, sorting):
        stamps = [key for key in table if key not in found and (is_time_name(key) or key in keys)]
        stamps = request.take_keys("sample_times", stamps) if request.reading.sample_times else stamps[:1]
        times = seconds(stamps[0]) if stamps and stamps[0] in table else _line_times(len(table), request, sorting)
        parts = {key: _pulses(_numbers(table, key), times, request) for key in found}
    else:
        parts = {key: table.assign(time=seconds(key)) for key in keys}
        for key, part in parts.items():
            if stop := columns.stop_of(key, table):
                table[stop] = table[stop].mask(table[stop].astype(str).str.lower() == "inf")  # it never ended
                lengths = seconds(stop) - part["time"]
                part["duration"] = lengths.where(lengths >= 0)
            elif "duration" in table and numbers_or_labels(table["duration"], "duration").dtype.kind == "f":
                part["duration"] = seconds("duration", key)
            lasts = column_key(request.settings.duration or "duration")
            if lasts != "duration" and lasts in table and numbers_or_labels(table[lasts], lasts).dtype.kind == "f":
                part[lasts] = seconds(lasts, key)
    if len(parts) > 1:
        return joined_events(parts)
    (events,) = parts.values()
    if not (timed := events["time"].notna().to_numpy()).all() and request.reading.event_times is None:
        to_numbers(table[keys[0]], table.attrs.get("separator", ","))  # only a column that was named may have blanks
    # After the last time, blanks are padding.
    request.drop("events", {"no time": np.flatnonzero(~timed[: np.flatnonzero(timed).max(initial=0)])})
    return with_durations(with_type(events[timed], request), request)


def joined_events(parts: dict[str, pd.DataFrame]) -> pd.DataFrame:
    """Of several, each is a `type`, and the rows are numbered anew in the order of time."""
    if len(parts) == 1:
        return next(iter(parts.values()))
    events = pd.concat([part.assign(type=name) for name, part in parts.items()]).dropna(subset="time")
    return events.sort_values("time", kind="stable", ignore_index=True)


def _numbers(table: pd.DataFrame, key: str) -> np.ndarray:
    column = table[key]
    if column.dtype.kind not in "iuf" and (held := set(map(str, column.dropna().unique()[:3]))) <= {"True", "False"}:
        return (column.astype(str) == "True").to_numpy(float) if held else np.full(len(column), np.nan)
    return to_numbers(column, table.attrs.get("separator", ","), blanks=True)


def _numbers_if_any(table: pd.DataFrame, key: str) -> np.ndarray | None:
    try:
        return _numbers(table, key)
    except UserError:
        return None


def _lines_in(table: pd.DataFrame, keys: Sequence[str], request: Request, sorting: Sorting | None) -> list[str]:
    """The columns to take edges from: those that were named, or the one beside a column of evenly sampled times."""
    within_trials = sorting is not None and sorting.clock is not None and len(table) < 10 * len(sorting.clock.table)
    times = _numbers(table, keys[0])
    if not within_trials and lines.is_line(times):
        return list(keys)
    steps = np.diff(times)
    sampled = (
        len(steps) >= 100
        and 0 < np.median(steps) <= 0.101
        and np.ptp(np.quantile(steps, [0.1, 0.9])) < np.median(steps) / 2
    )
    if not sampled or request.reading.event_times or any(map(request.models, table)):
        return []
    others = {key: _numbers_if_any(table, key) for key in table if key not in keys and table[key].nunique() > 1}
    found = [key for key, values in others.items() if values is not None and lines.is_line(values)]
    if len(found) == 1 == len(others):
        request.notes.append(f"The events are the {request.reading.edge} edges of the column {found[0]!r}.")
        return found
    if found and all(values is not None for values in others.values()):
        raise UserError(
            f"The rows are samples, {1 / np.median(steps):.4g} a second. Name the line whose edges are the events, "
            f"from {listed(found)}, as with {proposal('event_times', found[0])}. If each row is an event, give "
            f"{proposal('event_times', keys[0])}."
        )
    return []


def _line_times(samples: int, request: Request, sorting: Sorting | None) -> np.ndarray:
    if (rate := request.take("event_rate")) is not None:
        return np.arange(samples) / rate
    if (
        sorting is not None
        and sorting.samples is not None
        and len(sorting.samples) == samples
        and sorting.clock is None
    ):
        return sorting.samples
    if request.reading.event_unit == "samples":
        return np.arange(samples) / request.per_second("event_unit")
    raise UserError(
        f"The events are {samples:,} values at two levels: a sampled line, and no times. Give its samples per second "
        "as --event-rate."
    )


def _pulses(values: np.ndarray, times: np.ndarray, request: Request) -> pd.DataFrame:
    samples, rising = lines.edges_of(values)
    return lines.pulses(times[samples], rising, request.take("edge"))
