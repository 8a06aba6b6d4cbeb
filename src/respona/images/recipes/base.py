"""What the training loop asks of a recipe."""

from abc import ABC, abstractmethod
from typing import ClassVar

import torch
from torch import Tensor, nn

from respona.images.cores import CoreShape
from respona.images.network import Architecture, Network
from respona.images.training_data import TrainingData


class Recipe(nn.Module, ABC):
    """Holds the network, and the parameters that only training needs."""

    core_shape: ClassVar[CoreShape]
    batch_size: ClassVar[int]
    epochs: int
    optimiser: torch.optim.Optimizer

    def __init__(self, data: TrainingData, cortex_terms: Tensor) -> None:
        super().__init__()
        self.trials, neurons = data.responses.shape
        self.network = Network(
            Architecture(
                image_shape=data.image_shape,
                shrink=data.shrink,
                core=self.core_shape,
                neurons=neurons,
                cortex_terms=cortex_terms.shape[1],
            )
        )
        for name in ("pixel_mean", "pixel_sd", "response_scale", "response_offset"):
            self.network.get_buffer(name).copy_(getattr(data, name))
        self.network.readout.cortex_terms.copy_(cortex_terms)

    @abstractmethod
    def batches(self) -> list[Tensor]:
        """One epoch's training trials."""

    @abstractmethod
    def make_optimiser(self) -> torch.optim.Optimizer:
        """Called once the parameters are on their device."""

    @abstractmethod
    def sample_rates(self, maps: Tensor) -> Tensor:
        """The readout, with the noise that trains it."""

    @abstractmethod
    def objective(self, losses: Tensor, progress: float) -> Tensor:
        """From the (batch, neurons) Poisson losses, when `progress` of the planned steps are done."""

    @abstractmethod
    def after_step(self) -> None: ...

    def after_epoch(self, improved: bool, best: dict[str, Tensor]) -> bool:
        """Whether to go on. `best` is the state with the best validation score so far."""
        return True

    def polish(self, data: TrainingData) -> None:
        """A last improvement, which is kept only if it validates."""
