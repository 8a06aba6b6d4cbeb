"""The Gabor patch that best drives each neuron, under the same contrast as its most exciting input."""

import math
from collections.abc import Callable
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

from respona.images.experiments.ascent import Objective

STEPS, RATE, PHASES = 40, 0.15, 6
WHITENINGS = (0, 1, 2)  # powers of frequency by which the MEI's spectrum is weighted; each peak is a start


def best_gabors(
    objective: Objective, exact: Objective, meis: Tensor, neurons: Tensor, limit: Callable[[Tensor], Tensor]
) -> tuple[Tensor, Tensor]:
    """The patches, and their (neurons, 2) x and y frequencies in cycles per pixel.

    They climb `objective`, which may be noisy, from the start that is best by `exact`.
    """
    pixels = torch.cartesian_prod(*(torch.arange(side) for side in meis.shape[2:])).flip(1).to(meis)
    energy = F.normalize(meis.square().sum(1).flatten(1).square(), p=1, eps=1e-30)
    centres = energy @ pixels
    sizes = (2 * (energy * (pixels - centres[:, None]).square().sum(2)).sum(1, keepdim=True)).sqrt().clamp(min=1)
    draw, starts = partial(_draw, pixels, centres, sizes), _starts(meis)
    choice = torch.stack([exact(limit(draw(start)[0].view_as(meis)), neurons) for start in starts]).argmax(0)
    start = starts.take_along_dim(choice[None, :, None], 0)[0]
    # Each change is on a scale where one is large.
    scales = torch.ones_like(start)
    scales[:, 5:7], scales[:, 7:] = 1 / (8 * sizes), 0.5
    optimiser = torch.optim.Adam([changes := torch.zeros_like(start).requires_grad_()], maximize=True, eps=1e-12)
    for done in range(STEPS):
        optimiser.param_groups[0]["lr"] = RATE * (1 - done / STEPS)
        optimiser.zero_grad()
        with torch.enable_grad():
            objective(limit(draw(start + scales * changes)[0].view_as(meis)), neurons).sum().backward()
        optimiser.step()
    patches, waves = draw(start + scales * changes.detach())
    return limit(patches.view_as(meis)), waves


def _starts(meis: Tensor) -> Tensor:
    """(starts, neurons, parameters), as `_draw` takes them: the main waves of each MEI, at several phases."""
    padded = [4 * side for side in meis.shape[2:]]
    spectra, starts = torch.fft.fft2(meis.cpu(), padded).flatten(2), []
    waves, power = torch.cartesian_prod(*map(torch.fft.fftfreq, padded)).flip(1), spectra.abs().square().sum(1)
    for whitening in WHITENINGS:
        peaks = (power * waves.norm(dim=1) ** whitening).argmax(1)
        colours = spectra[torch.arange(len(meis)), :, peaks]
        colours = (colours / colours.take_along_dim(colours.abs().argmax(1, keepdim=True), 1)).real.nan_to_num()
        for phase in torch.arange(PHASES) * 2 * math.pi / PHASES:
            starts.append(torch.cat([torch.zeros(len(meis), 4), phase.expand(len(meis), 1), waves[peaks], colours], 1))
    return torch.stack(starts).to(meis)


def _draw(pixels: Tensor, centres: Tensor, sizes: Tensor, parameters: Tensor) -> tuple[Tensor, Tensor]:
    """(neurons, channels, pixels) patches, and their waves. Place and size count from those of the MEI."""
    shift, log_sizes, phase, wave, colour = parameters.tensor_split([2, 4, 5, 7], dim=1)
    offsets, along = pixels - (centres + shift * sizes / 2)[:, None], F.normalize(wave + 1e-6)
    axes = torch.stack([along, torch.stack([-along[:, 1], along[:, 0]], dim=1)], dim=2)
    distances = (offsets @ axes / (sizes * (log_sizes / 2).exp())[:, None]).square().sum(2)
    stripes = (2 * math.pi * (offsets @ wave[..., None])[..., 0] + phase).cos()
    return ((-distances / 2).clamp(min=-30).exp() * stripes)[:, None] * colour[..., None], wave
