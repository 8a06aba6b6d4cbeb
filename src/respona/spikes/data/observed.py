"""When the recording ran. Time that was not observed must never be read as silence."""

from dataclasses import replace

import numpy as np

from respona.errors import UserError
from respona.spikes.data.clock import ticks
from respona.spikes.data.recording import Recording

MARGIN_BLOCKS = 3  # without trials, the baseline is fitted this far beyond the first and last event
DUE_IN_TRIALS, DUE_IN_GAP = 50, 20  # no silence is believed in which so many spikes were due
SHORTEST_GAP, GAP_SHARE = 0.5, 0.1  # seconds, and the share of the time that such gaps may take
LONGEST_PAUSE = 20  # seconds for which a brain may fall silent, as under anaesthesia
_REMEDY = "Are they on different clocks, or in different units? Give all on one clock; see also --event-unit"


class NothingSeen(UserError):
    """These units' observed time lacks the events, or spikes. Other units' may not."""


def observed_time(recording: Recording, windows: np.ndarray | None, block: float) -> tuple[np.ndarray, np.ndarray]:
    """The observed stretches, and the trials left out, each as (count, 2) starts and stops."""
    span, trials = np.array([recording.span]), recording.trials
    if recording.events is not None and windows is not None:
        # Where units state their observed time, the clocks were checked on all of them together.
        (_check_some_event if recording.observed else _check_clocks)(recording, recording.events.times, windows)
    elif not touches(np.add(span, (0, 1e-6)) if trials is None else trials, span).any():
        raise NothingSeen(
            f"No trial, and no time, falls within the spikes' {span[0, 0]:g} to {span[0, 1]:g} s. {_REMEDY}."
        )
    if trials is not None:
        recorded, durations = touches(trials, np.add(span, (0, 1e-6))), np.diff(trials)[:, 0]
        spikes = sum(np.diff(np.searchsorted(times, trials)).sum() for times in recording.spikes.values())
        if spikes * durations[~recorded].sum() <= DUE_IN_TRIALS * durations[recorded].sum():
            return trials, trials[:0]
        return trials[recorded], trials[~recorded]
    start, stop, near = span[0, 0], span[0, 1] + 1e-6, span[:, [0, 0]]
    if windows is not None:
        near = windows[touches(windows, span)]
        start, stop = max(start, near.min() - MARGIN_BLOCKS * block), min(stop, near.max() + MARGIN_BLOCKS * block)
    if recording.traces is None:  # a trace says itself which samples are missing
        _check_no_shared_gaps(recording, near, start, stop)
    return np.array([[start, stop]]), np.empty((0, 2))


def touches(windows: np.ndarray, stretches: np.ndarray) -> np.ndarray:
    """Whether each window shares time with any of the sorted stretches."""
    windows, stretches = ticks(windows), ticks(stretches)
    begun = np.searchsorted(stretches[:, 0], windows[:, 1], side="left")
    return begun > np.searchsorted(stretches[:, 1], windows[:, 0], side="right")


def merged(stretches: np.ndarray) -> np.ndarray:
    """(count, 2) sorted, with those that touch joined and empty ones left out."""
    stretches = stretches.reshape(-1, 2)[np.argsort(stretches.reshape(-1, 2)[:, 0])]
    starts, stops = stretches[stretches[:, 1] > stretches[:, 0]].T
    stops = np.maximum.accumulate(stops)
    firsts = np.flatnonzero(starts > np.r_[np.nan, stops][:-1] + 1e-9)
    return np.c_[np.r_[starts[:1], starts[firsts]], np.r_[stops[firsts - 1], stops[-1:]]]


