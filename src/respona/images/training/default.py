"""Respona's own recipe: a narrow, deep core at half resolution, under a variational readout.

Each neuron's weights and place are drawn from a Gaussian posterior, and the population's prior is
learned with them. The core then cannot lean on any one neuron's noise, and no penalty has to be tuned.
"""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from respona.images.models.architecture import Architecture
from respona.images.models.readouts import shrink, windows
from respona.images.models.separable import CoreShape, blur
from respona.images.models.trunks import Trunk
from respona.images.settings import ImageSettings
from respona.images.training.data import TrainingData
from respona.images.training.feed import Feed
from respona.images.training.heads import CortexMap, Head, Places
from respona.images.training.positions import field_width, first_positions, polynomial_terms
from respona.images.training.recipe import Number, Recipe, affordable
from respona.images.training.refit import refit_readouts
from respona.images.training.ridge import fit_ridge

LEARNING_RATE, POSITION_RATE, WEIGHT_DECAY = 0.01, 0.005, 0.7
WARM_UP, PRIOR_RAMP = 0.15, 0.25  # shares of the training
PRIOR_WEIGHT = 0.5  # independent posteriors overstate the weights' cost
FIRST_JITTER, FIRST_WEIGHT_NOISE, FIRST_MASK_NOISE = 0.05, 0.03, 0.1
FIRST_MASK_WIDTH = 0.04  # as a share of the maps' side
BEHAVIOR_DEVIATION = 0.3  # of the prior on a neuron's own weights for behaviour
RIDGE_TRIALS, AFTER_RIDGE = 2500, 0.1  # the most that the closed form takes, and the pace of learning after it
MEMBERS_TIMES_TRIALS, MOST_MEMBERS = 4000, 2
NARROW_FIELDS, NARROW_POOLING, WIDE_POOLING = 0.08, (0.08, 2.0), (0.18, 3.0)
EPOCHS = {"scratch": 40, "frozen": 12, "fine-tuned": 15, "trunk": 5}  # at 1,000 trials


def usual_epochs(schedule: str, trials: float) -> int:
    """More images need fewer passes, though more steps in all."""
    return round(EPOCHS[schedule] * min(2.2, max(0.27, (1000 / trials) ** (1 / 3))))


class JitteredPositions(Places):
    """A place on the cortex map, plus each neuron's own offset."""

    def __init__(self, data: TrainingData, architecture: Architecture, cortex_map: str) -> None:
        super().__init__()
        cortex = None if cortex_map == "off" else data.cortex
        terms = polynomial_terms(cortex, architecture.neurons, None if cortex_map == "auto" else 1)
        self.map = CortexMap(terms, cortex if cortex_map == "mlp" else None)
        smooth, offsets = first_positions(data, terms)
        mapped = architecture.from_image(smooth)
        self.map.coefficients.data = terms.T @ mapped / len(terms)
        self.offsets = nn.Parameter(architecture.from_image(smooth + offsets) - mapped)
        self.log_jitter = nn.Parameter(torch.full((2,), math.log(FIRST_JITTER)))
        if self.map.mlp is not None:
            _silence(self.map.mlp)

    def mean(self) -> Tensor:
        return self.map() + self.offsets

    def draw(self, batch: int, generator: torch.Generator | None) -> Tensor:
        return torch.addcmul(
            self.mean(),
            self.offsets.new_empty(batch, *self.offsets.shape).normal_(generator=generator),
            self.log_jitter.exp(),
        )

    def cost(self, weights: Tensor) -> Tensor:
        return _divergence(self.offsets, self.log_jitter)


