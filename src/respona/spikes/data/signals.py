"""Continuous signals, such as speed or position, each on its own samples."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from respona.errors import UserError, listed
from respona.io.tables import column_key
from respona.spikes.data.adapters import plain_signals
from respona.spikes.data.checks import to_seconds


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
    named = {column_key(name): own for name, own in value.items()}
    if len(named) < len(value.keys()):
        raise UserError(f"Two of the signals {listed(value.keys())} have one name. Rename one.")
    if (times := named.pop("time", None)) is not None:
        return {name: (times, values) for name, values in named.items()}
    if isinstance(value, pd.DataFrame):
        raise UserError(f"The signals have no column 'time', only {listed(named)}. Give each sample's seconds.")
    return {name: _pair(name, own) for name, own in named.items()}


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
    return Signal(times, values)
