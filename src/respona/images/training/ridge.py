"""Factorized readouts of fixed maps in closed form: ridge regression within Gaussian windows, averaged by evidence.

All neurons try the same windows, so one eigendecomposition of a window's features serves them all, at every penalty.
"""

import math
from dataclasses import dataclass

import numpy as np
import torch
from scipy.interpolate import CubicSpline
from torch import Tensor

WIDTHS = (0.07, 0.14, 0.23, 0.4)  # of the windows, as shares of the maps' side
SPACING, MARGIN = 1.25, 0.5  # in widths: between windows (and at least a cell), and kept from the edge
WIDEST_SPACED = 0.25  # wider windows are spaced as if they had this width
PENALTIES = torch.logspace(-2, 3, 16)  # in units of the features' summed variance
FLOOR = 0.1  # of the evidence's range: how far below its least value a bump of it is taken to start
FINE_POINTS = 96  # along each axis, at which the evidence is interpolated
WINDOWS_AT_ONCE, NEURONS_AT_ONCE = 16, 256


@dataclass(frozen=True)
class RidgeFit:
    masks: Tensor  # (neurons, height, width), each of which sums to one
    weights: Tensor  # (neurons, channels)
    mean_drives: Tensor  # (neurons,) over the fitted trials
    widths: Tensor  # (neurons,) of the windows, averaged by their evidence

    def drives(self, maps: Tensor) -> Tensor:
        return torch.einsum("bchw,nhw,nc->bn", maps, self.masks, self.weights) - self.mean_drives


def fit_ridge(maps: Tensor, responses: Tensor, widths: tuple[float, ...] = WIDTHS) -> RidgeFit:
    """(trials, channels, height, width) maps, and (trials, neurons) responses with NaN where unknown."""
    (channels, height, width), neurons = maps.shape[1:], responses.shape[1]
    known = (~responses.isnan()).float().mean(0).clamp(min=1e-3)
    centred, cells = (responses - responses.nanmean(0)).nan_to_num() / known, maps.flatten(2)
    lattices = [_Lattice(share, height, width) for share in widths]
    squares, tried = centred.square().sum(0), torch.cat([lattice.masks for lattice in lattices]).to(maps.device)
    evidences, best, weights = [], maps.new_full((neurons,), -torch.inf), maps.new_zeros(channels, neurons)
    for some in tried.flatten(1).split(WINDOWS_AT_ONCE):
        for features in (some @ cells.mT).unbind(1):
            features = features - features.mean(0)
            evidence, its_weights = regress(features.T @ features, features.T @ centred, squares, len(features))
            top = torch.maximum(best, evidence)
            best, weights = top, weights * (best - top).exp() + its_weights * (evidence - top).exp()
            evidences.append(evidence)
    gains = torch.stack(evidences, dim=1) - best[:, None]
    weights = weights.T / gains.exp().sum(1, keepdim=True)
    parts = [_mean_window(lattices, some) for some in gains.cpu().split(NEURONS_AT_ONCE)]
    masks, mean_widths = (torch.cat(part).to(maps.device) for part in zip(*parts, strict=True))
    return RidgeFit(masks, weights, (masks.flatten(1) @ cells.mean(0).T * weights).sum(1), mean_widths)


class _Axis:
    """The centres of the windows that are tried along one axis, and of those between them, in cells."""

    def __init__(self, cells: int, width: float, unit: float) -> None:
        reach = max(0.0, cells - 1 - 2 * MARGIN * unit)
        count = max(3, round(reach / max(1, SPACING * unit)) + 1) if reach else 1
        centres = (cells - 1 + reach * np.linspace(-1, 1, count)) / 2
        fine = np.linspace(centres[0], centres[-1], FINE_POINTS)
        spline = (
            CubicSpline(centres, np.eye(count), bc_type="natural")(fine) if count > 1 else np.ones((FINE_POINTS, 1))
        )
        self.interpolation = torch.tensor(spline, dtype=torch.float32)  # (fine, tried)
        self.tried, self.fine = (
            (-((torch.arange(cells) - torch.tensor(at)[:, None]) / width).square() / 2)
            .clamp(min=-15)
            .softmax(1)
            .float()
            for at in (centres, fine)
        )


class _Lattice:
    """The Gaussian windows of one width, which is a `share` of the maps' side."""

    def __init__(self, share: float, height: int, width: int) -> None:
        side = (height * width) ** 0.5
        self.share = share
        unit = min(share, WIDEST_SPACED) * side
        self.rows, self.columns = (_Axis(cells, share * side, unit) for cells in (height, width))
        self.masks = torch.einsum("iy,jx->ijyx", self.rows.tried, self.columns.tried).flatten(0, 1)

    def mean_window(self, evidence: Tensor) -> tuple[Tensor, Tensor]:
        """From the (neurons, tried) log evidence, each neuron's mask, and the log evidence of all these windows.

        The evidence is interpolated first. Otherwise one tried window takes all, and positions pile up on the lattice.
        """
        rows, columns = self.rows, self.columns
        floor = evidence.amin(1, keepdim=True)
        floor = floor - FLOOR * (evidence.amax(1, keepdim=True) - floor) - 1
        bumps = (evidence - floor).log().unflatten(1, (len(rows.tried), -1))  # a Gaussian one is now a parabola
        fine = (rows.interpolation @ bumps @ columns.interpolation.T).exp() + floor[..., None]
        total = fine.logsumexp((1, 2), keepdim=True)
        shares = (fine - total).clamp(min=-30).exp()
        return rows.fine.T @ shares @ columns.fine, total.flatten() + math.log(len(self.masks))


def _mean_window(lattices: list[_Lattice], evidence: Tensor) -> tuple[Tensor, Tensor]:
    """Each neuron's mask and width, averaged over the widths by their evidence."""
    parts = evidence.split([len(lattice.masks) for lattice in lattices], dim=1)
    masks, totals = map(torch.stack, zip(*map(_Lattice.mean_window, lattices, parts), strict=True))
    shares = totals.softmax(0)
    return torch.einsum("wn,wnyx->nyx", shares, masks), torch.tensor([lattice.share for lattice in lattices]) @ shares


def regress(gram: Tensor, products: Tensor, squares: Tensor, trials: int) -> tuple[Tensor, Tensor]:
    """Each neuron's log evidence, and its (features, neurons) weights, over all penalties and any noise level.

    For centred features X and responses Y, `gram` is X'X, `products` is X'Y, and `squares` is the diagonal of Y'Y.
    """
    eigenvalues, eigenvectors = (part.to(gram) for part in torch.linalg.eigh(gram.cpu().double()))
    penalties = PENALTIES.to(gram)[:, None] * (gram.trace() / trials + 1e-12)
    ridged = eigenvalues.clamp(min=0) + penalties  # (penalties, features)
    projections = eigenvectors.T @ products  # (features, neurons)
    unexplained = (1 - ridged.reciprocal() @ projections.square() / (squares + 1e-12)).clamp(min=1e-6)
    evidence = -(trials * unexplained.log() + (ridged / penalties).log().sum(1, keepdim=True)) / 2
    return evidence.logsumexp(0), eigenvectors @ (projections * (ridged.reciprocal().T @ evidence.softmax(0)))
