"""The events table, checked."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from respona.errors import UserError, listed
from respona.io.cells import column_key
from respona.io.tables import label_text
from respona.spikes.data.checks import columns_of, to_seconds
from respona.spikes.data.columns import joined_labels
from respona.spikes.data.inputs import given_events
from respona.spikes.data.request import Request, proposal, split_keys
from respona.spikes.settings import SpikeSettings


@dataclass(frozen=True)
class Events:
    """In the order of the table."""

    times: np.ndarray
    kinds: np.ndarray  # each event's index into names
    names: list[str]
    columns: dict[str, Any]
    rows: np.ndarray  # in the file, which may also have rows without a time

    @classmethod
    def parse(cls, events: Any, settings: SpikeSettings, pooled: bool) -> "Events":
        """From any form that `SpikeModel.fit` takes, for a prediction. Unless `pooled`, they must have their types."""
        table = given_events(events, Request.of(settings))
        return cls.from_table(table, "" if pooled else settings.by or "type", settings.covariates)

    @classmethod
    def from_table(cls, table: pd.DataFrame, by: str | None, covariates: Sequence[str] = ()) -> "Events":
        """From one that `event_table` returned. Several columns `by` give names such as reward_large."""
        keys = [key for key in ["type"] if key in table] if by is None else split_keys(by, list(table))
        columns = columns_of(table.reset_index(drop=True), ["time", *keys, *map(column_key, covariates)], "events")
        times = to_seconds(columns["time"], "Event times")
        if not len(times):
            raise UserError("There are no events. Give at least one.")
        kinds, names = np.zeros(len(times), np.intp), ["all"]
        if keys:
            labels = joined_labels(table, keys, f"event {keys[0]!r}")
            kinds, names = labels.codes.astype(np.intp), list(labels.categories)
            check_distinct(names, ",".join(keys))
        return cls(times, kinds, names, columns, table.index.to_numpy())

    def check_repeats(self) -> None:
        """A fit leaves out a row that repeats another's time and kernel. Most rows would point to a misreading."""
        table = pd.DataFrame({"time": self.times, "kind": self.kinds})
        if len(table) < 6 or table.duplicated().mean() <= 0.5:
            return
        remedy = "Do they count within trials, or were they rounded? See --trial-column and --event-times"
        for key, column in self.columns.items():
            if (
                key != "time"
                and pd.Series(column).nunique() <= 50
                and not table.assign(other=column).duplicated().any()
            ):
                remedy = f"They differ in {key!r}: choose one of its values with --where, or give {proposal('by', key)}"
        raise UserError(f"The {len(table):,} events have only {len(set(self.times)):,} different times. {remedy}.")

    def as_text(self, rows: np.ndarray) -> dict[str, list[str | None]]:
        return {
            name: [
                None if pd.isna(value) is True else label_text(value)
                for value in np.asarray(values, object).ravel()[rows]
            ]
            for name, values in self.columns.items()
        }


def check_distinct(labels: list[str], column: str) -> None:
    if (
        alike := pd.Index(labels, dtype=object)
        .str.normalize("NFKC")
        .str.casefold()
        .str.rstrip(".")
        .duplicated(keep=False)
    ).any():
        raise UserError(
            f"In the events' column {column!r}, {listed(np.array(labels)[alike])} differ only in letter case or a "
            "stop. Spell them alike if they are one type, or name them apart."
        )
