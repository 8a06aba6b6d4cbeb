"""A level for the time in which a signal is missing, so that this time says nothing of any of the signal's values."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
from scipy import sparse

from respona.errors import UserError
from respona.spikes.data.clock import TICKS_PER_SECOND
from respona.spikes.design import sampling
from respona.spikes.design.blocks import Blocks
from respona.spikes.design.inputs import Inputs
from respona.spikes.design.shapes import Shapes
from respona.spikes.design.terms.base import Term, from_weights
from respona.spikes.settings import SpikeSettings

DEVIATION = 2.0  # of the level's prior
LEAST_RECORDED = 0.1  # of the observed time
_SAMPLE = 50_000


@dataclass(frozen=True)
class Missing(Term):
    step: float  # seconds
    size: int = 1

    is_background: ClassVar[bool] = True

    @classmethod
    def planned(cls, settings: SpikeSettings, inputs: Inputs, blocks: Blocks) -> list[Self]:
        names = settings.signal_names
        return [cls(name, settings.bin) for name in names if len(observed_values(inputs, name, blocks)) < _SAMPLE]

    def cuts(self, inputs: Inputs, blocks: Blocks) -> np.ndarray:
        grid = blocks.grid(self.step)
        return grid[np.diff(self.columns(inputs, grid).toarray()[:, 0], prepend=0) != 0]

    def columns(self, inputs: Inputs, moments: np.ndarray) -> sparse.csr_array:
        middles, step_of = sampling.step_middles(moments, self.step)
        missing = np.isnan(sampling.values_at(inputs.signals[self.name], middles))
        return from_weights(np.zeros(1, np.int32), missing[step_of, None], 1)

    def shapes(self) -> Shapes:
        return Shapes.fixed(np.full((1, 1), DEVIATION**2))


def observed_values(inputs: Inputs, name: str, blocks: Blocks, period: float = 0.0) -> np.ndarray:
    """An even sample of a signal over the observed time, less what is missing."""
    signal = inputs.signals[name]
    values = sampling.values_at(signal, blocks.sample(_SAMPLE) / TICKS_PER_SECOND, period)
    if (share := np.isfinite(values).mean()) < LEAST_RECORDED:
        span = f"{signal.times[0]:g} to {signal.times[-1]:g} s" if len(signal.times) else "no samples"
        raise UserError(
            f"The signal {name!r} ({span}) is known in {share:.0%} of the observed time ({blocks.spans.min():g} to "
            f"{blocks.spans.max():g} s). Are they on different clocks, or in different units? Give all in seconds on "
            "one clock, or give --trials that cover just the signal."
        )
    if not np.ptp(values := values[np.isfinite(values)]):
        raise UserError(f"The signal {name!r} does not vary in the observed time. Leave it out.")
    return values
