"""Delimited text, Excel and Parquet tables, read as people save them."""

import csv
import gzip
import io
import re
import warnings
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import islice
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd
from pandas.api.types import union_categoricals

from respona.compute.memory import release_freed_memory
from respona.errors import UserError, about, listed
from respona.io import arrays
from respona.io.cells import MISSING, NUMBER, PADDING, column_key, tidy, to_numbers
from respona.io.formats import format_of
from respona.io.headers import Header, find_header, split_cells

HEADER_WITHIN, LONGEST_LINE = 120, 2**22  # lines, and characters
EXCEL_ROWS = 2**20
ROWS_AT_ONCE = 2**20
_TOTALS = ("total", "grand total", "sum", "mean", "average")


def label_text(value: object) -> str:
    """7.0 is 7, as a spreadsheet or MATLAB means it."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def in_natural_order(names: Iterable[str]) -> list[str]:
    """Numbers by value, also within names and whatever the letter case: unit2 before Unit10, and a0.25 before a0.5."""

    def padded(number: re.Match[str]) -> str:
        return number[1].zfill(20) + (number[2] or "").ljust(20, "0")

    def key(name: str) -> tuple[Any, ...]:
        if re.fullmatch(r"-?\d+(\.\d+)?", name):
            return 0, float(name), name
        return 1, re.sub(r"(\d+)(?:\.(\d+))?", padded, name.lower()), name

    return sorted(names, key=key)


@dataclass(frozen=True)
class Table:
    """A file whose header has been found. Its errors do not name it: read it within `about(path)`."""

    path: Path
    role: str  # of several Excel sheets, the one of this name is read
    header: Header
    first_rows: list[list[str]]

    @classmethod
    def open(cls, path: Path, role: str = "", expected: Collection[str] = ()) -> "Table":
        """The `expected` keys help to find the header, but need not be there."""
        if not path.is_file():
            raise UserError(f"It {'is not a file' if path.exists() else 'does not exist'}. Check the path.")
        with _explained():
            arrays.check_gzip(path) if format_of(path) == "gzip" else arrays.check_bytes(path.stat().st_size)
            if format_of(path) == "parquet":
                return cls(path, role, Header(_parquet_names(path)), [])
            with open_text(path, role) as file:
                lines = _first_lines(file)
            header = find_header(lines, expected)
            return cls(path, role, header, [split_cells(line, header.separator) for line in lines[header.skipped :]])

    @cached_property
    def names(self) -> list[str]:
        """As written. A column without one, or with an earlier column's, is called by its place."""
        names: dict[str, str] = {}
        for place, written in enumerate(self.header.names, start=1):
            name = tidy(written) or ""
            if not column_key(name) or column_key(name) in names:
                name = f"column {place}"
            while column_key(name) in names:
                name += "'"
            names[column_key(name)] = name
        return list(names.values())

    @cached_property
    def keys(self) -> list[str]:
        return [column_key(name) for name in self.names]

    @property
    def measurements(self) -> list[str]:
        """The keys of columns that start with many different fractions, as amplitudes do and labels do not."""
        found = []
        for place, key in enumerate(self.keys):
            cells = {row[place] for row in self.first_rows if place < len(row)}
            if len(cells) > 50 and all(map(NUMBER.fullmatch, cells)) and not all(cell.isdigit() for cell in cells):
                found.append(key)
        return found

    def holds_lists(self, key: str) -> bool:
        """Such as [0.5, 1.25], which is how pandas writes a cell of several times."""
        place = self.keys.index(key) if key in self.keys else len(self.keys)
        return any(row[place].startswith("[") for row in self.first_rows if place < len(row))

    def require(self, keys: Sequence[str], remedy: str = "Give the columns those names") -> None:
        """Each must be there, once."""
        if missing := [key for key in keys if key not in self.keys]:
            held = f"the header seems to hold {listed(self.keys)}" if self.header.written else "there is no header"
            raise UserError(f"There is no column {listed(missing)}; {held}. {remedy}.")
        written = pd.Index([column_key(name) for name in self.header.names])
        if twice := [key for key in written[written.duplicated()].unique() if key in keys]:
            raise UserError(f"The column {listed(twice)} appears twice. Rename or remove one.")

    def read(
        self,
        numbers: Sequence[str] = (),
        *,
        blanks: Collection[str] = (),
        inferred: Collection[str] = (),
        allow_empty: bool = False,
    ) -> pd.DataFrame:
        """By key. `numbers` become finite floats, or NaN in the `blanks` among them; all else is text.

        The `inferred` columns are left as pandas parses them, which is faster than text. Empty rows are not counted.
        """
        text = [key for key in self.keys if key not in (*numbers, *inferred)]
        table = self.cells(text, missing=[""])  # a unit may be called NA
        for key in text:
            table[key] = _relabelled(table[key], lambda label: tidy(label_text(label)))
        table = _without_padding(table, [*numbers, *inferred])
        table.attrs["separator"] = self.header.separator  # by which to tell decimal commas later
        if table.empty:
            if allow_empty:
                return table
            raise UserError("The table has a header but no rows. Check the export.")
        _check_no_total(table[text])
        for key in numbers:
            table[key] = pd.Series(to_numbers(table[key], self.header.separator, key in blanks), copy=False)
        return table

    def cells(self, text: Sequence[str], missing: list[str]) -> pd.DataFrame:
        """By key, as pandas parses them. The `text` columns become categories, a piece at a time to save memory."""
        if format_of(self.path) == "parquet":
            return _read_parquet(self.path).set_axis(self.keys, axis=1)
        with _explained(), open_text(self.path, self.role) as file, warnings.catch_warnings():
            warnings.simplefilter("error", pd.errors.ParserWarning)  # pandas would cut long rows short
            warnings.simplefilter("ignore", pd.errors.DtypeWarning)  # to_numbers deals with mixed columns
            for _ in range(self.header.skipped):
                file.readline()
            reader = pd.read_csv(
                file,
                sep=r"\s+" if self.header.separator == " " else self.header.separator,
                names=self.keys,
                index_col=False,
                dtype=dict.fromkeys(text, object),  # as a category, 007 would become 7
                skipinitialspace=True,
                keep_default_na=False,
                na_values=missing,
                chunksize=ROWS_AT_ONCE,
            )
            pieces = [_compact(piece, text) for piece in reader]
        labels = {key: union_categoricals([piece.pop(key) for piece in pieces]) for key in text}
        whole = pd.concat(pieces, ignore_index=True)
        if len(pieces) > 1:
            pieces.clear()
            release_freed_memory()
        return whole.assign(**labels)[self.keys]


