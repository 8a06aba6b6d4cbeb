"""The terms' columns side by side. Time is cut wherever any of them changes, so no spike or event moves to a grid."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from respona.spikes.data.clock import TICKS_PER_SECOND, sorted_once, ticks
from respona.spikes.design.blocks import Blocks
from respona.spikes.design.inputs import Inputs
from respona.spikes.design.limits import check_matrix, check_rows
from respona.spikes.design.terms import Term


def places_of(terms: Sequence[Term]) -> dict[str, slice]:
    """Where each term's coefficients are, by its key, when these stand side by side."""
    ends = np.cumsum([term.size for term in terms])
    return {term.key: slice(int(end) - term.size, int(end)) for term, end in zip(terms, ends, strict=True)}


@dataclass(frozen=True)
class DesignMatrix:
    """A *row* is a stretch of observed time in which every column is constant."""

    terms: list[Term]
    blocks: Blocks
    starts: np.ndarray  # (rows,) ticks
    seconds: np.ndarray  # (rows,)
    columns: sparse.csr_array  # (rows, coefficients)

    @classmethod
    def build(cls, terms: list[Term], inputs: Inputs, blocks: Blocks) -> "DesignMatrix":
        cuts = [moments[blocks.observes(moments)] for moments in (term.cuts(inputs, blocks).ravel() for term in terms)]
        edges = sorted_once(blocks.edges, blocks.piece_starts, *cuts)
        observed = blocks.observes(edges[:-1])
        starts, seconds = edges[:-1][observed], np.diff(edges)[observed] / TICKS_PER_SECOND
        check_rows(len(starts))
        sample = starts[:: len(starts) // 1000 + 1]
        check_matrix(len(starts), np.sum([np.diff(term.columns(inputs, sample).indptr) for term in terms], axis=0))
        columns = sparse.hstack([term.columns(inputs, starts) for term in terms], "csr", np.float32)
        columns.sort_indices()
        return cls(terms, blocks, starts, seconds, columns)

    def without(self, dropped: Sequence[Term]) -> "DesignMatrix":
        """On the same rows."""
        keys = {term.key for term in dropped}
        kept = [term for term in self.terms if term.key not in keys]
        return replace(self, terms=kept, columns=self.columns[:, self.mask(kept)])

    @property
    def size(self) -> int:
        """The number of coefficients."""
        return self.columns.shape[1]

    @cached_property
    def _slices(self) -> dict[str, slice]:
        return places_of(self.terms)

    def __getitem__(self, term: Term) -> slice:
        """Where a term's coefficients are."""
        return self._slices[term.key]

    def mask(self, terms: Iterable[Term]) -> np.ndarray:
        """(coefficients,) true for those of these terms."""
        chosen = np.zeros(self.size, bool)
        for term in terms:
            chosen[self[term]] = True
        return chosen

    @cached_property
    def psth_columns(self) -> np.ndarray:
        """The mask of the columns that are bins of a PSTH: those of the event types' kernels and tails."""
        return self.mask(term for term in self.terms if term.follows_events and not term.is_signed)

    @cached_property
    def piece_rows(self) -> np.ndarray:
        """(pieces + 1,) the row at which each piece starts."""
        return np.r_[np.searchsorted(self.starts, self.blocks.piece_starts), len(self.starts)]

    @cached_property
    def block_pieces(self) -> np.ndarray:
        """(blocks + 1,) the piece at which each block starts."""
        return np.r_[np.searchsorted(self.blocks.piece_starts, self.blocks.edges[::2]), len(self.blocks.piece_starts)]

    @cached_property
    def block_of_piece(self) -> np.ndarray:
        return np.arange(len(self.blocks)).repeat(np.diff(self.block_pieces))

    @cached_property
    def block_rows(self) -> np.ndarray:
        return self.piece_rows[self.block_pieces]

    @cached_property
    def clock(self) -> np.ndarray:
        """(rows + 1,) the seconds observed before each row."""
        return np.r_[0, np.cumsum(self.seconds)]

    def rows_of(self, observed_times: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.starts, ticks(observed_times), side="right") - 1

    def summing(self, first_rows: np.ndarray) -> sparse.csr_array:
        """What integrates a column over each of the runs of rows that start at these."""
        return sparse.csr_array((self.seconds, np.arange(len(self.seconds)), first_rows))

    @cached_property
    def block_sums(self) -> np.ndarray:
        """(blocks, coefficients) the integral of each column over each block."""
        return (self.summing(self.block_rows) @ self.columns).toarray()

    @cached_property
    def block_squares(self) -> np.ndarray:
        """The same for each column's square, which is what a block can say of a coefficient."""
        return (self.summing(self.block_rows) @ self.columns.power(2)).toarray()
