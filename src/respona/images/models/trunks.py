"""The early layers of ImageNet networks, as cores. Tensors are named as in timm and torchvision."""

import math
from collections.abc import Iterator, Sequence
from typing import Literal, Self

import torch
from torch import Tensor, nn

from respona.images.fused.bridge import laid_out
from respona.images.models.core import Core, CoreShape
from respona.images.models.maps import blur, resize, with_channels

# Each layer's channels and stride.
LAYERS: dict[str, dict[str, tuple[int, int]]] = {
    "vgg16": {
        f"conv{stage}_{at}": (min(32 << stage, 512), 1 << (stage - 1))
        for stage, depth in enumerate((2, 2, 3, 3, 3), start=1)
        for at in range(1, depth + 1)
    },
    "resnet18": {f"layer{stage}.{at}": (32 << stage, 2 << stage) for stage in range(1, 5) for at in range(2)},
}
SIDES_DIVIDE_BY = {"vgg16": 8, "resnet18": 16}
CITED = {"vgg16": "VGG16 (Simonyan and Zisserman, 2015)", "resnet18": "ResNet-18 (He and others, 2016)"}
USUAL_FEATURES = 64  # the maps' summed variance is that of so many standardised ones, which the recipes expect


class TrunkShape(CoreShape):
    usual_readout = "factorized"
    usual_pixels = 160**2
    needs_few_epochs = True

    kind: Literal["vgg16", "resnet18"]
    layer: str
    size: int  # images are resized to about size x size pixels in all
    blur: float = 0.0  # of the maps, as a share of their side

    @property
    def features(self) -> int:
        return LAYERS[self.kind][self.layer][0]

    def resized(self, height: int, width: int) -> list[int]:
        step = SIDES_DIVIDE_BY[self.kind]
        return [step * max(1, round(side * self.size / (height * width) ** 0.5 / step)) for side in (height, width)]

    def grid(self, height: int, width: int) -> tuple[Tensor, Tensor]:
        cells = [math.ceil(side / LAYERS[self.kind][self.layer][1]) for side in self.resized(height, width)]
        rows, columns = (
            (torch.arange(n) + 0.5) * side / n - 0.5 for n, side in zip(cells, (height, width), strict=True)
        )
        return rows, columns

    def describe(self, members: Sequence[Self]) -> str:
        layers = ", ".join(dict.fromkeys(f"{shape.layer} ({shape.size} pixels)" for shape in members))
        return f"{CITED[self.kind]}, trained on ImageNet and read at {layers}"

    def build(self) -> "Trunk":
        return Trunk(self)


class ResidualBlock(nn.Module):
    def __init__(self, inputs: int, channels: int) -> None:
        super().__init__()
        stride = channels // inputs
        self.conv1, self.bn1 = nn.Conv2d(inputs, channels, 3, stride, 1, bias=False), nn.BatchNorm2d(channels)
        self.conv2, self.bn2 = nn.Conv2d(channels, channels, 3, 1, 1, bias=False), nn.BatchNorm2d(channels)
        shortcut = [nn.Conv2d(inputs, channels, 1, stride, bias=False), nn.BatchNorm2d(channels)]
        self.downsample = nn.Sequential(*shortcut if stride > 1 else [])

    def forward(self, maps: Tensor) -> Tensor:
        return (self.bn2(self.conv2(self.bn1(self.conv1(maps)).relu())) + self.downsample(maps)).relu()


class Trunk(Core):
    """From standardised images to one layer's maps, which are standardised in turn."""

    shape: TrunkShape
    mean: Tensor
    scale: Tensor

    def __init__(self, shape: TrunkShape) -> None:
        super().__init__()
        self.shape, self.published = shape, nn.Module()
        self.register_buffer("mean", torch.zeros(shape.features, 1, 1))
        self.register_buffer("scale", torch.ones(shape.features, 1, 1))
        self.steps: dict[str, list[nn.Module]] = {}  # what leads from the layer before to each
        inputs = 3
        for name, (channels, _) in LAYERS[shape.kind].items():
            self.steps[name] = (self._add_vgg if shape.kind == "vgg16" else self._add_resnet)(name, inputs, channels)
            if name == shape.layer:
                break
            inputs = channels

    def _add_vgg(self, name: str, inputs: int, channels: int) -> list[nn.Module]:
        step: list[nn.Module] = [nn.Conv2d(inputs, channels, 3, padding=1), nn.ReLU(inplace=True)]
        if name.endswith("_1") and self.steps:
            step.insert(0, nn.MaxPool2d(2, ceil_mode=True))
        return self._append("features", step)

    def _add_resnet(self, name: str, inputs: int, channels: int) -> list[nn.Module]:
        stem: list[nn.Module] = []
        if not self.steps:
            stem = [nn.Conv2d(inputs, channels, 7, 2, 3, bias=False), nn.BatchNorm2d(channels)]
            self.published.conv1, self.published.bn1 = stem
            stem, inputs = [*stem, nn.ReLU(), nn.MaxPool2d(3, 2, 1)], channels
        return stem + self._append(name.split(".")[0], [ResidualBlock(inputs, channels)])

    def _append(self, group: str, modules: list[nn.Module]) -> list[nn.Module]:
        setattr(self.published, group, nn.Sequential(*getattr(self.published, group, []), *modules))
        return modules

    def train(self, mode: bool = True) -> "Trunk":
        """ImageNet's batch statistics are part of the features."""
        return super().train(False)

    @property
    def first_filters(self) -> Tensor:
        return next(self.parameters())

    def layers(self, images: Tensor) -> Iterator[tuple[str, Tensor]]:
        """Each layer's own maps, up to the chosen one."""
        maps = laid_out(with_channels(resize(images, *self.shape.resized(*images.shape[2:])), 3))
        for name, step in self.steps.items():
            for module in step:
                maps = module(maps)
            yield name, maps

    def forward(self, images: Tensor, behavior: Tensor | None = None) -> Tensor:
        for _, maps in self.layers(images):  # noqa: B007 (only the last is kept)
            pass
        if self.shape.blur:
            maps = blur(maps, self.shape.blur * (maps.shape[2] * maps.shape[3]) ** 0.5)
        return (maps - self.mean) * self.scale


def standardisation(maps: Tensor) -> tuple[Tensor, Tensor]:
    """Each channel's mean, and its factor. A channel that hardly answers these images is not blown up."""
    sd, mean = torch.std_mean(maps.float(), dim=(0, 2, 3), keepdim=True)
    return mean[0], (USUAL_FEATURES / maps.shape[1]) ** 0.5 / (sd[0] + 0.1 * sd.square().mean().sqrt() + 1e-12)
