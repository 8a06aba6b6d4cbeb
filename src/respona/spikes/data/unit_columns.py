"""What is known of each unit besides its spikes, such as its area."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from respona.errors import UserError, listed
from respona.io.cells import column_key
from respona.io.tables import label_text
from respona.spikes.data.adapters import plain_arrays
from respona.spikes.data.checks import without_points
from respona.spikes.data.columns import UNIT, matching


def parse_unit_columns(table: Any, units: Sequence[str]) -> pd.DataFrame:
    """A row for each of `units`, in their order and indexed by name. A unit that the table lacks gets blanks."""
    if not isinstance(table, pd.DataFrame | Mapping):
        raise UserError("The units must be a table with a column named unit.")
    table = _with_unit(pd.DataFrame(plain_arrays(table)))
    names = pd.Index(without_points([label_text(name) for name in table.pop("unit")]), object)
    if names.has_duplicates:
        raise UserError(f"The table of units lists {listed(names[names.duplicated()].unique())} twice. Keep one row.")
    if not names.isin(units).any():
        raise UserError(
            f"The table of units names {listed(names, 4)}, and the recording {listed(units, 4)}. Match them."
        )
    return table.set_axis(names).reindex(pd.Index(units, object, name="unit"))


def short_names(units: Sequence[str], session: str) -> dict[str, str]:
    """Where all of a named session's units start with its name, as 02_09_TT2_1 does, the rest of each."""
    rests = {
        unit: unit[len(session) + 1 :]
        for unit in units
        if unit.startswith(session) and unit[len(session) :][:1] in "_-./ "
    }
    return rests if session and len(rests) == len(units) and all(rests.values()) else {}


def rows_of_session(table: pd.DataFrame, session: str | Path, short: dict[str, str]) -> pd.DataFrame:
    """From a table that may list several recordings' units, under their `short` names.

    `session` is the recording's name, or else its path, of which the table may give any one part.
    """
    table = _with_unit(table)
    if column := next((key for key in ("session", "recording") if key in table), None):
        known = (
            {session}
            if isinstance(session, str)
            else {*session.resolve().parts, session.name.partition(".")[0], str(session)}
        )
        if len(found := known & set(table[column])) == 1:
            table = table[table[column] == found.pop()]
        elif isinstance(session, str) or table[column].nunique() > 1:
            raise UserError(
                f"The units' {column!r} must name {str(session)!r} once, and holds {listed(table[column].unique())}."
            )
        table = table.drop(columns=column)
    names = (label_text(name).removeprefix(f"{session}/") for name in table["unit"])
    return table.assign(unit=[short.get(name, name) for name in names])


def _with_unit(table: pd.DataFrame) -> pd.DataFrame:
    """With the column that names the units called `unit`."""
    table = table.rename(columns=column_key)
    if "unit" in table:
        return table
    if len(found := matching(UNIT, table) or [key for key in table if key == "id"]) == 1:
        return table.rename(columns={found[0]: "unit"})
    if not UNIT.fullmatch(column_key(table.index.name)):
        raise UserError(f"The units have no column 'unit', only {listed(table)}. Name the one that says which unit.")
    return table.assign(unit=table.index)
