"""A filter: a signal's linear effect on the log rate, at each lag."""

from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np
from scipy import sparse

from respona.spikes.design import sampling
from respona.spikes.design.blocks import Blocks
from respona.spikes.design.inputs import Inputs
from respona.spikes.design.shapes import Shapes
from respona.spikes.design.terms.base import from_weights
from respona.spikes.design.terms.lagged import Lagged
from respona.spikes.design.terms.missing import observed_values
from respona.spikes.settings import SpikeSettings, bins_in


@dataclass(frozen=True)
class Filter(Lagged):
    """The signal is averaged in each bin, and counted in standard deviations from its mean."""

    centre: float = 0.0
    scale: float = 1.0
    summed_deviation: float = 1.0  # of the sum over all lags. That of a slow signal is as large as they are many.

    is_signed: ClassVar[bool] = True

    @classmethod
    def planned(cls, settings: SpikeSettings, inputs: Inputs, blocks: Blocks) -> list[Self]:
        filters = []
        for name, window in settings.filter_windows.items():
            values = observed_values(inputs, name, blocks)
            term = cls(
                name, window[0], settings.bin, bins_in(window, settings.bin), settings.smoothing == "auto",
                float(values.mean()), float(values.std()),
            )  # fmt: skip
            sums = term.columns(inputs, blocks.sample(2000)).sum(axis=1)
            filters.append(replace(term, summed_deviation=max(float(sums.std()), 1e-3)))
        return filters

    def cuts(self, inputs: Inputs, blocks: Blocks) -> np.ndarray:
        return blocks.grid(self.bin)

    def columns(self, inputs: Inputs, moments: np.ndarray) -> sparse.csr_array:
        middles, step_of = sampling.step_middles(moments, self.bin)
        means = sampling.means_between(inputs.signals[self.name], middles[:, None] - self.edges, self.centre)
        return from_weights(np.arange(self.size, dtype=np.int32), means / self.scale, self.size)[step_of]

    def shapes(self) -> Shapes:
        usual = super().shapes()
        return replace(usual, scale=min(1.0, 2 / self.summed_deviation), first=usual.broad + np.eye(self.size) / 4)
