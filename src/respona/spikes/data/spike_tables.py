"""A table with a row for each spike. No column that changes what its rows mean is passed over."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
import pandas as pd

from respona.errors import UserError, listed
from respona.io.cells import is_time_name
from respona.spikes.data import columns, trials
from respona.spikes.data.checks import by_label, to_seconds
from respona.spikes.data.request import Request, Unsettled, proposal
from respona.spikes.data.selection import Selection, where_option
from respona.spikes.data.sorting import Sorting, labels_in
from respona.spikes.data.trials import TrialClock

RESTARTS = 4  # a unit that was merged from a few clusters also starts again, but not so often
LONG_STRETCH = 20  # spikes; where --where keeps runs this long, it has chosen stretches of time


def time_key(keys: Collection[str], request: Request) -> str | None:
    """None if no one column is named as the spikes' times."""
    if given := request.take_keys("spike_times", keys):
        return given[0] if len(given) == 1 and given[0] in keys else None
    found = [key for key in keys if key == "time"] or [key for key in keys if is_time_name(key)]
    found = found or columns.matching(columns.SPIKE_TIME, keys)
    return found[0] if len(found) == 1 else None


def unit_keys(keys: Collection[str], request: Request) -> list[str]:
    if given := request.take_columns("unit_column", keys):
        return given
    if len(found := ["unit"] if "unit" in keys else columns.matching(columns.UNIT, keys)) > 1:
        raise UserError(f"Any of {listed(found)} may name the units. Say which, with --unit-column.")
    return found


def spike_seconds(values: np.ndarray, name: str, request: Request) -> np.ndarray:
    """From the unit that the options state. `name` is that of their column or variable."""
    if (rate := request.settings.sample_rate) is None:
        return values if (scale := request.per_second("time_unit", name)) == 1 else values / scale
    if request.reading.time_unit is not None:
        raise UserError("--time-unit and --sample-rate both give the spikes' unit. Leave it out.")
    if (to_seconds(values, "Spike times", np.inf) % 1).any():
        raise UserError(
            "--sample-rate says that spike times are sample numbers, but some are not whole. "
            "Leave it out for times in seconds, or give --noise gaussian for traces."
        )
    return values / rate


def sorting_from_table(table: pd.DataFrame, time: str, units: list[str], request: Request, name: str = "0") -> Sorting:
    """`time` and `units` are keys of the table. With no column of units there is one, which is called `name`."""
    times = spike_seconds(to_seconds(table[time], "Spike times", np.inf, copy=None), time, request)
    whole = table.assign(**{time: pd.Series(times, table.index, copy=False)})
    unit_of = _units_of(whole, units, name)
    of_units = [
        key for key in whole if key != time and (key in units or columns.is_constant_within(whole[key], unit_of.codes))
    ]

    # Conditions on whole units wait, since the other units' spikes also show which trials there were.
    kept = request.selection.rows(whole.drop(columns=of_units if len(units) == 1 else []), "spikes")
    table, unit_of = (whole, unit_of) if kept.all() else (whole[kept], unit_of[kept])
    times, labels = table[time].to_numpy(), table.drop(columns=[time, *of_units])

    keys, trial_of = _trials_of(labels, times, request)
    of_trials = [
        key for key in labels if trial_of is not None and columns.is_constant_within(labels[key], trial_of.codes)
    ]
    for key, column in labels.items():
        if key not in (*keys, *of_trials) and columns.is_labels(column):
            _check_column(column, times, unit_of.codes, units, keys * (trial_of is not None), request)

    clock, observed = None, np.empty((0, 2))
    if trial_of is not None:
        trial_table = columns.first_of_each(labels[of_trials], trial_of)
        clock = _clock(trial_table, keys, whole[~kept], times, trial_of, len(unit_of.categories), request)
        times = times + clock.zeros[clock.table.index.get_indexer(trial_of.categories)[trial_of.codes]]
    elif not kept.all():
        observed = _kept_stretches(whole[time].to_numpy(), kept)

    spikes, unit_table = by_label(times, unit_of), _unit_table(table[of_units], unit_of)
    if clock is None and request.reading.trial_column is None:
        _check_one_session(unit_table.drop(columns=units, errors="ignore"), request)
        if request.files:
            check_one_clock(spikes)
    return Sorting(
        spikes,
        clock=clock,
        labels=labels_in(unit_table),
        columns=unit_table.drop(columns="unit", errors="ignore").infer_objects(),
        observed=dict.fromkeys(spikes, observed) if len(observed) else {},
        sample_rate=request.settings.sample_rate,
    )


def _trials_of(labels: pd.DataFrame, times: np.ndarray, request: Request) -> tuple[list[str], pd.Categorical | None]:
    """The columns that name trials, and each spike's trial. None if the trials are on one clock already."""
    if not (keys := trials.trial_keys(labels, request)):
        return [], None
    trial_of = columns.joined_labels(labels, keys, "trial")
    return keys, trial_of if _are_stacked(times, trial_of.codes) else None


