"""Respona's own recipe: a narrow, deep core at half resolution, under a variational readout.

Each neuron's weights and position are drawn from a Gaussian posterior, and the population's prior is
learned with them. The core then cannot lean on any one neuron's noise, and no penalty has to be tuned.
"""

import math
from typing import Any

import torch
from torch import Tensor, nn

from respona.images.cores import CoreShape
from respona.images.recipes.base import Recipe
from respona.images.recipes.positions import first_positions, polynomial_terms
from respona.images.recipes.refit import refit_readout
from respona.images.training_data import TrainingData

LEARNING_RATE, POSITION_RATE, WEIGHT_DECAY = 0.01, 0.005, 0.7
WARM_UP, PRIOR_RAMP = 0.15, 0.25  # shares of the training
PRIOR_WEIGHT = 0.5  # independent posteriors overstate the weights' cost
FIRST_JITTER, FIRST_WEIGHT_NOISE = 0.05, 0.03


class DefaultRecipe(Recipe):
    core_shape = CoreShape(
        channels=32,
        layers=8,
        first_size=5,
        later_size=3,
        stride=2,
        padded=True,
        residual=True,
        pooling_width=0.18,  # for the large receptive fields beyond V1
        pooling_gain=3.0,
    )
    batch_size = 32
    mean_responses: Tensor

    def __init__(self, data: TrainingData, epochs: int | None) -> None:
        trials, neurons = data.responses.shape
        super().__init__(data, polynomial_terms(data.cortex, neurons))
        # More images need fewer passes, though more steps in all.
        self.epochs = epochs or min(100, max(12, round(45 * (1000 / trials) ** (1 / 3))))
        self.log_jitter = nn.Parameter(torch.full((2,), math.log(FIRST_JITTER)))
        self.log_weight_noise = nn.Parameter(torch.full((self.core_shape.features,), math.log(FIRST_WEIGHT_NOISE)))
        self.register_buffer("mean_responses", mean := data.mean_responses)
        readout = self.network.readout
        readout.own_weights.data.normal_(std=0.01)
        readout.bias.data.copy_(torch.where(mean > 1, mean - 1, mean.clamp(min=1e-3).log()))
        readout.cortex_map.data, readout.offsets.data = first_positions(data, readout.cortex_terms)

    def batches(self) -> list[Tensor]:
        return list(torch.randperm(self.trials).tensor_split(self._steps_per_epoch))

    @property
    def _steps_per_epoch(self) -> int:
        return max(1, self.trials // self.batch_size)

    def make_optimiser(self) -> torch.optim.Optimizer:
        readout = self.network.readout
        filters, places = [p for p in self.parameters() if p.ndim == 4], [readout.cortex_map, readout.offsets]
        grouped = {*filters, *places}
        groups: list[dict[str, Any]] = [
            {"params": filters, "weight_decay": WEIGHT_DECAY},
            {"params": places, "lr": POSITION_RATE},
            {"params": [p for p in self.parameters() if p not in grouped]},
        ]
        optimiser = torch.optim.AdamW(groups, LEARNING_RATE, weight_decay=0, fused=True)
        steps = self.epochs * self._steps_per_epoch
        self.schedule = torch.optim.lr_scheduler.LambdaLR(optimiser, lambda step: _one_cycle((step + 0.5) / steps))
        return optimiser

    def sample_rates(self, maps: Tensor) -> Tensor:
        readout = self.network.readout
        jitter = torch.randn(len(maps), len(readout.bias), 2, device=maps.device) * self.log_jitter.exp()
        return readout(maps, jitter, torch.randn_like(readout.own_weights) * self.log_weight_noise.exp())

    def objective(self, losses: Tensor, progress: float) -> Tensor:
        readout = self.network.readout
        weights_cost = _divergence(readout.own_weights, self.log_weight_noise)
        cost = PRIOR_WEIGHT * min(1, progress / PRIOR_RAMP) * weights_cost + _divergence(
            readout.offsets, self.log_jitter
        )
        # Responses have unit variance, so their mean is the inverse of their Poisson dispersion.
        return losses.mean(0) @ self.mean_responses + cost / self.trials

    def after_step(self) -> None:
        self.schedule.step()

    def polish(self, data: TrainingData) -> None:
        refit_readout(self.network, data)


def _one_cycle(progress: float) -> float:
    if progress < WARM_UP:
        return progress / WARM_UP
    return (1 + math.cos(math.pi * (progress - WARM_UP) / (1 - WARM_UP))) / 2


def _divergence(means: Tensor, log_sd: Tensor) -> Tensor:
    """Of the neurons' Gaussian posteriors from the zero-mean prior that fits them best, column by column."""
    return len(means) / 2 * (means.square().mean(0) * (-2 * log_sd).exp()).log1p().sum()
