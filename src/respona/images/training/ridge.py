"""Factorized readouts of fixed maps in closed form: ridge regression within Gaussian windows, averaged by evidence.

All neurons try the same windows, so one eigendecomposition of a window's features serves them all, at every penalty.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from respona.images.models.maps import windows

WIDTHS = (0.07, 0.14, 0.23, 0.4)  # of the windows, as shares of the maps' side
SPACING, MARGIN = 1.25, 0.25  # between windows, in widths and at least a cell; and the most kept from the edge
PENALTIES = torch.logspace(-2, 3, 16)  # in units of the features' summed variance
WINDOWS_AT_ONCE = 16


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
    masks, mask_widths = (part.to(maps.device) for part in _candidates(height, width, widths))
    evidences, best, weights = [], maps.new_full((neurons,), -torch.inf), maps.new_zeros(channels, neurons)
    for some in masks.flatten(1).split(WINDOWS_AT_ONCE):
        for features in (some @ cells.mT).unbind(1):
            evidence, its_weights = _regress(features - features.mean(0), centred)
            top = torch.maximum(best, evidence)
            best, weights = top, weights * (best - top).exp() + its_weights * (evidence - top).exp()
            evidences.append(evidence)
    shares = (torch.stack(evidences, dim=1) - best[:, None]).exp()
    total = shares.sum(1, keepdim=True)
    masks, weights = torch.tensordot(shares / total, masks, 1), weights.T / total
    return RidgeFit(masks, weights, (masks.flatten(1) @ cells.mean(0).T * weights).sum(1), shares / total @ mask_widths)


def _candidates(height: int, width: int, widths: tuple[float, ...]) -> tuple[Tensor, Tensor]:
    masks, side = [], (height * width) ** 0.5
    for share in widths:
        axes = []
        for cells in (width, height):
            reach = max(0.0, cells - 1 - 2 * min(share, MARGIN) * side)
            count = round(reach / max(1, SPACING * min(share, MARGIN) * side)) + 1
            axes.append(torch.linspace(-1, 1, count) * reach / max(cells - 1, 1) * (count > 1))
        masks.append(windows(torch.cartesian_prod(*axes).view(-1, 2), share * side, (height, width)))
    return torch.cat(masks), torch.tensor(widths).repeat_interleave(torch.tensor([len(of_width) for of_width in masks]))


def _regress(features: Tensor, responses: Tensor) -> tuple[Tensor, Tensor]:
    """Each neuron's log evidence, and its (channels, neurons) weights, over all penalties and any noise level."""
    gram = features.T @ features
    eigenvalues, eigenvectors = (part.to(gram) for part in torch.linalg.eigh(gram.cpu().double()))
    penalties = PENALTIES.to(gram)[:, None] * (gram.trace() / len(features) + 1e-12)
    ridged = eigenvalues.clamp(min=0) + penalties  # (penalties, channels)
    projections = eigenvectors.T @ (features.T @ responses)  # (channels, neurons)
    squares = responses.square().sum(0) + 1e-12
    unexplained = (1 - ridged.reciprocal() @ projections.square() / squares).clamp(min=1e-6)
    evidence = -(len(features) * unexplained.log() + (ridged / penalties).log().sum(1, keepdim=True)) / 2
    return evidence.logsumexp(0), eigenvectors @ (projections * (ridged.reciprocal().T @ evidence.softmax(0)))