def read_table(
    path: Path, numbers: Sequence[str], labels: Sequence[str] = (), *, role: str = "", allow_empty: bool = False
) -> pd.DataFrame:
    """A table that has these columns; see `Table.read`."""
    with about(path):
        table = Table.open(path, role, [*labels, *numbers])
        table.require([*labels, *numbers])
        return table.read(numbers, allow_empty=allow_empty)


def _relabelled(column: pd.Series, rename: Callable[[Any], str | None]) -> pd.Categorical:
    """Each distinct value is renamed once. Labels that become alike are merged."""
    labels = pd.Categorical(column)
    renamed = pd.Categorical([*map(rename, labels.categories), None])
    return renamed[labels.codes]


def _without_padding(table: pd.DataFrame, numbers: Sequence[str]) -> pd.DataFrame:
    """A row of nothing but NA is empty, though a unit may be called NA."""
    if not numbers or any(table[name].dtype.kind not in "iuf" for name in numbers):
        table = table[~(table.isna() | table.isin(PADDING)).all(axis=1)]
    filled = table.notna().any(axis=1)
    return (table if filled.all() else table[filled]).reset_index(drop=True)


def numbers_or_labels(values: Any, name: str, rows: np.ndarray | None = None) -> pd.Series:
    """Floats if most of the values are numbers, and text otherwise. A blank or NA is missing.

    `rows` say where in the file the values stand, if they are not its whole column.
    """
    column = pd.Series(np.asarray(values), name=name)
    if column.dtype.kind not in "iufb":
        column = column.where(column.notna() & ~column.isin(MISSING)).map(str, na_action="ignore").astype(object)
        if pd.to_numeric(column.dropna().str.replace(",", "."), errors="coerce").notna().mean() <= 0.5:
            return column
    return pd.Series(to_numbers(column.astype(float) if column.dtype == bool else column, ",", True, rows))


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except (UnicodeError, OSError, EOFError, zlib.error, csv.Error) as error:
        raise UserError(f"Cannot be read as a table ({error}). Save it as UTF-8 CSV or .xlsx.") from None
    except (pd.errors.ParserError, pd.errors.ParserWarning) as error:
        raise UserError(
            f"The rows do not match the header ({str(error).strip()}). Give every column a name, "
            "and quote any value that holds the separator."
        ) from None


