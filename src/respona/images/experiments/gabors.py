"""The Gabor patch that best drives each neuron, under the same contrast as its most exciting input."""

import math

import torch
from torch import Tensor

from respona.images.experiments.ascent import Constraint, Objective

STEPS, RATE, PHASES = 60, 0.12, 8


def best_gabors(objective: Objective, meis: Tensor, neurons: Tensor, limit: Constraint) -> tuple[Tensor, Tensor]:
    """The patches, and their (neurons, 2) x and y frequencies in cycles per pixel. The search starts from the MEI."""
    count, _, height, width = meis.shape
    pixels = torch.cartesian_prod(torch.arange(height), torch.arange(width)).flip(1).to(meis)
    energy = meis.square().sum(1).flatten(1).square()
    energy = energy / energy.sum(1, keepdim=True)
    centres = energy @ pixels
    sizes = (2 * (energy * (pixels - centres[:, None]).square().sum(2)).sum(1, keepdim=True)).sqrt().clamp(min=1)
    spectra = torch.fft.fft2(meis.cpu(), (4 * height, 4 * width)).flatten(2)
    peaks = spectra.abs().square().sum(1).argmax(1)
    waves = torch.cartesian_prod(torch.fft.fftfreq(4 * height), torch.fft.fftfreq(4 * width))[peaks].flip(1).to(meis)
    colours = spectra[torch.arange(count), :, peaks]
    colours = (colours / colours.take_along_dim(colours.abs().argmax(1, keepdim=True), 1)).real.to(meis)

    def draw(changes: Tensor) -> tuple[Tensor, Tensor]:
        """Each change is on a scale where one is large."""
        shift, log_sizes, turn, phase, tint = changes.split([2, 2, 2, 1, colours.shape[1]], dim=1)
        offsets, wave = pixels - (centres + shift * sizes / 2)[:, None], waves + turn / (8 * sizes)
        along = torch.nn.functional.normalize(wave + 1e-6)
        axes = torch.stack([along, along.flip(1) * along.new_tensor([-1, 1])], dim=2)
        envelope = (
            (-(offsets @ axes / (sizes * (log_sizes / 2).exp())[:, None]).square().sum(2) / 2).clamp(min=-30).exp()
        )
        patches = envelope * (2 * math.pi * (offsets @ wave[..., None])[..., 0] + phase).cos()
        return limit((patches[:, None] * (colours + tint / 2)[..., None]).view_as(meis)), wave

    tried = meis.new_zeros(PHASES, count, 7 + colours.shape[1])
    tried[..., 6] = torch.arange(PHASES)[:, None] * 2 * math.pi / PHASES
    values, choice = torch.stack([objective(draw(start)[0], neurons) for start in tried]).max(0)
    best = tried[choice, torch.arange(count)]
    optimiser = torch.optim.Adam([changes := best.clone().requires_grad_()], maximize=True, eps=1e-12)
    for done in range(STEPS):
        optimiser.param_groups[0]["lr"] = RATE * (1 - done / STEPS)
        optimiser.zero_grad()
        with torch.enable_grad():
            (new := objective(draw(changes)[0], neurons)).sum().backward()
        best, values = torch.where((new > values)[:, None], changes, best), values.maximum(new)
        optimiser.step()
    return draw(best)
