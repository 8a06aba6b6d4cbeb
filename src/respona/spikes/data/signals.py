"""Continuous signals, such as speed or position, each on its own samples."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from respona.errors import UserError, listed
from respona.io.cells import column_key
from respona.spikes.data.adapters import plain_signals
from respona.spikes.data.checks import to_seconds
from respona.spikes.data.columns import falls_back
from respona.spikes.data.request import Request
from respona.spikes.data.sorting import Sorting
from respona.spikes.data.trace_tables import as_table, seconds_in, time_name
from respona.spikes.data.trials import refuse_restart

LONGEST_USUAL_STEP = 1.6  # of the median one. Where a sample is missing, the step is twice that.
FEWEST_SAMPLES = 10  # that show what step is usual


@dataclass(frozen=True)
class Signal:
    """At any sample rate. Gaps are left as they were recorded."""

    times: np.ndarray  # (samples,) seconds, each later than the last
    values: np.ndarray  # (samples,) floats, NaN where missing


def parse_signals(value: Any, wanted: Sequence[str] | None = None) -> dict[str, Signal]:
    """By `column_key` of their names. Only the `wanted` ones are checked and returned; by default all that are numbers.

    `value` is a table of `time` and a column for each signal, a pynapple `TsdFrame`, or a mapping from each name to
    (times, values), a `Signal`, a pandas Series indexed by time or a pynapple `Tsd`.
    """
    pairs = _named_pairs(plain_signals(value))
    if wanted is None:
        wanted = [name for name, (_, values) in pairs.items() if np.asarray(values).dtype.kind in "iufb"]
        if not wanted:
            raise UserError("There is no signal. Give a column of numbers for each, beside one of time.")
    return {name: _checked(name, *pairs[name]) for name in choose_signals(list(pairs), wanted)}


def given_signals(
    value: Any, request: Request, sorting: Sorting | None, wanted: Sequence[str] | None
) -> dict[str, Signal]:
    """As `parse_signals`, but a table is read as the options say, and put on the clock of the `sorting`."""
    if not isinstance(value, pd.DataFrame):
        signals = parse_signals(value, wanted)
        if sorting is None or sorting.clock is None:
            return signals
        tables = [pd.DataFrame({"time": signal.times, name: signal.values}) for name, signal in signals.items()]
        return {
            name: signal for table in tables for name, signal in given_signals(table, request, sorting, None).items()
        }
    table, clock = as_table(value), sorting and sorting.clock
    # --sample-times is the traces', unless this table has that column too.
    timing = request if column_key(request.reading.sample_times) in map(column_key, table) else Request.of()
    if (time := time_name(table, timing)) is not None:
        table = table.drop(columns=time).assign(time=seconds_in(table, time, request, "event_unit"))
    else:
        table = table.assign(time=signal_times(len(table), request, sorting))
    table = table.rename(columns=column_key).dropna(subset="time")
    table = table.drop(columns=[key for key in table if key.startswith("column ") and table[key].isna().all()])
    table = table[request.selection.rows(table, "signals")]
    if clock:
        table = clock.place(table, "signals")[0].drop(columns=clock.keys, errors="ignore")
    elif len(rows := falls_back(table["time"].to_numpy())) and request.take("trial_column") != "":
        refuse_restart(table["time"].to_numpy(), rows[0], "the signals")
    return parse_signals(table, wanted)


def signal_times(samples: int, request: Request, sorting: Sorting | None) -> np.ndarray:
    """Of signals that come without any."""
    if (rate := request.take("signal_rate")) is not None:
        return np.arange(samples) / rate
    if sorting is None or sorting.samples is None or len(sorting.samples) != samples or sorting.clock:
        raise UserError("The signals have no column 'time'. Give their samples per second as --signal-rate.")
    return sorting.samples


def choose_signals(present: Sequence[str], wanted: Sequence[str] | None) -> list[str]:
    """The names to read, of those that a source has."""
    names = list(present if wanted is None else dict.fromkeys(map(column_key, wanted)))
    if missing := [name for name in names if name not in present]:
        raise UserError(f"There is no signal {listed(missing)}, only {listed(present, 30)}. Name one of those.")
    return names


def _named_pairs(value: Any) -> dict[str, tuple[Any, Any]]:
    if isinstance(value, pd.DataFrame) and column_key(value.index.name) == "time":
        value = value.reset_index(drop="time" in map(column_key, value))
    if not isinstance(value, pd.DataFrame | Mapping):
        raise UserError('Signals need names. Give a table with a time column, or such as {"speed": (times, values)}.')
    named = {column_key(name): signal for name, signal in value.items()}
    if len(named) < len(value.keys()):
        raise UserError(f"Two of the signals {listed(value.keys())} have one name. Rename one.")
    if (times := named.pop("time", None)) is not None:
        return {name: (times, values) for name, values in named.items()}
    if isinstance(value, pd.DataFrame):
        raise UserError(f"The signals have no column 'time', only {listed(named)}. Give each sample's seconds.")
    return {name: _pair(name, signal) for name, signal in named.items()}


def _pair(name: str, given: Any) -> tuple[Any, Any]:
    if isinstance(given, Signal):
        return given.times, given.values
    if isinstance(given, pd.Series) and given.index.dtype.kind == "f":
        return given.index.to_numpy(), given.to_numpy()
    if isinstance(given, tuple | list) and len(given) == 2 and np.ndim(given[0]):
        return given[0], given[1]
    raise UserError(f"The signal {name!r} has no times. Give it as (times, values).")


def _checked(name: str, given_times: Any, given_values: Any) -> Signal:
    times = to_seconds(given_times, f"The times of the signal {name!r}")
    try:
        values = np.asarray(given_values, float)
    except (TypeError, ValueError) as error:
        raise UserError(f"The signal {name!r} must hold numbers ({error}). Choose another, or correct it.") from None
    if values.shape not in (times.shape, (len(times), 1)):
        raise UserError(f"The signal {name!r} is {values.shape}, for {len(times):,} times. Give one value for each.")
    values = np.where(np.isfinite(values), values, np.nan).ravel()
    if not (np.diff(times) > 0).all():
        times, firsts = np.unique(times, return_index=True)
        if len(times) < 0.6 * len(values):
            raise UserError(
                f"The signal {name!r} has {len(values):,} samples at only {len(times):,} times. Give one row for each "
                "time, or choose rows with --where."
            )
        values = values[firsts]
    return _on_its_own_rows(Signal(times, values))


def _on_its_own_rows(signal: Signal) -> Signal:
    """Signals of several rates may share a table. A blank between samples as close as usual is then no gap."""
    if not FEWEST_SAMPLES <= len(known := np.flatnonzero(np.isfinite(signal.values))) < len(signal.values):
        return signal
    steps = np.diff(signal.times[known])
    is_usual = np.r_[False, steps <= LONGEST_USUAL_STEP * np.median(steps), False]
    kept = np.isfinite(signal.values) | ~is_usual[np.searchsorted(known, np.arange(len(signal.values)))]
    return Signal(signal.times[kept], signal.values[kept])
