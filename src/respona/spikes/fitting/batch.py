"""Several units' data on one design matrix, and the sums over it that their fits need."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from respona.compute.vectors import LANES, aligned_zeros
from respona.spikes.design.matrix import DesignMatrix
from respona.spikes.design.terms import Term
from respona.spikes.loops import regression, segments
from respona.spikes.model.likelihoods import Activity, Likelihood

UNITS = LANES  # in one batch. No lane reads another, so a unit's result does not depend on its company.
_ROWS_IN_SINGLE_PRECISION = 4096  # the information's sums then move to double precision


@dataclass(frozen=True)
class Point:
    """Where a unit's model is evaluated."""

    coefficients: np.ndarray
    levels: np.ndarray  # (blocks,)


@dataclass(frozen=True)
class Sums:
    """Of one unit at one point. They are zero in the blocks that were not asked for, or not observed."""

    pieces: np.ndarray  # (2, pieces) residuals and weights
    residuals: np.ndarray  # (blocks,) seen less expected
    weights: np.ndarray  # (blocks,) the variance of that under the likelihood
    misfits: np.ndarray  # (blocks,) negative log likelihoods, up to a constant
    scores: np.ndarray  # (blocks, coefficients) each column times the residuals
    shared: np.ndarray  # (blocks, coefficients) each column times the weights
    information: np.ndarray  # (coefficients, coefficients)

    def less(self, part: "Sums") -> "Sums":
        """Without the blocks that `part` is of."""
        kept = part.weights == 0
        return Sums(
            self.pieces, self.residuals * kept, self.weights * kept, self.misfits * kept,
            self.scores * kept[:, None], self.shared * kept[:, None], self.information - part.information,
        )  # fmt: skip


class Batch:
    def __init__(
        self, matrix: DesignMatrix, likelihood: Likelihood, activities: Sequence[Activity], present: np.ndarray
    ) -> None:
        """`present` is (units, blocks): whether each unit was observed in each block."""
        self.matrix, self.likelihood, self.activities, self.present = matrix, likelihood, activities, present
        rows, by_row = len(matrix.starts), np.diff(matrix.block_rows)
        self.totals = _lanes(rows)
        self._triangle = _lanes(matrix.size * (matrix.size + 1) // 2)  # kept, since fresh pages are slow to get
        own_exposure = not likelihood.of_spikes or not present.all()
        self.exposure = _lanes(rows) if own_exposure else matrix.seconds.astype(np.float32)[:, None]
        self.block_counts = np.empty(present.shape)  # of spikes or samples
        for lane, activity in enumerate(activities):
            row_of = matrix.rows_of(activity.times)
            self.block_counts[lane] = np.diff(np.searchsorted(row_of, matrix.block_rows))
            firsts = np.flatnonzero(np.diff(row_of, prepend=-1))
            counts = np.diff(firsts, append=len(row_of))
            if activity.values is not None:
                self.totals[row_of[firsts], lane] = np.add.reduceat(activity.values, firsts)
                self.exposure[row_of[firsts], lane] = counts
                continue
            self.totals[row_of[firsts], lane] = counts
            if own_exposure:
                self.exposure[:, lane] = matrix.seconds * present[lane].repeat(by_row)

    def without(self, dropped: Sequence[Term]) -> "Batch":
        """The same data, for the model that lacks these terms."""
        smaller = copy.copy(self)
        smaller.matrix = self.matrix.without(dropped)
        return smaller

    @property
    def _csr(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return self.matrix.columns.indptr, self.matrix.columns.indices, self.matrix.columns.data

    def sums(self, points: dict[int, Point], blocks: np.ndarray | None = None, order: int = 2) -> dict[int, Sums]:
        """For the units in these lanes, over these blocks. `order` 0 leaves out the scores, and 1 the information."""
        matrix, size, count = self.matrix, self.matrix.size, len(self.matrix.blocks)
        blocks = np.arange(count) if blocks is None else blocks
        coefficients = self._stacked({lane: point.coefficients for lane, point in points.items()})
        levels = self._stacked({lane: point.levels for lane, point in points.items()})
        by_piece, by_column = _lanes(len(matrix.piece_rows) - 1, 3), _lanes(count * (order > 0), size, 2)
        triangle = self._triangle[: size * (size + 1) // 2 * (order > 1)]
        triangle[:] = 0
        rows = np.cumsum(np.diff(matrix.block_rows)[blocks]) // max(_ROWS_IN_SINGLE_PRECISION, len(triangle))
        runs = np.split(blocks, np.flatnonzero(np.diff(rows)) + 1) if order > 1 else [blocks]
        total = np.zeros(triangle.shape) if len(runs) > 1 else triangle
        for run in runs:
            regression.accumulate(
                *self._csr, matrix.piece_rows, matrix.block_pieces, run, self.likelihood.link, self.likelihood.slot,
                self.totals, self.exposure, coefficients, levels, by_piece, by_column, triangle,
            )  # fmt: skip
            if len(runs) > 1:
                total += triangle
                triangle[:] = 0
        by_block = segments.sum_rows(by_piece.reshape(-1, 3 * LANES), matrix.block_of_piece, count)
        by_block = by_block.reshape(count, 3, LANES).T.copy()
        return {
            lane: Sums(
                by_piece[:, :2, lane].T,
                by_block[lane, 0],
                by_block[lane, 1],
                by_block[lane, 2],
                by_column[:, :, 0, lane].astype(float),
                by_column[:, :, 1, lane].astype(float),
                regression.symmetric(total, lane, size * (order > 1)),
            )
            for lane in points
        }

    def largest_rises(self, steps: dict[int, np.ndarray]) -> dict[int, np.ndarray]:
        """(blocks,) the most that each unit's step of the coefficients raises the linear predictor."""
        rises = _lanes(len(self.matrix.blocks))
        regression.largest_rises(*self._csr, self.matrix.block_rows, self._stacked(steps), rises)
        return {lane: rises[:, lane].astype(float) for lane in steps}

    @staticmethod
    def _stacked(by_lane: dict[int, np.ndarray]) -> np.ndarray:
        stacked = _lanes(len(next(iter(by_lane.values()))))
        for lane, values in by_lane.items():
            stacked[:, lane] = values
        return stacked


def _lanes(*shape: int) -> np.ndarray:
    return aligned_zeros(int(np.prod(shape)) * LANES).reshape(*shape, LANES)
