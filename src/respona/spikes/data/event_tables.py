"""From a table of events as a lab keeps it to one with a row for each event, its `time` and its `duration`."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from respona.errors import UserError, listed
from respona.io.cells import NUMBER, is_clock, is_time_name, to_numbers
from respona.io.tables import label_text, numbers_or_labels
from respona.spikes.data import columns, lines, trials
from respona.spikes.data.checks import to_seconds
from respona.spikes.data.request import Request, proposal
from respona.spikes.data.selection import where_option
from respona.spikes.data.sorting import Sorting

_TYPE = re.compile(r"(event|behaviou?r|trial)[ _]?(type|name|label)|event|behaviou?r|label")
_STATE = re.compile(r"status|state|edge|value|level|ttl\w*|(event|behaviou?r)[ _]?type|action|polarity")
_STARTS_AND_STOPS = {"start": "stop", "onset": "offset", "rising": "falling", "rise": "fall"}
_ONS_AND_OFFS = {"on": "off", "high": "low", "true": "false", "1": "0"}  # which may as well be conditions
_SUBJECTS = re.compile(r"subject|channel(name)?|line|pin|input|name|code|modifiers?.*|type")


def stated_time(request: Request) -> float | None:
    """The number that --event-times gives in place of a name."""
    given = request.reading.event_times or ""
    return float(given) if NUMBER.fullmatch(given) and "," not in given else None


def time_keys(table: pd.DataFrame, request: Request) -> list[str]:
    """The columns that hold the events' times, or their lines."""
    if given := request.take_keys("event_times", list(table)):
        if missing := [key for key in given if key not in table]:
            raise UserError(
                f"There is no column {listed(missing)}, only {listed(table, 30)}. Choose other --event-times."
            )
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
    if len(parts) > 1:
        return joined_events(parts)
    (events,) = parts.values()
    if not (timed := events["time"].notna().to_numpy()).all() and request.reading.event_times is None:
        to_numbers(table[keys[0]], table.attrs.get("separator", ","))  # only a column that was named may have blanks
    # After the last time, blanks are padding.
    request.drop("events", {"no time": np.flatnonzero(~timed[: np.flatnonzero(timed).max(initial=0)])})
    return _with_durations(with_type(events[timed]), request)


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


def with_type(events: pd.DataFrame) -> pd.DataFrame:
    """A log names its kinds of event in a column such as `event` or `behavior`."""
    for key in [] if "type" in events else columns.matching(_TYPE, events):
        labels = numbers_or_labels(events[key], key)
        few = 1 < labels.nunique() <= min(50, len(labels) / 2) and labels.notna().all()
        of_boris = set(labels) <= {"STATE", "POINT"}  # whether a behaviour lasts
        if few and labels.dtype == object and not of_boris and _starts_and_stops(events[key]) is None:
            return events.assign(type=events[key])
    return events


def _starts_and_stops(column: pd.Series) -> tuple[np.ndarray, np.ndarray, bool] | None:
    """Which rows start something and which stop it, and whether the words can mean nothing else."""
    codes, held = pd.factorize(column)
    if not 1 < len(held) <= 8:
        return None
    words = np.array(
        [label_text(word).lower().replace("end", "stop").replace("begin", "start") for word in held] + [""]
    )
    for start, stop in (_STARTS_AND_STOPS | _ONS_AND_OFFS).items():
        # Other rows, such as BORIS's POINT, are events without a length.
        if {start, stop} <= set(words) and (start in _STARTS_AND_STOPS or np.isin(words[codes], (start, stop)).all()):
            return (words == start)[codes], (words == stop)[codes], start in _STARTS_AND_STOPS
    return None


