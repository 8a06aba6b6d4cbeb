"""Events beside spikes on one clock: chosen by --where, and checked for times that start again."""

import numpy as np
import pandas as pd

from respona.errors import UserError
from respona.spikes.data import columns, trials
from respona.spikes.data.checks import to_seconds
from respona.spikes.data.request import Request, proposal
from respona.spikes.data.selection import where_option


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
    if request.take("trial_column") == "" or not len(times):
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
