"""What a column's name, or the pattern of its values, says of its meaning."""

import re
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from respona.errors import UserError, listed
from respona.io.tables import in_natural_order, label_text
from respona.spikes.data.checks import encode, without_points


def _named(*words: str) -> re.Pattern[str]:
    """One of these words, perhaps as in trial_id or TrialNumber."""
    return re.compile(rf"({'|'.join(words)})s?([ _.]?(ids?|no\.?|nr|num|number|name|index|idx|n|#))?")


UNIT = _named("unit", "cluster", "clu", "neuron", "cell", "roi", "spike[ _.]?cluster")
CHANNEL = _named("channel", "chan", "ch", "tetrode", "tt", "shank", "probe", "electrode", "site")
TRIAL = _named("trial", "sweep", "repeat", "repetition", "rep", "episode")
SESSION = _named("session", "recording", "day", "date", "animal", "mouse", "rat", "subject", "file", "run", "block")
SPIKE_TIME = re.compile(r"(spike|spk)[ _.]?(times?|timestamps?|ts)([ _(\[]+(s|sec|ms|msec|us)[)\]]?)?|t|ts|seconds")
_STARTS = r"start|onset|begin|(?<![a-z])on(?![a-z])|(?<=intervals)_0"
_STOPS = {"start": ("stop", "end"), "begin": ("end", "stop"), "onset": ("offset",), "on": ("off",), "_0": ("_1",)}


def matching(pattern: re.Pattern[str], keys: Iterable[str]) -> list[str]:
    return [key for key in keys if pattern.fullmatch(key)]


def stop_of(key: str, keys: Iterable[str]) -> str | None:
    """The column at which what `key` starts ends: stop_time for start_time, or stimoff_times for stimon_times."""
    if not (start := re.search(f"{_STARTS}|(?<=stim)on", key)):
        return None
    names = [key[: start.start()] + stop + key[start.end() :] for stop in _STOPS[start[0]]]
    return next((key for key in keys if key in names), None)


def starts_among(keys: Iterable[str]) -> list[str]:
    return [key for key in keys if re.search(_STARTS, key)]


def joined_labels(table: pd.DataFrame, keys: Sequence[str], what: str) -> pd.Categorical:
    """One label of several columns, with _ between. A blank in any but the first adds nothing."""
    codes, names = encode(table[keys[0]], what)
    names = without_points(names) if what in ("unit", "trial") else names
    for key in keys[1:]:
        added, labels = pd.factorize(table[key])
        suffixes = ["", *(f"_{name}" for name in without_points([label_text(label) for label in labels]))]
        codes, pairs = pd.factorize(codes.astype(np.int64) * len(suffixes) + added + 1)
        names = [names[pair // len(suffixes)] + suffixes[pair % len(suffixes)] for pair in pairs]
    if (index := pd.Index(names)).has_duplicates:
        raise UserError(f"Two values of {listed(keys)} both spell {listed(index[index.duplicated()])}. Rename one.")
    joined = pd.Categorical.from_codes(codes, index, validate=False)
    return joined if len(keys) == 1 else joined.reorder_categories(in_natural_order(names))


def is_labels(column: pd.Series) -> bool:
    """Text or whole numbers, of which there are several and which repeat."""
    sample = column.iloc[:: max(1, len(column) // 100_000)].dropna()
    if sample.dtype.kind == "f" and (sample % 1 != 0).any() and sample.nunique() > 50:
        return False
    return column.nunique() > 1 and sample.nunique() <= len(sample) / 2


def is_constant_within(column: pd.Series, groups: np.ndarray) -> bool:
    """`groups` are codes from 0."""
    codes = pd.factorize(column)[0]
    last = np.empty(groups.max(initial=0) + 1, codes.dtype)
    last[groups] = codes
    return bool((last[groups] == codes).all())


def first_of_each(table: pd.DataFrame, groups: pd.Categorical) -> pd.DataFrame:
    """A row for each category, indexed by it."""
    rows = np.flatnonzero(~pd.Series(groups.codes).duplicated())
    rows = rows[np.argsort(groups.codes[rows])]
    return table.iloc[rows].astype(object).set_axis(pd.Index(np.asarray(groups[rows]), object))


def share_time(times: np.ndarray, codes: np.ndarray) -> bool:
    """Whether groups lie on top of each other in time, as trials with clocks of their own do, and not end to end."""
    spans = pd.Series(times).groupby(codes).agg(["min", "max"]).dropna().to_numpy()
    if len(spans) < 2:
        return False
    lengths = np.diff(spans)[:, 0]
    follows = np.diff(spans[:, 0]) > 0.25 * lengths[:-1]
    return bool(follows.mean() < 0.7 and (lengths.sum() > np.ptp(spans) or not np.median(lengths)))


def restarts_with(times: np.ndarray, codes: np.ndarray, groups: np.ndarray) -> bool:
    """Whether each group's times rise, but for falling back where the `codes` change."""
    order = np.argsort(groups, kind="stable")
    within = np.diff(groups[order]) == 0
    falls, changes = np.diff(times[order])[within] < 0, np.diff(codes[order])[within] != 0
    return bool(
        (~changes).sum() >= 3 and changes.any() and falls[~changes].mean() < 0.02 and falls[changes].mean() > 0.25
    )


def falls_back(times: np.ndarray) -> np.ndarray:
    """The rows at which rising times start again. Rows in no order, or one that was added late, give none."""
    rows = np.flatnonzero(np.diff(times) < 0) + 1
    if not len(rows) or len(rows) > len(times) / 4:
        return rows[:0]
    runs = np.diff(np.r_[0, rows, len(times)])
    # Of a true restart, the third row still lies before the third last of the run that ended.
    rows = rows[(runs[:-1] >= 3) & (runs[1:] >= 3)]
    return rows[times[rows + 2] < times[rows - 3]]
