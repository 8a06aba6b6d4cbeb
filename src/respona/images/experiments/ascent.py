"""Gradient ascent on images of a fixed contrast. Each image has its own step, and leaves the batch when it settles."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from respona.images.models.maps import blur

Objective = Callable[[Tensor, Tensor], Tensor]  # from contrasts and their neurons
MOST_STEPS, BLURRED_STEPS = 400, 100
FIRST_STEP, LONGEST_STEP, MOMENTUM = 0.5, 2.0, 0.7  # steps are shares of the norm
TOLERANCE, PATIENCE = 5e-5, 12  # an image has settled after so many steps without this share of its whole gain


@dataclass(frozen=True)
class Constraint:
    norm: float
    bounds: tuple[Tensor, Tensor] | None = None  # each channel's least and most

    def __call__(self, contrasts: Tensor) -> Tensor:
        """Scaled, and then clipped, to the norm. Newton's method on the squared scale comes at it from below."""
        contrasts = self.norm * F.normalize(contrasts, dim=(1, 2, 3), eps=1e-30)  # type: ignore[arg-type]
        if self.bounds is None:
            return contrasts
        for _ in range(8):
            clipped = contrasts.clamp(*self.bounds)
            lacking, free = self.norm**2 - _squares(clipped), _squares(clipped * (clipped == contrasts))
            if lacking.max() < 1e-5 * self.norm**2:
                break
            contrasts = contrasts * (1 + lacking / free.clamp(min=1e-6 * self.norm**2)).sqrt()
        return contrasts.clamp(*self.bounds)


def _squares(contrasts: Tensor) -> Tensor:
    return contrasts.square().sum((1, 2, 3), keepdim=True)


def value_and_gradient(objective: Objective, contrasts: Tensor, neurons: Tensor) -> tuple[Tensor, Tensor]:
    with torch.enable_grad():
        values = objective(contrasts := contrasts.detach().requires_grad_(), neurons)
        return values.detach(), torch.autograd.grad(values.sum(), contrasts)[0]


def ascend(
    objective: Objective, starts: Tensor, neurons: Tensor, limit: Constraint, width: float = 0, most: int = MOST_STEPS
) -> tuple[Tensor, Tensor]:
    """The best contrasts found, and their values. A step that loses is taken back, with its momentum.

    With `width`, gradients are blurred by so many pixels at first, and less and less (Walker and others, 2019). The
    steps then shrink too, or the last ones would undo the blur.
    """
    best, most = limit(starts), min(most, BLURRED_STEPS) if width else most
    blank, (values, gradients) = objective(best * 0, neurons), value_and_gradient(objective, best, neurons)
    moves, marks = torch.zeros_like(best), values.clone()
    steps, idle = best.new_full((len(best),), FIRST_STEP), torch.zeros_like(neurons)
    for done in range(most):
        if not len(some := (idle < PATIENCE).nonzero()[:, 0]):
            break
        directions, left = gradients[some], 1 - done / most
        if width:
            directions = blur(directions, width * left)
            steps.clamp_(max=FIRST_STEP * left**3)
        pushes = Constraint(limit.norm)(directions) * steps[some, None, None, None]
        tried = limit(best[some] + pushes + MOMENTUM * moves[some])
        new_values, new_gradients = value_and_gradient(objective, tried, neurons[some])
        better, coasting = new_values > values[some], moves[some].flatten(1).any(1)
        steps[some] = (steps[some] * torch.where(better, 1.15, torch.where(coasting, 0.7, 0.4))).clamp(max=LONGEST_STEP)
        moves[some] = (tried - best[some]) * better[:, None, None, None]
        won = some[better]
        best[won], values[won], gradients[won] = tried[better], new_values[better], new_gradients[better]
        gained = values - marks > TOLERANCE * (values - blank).abs()
        marks, idle = torch.where(gained, values, marks), torch.where(gained, 0, idle + (not width))
    return best, values
