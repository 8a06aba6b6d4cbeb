"""Where and when each neuron first seems to look: the peak of its whitened response-triggered average."""

import math
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from respona.movies.linear.bases import warped_cosines
from respona.movies.linear.series import Series
from respona.movies.linear.spectrum import Spectrum, cosines, to_frequencies
from respona.movies.models.linear import COMPONENTS

PROBES = 12  # smooth functions of the lag, in place of every lag
SCALES = (0.5, 1, 2, 4, 8, 16)  # pixels, of the Gaussians under which a field is sought
FLOOR = 0.01  # of the mean power; frequencies with less are not amplified


@dataclass(frozen=True)
class Location:
    centres: Tensor  # (neurons, 2) the row and column
    scales: Tensor  # (neurons,) the size of the field's features, in pixels
    courses: Tensor  # (neurons, components, channels, lags)
    sums: Tensor  # (neurons, components, rows, columns) the residuals times the frames after those, by frequency
    prominence: Tensor  # (neurons,) of the peak, over the mean of the map at its scale


def locate(series: Series, spectrum: Spectrum, residuals: Tensor) -> Location:
    """From (neurons, time) residuals."""
    probes = _whitened_probes(spectrum, series.screen.shape[0], series.lags)
    ahead = F.pad(residuals, (0, series.lags - 1)).unfold(1, series.lags, 1)  # a view
    sums = series.triggered(lambda some: torch.einsum("ntl,bcl->nbct", ahead[:, some], probes))
    power = F.avg_pool2d(spectrum.filtered(probes), 3, 1, 1, count_include_pad=False)
    whitening = (power + FLOOR * power.mean() + 1e-20).rsqrt()
    found = []
    for of_neuron in sums:
        centre, scale, mixtures, prominence = _peak((by_frequency := to_frequencies(of_neuron)) * whitening)
        courses, mixed = (torch.tensordot(mixtures, tensor, 1) for tensor in (probes, by_frequency))
        found.append((centre, scale, courses, mixed, prominence))
    return Location(*map(torch.stack, zip(*found, strict=True)))


def _whitened_probes(spectrum: Spectrum, channels: int, lags: int) -> Tensor:
    """(probes, channels, lags) whose outputs are uncorrelated. Those that the movie never excites are left out."""
    basis = warped_cosines(lags, min(lags, PROBES), 1 + lags / 30).T
    probes = torch.block_diag(*[basis] * channels).view(-1, channels, lags)
    variances, vectors = torch.linalg.eigh(spectrum.covariance(probes).double())
    kept = variances >= 1e-5 * variances[-1]
    return torch.tensordot((vectors[:, kept] / (variances[kept] + 1e-20).sqrt()).T.float(), probes, 1)


def _peak(whitened: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Of (probes, rows, columns): its centre and scale, the (components, probes) mixtures there, and its prominence."""
    height, width = whitened.shape[1:]
    best = -1.0
    for scale in (scale for scale in SCALES if scale == SCALES[0] or 4 * scale <= max(height, width)):
        down, across = _gaussians(height, scale), _gaussians(width, scale)
        maps = (down @ cosines(height).T) @ whitened @ (cosines(width) @ across.T)
        energy = maps.square().sum(0)
        # Neighbours add to a peak, since the lobes of a striped field cancel under any one Gaussian.
        pooled = _gaussians(height, 1.5 * scale).square() @ energy @ _gaussians(width, 1.5 * scale).square().T
        if (strength := float(pooled.max())) > best:
            best, row, column = strength, *divmod(int(pooled.argmax()), width)
            chosen, chosen_maps, prominence = scale, maps, pooled.max() / (pooled.mean() + 1e-20)
    window = _gaussians(height, 2 * chosen)[row, :, None] * _gaussians(width, 2 * chosen)[column]
    nearby = (chosen_maps * window).flatten(1).double()
    mixtures = torch.linalg.eigh(nearby @ nearby.T)[1].flip(1).T[:COMPONENTS].float()
    mixtures = F.pad(mixtures, (0, 0, 0, COMPONENTS - len(mixtures)))
    return torch.tensor([row, column]).float(), torch.tensor(float(chosen)), mixtures, prominence


def _gaussians(side: int, scale: float) -> Tensor:
    """(centres, pixels), each of unit norm, so that white noise keeps its variance."""
    pixels = torch.arange(side)
    return F.normalize(((pixels[:, None] - pixels) / (math.sqrt(2) * scale)).square().clamp(max=30).neg().exp())
