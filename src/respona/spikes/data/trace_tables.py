"""A table with a row for each sample: which column is the time, and which are traces."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from respona.errors import UserError, listed
from respona.io.cells import column_key, is_clock, is_time_name, to_numbers
from respona.spikes.data import columns, lines, photometry, trials
from respona.spikes.data.adapters import plain_arrays
from respona.spikes.data.checks import to_seconds
from respona.spikes.data.matrices import sample_times
from respona.spikes.data.request import Request, proposal, split_keys
from respona.spikes.data.selection import where_option
from respona.spikes.data.sorting import Sorting
from respona.spikes.data.trials import TrialClock

_DIGITAL = re.compile(r".*(ttl|di/?o|digital|trigger|input|output|stim|event|marker|sync).*")
_COUNTER = re.compile(r"(frame|sample|index)s?[ _]?(counter|number|no|id)?")


def as_table(value: Any) -> pd.DataFrame:
    """With names that are text. An index of times becomes a column."""
    try:
        value = plain_arrays(value)
        if isinstance(value, Mapping):
            value = {name: pd.Series(np.asarray(values)) for name, values in value.items()}
        table = pd.DataFrame(value).rename(columns=str).infer_objects()
    except (TypeError, ValueError) as error:
        raise UserError(f"Traces must be a table of numbers, with a column for each ({error}).") from None
    if table.columns.has_duplicates:
        raise UserError("Two traces have the same name. Rename one.")
    return table.reset_index(drop=not is_time_name(column_key(table.index.name)) or table.index.name in table)


def _rises(column: pd.Series) -> bool:
    """As a clock or a counter does, and no trace."""
    steps = np.diff(column.dropna().to_numpy(float)) if column.dtype.kind in "iuf" else np.empty(0)
    return len(steps) >= 2 and bool((steps == 1).all() or (len(steps) >= 20 and (steps > 0).mean() > 0.98))


def _is_steady(column: pd.Series) -> bool:
    return _rises(column) or _rises(-column.astype(float))


def time_name(table: pd.DataFrame, request: Request) -> str | None:
    """Of the column with the samples' times. A clock in numbers wins over one in words."""
    names = {column_key(name): name for name in table}
    if given := request.take("sample_times"):
        if column_key(given) not in names:
            raise UserError(f"There is no column or file {given!r}, only {listed(table)}. Choose other --sample-times.")
        return names[column_key(given)]
    numeric = {key: name for key, name in names.items() if table[name].dtype.kind in "iuf"}
    varied = not all(_is_steady(table[name]) for name in numeric.values())
    rising = {key: name for key, name in numeric.items() if _rises(table[name])}
    for found in (
        [name for key, name in names.items() if key == "time" and key in numeric],
        [name for key, name in numeric.items() if is_time_name(key)],
        [name for key, name in rising.items() if "time" in key or key in ("t", "ts", "s", "sec", "seconds")],
        [name for name in table if name not in numeric.values() and is_clock(table[name])],
        [name for name in rising.values() if (table[name].dropna() % 1).any() and varied],
    ):
        found = [name for name in found if not photometry.CONTROL_NAME.search(name.lower())] or found
        if len(found) > 1:
            raise UserError(
                f"Any of {listed(found)} may be the samples' times. Name the one on the events' clock, as with "
                f"{proposal('sample_times', found[0])}."
            )
        if found:
            return found[0]
    return None


def seconds_in(table: pd.DataFrame, name: str, request: Request, unit: str = "time_unit") -> np.ndarray:
    """NaN where a row has no time."""
    scale = 1 if is_clock(table[name]) else request.per_second(unit, name)
    return to_numbers(table[name], blanks=True) / scale


def traces_from_table(
    table: pd.DataFrame,
    request: Request,
    *,
    times: np.ndarray | None = None,
    labels: Mapping[str, str] | None = None,
    control: Sorting | None = None,
) -> Sorting:
    """`times` stand in for a column of them, and `control` for columns of isosbestic traces."""
    keys = {column_key(name): name for name in table}
    if {"unit", "time"} == keys.keys():
        raise UserError("The columns unit and time are those of spikes. For these, leave out --noise gaussian.")
    if len(table) < 3 or (
        times is None and len(table) < table.shape[1] / 10 and not request.reading.axes and "time" not in keys
    ):
        raise UserError(
            f"There are {len(table):,} rows and {table.shape[1]:,} columns. Give a row for each sample, or --axes "
            "unit,time."
        )
    time = None if times is not None else time_name(table, request)
    if time is not None:
        times = seconds_in(table, time, request)
    stated = times is not None
    table = table.drop(columns=time or []).assign(time=sample_times(len(table), times, request)).dropna(subset="time")
    steps = np.diff(to_seconds(table["time"], "Sample times"))
    table = table[request.selection.rows(table, "traces")]
    table, clock = _in_trials(_with_a_column_for_each_cell(table, request), request)
    leds = photometry.wavelengths(
        table.drop(columns="time").set_axis([column_key(name) for name in table if name != "time"], axis=1), request
    )
    times, traces = table["time"].to_numpy(), _trace_columns(table.drop(columns="time"), request)
    controls: dict[str, np.ndarray] = {}
    if leds is not None:
        times, traces, controls = photometry.split_leds(times, traces, leds)
    times, rows = _advancing(times, table)
    if stated:
        _check_rate(times, steps, request.settings.sample_rate)
    traces, controls = ({name: trace[rows] for name, trace in group.items()} for group in (traces, controls))
    if control is not None:
        controls = _resampled(control, times, list(traces))
    traces = _corrected(times, traces, controls, request, separate=control is not None)
    return Sorting(
        dict.fromkeys(traces, times),
        traces,
        clock,
        dict(labels or {}),
        sample_rate=request.settings.sample_rate,
        samples=times,
    )


