"""Bilinear sampling and channel weighting as one operator, with no (batch, channels, neurons) temporary."""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch.autograd.function import once_differentiable

from respona.compute.compiled import compiled
from respona.compute.vectors import LANES, add_to, full, load, store, total
from respona.images.fused.bridge import empty_maps, is_fast, is_fusable, memory, over_batch, pixels


def sample(maps: Tensor, positions: Tensor) -> Tensor:
    """Each channel at (batch, neurons, 2) positions, x then y, clamped to [-1, 1]: (batch, channels, neurons)."""
    if is_fast(maps):
        return F.grid_sample(maps, positions.clamp(-1, 1)[:, :, None], align_corners=True)[..., 0]
    height, width = maps.shape[2:]
    shares = (positions.clamp(-1, 1)[:, None] + 1) / 2
    x, y = shares[..., 0] * (width - 1), shares[..., 1] * (height - 1)
    left, top = x.long().clamp(0, max(width - 2, 0)), y.long().clamp(0, max(height - 2, 0))

    def corner(right: int, down: int) -> Tensor:
        cells = (top + down).clamp(max=height - 1) * width + (left + right).clamp(max=width - 1)
        return maps.flatten(2).gather(2, cells.expand(-1, maps.shape[1], -1))

    return corner(0, 0).lerp(corner(1, 0), x - left).lerp(corner(0, 1).lerp(corner(1, 1), x - left), y - top)


def weighted_sample(maps: Tensor, positions: Tensor, weights: Tensor) -> Tensor:
    """`sample`, summed over channels with ([batch,] neurons, channels) weights: (batch, neurons), in their type."""
    if maps.shape[1] != weights.shape[-1] or positions.shape != (len(maps), weights.shape[-2], 2):
        raise ValueError(f"Shapes disagree: {maps.shape}, {positions.shape} and {weights.shape}.")
    if is_fusable(maps) and weights.ndim == 2 and positions.dtype == weights.dtype == torch.float32:
        return _WeightedSample.apply(maps, positions, weights)
    return (sample(maps.to(weights.dtype), positions) * weights.mT).sum(1)


class _WeightedSample(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, maps: Tensor, positions: Tensor, weights: Tensor) -> Tensor:
        ctx.save_for_backward(maps, positions, weights)
        out = weights.new_empty(positions.shape[:2])
        over_batch(_forward, [pixels(maps), memory(positions), memory(out)], memory(weights))
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, Tensor, Tensor]:
        (maps, positions, weights), learning = ctx.saved_tensors, ctx.needs_input_grad[0]
        by_maps, by_positions = empty_maps(maps if learning else maps[:, :, :0]), positions.new_empty(positions.shape)
        batched = [pixels(maps), memory(positions), memory(upstream), pixels(by_maps), memory(by_positions)]
        by_weights = sum(over_batch(_backward, batched, memory(weights)))
        return by_maps if learning else None, by_positions, torch.from_numpy(by_weights)


@compiled
def _locate(position: np.float32, size: int) -> tuple[int, np.float32]:
    """The pixel before a position, and the share of the next. The index is in bounds even for NaN."""
    scaled = (min(max(position, np.float32(-1)), np.float32(1)) + np.float32(1)) * np.float32((size - 1) / 2)
    before = max(0, min(int(scaled), size - 2)) if scaled > 0 else 0
    return before, scaled - np.float32(before)


@compiled
def _forward(maps: np.ndarray, positions: np.ndarray, out: np.ndarray, weights: np.ndarray) -> None:
    count, height, width, channels = maps.shape
    right, down = channels * (width > 1), width * channels * (height > 1)
    for image in range(count):
        for neuron in range(len(weights)):
            x, dx = _locate(positions[image, neuron, 0], width)
            y, dy = _locate(positions[image, neuron, 1], height)
            corner, drive = ((image * height + y) * width + x) * channels, full(0)
            for channel in range(0, channels, LANES):
                at = corner + channel
                top = load(maps, at) + (load(maps, at + right) - load(maps, at)) * dx
                bottom = load(maps, at + down) + (load(maps, at + down + right) - load(maps, at + down)) * dx
                drive += (top + (bottom - top) * dy) * load(weights, neuron * channels + channel)
            out[image, neuron] = total(drive)


@compiled
def _backward(
    maps: np.ndarray,
    positions: np.ndarray,
    upstream: np.ndarray,
    by_maps: np.ndarray,
    by_positions: np.ndarray,
    weights: np.ndarray,
) -> np.ndarray:
    count, height, width, channels = maps.shape
    right, down, size = channels * (width > 1), width * channels * (height > 1), height * width * channels
    by_weights, learning = np.zeros_like(weights), by_maps.size > 0  # a frozen core's maps need no gradient
    by_map = np.zeros(size, np.float32)  # bfloat16 would lose small terms of these sums
    for image in range(count):
        for neuron in range(len(weights)):
            at_x, at_y = positions[image, neuron, 0], positions[image, neuron, 1]
            (x, dx), (y, dy) = _locate(at_x, width), _locate(at_y, height)
            gradient, by_x, by_y = upstream[image, neuron], full(0), full(0)
            for channel in range(0, channels, LANES):
                local = (y * width + x) * channels + channel
                at, weight_at = image * size + local, neuron * channels + channel
                top_slope = load(maps, at + right) - load(maps, at)
                bottom_slope = load(maps, at + down + right) - load(maps, at + down)
                top = load(maps, at) + top_slope * dx
                descent = load(maps, at + down) + bottom_slope * dx - top
                add_to(by_weights, weight_at, (top + descent * dy) * gradient)

                by_sample = load(weights, weight_at) * gradient
                by_x += by_sample * (top_slope + (bottom_slope - top_slope) * dy)
                by_y += by_sample * descent
                if learning:
                    by_bottom = by_sample * dy
                    by_top = by_sample - by_bottom
                    add_to(by_map, local, by_top - by_top * dx)
                    add_to(by_map, local + right, by_top * dx)
                    add_to(by_map, local + down, by_bottom - by_bottom * dx)
                    add_to(by_map, local + down + right, by_bottom * dx)
            by_positions[image, neuron, 0] = total(by_x) * (width - 1) / 2 * (abs(at_x) <= 1)
            by_positions[image, neuron, 1] = total(by_y) * (height - 1) / 2 * (abs(at_y) <= 1)
        for at in range(0, size * learning, LANES):
            store(by_maps, image * size + at, load(by_map, at))
            store(by_map, at, full(0))
    return by_weights
