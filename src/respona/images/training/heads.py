"""A readout as it trains: its places and weights are computed from parameters that the fitted model no longer needs."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np
import pandas as pd
import torch
from scipy.sparse import coo_array, csgraph
from torch import Tensor, nn

from respona.images.models.readouts import Readout
from respona.images.training.noise import Noise

MLP_WIDTH = 30


class Places(nn.Module, ABC):
    """Where the neurons read: (neurons, 2) positions, or (neurons, rows, columns) masks."""

    @abstractmethod
    def mean(self) -> Tensor: ...

    def draw(self, batch: int, noise: Noise) -> Tensor:
        """With the noise that trains them. Positions may have a first axis for the batch."""
        return self.mean()

    def cost(self, weights: Tensor) -> Tensor:
        """What they add to the objective, beside these weights."""
        return weights.new_zeros(())


class CortexMap(nn.Module):
    """From the neurons' places in the brain to their positions: a sum of fixed terms, and perhaps an MLP."""

    terms: Tensor
    cortex: Tensor

    def __init__(self, terms: Tensor, cortex_for_mlp: Tensor | None) -> None:
        super().__init__()
        self.register_buffer("terms", terms.float())
        self.coefficients, self.mlp = nn.Parameter(torch.zeros(terms.shape[1], 2)), None
        if cortex_for_mlp is not None:
            self.register_buffer("cortex", cortex_for_mlp.float())
            self.mlp = nn.Sequential(nn.Linear(2, MLP_WIDTH), nn.ELU(), nn.Linear(MLP_WIDTH, 2), nn.Tanh())

    def forward(self) -> Tensor:
        return self.terms @ self.coefficients + (0 if self.mlp is None else self.mlp(self.cortex))


class Tuning(nn.Module):
    """The (cells, features) weights: a fixed `start`, plus what is `common` to all, plus each cell's `own`.

    Scans that have matched cells hold one of these together.
    """

    start: Tensor
    recordings: Tensor  # how many neurons are this cell

    def __init__(self, cells: Tensor, features: int) -> None:
        super().__init__()
        self.register_buffer("recordings", cells.bincount().float())
        self.register_buffer("start", torch.zeros(1, features))
        self.common = nn.Parameter(torch.zeros(features))
        self.own = nn.Parameter(torch.zeros(len(self.recordings), features))


class Head(nn.Module):
    """One scan's readout, with what its places and weights are computed from."""

    cells: Tensor  # each neuron's row of the tuning

    def __init__(self, readout: Readout, places: Places, tuning: Tuning, cells: Tensor) -> None:
        super().__init__()
        self.readout, self.places, self.tuning = readout, places, tuning
        self.register_buffer("cells", cells)
        self.shares_cells = len(cells) != len(tuning.own) or bool((tuning.recordings > 1).any())
        self.gains = nn.Parameter(torch.ones(len(cells), 1), requires_grad=self.shares_cells)
        readout.places.requires_grad_(False)
        readout.weights.requires_grad_(False)

    def of_neurons(self, of_cells: Tensor) -> Tensor:
        return of_cells.index_select(0, self.cells) if self.shares_cells and len(of_cells) > 1 else of_cells

    @property
    def shares(self) -> Tensor:
        """Each neuron's part of its cell's cost."""
        return self.of_neurons(self.tuning.recordings).expand(len(self.cells)).reciprocal()

    def weights(self, noise: Tensor | float = 0.0) -> Tensor:
        usual = self.of_neurons(self.tuning.start) + self.tuning.common
        weights = self.of_neurons(self.tuning.own) + usual + noise
        return self.gains * weights if self.gains.requires_grad else weights

    @torch.no_grad()
    def publish(self) -> None:
        """Give the readout the posterior means."""
        self.readout.places.copy_(self.places.mean())
        self.readout.weights.copy_(self.weights())


def tunings(names: Sequence[np.ndarray], features: int) -> list[tuple[Tuning, Tensor]]:
    """For each scan, its tuning and its neurons' rows. `names` name the cells, and are empty where not matched."""
    scan_of = np.arange(len(names)).repeat([len(of_scan) for of_scan in names])
    every = np.concatenate(names)
    cell_of = pd.factorize(np.where(every == "", -1 - np.arange(len(every)), pd.factorize(every)[0]))[0]
    holds = coo_array((np.ones(len(every)), (scan_of, cell_of)))
    groups = csgraph.connected_components(holds @ holds.T)[1]
    found: dict[int, tuple[Tuning, Tensor]] = {}
    for group in np.unique(groups):
        inside = groups[scan_of] == group
        rows = torch.from_numpy(pd.factorize(cell_of[inside])[0])
        tuning = Tuning(rows, features)
        found |= {scan: (tuning, rows[scan_of[inside] == scan]) for scan in np.flatnonzero(groups == group).tolist()}
    return [found[scan] for scan in range(len(names))]
