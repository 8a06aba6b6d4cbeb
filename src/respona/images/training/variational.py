"""Training without a penalty to tune, for any core and any kind of stimulus.

Each neuron's weights and place are drawn from a Gaussian posterior, and the population's prior is learned with them.
The core then cannot lean on any one neuron's noise.
"""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from respona.images.models.core import ReadoutKind
from respona.images.training.priors import NoisyMasks, divergence, start_at_zero
from respona.images.training.protocols import RateFeed
from respona.images.training.recipe import DataType, Number, Recipe, SettingsType

LEARNING_RATE, POSITION_RATE, WEIGHT_DECAY = 0.01, 0.005, 0.7
RATE_WHEN_FITTED = 0.1  # the factor on the learning rate of a recipe that `starts_fitted`
WARM_UP, PRIOR_RAMP = 0.15, 0.25  # shares of the training
PRIOR_WEIGHT = 0.5  # independent posteriors overstate the weights' cost
FIRST_WEIGHTS, FIRST_WEIGHT_NOISE = 0.01, 0.03  # standard deviations
BEHAVIOR_DEVIATION = 0.3  # of the prior on a neuron's own weights for behaviour


class VariationalRecipe(Recipe[SettingsType, DataType]):
    """A subclass adds the core, the number of epochs, and where the places start."""

    batch_size = 32

    def __init__(self, settings: SettingsType, feeds: Sequence[RateFeed[DataType]], readout: ReadoutKind) -> None:
        super().__init__(settings, feeds, readout)
        for head, feed in zip(self.heads, feeds, strict=True):
            means, rectified = feed.data.mean_responses, feed.data.rectified
            # Responses have unit variance, so their mean is the inverse of their Poisson dispersion.
            head.register_buffer("precisions", means if rectified else torch.ones(len(means)))
            head.log_noise = nn.Parameter(torch.full_like(head.tuning.common, math.log(FIRST_WEIGHT_NOISE)))
            head.tuning.own.data.normal_(std=FIRST_WEIGHTS)
            if head.readout.shifter is not None:
                start_at_zero(head.readout.shifter)
            if rectified:
                head.readout.bias.data.copy_(torch.where(means > 1, means - 1, means.clamp(min=1e-3).log()))

    def cut(self, rows: Tensor) -> Sequence[Tensor]:
        return rows.tensor_split(max(1, len(rows) // self.batch_size))

    def own_groups(self, parameters: list[nn.Parameter]) -> list[dict[str, Any]]:
        modules = [module for head in self.heads for module in (head.places, head.readout.shifter)]
        moving = [module for module in modules if not isinstance(module, NoisyMasks | None)]
        positions = {tensor for module in moving for name, tensor in module.named_parameters() if name != "log_jitter"}
        rate = LEARNING_RATE * (RATE_WHEN_FITTED if self.starts_fitted else 1)
        return [
            {"params": [p for p in parameters if p.ndim >= 4], "lr": rate, "weight_decay": WEIGHT_DECAY},  # filters
            {"params": [p for p in parameters if p in positions], "lr": POSITION_RATE},
            {"params": [p for p in parameters if p.ndim < 4 and p not in positions], "lr": rate},
        ]

    def pace(self, progress: float, scores: Sequence[float]) -> float:
        if progress < WARM_UP:
            return progress / WARM_UP
        return (1 + math.cos(math.pi * (progress - WARM_UP) / (1 - WARM_UP))) / 2

    def draw_weights(self, scan: int) -> Tensor:
        head = self.heads[scan]
        return head.weights(self.noise.normal(*head.readout.weights.shape) * head.get_parameter("log_noise").exp())

    def prior_weight(self, progress: float) -> float:
        return PRIOR_WEIGHT * min(1, progress / PRIOR_RAMP)

    def objective(self, scan: int, losses: Tensor, weights: Tensor, prior_weight: Number) -> Tensor:
        head = self.heads[scan]
        weights_cost = divergence(head.of_neurons(head.tuning.own), head.get_parameter("log_noise"), head.shares)
        cost = prior_weight * weights_cost + head.places.cost(weights)
        if head.readout.behavior_weights is not None:
            cost = cost + head.readout.behavior_weights.square().sum() / (2 * BEHAVIOR_DEVIATION**2)
        return losses.mean(0) @ head.get_buffer("precisions") + cost / len(self.feeds[scan].data.train)
