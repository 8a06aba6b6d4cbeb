"""Where the header of a delimited table is, what separates its columns, and what they are called."""

import csv
import re
from collections.abc import Collection
from dataclasses import dataclass, field

from respona.errors import UserError
from respona.io.cells import MISSING, NUMBER, column_key, is_time_name, is_value, tidy

SEPARATORS = (";", "\t", ",", "|", " ")
_STATUSES = {"accepted", "rejected", "undecided"}  # Inscopix writes one under each cell's name
_UNIT = re.compile(r"[(\[].*[)\]]|-+|%|[mµu]?(s|sec|v)|seconds|hz|a\.?u\.?|[cm]?m(/s)?|deg|rad|px|df/f")


@dataclass(frozen=True)
class Header:
    names: list[str]  # as written, so perhaps blank or repeated
    skipped: int = 0  # the lines above the first row
    separator: str = "\t"
    written: bool = True  # if not, the columns are numbered from 0
    statuses: dict[str, str] = field(default_factory=dict)  # by name, from a second row


def find_header(lines: list[str], expected: Collection[str] = ()) -> Header:
    """Among a file's first lines: the one that names a time or the `expected` keys, or else that above the numbers."""
    filled = {at: line.strip(" \n") for at, line in enumerate(lines) if line.strip("".join(SEPARATORS) + '"\n')}
    if not filled:
        raise UserError("The file is empty. Check the export.")
    return _by_names(filled, expected) or _above_numbers(filled)


def split_cells(line: str, separator: str) -> list[str]:
    cells = next(csv.reader([line.strip(" \n").removeprefix("# ")], delimiter=separator, skipinitialspace=True), [])
    return [cell.strip() for cell in cells]


def _by_names(lines: dict[int, str], expected: Collection[str]) -> Header | None:
    """The first line with the most such names. A time counts only if there are times below it."""
    places, best, best_rank = list(lines), None, (0, False)
    for row, place in enumerate(places):
        if not any(name in lines[place].lower() for name in ("time", *(key.split(" ")[0] for key in expected))):
            continue
        for separator in SEPARATORS:
            cells, *below = (split_cells(lines[at], separator) for at in places[row : row + 4])
            if separator == " " and not _is_spaced_header(lines[place], cells, below):
                continue
            keys = [column_key(cell) for cell in cells]
            times = [column for column, key in enumerate(keys) if is_time_name(key) or key in expected]
            timed = any(is_value(cells[column]) for cells in below[:1] for column in times if column < len(cells))
            if below and _is_second_row(below[0]):
                timed = bool(times)
            if (rank := (len(set(keys) & set(expected)), timed)) > best_rank:
                best, best_rank = (row, separator), rank
    if best is None:
        return None
    row, separator = best
    rows = [split_cells(lines[at], separator) for at in places[: row + 2]]
    if len(rows) > row + 1 and _is_second_row(rows[-1]) and len(rows[-1]) == len(rows[row]):
        row += 1
    return _header_of(rows[: row + 1], places[row] + 1, separator)


def _is_spaced_header(line: str, cells: list[str], below: list[list[str]]) -> bool:
    """Spaces also part the words of a title, so they count only where numbers follow in step."""
    return not set(line) & set(SEPARATORS[:-1]) and any(
        len(row) == len(cells) and any(cell[-1:].isdigit() for cell in row) for row in below[:1]
    )


