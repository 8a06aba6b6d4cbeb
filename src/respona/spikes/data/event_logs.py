"""Logs of events: the column that names their kinds, and rows that start and stop them."""

import re

import numpy as np
import pandas as pd

from respona.errors import UserError
from respona.io.tables import label_text, numbers_or_labels
from respona.spikes.data import columns
from respona.spikes.data.request import Request, proposal
from respona.spikes.data.selection import where_option

_TYPE = re.compile(r"(event|behaviou?r|trial)[ _]?(type|name|label)|event|behaviou?r|label")
_STATE = re.compile(r"status|state|edge|value|level|ttl\w*|(event|behaviou?r)[ _]?type|action|polarity")
_STARTS_AND_STOPS = {"start": "stop", "onset": "offset", "rising": "falling", "rise": "fall"}
_ONS_AND_OFFS = {"on": "off", "high": "low", "true": "false", "1": "0"}  # which may as well be conditions
_SUBJECTS = re.compile(r"subject|channel(name)?|line|pin|input|name|code|modifiers?.*|type")


def with_type(events: pd.DataFrame, request: Request) -> pd.DataFrame:
    """A log names its kinds of event in a column such as `event` or `behavior`, unless the model has a use for that."""
    for key in [] if "type" in events else columns.matching(_TYPE, events):
        if request.models(key):
            continue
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


def with_durations(events: pd.DataFrame, request: Request) -> pd.DataFrame:
    """A row that stops what an earlier one started is that one's duration, and no event."""
    for key in events.columns.drop(["time", "duration"], errors="ignore"):
        if (marked := _starts_and_stops(events[key])) is None:
            continue
        starts, stops, plain = marked
        subjects = [
            name
            for name in events
            if name != key and (_SUBJECTS.fullmatch(name) or _TYPE.fullmatch(name) or columns.TRIAL.fullmatch(name))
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
        stated = numbers_or_labels(events.get("duration", np.full(len(events), np.nan)), "duration")
        durations = pd.to_numeric(stated, errors="coerce").to_numpy(float, copy=True)
        durations[order[:-1][closed]] = np.diff(events["time"].to_numpy()[order])[closed]
        if asked:
            return events.assign(duration=durations)
        request.notes.append(
            f"Rows whose {key!r} is {label_text(events[key][stops].iloc[0])} end an event, and give its duration."
        )
        return events.assign(duration=durations)[~stops]
    return events
