"""One Newton step on every cell's weights, under a Gaussian prior whose mean and covariance the population sets."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from respona.images.models.readouts import Readout
from respona.images.training.feed import Feed
from respona.images.training.heads import Head

NEURONS_AT_ONCE = 512
ROUNDS, FEWEST_CELLS, PRIOR_CELLS, RUNAWAY = 6, 10, 1000, 10
RATE_FLOOR = 1e-3
LARGEST = 150_000_000  # values in all the cells' information matrices


@torch.no_grad()
def refit_readouts(scans: Sequence[tuple[Head, Feed]]) -> None:
    """Of scans that hold one tuning. Each neuron keeps its gain, and its bias follows its weights."""
    tuning = scans[0][0].tuning
    cells, size = tuning.own.shape
    if cells < FEWEST_CELLS or cells * size**2 > LARGEST:
        return
    linear, information, biases = tuning.own.new_zeros(cells, size), tuning.own.new_zeros(cells, size, size), []
    for head, feed in scans:
        score, curvature = _quadratic(head.readout, feed)
        # The bias has no prior, so it drops out of the weights' likelihood.
        own = curvature[:, -1, -1:].clamp(min=1e-12)
        step, follows = score[:, -1:] / own, curvature[:, -1, :-1] / own
        curvature = curvature[:, :-1, :-1].baddbmm_(follows[..., None], (follows * own)[:, None], alpha=-1)
        pull = score[:, :-1] - follows * score[:, -1:] + (curvature @ head.readout.weights[..., None])[..., 0]
        linear.index_add_(0, head.cells, pull * head.gains)
        information.index_add_(0, head.cells, curvature.mul_(head.gains[..., None] ** 2))
        biases.append((step[:, 0], follows))
    before = tuning.start + tuning.common + tuning.own
    try:
        weights = _population_fit(before.clone(), linear, information)
    except torch.linalg.LinAlgError:  # far more features than the cells can set a prior for
        return
    if not weights.norm() < RUNAWAY * max(float(before.norm()), cells**0.5):
        return
    for (head, _), (step, follows) in zip(scans, biases, strict=True):
        new = weights[head.cells] * head.gains
        head.readout.bias.add_(step - (follows * (new - head.readout.weights)).sum(1))
        head.readout.weights.copy_(new)


def _quadratic(readout: Readout, feed: Feed) -> tuple[Tensor, Tensor]:
    """The score and information of each neuron's quasi-likelihood, by its weights and then its bias."""
    weights, (neurons, size) = readout.weights, readout.weights.shape
    score, information = weights.new_zeros(neurons, size + 1), weights.new_zeros(neurons, size + 1, size + 1)
    squares, total = weights.new_zeros(2, neurons)
    for rows, maps, states in feed.over(feed.data.train):
        responses, offsets = feed.data.responses[rows].T, readout.offsets(states).expand(len(rows), -1).T
        for start in range(0, neurons, NEURONS_AT_ONCE):
            some = slice(start, start + NEURONS_AT_ONCE)
            features = F.pad(readout.features(maps, states, some), (0, 1), value=1)
            rates = readout.output((features[..., :-1] @ weights[some, :, None])[..., 0] + offsets[some])
            seen = ~responses[some].isnan()
            variances = rates + RATE_FLOOR if readout.architecture.rectified else torch.ones_like(rates)
            slopes, residuals = variances.clamp(max=1) * seen, (responses[some] - rates).nan_to_num()
            weighted = features * (slopes / variances)[..., None]
            score[some] += (residuals[:, None] @ weighted)[:, 0]
            information[some].baddbmm_(weighted.mT, features * slopes[..., None])
            squares[some] += residuals.square().sum(1)
            total[some] += (variances * seen).sum(1)
    precision = (total / squares.clamp(min=1e-12))[:, None]
    return precision * score, information.mul_(precision[..., None])


def _population_fit(weights: Tensor, linear: Tensor, information: Tensor) -> Tensor:
    """Under the prior of the highest evidence. With few cells its covariance stays near a multiple of the identity."""
    informed, identity = linear.any(1).nonzero()[:, 0], torch.eye(weights.shape[1], device=weights.device)
    mean, covariance = weights[informed].mean(0), identity / 200
    sample = informed[:: -(-len(informed) // PRIOR_CELLS)]
    for cells in [sample] * ROUNDS + [informed]:
        plain, doubt = covariance.diag().mean() * identity, torch.zeros_like(identity)
        precision = _inverse(torch.lerp(covariance, plain, len(mean) / (len(mean) + len(sample))))
        for some in cells.split(NEURONS_AT_ONCE):
            posteriors = _inverse(information[some] + precision)
            weights[some] = (posteriors @ (linear[some] + precision @ mean)[..., None])[..., 0]
            doubt += posteriors.sum(0)
        # The evidence is highest where covariance @ learned @ covariance is the scatter. EM creeps toward that.
        learned, deviations = len(cells) * precision - precision @ doubt @ precision, weights[cells] - mean
        root, inverse_root = _power(learned, 0.5), _power(learned, -0.5)
        mean = mean + inverse_root @ inverse_root @ precision @ deviations.sum(0)
        deviations -= deviations.mean(0)
        halfway = inverse_root @ _power(root @ deviations.T @ deviations @ root, 0.5) @ inverse_root
        covariance = halfway @ precision @ halfway  # twice the step, as in MacKay's update
    return weights


def _inverse(matrices: Tensor) -> Tensor:
    """Not by LU, whose batched form in MKL fails on large matrices once the number of threads has been set."""
    return torch.cholesky_inverse(torch.linalg.cholesky(matrices))


def _power(matrix: Tensor, exponent: float) -> Tensor:
    values, vectors = torch.linalg.eigh(matrix.cpu().double())
    return (vectors * values.clamp(min=1e-6 * float(values[-1]) + 1e-30) ** exponent @ vectors.T).to(matrix)
