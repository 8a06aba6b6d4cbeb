"""Where each neuron's readout starts. Gradients can move it only a little way."""

import torch
from torch import Tensor

from respona.images.models.maps import blur, cell_positions
from respona.images.training.data import TrainingData, spread
from respona.images.training.ridge import fit_ridge

NEURONS_PER_TERM = 12
STRIDE, MOST_TRIALS = 2, 6000
WIDTH_TRIALS, WIDTH_NEURONS = 2000, 500
TUNING_ERROR = 1.5  # pixels by which a triggered average is off in both halves alike, as it is for an edge detector


def polynomial_terms(cortex: Tensor | None, neurons: int, degree: int | None = None) -> Tensor:
    """(neurons, terms), orthogonal and of mean square one: by default up to cubic, as far as the neurons allow."""
    if cortex is None:
        return torch.ones(neurons, 1)
    x, y = cortex.T
    degree = degree or max(d for d in range(4) if d == 0 or (d + 1) * (d + 2) / 2 * NEURONS_PER_TERM <= neurons)
    powers = [x**i * y**j for i in range(degree + 1) for j in range(degree + 1 - i)]
    directions, sizes, _ = torch.linalg.svd(torch.stack(powers, dim=1), full_matrices=False)
    return (directions[:, sizes > 1e-6 * sizes[0]] * neurons**0.5).float()


def first_positions(data: TrainingData, terms: Tensor) -> tuple[Tensor, Tensor]:
    """(neurons, 2) in the image: the places on the cortex map, and the places with each neuron's offset from it.

    Offsets are kept as far as two halves of the trials agree on them.
    """
    rows = data.train[:MOST_TRIALS]
    size, features = data.images[rows[:1]].shape[:1:-1], _local_features(data, rows)
    centred = (data.responses[rows].cpu() - data.mean_responses).nan_to_num_()
    centred /= centred.std(0) + 1e-6
    halves = (slice(None), slice(0, None, 2), slice(1, None, 2))
    covered = torch.tensor([(side - 1) // STRIDE * STRIDE / max(side - 1, 1) for side in size])  # by the features
    whole, even, odd = ((_locate(features[half], centred[half]) + 1) * covered - 1 for half in halves)

    def off_the_map(positions: Tensor) -> Tensor:
        return positions - terms @ (terms.T @ positions) / len(terms)

    even, odd = off_the_map(even), off_the_map(odd)
    agreement = ((even * odd).sum() / (even.norm() * odd.norm() + 1e-9)).clamp(min=0)
    reliability = 2 * agreement / (1 + agreement)  # Spearman and Brown's, for twice the trials
    offsets = reliability * off_the_map(whole)
    scatter = (offsets * torch.tensor(size) / 2).square().mean()
    mapped = whole - off_the_map(whole)
    return mapped, mapped + offsets * (1 - TUNING_ERROR**2 / scatter).clamp(min=0)


def field_width(data: TrainingData) -> float:
    """Of the window within which brightness and contrast best predict the median neuron, as a share of the side."""
    rows, fitted = spread(data.train, WIDTH_TRIALS), spread(data.scales.response_scale.nonzero()[:, 0], WIDTH_NEURONS)
    return float(fit_ridge(_local_features(data, rows), data.responses[rows].cpu()[:, fitted]).widths.median())


def _local_features(data: TrainingData, rows: Tensor) -> Tensor:
    """Brightness at two scales, for simple cells, and contrast, for complex ones. Each is standardised."""
    parts = []
    for images in (data.images[some].cpu() for some in rows.split(256)):
        coarse = blur(images, 2)
        contrast = blur((images - coarse).square().mean(1, keepdim=True), 1.5).sqrt()
        parts.append(torch.cat([blur(images, 1) - blur(images, 4), coarse, contrast], dim=1)[..., ::STRIDE, ::STRIDE])
    features = torch.cat(parts)
    return (features - features.mean(0)) / (features.std(0) + 1e-6)


def _locate(features: Tensor, responses: Tensor) -> Tensor:
    """Each neuron's posterior mean position, from response-triggered averages and a prior learned from all."""
    height, width = features.shape[2:]
    triggered = (responses.T @ features.flatten(1)).view(-1, *features.shape[1:])
    evidence = blur(triggered.square().sum(1, keepdim=True) / (2 * len(responses)), 1).flatten(1)
    posterior = evidence.softmax(1)
    for _ in range(2):
        prior = blur(posterior.mean(0).view(1, 1, height, width), 2).flatten()
        posterior = (evidence + (prior + 1e-6).log()).softmax(1)
    return posterior @ cell_positions(height, width)
