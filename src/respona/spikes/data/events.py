"""The events table, checked."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from respona.errors import UserError, listed
from respona.io.tables import column_key, label_text
from respona.spikes.data.adapters import plain_events
from respona.spikes.data.checks import columns_of, encode, to_seconds


@dataclass(frozen=True)
class Events:
    """In the order of the table."""

    times: np.ndarray
    kinds: np.ndarray  # each event's index into names
    names: list[str]
    columns: dict[str, Any]
    rows: np.ndarray  # in the file, which may also have rows without a time

    @classmethod
    def parse(cls, events: Any, by: str | None, covariates: Sequence[str] = ()) -> "Events":
        events = plain_events(events)
        table = events if isinstance(events, pd.DataFrame | Mapping) else {"time": to_seconds(events, "Event times")}
        column = "type" if by is None else column_key(by)
        columns = columns_of(table, ["time", *([column] if by else []), *map(column_key, covariates)], "events")
        times = to_seconds(columns["time"], "Event times")
        if not len(times):
            raise UserError("There are no events. Give at least one.")
        if not column or column not in columns:
            return cls(times, np.zeros(len(times), np.intp), ["all"], columns, np.arange(len(times)))
        kinds, names = encode(columns[column], f"event {column!r}")
        kinds = kinds.astype(np.intp)
        check_distinct(names, column)
        return cls(times, kinds, names, columns, np.arange(len(times)))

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
