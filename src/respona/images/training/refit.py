"""One Newton step on every cell's weights, under a Gaussian prior whose mean and covariance the population sets."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from respona.images.models.readouts import Readout
from respona.images.training.feed import Feed
from respona.images.training.heads import Head

NEURONS_AT_ONCE = 512
ROUNDS, PRIOR_CELLS, FIRST_VARIANCE = 6, 1000, 1 / 200  # the prior is learned in so many rounds, from so many cells
FEWEST_CELLS, LARGEST = 10, 150_000_000  # the latter counts the values in all the cells' information matrices
RUNAWAY = 10  # a step that multiplies the weights' norm by this is not taken
RATE_FLOOR = 1e-3


@torch.no_grad()
def refit_readouts(scans: Sequence[tuple[Head, Feed]]) -> None:
    """Of scans that hold one tuning. Each neuron keeps its gain, and its bias follows its weights.

    A cell's log likelihood of its weights w is taken as `linear @ w - w @ information @ w / 2`.
    """
    tuning = scans[0][0].tuning
    cells, size = tuning.own.shape
    if cells < FEWEST_CELLS or cells * size**2 > LARGEST:
        return
    linear, information, biases = tuning.own.new_zeros(cells, size), tuning.own.new_zeros(cells, size, size), []
    for head, feed in scans:
        gradient, curvature = _gradient_and_curvature(head.readout, feed)
        # The bias has no prior, so it is maximised out: it takes its own step, less `coupling` times the weights'.
        of_bias = curvature[:, -1, -1:].clamp(min=1e-12)
        bias_step, coupling = gradient[:, -1:] / of_bias, curvature[:, -1, :-1] / of_bias
        curvature = curvature[:, :-1, :-1].baddbmm_(coupling[..., None], (coupling * of_bias)[:, None], alpha=-1)
        at_zero = gradient[:, :-1] - coupling * gradient[:, -1:] + (curvature @ head.readout.weights[..., None])[..., 0]
        linear.index_add_(0, head.cells, at_zero * head.gains)
        information.index_add_(0, head.cells, curvature.mul_(head.gains[..., None] ** 2))
        biases.append((bias_step[:, 0], coupling))
    before = tuning.start + tuning.common + tuning.own
    try:
        weights = _population_fit(before.clone(), linear, information)
    except torch.linalg.LinAlgError:  # far more features than the cells can set a prior for
        return
    if not weights.norm() < RUNAWAY * max(float(before.norm()), cells**0.5):
        return
    for (head, _), (bias_step, coupling) in zip(scans, biases, strict=True):
        new = weights[head.cells] * head.gains
        head.readout.bias.add_(bias_step - (coupling * (new - head.readout.weights)).sum(1))
        head.readout.weights.copy_(new)


def _gradient_and_curvature(readout: Readout, feed: Feed) -> tuple[Tensor, Tensor]:
    """Of each neuron's quasi-likelihood by its weights and then its bias: (neurons, size + 1[, size + 1]).

    The curvature is Fisher's information. Both are divided by the neuron's dispersion.
    """
    weights, (neurons, size) = readout.weights, readout.weights.shape
    gradient, curvature = weights.new_zeros(neurons, size + 1), weights.new_zeros(neurons, size + 1, size + 1)
    squared_residuals, summed_variances = weights.new_zeros(2, neurons)
    for rows, maps, states in feed.over(feed.data.train):
        responses, offsets = feed.data.responses[rows].T, readout.offsets(states).expand(len(rows), -1).T
        for start in range(0, neurons, NEURONS_AT_ONCE):
            some = slice(start, start + NEURONS_AT_ONCE)
            features = F.pad(readout.features(maps, states, some), (0, 1), value=1)  # (neurons, trials, size + 1)
            rates = readout.output((features[..., :-1] @ weights[some, :, None])[..., 0] + offsets[some])
            known, residuals = ~responses[some].isnan(), (responses[some] - rates).nan_to_num()
            variances = rates + RATE_FLOOR if readout.architecture.rectified else torch.ones_like(rates)
            slopes = variances.clamp(max=1) * known  # of the rate by the drive
            weighted = features * (slopes / variances)[..., None]
            gradient[some] += (residuals[:, None] @ weighted)[:, 0]
            curvature[some].baddbmm_(weighted.mT, features * slopes[..., None])
            squared_residuals[some] += residuals.square().sum(1)
            summed_variances[some] += (variances * known).sum(1)
    inverse_dispersion = (summed_variances / squared_residuals.clamp(min=1e-12))[:, None]
    return inverse_dispersion * gradient, curvature.mul_(inverse_dispersion[..., None])


def _population_fit(weights: Tensor, linear: Tensor, information: Tensor) -> Tensor:
    """The (cells, size) posterior means under the prior of the highest evidence.

    With few cells the prior's covariance stays near a multiple of the identity.
    """
    informed, identity = linear.any(1).nonzero()[:, 0], torch.eye(weights.shape[1], device=weights.device)
    mean, covariance = weights[informed].mean(0), identity * FIRST_VARIANCE
    sample = informed[:: -(-len(informed) // PRIOR_CELLS)]
    for cells in [sample] * ROUNDS + [informed]:
        isotropic, summed_covariances = covariance.diag().mean() * identity, torch.zeros_like(identity)
        precision = _inverse(torch.lerp(covariance, isotropic, len(mean) / (len(mean) + len(sample))))
        for some in cells.split(NEURONS_AT_ONCE):
            posterior_covariances = _inverse(information[some] + precision)
            weights[some] = (posterior_covariances @ (linear[some] + precision @ mean)[..., None])[..., 0]
            summed_covariances += posterior_covariances.sum(0)
        # The evidence is highest where covariance @ mean_information @ covariance is the scatter. EM creeps there.
        mean_information = len(cells) * precision - precision @ summed_covariances @ precision
        root, inverse_root = _power(mean_information, 0.5), _power(mean_information, -0.5)
        deviations = weights[cells] - mean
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
