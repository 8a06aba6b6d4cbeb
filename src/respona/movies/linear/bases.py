"""The functions of which fields and time courses are sums. Each set is ordered from smooth to rough."""

import math

import torch
from torch import Tensor


def warped_cosines(lags: int, count: int, offset: float) -> Tensor:
    """(lags, count) cosines of log(lag + offset), so finer at short lags. All reach zero just after the last lag."""
    warped = ((torch.arange(lags) + 0.5) / offset).log1p() / math.log1p((lags + 0.5) / offset)
    return (math.pi * warped[:, None] * (torch.arange(count) + 0.5)).cos()


def hermite_functions(side: int, centres: Tensor, widths: Tensor, count: int) -> Tensor:
    """(neurons, side, count). The first is a Gaussian whose standard deviation is the width.

    They are the eigenfunctions of a smooth Gaussian process under a Gaussian envelope, whose eigenvalues fall
    geometrically. A prior that is local and smooth is therefore diagonal in them.
    """
    x = (torch.arange(side) - centres[:, None]) / widths[:, None]
    functions = [torch.zeros_like(x), (-x.square().clamp(max=60) / 2).exp() * (x.abs() < 7.5)]
    for order in range(1, count):
        functions.append(math.sqrt(2 / order) * x * functions[-1] - math.sqrt(1 - 1 / order) * functions[-2])
    return torch.stack(functions[1:], dim=2) / (widths[:, None, None] * math.sqrt(math.pi)).sqrt()
