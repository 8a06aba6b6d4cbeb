"""Each neuron's response as a smooth function of its filter's output, and what that makes of the likelihood."""

from dataclasses import dataclass

import torch
from torch import Tensor

from respona.movies.linear.series import Series
from respona.movies.models.linear import KNOTS, interpolate, knot_positions

BENDING = 0.5  # the prior's standard deviation of the change in slope, over one standard deviation of the drive
NEWTON_STEPS, LONGEST_STEP = 12, 2.0
BLOCKS = 64  # of time, whose sums give the dispersion


@dataclass(frozen=True)
class Likelihood:
    """Divided by each neuron's dispersion, and derived by its drive."""

    scores: Tensor  # (neurons, time)
    weights: Tensor  # (neurons, time) Fisher's information
    bounds: Tensor  # as in `LinearNonlinear`
    table: Tensor


def fit_nonlinearity(series: Series, drives: Tensor, rectified: bool) -> Likelihood:
    """The log rate, or under the Gaussian loss the response, is a line between knots that pays for bending."""
    centred = (drives - series.mean(drives)) * series.known
    deviation = series.mean(centred.square()).sqrt() + 1e-12
    bounds = (
        series.mean(drives) + torch.stack(centred.aminmax(dim=1), 1) + 1e-3 * (deviation + 1e-3) * torch.tensor([-1, 1])
    )
    positions = knot_positions(drives, bounds).clamp(0, KNOTS - 1)
    nearest, spacing = positions.round().long(), bounds.diff() / (KNOTS - 1)
    counts, sums = (
        torch.zeros(len(drives), KNOTS).scatter_add_(1, nearest, values).double()
        for values in (series.known.float(), series.responses)
    )
    # Responses have unit variance, so their mean is the inverse of their Poisson dispersion.
    precision = series.mean(series.responses).clamp(min=1e-6) if rectified else torch.ones(len(drives), 1)
    stiffness = (deviation / spacing).clamp(min=1) ** 3 / (BENDING**2 * precision)
    curve = _smooth_curve(counts, sums, stiffness.double(), rectified).float()

    slopes = interpolate(torch.gradient(curve, dim=1)[0] / spacing, positions) * series.known
    rates = interpolate(curve, positions).exp() if rectified else interpolate(curve, positions)
    scores, weights = (series.responses - rates) * slopes, slopes.square() * (rates if rectified else 1)
    dispersion = _dispersion(scores, weights, centred)
    return Likelihood(scores / dispersion, weights / dispersion, bounds, curve.exp() if rectified else curve)


def _smooth_curve(counts: Tensor, sums: Tensor, stiffness: Tensor, rectified: bool) -> Tensor:
    bends = torch.eye(KNOTS, dtype=torch.float64).diff(n=2, dim=0)
    penalty = stiffness[..., None] * (bends.T @ bends)
    mean = (sums.sum(1, keepdim=True) / counts.sum(1, keepdim=True).clamp(min=1)).expand(-1, KNOTS)
    curve = mean.clamp(min=1e-9).log() if rectified else mean
    for _ in range(NEWTON_STEPS if rectified else 1):
        expected = counts * (curve.exp() if rectified else curve)
        gradient = sums - expected - (penalty @ curve[..., None])[..., 0]
        curvature = penalty + torch.diag_embed((expected if rectified else counts) + 1e-3)
        step = torch.cholesky_solve(gradient[..., None], torch.linalg.cholesky(curvature))[..., 0]
        curve = curve + (step / (step.amax(1, keepdim=True) / LONGEST_STEP).clamp(min=1) if rectified else step)
    return curve


def _dispersion(scores: Tensor, weights: Tensor, drives: Tensor) -> Tensor:
    """(neurons, 1) the variance of the score along the filter, over what independent frames would give.

    Summing within blocks counts the slow noise of calcium, and a drift that goes with a slow movie.
    """
    along = drives - (weights * drives).sum(1, keepdim=True) / (weights.sum(1, keepdim=True) + 1e-30)
    products = scores * along
    in_blocks = torch.stack([block.sum(1) for block in products.tensor_split(BLOCKS, dim=1)], 1)
    variance = torch.maximum(in_blocks.square().sum(1), products.square().sum(1))
    return ((variance + 1e-20) / ((weights * along.square()).sum(1) + 1e-20)).clamp(min=1e-6)[:, None]