def _above_numbers(lines: dict[int, str]) -> Header:
    last = list(lines.values())[-3:]
    separator = next((mark for mark in SEPARATORS if all(mark in line for line in last)), ";")
    if separator == " " and all(map(is_value, last)):  # a date and its time
        separator = ";"
    places, rows = list(lines), [split_cells(line, separator) for line in lines.values()]
    numeric = {column for row in rows[-3:] for column, cell in enumerate(row) if is_value(cell)}
    if (first := next((row for row, cells in enumerate(rows) if _is_row(cells, numeric)), None)) is None:
        widest = max(range(len(rows)), key=lambda row: len(rows[row]))  # a table of text, or of no rows
        return Header(rows[widest], places[widest] + 1, separator)
    cells, above = rows[first], rows[first - 1] if first else []
    whole_below = all(cell.lstrip("-").isdigit() for row in rows[first + 1 :] for cell in row if NUMBER.fullmatch(cell))
    if not (len(above) == len(cells) and all(above[1:])) and (numbered := _as_names(cells, whole_below)):
        return Header(numbered, places[first] + 1, separator)
    if len(above) == len(cells):
        return _header_of(rows[:first], places[first - 1] + 1, separator)
    if sum(map(bool, above)) > 1:
        raise UserError(f"The header names {len(above)} columns, and the rows have {len(cells)}. Name each.")
    if above and len(cells) == 2 and separator == "," and whole_below:
        raise UserError("The rows might hold two columns, or one with decimal commas. Name both, or use points.")
    return Header(list(map(str, range(len(cells)))), places[first], separator, written=False)


def _is_row(cells: list[str], numeric: set[int]) -> bool:
    """Whether it has mostly numbers where the last rows have them."""
    held = [cell for column, cell in enumerate(cells) if cell and (column in numeric or not numeric or is_value(cell))]
    values = [is_value(cell) or cell in MISSING for cell in held]
    return any(values) and 2 * sum(values) >= len(values)


def _as_names(cells: list[str], whole_below: bool) -> list[str] | None:
    """Cells are often named by number. Samples do not count up, and are not distinct whole numbers unless all are."""
    numbers = [cell for cell in cells if NUMBER.fullmatch(cell)]
    values = [float(cell.replace(",", ".")) for cell in numbers]
    if len(values) > 1 and any(values == list(range(start, start + len(values))) for start in (0, 1)):
        whole = {cell: str(round(value)) for cell, value in zip(numbers, values, strict=True) if not cell.isdigit()}
        return [whole.get(cell, cell) for cell in cells]
    distinct = all(map(str.isdigit, numbers)) and 0 < len(set(numbers)) == len(numbers)
    return cells if distinct and not whole_below and not any(is_value(cell) for cell in {*cells} - {*numbers}) else None


def _is_second_row(cells: list[str]) -> bool:
    """Of units, or of statuses, under the names."""
    held = [cell.lower() for cell in cells if cell]
    return bool(held) and (_has_statuses(cells) or all(_UNIT.fullmatch(cell) for cell in held))


def _has_statuses(cells: list[str]) -> bool:
    return not any(map(is_value, cells)) and any(cell.lower() in _STATUSES for cell in cells)


def _header_of(rows: list[list[str]], skipped: int, separator: str) -> Header:
    """The last of these rows ends the header. The one above belongs to it where the last does not name the columns."""
    names, above = rows[-1], rows[-2] if len(rows) > 1 else []
    if len(above) != len(names):
        return Header(names, skipped, separator)
    if _has_statuses(names):
        pairs = list(zip(above, names, strict=True))
        statuses = {tidy(name) or "": status.lower() for name, status in pairs if status.lower() in _STATUSES}
        return Header([name or below.split("/")[0] for name, below in pairs], skipped, separator, statuses=statuses)
    if _is_second_row(names) and all(above[1:]):
        # Only a time's unit matters to the fit.
        units = [unit.strip("()[]") if re.fullmatch(r"\W*[mµu]s(ec)?\W*", unit) else "" for unit in names]
        return Header(
            [f"{name} ({unit})" if unit else name for name, unit in zip(above, units, strict=True)], skipped, separator
        )
    repeated = {name for name in names if name and names.count(name) > 1}
    if repeated and sum(map(bool, above)) > 1:  # groups of columns, such as a body part over its x and y
        groups = [next((group for group in above[column::-1] if group), "") for column in range(len(above))]
        names = [f"{group}_{name}" if name in repeated else name for group, name in zip(groups, names, strict=True)]
    return Header(names, skipped, separator)
