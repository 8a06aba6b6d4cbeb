"""The training loop that every recipe shares."""

import copy
import math
import time

import pandas as pd
import torch
from torch import Tensor

from respona.errors import UserError
from respona.hardware import keep_freed_memory
from respona.images.metrics import correlation, mean_of_defined
from respona.images.prediction import BATCH
from respona.images.recipes.base import Recipe
from respona.images.training_data import TrainingData
from respona.settings import Progress

IMPROVEMENT = 1e-6
HISTORY = ["epoch", "seconds", "loss", "validation_correlation"]


class Trainer:
    def __init__(self, recipe: Recipe, data: TrainingData, device: torch.device, precision: str) -> None:
        keep_freed_memory()
        self.recipe, self.data, self.device, self.precision = recipe.to(device), data, device, precision
        self.tensors = [part.to(device) for part in (data.images, data.responses, data.known)]
        self.validation_images = data.validation_images.to(device)
        recipe.optimiser = recipe.make_optimiser()

    def step(self, trials: Tensor, progress: float) -> Tensor:
        """One update on these training trials. Returns their summed Poisson loss."""
        recipe, (images, responses, known) = self.recipe, (part[trials] for part in self.tensors)
        rates = recipe.sample_rates(self._maps(images))
        losses = (rates - responses * (rates + 1e-8).log()) * known
        recipe.optimiser.zero_grad()
        recipe.objective(losses, progress).backward()
        recipe.optimiser.step()
        recipe.after_step()
        return losses.detach().sum()

    @torch.no_grad()
    def validate(self) -> float:
        network = self.recipe.network.eval()
        rates = torch.cat([network.readout(self._maps(batch)) for batch in self.validation_images.split(BATCH)])
        score = mean_of_defined(correlation(rates.cpu().numpy(), self.data.validation_responses))
        return math.nan if score is None else score

    def _maps(self, images: Tensor) -> Tensor:
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self.precision == "bfloat16"):
            return self.recipe.network.core(images)

    def run(self, progress: Progress) -> tuple[pd.DataFrame, float]:
        """Leaves the network in its best state. Returns the history, and that state's validation correlation."""
        recipe, began, history = self.recipe, time.perf_counter(), []
        best_score, best, responses = -math.inf, {}, int(self.data.known.sum())
        progress("Training epochs", 0, recipe.epochs)
        for epoch in range(recipe.epochs):
            recipe.train()
            batches = recipe.batches()
            losses = [
                self.step(trials, (epoch + at / len(batches)) / recipe.epochs) for at, trials in enumerate(batches)
            ]
            loss, score = float(torch.stack(losses).sum()) / responses, self.validate()
            if not math.isfinite(loss + score):
                raise UserError(
                    f"In epoch {epoch + 1} the loss is {loss:.3g} and the validation correlation {score:.3g}. "
                    "Check that the validation responses vary, and that no image or response is wildly out of range."
                )
            history.append((epoch + 1, round(time.perf_counter() - began, 3), loss, score))
            if improved := score > best_score + IMPROVEMENT:
                best_score, best = score, copy.deepcopy(recipe.state_dict())
            progress("Training epochs", epoch + 1, recipe.epochs)
            if not recipe.after_epoch(improved, best):
                progress("Training epochs", epoch + 1, epoch + 1)
                break

        recipe.load_state_dict(best)
        recipe.polish(self.data)
        if not (score := self.validate()) > best_score:
            score = best_score
            recipe.load_state_dict(best)
        return pd.DataFrame(history, columns=HISTORY), score
