"""Batch normalisation and ELU as one operator, which passes over the maps half as often."""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from respona.compute.compiled import compiled
from respona.compute.vectors import LANES, add_to, at_least, at_most, exp, load, store
from respona.images.fused.bridge import empty_maps, is_fusable, memory, over_batch, pixels


def norm_elu(maps: Tensor, norm: nn.BatchNorm2d) -> Tensor:
    """`elu(norm(maps))`, with the same update of the running statistics."""
    return _NormElu.apply(maps, norm.weight, norm.bias, norm) if is_fusable(maps) else F.elu(norm(maps))


class _NormElu(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, maps: Tensor, weight: Tensor, bias: Tensor, norm: Any) -> Tensor:
        source, count = pixels(maps), maps.numel() // maps.shape[1]
        if norm.training:
            # Moments are taken about one pixel's value, so that a large mean costs no precision.
            origin = maps[0, :, 0, 0].float()
            first, second = torch.from_numpy(sum(over_batch(_moments, [source], memory(origin))) / count)
            mean, variance = origin + first.float(), (second - first**2).clamp(min=0).float()
            norm.running_mean.lerp_(mean, norm.momentum)
            norm.running_var.lerp_(variance * (count / max(count - 1, 1)), norm.momentum)
        else:
            mean, variance = norm.running_mean.clone(), norm.running_var
        precision = (variance + norm.eps).rsqrt()
        scale, out = weight * precision, empty_maps(maps)
        over_batch(_activate, [source, pixels(out)], memory(scale), memory(bias - mean * scale))
        ctx.save_for_backward(maps, out, mean, precision, scale)
        ctx.per_pixel = 1 / count if norm.training else 0  # running statistics do not depend on the batch
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, Tensor, Tensor, None]:
        maps, out, mean, precision, scale = ctx.saved_tensors
        batched = [pixels(maps), pixels(out), pixels(upstream)]
        by_bias = by_centred = torch.zeros_like(mean)
        if ctx.per_pixel or any(ctx.needs_input_grad[1:3]):
            by_bias, by_centred = torch.from_numpy(sum(over_batch(_gradient_sums, batched, memory(mean)))).float()
        slope = -scale * precision**2 * by_centred * ctx.per_pixel
        offset = -scale * by_bias * ctx.per_pixel - slope * mean
        by_maps = empty_maps(maps)
        over_batch(_gradient, [*batched, pixels(by_maps)], memory(scale), memory(slope), memory(offset))
        return by_maps, by_centred * precision, by_bias, None


@compiled
def _moments(images: np.ndarray, origin: np.ndarray) -> np.ndarray:
    channels, size = len(origin), images.size // len(images)
    sums = np.zeros((2, channels))
    for image in range(len(images)):
        part = np.zeros((2, channels), np.float32)
        for pixel in range(image * size, (image + 1) * size, channels):
            for channel in range(0, channels, LANES):
                centred = load(images, pixel + channel) - load(origin, channel)
                _add_pair(part, channel, centred, centred * centred)
        sums += part
    return sums


@compiled
def _add_pair(sums: np.ndarray, channel: int, first: Any, second: Any) -> None:
    add_to(sums, channel, first)
    add_to(sums, sums.shape[1] + channel, second)


@compiled
def _activate(images: np.ndarray, out: np.ndarray, scale: np.ndarray, shift: np.ndarray) -> None:
    for pixel in range(0, images.size, len(scale)):
        for channel in range(0, len(scale), LANES):
            value = load(images, pixel + channel) * load(scale, channel) + load(shift, channel)
            store(out, pixel + channel, at_least(value, 0) + (exp(at_least(at_most(value, 0), -30)) - 1))


@compiled
def _before_elu(out: np.ndarray, upstream: np.ndarray, at: int) -> Any:
    return load(upstream, at) * (at_most(load(out, at), 0) + 1)


@compiled
def _gradient_sums(images: np.ndarray, out: np.ndarray, upstream: np.ndarray, mean: np.ndarray) -> np.ndarray:
    channels, size = len(mean), images.size // len(images)
    sums = np.zeros((2, channels))
    for image in range(len(images)):
        part = np.zeros((2, channels), np.float32)
        for pixel in range(image * size, (image + 1) * size, channels):
            for channel in range(0, channels, LANES):
                gradient = _before_elu(out, upstream, pixel + channel)
                centred = load(images, pixel + channel) - load(mean, channel)
                _add_pair(part, channel, gradient, gradient * centred)
        sums += part
    return sums


@compiled
def _gradient(
    images: np.ndarray,
    out: np.ndarray,
    upstream: np.ndarray,
    by_images: np.ndarray,
    scale: np.ndarray,
    slope: np.ndarray,
    offset: np.ndarray,
) -> None:
    for pixel in range(0, images.size, len(scale)):
        for channel in range(0, len(scale), LANES):
            at = pixel + channel
            through_statistics = load(images, at) * load(slope, channel) + load(offset, channel)
            store(by_images, at, _before_elu(out, upstream, at) * load(scale, channel) + through_statistics)
