"""Tables of numbers under any names, a row for each sample."""

from itertools import islice

import numpy as np
import pandas as pd

from respona.errors import UserError, listed
from respona.io.cells import MISSING, NUMBER, column_key, is_clock, tidy, to_numbers
from respona.io.formats import format_of
from respona.io.tables import Table, open_text


def read_samples(table: Table, padded: bool = False) -> pd.DataFrame:
    """By name. A blank, NA or NaN is a missing value. Columns of labels or of wall-clock times stay text.

    Where columns are `padded` lists, a row is not a sample, and may be empty.
    """
    table.require([column_key(name) for name in table.header.names if column_key(name) in table.keys])
    if padded and not table.header.written and len(table.keys) > 1:
        raise UserError(
            f"The first row, {listed(table.first_rows[0], 3)}, might be names or values. Start each name with a letter."
        )
    cells = table.cells([], [*MISSING, ""]).set_axis(table.names, axis=1)
    if not len(filled := np.flatnonzero(cells.notna().any(axis=1))):
        raise UserError("The table has a header but no rows. Check the export.")
    timed = any("time" in key for key in table.keys) or format_of(table.path) == "parquet"
    cells = cells.iloc[filled if padded or timed else slice(filled[-1] + 1)]
    if len(filled) < len(cells) and (blank := _first_blank_row(table, len(cells))):
        raise UserError(
            f"Row {blank} below the header is empty, and might be a missing sample or none. "
            "Remove it, write NaN in it, or add a time column."
        )
    return pd.DataFrame({name: _parsed(column, table.header.separator) for name, column in cells.items()})


def _parsed(column: pd.Series, separator: str) -> np.ndarray:
    if column.dtype.kind not in "iuf" and not is_clock(column):
        labels = pd.Series(column.dropna().unique()).astype(str).str.strip()
        if labels.isin(["True", "False"]).all():
            return column.map({True: 1.0, False: 0.0, "True": 1.0, "False": 0.0}).to_numpy(float)
        if labels.str.fullmatch(NUMBER).mean() < 0.5:
            return column.map(lambda label: tidy(str(label)), na_action="ignore").to_numpy(object)
    return column.to_numpy(object) if is_clock(column) else to_numbers(column, separator, blanks=True)


def _first_blank_row(table: Table, rows: int) -> int | None:
    with open_text(table.path, table.role) as file:
        lines = islice((line for line in islice(file, table.header.skipped, None) if line.strip(" \n")), rows)
        return next((row for row, line in enumerate(lines, 1) if not line.strip(f'{table.header.separator}" \n')), None)