def _unit_table(table: pd.DataFrame, unit_of: pd.Categorical) -> pd.DataFrame:
    """A row for each unit, indexed by its name."""
    if list(table) in ([], ["unit"]):
        return pd.DataFrame(index=pd.Index(unit_of.categories, object))
    return columns.first_of_each(table, unit_of)


def _check_one_session(unit_table: pd.DataFrame, request: Request) -> None:
    """Units of different sessions have different clocks, and share no events."""
    for key in columns.matching(columns.SESSION, unit_table):
        sessions = unit_table[key].dropna()
        if sessions.nunique() > 1 and not key.startswith("file") and not request.selection.mentions(key, "spikes"):
            raise Unsettled(
                f"The units come from several values of {key!r}, which would not share their events. Choose one, as "
                f"with {where_option(key, sessions.iloc[0])}. If all are on one clock, give "
                f"{proposal('trial_column', '')}."
            )


def _units_of(table: pd.DataFrame, units: list[str], name: str) -> pd.Categorical:
    if units:
        return columns.joined_labels(table, units, "unit")
    return pd.Categorical.from_codes(np.zeros(len(table), np.int8), pd.Index([name]))


def _are_stacked(times: np.ndarray, trial_of: np.ndarray) -> bool:
    """Repeats that are numbered anew for each stimulus also share time, but each has its stretches to itself."""
    step = max(1, len(times) // 1_000_000)
    in_time = trial_of[::step][np.argsort(times[::step], kind="stable")]
    return columns.share_time(times, trial_of) and (np.diff(in_time) != 0).mean() > 0.25


def _check_column(
    column: pd.Series, times: np.ndarray, unit_of: np.ndarray, units: list[str], keys: list[str], request: Request
) -> None:
    """Of labels that vary within a unit, and within a trial. Naming the units or the trials outright settles it."""
    key, codes, reading = str(column.name), pd.factorize(column)[0], request.reading
    as_units = proposal("unit_column", key, *units)
    as_trials, as_part = proposal("trial_column", key, *keys), where_option(key, column.dropna().iloc[0])
    if columns.CHANNEL.fullmatch(key) or columns.UNIT.fullmatch(key):
        if reading.unit_column is None:
            alone = f" If {units[0]!r} alone names a unit, give {proposal('unit_column', *units)}." if units else ""
            raise Unsettled(f"{key!r} may say which unit fired. To tell the units apart by it, give {as_units}.{alone}")
    elif columns.SESSION.fullmatch(key):
        if reading.trial_column is None and (keys or _are_stacked(times, codes)):
            raise Unsettled(
                f"The rows of each {key!r} lie on top of each other in time. Choose one, as with {as_part}. If they "
                f"are trials, give {as_trials}; if other units, {as_units}."
            )
    elif not units and not keys and reading.trial_column is None:
        raise Unsettled(
            f"{key!r} may say which unit fired. If so, give {as_units}. If times count within each of its values, give "
            f"{as_trials}; if it means neither, {proposal('trial_column', '')}."
        )
    elif reading.trial_column is None and (keys or columns.restarts_with(times, codes, unit_of)):
        meaningless = proposal("trial_column", *keys)
        raise Unsettled(
            f"The rows of each {key!r} lie on top of each other in time. If it tells trials apart, give {as_trials}; "
            f"if units, {as_units}; if neither, {meaningless}. Or choose one, as with {as_part}."
        )


def _clock(
    table: pd.DataFrame,
    keys: list[str],
    removed: pd.DataFrame,
    times: np.ndarray,
    trial_of: pd.Categorical,
    units: int,
    request: Request,
) -> TrialClock:
    """Of the trials in `table`, and of silent ones, but for those whose rows --where `removed`."""
    every = trials.with_silent_trials(table, keys, len(times))
    if len(removed):
        gone = columns.joined_labels(removed, keys, "trial").categories
        every = every[every.index.isin(table.index) | ~every.index.isin(gone)]
    if silent := len(every) - len(table):
        request.notes.append(f"{silent:,} trials have no row, and are taken to have had no spike.")
    rows = every.index.get_indexer(trial_of.categories)[trial_of.codes]
    spans, doubt = trials.spans_from_spikes(times, rows, len(every), units)
    # The rows are chosen already, and a silent trial's conditions are not known.
    return TrialClock.of(every, keys, spans, replace(request, selection=Selection([])), doubt)


def check_one_clock(spikes: dict[str, np.ndarray]) -> None:
    """For files, in which times are as a rig wrote them. Arrays may have been joined in any order."""
    for unit, times in spikes.items():
        rows = columns.falls_back(times[:200_000])
        if len(rows) >= RESTARTS:
            trials.refuse_restart(times, rows[0], f"unit {unit}")


def _kept_stretches(times: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """(stretches, 2), or none if the rows that were left out lie among the others."""
    order = np.argsort(times, kind="stable")
    edges = np.flatnonzero(np.diff(kept[order], prepend=False, append=False)).reshape(-1, 2)
    if min(kept.sum(), (~kept).sum()) < LONG_STRETCH * len(edges):
        return np.empty((0, 2))
    return np.c_[times[order[edges[:, 0]]], times[order[edges[:, 1] - 1]] + 1e-6]
