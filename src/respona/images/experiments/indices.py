"""The usual indices of tuning curves. Curves are (..., points) responses above the blank's."""

import math

import torch
from torch import Tensor

SATURATED = 0.95  # of the peak of a size curve


def preferred_orientation(orientations: Tensor, curves: Tensor) -> Tensor:
    """In degrees: the circular mean of the upper half of the highest lobe."""
    doubled = 2 * orientations.deg2rad()
    lobe = (doubled - doubled[curves.argmax(-1, keepdim=True)]).cos() > -0.01
    weights = (curves - (curves.amax(-1, keepdim=True) + curves.amin(-1, keepdim=True)) / 2).clamp(min=0) * lobe
    return torch.atan2(weights @ doubled.sin(), weights @ doubled.cos()).rad2deg() / 2 % 180


def first_harmonic(angles: Tensor, curves: Tensor) -> Tensor:
    """Of the excitation, from 0 for a flat curve to 1 for a single point: one less the circular variance."""
    excited = curves.clamp(min=0)
    return (excited @ angles.deg2rad().sin()).hypot(excited @ angles.deg2rad().cos()) / excited.sum(-1)


def phase_invariance(f1_f0: Tensor) -> Tensor:
    """1 for a perfect complex cell, and 0 for a half-rectified linear one, whose F1/F0 is π/2."""
    return (1 - f1_f0 / (math.pi / 2)).clamp(min=0)


def peak(values: Tensor, curves: Tensor) -> Tensor:
    """By a parabola through the highest three points. `values` are evenly spaced in their logarithm."""
    top = curves.argmax(-1, keepdim=True)
    before, at, after = (curves.take_along_dim((top + step).clamp(0, len(values) - 1), -1) for step in (-1, 0, 1))
    offset = ((after - before) / (2 * (2 * at - before - after))).nan_to_num() * (top > 0) * (top < len(values) - 1)
    return (values[top] * (values[1] / values[0]) ** offset)[..., 0]


def first_reaching(values: Tensor, curves: Tensor, share: float) -> Tensor:
    """The value at which a curve that starts from zero first reaches this share of its peak."""
    values, curves = (torch.nn.functional.pad(tensor, (1, 0)) for tensor in (values, curves))
    level = share * curves.amax(-1, keepdim=True)
    after = (curves >= level).byte().argmax(-1, keepdim=True).clamp(min=1)
    low, high = (curves.take_along_dim(point, -1) for point in (after - 1, after))
    return values[after - 1].lerp(values[after], (level - low) / (high - low)).where(level > 0, torch.nan)[..., 0]


def suppression(curves: Tensor) -> Tensor:
    """The share of a size curve's peak that is lost at the largest size."""
    highest = curves.amax(-1)
    return (1 - curves[..., -1] / highest.where(highest > 0, torch.nan)).clamp(max=1)
