"""Receptive fields: where a change of the image changes a neuron's response."""

import math

import pandas as pd
import torch
from torch import Tensor

from respona.images.experiments.ascent import unit, value_and_gradient
from respona.images.experiments.probe import Probe
from respona.images.models.maps import blur

FAINT = 0.15  # of a field's peak; what lies below does not move its centre


def receptive_fields(probe: Probe, neurons: Tensor, images: int) -> Tensor:
    """(neurons, height, width) maps that peak at one."""
    return peaking_at_one(torch.cat([gradient_energy(probe, some, images) for some in neurons.split(probe.batch_size)]))


def gradient_energy(probe: Probe, neurons: Tensor, images: int) -> Tensor:
    """(neurons, height, width), summed over so many typical images, smoothed, and of norm one."""
    canvas, shrink = probe.canvas, probe.networks[0].architecture.shrink
    shown = (image.expand(len(neurons), -1, -1, -1) for image in canvas.typical[:images])
    gradients = torch.cat([canvas.tinted(value_and_gradient(probe.roughly, image, neurons)[1]) for image in shown], 1)
    energy = unit(gradients * canvas.varied).square().sum(1, keepdim=True)
    return unit(blur(energy, max(0.75 * shrink, math.prod(canvas.shape[1:]) ** 0.5 / 48))[:, 0])


def peaking_at_one(maps: Tensor) -> Tensor:
    return maps / maps.amax((-2, -1), keepdim=True).clamp(min=1e-30)


def areas(fields: Tensor) -> Tensor:
    """In pixels. That of a flat disc is its own, and that of a Gaussian is the disc's that holds 86% of it."""
    return fields.sum((-2, -1)).square() / fields.square().sum((-2, -1)).clamp(min=1e-30)


def centres(fields: Tensor, faint: float = FAINT) -> Tensor:
    """(..., 2) x and y in pixels."""
    weights = (fields - faint * fields.amax((-2, -1), keepdim=True)).clamp(min=0)
    sums = [weights.sum(other) @ torch.arange(weights.shape[axis]).to(weights) for axis, other in ((-1, -2), (-2, -1))]
    return torch.stack(sums, dim=-1) / weights.sum((-2, -1))[..., None].clamp(min=1e-30)


def diameters(areas: Tensor) -> Tensor:
    return 2 * (areas / math.pi).sqrt()


def in_all_units(table: pd.DataFrame, size: tuple[int, int], degrees: float | None) -> pd.DataFrame:
    """With x and y as in neurons.csv. Given the image's width in `degrees`, also in those: from its centre, and up."""
    (height, width), x, y = size, table["x_pixels"], table["y_pixels"]
    table, first = table.copy(), list(table).index("x_pixels")
    table.insert(first, "x", 2 * x / max(width - 1, 1) - 1)
    table.insert(first + 1, "y", 2 * y / max(height - 1, 1) - 1)
    if degrees is None:
        return table
    lengths = {"x": x - (width - 1) / 2, "y": (height - 1) / 2 - y} | dict(table.filter(["diameter", "best_size"]))
    frequencies = table.filter(regex="frequency$").rename(columns=lambda name: name.removesuffix("frequency"))
    return table.assign(
        **{f"{name}_degrees": pixels * degrees / width for name, pixels in lengths.items()},
        **{f"{name}cycles_per_degree": cycles * width / degrees for name, cycles in frequencies.items()},
    )
