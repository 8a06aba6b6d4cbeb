"""Regression under a Gaussian prior whose size and smoothness maximise the evidence."""

from dataclasses import dataclass

import torch
from torch import Tensor

ROUNDS = 5
WEAKEST, STRONGEST = 1e-6, 1e9  # the prior's variance times the information, for the smoothest function


@dataclass(frozen=True)
class Posterior:
    means: Tensor  # (problems, groups, functions)
    freedom: Tensor  # (problems, groups) how many coefficients the data determine
    log_evidence: Tensor  # (problems,), against a prior of zero


def geometric_shapes(orders: Tensor) -> Tensor:
    """(shapes, functions) prior variances, which fall by one factor with each order."""
    return torch.linspace(0.1, 0.95, 18)[:, None].double() ** orders


def regress(linear: Tensor, information: Tensor, shapes: Tensor) -> Posterior:
    """For the log likelihood `linear @ w - w @ information @ w / 2` of each problem.

    `linear` is (problems, groups, functions), and `information` is square over the last two. Each group's prior
    variances are a size times one of the `shapes`, both found by MacKay's fixed point.
    """
    size, linear, information = linear.shape, linear.double().flatten(1), information.double()
    precision = information.diagonal(dim1=1, dim2=2).view(size).mean(2, keepdim=True) + 1e-30
    signal = (linear.view(size).square().mean(2, keepdim=True) / precision).clamp(min=1)
    variances = signal / precision * shapes[len(shapes) * 2 // 3]
    for _ in range(ROUNDS):
        deviations = variances.flatten(1).sqrt()
        scaled = deviations[:, :, None] * information * deviations[:, None]
        scaled.diagonal(dim1=1, dim2=2).mul_(1 + 1e-5).add_(1)  # the first outweighs rounding in float32
        root = torch.linalg.cholesky(scaled)
        covariance = torch.cholesky_inverse(root)
        means = (deviations * (covariance @ (deviations * linear)[..., None])[..., 0]).view(size)
        determined = (1 - covariance.diagonal(dim1=1, dim2=2)).clamp(min=1e-12).view(size)
        freedom = determined.sum(2, keepdim=True)
        sizes = (means.square() @ shapes.reciprocal().T / freedom).clamp(WEAKEST / precision, STRONGEST / precision)
        best = (freedom * sizes.log() + determined @ shapes.log().T).argmin(2)
        variances = sizes.gather(2, best[..., None]) * shapes[best]
    log_evidence = (linear * means.flatten(1)).sum(1) / 2 - root.diagonal(dim1=1, dim2=2).log().sum(1)
    return Posterior(means.float(), freedom[..., 0].float(), log_evidence.float())
