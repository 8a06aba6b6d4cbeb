"""The core that all neurons share: rectified subunits in space and time, and a network on their pooled signals."""

from collections.abc import Iterable, Sequence
from typing import ClassVar, Literal, Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from respona.images.models.core import Core, CoreShape, ReadoutKind
from respona.images.models.maps import with_channels

MOMENTUM = 0.05  # of the subunits' running means
FIRST_WEIGHTS, FIRST_DECAY = 0.6, 8  # of the integrator's filters: their size, and how often they fall by e


class SubunitShape(CoreShape):
    usual_readout: ClassVar[ReadoutKind] = "factorized"

    kind: Literal["subunit"] = "subunit"
    frame_rate: float
    image_channels: int
    subunits: int
    size: tuple[int, int]  # of a subunit's spatial filter
    stride: int
    lags: int  # of its temporal filter
    pooled_lags: int  # of the filters on the pooled subunits
    hidden: int = 16

    @property
    def features(self) -> int:
        return self.subunits + 2 * self.hidden

    @property
    def memory(self) -> int:
        """The frames on which a response depends."""
        return self.lags + self.pooled_lags - 1

    def grid(self, height: int, width: int) -> tuple[Tensor, Tensor]:
        return torch.arange(0.0, height, self.stride), torch.arange(0.0, width, self.stride)

    def describe(self, members: Sequence[Self]) -> str:
        return (
            f"{self.subunits} kinds of rectified subunit, each a filter of {self.size[0]} x {self.size[1]} pixels and "
            f"{self.lags} lags, and two layers of {self.hidden} units on {self.pooled_lags} lags of their pooled sums"
        )

    def build(self) -> "SubunitCore":
        return SubunitCore(self)


class SubunitCore(Core):
    """Its batch is time: a sequence of frames, each after its own past."""

    shape: SubunitShape
    gains: Tensor  # (subunits,) fixed, so that the first filters' outputs have unit variance on any movie
    means: Tensor  # (subunits,) after rectification

    def __init__(self, shape: SubunitShape) -> None:
        super().__init__()
        self.shape, subunits = shape, shape.subunits
        self.spatial = nn.Parameter(torch.zeros(subunits, shape.image_channels, *shape.size))
        self.temporal = nn.Parameter(torch.zeros(subunits, shape.lags))  # the present frame is lag 0
        self.thresholds = nn.Parameter(torch.zeros(subunits))
        self.register_buffer("gains", torch.ones(subunits))
        self.register_buffer("means", torch.zeros(subunits))
        self.first = nn.Conv1d(subunits, shape.hidden, shape.pooled_lags)
        self.second = nn.Conv1d(shape.hidden, shape.hidden, 1)
        recency = (-FIRST_DECAY * torch.arange(shape.pooled_lags).flip(0) / max(shape.pooled_lags, FIRST_DECAY)).exp()
        self.first.weight.data.normal_().mul_(FIRST_WEIGHTS * recency / (recency.norm() * subunits**0.5))
        nn.init.zeros_(self.first.get_parameter("bias"))

    def forward(self, images: Tensor, behavior: Tensor | None = None) -> Tensor:
        """From (frames, channels, height, width) to (frames - lags + 1, subunits, rows, columns)."""
        return self.filtered(images).relu_().transpose(0, 1)

    def filtered(self, images: Tensor) -> Tensor:
        """(subunits, frames - lags + 1, rows, columns), before rectification.

        Space comes first, since its stride leaves less to filter in time, and the frames need no gradient.
        """
        shape, frames = self.shape, len(images)
        padding = shape.size[0] // 2, shape.size[1] // 2
        maps = F.conv2d(with_channels(images, shape.image_channels), self.spatial, None, shape.stride, padding)
        # A banded matrix does the convolution in time, far faster than a CPU's depthwise routine.
        weights = F.pad(self.temporal.flip(1) * self.gains[:, None], (frames - shape.lags,) * 2)
        bands = weights.unfold(1, frames, 1).flip(1)
        outputs = torch.baddbmm(-self.thresholds[:, None, None], bands, maps.flatten(2).transpose(0, 1))
        return outputs.view(shape.subunits, -1, *maps.shape[2:])

    def integrate(self, pooled: Tensor, totals: Tensor, means: Tensor | None = None) -> Tensor:
        """From (neurons, subunits, frames) sums under masks, whose `totals` are (neurons,), to their features.

        Those are (neurons, features, frames), and are whole from frame `pooled_lags - 1` on. In training, `means` are
        the subunits' over the batch.
        """
        usual = self.means
        if self.training and means is not None:
            # Neighbouring frames are too alike to be centred on their own mean, so only its gradient is taken.
            usual = self.means.lerp_(means.detach(), MOMENTUM) + (means - means.detach())
        centred = pooled - (totals[:, None] * usual)[..., None]
        first = self.first(F.pad(centred, (self.shape.pooled_lags - 1, 0))).relu_()
        return torch.cat([centred, first, self.second(first).relu_()], dim=1)

    @property
    def first_filters(self) -> Tensor:
        return self.spatial

    @torch.no_grad()
    def prepare(self, samples: Iterable[tuple[Tensor, Tensor]]) -> None:
        self.means.copy_(torch.stack([self(images).mean((0, 2, 3)) for images, _ in samples]).mean(0))
