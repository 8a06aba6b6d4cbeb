"""Respona's own recipe for images: a narrow, deep core at half resolution, under a variational readout."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from respona.images.models.architecture import Architecture
from respona.images.models.core import CoreShape, ReadoutKind
from respona.images.models.maps import shrink, windows
from respona.images.models.separable import SeparableShape
from respona.images.settings import ImageSettings
from respona.images.training.data import TrainingData
from respona.images.training.feed import Feed
from respona.images.training.heads import CortexMap, Head, Places
from respona.images.training.positions import field_width, first_positions, polynomial_terms
from respona.images.training.priors import JitteredPositions, NoisyMasks
from respona.images.training.recipe import affordable
from respona.images.training.refit import refit_readouts
from respona.images.training.ridge import fit_ridge
from respona.images.training.variational import VariationalRecipe

FIRST_MASK_WIDTH = 0.04  # as a share of the maps' side
RIDGE_TRIALS = 2500  # the most that the closed form takes
MEMBERS_TIMES_TRIALS, MOST_MEMBERS = 4000, 2
NARROW_FIELDS, NARROW_POOLING, WIDE_POOLING = 0.08, (0.08, 2.0), (0.18, 3.0)  # the latter are widths and gains
EPOCHS = {"scratch": 40, "frozen": 12, "fine-tuned": 15, "trunk": 5}  # at 1,000 trials


def usual_epochs(schedule: str, trials: float) -> int:
    """More images need fewer passes, though more steps in all."""
    return round(EPOCHS[schedule] * min(2.2, max(0.27, (1000 / trials) ** (1 / 3))))


class DefaultRecipe(VariationalRecipe[ImageSettings, TrainingData]):
    feeds: Sequence[Feed]
    core_shape = SeparableShape(channels=32, layers=6, first_size=7, later_size=3, stride=2, padded=True, residual=True)

    def __init__(self, settings: ImageSettings, feeds: Sequence[Feed], readout: ReadoutKind) -> None:
        super().__init__(settings, feeds, readout)
        kind = "scratch" if settings.core is None else "fine-tuned" if settings.fine_tune else "frozen"
        self.has_small_steps = not settings.fine_tune
        self.starts_fitted = readout == "factorized" and kind != "scratch"
        schedule = "trunk" if self.core.shape.needs_few_epochs and (self.starts_fitted or settings.fine_tune) else kind
        # On a given core, each readout sees only its own scan's trials.
        self.epochs = settings.epochs or usual_epochs(schedule, self.trials / (1 if kind == "scratch" else len(feeds)))
        if self.starts_fitted:
            for head, feed in zip(self.heads, feeds, strict=True):
                _start_from_ridge(head, feed)

    @classmethod
    def shape_for(cls, scans: Sequence[TrainingData]) -> CoreShape:
        """The pooled copy of the channels gives V1 its surround, and serves the large receptive fields beyond."""
        narrow = field_width(max(scans, key=lambda data: len(data.train))) < NARROW_FIELDS
        width, gain = NARROW_POOLING if narrow else WIDE_POOLING
        return super().shape_for(scans).model_copy(update={"pooling_width": width, "pooling_gain": gain})

    @classmethod
    def members(cls, scans: Sequence[TrainingData]) -> int:
        """With few images, several short fits beat one long one."""
        return affordable(MEMBERS_TIMES_TRIALS, MOST_MEMBERS, sum(len(data.train) for data in scans))

    @property
    def has_wide_fields(self) -> bool:
        """Whether `shape_for` found them."""
        return isinstance(shape := self.core.shape, SeparableShape) and shape.pooling_width == WIDE_POOLING[0]

    def rates(self, scan: int, rows: Tensor, weights: Tensor) -> Tensor:
        """A strided core sees an image anew when it is moved by a pixel, and the positions move with it."""
        head = self.heads[scan]
        if self.settings.core is not None or head.readout.architecture.readout == "factorized":
            return super().rates(scan, rows, weights)
        maps, states, shifts = self.feeds[scan].moved(rows, self.noise.moves(len(rows)))
        return head.readout(maps, states, head.places.draw(len(rows), self.noise) + shifts, weights)

    def polish(self) -> None:
        for tuning in dict.fromkeys(head.tuning for head in self.heads):
            refit_readouts([pair for pair in zip(self.heads, self.feeds, strict=True) if pair[0].tuning is tuning])

    def make_places(self, data: TrainingData, architecture: Architecture) -> Places:
        if architecture.readout == "factorized" and self.settings.core is not None:  # `_start_from_ridge` places them
            return NoisyMasks(torch.ones(architecture.neurons, *architecture.mask_size))
        kind = self.settings.cortex_map
        cortex = None if kind == "off" else data.cortex
        terms = polynomial_terms(cortex, architecture.neurons, None if kind == "auto" else 1)
        mapped, start = map(architecture.from_image, first_positions(data, terms))
        positions = JitteredPositions(CortexMap(terms, cortex if kind == "mlp" else None), mapped, start)
        if architecture.readout == "gaussian":
            return positions
        size = architecture.mask_size
        return NoisyMasks(windows(positions.mean().detach(), max(0.5, FIRST_MASK_WIDTH * math.prod(size) ** 0.5), size))


@torch.no_grad()
def _start_from_ridge(head: Head, feed: Feed) -> None:
    """The linear fit is divided by the slope of the output at each neuron's mean rate."""
    data, readout, tuning = feed.data, head.readout, head.tuning
    rows = data.train[torch.randperm(len(data.train))[:RIDGE_TRIALS]]
    maps = torch.cat([shrink(maps.float(), readout.architecture.mask_cell) for _, maps, _ in feed.over(rows)])
    ridge = fit_ridge(maps, data.responses[rows])
    slopes = data.mean_responses.clamp(1e-3, 1) if data.rectified else torch.ones(len(head.cells))
    head.places = NoisyMasks(ridge.masks.cpu())
    weights = ridge.weights.cpu() / (slopes * tuning.recordings[head.cells])[:, None]
    tuning.start = tuning.start.expand_as(tuning.own).index_add(0, head.cells, weights)
    tuning.own.zero_()
    readout.bias.sub_(ridge.mean_drives.cpu() / slopes)
    head.gains.requires_grad_()
