"""What is known of each unit besides its spikes, such as its area."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from respona.errors import UserError, listed
from respona.io.tables import column_key, label_text
from respona.spikes.data.adapters import plain_arrays


def parse_unit_columns(table: Any, units: Sequence[str]) -> pd.DataFrame:
    """A row for each of `units`, in their order and indexed by name. A unit that the table lacks gets blanks."""
    if not isinstance(table, pd.DataFrame | Mapping):
        raise UserError("The units must be a table with a column named unit.")
    table = pd.DataFrame(plain_arrays(table)).rename(columns=column_key)
    if "unit" not in table and column_key(table.index.name) != "unit":
        raise UserError(f"The units have no column 'unit', only {listed(table)}. Name the one that says which unit.")
    names = pd.Index([label_text(name) for name in (table.pop("unit") if "unit" in table else table.index)], object)
    if names.has_duplicates:
        raise UserError(f"The table of units lists {listed(names[names.duplicated()].unique())} twice. Keep one row.")
    if not names.isin(units).any():
        raise UserError(
            f"The table of units names {listed(names, 4)}, and the recording {listed(units, 4)}. Match them."
        )
    return table.set_axis(names).reindex(pd.Index(units, object, name="unit"))
