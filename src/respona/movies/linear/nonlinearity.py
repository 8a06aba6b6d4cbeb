"""Each neuron's response as a smooth function of its filter's output, and what that makes of the likelihood."""

from dataclasses import dataclass

import torch
from torch import Tensor

from respona.movies.linear.series import Series
from respona.movies.linear.whitening import Whitening
from respona.movies.models.linear import KNOTS, interpolate, knot_positions

BENDING = 0.5  # the prior's standard deviation of the change in slope, over one standard deviation of the drive
NEWTON_STEPS, LONGEST_STEP = 12, 2.0
BLOCKS = 64  # of time, whose sums give the dispersion


@dataclass(frozen=True)
class Likelihood:
    """Divided by each neuron's dispersion, and derived by its drive."""

    scores: Tensor  # (neurons, time)
    slopes: Tensor  # (neurons, time) of the response, in units of the whitened noise; their squares are the information
    whitening: Whitening
    bounds: Tensor  # as in `LinearNonlinear`
    table: Tensor

    @property
    def information(self) -> Tensor:
        """(neurons,) on a drive that is white after whitening."""
        return self.slopes.square().sum(1)

    def curvature(self, change: Tensor) -> Tensor:
        """(neurons,) along this change of the drives, whose mean the nonlinearity would take up."""
        return self.whitening(_times_slopes(change, self.slopes)).square().sum(1)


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
    noise = rates.clamp(min=1e-4).sqrt() if rectified else torch.ones(())
    residuals, slopes = (series.responses - rates) * series.known / noise, slopes * noise
    whitening = Whitening.of(residuals)
    variance, residuals = series.mean(residuals.square()), whitening(residuals) * series.known
    # An indicator smears the response after the nonlinearity. Where noise is slow, a straight line misleads less.
    slowness = (2 - 2 * series.mean(residuals.square()) / (variance + 1e-30)).clamp(0, 1)
    slopes = slopes.lerp(series.mean(slopes), slowness) * series.known
    dispersion = _dispersion(residuals, whitening(_times_slopes(centred, slopes)) * series.known)
    scores = slopes * whitening.transposed(residuals) / dispersion
    return Likelihood(scores, slopes / dispersion.sqrt(), whitening, bounds, curve.exp() if rectified else curve)


def _times_slopes(drives: Tensor, slopes: Tensor) -> Tensor:
    """Less their mean under the information."""
    weights = slopes.square()
    return slopes * (drives - (weights * drives).sum(1, keepdim=True) / (weights.sum(1, keepdim=True) + 1e-30))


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


def _dispersion(residuals: Tensor, along: Tensor) -> Tensor:
    """(neurons, 1) the variance of the score along the filter, over what independent frames would give.

    Summing within blocks counts what whitening leaves, such as a drift that goes with a slow movie.
    """
    products = residuals * along
    in_blocks = torch.stack([block.sum(1) for block in products.tensor_split(BLOCKS, dim=1)], 1)
    variance = torch.maximum(in_blocks.square().sum(1), products.square().sum(1))
    return ((variance + 1e-20) / (along.square().sum(1) + 1e-20)).clamp(min=1e-6)[:, None]
