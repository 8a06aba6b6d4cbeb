"""The model and schedule of Lurz and others (2021)."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from respona.errors import UserError
from respona.images.cores import CoreShape
from respona.images.recipes.base import Recipe
from respona.images.training_data import TrainingData

LAPLACE_WEIGHT, L1_WEIGHT = 1.0, 2.439
POSITION_RANGE, SPREAD_RANGE = 0.55, 0.4
LEARNING_RATE, DECAY, PATIENCE, PLATEAUS, MAX_EPOCHS = 0.005, 0.3, 5, 3, 200
NORM_MOMENTUM = 0.9


class LurzRecipe(Recipe):
    core_shape = CoreShape(channels=64, layers=4, first_size=15, later_size=13)
    batch_size = 64

    def __init__(self, data: TrainingData, epochs: int | None) -> None:
        if min(data.images.shape[2:]) <= self.core_shape.first_size:
            raise UserError(
                f"The lurz recipe needs images of more than {self.core_shape.first_size} pixels a side, and gets "
                f"{data.images.shape[2]} x {data.images.shape[3]}. Use the default recipe, or a smaller shrink."
            )
        neurons = data.responses.shape[1]
        super().__init__(data, _affine_terms(data.cortex, neurons))
        self.epochs, self.stale_epochs, self.plateaus = epochs or MAX_EPOCHS, 0, 0
        self.spread = nn.Parameter(torch.empty(2, neurons, 2).uniform_(-SPREAD_RANGE, SPREAD_RANGE))
        for module in self.network.core.modules():
            if isinstance(module, nn.Conv2d):
                nn.init.xavier_normal_(module.weight)
            elif isinstance(module, nn.BatchNorm2d):
                module.momentum = NORM_MOMENTUM
        readout = self.network.readout
        readout.shared_weights.requires_grad_(False)
        readout.own_weights.data.fill_(1 / self.core_shape.channels)
        readout.bias.data.copy_(data.mean_responses)
        readout.cortex_map.data.uniform_(-POSITION_RANGE / 3, POSITION_RANGE / 3)  # three terms, each within 1
        if readout.cortex_map.numel():
            readout.offsets.requires_grad_(False)
        else:
            readout.offsets.data.uniform_(-POSITION_RANGE, POSITION_RANGE)

    def batches(self) -> list[Tensor]:
        return list(torch.randperm(self.trials).split(self.batch_size))

    def make_optimiser(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters(), LEARNING_RATE, fused=True)

    def sample_rates(self, maps: Tensor) -> Tensor:
        normal = torch.randn(2, len(maps), self.spread.shape[1], 1, device=maps.device)
        return self.network.readout(maps, jitter=normal[0] * self.spread[0] + normal[1] * self.spread[1])

    def objective(self, losses: Tensor, progress: float) -> Tensor:
        filters = self.network.core.first.weight.flatten(0, 1)[:, None]
        laplacian = filters.new_tensor([[[[0, -1, 0], [-1, 4, -1], [0, -1, 0]]]])
        roughness = F.conv2d(filters, laplacian, padding=1).square().sum() / filters.square().sum()
        penalties = LAPLACE_WEIGHT * roughness + L1_WEIGHT * self.network.readout.own_weights.abs().sum()
        return (self.trials / len(losses)) ** 0.5 * losses.sum() + penalties

    def after_step(self) -> None:
        self.network.readout.offsets.data.clamp_(-1, 1)

    def after_epoch(self, improved: bool, best: dict[str, Tensor]) -> bool:
        self.stale_epochs = 0 if improved else self.stale_epochs + 1
        if self.stale_epochs == PATIENCE:
            self.stale_epochs, self.plateaus = 0, self.plateaus + 1
            self.load_state_dict(best)
            self.optimiser.param_groups[0]["lr"] *= DECAY
        return self.plateaus < PLATEAUS


def _affine_terms(cortex: Tensor | None, neurons: int) -> Tensor:
    return torch.zeros(neurons, 0) if cortex is None else F.pad(cortex, (0, 1), value=1)
