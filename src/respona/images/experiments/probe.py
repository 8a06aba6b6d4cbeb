"""Networks as an optimiser needs them: each image of a batch is shown to one neuron alone."""

from collections.abc import Sequence

import torch
from torch import Tensor

from respona.images.models.network import Network
from respona.images.models.scales import Scales


class Probe:
    """The mean of several networks of the same neurons, with behaviour and pupil at their medians.

    It takes *contrasts*: images less the training mean, over the standard deviation, by default the first network's.
    """

    def __init__(self, networks: Sequence[Network], scales: Scales | None = None) -> None:
        self.networks, self.scales = networks, scales or networks[0].scales
        self.shape, self.device = networks[0].architecture.image_shape, self.scales.pixel_mean.device
        self.members = [(network, *member) for network in networks for member in network.members]

    def each_member(self) -> list["Probe"]:
        alone = [Network(network.scales, [core], [readout]) for network, core, readout in self.members]
        return [Probe([network], self.scales) for network in alone]

    def images(self, contrasts: Tensor) -> Tensor:
        return contrasts * self.scales.contrast + self.scales.pixel_mean

    def contrasts(self, images: Tensor) -> Tensor:
        contrast = self.scales.contrast
        return (images.to(self.device) - self.scales.pixel_mean) / contrast.where(contrast > 0, torch.inf)

    def __call__(self, contrasts: Tensor, neurons: Tensor) -> Tensor:
        """From (batch, channels, height, width) contrasts and (batch,) neurons to (batch,) responses."""
        images = self.images(contrasts)
        return torch.stack([network(images, neurons=neurons)[:, 0] for network in self.networks]).mean(0)
