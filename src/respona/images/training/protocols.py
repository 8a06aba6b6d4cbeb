"""All that recipes, members and the loop ask of their inputs. Images and movies each have their own."""

from collections.abc import Sequence
from typing import Protocol, TypeVar

import numpy as np
from torch import Tensor

from respona.images.models.architecture import Architecture
from respona.images.models.core import Core, CoreShape, ReadoutKind
from respona.images.models.readouts import Readout


class RecipeSettings(Protocol):
    @property
    def core(self) -> str | None: ...

    @property
    def feature_sharing(self) -> str: ...


class ResponseRows(Protocol):
    def __getitem__(self, rows: Tensor, /) -> Tensor: ...


class Examples(Protocol):
    """One recording's standardised responses, with a row for each trial or frame. See `TrainingData`."""

    @property
    def responses(self) -> ResponseRows: ...

    @property
    def states(self) -> Tensor: ...

    @property
    def train(self) -> Tensor: ...

    @property
    def validation(self) -> Tensor: ...

    @property
    def rectified(self) -> bool: ...

    @property
    def mean_responses(self) -> Tensor: ...

    @property
    def match_ids(self) -> np.ndarray | None: ...

    def architecture(self, core: CoreShape, readout: ReadoutKind) -> Architecture: ...


Data = TypeVar("Data", bound=Examples, covariant=True)


class RateFeed(Protocol[Data]):
    """One recording's stimuli, as one core sees them. See `Feed`."""

    @property
    def data(self) -> Data: ...

    @property
    def core(self) -> Core: ...

    @property
    def on_disk(self) -> bool:
        """Whether a step reads from the host, and so takes its rows there."""

    def rates(
        self, readout: Readout, rows: Tensor, places: Tensor | None = None, weights: Tensor | None = None
    ) -> Tensor:
        """(rows, neurons), under the readout's own places and weights unless others are given."""

    def parts(self, rows: Tensor) -> Sequence[Tensor]:
        """So few rows at a time that their maps are small."""
