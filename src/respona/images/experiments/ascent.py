"""Gradient ascent on stimuli of a fixed contrast.

Stimuli are (batch, ..., height, width), so they may be images or movies. The schedule is fixed beforehand and no step
reads a tensor's value, so a GPU never waits, and the time that is left is known.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import torch
from torch import Tensor

Objective = Callable[[Tensor, Tensor], Tensor]  # from stimuli and their (batch,) neurons to (batch,) values
MOMENTUM = 0.7
GOLDEN = (5**0.5 - 1) / 2


@dataclass(frozen=True)
class Constraint:
    """An L2 norm, and perhaps each value's least and most."""

    norm: float
    bounds: tuple[Tensor, Tensor] | None = None

    def __call__(self, stimuli: Tensor) -> Tensor:
        """Scaled, and then clipped, to the norm. Newton's method on the squared scale comes at it from below."""
        if self.bounds is None:
            return self.norm * unit(stimuli)
        stimuli = self.norm * unit(stimuli)
        for _ in range(8):
            clipped = stimuli.clamp(*self.bounds)
            inside = clipped * (clipped == stimuli)
            lacking, free = self.norm**2 - dot(clipped, clipped), dot(inside, inside)
            stimuli = stimuli * (1 + lacking.clamp(min=0) / free.clamp(min=1e-6 * self.norm**2)).sqrt()
        return stimuli.clamp(*self.bounds)

    def along(self, stimuli: Tensor, directions: Tensor) -> Tensor:
        """The part of each direction that keeps the norm, and does not push a value beyond its bounds."""
        free = stimuli
        if self.bounds is not None:
            least, most = stimuli <= self.bounds[0], stimuli >= self.bounds[1]
            free = stimuli * ~(least | most)
        directions = directions - stimuli * dot(directions, free) / dot(free, free).clamp(min=1e-6 * self.norm**2)
        if self.bounds is None:
            return directions
        return directions * ~(least & (directions < 0) | most & (directions > 0))


@dataclass(frozen=True)
class Climb:
    steps: int = 100
    first_step: float = 0.3  # as a share of the norm; the steps then shrink to nothing
    jitter: float = 0.0  # each step moves the stimuli by up to so many pixels, as the eye would
    blur: float = 0.0  # of the gradients, in pixels at first and then less and less (Walker and others, 2019)
    smooth: Callable[[Tensor], Tensor] = field(default=lambda steps: steps)  # changes the way up, and not the peak


def ascend(
    objective: Objective,
    starts: Tensor,
    neurons: Tensor,
    limit: Constraint,
    climb: Climb | None = None,
    after_step: Callable[[], object] = lambda: None,
) -> tuple[Tensor, Tensor]:
    """The stimuli at the end, and their values."""
    climb, stimuli, velocity = climb or Climb(), limit(starts), torch.zeros_like(starts)
    for done in range(climb.steps):
        left, shift = 1 - done / climb.steps, eye_position(done, climb.jitter)
        gradients = value_and_gradient(objective, moved(stimuli, *shift), neurons)[1]
        gradients = moved(gradients, -shift[0], -shift[1])
        if climb.blur:  # the steps shrink faster, or the last ones would undo it
            gradients, left = _blurred(gradients, climb.blur * left), left**3
        velocity = MOMENTUM * velocity + unit(climb.smooth(limit.along(stimuli, gradients)))
        stimuli = limit(stimuli + limit.norm * climb.first_step * (1 - MOMENTUM) * left * velocity)
        after_step()
    return stimuli, objective(stimuli, neurons)


def value_and_gradient(objective: Objective, stimuli: Tensor, neurons: Tensor) -> tuple[Tensor, Tensor]:
    with torch.enable_grad():
        values = objective(stimuli := stimuli.detach().requires_grad_(), neurons)
        return values.detach(), torch.autograd.grad(values.sum(), stimuli)[0]


def eye_position(step: int, radius: float) -> tuple[float, float]:
    """Right and down. These cover a disc evenly, and each odd step undoes the one before."""
    turn = step // 2 * GOLDEN + step % 2 / 2
    distance = radius * (((step // 2 + 0.5) * 2**0.5) % 1) ** 0.5
    return distance * math.cos(2 * math.pi * turn), distance * math.sin(2 * math.pi * turn)


def moved(stimuli: Tensor, right: float, down: float) -> Tensor:
    """By any number of pixels, with Lanczos's interpolation, which hardly blurs. Zeros come in at the edges."""

    def weights(size: int, shift: float) -> Tensor:
        pixels = torch.arange(size, device=stimuli.device, dtype=stimuli.dtype)
        apart = pixels[:, None] - pixels - shift
        return apart.sinc() * (apart / 3).sinc() * (apart.abs() < 3)

    if not right and not down:
        return stimuli
    return weights(stimuli.shape[-2], down) @ stimuli @ weights(stimuli.shape[-1], right).T


def filtered(stimuli: Tensor, gain: Callable[[Tensor], Tensor]) -> Tensor:
    """With a gain for each spatial frequency, in cycles per pixel. Cosines do not join opposite edges."""

    def cosines(size: int) -> tuple[Tensor, Tensor]:
        pixels = torch.arange(size, device=stimuli.device, dtype=stimuli.dtype)
        return pixels / (2 * size), unit((math.pi * pixels[:, None] * (pixels + 0.5) / size).cos())

    (vertical, rows), (horizontal, columns) = map(cosines, stimuli.shape[-2:])
    return rows.T @ (rows @ stimuli @ columns.T * gain(vertical[:, None].hypot(horizontal))) @ columns


def _blurred(stimuli: Tensor, width: float) -> Tensor:
    return filtered(stimuli, lambda frequency: (-2 * (math.pi * width * frequency) ** 2).clamp(min=-30).exp())


def dot(first: Tensor, second: Tensor) -> Tensor:
    """For each of a batch, with all axes kept."""
    return (first * second).sum(tuple(range(1, first.ndim)), keepdim=True)


def unit(stimuli: Tensor) -> Tensor:
    """Each at a norm of one, unless it is all zero. A silent neuron's gradients are too small to be squared."""
    stimuli = stimuli / stimuli.abs().amax(tuple(range(1, stimuli.ndim)), keepdim=True).clamp(min=1e-37)
    return stimuli / dot(stimuli, stimuli).clamp(min=1e-12).sqrt()
