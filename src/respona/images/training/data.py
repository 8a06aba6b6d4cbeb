"""One scan as training takes it."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from respona.images.data.split import LEFT_OUT, NO_IMAGES, TIERS, check_enough
from respona.images.models.architecture import Architecture
from respona.images.models.core import CoreShape, ReadoutKind
from respona.images.models.scales import Scales
from respona.images.training.disk_cache import Rows
from respona.status import record_dropped


@dataclass(frozen=True)
class TrainingData:
    """A row for each training trial, then each validation trial, then each test trial. All are standardised."""

    name: str
    images: Rows  # (rows, channels, height, width), shrunk
    states: Tensor  # (rows, variables): behaviour, then the pupil's position
    responses: Rows  # (rows, neurons), NaN where unknown; test trials have no row here
    train: Tensor  # indices of rows
    validation: Tensor
    test: Tensor
    trials: np.ndarray  # each row's in the scan
    known_by: np.ndarray  # (2, rows) each image's fingerprint as given, and as resized

    scales: Scales
    image_shape: tuple[int, int, int]
    shrink: int
    resized: bool
    behavior: int  # variables
    rectified: bool  # whether the loss is Poisson
    averaged: bool  # whether a training or validation row is the mean of an image's repeats
    mean_responses: Tensor  # (neurons,)
    cortex: Tensor | None  # (neurons, 2), centred and within [-1, 1]; None unless it tells neurons apart
    match_ids: np.ndarray | None
    neuron_ids: list[str] | None
    statuses: list[str]

    test_responses: np.ndarray  # in the user's units, for the scores alone
    test_images: np.ndarray
    dropped: list[dict[str, Any]]

    # For each trial of the scan, also those that have no row:
    trial_tiers: np.ndarray = field(default_factory=NO_IMAGES.copy)  # indices in `TIERS`
    trial_fingerprints: np.ndarray = field(default_factory=NO_IMAGES.copy)
    image_ids: np.ndarray | None = None

    def architecture(self, core: CoreShape, readout: ReadoutKind) -> Architecture:
        architecture = Architecture(
            image_shape=self.image_shape,
            shrink=self.shrink,
            core=core,
            neurons=len(self.statuses),
            readout=readout,
            behavior=self.behavior,
            shifter=self.has_pupil,
            rectified=self.rectified,
            resizes="any" if self.resized else "no",
        )
        return architecture.with_affordable_masks() if readout == "factorized" else architecture

    @property
    def fingerprints(self) -> np.ndarray:
        return self.known_by[1]

    @property
    def shown(self) -> Tensor:
        """The rows that are not for testing, whether or not they have responses."""
        return torch.arange(len(self.trials) - len(self.test))

    @property
    def has_pupil(self) -> bool:
        return self.states.shape[1] > self.behavior

    def without(self, fingerprints: np.ndarray) -> "TrainingData":
        """Less the images that another scan tests, since the two may hold the same cells."""
        tested = np.isin(self.fingerprints, fingerprints)
        tested[self.test.numpy()] = False
        train, validation = (rows[~tested[rows.numpy()]] for rows in (self.train, self.validation))
        check_enough(self.fingerprints, train.numpy(), validation.numpy(), "Give all scans the same test images")
        dropped = record_dropped("trials", {"another scan tests the image": self.trials[tested]})
        lost = np.isin(self.trial_fingerprints, fingerprints) & (self.trial_tiers != TIERS.index("test"))
        tiers = np.where(lost, LEFT_OUT, self.trial_tiers).astype(np.int8)
        return replace(self, train=train, validation=validation, dropped=self.dropped + dropped, trial_tiers=tiers)


def spread(rows: Tensor, most: int) -> Tensor:
    """Evenly over the rows, since kinds of image may come in blocks."""
    return rows[torch.linspace(0, len(rows) - 1, min(most, len(rows))).long()]
