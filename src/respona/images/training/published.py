"""The models and schedules of Lurz and others (2021), and of the Sensorium 2022 baseline."""

import math
from collections.abc import Sequence
from typing import Any, ClassVar, Literal

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from respona.images.models.architecture import Architecture
from respona.images.models.core import Core, CoreShape, ReadoutKind
from respona.images.models.separable import SeparableShape
from respona.images.settings import ImageSettings
from respona.images.training.data import TrainingData
from respona.images.training.feed import Feed
from respona.images.training.heads import CortexMap, Places
from respona.images.training.noise import Noise
from respona.images.training.recipe import IMPROVEMENT, Number, Recipe

DECAY, PATIENCE, MAX_EPOCHS = 0.3, 5, 200
NORM_MOMENTUM = 0.9
FACTORIZED_START, FACTORIZED_PENALTY = 1e-3, 0.1


class SampledPositions(Places):
    """On the cortex map if there is one, and otherwise free. Each neuron learns the Gaussian that it is drawn from."""

    def __init__(self, cortex: Tensor | None, neurons: int, mlp: bool, position_range: float, spread: float) -> None:
        super().__init__()
        terms = torch.zeros(neurons, 0) if cortex is None or mlp else F.pad(cortex, (0, 1), value=1)
        self.map = CortexMap(terms, cortex if mlp else None)
        self.map.coefficients.data.uniform_(-position_range / 3, position_range / 3)  # three terms, each within 1
        free = torch.empty(neurons, 2).uniform_(-position_range, position_range)
        self.free = nn.Parameter(free * (cortex is None), requires_grad=cortex is None)
        self.spread = nn.Parameter(torch.empty(2, neurons, 2).uniform_(-spread, spread))

    def mean(self) -> Tensor:
        self.free.data.clamp_(-1, 1)
        return self.map() + self.free

    def draw(self, batch: int, noise: Noise) -> Tensor:
        normal = noise.normal(2, batch, len(self.free), 1)
        return torch.addcmul(torch.addcmul(self.mean(), normal[0], self.spread[0]), normal[1], self.spread[1])

    def cost(self, weights: Tensor) -> Tensor:
        return weights.abs().sum()


class NormalisedMasks(Places):
    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.raw = nn.Parameter(FACTORIZED_START * torch.randn(architecture.neurons, *architecture.mask_size))

    def mean(self) -> Tensor:
        return F.normalize(self.raw, dim=(1, 2))  # type: ignore[arg-type]

    def cost(self, weights: Tensor) -> Tensor:
        """The L1 norm of mask times weights."""
        return self.mean().abs().sum((1, 2)) @ weights.abs().sum(1)


class LurzRecipe(Recipe[ImageSettings, TrainingData]):
    core_shape = SeparableShape(channels=64, layers=4, first_size=15, later_size=13)
    batch_size: ClassVar[int] = 64
    learning_rate, plateaus = 0.005, 3
    laplace_weight, l1_weight = 1.0, 2.439
    cortex_map, position_range, spread_range = "affine", 0.55, 0.4

    def __init__(self, settings: ImageSettings, feeds: Sequence[Feed], readout: ReadoutKind) -> None:
        super().__init__(settings, feeds, readout)
        self.epochs = settings.epochs or MAX_EPOCHS
        usual = self.l1_weight if readout == "gaussian" else FACTORIZED_PENALTY
        self.penalty = usual if settings.penalty is None else settings.penalty
        for head, feed in zip(self.heads, feeds, strict=True):
            head.tuning.common.requires_grad_(False)
            head.readout.bias.data.copy_(feed.data.mean_responses)
            if readout == "gaussian":
                head.tuning.own.data.fill_(1 / self.core.shape.features)
            else:
                head.tuning.own.data.normal_(std=FACTORIZED_START)

    @classmethod
    def new_core(cls, shape: CoreShape) -> Core:
        for module in (core := shape.build()).modules():
            if isinstance(module, nn.Conv2d):
                nn.init.xavier_normal_(module.weight)
            elif isinstance(module, nn.BatchNorm2d):
                module.momentum = NORM_MOMENTUM
        return core

    def make_places(self, data: TrainingData, architecture: Architecture) -> Places:
        if architecture.readout == "factorized":
            return NormalisedMasks(architecture)
        kind = self.cortex_map if self.settings.cortex_map == "auto" else self.settings.cortex_map
        cortex = None if kind == "off" else data.cortex
        return SampledPositions(cortex, architecture.neurons, kind == "mlp", self.position_range, self.spread_range)

    def cut(self, rows: Tensor) -> Sequence[Tensor]:
        return rows.split(self.batch_size)

    def own_groups(self, parameters: list[nn.Parameter]) -> list[dict[str, Any]]:
        return [{"params": parameters, "lr": self.learning_rate}]

    def pace(self, progress: float, scores: Sequence[float]) -> float:
        return DECAY ** len(_plateau_ends(scores))

    def draw_weights(self, scan: int) -> Tensor:
        return self.heads[scan].weights()

    def prior_weight(self, progress: float) -> float:
        return self.penalty

    def objective(self, scan: int, losses: Tensor, weights: Tensor, prior_weight: Number) -> Tensor:
        head = self.heads[scan]
        penalties = prior_weight * head.places.cost(weights * head.shares[:, None] if head.shares_cells else weights)
        penalties = penalties + self.laplace_weight * self.core.penalty()
        return (len(self.feeds[scan].data.train) / len(losses)) ** 0.5 * losses.sum() + penalties

    def after_epoch(self, scores: Sequence[float]) -> Literal["go on", "restore the best", "stop"]:
        ends = _plateau_ends(scores)
        return "stop" if len(ends) == self.plateaus else "restore the best" if len(scores) in ends else "go on"


class SensoriumRecipe(LurzRecipe):
    core_shape = SeparableShape(channels=64, layers=4, first_size=9, later_size=7)
    batch_size = 128
    learning_rate, plateaus = 0.009, 4
    laplace_weight, l1_weight = 6.3831, 0.0076
    cortex_map, position_range, spread_range = "mlp", 0.3, 0.1


def _plateau_ends(scores: Sequence[float]) -> list[int]:
    """The epochs, from 1, that complete a run without gain."""
    best, stale, ends = -math.inf, 0, []
    for epoch, score in enumerate(scores, start=1):
        best, stale = (score, 0) if score > best + IMPROVEMENT else (best, stale + 1)
        if stale == PATIENCE:
            stale = 0
            ends.append(epoch)
    return ends