def open_text(path: Path, role: str = "") -> IO[str]:
    if format_of(path) == "excel":
        return io.StringIO(_sheet_as_text(path.resolve(), role, path.stat().st_mtime_ns, path.stat().st_size))
    return (gzip.open if format_of(path) == "gzip" else open)(path, "rt", encoding="utf-8-sig")


@lru_cache(maxsize=1)  # a table is opened for its header and again for its rows
def _sheet_as_text(path: Path, role: str, *version: int) -> str:
    arrays.check_zip(path)
    with arrays.foreign("an Excel workbook"), pd.ExcelFile(path, engine="openpyxl") as book:
        filled = [name for name in book.sheet_names if not book.parse(name, header=None, nrows=HEADER_WITHIN).empty]
        if len(chosen := [name for name in filled if column_key(name) == role] or filled) > 1:
            raise UserError(f"The workbook has the sheets {listed(chosen)}. Name one {role!r}, or keep only one.")
        sheet = book.parse(chosen[0], header=None, dtype=object, na_filter=False) if chosen else pd.DataFrame()
    if len(sheet) >= EXCEL_ROWS:
        raise UserError(
            "The sheet is full, so Excel has probably cut the table short. Export it as CSV from its source."
        )
    return sheet.to_csv(sep="\t", header=False, index=False)


def _parquet_names(path: Path) -> list[str]:
    from pyarrow import parquet

    with arrays.foreign("Parquet"):
        metadata = parquet.read_metadata(path)
        arrays.check_bytes(8 * metadata.num_rows * metadata.num_columns)
        return list(_plain_frame(parquet.read_schema(path).empty_table()))


def _read_parquet(path: Path) -> pd.DataFrame:
    from pyarrow import parquet

    with arrays.foreign("Parquet"):
        return _plain_frame(parquet.read_table(path))


def _plain_frame(table: Any) -> pd.DataFrame:
    """A list of times in each row becomes a row for each time. Other lists, such as waveforms, are left out."""
    nested = [column.name for column in table.schema if column.type.num_fields]
    frame = table.to_pandas()
    frame = frame.reset_index(drop=not any(frame.index.names) or set(frame.index.names) <= set(frame))
    if times := [name for name in nested if column_key(name) in ("time", "spike_times")]:
        frame = frame.explode(times[0], ignore_index=True).dropna(subset=times[0]).infer_objects()
    return frame.drop(columns=[name for name in nested if name not in times[:1]]).rename(columns=str)


def _compact(piece: pd.DataFrame, text: Sequence[str]) -> pd.DataFrame:
    for name in text:
        codes, labels = pd.factorize(piece[name].to_numpy())
        piece[name] = pd.Categorical.from_codes(codes, pd.Index(labels, object), validate=False)
    return piece.astype(dict.fromkeys(piece.select_dtypes(bool), object))  # or True would join the numbers as 1


def _first_lines(file: IO[str]) -> list[str]:
    lines = list(islice(iter(lambda: file.readline(LONGEST_LINE), ""), HEADER_WITHIN))
    if any(len(line) == LONGEST_LINE for line in lines):
        raise UserError(f"A line runs past {LONGEST_LINE:,} characters. Give a row for each spike, event or sample.")
    return lines


def _check_no_total(labels: pd.DataFrame) -> None:
    for _, column in labels.items():
        if str(last := column.iloc[-1]).lower().rstrip(":") in _TOTALS and (column == last).sum() == 1:
            raise UserError(f"The last row is marked {last!r}, so it seems to sum up the others. Remove it.")
