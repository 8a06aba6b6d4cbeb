"""Passes over the design matrix, for a unit in each lane of a vector. Units share the matrix, so they share the pass.

Arrays of units are float32, with the lanes last. The matrix comes as its rows' `starts`, `columns` and `values`.
"""

from typing import Any

import numpy as np

from respona.compute.compiled import compiled, inlined
from respona.compute.vectors import LANES, add_to, at_least, at_most, exp, full, load, log, store

IDENTITY, LOG, LOGIT = range(3)  # links
HIGHEST_LOG_RATE = 14.0
_TILE = 32
_TOP = float(np.exp(HIGHEST_LOG_RATE))


@inlined
def _linear(starts: np.ndarray, columns: np.ndarray, values: np.ndarray, coefficients: np.ndarray, row: int) -> Any:
    linear = full(0)
    for entry in range(np.uintp(starts[row]), np.uintp(starts[row + 1])):
        linear += load(coefficients, columns[entry] * LANES) * values[entry]
    return linear


@compiled
def largest_rises(
    starts: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    block_rows: np.ndarray,
    steps: np.ndarray,
    out: np.ndarray,
) -> None:
    """Fills (blocks, lanes) with the most that these steps of the coefficients raise any row of the block."""
    for block in range(len(block_rows) - 1):
        highest = full(-np.inf)
        for row in range(block_rows[block], block_rows[block + 1]):
            highest = at_least(_linear(starts, columns, values, steps, row), highest)
        store(out, block * LANES, highest)


@compiled
def accumulate(
    starts: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    piece_rows: np.ndarray,
    block_pieces: np.ndarray,
    blocks: np.ndarray,
    link: int,
    slot: float,
    totals: np.ndarray,
    exposure: np.ndarray,
    coefficients: np.ndarray,
    levels: np.ndarray,
    by_piece: np.ndarray,
    by_column: np.ndarray,
    information: np.ndarray,
) -> None:
    """The sums that a Newton step needs, over these `blocks`, whose baselines are at these `levels`.

    `exposure` is (rows, lanes), or (rows, 1) if all units have the same.
    Sets `by_piece`, (pieces, 3, lanes): the residual, the weight, and the negative log likelihood.
    Adds to `by_column`, (blocks, coefficients, 2, lanes): each column times the residual, and times the weight.
    Adds to `information`, a lower triangle row after row. Either of these two may be empty, and is then skipped.
    """
    size = len(coefficients)
    for block in blocks:
        level = load(levels, block * LANES)
        for piece in range(block_pieces[block], block_pieces[block + 1]):
            residuals = weights = misfit = full(0)
            for row in range(piece_rows[piece], piece_rows[piece + 1]):
                linear, total = level + _linear(starts, columns, values, coefficients, row), load(totals, row * LANES)
                weight = load(exposure, row * LANES) if exposure.shape[1] > 1 else full(exposure[row, 0])
                if link == IDENTITY:
                    expected = weight * linear
                    misfit += (expected * 0.5 - total) * linear
                else:
                    linear = at_least(at_most(linear, HIGHEST_LOG_RATE), -40)
                    rate = exp(linear - HIGHEST_LOG_RATE) * _TOP
                    if link == LOG:
                        expected = weight = weight * rate
                        misfit += expected - total * linear
                    else:
                        slots = rate * slot + 1
                        misfit += weight * log(slots) / slot - total * linear
                        expected = weight * rate / slots
                        weight = expected / slots
                residual = total - expected
                residuals += residual
                weights += weight
                first, last = np.uintp(starts[row]), np.uintp(starts[row + 1] if len(by_column) else 0)
                for entry in range(first, last):
                    column, weighted = np.intp(columns[entry]), weight * values[entry]
                    add_to(by_column, (block * size + column) * 2 * LANES, residual * values[entry])
                    add_to(by_column, ((block * size + column) * 2 + 1) * LANES, weighted)
                    if len(information):
                        for other in range(first, entry + np.uintp(1)):
                            place = column * (column + 1) // 2 + columns[other]
                            add_to(information, place * LANES, weighted * values[other])
            store(by_piece, piece * 3 * LANES, residuals)
            store(by_piece, (piece * 3 + 1) * LANES, weights)
            store(by_piece, (piece * 3 + 2) * LANES, misfit)


@compiled
def symmetric(triangle: np.ndarray, lane: int, size: int) -> np.ndarray:
    """One lane of a lower triangle, as a whole matrix."""
    square = np.empty((size, size))
    for row in range(size):
        for column in range(row + 1):
            square[row, column] = triangle[row * (row + 1) // 2 + column, lane]
    return mirrored(square.T).T


@compiled
def mirrored(square: np.ndarray) -> np.ndarray:
    """With its upper triangle copied to the lower, in place. It goes by tiles, to stay in the cache."""
    for top in range(0, len(square), _TILE):
        for left in range(0, top + 1, _TILE):
            for row in range(top, min(top + _TILE, len(square))):
                for column in range(left, min(left + _TILE, row)):
                    square[row, column] = square[column, row]
    return square
