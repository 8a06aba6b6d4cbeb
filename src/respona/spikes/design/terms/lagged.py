"""What kernels, modulators and filters share: a value for each bin of lag."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from respona.spikes.design import shapes
from respona.spikes.design.shapes import Shapes
from respona.spikes.design.terms.base import Term

UNSMOOTHED_DEVIATION = 1.5  # of each bin's prior, with smoothing off


@dataclass(frozen=True)
class Lagged(Term):
    start: float  # seconds of lag
    bin: float
    size: int = 0  # the number of bins
    smooth: bool = True

    table: ClassVar[str] = "kernels"

    @property
    def edges(self) -> np.ndarray:
        return self.start + self.bin * np.arange(self.size + 1)

    @property
    def lags(self) -> np.ndarray:
        """The middle of each bin."""
        return np.round(self.edges[:-1] + self.bin / 2, 9)

    @property
    def seconds(self) -> float:
        return self.bin * self.size

    def shapes(self) -> Shapes:
        if not self.smooth:
            return Shapes.fixed(np.eye(self.size) * UNSMOOTHED_DEVIATION**2)
        return shapes.over_lags(self.size, round(-self.start / self.bin, 6))

    def labels(self) -> dict[str, np.ndarray]:
        return {"lag": self.lags}
