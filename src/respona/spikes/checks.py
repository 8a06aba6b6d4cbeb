"""Times, columns and labels as users give them, checked."""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from respona.errors import UserError, listed
from respona.tables import column_key

LATEST_TIME = 1e11  # seconds; past any clock, and within what whole microseconds can count


def to_seconds(values: Any, what: str) -> np.ndarray:
    try:
        given = np.atleast_1d(values)
        if given.dtype.kind in "mMbc":
            raise TypeError(f"they are of type {given.dtype}")
        times = given.astype(float)
    except (TypeError, ValueError) as error:
        raise UserError(f"{what} must be numbers of seconds ({error}).") from None
    if times.size != len(times):
        raise UserError(f"{what} have shape {times.shape}. Give one time after another.")
    times = times.ravel()
    if len(bad := np.flatnonzero(~(np.abs(times) < LATEST_TIME))):
        raise UserError(
            f"{what} include {times[bad[0]]:g} at position {bad[0]}, from 0. "
            f"Times must be seconds, finite and below {LATEST_TIME:g}: correct or remove it."
        )
    return times


def columns_of(table: Any, required: list[str], what: str) -> dict[str, Any]:
    columns = {column_key(name): values for name, values in table.items()}
    if missing := [name for name in required if name not in columns]:
        raise UserError(f"The {what} have no column {listed(missing)}, only {listed(columns)}. Name one of those.")
    if len(set(lengths := {name: np.size(values) for name, values in columns.items()}.values())) > 1:
        raise UserError(
            f"The columns of the {what} have unequal lengths ({', '.join(map(str, lengths))}). "
            "Give each the same number of rows."
        )
    return columns


def in_natural_order(names: Iterable[str]) -> list[str]:
    """Numbers by value, and unit2 before unit10."""

    def key(name: str) -> tuple[Any, ...]:
        if re.fullmatch(r"-?\d+(\.\d+)?", name):
            return 0, float(name), name
        return 1, re.sub(r"\d+", lambda digits: digits[0].zfill(20), name), name

    return sorted(names, key=key)


def encode(labels: Any, what: str) -> tuple[np.ndarray, list[str]]:
    """Each label's index into the names, which are text."""
    codes, values = pd.factorize(pd.Series(labels))
    if len(missing := np.flatnonzero(codes < 0)):
        raise UserError(
            f"Row {missing[0] + 1} has no {what} ({len(missing):,} such in all). Fill it in or remove the row."
        )
    names = in_natural_order({str(value) for value in values})
    return pd.Index(names).get_indexer([str(value) for value in values])[codes], names
