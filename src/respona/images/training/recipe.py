"""What the training loop asks of a recipe."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, Generic, Literal, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from respona.images.models.architecture import Architecture
from respona.images.models.core import Core, CoreShape, ReadoutKind
from respona.images.models.readouts import Readout, build_readout
from respona.images.training.data import TrainingData
from respona.images.training.heads import Head, Places, tunings
from respona.images.training.noise import Noise
from respona.images.training.protocols import Examples, RateFeed, RecipeSettings

IMPROVEMENT = 1e-6  # in validation correlation
FINE_TUNING_RATE = 0.01  # of each tensor's own size
Number = float | Tensor  # a replayed step finds its numbers on the device
SettingsType = TypeVar("SettingsType", bound=RecipeSettings)
DataType = TypeVar("DataType", bound=Examples)


class Recipe(nn.Module, ABC, Generic[SettingsType, DataType]):
    """One model of all the scans: a core, and a head for each scan's feed."""

    core_shape: ClassVar[CoreShape]
    batch_size: ClassVar[int]
    starts_fitted = False  # whether the first state competes with the epochs'
    has_small_steps = False  # too small to keep several cores busy
    epochs: int

    def __init__(self, settings: SettingsType, feeds: Sequence[RateFeed[DataType]], readout: ReadoutKind) -> None:
        super().__init__()
        self.settings, self.feeds, self.core = settings, feeds, feeds[0].core
        self.noise = Noise(feeds[0].data.states.device)
        self.trials = sum(len(feed.data.train) for feed in feeds)
        scans = [feed.data for feed in feeds]
        apart = settings.feature_sharing == "off" or len(scans) == 1
        names = [
            np.full(len(data.mean_responses), "") if apart or data.match_ids is None else data.match_ids
            for data in scans
        ]
        self.heads = []
        for data, (tuning, cells) in zip(scans, tunings(names, self.core.shape.features), strict=True):
            architecture = data.architecture(self.core.shape, readout)
            built = self.make_readout(architecture)
            self.heads.append(Head(built, self.make_places(data, architecture), tuning, cells))
        self.head_modules = nn.ModuleList(self.heads)

    @classmethod
    def shape_for(cls, scans: Sequence[TrainingData]) -> CoreShape:
        channels, behavior = max(data.image_shape[0] for data in scans), max(data.behavior for data in scans)
        return cls.core_shape.model_copy(update={"image_channels": channels, "behavior_channels": behavior})

    @classmethod
    def new_core(cls, shape: CoreShape) -> Core:
        return shape.build()

    @classmethod
    def members(cls, scans: Sequence[TrainingData]) -> int:
        """The size of the ensemble that is trained from scratch, unless the user says."""
        return 1

    @property
    def on_disk(self) -> bool:
        return any(feed.on_disk for feed in self.feeds)

    def batches(self) -> list[tuple[int, Tensor]]:
        """One epoch's steps: a scan and some of its rows. The scans take turns, each at its own pace."""
        steps = []
        for scan, feed in enumerate(self.feeds):
            rows = feed.data.train[torch.randperm(len(feed.data.train), generator=self.noise.generator)]
            parts = self.cut(rows if feed.on_disk else rows.to(feed.data.states.device))
            steps += [((at + 0.5) / len(parts), scan, rows) for at, rows in enumerate(parts)]
        return [step[1:] for step in sorted(steps, key=lambda step: step[:2])]

    def parameter_groups(self) -> list[dict[str, Any]]:
        """With the learning rate at its height."""
        if self.settings.core is None:
            return self.own_groups([*self.parameters()])
        learning = [tensor for tensor in self.core.parameters() if tensor.requires_grad]
        rates = [FINE_TUNING_RATE * float(tensor.detach().square().mean().sqrt()) for tensor in learning]
        tuned = [{"params": [tensor], "lr": rate} for tensor, rate in zip(learning, rates, strict=True)]
        return tuned + self.own_groups([*self.head_modules.parameters()])

    def rates(self, scan: int, rows: Tensor, weights: Tensor) -> Tensor:
        """(rows, neurons), as training draws them."""
        head = self.heads[scan]
        return self.feeds[scan].rates(head.readout, rows, head.places.draw(len(rows), self.noise), weights)

    def make_readout(self, architecture: Architecture) -> Readout:
        return build_readout(architecture)

    @abstractmethod
    def make_places(self, data: DataType, architecture: Architecture) -> Places: ...

    @abstractmethod
    def cut(self, rows: Tensor) -> Sequence[Tensor]:
        """Into batches."""

    @abstractmethod
    def own_groups(self, parameters: list[nn.Parameter]) -> list[dict[str, Any]]: ...

    @abstractmethod
    def pace(self, progress: float, scores: Sequence[float]) -> float:
        """The factor on the learning rates, when `progress` of the planned steps are done with these validations."""

    @abstractmethod
    def prior_weight(self, progress: float) -> float:
        """The factor on the cost of the readouts' weights."""

    @abstractmethod
    def draw_weights(self, scan: int) -> Tensor: ...

    @abstractmethod
    def objective(self, scan: int, losses: Tensor, weights: Tensor, prior_weight: Number) -> Tensor:
        """From the (batch, neurons) losses under these weights."""

    def after_epoch(self, scores: Sequence[float]) -> Literal["go on", "restore the best", "stop"]:
        return "go on"

    def polish(self) -> None:
        """A last improvement of the readouts, which is kept only if it validates."""


def affordable(trials_in_all: int, most: int, trials: int) -> int:
    """The members of an ensemble, which gains most, and costs least, where the trials are few."""
    return min(most, max(1, trials_in_all // trials))
