"""One Newton step on every neuron's weights, under a Gaussian prior whose mean and covariance the population sets."""

import torch
import torch.nn.functional as F
from torch import Tensor

from respona.images.fused.sampling import sample
from respona.images.network import Network, rectify
from respona.images.training_data import TrainingData

TRIALS_AT_ONCE, NEURONS_AT_ONCE = 128, 512
ROUNDS = 5
RATE_FLOOR = 1e-3


@torch.no_grad()
def refit_readout(network: Network, data: TrainingData) -> None:
    readout, fitted = network.readout, data.known.any(0).to(network.pixel_mean.device)
    weights = torch.cat([readout.weights, readout.bias[:, None]], dim=1)
    linear, information = (part[fitted] for part in _quadratic(network, weights, data))
    weights[fitted] = _population_fit(weights[fitted], linear, information)
    readout.own_weights.copy_(weights[:, :-1] - readout.shared_weights)
    readout.bias.copy_(weights[:, -1])


def _quadratic(network: Network, weights: Tensor, data: TrainingData) -> tuple[Tensor, Tensor]:
    """Each neuron's quasi-Poisson log likelihood near `weights`, as linear @ w - w @ information @ w / 2."""
    (neurons, size), positions = weights.shape, network.readout.positions
    score, information = torch.zeros_like(weights), weights.new_zeros(neurons, size, size)
    squares, total = weights.new_zeros(2, neurons)
    for trials in torch.arange(len(data.images)).split(TRIALS_AT_ONCE):
        images, responses, known = (
            part[trials].to(weights.device) for part in (data.images, data.responses, data.known)
        )
        maps = network.core(images)
        for start in range(0, neurons, NEURONS_AT_ONCE):
            some = slice(start, start + NEURONS_AT_ONCE)
            features = F.pad(sample(maps, positions[some].expand(len(maps), -1, -1)).permute(2, 0, 1), (0, 1), value=1)
            rates = rectify((features @ weights[some, :, None])[..., 0]) + RATE_FLOOR
            seen = known[:, some].T
            slopes, residuals = rates.clamp(max=1) * seen, (responses[:, some].T - rates) * seen
            weighted = features * (slopes / rates)[..., None]
            score[some] += (residuals[:, None] @ weighted)[:, 0]
            information[some] += weighted.mT @ (features * slopes[..., None])
            squares[some] += residuals.square().sum(1)
            total[some] += (rates * seen).sum(1)
    precision = (total / squares.clamp(min=1e-12))[:, None]
    return precision * (score + (information @ weights[..., None])[..., 0]), information.mul_(precision[..., None])


def _population_fit(weights: Tensor, linear: Tensor, information: Tensor) -> Tensor:
    """Expectation-maximisation of the prior. With few neurons its covariance stays near a multiple of the identity."""
    neurons, size = weights.shape
    mean, covariance = weights.mean(0), torch.eye(size, device=weights.device) / 200
    for _ in range(ROUNDS):
        plain = torch.diag(F.pad(covariance.diag()[:-1].mean().expand(size - 1), (0, 1), value=1))
        precision = torch.linalg.inv(torch.lerp(covariance, plain, size / (size + neurons)))
        posteriors = torch.linalg.inv(information + precision)
        weights = (posteriors @ (linear + precision @ mean)[..., None])[..., 0]
        mean = weights.mean(0)
        covariance = (weights - mean).T @ (weights - mean) / neurons + posteriors.mean(0)
    return weights
