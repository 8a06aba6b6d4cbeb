"""What the rest of Respona asks of a core, the network that all neurons share."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import ClassVar, Literal, Self

from pydantic import BaseModel, ConfigDict
from torch import Tensor, nn

ReadoutKind = Literal["gaussian", "factorized"]


class CoreShape(BaseModel, ABC):
    """All that is needed to build a core again, and all that is known of it without its weights."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    usual_readout: ClassVar[ReadoutKind] = "gaussian"
    usual_pixels: ClassVar[int] = 2600  # larger images are shrunk to about so many
    needs_few_epochs: ClassVar[bool] = False

    kind: str
    behavior_channels: int = 0  # how many variables of behaviour it takes

    @property
    @abstractmethod
    def features(self) -> int:
        """The channels of its maps."""

    @property
    def smallest_side(self) -> int:
        """Of the images that it takes, in pixels."""
        return 1

    @property
    def as_published(self) -> bool:
        """Whether it is laid out as in Lurz and others (2021), whose most exciting inputs need no help to be smooth."""
        return False

    @abstractmethod
    def grid(self, height: int, width: int) -> tuple[Tensor, Tensor]:
        """For images of this size, the pixel at the centre of each row of the maps, and of each column."""

    @abstractmethod
    def describe(self, members: Sequence[Self]) -> str:
        """A phrase for the methods paragraph. `members` are the shapes of an ensemble's cores, with this one."""

    @abstractmethod
    def build(self) -> "Core":
        """With random weights."""


class Core(nn.Module, ABC):
    shape: CoreShape

    @abstractmethod
    def forward(self, images: Tensor, behavior: Tensor | None = None) -> Tensor:
        """From standardised images and (batch, variables) behaviour to (batch, features, rows, columns) maps."""

    @property
    @abstractmethod
    def first_filters(self) -> Tensor:
        """(filters, image channels, height, width), to be drawn."""

    def prepare(self, samples: Iterable[tuple[Tensor, Tensor]]) -> None:
        """Adapt a trained core to new scans, given some images and behaviour of each."""

    def penalty(self) -> Tensor | float:
        """The roughness that the published recipes add to their objective."""
        return 0.0

    def crop(self, images: Tensor, positions: Tensor) -> tuple[Tensor, Tensor] | None:
        """The part of each image that its (batch, 1, 2) position can see, and the position in that part's maps.

        None if the maps of a part would differ from those of the whole.
        """
        return None
