"""The training loop that every recipe shares. An ensemble's members go through the epochs side by side."""

import math
import operator
import threading
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Protocol

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from respona.compute.torch_state import limit_this_thread
from respona.errors import UserError
from respona.images.metrics.sums import correlation, mean_of_defined
from respona.images.results.fit import HISTORY
from respona.images.training.member import Arrays, Member
from respona.images.training.recipe import Recipe
from respona.io.storage import prefixed, under
from respona.settings import Progress


class Checkpoint(Protocol):
    def load(self) -> Arrays | None: ...

    def save(self, arrays: Arrays) -> None: ...


@dataclass(frozen=True)
class Trained:
    recipes: list[Recipe]  # the members', without their optimisers
    history: pd.DataFrame
    correlations: list[np.ndarray]  # of each scan's neurons, on validation

    @property
    def score(self) -> float | None:
        return mean_of_defined(np.concatenate(self.correlations))


def _correlations(members: Sequence[Member], scan: int) -> np.ndarray:
    """(members + 1, neurons) on validation: each member's, and last the ensemble's."""
    data = members[0].recipe.feeds[scan].data
    rates = [member.validation_rates(scan).cpu().numpy() for member in members]
    responses = data.responses[data.validation].cpu().numpy()
    alone = [correlation(predicted, responses) for predicted in rates]
    return np.array([*alone, alone[0] if len(alone) == 1 else correlation(np.mean(rates, axis=0), responses)])


def validate(members: Sequence[Member]) -> list[float]:
    """The means of those over all scans' neurons."""
    scores = np.hstack([_correlations(members, scan) for scan in range(len(members[0].recipe.feeds))])
    return [math.nan if (mean := mean_of_defined(row)) is None else mean for row in scores]


def train(members: Sequence[Member], seed: int, progress: Progress, checkpoint: Checkpoint | None) -> Trained:
    """Leaves each member in its best state."""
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
            checkpoint.save({"history": np.array(history)} | {name: state[name] for state in states for name in state})
        progress("Training epochs", len(history), epochs if any(member.running for member in members) else len(history))

    for member in members:
        member.restore_best()
        member.recipe.polish()
    for member, score in zip(members, validate(members), strict=False):
        member.keep_if_better(score)
        member.restore_best()
    final = [_correlations(members, scan)[-1] for scan in range(len(members[0].recipe.feeds))]
    table = pd.DataFrame(history, columns=HISTORY).astype({"epoch": int})
    return Trained([member.recipe for member in members], table, final)


def _train_epoch(members: dict[int, Member], seed: int, epoch: int) -> list[Tensor]:
    """Members whose steps are small divide the CPU's cores among them, where that comes out even."""
    recipe, cores, stop = next(iter(members.values())).recipe, torch.get_num_threads(), threading.Event()
    together = recipe.has_small_steps and recipe.noise.device.type == "cpu"
    together &= not any(member.recipe.on_disk for member in members.values())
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
