"""Whether a most exciting input is likely to excite the neuron too, and not only the network that made it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from respona.images.experiments.ascent import moved
from respona.images.experiments.canvas import FEWEST_EXAMPLES
from respona.images.experiments.probe import Probe
from respona.images.results.scan import ScanRecord

FRAGILE = "fragile"
SHIFT = 0.02  # of the receptive fields' diameter: about a pixel for V4 neurons in images of 112
LEAST_KEPT, MOST_OVER_RECORDED, LEAST_PERCENTILE = 0.8, 3, 75
FAILURES = {
    "shift": f"losing over {1 - LEAST_KEPT:.0%} of the effect in a small eye movement",
    "recorded": f"claiming over {MOST_OVER_RECORDED} times the largest recorded response",
    "judge": f"a rank below the {LEAST_PERCENTILE}th percentile with the judge",
}


@dataclass(frozen=True)
class Judge:
    """A model that takes no part in making the images that it ranks."""

    probe: Probe
    scan: ScanRecord  # of which it is the network, or a member
    makers: Probe | None = None  # the other members, if the judge is one of the ensemble's own

    @classmethod
    def among(cls, probe: Probe, last_scan: ScanRecord) -> "Judge | None":
        """The members on the last core. Members that all share one frozen core are no check on each other."""
        held_out = [member for member in probe.members if member.has_core_of(probe.members[-1])]
        makers = [member for member in probe.members if not member.has_core_of(probe.members[-1])]
        return cls(Probe.joined(held_out), last_scan, Probe.joined(makers)) if makers else None

    @cached_property
    def _usual(self) -> Tensor:
        """(images, neurons) responses to natural images. Older runs know only the test's, and imports none."""
        if len(examples := self.probe.canvas.examples) >= FEWEST_EXAMPLES:
            return self.probe.population(examples)
        return torch.tensor(self.scan.test_predictions).to(examples)

    def __call__(self, contrasts: Tensor, neurons: Tensor) -> dict[str, Tensor]:
        responses = self.probe(contrasts, neurons)
        percentiles = 100 * (self._usual[:, neurons] < responses).float().mean(0)
        return {"judge_activation": responses, "judge_percentile": percentiles}


def shifted_activation(probe: Probe, contrasts: Tensor, neurons: Tensor, pixels: float) -> Tensor:
    """The mean over four directions."""
    shifts = ((pixels, 0), (-pixels, 0), (0, pixels), (0, -pixels))
    return torch.stack([probe(moved(contrasts, *shift), neurons) for shift in shifts]).mean(0)


def largest_recorded(scans: Sequence[ScanRecord]) -> np.ndarray:
    """For each neuron. Older runs kept only the test responses, and an imported one has none."""
    known = (scan.largest_responses[None] if len(scan.largest_responses) else scan.test_responses for scan in scans)
    return pd.DataFrame(np.concatenate(list(known))).max().to_numpy(float)


def failed_checks(table: pd.DataFrame) -> pd.DataFrame:
    """A column for each of `FAILURES`. A check that could not be made has not failed."""
    known = table.reindex(columns=["shift_kept", "over_recorded", "judge_percentile"])
    return pd.DataFrame({
        "shift": known["shift_kept"] < LEAST_KEPT,
        "recorded": known["over_recorded"] > MOST_OVER_RECORDED,
        "judge": known["judge_percentile"] < LEAST_PERCENTILE,
    })  # fmt: skip
