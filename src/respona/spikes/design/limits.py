"""The sizes past which a fit is refused at once."""

import numpy as np

from respona.errors import UserError
from respona.spikes.data.recording import DAY

MAX_COEFFICIENTS = 6_000  # kernels x bins, and the knots of tuning curves
MAX_CELLS = 30_000_000  # events x bins; and rows of the design matrix
MAX_ENTRIES, MAX_PRODUCTS = 400_000_000, 50_000_000_000  # in the design matrix; and pairs of them within its rows
MAX_BY_BLOCK = 20_000_000  # blocks x coefficients
MAX_OVERLAPS = 1_000_000_000  # pairs of overlapping events x bins
MAX_BAND = 200_000_000  # events x the most that overlap one
MAX_OBSERVED = 30 * DAY
MAX_SEARCH_BINS, MAX_SEARCH_CELLS = 3_000_000, 1_000_000_000
_COARSER = "Widen the bins or shorten the window"


def check_observed(seconds: float) -> None:
    _refuse_beyond(int(seconds), MAX_OBSERVED, "The observed seconds", "Convert all times to seconds")


def check_coefficients(terms: int, coefficients: int, blocks: int) -> None:
    fewer = f"{_COARSER}, or group by a column with fewer values"
    _refuse_beyond(coefficients, MAX_COEFFICIENTS, f"The bins of {terms:,} kernels and curves", fewer)
    _refuse_beyond(blocks * coefficients, MAX_BY_BLOCK, f"{blocks:,} blocks times {coefficients:,} bins", fewer)


def check_events(starts: np.ndarray, seconds: float, lags: int) -> None:
    """Of the sorted starts of windows that last so long, in so many bins."""
    events, later = len(starts), np.searchsorted(starts, starts + seconds) - np.arange(len(starts)) - 1
    overlaps, most = int(later.sum()), int(later.max(initial=0))
    _refuse_beyond(events * lags, MAX_CELLS, f"{events:,} events of {lags} bins", _COARSER)
    _refuse_beyond(overlaps * lags, MAX_OVERLAPS, f"{overlaps:,} pairs of overlapping events of {lags} bins", _COARSER)
    _refuse_beyond(events * most, MAX_BAND, f"{events:,} events times {most:,} overlapping one", _COARSER)


def check_rows(rows: int) -> None:
    _refuse_beyond(rows, MAX_CELLS, "The stretches of time with a rate of their own", "Widen the bins")


def check_matrix(rows: int, sampled_entries: np.ndarray) -> None:
    """From the number of entries in each of some rows."""
    entries, products = (int(rows * np.mean(sampled_entries.astype(float) ** power)) for power in (1, 2))
    _refuse_beyond(entries, MAX_ENTRIES, "Bins of time times the lags that act in each", _COARSER)
    _refuse_beyond(products, MAX_PRODUCTS, "Bins of time times the square of the lags that act in each", _COARSER)


def check_search(bins: int, lags: int) -> None:
    _refuse_beyond(bins, MAX_SEARCH_BINS, "The bins to search for events", "Widen the bins, or fit fewer trials")
    _refuse_beyond(bins * lags, MAX_SEARCH_CELLS, f"{bins:,} bins to search with a kernel of {lags}", _COARSER)


def _refuse_beyond(size: int, limit: int, what: str, remedy: str) -> None:
    if size > limit:
        raise UserError(f"{what} come to {size:,}, and the limit is {limit:,}. {remedy}.")
