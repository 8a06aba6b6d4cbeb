"""The whole network: pixels in, responses out."""

import torch
import torch.nn.functional as F
from pydantic import BaseModel, ConfigDict
from torch import Tensor, nn

from respona.images.cores import Core, CoreShape
from respona.images.fused.sampling import weighted_sample


class Architecture(BaseModel):
    """All that is needed to build a network again. It is stored in run.json."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    image_shape: tuple[int, int, int]  # channels, height, width, as the user gives them
    shrink: int
    core: CoreShape
    neurons: int
    cortex_terms: int


def rectify(drive: Tensor) -> Tensor:
    return F.elu(drive) + 1


class GaussianReadout(nn.Module):
    """Each neuron weighs the channels at one position: its place on the cortex map, plus its own offset.

    Training draws positions from a Gaussian about these, which is how they are learned.
    """

    cortex_terms: Tensor

    def __init__(self, neurons: int, features: int, cortex_terms: int) -> None:
        super().__init__()
        self.register_buffer("cortex_terms", torch.zeros(neurons, cortex_terms))
        self.cortex_map = nn.Parameter(torch.zeros(cortex_terms, 2))
        self.offsets = nn.Parameter(torch.zeros(neurons, 2))
        self.shared_weights = nn.Parameter(torch.zeros(features))
        self.own_weights = nn.Parameter(torch.zeros(neurons, features))
        self.bias = nn.Parameter(torch.zeros(neurons))

    @property
    def positions(self) -> Tensor:
        """(neurons, 2) x and y, from -1 to 1 across the feature maps."""
        return self.cortex_terms @ self.cortex_map + self.offsets

    @property
    def weights(self) -> Tensor:
        return self.shared_weights + self.own_weights

    def forward(self, maps: Tensor, jitter: Tensor | float = 0.0, weight_noise: Tensor | float = 0.0) -> Tensor:
        positions = (self.positions + jitter).expand(len(maps), -1, -1)
        return rectify(weighted_sample(maps, positions, self.weights + weight_noise) + self.bias)


class Network(nn.Module):
    """From (batch, channels, height, width) images on the user's scale to responses in the user's units."""

    pixel_mean: Tensor
    pixel_sd: Tensor
    response_scale: Tensor
    response_offset: Tensor

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.architecture = architecture
        channels, neurons = architecture.image_shape[0], architecture.neurons
        self.register_buffer("pixel_mean", torch.zeros(channels, 1, 1))
        self.register_buffer("pixel_sd", torch.ones(channels, 1, 1))
        self.register_buffer("response_scale", torch.ones(neurons))
        self.register_buffer("response_offset", torch.zeros(neurons))  # all there is of a neuron that was not fitted
        self.core = Core(channels, architecture.core)
        self.readout = GaussianReadout(neurons, architecture.core.features, architecture.cortex_terms)

    def prepare(self, images: Tensor) -> Tensor:
        """What the core takes."""
        return (shrink(images, self.architecture.shrink) - self.pixel_mean) / self.pixel_sd

    def forward(self, images: Tensor) -> Tensor:
        return self.readout(self.core(self.prepare(images))) * self.response_scale + self.response_offset

    def image_positions(self) -> Tensor:
        """(neurons, 2) x and y of each readout, from -1 at the first pixel of the image to 1 at the last."""
        architecture, core = self.architecture, self.architecture.core
        size = self.readout.bias.new_tensor(architecture.image_shape[:0:-1])
        margin = 0 if core.padded else core.first_size // 2
        last = ((size / architecture.shrink).ceil() - 1 - 2 * margin) // core.stride
        shrunk = margin + core.stride * last * (self.readout.positions.clamp(-1, 1) + 1) / 2
        pixel = (shrunk + 0.5) * architecture.shrink - 0.5
        return (2 * pixel / (size - 1).clamp(min=1) - 1).clamp(-1, 1)


def shrink(images: Tensor, factor: int) -> Tensor:
    return images if factor == 1 else F.avg_pool2d(images, factor, ceil_mode=True)
