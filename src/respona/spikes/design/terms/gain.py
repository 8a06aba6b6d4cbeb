"""How a response swings with its event's phase, or with the wait before it, for the fit alone.

Without it, the breathing term would take up part of a phase preference, and adaptation would pass for a late dip below
a higher baseline. The amplitudes then measure these swings.
"""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from respona.spikes.data import breathing
from respona.spikes.design.blocks import Blocks
from respona.spikes.design.covariates import log_waits
from respona.spikes.design.inputs import Inputs
from respona.spikes.design.shapes import Shapes
from respona.spikes.design.terms.kernel import Kernel
from respona.spikes.settings import SpikeSettings

SIZE = 0.3  # of its prior, in log rate
BINS = 7  # at most, each a whole number of the kernel's
HARMONICS = ("cosine", "sine")


@dataclass(frozen=True)
class Gain(Kernel):
    cause: str = "wait"  # or one of HARMONICS

    table: ClassVar[str] = ""
    is_signed: ClassVar[bool] = True
    predicts: ClassVar[bool] = False

    @classmethod
    def planned(cls, settings: SpikeSettings, inputs: Inputs, blocks: Blocks) -> list[Self]:
        causes = [*HARMONICS * (inputs.cycles is not None), *["wait"] * settings.since_last]
        if not causes or settings.amplitudes in ("fixed", "signed"):
            return []
        gains = []
        for kernel in (kernel for kernel in Kernel.planned(settings, inputs, blocks) if not kernel.duration):
            joined = -(-kernel.size // BINS)
            lags = kernel.start, kernel.bin * joined, -(-kernel.size // joined)
            gains += [cls(kernel.name, *lags, cause=cause) for cause in causes]
        return gains

    @property
    def key(self) -> str:
        return f"{super().key} {self.cause}"

    def weights(self, inputs: Inputs) -> np.ndarray:
        events, phases = inputs.events.of_type(self.name), inputs.event_phases
        if self.cause not in HARMONICS:
            waits = log_waits(inputs, self.bin / BINS, self.seconds)[events]
            return (waits - waits.mean()) / max(waits.std(), 1e-3)
        assert phases is not None
        return breathing.harmonics(phases, 1)[events, HARMONICS.index(self.cause)]

    def shapes(self) -> Shapes:
        return Shapes.fixed(SIZE**2 * np.eye(self.size))
