"""A term is a named part of a unit's log rate: its columns times its coefficients."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cache
from typing import ClassVar, Self

import numpy as np
from scipy import sparse

from respona.spikes.design.blocks import Blocks
from respona.spikes.design.inputs import Inputs
from respona.spikes.design.shapes import Shapes
from respona.spikes.loops import columns
from respona.spikes.settings import SpikeSettings


@dataclass(frozen=True)
class Probes:
    """The directions in which a test looks for a term: sums over neighbouring coefficients."""

    boxes: np.ndarray  # (probes, coefficients) of zeros and ones
    widths: np.ndarray  # (probes,) those of one width share an equal part of the test's level


@dataclass(frozen=True)
class Term(ABC):
    """A run stores a term's fields, so they are plain values and arrays."""

    name: str

    table: ClassVar[str] = ""  # that lists its values: kernels or tuning. Only such terms are tested.
    is_background: ClassVar[bool] = False  # whether it stays in the model that gains are measured against
    follows_events: ClassVar[bool] = False  # whether the rate without events lacks it
    is_signed: ClassVar[bool] = False  # whether its columns take both signs
    predicts: ClassVar[bool] = True  # or whether it only keeps other terms right, and is dropped after the fit

    @classmethod
    @abstractmethod
    def planned(cls, settings: SpikeSettings, inputs: Inputs, blocks: Blocks) -> list[Self]:
        """The terms of this kind that a fit has."""

    @property
    @abstractmethod
    def size(self) -> int:
        """The number of coefficients."""

    @abstractmethod
    def cuts(self, inputs: Inputs, blocks: Blocks) -> np.ndarray:
        """The ticks at which its columns change."""

    @abstractmethod
    def columns(self, inputs: Inputs, moments: np.ndarray) -> sparse.csr_array:
        """(moments, coefficients) at these sorted ticks."""

    @abstractmethod
    def shapes(self) -> Shapes:
        """The priors that its coefficients may have."""

    @property
    def key(self) -> str:
        """Unlike the name, it is no other term's: a signal may have both a filter and a tuning curve."""
        return f"{type(self).__name__.lower()} {self.name}"

    @property
    def group(self) -> str:
        """The contribution that it belongs to, if any."""
        return "" if self.is_background else self.name

    @property
    def unit(self) -> float:
        """What a coefficient is multiplied by in its table."""
        return 1.0

    def probes(self) -> Probes:
        return runs_of(self.size)

    def labels(self) -> dict[str, np.ndarray]:
        """The columns of its table that say which coefficient a row is."""
        return {}


@cache
def runs_of(count: int) -> Probes:
    """Runs of neighbours whose widths double, and which overlap by half."""
    widths = np.unique(np.minimum(2 ** np.arange(count.bit_length() + 1), count))
    runs = [
        (start, width)
        for width in widths
        for start in np.unique(np.r_[np.arange(0, count - width, max(width // 2, 1)), count - width])
    ]
    starts, sizes = np.array(runs).T[..., None]
    return Probes(((np.arange(count) >= starts) & (np.arange(count) < starts + sizes)).astype(float), sizes[:, 0])


def from_spans(
    moments: np.ndarray, starts: np.ndarray, stops: np.ndarray, column_of: np.ndarray, values: np.ndarray, size: int
) -> sparse.csr_array:
    """Columns to which each span of ticks adds its value. The four arrays are broadcast together."""
    first, last, column_of, values = map(
        np.ravel, np.broadcast_arrays(*np.searchsorted(moments, np.broadcast_arrays(starts, stops)), column_of, values)
    )
    kept = np.flatnonzero((last > first) & (values != 0))
    first, last = first[kept], last[kept]
    entries, column_of, row_starts = columns.rows_of_spans(
        len(moments), size, first, last, np.argsort(first, kind="stable"), np.argsort(last, kind="stable"),
        column_of[kept].astype(np.int32), values[kept].astype(float),
    )  # fmt: skip
    return sparse.csr_array((entries, column_of, _as_indices(row_starts)), shape=(len(moments), size))


def from_weights(column_of: np.ndarray, weights: np.ndarray, size: int) -> sparse.csr_array:
    """Columns from (moments, entries) weights, and the column of each."""
    starts = np.arange(0, weights.size + 1, weights.shape[1])
    column_of = np.broadcast_to(column_of.astype(np.int32), weights.shape).ravel()
    parts = weights.astype(np.float32).ravel(), column_of, _as_indices(starts)
    matrix = sparse.csr_array(parts, shape=(len(weights), size), copy=True)
    matrix.eliminate_zeros()
    matrix.sum_duplicates()
    return matrix


def _as_indices(row_starts: np.ndarray) -> np.ndarray:
    """In 32 bits where they fit, or SciPy would widen every entry's column too."""
    return row_starts.astype(np.int32) if row_starts[-1] < 2**31 else row_starts
