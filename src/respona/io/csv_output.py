"""Result tables, written so that text stays text."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

Table: TypeAlias = pd.DataFrame | Iterable[pd.DataFrame]  # a long one may come in pieces

_FORMULA_START = tuple("=+-@\t\r")
_PLAIN_NUMBER = re.compile(r"[+-]\d+(\.\d+)?")


def write_table(table: Table, path: Path, separator: str = ",") -> None:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    with path.open("wb") as file:
        for piece in [table] if isinstance(table, pd.DataFrame) else table:
            if not file.tell():
                file.write(piece.iloc[:0].to_csv(sep=separator, index=False, lineterminator="\n").encode())
            columns = [_for_arrow(column) for _, column in piece.items()]
            labels = (column.dictionary.to_pylist() for column in columns if pa.types.is_dictionary(column.type))
            special = any(
                set("".join(texts)) & set(f'{separator}"\r\n') for texts in labels
            )  # Arrow quotes all or none
            options = pyarrow.csv.WriteOptions(
                include_header=False, delimiter=separator, quoting_style="needed" if special else "none"
            )
            pyarrow.csv.write_csv(pa.table(columns, list(map(str, piece))), file, options)


def _for_arrow(column: pd.Series) -> pa.Array:
    if column.dtype == np.float64:  # a small value, such as a p value or a trace in volts, keeps its digits
        column = column.round(9).where(column.abs() > 1e-3, column)
    # Arrow would write 1.0 as 1, and a column of such would read back as integers.
    whole = column.dtype.kind == "f" and ((column == column.round()) & (column.abs() < 1e15) | column.isna()).all()
    if whole or column.dtype.kind not in "iuf":
        codes, labels = pd.factorize(column)
        return pa.DictionaryArray.from_arrays(codes, pa.array(map(_inert, labels), pa.string()), mask=codes < 0)
    return pa.array(column)


def _inert(value: object) -> str:
    text = str(value)
    return f"'{text}" if text.startswith(_FORMULA_START) and not _PLAIN_NUMBER.fullmatch(text) else text
