"""The baseline's slow course within a trial. Without it, a rate that falls would seem to answer early events."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
from scipy import sparse

from respona.spikes.data.clock import ticks
from respona.spikes.design import shapes
from respona.spikes.design.blocks import FOLDS, Blocks
from respona.spikes.design.inputs import Inputs
from respona.spikes.design.shapes import Shapes
from respona.spikes.design.terms.base import Term, from_spans
from respona.spikes.design.terms.kernel import Kernel
from respona.spikes.settings import SpikeSettings

STEPS = 16
WIDTHS = (0.3, 0.6)  # of its processes, as shares of the trial
COVERED = 0.8  # a kernel that starts with the trial, and covers this share of it, is the trial's course


@dataclass(frozen=True)
class TrialTime(Term):
    starts: np.ndarray  # (steps,) seconds from the trial's start. The last step goes on to its end.

    is_background: ClassVar[bool] = True

    @classmethod
    def planned(cls, settings: SpikeSettings, inputs: Inputs, blocks: Blocks) -> list[Self]:
        if (trials := inputs.trials) is None or len(trials) < FOLDS:
            return []
        lengths = trials[:, 1] - trials[:, 0]
        for kernel in Kernel.planned(settings, inputs, blocks):
            opens = np.r_[kernel.onsets(inputs) + kernel.start, np.inf]
            gaps = opens[np.searchsorted(opens, trials[:, 0] - kernel.bin)] - trials[:, 0]
            if (lengths.clip(max=kernel.seconds) @ (gaps < kernel.bin)) > COVERED * lengths.sum():
                return []
        return [cls("trial time", np.arange(STEPS) / STEPS * np.quantile(lengths, 0.9))]

    @property
    def size(self) -> int:
        return len(self.starts)

    def cuts(self, inputs: Inputs, blocks: Blocks) -> np.ndarray:
        return self._steps(inputs)

    def columns(self, inputs: Inputs, moments: np.ndarray) -> sparse.csr_array:
        steps = self._steps(inputs)
        return from_spans(moments, steps[:, :-1], steps[:, 1:], np.arange(self.size), np.ones(1), self.size)

    def shapes(self) -> Shapes:
        places = (np.arange(self.size)[:, None] + 0.5) / self.size
        slope = 2 * places.T - 1
        bases = [basis - basis.mean(axis=1, keepdims=True) for basis in shapes.over_places(places, WIDTHS)]
        return Shapes.of([slope], bases, first=slope.T @ slope / 4 + bases[0].T @ bases[0] / 25, broad=bases[-1])

    def _steps(self, inputs: Inputs) -> np.ndarray:
        """(trials, steps + 1) ticks."""
        trials = np.empty((0, 2)) if inputs.trials is None else inputs.trials
        return ticks(np.minimum(trials[:, :1] + np.r_[self.starts, np.inf], trials[:, 1:]))
