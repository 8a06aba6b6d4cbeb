"""A core with nothing to learn: local statistics of wavelets, colour and texture.

Its energies, and energies of energies, are a scattering transform. Beyond V1, a few hundred images teach a
network less than these statistics hold.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, Self

import torch
import torch.nn.functional as F
from torch import Tensor

from respona.images.models.core import Core, CoreShape
from respona.images.models.maps import blur, resize, with_channels
from respona.images.models.trunks import standardisation

SCALES, ORIENTATIONS, HUES = 4, 8, 8
FILTER_SIZE, WAVELENGTH = 7, 2.7  # in pixels of each scale
ENVELOPE = 0.4  # its standard deviation, in wavelengths
STRIDE = 8  # pixels to a cell of the maps
SOFTENING = 0.003  # of roots, whose slope at zero would be infinite
LEAST_ACTIVITY = 0.05  # keeps the normalisation from magnifying what is nearly blank


class WaveletShape(CoreShape):
    usual_readout = "factorized"
    needs_few_epochs = True

    kind: Literal["wavelets"] = "wavelets"

    @property
    def features(self) -> int:
        """In the order of `WaveletCore._statistics`: light and hue, those of each scale, and the second order."""
        each_scale = 2 * ORIENTATIONS + ORIENTATIONS // 2 + 7
        return 2 + HUES + SCALES * each_scale + 2 * (SCALES - 1) * (ORIENTATIONS // 2) ** 2

    def cells(self, height: int, width: int) -> tuple[int, int]:
        return math.ceil(height / STRIDE), math.ceil(width / STRIDE)

    def grid(self, height: int, width: int) -> tuple[Tensor, Tensor]:
        sides = zip(self.cells(height, width), (height, width), strict=True)
        rows, columns = ((torch.arange(cells) + 0.5) * side / cells - 0.5 for cells, side in sides)
        return rows, columns

    def describe(self, members: Sequence[Self]) -> str:
        return f"a fixed bank of {self.features} local statistics of wavelets, colour and texture"

    def build(self) -> "WaveletCore":
        return WaveletCore(self)


class WaveletCore(Core):
    shape: WaveletShape
    filters: Tensor
    mean: Tensor
    scale: Tensor

    def __init__(self, shape: WaveletShape) -> None:
        super().__init__()
        self.shape = shape
        self.register_buffer("filters", _morlet_wavelets())
        self.register_buffer("mean", torch.zeros(shape.features, 1, 1))
        self.register_buffer("scale", torch.ones(shape.features, 1, 1))

    @property
    def first_filters(self) -> Tensor:
        return self.filters.flatten(0, 1)[:, None]

    def forward(self, images: Tensor, behavior: Tensor | None = None) -> Tensor:
        return (self._pooled(images) - self.mean) * self.scale

    @torch.no_grad()
    def prepare(self, samples: Iterable[tuple[Tensor, Tensor]]) -> None:
        pooled = [self._pooled(images).permute(0, 2, 3, 1).flatten(0, 2) for images, _ in samples]
        self.mean, self.scale = standardisation(torch.cat(pooled)[..., None, None])

    def _pooled(self, images: Tensor) -> Tensor:
        cells = self.shape.cells(*images.shape[2:])
        with torch.autocast(images.device.type, enabled=False):
            pooled = _root(torch.cat([resize(maps, *cells) for maps in self._statistics(images)], dim=1))
        return pooled / (pooled.mean(1, keepdim=True) + LEAST_ACTIVITY).sqrt()

    def _statistics(self, images: Tensor) -> Iterator[Tensor]:
        """Maps of several sizes, none of them negative."""
        red, green, blue = with_channels(images, 3).split(1, dim=1)
        light, colours = (red + green + blue) / 3, torch.cat([red - green, blue - (red + green) / 2], dim=1)
        hues = torch.arange(HUES, device=images.device)[:, None, None] * 2 * math.pi / HUES
        yield torch.cat([light, -light, colours[:, :1] * hues.cos() + colours[:, 1:] * hues.sin()], dim=1).relu()
        for scale in range(SCALES):
            edges, spots = self._energies(light), light - blur(light, 1.5)
            yield edges
            yield torch.cat([spots.relu(), (-spots).relu(), spots.square()], dim=1)
            straight = edges - edges.mean(1, keepdim=True)
            yield straight.relu()
            yield _root(straight.square().mean(1, keepdim=True))
            yield _root(torch.mul(*edges.chunk(2, dim=1)))  # corners and crossings: two orientations at a right angle
            yield edges.amin(1, keepdim=True)
            light, colours = _halved(light), _halved(colours)
            yield self._energies(colours, every=2).unflatten(1, (2, -1)).mean(2)
            texture = edges.unflatten(1, (-1, 2)).mean(2)
            for _ in range(2 if scale < SCALES - 1 else 0):  # how the edges' strength varies, at two coarser scales
                yield self._energies(texture := _halved(texture), every=2)

    def _energies(self, maps: Tensor, every: int = 1) -> Tensor:
        """Of each channel, at every so many orientations."""
        padded = F.pad(maps.flatten(0, 1)[:, None], [FILTER_SIZE // 2] * 4, mode="replicate")
        even, odd = F.conv2d(padded, self.filters[:, ::every].flatten(0, 1)[:, None]).square().chunk(2, dim=1)
        return _root(even + odd).reshape(len(maps), -1, *maps.shape[2:])


def _root(values: Tensor) -> Tensor:
    return (values + SOFTENING**2).sqrt() - SOFTENING


def _halved(maps: Tensor) -> Tensor:
    return resize(maps, math.ceil(maps.shape[2] / 2), math.ceil(maps.shape[3] / 2))


def _morlet_wavelets() -> Tensor:
    """(even and odd, orientations, rows, columns): Gabors that ignore the mean."""
    x = torch.arange(FILTER_SIZE) - FILTER_SIZE // 2
    y, angles = x[:, None], torch.arange(ORIENTATIONS)[:, None, None] * math.pi / ORIENTATIONS
    envelope = (-(x**2 + y**2) / (2 * (ENVELOPE * WAVELENGTH) ** 2)).exp()
    envelope = envelope / envelope.sum()
    phases = 2 * math.pi * (x * angles.cos() + y * angles.sin()) / WAVELENGTH
    waves = torch.stack([phases.cos(), phases.sin()])
    return envelope * (waves - (envelope * waves).sum((2, 3), keepdim=True))
