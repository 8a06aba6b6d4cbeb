"""What the text in a table's cells means: column names, labels, numbers and wall-clock times."""

import re
import unicodedata
import warnings

import numpy as np
import pandas as pd

from respona.errors import UserError, listed

PADDING = ["NA", "N/A", "n/a", "#N/A"]
MISSING = [*PADDING, "NaN", "nan", "null", "NULL"]
NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?", re.ASCII)
STATED_UNIT = r"[\s_(\[]+(ms|msec|milliseconds|us|µs)[)\]]?"

_DATE = r"\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}[ T]+"
# Two parts are minutes and seconds only with a fraction: 12:30 might as well be hours and minutes.
_CLOCK = re.compile(
    rf"({_DATE})?(\d+:\d\d:\d\d([.,]\d+)?|\d+:\d\d[.,]\d+)( ?[AaPp][Mm])?( ?(Z|[+-]\d\d:?\d\d))?", re.ASCII
)
_DAY = 86_400


def column_key(name: object) -> str:
    """A column's name without letter case, stray spaces, or a unit of seconds."""
    return re.sub(r"\s?[(\[](s|sec|secs|seconds)[)\]]$", "", " ".join(str(name).lower().split()))


def is_time_name(key: str) -> bool:
    """Whether a `column_key` says time and nothing else, but for a unit."""
    return bool(re.fullmatch(rf"(times?|time[ _]?stamps?)([ _](s|sec|seconds)|{STATED_UNIT})?", key))


def tidy(text: str) -> str | None:
    """Labels that look alike become alike: accents are composed, and each run of white space is one space."""
    return " ".join(unicodedata.normalize("NFC", text).split()) or None


def is_value(cell: str) -> bool:
    """A number or a wall-clock time."""
    return bool(NUMBER.fullmatch(cell) or _CLOCK.fullmatch(cell))


def is_clock(column: pd.Series) -> bool:
    """Whether it starts with a wall-clock time."""
    first = column.head(100).dropna().head(1)
    return column.dtype.kind == "M" or any(_CLOCK.fullmatch(str(cell).strip()) for cell in first)


def to_numbers(
    column: pd.Series, separator: str = ",", blanks: bool = False, rows: np.ndarray | None = None
) -> np.ndarray:
    """Finite floats, or with `blanks` NaN. Wall-clock times become seconds since 1970, or without dates midnight."""
    values = column
    if column.dtype.kind not in "iuf":
        text = column.astype(str).str.strip().where(column.notna())
        if is_clock(column):
            values = _clock_seconds(text)
        else:
            commas = _has_decimal_commas(text.dropna(), separator)
            values = pd.to_numeric(text.str.replace(",", ".") if commas else text, errors="coerce")
    numbers = values.to_numpy(float)
    if len(bad := np.flatnonzero(~np.isfinite(numbers))) and blanks:
        bad = bad[~(column.iloc[bad].isna() | column.iloc[bad].isin(MISSING)).to_numpy()]
    if len(bad):
        held = "nothing" if pd.isna(column.iloc[bad[0]]) else listed([column.iloc[bad[0]]])
        row = bad[0] if rows is None else rows[bad[0]]
        raise UserError(
            f"Column {column.name!r} holds {held} in row {row + 1} below the header, where a number "
            f"such as 12.5 belongs ({len(bad):,} such in all). Correct or remove those rows."
        )
    return numbers


def one_row_each(table: pd.DataFrame, key: str) -> pd.DataFrame:
    """A row for each number in a column of lists such as [0.5, 1.25]. NumPy's `...` for the rest is refused."""
    lists = table[key].astype(object).fillna("").str.strip("[] ").str.replace(",", " ").str.split()
    rows = table.assign(**{key: lists}).explode(key).dropna(subset=key).reset_index(drop=True)
    return rows.assign(**{key: to_numbers(rows[key])})


def _has_decimal_commas(text: pd.Series, separator: str) -> bool:
    """Otherwise a comma may group thousands, and the value is refused."""
    if text.str.contains(".", regex=False).any():
        return False
    with_comma = text.str.contains(",")
    like_thousands = text[with_comma].str.fullmatch(r"-?[1-9]\d{0,2},\d{3}").all()
    return not like_thousands or (separator != "," and with_comma.all())


def _clock_seconds(text: pd.Series) -> pd.Series:
    """NaN where a cell is no time."""
    text = text.str.replace(",", ".")
    if text.str.match(_DATE).any():
        return _seconds_since_1970(text)
    parts = text.str.extract(r"(?i)^(?:(\d+):)?(\d+):(\d\d(?:\.\d+)?) ?([AP]M)?$")
    hours, minutes, seconds = (pd.to_numeric(parts[place]) for place in range(3))
    hours = hours.where(parts[3].isna(), hours % 12 + 12 * parts[3].isin(["PM", "pm"]))
    seconds += 60 * minutes + 3600 * hours.fillna(0)
    cycle = _DAY if hours.notna().any() else 3600
    # A clock that falls back by nearly its whole cycle has passed midnight, or the hour.
    return seconds + cycle * (seconds.ffill().diff() < -0.9 * cycle).cumsum()


def _seconds_since_1970(text: pd.Series) -> pd.Series:
    """Of the two readings of 01/02/2024, the one that fits every row and makes the recording shorter."""
    if text.dropna().str.match(r"\d{4}-").all():
        readings = [pd.to_datetime(text, format="ISO8601", errors="coerce", utc=True)]
    else:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # pandas tells of each order that does not fit
            readings = [pd.to_datetime(text, dayfirst=first, errors="coerce", utc=True) for first in (False, True)]
    seconds = [(moments - pd.Timestamp(0, tz="UTC")).dt.total_seconds() for moments in readings]
    return min(seconds, key=lambda reading: (reading.isna().sum(), round(np.nan_to_num(reading.max() - reading.min()))))
