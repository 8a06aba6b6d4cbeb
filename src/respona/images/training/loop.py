"""The training loop that every recipe shares. An ensemble's members go through the epochs side by side."""

import math
import operator
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Protocol

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from respona.compute.hardware import limit_this_thread
from respona.compute.memory import keep_freed_memory
from respona.errors import UserError
from respona.images.metrics import correlation, mean_of_defined
from respona.images.training.recipe import IMPROVEMENT, Number, Recipe
from respona.images.training.replay import Replayed, has_graphs
from respona.io.storage import prefixed, under
from respona.settings import Progress

HISTORY = ["epoch", "seconds", "loss", "validation_correlation"]
Arrays = dict[str, np.ndarray]


class Checkpoint(Protocol):
    def load(self) -> Arrays | None: ...

    def save(self, arrays: Arrays) -> None: ...


class Member:
    """One model in training, with its best state so far."""

    def __init__(self, recipe: Recipe, device: torch.device) -> None:
        self.recipe = recipe.to(device)
        graphed = has_graphs(device) and not recipe.on_disk
        self.optimiser = torch.optim.AdamW(recipe.parameter_groups(), weight_decay=0, fused=True, capturable=graphed)
        update = partial(_update, recipe, self.optimiser, [group["lr"] for group in self.optimiser.param_groups])
        self.update: Callable[..., Tensor] = Replayed(update, device) if graphed else update
        self.learning_core = any(tensor.requires_grad for tensor in recipe.core.parameters())
        self.learned = recipe if self.learning_core else recipe.head_modules
        self.scores: list[float] = []
        self.best_score, self.best = -math.inf, self._snapshot()

    @property
    def running(self) -> bool:
        return len(self.scores) < self.recipe.epochs and self.recipe.after_epoch(self.scores) != "stop"

    def step(self, scan: int, rows: Tensor, progress: float) -> Tensor:
        """One update on these rows of a scan. Returns their summed loss, and the number of responses."""
        return self.update(scan, rows, self.recipe.pace(progress, self.scores), self.recipe.prior_weight(progress))

    def train_epoch(self, stop: threading.Event, *seeds: int) -> Tensor:
        seed_with(*seeds, generator=self.recipe.generator)
        self.recipe.core.train(self.learning_core)
        steps, done = self.recipe.batches(), len(self.scores)
        progress = (done + (np.arange(len(steps)) + 0.5) / len(steps)) / self.recipe.epochs
        sums = [
            self.step(*step, share) for step, share in zip(steps, progress.tolist(), strict=True) if not stop.is_set()
        ]
        self.publish()
        return torch.stack(sums).sum(0)

    def publish(self) -> None:
        self.recipe.core.eval()
        for head in self.recipe.heads:
            head.publish()

    @torch.no_grad()
    def validation_rates(self, scan: int) -> Tensor:
        readout, feed = self.recipe.heads[scan].readout, self.recipe.feeds[scan]
        return torch.cat([readout(maps, states) for _, maps, states in feed.over(feed.data.validation)])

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
    heights: list[float],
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
    for group, height in zip(optimiser.param_groups, heights, strict=True):
        group["lr"] = height * pace
    optimiser.zero_grad()
    recipe.objective(scan, losses, weights, prior).backward()
    optimiser.step()
    return torch.stack([losses.detach().sum(), known.sum()])


def _correlations(members: Sequence[Member], scan: int) -> np.ndarray:
    """(members + 1, neurons) on validation: each member's, and last the ensemble's."""
    data, rates = members[0].recipe.feeds[scan].data, [own.validation_rates(scan).cpu().numpy() for own in members]
    responses = data.responses[data.validation].cpu().numpy()
    own = [correlation(predicted, responses) for predicted in rates]
    return np.array([*own, own[0] if len(own) == 1 else correlation(np.mean(rates, axis=0), responses)])


