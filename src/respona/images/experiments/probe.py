"""Networks as an experiment needs them: they take contrasts, and each image of a batch may have its own neuron."""

import math
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

from respona.compute.devices import choose_precision
from respona.images.experiments.canvas import Canvas
from respona.images.models.network import Network

BATCH_PIXELS, MOST_IN_BATCH = 2**19, 32


@dataclass(frozen=True)
class Probe:
    """The mean of several networks of the same neurons, with behaviour and pupil at their medians."""

    networks: Sequence[Network]
    canvas: Canvas
    bfloat16: bool = False

    @classmethod
    def joined(cls, probes: Sequence["Probe"]) -> "Probe":
        return cls([network for probe in probes for network in probe.networks], probes[0].canvas)

    @cached_property
    def members(self) -> list["Probe"]:
        """Each of the networks' members alone."""
        pairs = [(network.scales, *member) for network in self.networks for member in network.members]
        return [Probe([Network(scales, [core], [readout])], self.canvas) for scales, core, readout in pairs]

    def groups(self, most: int) -> list["Probe"]:
        return [Probe.joined(self.members[first::most]) for first in range(min(most, len(self.members)))]

    @cached_property
    def roughly(self) -> "Probe":
        """In bfloat16, where the hardware has it."""
        return replace(self, bfloat16=choose_precision("auto", self.canvas.device) == "bfloat16")

    def has_core_of(self, other: "Probe") -> bool:
        """For single members: whether both read the same features, as on one frozen core."""
        ours, theirs = (probe.networks[0].members[0][0] for probe in (self, other))
        return ours.shape == theirs.shape and torch.equal(ours.first_filters, theirs.first_filters)

    @property
    def has_several_cores(self) -> bool:
        return not all(member.has_core_of(self.members[0]) for member in self.members)

    @property
    def rectified(self) -> bool:
        return all(network.architecture.rectified for network in self.networks)

    @property
    def batch_size(self) -> int:
        return max(1, min(MOST_IN_BATCH, BATCH_PIXELS // math.prod(self.canvas.shape)))

    def __call__(self, contrasts: Tensor, neurons: Tensor) -> Tensor:
        """From (batch, channels, height, width) contrasts and (batch,) neurons to (batch,) responses."""
        images = self.canvas.images(contrasts)
        with torch.autocast(images.device.type, torch.bfloat16) if self.bfloat16 else nullcontext():
            return torch.stack([network(images, neurons=neurons)[:, 0] for network in self.networks]).mean(0)

    def population(self, contrasts: Tensor) -> Tensor:
        """The (images, neurons) responses of all neurons to any number of images."""
        parts = (self.canvas.images(some) for some in contrasts.split(self.batch_size))
        return torch.cat([torch.stack([network(some) for network in self.networks]).mean(0) for some in parts])