def _with_a_column_for_each_cell(table: pd.DataFrame, request: Request) -> pd.DataFrame:
    """From a long table, which has a row for each cell at each time."""
    keyed = table.rename(columns=column_key)
    units = request.take_columns("unit_column", list(keyed)) if request.reading.unit_column else []
    if not units and table["time"].duplicated().any():
        units = columns.matching(columns.UNIT, keyed)[:1]
    if not units:
        return table
    index = [*trials.trial_keys(keyed, request), "time"]
    values = _trace_columns(keyed.drop(columns=[*index, *units]), request)
    if len(values) > 1:
        example = proposal("traces", next(iter(values)))
        raise UserError(f"The cells' values may be any of {listed(values)}. Say which, as with {example}.")
    cells = columns.joined_labels(keyed, units, "unit")
    long = keyed[index].assign(cell=cells, value=next(iter(values.values())))
    if long.duplicated([*index, "cell"]).any() or long["time"].nunique() * len(cells.categories) > 5 * len(long):
        raise UserError(
            "The cells do not have one value each at the same times. If these are spikes, leave out --noise gaussian."
        )
    request.reading = request.reading.model_copy(update={"traces": None})  # it named the values, and no cell
    wide = long.pivot(index=index, columns="cell", values="value")
    return wide.set_axis(list(map(str, wide)), axis=1).reset_index()


def _in_trials(table: pd.DataFrame, request: Request) -> tuple[pd.DataFrame, TrialClock | None]:
    """Less the columns of the trials, and with times on one clock."""
    keyed = table.set_axis([column_key(name) for name in table], axis=1)
    if not (keys := trials.trial_keys(keyed, request)):
        return table, None
    labels, times = columns.joined_labels(keyed, keys, "trial"), table["time"].to_numpy()
    # A column that keeps one value through each trial is its condition, and no trace.
    fixed = [key for key in keyed if key != "time" and columns.is_constant_within(keyed[key], labels.codes)]
    table = table.loc[:, ~keyed.columns.isin(fixed)]
    if not columns.share_time(times, labels.codes) or not np.ptp(times):
        return table, None
    spans = pd.Series(times).groupby(labels.codes).agg(["min", "max"]).to_numpy(copy=True)
    spans[:, 1] += np.median(np.diff(np.unique(times)))  # the last sample lasts as long as the others
    clock = TrialClock.of(columns.first_of_each(keyed[fixed], labels), keys, spans, request)
    return table.assign(time=times + clock.zeros[labels.codes]).sort_values("time", kind="stable"), clock


def _trace_columns(table: pd.DataFrame, request: Request) -> dict[str, np.ndarray]:
    names = {column_key(name): name for name in table}
    if wanted := request.take_columns("traces", names):
        control = [key for key in names if key == column_key(request.reading.control)]
        return {names[key]: to_numbers(table[names[key]], blanks=True) for key in dict.fromkeys(wanted + control)}
    reasons = {name: _why_no_trace(column, request) for name, column in table.items()}
    steady = {name: "a clock or a counter" for name in reasons if not reasons[name] and _is_steady(table[name])}
    reasons |= steady if len(steady) < list(reasons.values()).count("") else {}
    for reason in sorted(set(reasons.values()) - {"", "unnamed"}):
        _drop_columns([name for name in reasons if reasons[name] == reason], reason, request)
    if not (traces := {str(name): table[name].to_numpy(float) for name in reasons if not reasons[name]}):
        raise UserError("There is no trace. Give a column of numbers for each.")
    if endless := [name for name, values in traces.items() if (np.abs(values) > 1e30).any()]:
        raise UserError(f"The trace {listed(endless)} holds an infinite value. Correct it, or leave it blank.")
    return traces


def _drop_columns(names: list[str], reason: str, request: Request) -> None:
    request.drop("columns", {f"{listed(names, 4)}: {reason}": names})


