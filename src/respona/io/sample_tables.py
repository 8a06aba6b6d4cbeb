"""Tables of numbers under any names, a row for each sample."""

import re
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from respona.errors import UserError, listed
from respona.io import tables
from respona.io.tables import MISSING, SEPARATORS

_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")
_REMEDY = "Give a column of numbers for each trace"


def read_samples(path: Path, role: str = "", padded: bool = False) -> pd.DataFrame:
    """A blank, NA or NaN is a missing value. A column of remarks, with no number in it, is left out.

    Where columns are `padded` lists, a row is not a sample, and may be empty.
    """
    with tables.reading(path):
        if tables.is_parquet(path):
            return tables.read_parquet(path).select_dtypes("number").astype(float)
        with tables.open_text(path, role) as file:
            skipped, separator, names = _find_header(tables.first_lines(file, tables.HEADER_WITHIN + 20), padded)
        table = tables.read_rows(path, role, skipped, separator, names, [], [*MISSING, ""])
        if not len(filled := np.flatnonzero(table.notna().any(axis=1))):
            raise UserError("The table has a header but no rows. Check the export.")
        table = table.iloc[filled if padded or "time" in map(tables.column_key, names) else slice(filled[-1] + 1)]
        if len(filled) < len(table) and (blank := _first_blank_row(path, role, skipped, separator, len(table))):
            raise UserError(
                f"Row {blank} below the header is empty, and might be a missing sample or none. "
                "Remove it, write NaN in it, or add a time column."
            )
        return pd.DataFrame({
            name: tables.to_numbers(column, separator, blanks=True)
            for name, column in table.items()
            if column.dtype.kind in "iuf" or column.astype(str).str.match(_NUMBER).any()
        })  # fmt: skip


def _first_blank_row(path: Path, role: str, skipped: int, separator: str, rows: int) -> int | None:
    with tables.open_text(path, role) as file:
        lines = islice((line for line in islice(file, skipped, None) if line.strip(" \n")), rows)
        return next((row for row, line in enumerate(lines, 1) if not line.strip(f'{separator}" \n')), None)


def _find_header(lines: list[str], named: bool) -> tuple[int, str, list[str]]:
    """The number of lines above the samples, their separator, and the columns' names, which several may need."""
    filled = {index: line.strip(" \n") for index, line in enumerate(lines) if line.strip("".join(SEPARATORS) + '"\n')}
    if not filled:
        raise UserError(f"The file is empty. {_REMEDY}.")
    last = list(filled.values())[-3:]
    separator = next((mark for mark in SEPARATORS if all(mark in line for line in last)), ";")
    places, rows = list(filled), [list(map(str.strip, tables.split_cells(line, separator))) for line in filled.values()]
    if (first := next((row for row, cells in enumerate(rows) if _mostly_numbers(cells)), None)) is None:
        raise UserError(f"There are no rows of numbers. {_REMEDY}.")
    cells, above = rows[first], rows[first - 1] if first else []
    whole_below = all(cell.lstrip("-").isdigit() for row in rows[first + 1 :] for cell in row if cell)
    if not (len(above) == len(cells) and all(above[1:])) and (numbered := _as_names(cells, whole_below)):
        header, skipped = numbered, places[first] + 1
    elif len(above) == len(cells):
        header, skipped = above, places[first - 1] + 1
    elif sum(map(bool, above)) > 1:
        raise UserError(f"The header names {len(above)} columns, and the rows have {len(cells)}. Name each.")
    elif above and len(cells) == 2 and separator == "," and whole_below:
        raise UserError("The rows might hold two columns, or one with decimal commas. Name both, or use points.")
    elif named and len(cells) > 1:
        raise UserError(f"The first row, {listed(cells, 3)}, might be names or values. Start each name with a letter.")
    else:
        header, skipped = list(map(str, range(len(cells)))), places[first]
    names = pd.Index([tables.tidy(name) or f"column {column + 1}" for column, name in enumerate(header)])
    if names.has_duplicates:
        raise UserError(f"The column {listed(names[names.duplicated()])} appears twice. Rename or remove one.")
    return skipped, separator, list(names)


def _mostly_numbers(cells: list[str]) -> bool:
    numbers = [bool(_NUMBER.fullmatch(cell)) or cell in MISSING for cell in cells if cell]
    return 2 * sum(numbers) >= len(numbers) and any(numbers)


def _as_names(cells: list[str], whole_below: bool) -> list[str] | None:
    """Cells are often named by number. Samples do not count up, and are not distinct whole numbers unless all are."""
    numbers = [cell for cell in cells if _NUMBER.fullmatch(cell)]
    values = [float(cell.replace(",", ".")) for cell in numbers]
    if len(values) > 1 and any(values == list(range(start, start + len(values))) for start in (0, 1)):
        return [
            str(round(values[numbers.index(cell)])) if cell in numbers and not cell.isdigit() else cell
            for cell in cells
        ]
    distinct = all(map(str.isdigit, numbers)) and 0 < len(set(numbers)) == len(numbers)
    return cells if distinct and not whole_below else None