def validate(members: Sequence[Member]) -> list[float]:
    """The means of those over all scans' neurons."""
    scores = np.hstack([_correlations(members, scan) for scan in range(len(members[0].recipe.feeds))])
    return [math.nan if (mean := mean_of_defined(row)) is None else mean for row in scores]


def seed_with(*numbers: int, generator: torch.Generator | None = None) -> None:
    """Each member's every epoch has a seed of its own, so a resumed fit draws what an unbroken one does."""
    (generator or torch).manual_seed(int(np.random.SeedSequence(numbers).generate_state(1)[0]))


def train(
    members: Sequence[Member], seed: int, progress: Progress, checkpoint: Checkpoint | None
) -> tuple[pd.DataFrame, list[np.ndarray]]:
    """Leaves each member in its best state. Returns the history, and each scan's neurons' validation correlations."""
    keep_freed_memory()
    history, epochs = _begin(members, checkpoint), members[0].recipe.epochs
    began = time.perf_counter() - (history[-1][1] if history else 0)
    progress("Training epochs", len(history), epochs)
    while running := [index for index, member in enumerate(members) if member.running]:
        sums = _train_epoch({index: members[index] for index in running}, seed, len(history) + 1)
        loss, scores = float(torch.div(*torch.stack(sums).sum(0))), validate(members)
        if not math.isfinite(loss + sum(scores)):
            raise UserError(
                f"In epoch {len(history) + 1} the loss is {loss:.3g} and the validation correlation {scores[-1]:.3g}. "
                "Check that the validation responses vary, and that no image or response is wildly out of range."
            )
        for member, score in ((members[index], scores[index]) for index in running):
            member.scores.append(score)
            member.keep_if_better(score)
            if member.recipe.after_epoch(member.scores) != "go on":
                member.restore_best()
        history.append([len(history) + 1, round(time.perf_counter() - began, 3), loss, scores[-1]])
        if checkpoint is not None:
            states = (prefixed(f"{index}.", member.state()) for index, member in enumerate(members))
            checkpoint.save({"history": np.array(history)} | {name: own[name] for own in states for name in own})
        progress("Training epochs", len(history), epochs if any(own.running for own in members) else len(history))

    for member in members:
        member.restore_best()
        member.recipe.polish()
    for member, score in zip(members, validate(members), strict=False):
        member.keep_if_better(score)
        member.restore_best()
    final = [_correlations(members, scan)[-1] for scan in range(len(members[0].recipe.feeds))]
    return pd.DataFrame(history, columns=HISTORY).astype({"epoch": int}), final


def _train_epoch(members: dict[int, Member], seed: int, epoch: int) -> list[Tensor]:
    """Members whose steps are small divide the CPU's cores among them, where that comes out even."""
    recipe, cores, stop = next(iter(members.values())).recipe, torch.get_num_threads(), threading.Event()
    together = (
        recipe.has_small_steps
        and recipe.generator is not None
        and not any(member.recipe.on_disk for member in members.values())
    )
    jobs = [partial(member.train_epoch, stop, seed, index, epoch) for index, member in members.items()]
    if not together or (at_once := math.gcd(len(members), cores)) == 1:
        return [job() for job in jobs]
    with ThreadPoolExecutor(at_once, initializer=limit_this_thread, initargs=(cores // at_once,)) as threads:
        try:
            return list(threads.map(operator.call, jobs))
        finally:
            stop.set()  # on Ctrl-C, the others need not finish their epoch


def _begin(members: Sequence[Member], checkpoint: Checkpoint | None) -> list[list[float]]:
    """The history so far."""
    if checkpoint is not None and (saved := checkpoint.load()) is not None:
        for index, member in enumerate(members):
            member.resume(under(f"{index}.", saved))
        return saved["history"].tolist()
    if members[0].recipe.starts_fitted:
        for member in members:
            member.publish()
        for member, score in zip(members, validate(members), strict=False):
            member.keep_if_better(score)
    return []