class NoisyMasks(Places):
    """A first mask, plus changes that are likelier near it."""

    start: Tensor
    envelope: Tensor

    def __init__(self, start: Tensor) -> None:
        super().__init__()
        wide = blur(start[:, None], 1.5)[:, 0]
        self.register_buffer("start", start)
        self.register_buffer("envelope", wide * (start.amax((1, 2)) / wide.amax((1, 2)))[:, None, None])
        self.changes = nn.Parameter(torch.zeros_like(start))
        self.log_noise = nn.Parameter(torch.full((1,), math.log(FIRST_MASK_NOISE)))

    def mean(self) -> Tensor:
        return torch.addcmul(self.start, self.envelope, self.changes)

    def draw(self, batch: int, generator: torch.Generator | None) -> Tensor:
        changes = torch.addcmul(
            self.changes, torch.empty_like(self.changes).normal_(generator=generator), self.log_noise.exp()
        )
        return torch.addcmul(self.start, self.envelope, changes)

    def cost(self, weights: Tensor) -> Tensor:
        return _divergence(self.changes.view(-1, 1), self.log_noise)


class DefaultRecipe(Recipe):
    core_shape = CoreShape(channels=32, layers=6, first_size=7, later_size=3, stride=2, padded=True, residual=True)
    batch_size = 32

    def __init__(self, settings: ImageSettings, feeds: Sequence[Feed], readout: str) -> None:
        super().__init__(settings, feeds, readout)
        kind = "scratch" if settings.core is None else "fine-tuned" if settings.fine_tune else "frozen"
        self.has_small_steps = not settings.fine_tune
        self.starts_fitted = readout == "factorized" and kind != "scratch"
        schedule = "trunk" if isinstance(self.core, Trunk) and (self.starts_fitted or settings.fine_tune) else kind
        # On a given core, each readout sees only its own scan's trials.
        self.epochs = settings.epochs or usual_epochs(schedule, self.trials / (1 if kind == "scratch" else len(feeds)))
        for head, feed in zip(self.heads, feeds, strict=True):
            head.register_buffer(
                "precisions", feed.data.mean_responses if feed.data.rectified else torch.ones(len(head.cells))
            )
            head.register_parameter(
                "log_noise", nn.Parameter(torch.full_like(head.tuning.common, math.log(FIRST_WEIGHT_NOISE)))
            )
            head.tuning.own.data.normal_(std=0.01 * (not self.starts_fitted))
            if head.readout.shifter is not None:
                _silence(head.readout.shifter)
            if feed.data.rectified:
                mean = feed.data.mean_responses
                head.readout.bias.data.copy_(torch.where(mean > 1, mean - 1, mean.clamp(min=1e-3).log()))
            if self.starts_fitted:
                _start_from_ridge(head, feed)

    @classmethod
    def shape_for(cls, scans: Sequence[TrainingData]) -> CoreShape:
        """The pooled copy of the channels gives V1 its surround, and serves the large receptive fields beyond."""
        narrow = field_width(max(scans, key=lambda data: len(data.train))) < NARROW_FIELDS
        width, gain = NARROW_POOLING if narrow else WIDE_POOLING
        return super().shape_for(scans).model_copy(update={"pooling_width": width, "pooling_gain": gain})

    @classmethod
    def members(cls, scans: Sequence[TrainingData]) -> int:
        """With few images, several short fits beat one long one."""
        return affordable(MEMBERS_TIMES_TRIALS, MOST_MEMBERS, sum(len(data.train) for data in scans))

    def rates(self, scan: int, rows: Tensor, weights: Tensor) -> Tensor:
        """A strided core sees an image anew when it is moved by a pixel, and the positions move with it."""
        head = self.heads[scan]
        if self.settings.core is not None or head.readout.factorized:
            return super().rates(scan, rows, weights)
        maps, states, moves = self.feeds[scan].nudged(rows, self.generator)
        return head.readout(maps, states, head.places.draw(len(rows), self.generator) + moves, weights)

    def make_places(self, data: TrainingData, architecture: Architecture) -> Places:
        positions = JitteredPositions(data, architecture, self.settings.cortex_map)
        if architecture.readout == "gaussian":
            return positions
        size = architecture.mask_size
        return NoisyMasks(windows(positions.mean().detach(), max(0.5, FIRST_MASK_WIDTH * math.prod(size) ** 0.5), size))

    def cut(self, rows: Tensor) -> Sequence[Tensor]:
        return rows.tensor_split(max(1, len(rows) // self.batch_size))

    def own_groups(self, parameters: list[nn.Parameter]) -> list[dict[str, Any]]:
        moving = [
            m
            for head in self.heads
            for m in (head.places, head.readout.shifter)
            if not isinstance(m, NoisyMasks | None)
        ]
        places = {tensor for module in moving for name, tensor in module.named_parameters() if name != "log_jitter"}
        rate = LEARNING_RATE * (AFTER_RIDGE if self.starts_fitted else 1)
        return [
            {"params": [p for p in parameters if p.ndim == 4], "lr": rate, "weight_decay": WEIGHT_DECAY},
            {"params": [p for p in parameters if p in places], "lr": POSITION_RATE},
            {"params": [p for p in parameters if p.ndim < 4 and p not in places], "lr": rate},
        ]

    def pace(self, progress: float, scores: Sequence[float]) -> float:
        if progress < WARM_UP:
            return progress / WARM_UP
        return (1 + math.cos(math.pi * (progress - WARM_UP) / (1 - WARM_UP))) / 2

    def draw_weights(self, scan: int) -> Tensor:
        head = self.heads[scan]
        normal = torch.empty_like(head.readout.weights).normal_(generator=self.generator)
        return head.weights(normal * head.get_parameter("log_noise").exp())

    def prior_weight(self, progress: float) -> float:
        return PRIOR_WEIGHT * min(1, progress / PRIOR_RAMP)

    def objective(self, scan: int, losses: Tensor, weights: Tensor, prior_weight: Number) -> Tensor:
        head = self.heads[scan]
        weights_cost = _divergence(head.of_neurons(head.tuning.own), head.get_parameter("log_noise"), head.shares)
        cost = prior_weight * weights_cost + head.places.cost(weights)
        if head.readout.behavior_weights is not None:
            cost = cost + head.readout.behavior_weights.square().sum() / (2 * BEHAVIOR_DEVIATION**2)
        # Responses have unit variance, so their mean is the inverse of their Poisson dispersion.
        return losses.mean(0) @ head.get_buffer("precisions") + cost / len(self.feeds[scan].data.train)

    def polish(self) -> None:
        for tuning in dict.fromkeys(head.tuning for head in self.heads):
            refit_readouts([pair for pair in zip(self.heads, self.feeds, strict=True) if pair[0].tuning is tuning])


@torch.no_grad()
def _start_from_ridge(head: Head, feed: Feed) -> None:
    data, readout, tuning = feed.data, head.readout, head.tuning
    rows = data.train[torch.randperm(len(data.train))[:RIDGE_TRIALS]]
    maps = torch.cat([shrink(maps.float(), readout.architecture.mask_cell) for _, maps, _ in feed.over(rows)])
    ridge = fit_ridge(maps, data.responses[rows])
    slopes = data.mean_responses.clamp(1e-3, 1) if data.rectified else torch.ones(len(head.cells))
    head.places = NoisyMasks(ridge.masks.cpu())
    weights = ridge.weights.cpu() / (slopes * tuning.recordings[head.cells])[:, None]
    tuning.start = tuning.start.expand_as(tuning.own).index_add(0, head.cells, weights)
    readout.bias.sub_(ridge.mean_drives.cpu() / slopes)
    head.gains.requires_grad_()


def _silence(layers: nn.Sequential) -> None:
    """Start an MLP that ends in a tanh at zero."""
    for tensor in layers[-2].parameters():
        nn.init.zeros_(tensor)


def _divergence(means: Tensor, log_sd: Tensor, shares: Tensor | None = None) -> Tensor:
    """Of the rows' Gaussian posteriors from the zero-mean prior that fits them best, column by column."""
    count = len(means) if shares is None else shares.sum()
    squares = means.square().sum(0) if shares is None else shares @ means.square()
    return count / 2 * (squares / count * (-2 * log_sd).exp()).log1p().sum()
