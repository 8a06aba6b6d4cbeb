"""One member of an ensemble in training: its steps, its best state, and its checkpoint."""

import math
import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor

from respona.images.fused.bridge import fast_operators
from respona.images.training.noise import seed_with
from respona.images.training.recipe import IMPROVEMENT, Number, Recipe
from respona.images.training.replay import Replayed, has_graphs
from respona.io.storage import prefixed, under

Arrays = dict[str, np.ndarray]


@dataclass(frozen=True)
class Route:
    """How a fit computes."""

    device: torch.device
    precision: str  # of the core
    plain: bool = False  # without the fast operators and CUDA graphs


class Member:
    def __init__(self, recipe: Recipe, route: Route) -> None:
        self.recipe, self.route = recipe.to(route.device), route
        graphed = has_graphs(route.device) and not (recipe.on_disk or route.plain)
        self.optimiser = torch.optim.AdamW(recipe.parameter_groups(), weight_decay=0, fused=True, capturable=graphed)
        update = partial(_update, recipe, self.optimiser, [group["lr"] for group in self.optimiser.param_groups])
        self.update: Callable[..., Tensor] = Replayed(update, route.device) if graphed else update
        self.learning_core = any(tensor.requires_grad for tensor in recipe.core.parameters())
        self.learned = recipe if self.learning_core else recipe.head_modules
        self.scores: list[float] = []
        self.best_score, self.best = -math.inf, self._snapshot()

    @property
    def running(self) -> bool:
        return len(self.scores) < self.recipe.epochs and self.recipe.after_epoch(self.scores) != "stop"

    def step(self, scan: int, rows: Tensor, progress: float) -> Tensor:
        """One update on these rows of a scan. Returns their summed loss, and the number of responses."""
        with fast_operators(not self.route.plain):  # this may be a thread of its own
            return self.update(scan, rows, self.recipe.pace(progress, self.scores), self.recipe.prior_weight(progress))

    def train_epoch(self, stop: threading.Event, *seeds: int) -> Tensor:
        seed_with(*seeds, generator=self.recipe.noise.generator)
        self.recipe.core.train(self.learning_core)
        steps, done = self.recipe.batches(), len(self.scores)
        progress = (done + (np.arange(len(steps)) + 0.5) / len(steps)) / self.recipe.epochs
        total = torch.zeros(2, device=self.route.device)  # a tensor kept from each step would pin a hole in the heap
        for step, share in zip(steps, progress.tolist(), strict=True):
            if not stop.is_set():
                total += self.step(*step, share)
        self.publish()
        return total

    def publish(self) -> None:
        self.recipe.core.eval()
        for head in self.recipe.heads:
            head.publish()

    @torch.no_grad()
    def validation_rates(self, scan: int) -> Tensor:
        readout, feed = self.recipe.heads[scan].readout, self.recipe.feeds[scan]
        return torch.cat([feed.rates(readout, rows) for rows in feed.parts(feed.data.validation)])

    def keep_if_better(self, score: float) -> None:
        if score > self.best_score + IMPROVEMENT:
            self.best_score, self.best = score, self._snapshot()

    def restore_best(self) -> None:
        self.learned.load_state_dict(self.best)

    def _snapshot(self) -> dict[str, Tensor]:
        return {name: tensor.clone() for name, tensor in self.learned.state_dict().items()}

    def state(self) -> Arrays:
        tensors = prefixed("now.", self.learned.state_dict()) | prefixed("best.", self.best)
        for index, moments in self.optimiser.state_dict()["state"].items():
            tensors |= prefixed(f"optimiser.{index}.", moments)
        scores = np.array([self.best_score, *self.scores])
        return {name: tensor.cpu().numpy() for name, tensor in tensors.items()} | {"scores": scores}

    def resume(self, arrays: Arrays) -> None:
        tensors = {name: torch.tensor(array) for name, array in arrays.items()}
        self.learned.load_state_dict(under("now.", tensors))
        self.best, (self.best_score, *self.scores) = under("best.", tensors), arrays["scores"].tolist()
        indices = {int(name.split(".")[0]) for name in under("optimiser.", tensors)}
        moments = {index: under(f"optimiser.{index}.", tensors) for index in indices}
        self.optimiser.load_state_dict(self.optimiser.state_dict() | {"state": moments})
        self.recipe.core.eval()


def _update(
    recipe: Recipe,
    optimiser: torch.optim.AdamW,
    peak_rates: list[float],
    scan: int,
    rows: Tensor,
    pace: Number,
    prior: Number,
) -> Tensor:
    data = recipe.feeds[scan].data
    weights, responses = recipe.draw_weights(scan), data.responses[rows]
    rates, known = recipe.rates(scan, rows, weights), ~responses.isnan()
    responses = responses.nan_to_num()
    losses = known * (rates - responses * (rates + 1e-8).log() if data.rectified else (rates - responses) ** 2 / 2)
    for group, peak_rate in zip(optimiser.param_groups, peak_rates, strict=True):
        group["lr"] = peak_rate * pace
    optimiser.zero_grad()
    recipe.objective(scan, losses, weights, prior).backward()
    optimiser.step()
    return torch.stack([losses.detach().sum(), known.sum()])
