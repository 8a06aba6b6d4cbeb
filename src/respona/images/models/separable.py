"""Cores: the convolutional networks that all neurons share."""

from typing import Literal

import torch
from pydantic import BaseModel, ConfigDict
from torch import Tensor, nn

from respona.images.fused.depthwise import depthwise
from respona.images.fused.norm import norm_elu


class CoreShape(BaseModel):
    """All that is needed to build a core again. It is stored in run.json."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    kind: Literal["separable"] = "separable"
    image_channels: int = 1
    behavior_channels: int = 0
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
    def reach(self) -> int | None:
        """How many cells of the first maps the last ones see to each side, if a crop to those gives the same."""
        plain = self.stride == 1 and not self.padded and not self.pooling_width
        return (self.layers - 1) * (self.later_size // 2) if plain else None

    def grid(self, height: int, width: int) -> tuple[Tensor, Tensor]:
        """The pixel at the centre of each row of the maps, and of each column."""
        margin = 0 if self.padded else self.first_size // 2
        rows, columns = (torch.arange(size)[margin : size - margin : self.stride].float() for size in (height, width))
        return rows, columns

    def build(self) -> "Core":
        return Core(self)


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


class Core(nn.Module):
    """From (batch, channels, height, width) standardised images to feature maps, channels-last."""

    def __init__(self, shape: CoreShape) -> None:
        super().__init__()
        self.shape = shape
        inputs, padding = shape.image_channels + shape.behavior_channels, shape.first_size // 2 if shape.padded else 0
        self.first = nn.Conv2d(inputs, shape.channels, shape.first_size, shape.stride, padding, bias=False)
        self.first_norm = nn.BatchNorm2d(shape.channels)
        self.layers = nn.ModuleList(SeparableLayer(shape.channels, shape.later_size) for _ in range(shape.layers - 1))

    def forward(self, images: Tensor, behavior: Tensor | None = None) -> Tensor:
        """`behavior` is (batch, behavior_channels) and standardised. Any other counts as the mean."""
        images = with_channels(images, self.shape.image_channels)
        if count := self.shape.behavior_channels:
            if behavior is None or behavior.shape[1] != count:
                behavior = images.new_zeros(len(images), count)
            images = torch.cat([images, behavior[..., None, None].expand(-1, -1, *images.shape[2:])], dim=1)
        # `contiguous` would do nothing to grey images, and the first maps would not come out channels-last.
        maps = self._activate(self.first(images.clone(memory_format=torch.channels_last)), self.first_norm)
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


def with_channels(images: Tensor, channels: int) -> Tensor:
    """A core that was trained on other colours sees grey."""
    return images if images.shape[1] == channels else images.mean(1, keepdim=True).expand(-1, channels, -1, -1)


def blur(maps: Tensor, width: float, gain: float = 1.0) -> Tensor:
    """A Gaussian average of `width` pixels over what lies inside the maps. Two matrix products do it at any width."""

    def averaging(size: int) -> Tensor:
        places = torch.arange(size, device=maps.device)
        return (-(((places[:, None] - places) / width) ** 2) / 2).softmax(dim=1).to(maps.dtype)

    batch, channels, height, columns = maps.shape
    down = (gain * averaging(height)).expand(batch, -1, -1).bmm(maps.permute(0, 2, 3, 1).reshape(batch, height, -1))
    across = averaging(columns).expand(batch * height, -1, -1).bmm(down.view(-1, columns, channels))
    return across.view(batch, height, columns, channels).permute(0, 3, 1, 2)