def _with_durations(events: pd.DataFrame, request: Request) -> pd.DataFrame:
    """A row that stops what an earlier one started is that one's duration, and no event."""
    for key in events.columns.drop(["time", "duration"], errors="ignore"):
        if (marked := _starts_and_stops(events[key])) is None:
            continue
        starts, stops, plain = marked
        subjects = [
            own
            for own in events
            if own != key and (_SUBJECTS.fullmatch(own) or _TYPE.fullmatch(own) or columns.TRIAL.fullmatch(own))
        ]
        subject = (
            events.groupby(subjects, dropna=False, observed=True).ngroup().to_numpy()
            if subjects
            else np.zeros(len(events))
        )
        order = np.lexsort((events["time"], subject))
        order = order[(starts | stops)[order]]
        closed = starts[order[:-1]] & stops[order[1:]] & (np.diff(subject[order]) == 0)
        in_turn = closed.sum() >= 0.9 * max(starts.sum(), stops.sum()) - 1 and closed.sum() >= 2
        asked = request.models(key) or request.selection.mentions(key, "events")
        if plain and closed.sum() < 0.5 * stops.sum():
            continue
        if not plain and not (in_turn and (_STATE.fullmatch(key) or key.isdigit())):
            worded = label_text(events[key].iloc[0]) not in "01"
            if in_turn and worded and not asked and request.settings.by is None and len(events) >= 10:
                raise UserError(
                    f"The rows take turns in {key!r}. If each pair is one event, give "
                    f"{where_option(key, events[key][starts].iloc[0])}. If they are two kinds, give "
                    f"{proposal('by', key)}, or {proposal('by', '')} to pool them."
                )
            if not (in_turn and worded and request.selection.mentions(key, "events")):
                continue
        durations = numbers_or_labels(events.get("duration", np.full(len(events), np.nan)), "duration").to_numpy(
            float, copy=True
        )
        durations[order[:-1][closed]] = np.diff(events["time"].to_numpy()[order])[closed]
        if asked:
            return events.assign(duration=durations)
        request.notes.append(
            f"Rows whose {key!r} is {label_text(events[key][stops].iloc[0])} end an event, and give its duration."
        )
        return events.assign(duration=durations)[~stops]
    return events


def chosen_events(events: pd.DataFrame, request: Request) -> pd.DataFrame:
    kept = request.selection.rows(events, "events")
    request.drop("events", {"--where": events.index[~kept].to_numpy()})
    return events[kept]


def on_one_clock(
    events: pd.DataFrame, request: Request, span: tuple[float, float] | None, trial_table: pd.DataFrame | None
) -> pd.DataFrame:
    """The chosen events, for spikes on one clock. Times that count within trials are added to the trials' starts."""
    events = chosen_events(events, request)
    times = to_seconds(events["time"], "Event times")
    if request.take("trial_column") == "":
        return events
    stated = request.take_keys("trial_column", list(events))
    keys = stated if stated and set(stated) <= set(events) else columns.matching(columns.TRIAL, events)[:1]
    if keys and events[keys[0]].notna().all():
        labels = columns.joined_labels(events, keys, "trial")
        brief = (
            np.ptp(times) < 0.2 * np.ptp(span) if span else (np.diff(times) <= 0).sum() >= len(labels.categories) / 2
        )
        if brief and columns.share_time(times, labels.codes):
            return events.assign(time=times + _trial_starts(labels, keys, trial_table)).dropna(subset="time")
    for key in columns.matching(columns.SESSION, events):
        codes = pd.factorize(events[key])[0]
        if (
            columns.share_time(times, codes)
            and columns.restarts_with(times, codes, np.zeros_like(codes))
            and not request.models(key)
        ):
            raise UserError(
                f"The times start again with each {key!r}. Choose this recording's, as with "
                f"{where_option(key, events[key].iloc[0])}. If all are on one clock, give "
                f"{proposal('trial_column', '')}."
            )
    # Times that start again very often, and each time span the recording, are listed stimulus by stimulus.
    rows, crowded = columns.falls_back(times), span is not None and np.ptp(times) < 0.2 * np.ptp(span)
    if request.files and len(rows) and (len(rows) <= 3 or crowded) and not _listed_by_kind(events, rows):
        trials.refuse_restart(times, rows[0], "the events")
    return events


def _listed_by_kind(events: pd.DataFrame, rows: np.ndarray) -> bool:
    """Whether the table lists one kind of event after another, so that times fall back at these rows.

    A column may show it. Or, put in order, the events keep their distance, as those of two clocks would not.
    """
    gaps = np.diff(np.sort(events["time"]))
    if np.quantile(gaps, 0.02) > 0.4 * np.median(gaps) > 0:
        return True
    for _, column in events.drop(columns="time").items():
        changes = np.diff(pd.factorize(column)[0]) != 0
        if changes[rows - 1].all() and changes.mean() < 0.5:
            return True
    return False


def _trial_starts(labels: pd.Categorical, keys: list[str], trial_table: pd.DataFrame | None) -> np.ndarray:
    """Of each event's trial."""
    starts = None
    if trial_table is not None and set(keys) <= set(trial_table):
        starts = trial_table["start"].set_axis(np.asarray(columns.joined_labels(trial_table, keys, "trial")))
    elif trial_table is not None and len(trial_table) == len(labels.categories):
        starts = trial_table["start"].set_axis(labels.categories)
    if starts is None or starts.index.has_duplicates:
        raise UserError(
            f"The events' times count within each {keys[0]!r}, and the spikes' do not. Give --trials with a row for "
            f"each trial, from whose start they count. If all are on one clock, give {proposal('trial_column', '')}."
        )
    return starts.reindex(labels.categories).to_numpy()[labels.codes]
