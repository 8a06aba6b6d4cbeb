"""At which frequencies each term's probes vary, so that a test can weigh a unit's noise at those.

Trains of events vary slowly, and so meet a rate that wanders. Events at random vary fast, and meet only bursts.
"""

import numpy as np
from scipy import fft, sparse

from respona.spikes.design.matrix import DesignMatrix

FEWEST_FREQUENCIES = 40  # in a band


class Spectra:
    """Of series with a value for each piece. Bands are octaves, from the blocks' length up to the pieces'."""

    def __init__(self, matrix: DesignMatrix) -> None:
        pieces = len(matrix.piece_rows) - 1
        self.length = fft.next_fast_len(pieces, real=True)
        highest = self.length // 2 + 1
        # Anything slower than a block is the baseline's to follow.
        slowest = min(len(matrix.blocks) * self.length // pieces, highest // 2)
        edges = [highest]
        while edges[0] // 2 >= slowest + FEWEST_FREQUENCIES:
            edges.insert(0, edges[0] // 2)
        self.edges = np.array([slowest, *edges])
        self.shares = self._probe_shares(matrix)

    def dispersions(self, residuals: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """In each band, the pieces' variance over the likelihood's."""
        power = np.abs(fft.rfft(residuals, self.length)) ** 2
        return np.add.reduceat(power, self.edges[:-1], dtype=float) / np.diff(self.edges) / weights.sum(dtype=float)

    def _probe_shares(self, matrix: DesignMatrix) -> dict[str, np.ndarray]:
        """By the term's key: (probes, bands) shares of each probe's variance. The most used of a width serves all."""
        by_piece, used, shares = matrix.summing(matrix.piece_rows), matrix.block_squares.sum(axis=0), {}
        seconds, block_starts = by_piece.sum(axis=1)[:, None], matrix.block_pieces[:-1]
        columns = matrix.columns.tocsc()
        for term in (term for term in matrix.terms if not term.is_background):
            probes = term.probes()
            widths, width_of = np.unique(probes.widths, return_inverse=True)
            chosen = [np.argmax((probes.boxes @ used[matrix[term]]) * (probes.widths == width)) for width in widths]
            by_row = (columns[:, matrix[term]] @ sparse.csc_array(probes.boxes[chosen].T)).tocsr()
            sums = (by_piece @ by_row).toarray()
            within_pieces = (by_piece @ by_row.power(2)).sum(axis=0) - (sums**2 / seconds).sum(axis=0)
            means = np.add.reduceat(sums, block_starts) / np.add.reduceat(seconds, block_starts)
            series = (sums / seconds - means.repeat(np.diff(matrix.block_pieces), axis=0)) * np.sqrt(seconds)
            power = np.abs(fft.rfft(series, self.length, axis=0)) ** 2 * 2 / self.length
            by_band = np.add.reduceat(power, np.r_[0, self.edges[1:-1]]).T
            by_band[:, -1] += within_pieces.clip(min=0) + 1e-12
            shares[term.key] = (by_band / by_band.sum(axis=1, keepdims=True))[width_of]
        return shares
