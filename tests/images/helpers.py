import torch
from torch import nn

from respona.images import ImageModel


def quick_fit(arrays, **settings):
    return ImageModel(**{"epochs": 1, "ensemble": 1, "device": "cpu"} | settings).fit(**arrays)


def vgg16():
    """The published layout, with random weights."""
    layers, inputs = [], 3
    for channels, depth in ((64, 2), (128, 2), (256, 3), (512, 3), (512, 3)):
        for _ in range(depth):
            layers += [nn.Conv2d(inputs, channels, 3, padding=1), nn.ReLU()]
            nn.init.kaiming_normal_(layers[-2].weight)
            inputs = channels
        layers.append(nn.MaxPool2d(2))
    return nn.ModuleDict({"features": nn.Sequential(*layers)})


class PublishedModel(nn.Module):
    """A small model with the tensors' names, and the arithmetic, of the Lurz and Sensorium checkpoints."""

    def __init__(self, linear=False, neurons=7):
        super().__init__()
        self.activation = nn.Identity() if linear else nn.ELU()
        separable = nn.Sequential()
        separable.in_depth_conv = nn.Conv2d(16, 16, 1, bias=False)
        separable.spatial_conv = nn.Conv2d(16, 16, 3, padding=1, groups=16, bias=False)
        separable.out_depth_conv = nn.Conv2d(16, 16, 1, bias=False)
        first = nn.ModuleDict({"conv": nn.Conv2d(1, 16, 5, bias=False), "norm": nn.BatchNorm2d(16, momentum=1)})
        second = nn.ModuleDict({"ds_conv": separable, "norm": nn.BatchNorm2d(16, momentum=1)})
        self.core = nn.ModuleDict({"features": nn.ModuleDict({"layer0": first, "layer1": second})})
        tensors = {
            "_mu": torch.rand(1, neurons, 1, 2) * 2 - 1,
            "_features": torch.randn(1, 16, 1, neurons) / 4,
            "bias": torch.randn(neurons),
        }
        self.readout = nn.ModuleDict({"mouse-1": nn.ParameterDict(tensors)})

    def forward(self, maps):
        for layer in self.core.features.values():
            maps = self.activation(nn.Sequential(*layer.values())(maps))
        own = self.readout["mouse-1"]
        sampled = nn.functional.grid_sample(maps, own["_mu"].expand(len(maps), -1, -1, -1), align_corners=True)
        return nn.functional.elu((sampled[..., 0] * own["_features"][:, :, 0]).sum(1) + own["bias"]) + 1
