"""Trials: the observed time, and times that count within each trial."""

import math
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
import pandas as pd

from respona.errors import UserError, listed
from respona.io.cells import to_numbers
from respona.io.tables import label_text
from respona.spikes.data import columns
from respona.spikes.data.request import Request, proposal

SPARSE = 10  # spikes in a trial, below which some trials may have had none, and so have no row
DUE_AT_EDGE = 20  # a trial had ended if the others have so many spikes after its last one
MAX_TRIALS = 1_000_000


@dataclass(frozen=True)
class TrialClock:
    """Lays trials end to end, so far apart that no event of one reaches another."""

    table: pd.DataFrame  # a row for each trial, indexed by its label: the `keys`, and its conditions
    keys: list[str]  # the columns that name a trial
    spans: np.ndarray  # (trials, 2) observed seconds within each; NaN for one that is left out
    period: float  # seconds from one trial's zero to the next's
    doubt: str = ""  # why the spans need to be stated

    @classmethod
    def of(
        cls, table: pd.DataFrame, keys: list[str], spans: np.ndarray, request: Request, doubt: str = ""
    ) -> "TrialClock":
        if (stated := request.take("trial_span")) is not None:
            if stated[1] <= stated[0]:
                raise UserError("--trial-span must stop after it starts.")
            spans, doubt = np.where(np.isnan(spans), np.nan, np.array(stated)), ""
        spans = np.where(request.selection.rows(table, "trials")[:, None], spans, np.nan)
        reach = np.nanmax(np.abs(spans), initial=0) + np.abs(request.settings.all_windows).max()
        period = 10.0 ** math.ceil(math.log10(2 * reach + 10))  # round, so that results' times are easy to read
        return cls(table, keys, spans, period, doubt)

    @classmethod
    def numbered(
        cls, spans: np.ndarray, conditions: dict[str, np.ndarray], request: Request, doubt: str = ""
    ) -> "TrialClock":
        """From 1."""
        table = pd.DataFrame({"trial": np.arange(1, len(spans) + 1)} | conditions)
        return cls.of(table.set_axis(table["trial"].map(label_text).tolist()), ["trial"], spans, request, doubt)

    @property
    def zeros(self) -> np.ndarray:
        return np.arange(len(self.table)) * self.period

    @property
    def kept(self) -> np.ndarray:
        return ~np.isnan(self.spans[:, 0])

    @property
    def observed(self) -> np.ndarray:
        if self.doubt:
            raise UserError(self.doubt)
        return (self.spans + self.zeros[:, None])[self.kept]

    def trials_of(self, table: pd.DataFrame, what: str) -> np.ndarray | None:
        """Each row's trial, or -1 for an unknown one. None if the table does not say."""
        keys = self.keys if set(self.keys) <= set(table) else columns.matching(columns.TRIAL, table)
        if len(keys) != len(self.keys):
            return None
        labels = columns.joined_labels(table, keys, "trial")
        trials = self.table.index.get_indexer(labels.categories)[labels.codes]
        shifted = pd.to_numeric(labels.categories, errors="coerce").min() == 0 and "0" not in self.table.index
        if (trials < 0).all() or (shifted and self.table.index[-1] not in labels.categories):
            raise UserError(
                f"The {what} are of the trials {listed(labels.categories, 4)}, and the recording has "
                f"{listed(self.table.index, 4)}. Number them alike."
            )
        return trials

    def place(self, table: pd.DataFrame, what: str) -> tuple[pd.DataFrame, np.ndarray]:
        """The rows of known trials with their `time` on this clock, and the trial of each.

        Rows that name no trial hold for every trial, unless there is one for each.
        """
        times, count = table["time"].to_numpy(), len(self.table)
        if not len(times):
            raise UserError(f"The {what} have no times. Check the export.")
        if (trials := self.trials_of(table, what)) is None:
            rising = (np.diff(times) > 0).all()
            if len(table) == count and not rising:
                trials = np.arange(count)
            else:
                trials = np.arange(count).repeat(len(table))
                table = table.iloc[np.tile(np.arange(len(table)), count)].reset_index(drop=True)
        first, last = np.nanmin(self.spans), np.nanmax(self.spans)
        near = (table["time"] > first - (last - first)) & (table["time"] < last + (last - first))
        if near.sum() <= table["time"].count() / 2:
            raise UserError(
                f"Times count within each trial, from {first:.4g} to {last:.4g} s, but the {what} lie from "
                f"{np.nanmin(times):g} to {np.nanmax(times):g} s. If each trial's zero is its event, give "
                "--event-times 0. Otherwise give their times within the trials, and see --event-unit."
            )
        known = (trials >= 0) & self.kept[trials] & ~(table["time"].abs() >= self.period / 2).to_numpy()
        return table[known].assign(time=table["time"][known] + self.zeros[trials[known]]), trials[known]

    def without(self, trials: np.ndarray) -> "TrialClock":
        return replace(self, spans=np.where(np.isin(np.arange(len(self.table)), trials)[:, None], np.nan, self.spans))

    def with_spans(self, table: pd.DataFrame) -> "TrialClock":
        """As a table of trials states them: one row for all, or one for each, on any clock."""
        spans = table[["start", "stop"]].to_numpy()
        if (trials := self.trials_of(table, "trials")) is None:
            if len(table) not in (1, len(self.table)):
                raise UserError(f"There are {len(table):,} trials for {len(self.table):,}. Give them a column 'trial'.")
            trials, spans = np.arange(len(self.table)), np.broadcast_to(spans, self.spans.shape)
        if len(spans) > 1 and (spans[1:, 0] >= spans[:-1, 1] - 1e-6).all():  # on one clock
            if np.nanmin(self.spans) < -0.05 * np.nanmax(self.spans):
                raise UserError(
                    "The spikes' times do not count from each trial's start, and the trials are on one clock. "
                    "Leave out --trials, and give --trial-span START STOP."
                )
            spans = spans - spans[:, :1]
        stated = np.full_like(self.spans, np.nan)
        stated[trials[trials >= 0]] = spans[trials >= 0].clip(-self.period / 2, self.period / 2)
        return replace(self, spans=np.where(self.kept[:, None], stated, np.nan), doubt="")


