"""The depth-separable core of Lurz and others (2021), of which the default recipe's is a variant."""

from collections.abc import Iterable, Sequence
from typing import Literal, Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from respona.images.fused.bridge import laid_out
from respona.images.fused.depthwise import depthwise
from respona.images.fused.norm import norm_elu
from respona.images.models.core import Core, CoreShape
from respona.images.models.maps import blur, with_channels


class SeparableShape(CoreShape):
    kind: Literal["separable"] = "separable"
    image_channels: int = 1
    channels: int
    layers: int
    first_size: int
    later_size: int
    stride: int = 1
    padded: bool = False
    residual: bool = False
    linear: bool = False
    pooling_width: float | None = None  # as a share of the maps' side; adds a pooled copy of every channel
    pooling_gain: float = 1.0  # makes up for the variance that pooling removes

    @property
    def features(self) -> int:
        return self.channels * (2 if self.pooling_width else 1)

    @property
    def smallest_side(self) -> int:
        return 1 if self.padded else self.first_size + 1

    @property
    def as_published(self) -> bool:
        return not self.padded

    def grid(self, height: int, width: int) -> tuple[Tensor, Tensor]:
        margin = 0 if self.padded else self.first_size // 2
        rows, columns = (torch.arange(size)[margin : size - margin : self.stride].float() for size in (height, width))
        return rows, columns

    def describe(self, members: Sequence[Self]) -> str:
        return f"a convolutional network of {self.layers} layers and {self.channels} channels"

    def build(self) -> "SeparableCore":
        return SeparableCore(self)


class SeparableLayer(nn.Module):
    def __init__(self, channels: int, size: int) -> None:
        super().__init__()
        self.mix_in = nn.Conv2d(channels, channels, 1, bias=False)
        self.spatial = nn.Conv2d(channels, channels, size, padding=size // 2, groups=channels, bias=False)
        self.mix_out = nn.Conv2d(channels, channels, 1, bias=False)
        self.norm = nn.BatchNorm2d(channels)

    def forward(self, maps: Tensor) -> Tensor:
        """All but the normalisation."""
        return self.mix_out(depthwise(self.mix_in(maps), self.spatial.weight))


class SeparableCore(Core):
    shape: SeparableShape
    laplacian: Tensor

    def __init__(self, shape: SeparableShape) -> None:
        super().__init__()
        self.shape = shape
        inputs, padding = shape.image_channels + shape.behavior_channels, shape.first_size // 2 if shape.padded else 0
        self.first = nn.Conv2d(inputs, shape.channels, shape.first_size, shape.stride, padding, bias=False)
        self.first_norm = nn.BatchNorm2d(shape.channels)
        self.layers = nn.ModuleList(SeparableLayer(shape.channels, shape.later_size) for _ in range(shape.layers - 1))
        self.register_buffer("laplacian", torch.tensor([[[[0.0, -1, 0], [-1, 4, -1], [0, -1, 0]]]]), persistent=False)

    def forward(self, images: Tensor, behavior: Tensor | None = None) -> Tensor:
        """Behaviour that is absent, or has another number of variables than the core takes, counts as its mean."""
        images = with_channels(images, self.shape.image_channels)
        if count := self.shape.behavior_channels:
            if behavior is None or behavior.shape[1] != count:
                behavior = images.new_zeros(len(images), count)
            images = torch.cat([images, behavior[..., None, None].expand(-1, -1, *images.shape[2:])], dim=1)
        maps = self._activate(self.first(laid_out(images)), self.first_norm)
        for layer in self.layers:
            new = self._activate(layer(maps), layer.get_submodule("norm"))
            maps = maps + new if self.shape.residual else new
        if self.shape.pooling_width:
            width = self.shape.pooling_width * (maps.shape[2] * maps.shape[3]) ** 0.5
            maps = torch.cat([maps, blur(maps, width, self.shape.pooling_gain)], dim=1)
        return maps

    def _activate(self, maps: Tensor, norm: nn.Module) -> Tensor:
        assert isinstance(norm, nn.BatchNorm2d)
        return norm(maps) if self.shape.linear else norm_elu(maps, norm)

    @property
    def first_filters(self) -> Tensor:
        return self.first.weight[:, : self.shape.image_channels]

    @torch.no_grad()
    def prepare(self, samples: Iterable[tuple[Tensor, Tensor]]) -> None:
        """The batch statistics become the mean of the samples', as in the authors' transfer."""
        momenta = {norm: norm.momentum for norm in self.modules() if isinstance(norm, nn.BatchNorm2d)}
        self.train()
        for count, (images, behavior) in enumerate(samples, start=1):
            for norm in momenta:
                norm.momentum = 1 / count
            self(images, behavior)
        for norm, momentum in momenta.items():
            norm.momentum = momentum
        self.eval()

    def penalty(self) -> Tensor | float:
        """The squared Laplacian of the first filters over their squared norm, while they learn."""
        if not self.first.weight.requires_grad:
            return 0.0
        filters = self.first.weight.flatten(0, 1)[:, None]
        return F.conv2d(filters, self.laplacian, padding=1).square().sum() / filters.square().sum()

    def crop(self, images: Tensor, positions: Tensor) -> tuple[Tensor, Tensor] | None:
        """A crop stays inside the image, so that it is padded wherever the image would be."""
        shape = self.shape
        if shape.stride > 1 or shape.padded or shape.pooling_width:
            return None
        reach = (shape.layers - 1) * (shape.later_size // 2)  # cells of the first maps that the last see to each side
        places = []
        for axis, position in zip((3, 2), positions.clamp(-1, 1).unbind(2), strict=True):
            whole = images.shape[axis] - shape.first_size + 1  # the maps' width, and then their height
            kept, cells = min(whole, 2 * reach + 2), (position + 1) / 2 * (whole - 1)
            starts = (cells.long() - reach).clamp(0, whole - kept)
            pixels = starts + torch.arange(kept + shape.first_size - 1, device=images.device)
            images = images.take_along_dim(pixels[:, None, None] if axis == 3 else pixels[:, None, :, None], axis)
            places.append(2 * (cells - starts) / max(kept - 1, 1) - 1)
        return images, torch.stack(places, dim=2)
