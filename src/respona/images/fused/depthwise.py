"""Depthwise convolution that keeps the maps' size. PyTorch's gradient for it is several times slower."""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch.autograd.function import once_differentiable

from respona.compute.compiled import compiled
from respona.compute.vectors import LANES, add_to, aligned_zeros, full, load, store
from respona.images.fused.bridge import empty_maps, is_fusable, memory, over_batch, pixels

RUN = 5  # pixels summed at once: more would spill from the sixteen registers of AVX2


def depthwise(maps: Tensor, filters: Tensor) -> Tensor:
    """Correlate each channel with its own filter, (channels, 1, size, size) of odd size, padded with zeros."""
    if is_fusable(maps):
        return _Depthwise.apply(maps, filters)
    return F.conv2d(maps, filters, padding=filters.shape[-1] // 2, groups=len(filters))


class _Depthwise(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, maps: Tensor, filters: Tensor) -> Tensor:
        ctx.save_for_backward(maps, filters)
        return _filtered(maps, filters)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, Tensor | None]:
        maps, filters = ctx.saved_tensors
        by_filters = None
        if ctx.needs_input_grad[1]:
            parts = over_batch(_filter_gradient, [pixels(maps), pixels(upstream)], filters.shape[-1])
            by_filters = torch.from_numpy(sum(parts)).permute(0, 3, 1, 2).reshape(filters.shape)
        return _filtered(upstream, filters.flip(2, 3)), by_filters


def _filtered(maps: Tensor, filters: Tensor) -> Tensor:
    out = empty_maps(maps)
    blocks = filters.float().reshape(-1, LANES, *filters.shape[2:]).permute(0, 2, 3, 1)
    over_batch(_filter, [pixels(maps), pixels(out)], memory(blocks))
    return out


@compiled
def _aligned_zeros(rows: int, columns: int) -> np.ndarray:
    return aligned_zeros(rows * columns * LANES).reshape(rows, columns, LANES)


@compiled
def _pack(image: np.ndarray, block: int, packed: np.ndarray, margin: int) -> None:
    """Copy one block of channels to `packed`, `margin` columns in, where it fits the cache."""
    height, width, channels = image.shape
    for y in range(height):
        for x in range(width):
            pixel = load(image, (y * width + x) * channels + block * LANES)
            store(packed, (y * packed.shape[1] + x + margin) * LANES, pixel)


@compiled
def _correlate(source: np.ndarray, taps: np.ndarray, margin: int, y: int, line: np.ndarray) -> None:
    """Output row `y`, into `line`. `source` is padded sideways; rows above and below it are skipped."""
    for x in range(0, line.shape[1] - RUN + 1, RUN):
        a = b = c = d = e = full(0)
        for row in range(max(0, margin - y), min(len(taps), len(source) + margin - y)):
            for column in range(taps.shape[1]):
                tap = load(taps, (row * taps.shape[1] + column) * LANES)
                at = ((y + row - margin) * source.shape[1] + x + column) * LANES
                a += tap * load(source, at)
                b += tap * load(source, at + LANES)
                c += tap * load(source, at + 2 * LANES)
                d += tap * load(source, at + 3 * LANES)
                e += tap * load(source, at + 4 * LANES)
        for offset, pixel in enumerate((a, b, c, d, e)):
            store(line, (x + offset) * LANES, pixel)


@compiled
def _filter(images: np.ndarray, out: np.ndarray, filters: np.ndarray) -> None:
    count, height, width, channels = images.shape
    margin = filters.shape[1] // 2
    source, line = _aligned_zeros(height, width + 2 * margin + RUN), _aligned_zeros(1, width + RUN - 1)
    for image in range(count):
        for block in range(channels // LANES):
            _pack(images[image], block, source, margin)
            taps = filters[block]
            for y in range(height):
                _correlate(source, taps, margin, y, line)
                start = (image * height + y) * width * channels + block * LANES
                for x in range(width):
                    store(out, start + x * channels, load(line, x * LANES))


@compiled
def _filter_gradient(images: np.ndarray, upstream: np.ndarray, size: int) -> np.ndarray:
    """The same correlation, with the upstream gradient as its taps: (blocks, size, size, LANES)."""
    count, height, width, channels = images.shape
    margin = size // 2
    source, taps = _aligned_zeros(height, width + 2 * margin + RUN), _aligned_zeros(height, width)
    line, sums = (_aligned_zeros(1, size + RUN - 1), np.zeros((channels // LANES, size, size, LANES), np.float32))
    for image in range(count):
        for block in range(channels // LANES):
            _pack(images[image], block, source, margin)
            _pack(upstream[image], block, taps, 0)
            for y in range(size):
                _correlate(source, taps, margin, y, line)
                for x in range(size):
                    at = ((block * size + y) * size + x) * LANES
                    add_to(sums, at, load(line, x * LANES))
    return sums