def _why_no_trace(column: pd.Series, request: Request) -> str:
    """Empty for a trace."""
    key = column_key(column.name)
    if key.startswith("column ") and (column.isna().all() or column.nunique() <= 8 or _rises(column)):
        return "unnamed"
    if column.dtype.kind not in "iufb":
        return "text"
    if (np.diff(column) == 1).all() or is_time_name(key) or _COUNTER.fullmatch(key):
        return "a clock or a counter"
    if column.count() == 1 < len(column):
        return "a single value"
    if key in split_keys(request.reading.event_times, [key]):
        return "events"
    if column.iloc[:1000].nunique() > 32 and not _DIGITAL.fullmatch(key):
        return ""
    if _DIGITAL.fullmatch(key) and lines.is_line(column.to_numpy(float)):
        return "events"
    marks_rows = (
        photometry.LED_COLUMN.fullmatch(key)
        or photometry.takes_turns(column)
        or request.selection.mentions(key, "traces")
    )
    return "labels of the rows" if column.nunique() <= 32 and (marks_rows or columns.SESSION.fullmatch(key)) else ""


def _advancing(times: np.ndarray, table: pd.DataFrame) -> tuple[np.ndarray, Any]:
    """The times, and the rows that they are of. A logger that stamps a few samples alike loses all but the first."""
    steps = np.diff(times)
    if (steps > 0).all():
        return times, slice(None)
    if (steps >= 0).all() and (steps == 0).mean() < 0.05:
        return times[rows := np.r_[True, steps > 0]], rows
    remedy = "Choose one part with --where, or name the trials with --trial-column"
    for name, column in table.drop(columns="time").items():
        if (
            columns.is_labels(column)
            and column.nunique() <= len(column) / 10
            and not table.duplicated(["time", name]).any()
        ):
            remedy = (
                f"If each {name!r} is a cell, give {proposal('unit_column', str(name))}; if a trial, "
                f"{proposal('trial_column', str(name))}. Or choose one, as with "
                f"{where_option(str(name), column.iloc[0])}"
            )
    raise UserError(f"The time does not advance after {times[np.argmax(steps <= 0)]:g} s. {remedy}.")


def _check_rate(times: np.ndarray, row_steps: np.ndarray, rate: float | None) -> None:
    """A stated rate may be that of the rows, or of one LED's."""
    rates = [1 / step for step in (np.median(np.diff(times)), np.median(row_steps)) if step > 0]
    if rate is not None and all(abs(other_rate / rate - 1) > 0.1 for other_rate in rates):
        raise UserError(
            f"The time column has {rates[0]:.4g} rows a second, and --sample-rate is {rate:g}. "
            "Give its unit with --time-unit, or leave out the rate."
        )


def _resampled(control: Sorting, times: np.ndarray, names: list[str]) -> dict[str, np.ndarray]:
    assert control.traces is not None and control.samples is not None
    if np.mean((times > control.samples[0] - 1) & (times < control.samples[-1] + 1)) < 0.9:
        raise UserError(
            "The control does not cover the traces' time. Choose another --control, or give --photometry raw."
        )
    lone = next(iter(control.traces.values())) if len(control.traces) == 1 == len(names) else None
    if lone is None and not set(names) <= control.traces.keys():
        raise UserError(
            f"The control has the columns {listed(control.traces)}, and the traces {listed(names)}. Match them."
        )
    return {name: np.interp(times, control.samples, control.traces[name] if lone is None else lone) for name in names}


def _corrected(
    times: np.ndarray, traces: dict[str, np.ndarray], controls: dict[str, np.ndarray], request: Request, separate: bool
) -> dict[str, np.ndarray]:
    """`controls` come from an LED's rows or a `separate` file. Otherwise a column may be the control."""
    if (kind := request.take("photometry")) == "raw":
        return traces
    if not separate and (given := request.take("control")) is not None:
        if not (found := [name for name in traces if column_key(name) == column_key(given)]) or len(traces) < 2:
            raise UserError(
                f"There is no column or file {given!r} beside the traces {listed(traces)}. Choose another --control."
            )
        pairs = {name: found[0] for name in traces if name not in found}
    else:
        pairs = {} if controls else photometry.control_columns(list(traces))
    controls = controls | {name: traces[control] for name, control in pairs.items()}
    if not controls and kind is None:
        return traces
    _drop_columns(list(dict.fromkeys(pairs.values())), "the isosbestic control", request)
    shared = ", and for what they share with the isosbestic control" if controls else ""
    unit = "They are dF/F." if kind == "dff" else "They keep their unit; see --photometry."
    request.notes.append(f"The traces are corrected for bleaching{shared}. {unit}")
    return {
        name: photometry.corrected(times, values, controls.get(name), as_share=kind == "dff")
        for name, values in traces.items()
        if name not in pairs.values()
    }