def intersection(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The parts of `first` within `second`. Those of `first` that touch stay apart, as trials do."""
    second, found = merged(second), []
    for start, stop in first:
        near = second[np.searchsorted(second[:, 1], start) : np.searchsorted(second[:, 0], stop)]
        found.append(near.clip(start, stop))
    shared = np.concatenate([np.empty((0, 2)), *found])
    return shared[shared[:, 1] - shared[:, 0] >= 1e-4]


def by_observed_time(recording: Recording, window: tuple[float, float]) -> list[Recording]:
    """One for each set of units that were observed together, the largest first."""
    if recording.observed and recording.events is not None:  # afterwards, only the observed events would count
        _check_clocks(recording, recording.events.times, recording.events.times[:, None] + window)
    groups: dict[bytes, list[str]] = {}
    for unit in recording.spikes if recording.observed else ():
        groups.setdefault(merged(recording.observed[unit]).tobytes(), []).append(unit)
    parts = []
    for stretches, units in sorted(groups.items(), key=lambda group: -len(group[1])):
        observed = np.frombuffer(stretches).reshape(-1, 2)
        trials = observed.copy() if recording.trials is None else intersection(recording.trials, observed)
        parts.append(replace(recording.only(units), trials=trials))
    return parts or [recording]


def _check_some_event(recording: Recording, times: np.ndarray, windows: np.ndarray) -> None:
    (first, last), trials = recording.span, recording.trials
    if not touches(windows, np.array([[first, last]])).any() or (trials is None and last - first < 0.001):
        raise NothingSeen(f"No event falls within {_extents(recording, times)}. {_REMEDY}.")
    if trials is not None and not touches(windows, trials).any():
        raise NothingSeen(
            f"No event falls within the trials' {trials.min():g} to {trials.max():g} s {_of_events(times)}. {_REMEDY}."
        )


def _check_clocks(recording: Recording, times: np.ndarray, windows: np.ndarray) -> None:
    _check_some_event(recording, times, windows)
    (first, last), trials = recording.span, recording.trials
    if len(times) >= 10 and np.ptp(times) < 0.002 * (last - first) and np.median(np.diff(np.sort(times))) < 0.02:
        raise UserError(f"The events crowd into a moment of {_extents(recording, times)}. {_REMEDY}.")
    among_spikes = touches(windows if trials is None else windows[touches(windows, trials)], np.array([[first, last]]))
    # A few spikes say little of when the recording ran.
    if among_spikes.mean() < 0.5 and sum(map(len, recording.spikes.values())) >= 100:
        raise UserError(
            f"Only {among_spikes.sum():,} of {len(among_spikes):,} events fall within {_extents(recording, times)}. "
            f"{_REMEDY}; or, to fit a part, give trials that cover just the recorded time."
        )


def _extents(recording: Recording, times: np.ndarray) -> str:
    data, (first, last) = "spikes" if recording.traces is None else "samples", recording.span
    return f"the {data}' {first:g} to {last:g} s {_of_events(times)}"


def _of_events(times: np.ndarray) -> str:
    return f"(events: {times.min():g} to {times.max():g} s)"


def _check_no_shared_gaps(recording: Recording, windows: np.ndarray, start: float, stop: float) -> None:
    """Spikes that were saved trial by trial leave gaps in all units at once. A lone unit's silence may be its own."""
    units = [times[slice(*np.searchsorted(times, (start, stop)))] for times in recording.spikes.values()]
    if sum(len(times) > 0 for times in units) < 2:
        return
    # A clock that stops within the events' windows, where a silence may be a response.
    starts, stops = np.sort(windows, axis=0).T
    moments = np.r_[min(start, starts[0]), np.c_[starts, np.minimum(stops, np.r_[starts[1:], np.inf])].ravel()]
    moments = np.r_[moments, max(stop, stops[-1])]
    clock = np.r_[0, np.cumsum(np.diff(moments) * (np.arange(len(moments) - 1) % 2 == 0))]
    spikes = np.sort(np.concatenate(units))
    gaps = np.diff(np.interp(spikes, moments, clock))
    if not (between := gaps[gaps > 0]).size:
        return
    usual = between[between < DUE_IN_GAP / 2 * between.mean()].mean()
    silent = np.flatnonzero(gaps > max(SHORTEST_GAP, DUE_IN_GAP * usual))
    if recording.continuous or _are_pauses(spikes[silent], spikes[silent + 1], windows):
        silent = silent[gaps[silent] > LONGEST_PAUSE]
    if (share := gaps[silent].sum() / (stop - start)) > GAP_SHARE:
        raise UserError(
            f"All units fall silent together for {share:.0%} of the time, first from {spikes[silent[0]]:g} to "
            f"{spikes[silent[0] + 1]:g} s. Were spikes kept only in trials? Give the observed time with --trials, "
            "as a single trial if the silences are real."
        )


def _are_pauses(starts: np.ndarray, stops: np.ndarray, windows: np.ndarray) -> bool:
    """Whether silences come at irregular times, and take no heed of the events, unlike the gaps between trials."""
    if len(starts) < 10:
        return False
    active, middles = starts[1:] - stops[:-1], windows.mean(axis=1)
    during = touches(np.c_[middles, middles + 1e-6], np.c_[starts, stops]).mean()
    return bool(active.std() > 0.5 * active.mean() and during > 0.3 * (stops - starts).sum() / (stops[-1] - starts[0]))
