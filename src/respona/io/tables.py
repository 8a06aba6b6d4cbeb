"""Delimited text, Excel and Parquet tables, read as people save them."""

import csv
import gzip
import io
import re
import unicodedata
import warnings
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd
from pandas.api.types import union_categoricals

from respona.errors import UserError, about, listed
from respona.io import arrays

SEPARATORS = (";", "\t", ",", "|", " ")
HEADER_WITHIN, LONGEST_LINE = 100, 2**22  # lines, and characters
PADDING = ["NA", "N/A", "n/a", "#N/A"]
MISSING = [*PADDING, "NaN", "nan"]
EXCEL_ROWS = 2**20
ROWS_AT_ONCE = 2**20
_RENAME = "Give the columns those names"
_TOTALS = ("total", "grand total", "sum", "mean", "average")


def column_key(name: object) -> str:
    """A column's name without letter case, stray spaces, or a unit of seconds."""
    return re.sub(r"\s*[(\[](s|sec|seconds)[)\]]$", "", str(name).strip().lower())


class MissingColumn(UserError):
    def __init__(self, missing: Sequence[str], present: Sequence[str]) -> None:
        super().__init__(
            f"There is no column {listed(missing)}; the header seems to hold {listed(present)}. {_RENAME}."
        )
        self.present = present

    def remedied(self, remedy: str) -> UserError:
        return UserError(str(self).removesuffix(f"{_RENAME}.") + f"{remedy}.")


