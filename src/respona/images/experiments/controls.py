"""What an experimenter shows beside a most exciting input, at its contrast and within its mask."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from respona.images.data.scan import Stimuli
from respona.images.experiments.ascent import dot, unit
from respona.images.experiments.gabors import best_gabors
from respona.images.experiments.probe import Probe
from respona.images.experiments.search import Search
from respona.images.models.maps import blur
from respona.images.models.prediction import predict_trials
from respona.settings import Progress

MASKED_ENERGY = 0.9
CANDIDATES, IMAGES_AT_ONCE = 16, 1024


@dataclass(frozen=True)
class Naturals:
    """Images, and those among them that each chosen neuron likes best at their own contrast."""

    images: np.ndarray
    best: np.ndarray  # (chosen neurons, CANDIDATES or fewer) indices of different images, the best first
    activations: np.ndarray  # (chosen neurons,) of the best

    @classmethod
    def among(cls, images: np.ndarray, probe: Probe, neurons: Sequence[int], progress: Progress) -> "Naturals":
        plain, parts = Stimuli(images, None, None), list[np.ndarray]()
        trials = np.sort(np.unique(plain.fingerprints, return_index=True)[1])
        for done, some in enumerate(chunks := np.array_split(trials, -(-len(trials) // IMAGES_AT_ONCE)), start=1):
            parts.append(
                np.mean([predict_trials(network, plain, some)[:, neurons] for network in probe.networks], axis=0)
            )
            progress("Natural images", done, len(chunks))
        rates = np.concatenate(parts)
        return cls(images, trials[np.argsort(-rates, axis=0, kind="stable")[:CANDIDATES].T], rates.max(axis=0))


def masks_of(meis: Tensor) -> Tensor:
    """(neurons, height, width): the fewest pixels that hold most of the smoothed energy."""
    energy = blur(meis.square().sum(1, keepdim=True), _softness(meis))[:, 0]
    ranked = energy.flatten(1).sort(descending=True).values
    within = (ranked.cumsum(1) < MASKED_ENERGY * ranked.sum(1, keepdim=True)).sum(1, keepdim=True)
    return energy >= ranked.take_along_dim(within, 1)[..., None]


def _softness(images: Tensor) -> float:
    return max(1, (images.shape[2] * images.shape[3]) ** 0.5 / 32)


def controls_of(search: Search, meis: Tensor, neurons: Tensor, candidates: np.ndarray | None) -> dict[str, Tensor]:
    """Images as contrasts, and columns. `candidates` are (neurons, some, channels, height, width) natural images."""
    probe, canvas, masks = search.probe, search.probe.canvas, masks_of(meis)
    fading = (2 * blur(masks[:, None].float(), _softness(meis))).clamp(max=1)
    window = search.window * (1 if search.settings.aperture else fading)

    def matched(contrasts: Tensor) -> Tensor:
        return search.limit((canvas.tinted(contrasts) if canvas.grey else contrasts) * window)

    leis = search.finish(probe, search.explore(probe, neurons, -1), neurons, -1)
    gabors, waves = best_gabors(search.objective(probe), probe, meis, neurons, matched)
    zero = 0 if probe.rectified else probe(meis * 0, neurons)  # signed responses have no other
    controls = {
        "leis": leis,
        "masks": masks,
        "gabors": gabors,
        "lei_activation": probe(leis, neurons),
        "gabor_activation": (by_gabors := probe(gabors, neurons)),
        "gabor_ratio": (by_gabors - zero) / (probe(meis, neurons) - zero),
        "gabor_orientation": (90 - torch.atan2(waves[:, 1], waves[:, 0]).rad2deg()) % 180,
        "gabor_frequency": waves.norm(dim=1),
    }
    if candidates is not None:
        patches = [matched(canvas.contrasts(some)) for some in torch.tensor(candidates).float().unbind(1)]
        activations, best = torch.stack([probe(patch, neurons) for patch in patches]).max(0)
        controls["patches"] = torch.stack(patches).take_along_dim(best[None, :, None, None, None], 0)[0]
        controls["patch_activation"] = activations
    if probe.has_several_cores:
        apart = (search.finish(member, meis, neurons) for member in probe.members)
        total = torch.stack([unit(image - image.mean((1, 2, 3), keepdim=True)) for image in apart]).sum(0)
        controls["agreement"] = (dot(total, total).flatten() / len(probe.members) - 1) / (len(probe.members) - 1)
    return controls
