"""The baseline's swing with the breath. Without it, a unit that follows the breath would seem to prefer a phase."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
from scipy import sparse

from respona.spikes.data import breathing
from respona.spikes.data.clock import TICKS_PER_SECOND, ticks
from respona.spikes.design.blocks import Blocks
from respona.spikes.design.inputs import Inputs
from respona.spikes.design.shapes import Shapes
from respona.spikes.design.terms.base import Term, from_weights
from respona.spikes.settings import SpikeSettings

HARMONICS = 4


@dataclass(frozen=True)
class Breath(Term):
    """A value for each of so many equal parts of the cycle."""

    size: int = 16

    is_background: ClassVar[bool] = True

    @classmethod
    def planned(cls, settings: SpikeSettings, inputs: Inputs, blocks: Blocks) -> list[Self]:
        return [] if inputs.cycles is None else [cls("breathing")]

    @property
    def harmonics(self) -> np.ndarray:
        """(parts, 2 * HARMONICS) the cosine and sine of each multiple of the phase."""
        return breathing.harmonics((np.arange(self.size) + 0.5) * 2 * np.pi / self.size, HARMONICS)

    def cuts(self, inputs: Inputs, blocks: Blocks) -> np.ndarray:
        assert inputs.cycles is not None
        parts = np.arange((len(inputs.cycles) - 1) * self.size + 1) / self.size
        return ticks(np.interp(parts, np.arange(len(inputs.cycles)), inputs.cycles))

    def columns(self, inputs: Inputs, moments: np.ndarray) -> sparse.csr_array:
        assert inputs.cycles is not None
        phases = breathing.phase_at((moments + 1) / TICKS_PER_SECOND, inputs.cycles)[:, None]
        parts = np.nan_to_num(phases * self.size / (2 * np.pi)).astype(int) % self.size
        return from_weights(parts, np.isfinite(phases), self.size)

    def shapes(self) -> Shapes:
        basis = self.harmonics / np.arange(1, HARMONICS + 1).repeat(2) ** 2
        return Shapes.fixed(basis @ basis.T)