def label_text(value: object) -> str:
    """7.0 is 7, as a spreadsheet or MATLAB means it."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def in_natural_order(names: Iterable[str]) -> list[str]:
    """Numbers by value, and unit2 before unit10."""

    def key(name: str) -> tuple[Any, ...]:
        if re.fullmatch(r"-?\d+(\.\d+)?", name):
            return 0, float(name), name
        return 1, re.sub(r"\d+", lambda digits: digits[0].zfill(20), name), name

    return sorted(names, key=key)


def read_table(
    path: Path,
    numbers: Sequence[str],
    labels: Sequence[str] = (),
    *,
    role: str = "",
    blanks: bool = False,
    allow_empty: bool = False,
) -> pd.DataFrame:
    """A table that has these columns, named by `column_key`. Of several Excel sheets, that named `role` is read.

    `numbers` become finite floats, or with `blanks` NaN, and all other columns text. Empty rows are not counted.
    """
    with reading(path):
        table, separator = _parse(path, role, [*labels, *numbers], numbers)
        for name in table.columns.difference(numbers):
            table[name] = _relabelled(table[name], tidy)
        table = _without_padding(table, numbers, blanks)
        if table.empty:
            if allow_empty:
                return table
            raise UserError("The table has a header but no rows. Check the export.")
        _check_no_total(table.drop(columns=list(numbers)))
        for name in numbers:
            table[name] = pd.Series(to_numbers(table[name], separator, blanks), copy=False)
    return table


def _relabelled(column: pd.Series, rename: Callable[[Any], str | None]) -> pd.Categorical:
    """Each distinct value is renamed once. Labels that become alike are merged."""
    labels = pd.Categorical(column)
    renamed = pd.Categorical([*map(rename, labels.categories), None])
    return renamed[labels.codes]


def _without_padding(table: pd.DataFrame, numbers: Sequence[str], blanks: bool) -> pd.DataFrame:
    """A row of nothing but NA is empty, though a unit may be called NA."""
    if any(table[name].dtype.kind not in "iuf" for name in numbers):
        table = table[~(table.isna() | table.isin(PADDING)).all(axis=1)]
        table = table.assign(**{name: table[name].mask(table[name].isin(MISSING)) for name in numbers if blanks})
    filled = table.notna().any(axis=1)
    return (table if filled.all() else table[filled]).reset_index(drop=True)


def numbers_or_labels(values: Any, name: str) -> pd.Series:
    """Floats if most of the values are numbers, and text otherwise. A blank or NA is missing."""
    column = pd.Series(np.asarray(values), name=name)
    if column.dtype.kind not in "iufb":
        column = column.where(column.notna() & ~column.isin(MISSING)).map(str, na_action="ignore").astype(object)
        if pd.to_numeric(column.dropna().str.replace(",", "."), errors="coerce").notna().mean() <= 0.5:
            return column
    return pd.Series(to_numbers(column.astype(float) if column.dtype == bool else column, ",", blanks=True))


@contextmanager
def reading(path: Path) -> Iterator[None]:
    if not path.is_file():
        raise UserError(f"{path} {'is not a file' if path.exists() else 'does not exist'}. Check the path.")
    with about(path):
        try:
            arrays.check_gzip(path) if path.suffix.lower() == ".gz" else arrays.check_bytes(path.stat().st_size)
            yield
        except (UnicodeError, OSError, EOFError, zlib.error, csv.Error) as error:
            raise UserError(f"Cannot be read as a table ({error}). Save it as UTF-8 CSV or .xlsx.") from None
        except (pd.errors.ParserError, pd.errors.ParserWarning) as error:
            raise UserError(
                f"The rows do not match the header ({str(error).strip()}). Give every column a name, "
                "and quote any value that holds the separator."
            ) from None


def open_text(path: Path, role: str = "") -> IO[str]:
    if (suffix := path.suffix.lower()) in (".xlsx", ".xlsm"):
        return io.StringIO(_sheet_as_text(path.resolve(), role, path.stat().st_mtime_ns, path.stat().st_size))
    return (gzip.open if suffix == ".gz" else open)(path, "rt", encoding="utf-8-sig")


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


def is_parquet(path: Path) -> bool:
    return path.suffix.lower() in (".parquet", ".pq")


def read_parquet(path: Path) -> pd.DataFrame:
    from pyarrow import parquet

    with arrays.foreign("Parquet"):
        metadata = parquet.read_metadata(path)
        arrays.check_bytes(8 * metadata.num_rows * metadata.num_columns)
        table = parquet.read_table(path)
        nested = [own.name for own in table.schema if own.type.num_fields]  # such as waveforms
        frame = table.to_pandas()
        frame = frame.reset_index(drop=not any(frame.index.names) or set(frame.index.names) <= set(frame))
    if times := [name for name in nested if column_key(name) == "time"]:
        frame = frame.explode(times[0], ignore_index=True).dropna(subset=times[0]).infer_objects()
    return frame.drop(columns=[name for name in nested if name not in times]).rename(columns=str)


def _parse(path: Path, role: str, required: Sequence[str], numbers: Sequence[str]) -> tuple[pd.DataFrame, str]:
    if is_parquet(path):
        table = read_parquet(path).rename(columns=column_key)
        if missing := [name for name in required if name not in table]:
            raise MissingColumn(missing, list(table))
        _check_once(list(table), list(table))
        return table.assign(
            **{name: _relabelled(table[name], label_text) for name in table if name not in numbers}
        ), "\t"
    with open_text(path, role) as file:
        above, separator, names = _find_header(first_lines(file, HEADER_WITHIN), required)
    text = [name for name in names if name not in numbers]
    return read_rows(path, role, above + 1, separator, names, text, [""]), separator  # a unit may be called NA


def read_rows(
    path: Path, role: str, skipped: int, separator: str, names: list[str], text: list[str], missing: list[str]
) -> pd.DataFrame:
    """The `text` columns become categories, a piece at a time to save memory."""
    with open_text(path, role) as file, warnings.catch_warnings():
        warnings.simplefilter("error", pd.errors.ParserWarning)  # pandas would cut long rows short
        warnings.simplefilter("ignore", pd.errors.DtypeWarning)  # to_numbers deals with mixed columns
        for _ in range(skipped):
            file.readline()
        reader = pd.read_csv(
            file,
            sep=r"\s+" if separator == " " else separator,
            names=names,
            index_col=False,
            dtype=dict.fromkeys(text, object),  # as a category, 007 would become 7
            skipinitialspace=True,
            keep_default_na=False,
            na_values=missing,
            chunksize=ROWS_AT_ONCE,
        )
        pieces = [_compact(piece, text) for piece in reader]
    labels = {name: union_categoricals([piece.pop(name) for piece in pieces]) for name in text}
    return pd.concat(pieces, ignore_index=True).assign(**labels)[names]


def _compact(piece: pd.DataFrame, text: list[str]) -> pd.DataFrame:
    for name in text:
        codes, labels = pd.factorize(piece[name].to_numpy())
        piece[name] = pd.Categorical.from_codes(codes, pd.Index(labels, object), validate=False)
    return piece.astype(dict.fromkeys(piece.select_dtypes(bool), object))  # or True would join the numbers as 1


def first_lines(file: IO[str], count: int) -> list[str]:
    lines = list(islice(iter(lambda: file.readline(LONGEST_LINE), ""), count))
    if any(len(line) == LONGEST_LINE for line in lines):
        raise UserError(f"A line runs past {LONGEST_LINE:,} characters. Give a row for each spike, event or sample.")
    return lines


def _check_once(names: list[str], required: Sequence[str]) -> None:
    if twice := sorted({name for name in required if names.count(name) > 1}):
        raise UserError(f"The column {listed(twice)} appears twice. Rename or remove one.")


def split_cells(line: str, separator: str) -> list[str]:
    return next(csv.reader([line.strip(" \n").removeprefix("# ")], delimiter=separator, skipinitialspace=True), [])


def _find_header(lines: list[str], required: Sequence[str]) -> tuple[int, str, list[str]]:
    """The number of lines above the header, its separator, and its names."""
    closest: tuple[tuple[int, int], list[str]] = ((-1, 0), [])
    for above, line in enumerate(lines):
        for separator in SEPARATORS:
            line = line.strip(" \n").removeprefix("# ")
            cells = split_cells(line, separator)
            names = [column_key(cell) for cell in cells]
            found = sum(name in names for name in required)
            # Spaces also part the words of a title, so they count only where numbers follow in step.
            if separator == " " and not _is_spaced_header(line, lines[above + 1 :]):
                continue
            if found == len(required) and (required or separator in line):
                _check_once(names, required)
                unique = [n if n and n not in names[:i] else f"column {i + 1}" for i, n in enumerate(names)]
                return above, separator, unique
            if any(names) and (rank := (found, len(names) if found else len(names) - 100 * above)) > closest[0]:
                closest = rank, names
    if not closest[1]:
        raise UserError(f"The file is empty. It needs the columns {listed(required)}.")
    raise MissingColumn([name for name in required if name not in closest[1]], closest[1])


def _is_spaced_header(line: str, below: list[str]) -> bool:
    first_row = next((row for row in below if row.strip()), "")
    return (
        not set(line) & set(SEPARATORS[:-1])
        and len(first_row.split()) == len(line.split())
        and any(cell[-1].isdigit() for cell in first_row.split())
    )


def tidy(text: str) -> str | None:
    """Labels that look alike become alike: accents are composed, and each run of white space is one space."""
    return " ".join(unicodedata.normalize("NFC", text).split()) or None


def _check_no_total(labels: pd.DataFrame) -> None:
    for _, column in labels.items():
        if str(last := column.iloc[-1]).lower().rstrip(":") in _TOTALS and (column == last).sum() == 1:
            raise UserError(f"The last row is marked {last!r}, so it seems to sum up the others. Remove it.")


def _has_decimal_commas(text: pd.Series, separator: str) -> bool:
    """Otherwise a comma may group thousands, and the value is refused."""
    if text.str.contains(".", regex=False).any():
        return False
    with_comma = text.str.contains(",")
    like_thousands = text[with_comma].str.fullmatch(r"-?[1-9]\d{0,2},\d{3}").all()
    return not like_thousands or (separator != "," and with_comma.all())


def to_numbers(column: pd.Series, separator: str, blanks: bool = False) -> np.ndarray:
    values = column
    if column.dtype.kind not in "iuf":
        text = column.astype(str).str.strip().where(column.notna())
        if _has_decimal_commas(text.dropna(), separator):
            text = text.str.replace(",", ".")
        values = pd.to_numeric(text, errors="coerce")
    numbers = values.to_numpy(float)
    if len(bad := np.flatnonzero(~np.isfinite(numbers) & ~(column.isna().to_numpy() & blanks))):
        held = "nothing" if pd.isna(column.iloc[bad[0]]) else listed([column.iloc[bad[0]]])
        raise UserError(
            f"Column {column.name!r} holds {held} in row {bad[0] + 1} below the header, where a number "
            f"such as 12.5 belongs ({len(bad):,} such in all). Correct or remove those rows."
        )
    return numbers