def trial_keys(table: pd.DataFrame, request: Request) -> list[str]:
    """The columns that may name trials."""
    if request.take("trial_column") is None:
        return [key for key in columns.matching(columns.TRIAL, table) if table[key].nunique() > 1][:1]
    return request.take_columns("trial_column", list(table))


def with_silent_trials(trials: pd.DataFrame, keys: list[str], spikes: int) -> pd.DataFrame:
    """Where spikes are sparse, a number that the trials skip is one in which no unit fired."""
    numbers = pd.to_numeric(trials[keys[-1]], errors="coerce")
    if spikes >= SPARSE * len(trials) or (numbers % 1 != 0).any() or (len(keys) > 1 and numbers.is_unique):
        return trials
    levels = [trials[key].unique() for key in keys[:-1]]
    if math.prod(map(len, levels)) * (np.ptp(numbers) + 1) > min(3 * len(trials), MAX_TRIALS):
        return trials
    every = pd.DataFrame(product(*levels, range(int(numbers.min()), int(numbers.max()) + 1)), columns=keys)
    labels = columns.joined_labels(every, keys, "trial")
    if not trials.index.isin(labels.categories).all():  # such as 007
        return trials
    return columns.first_of_each(every, labels).join(trials.drop(columns=keys))


def spans_from_spikes(times: np.ndarray, trials: np.ndarray, count: int, units: int) -> tuple[np.ndarray, str]:
    """(count, 2) from the earliest spike to the latest, but less for a trial that was plainly shorter. Also a doubt."""
    ordered = np.sort(times)
    steps = np.diff(ordered)
    # The usual gap between the edge and the spike nearest to it, or half the step in which times were rounded.
    slack = max(np.ptp(ordered) / len(ordered), steps[steps > 1e-9].min(initial=np.ptp(ordered)) / 2)
    whole = np.array([ordered[0] - slack, ordered[-1] + slack])
    extents = pd.Series(times).groupby(trials).agg(["min", "max"]).reindex(range(count)).to_numpy()
    beyond = np.c_[
        np.searchsorted(ordered, extents[:, 0]), len(ordered) - np.searchsorted(ordered, extents[:, 1], "right")
    ]
    # The longest trials set `whole`, so the due spikes are counted per trial that has any there.
    reached = np.c_[
        np.searchsorted(np.sort(extents[:, 0]), extents[:, 0]), np.searchsorted(np.sort(-extents[:, 1]), -extents[:, 1])
    ]
    short = (beyond > DUE_AT_EDGE * np.maximum(reached, 1) / 2) & ~np.isnan(extents)
    if units >= 3 or not short.any():
        return np.where(short, extents + np.array([-1, 1]) * np.ptp(ordered) / len(ordered) * count, whole), ""
    return np.tile(whole, (count, 1)), (
        f"{short.any(axis=1).sum():,} trials have no spike for long before {whole[1]:.4g} s, or after {whole[0]:.4g} "
        f"s. If all lasted that long, give --trial-span {whole[0]:.4g} {whole[1]:.4g}. If not, give --trials with the "
        "start and stop of each."
    )


