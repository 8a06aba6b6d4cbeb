"""Times, columns and labels as users give them, checked."""

import re
from typing import Any

import numpy as np
import pandas as pd

from respona.errors import UserError, listed
from respona.io.cells import column_key
from respona.io.tables import in_natural_order, label_text
from respona.spikes.data.adapters import plain_times

LATEST_TIME = 1e11  # seconds; past any clock, and within what whole microseconds can count
SORTED_AT_ONCE = 500_000


def to_seconds(values: Any, what: str, latest: float = LATEST_TIME, copy: bool | None = True) -> np.ndarray:
    try:
        given = np.atleast_1d(plain_times(values))
        if given.dtype.kind in "mMbc":
            raise TypeError(f"they are of type {given.dtype}")
        times = np.array(given, float, copy=copy)
    except (TypeError, ValueError) as error:
        raise UserError(f"{what} must be numbers of seconds ({error}).") from None
    if times.size != len(times):
        raise UserError(f"{what} have shape {times.shape}. Give one time after another.")
    times = times.ravel()
    if len(times) and not -latest < times.min() <= times.max() < latest:
        bad = np.flatnonzero(~(np.abs(times) < latest))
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


def encode(labels: Any, what: str) -> tuple[np.ndarray, list[str]]:
    """Each label's index into the names, which are text. The indices have the smallest type that holds them."""
    given = pd.Categorical(pd.Series(labels))
    if len(missing := np.flatnonzero(given.codes < 0)):
        raise UserError(
            f"Row {missing[0] + 1} has no {what} ({len(missing):,} such in all). Fill it in or remove the row."
        )
    texts = np.array([label_text(value) for value in given.categories.tolist()], object)
    names = in_natural_order(set(texts[pd.unique(given.codes)]))
    if names == list(texts):
        return given.codes, names
    return pd.Index(names).get_indexer(texts).astype(given.codes.dtype)[given.codes], names


def without_points(names: list[str]) -> list[str]:
    """Where every name is a whole number that was written as a float, such as 7.0 or 7.000e+00, the numbers."""
    if not all(re.fullmatch(r"\d{1,15}\.\d+(e\+\d\d)?", name, re.ASCII) and float(name).is_integer() for name in names):
        return names
    whole = [label_text(float(name)) for name in names]
    return whole if len(set(whole)) == len(set(names)) else names


def by_label(times: np.ndarray, labels: Any) -> dict[str, np.ndarray]:
    """Each unit's times, in their given order."""
    codes, names = encode(labels, "unit")
    # A piece at a time, since the order of all rows would take twice the memory of the times.
    pieces = [slice(start, start + SORTED_AT_ONCE) for start in range(0, len(codes), SORTED_AT_ONCE)]
    counts = [np.bincount(codes[piece], minlength=len(names)) for piece in pieces]
    totals = sum(counts, np.zeros(len(names), int))
    grouped, next_place = np.empty_like(times), np.cumsum(totals) - totals
    for piece, count in zip(pieces, counts, strict=True):
        order = np.argsort(codes[piece], kind="stable")  # a radix sort, for small codes
        first_in_piece = np.cumsum(count) - count
        grouped[(next_place - first_in_piece).repeat(count) + np.arange(len(order))] = times[piece][order]
        next_place += count
    return dict(zip(without_points(names), np.split(grouped, next_place[:-1]), strict=False))
