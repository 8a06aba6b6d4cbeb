"""A sparse matrix's rows, from spans of rows in which a column has a value."""

import numpy as np

from respona.compute.compiled import compiled


@compiled
def rows_of_spans(
    rows: int,
    size: int,
    first: np.ndarray,
    last: np.ndarray,
    by_first: np.ndarray,
    by_last: np.ndarray,
    column_of: np.ndarray,
    values: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The entries, their columns and each row's first entry. `by_first` and `by_last` put the spans in order.

    Spans that overlap in a column add up as they come and go, so dense events cost no more than their sum.
    """
    starts, entries, columns = np.zeros(rows + 1, np.int64), np.empty(0, np.float32), np.empty(0, np.int32)
    for writing in (False, True):  # the first pass only counts
        entries, columns = np.empty(starts[-1], np.float32), np.empty(starts[-1], np.int32)
        level, open_spans = np.zeros(size), np.zeros(size, np.int64)
        active, place, count, opened, closed = np.empty(size, np.int32), np.empty(size, np.int64), 0, 0, 0
        for row in range(rows):
            while closed < len(last) and last[by_last[closed]] == row:
                column = column_of[by_last[closed]]
                level[column] -= values[by_last[closed]]
                open_spans[column] -= 1
                closed += 1
                if open_spans[column] == 0:
                    count -= 1
                    level[column], active[place[column]], place[active[count]] = 0.0, active[count], place[column]
            while opened < len(first) and first[by_first[opened]] == row:
                column = column_of[by_first[opened]]
                if open_spans[column] == 0:
                    active[count], place[column] = column, count
                    count += 1
                level[column] += values[by_first[opened]]
                open_spans[column] += 1
                opened += 1
            starts[row + 1] = starts[row] + count
            for entry in range(count if writing else 0):
                entries[starts[row] + entry], columns[starts[row] + entry] = level[active[entry]], active[entry]
    return entries, columns, starts