def trial_table(table: pd.DataFrame, request: Request, in_seconds: bool = False) -> pd.DataFrame:
    """With `start` and `stop` in seconds, less the rows that --where leaves out."""
    pairs = {key: stop for key in columns.starts_among(table) if (stop := columns.stop_of(key, table))}
    plain = [key for key in pairs if key.replace("_", " ") in ("start", "start time", "intervals 0", "trial start")]
    if len(starts := plain[:1] or list(pairs)) != 1:
        raise UserError(f"The trials have no columns 'start' and 'stop', only {listed(table)}. Name them so.")
    scale = 1 if in_seconds else request.per_second("event_unit", starts[0])
    start, stop = (
        to_numbers(table[key], table.attrs.get("separator", ","), blanks=True) / scale
        for key in (starts[0], pairs[starts[0]])
    )
    table, whole = table.assign(start=start, stop=stop), ~np.isnan(start + stop)
    if not whole.any():
        raise UserError("There are no trials. Give at least one, or no trials table.")
    chosen = request.selection.rows(table, "trials")
    request.drop("trials", {"no start or stop": np.flatnonzero(~whole), "--where": np.flatnonzero(whole & ~chosen)})
    if len(short := table[whole & (stop - start < 1e-4)]):
        raise UserError(
            f"A trial starts at {short['start'].iloc[0]:g} s and stops at {short['stop'].iloc[0]:g} s. "
            "Each must stop after it starts."
        )
    return table[whole & chosen]


def observed_trials(table: pd.DataFrame, request: Request) -> np.ndarray:
    """(trials, 2) sorted starts and stops, of trials on one clock."""
    spans = table[["start", "stop"]].to_numpy(float)[np.argsort(table["start"].to_numpy())]
    if request.take("merge_trials"):
        stops = np.maximum.accumulate(spans[:, 1])
        firsts = np.flatnonzero(np.r_[True, spans[1:, 0] >= stops[:-1] - 1e-6])
        spans = np.c_[spans[firsts, 0], stops[np.r_[firsts[1:] - 1, -1]]]
    if len(early := np.flatnonzero(spans[1:, 0] < spans[:-1, 1] - 1e-6)):
        (start, stop), (following, _) = spans[early[0] : early[0] + 2]
        raise UserError(
            f"Trials overlap: one runs from {start:g} to {stop:g} s, and the next starts at {following:g} s. "
            "So that no spike counts twice, join them with --merge-trials."
        )
    spans[:-1, 1] = np.minimum(spans[:-1, 1], spans[1:, 0])  # rounding may leave touching trials a hair apart
    return spans


def refuse_restart(times: np.ndarray, row: int, what: str) -> None:
    raise UserError(
        f"The times of {what} run back from {times[row - 1]:g} to {times[row]:g}, as when a clock starts again. Name "
        f"the column of the trials with --trial-column, or choose one part with --where. If all are on one clock, and "
        f"only out of order, give {proposal('trial_column', '')}."
    )
