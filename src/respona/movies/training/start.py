"""The shape and first weights of a new core, and each neuron's first mask and weights, from the neurons' fields."""

import math
from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from respona.movies.models.core import SubunitCore, SubunitShape
from respona.movies.settings import MovieSettings
from respona.movies.training.data import MovieFeed, Recording
from respona.movies.training.fields import Fields

KEPT_ENERGY, SLOW_NEURONS = 0.97, 0.8  # the lags hold so much of the time course, for this share of the neurons
POOLED_SHARE = 0.6  # of the lags, for the filters on the pooled subunits
SIZE, STRIDE_FROM = 5, 200  # pixels: a subunit's side, and the area from which subunits lie two apart
WIDTHS = (1.0, 1.5)  # pixels: standard deviations of the first subunits
ROUND_SUBUNITS, WAVELENGTH = 4, 5.0  # further ones start as stripes of so many pixels
FIRST_WEIGHT, FIRST_NOISE = 0.3, 0.1
SAMPLED_STEPS = 6


def shape_for(recordings: Sequence[Recording], fields: Sequence[Fields], settings: MovieSettings) -> SubunitShape:
    energy = _found_courses(fields).square().sum(1).cumsum(1)
    lags = settings.lags or int(((energy < KEPT_ENERGY * energy[:, -1:]).sum(1) + 1.0).quantile(SLOW_NEURONS)) + 2
    height, width = (max(data.box[2 * axis + 1] - data.box[2 * axis] for data in recordings) for axis in (0, 1))
    return SubunitShape(
        frame_rate=recordings[0].movie.timeline.rate,
        image_channels=max(data.screen.shape[0] for data in recordings),
        subunits=settings.subunits,
        size=(min(SIZE, 2 * height - 1), min(SIZE, 2 * width - 1)),
        stride=settings.stride or (2 if height * width >= STRIDE_FROM else 1),
        lags=lags,
        pooled_lags=max(1, round(POOLED_SHARE * lags)),
    )


@torch.no_grad()
def new_core(shape: SubunitShape, recordings: Sequence[Recording], fields: Sequence[Fields]) -> SubunitCore:
    """Subunits come in pairs, ON and OFF, and each pair starts with one of the neurons' typical time courses."""
    core = shape.build()
    courses = _found_courses(fields)
    typical = _typical_courses(F.pad(courses, (0, shape.lags - courses.shape[2])), ROUND_SUBUNITS // 2)
    down, across = torch.meshgrid(*(torch.arange(side) - side // 2 for side in shape.size), indexing="ij")
    for subunit in range(shape.subunits):
        pair, striped = subunit // 2, subunit >= ROUND_SUBUNITS
        colours, _, lags = torch.linalg.svd(typical[pair % len(typical)], full_matrices=False)
        profile = (-(down**2 + across**2) / (2 * WIDTHS[striped or pair % 2] ** 2)).exp()
        if striped:
            angle = torch.tensor(math.pi * (subunit - ROUND_SUBUNITS) / (shape.subunits - ROUND_SUBUNITS))
            profile *= (2 * math.pi * (across * angle.cos() + down * angle.sin()) / WAVELENGTH + math.pi / 4).cos()
        core.spatial[subunit] = colours[:, 0, None, None] * profile / profile.norm()
        core.temporal[subunit] = (-1) ** subunit * lags[0] + FIRST_NOISE * torch.randn(shape.lags) / shape.lags**0.5
    feeds = [MovieFeed(data, core) for data in recordings]
    outputs = [core.filtered(pixels.cpu()).flatten(1).square().mean(1) for feed in feeds for pixels in samples(feed)]
    core.gains.copy_((torch.stack(outputs).mean(0) + 1e-12).rsqrt())
    return core


def samples(feed: MovieFeed) -> list[Tensor]:
    """The pixels of a few training steps."""
    parts = feed.parts(feed.data.train)
    return [feed.sequence(parts[at])[0] for at in np.unique(np.linspace(0, len(parts) - 1, SAMPLED_STEPS).astype(int))]


@torch.no_grad()
def first_masks(feed: MovieFeed, fields: Fields) -> Tensor:
    """(neurons, rows, columns): the fields on the maps, so scaled that the pooled subunits have unit variance."""
    (top, bottom, left, right), stride = feed.data.box, feed.core.shape.stride
    maps = fields.maps[:, None, top:bottom, left:right]
    masks = F.avg_pool2d(maps, 2 * stride - 1, stride, stride - 1, count_include_pad=False)[:, 0]
    masks = masks / masks.abs().amax((1, 2), keepdim=True).clamp(min=1e-6)
    masks[masks.abs().amax((1, 2)) < 1] = 1  # a neuron without a field in the box looks everywhere
    pooled = torch.cat([feed.core(pixels).flatten(2).cpu() @ masks.flatten(1).T for pixels in samples(feed)])
    return masks / (pooled.var(0).mean(0).sqrt()[:, None, None] + 1e-6)


@torch.no_grad()
def first_weights(core: SubunitCore, fields: Fields) -> Tensor:
    """(neurons, features): a little of the subunits whose time course is most like the neuron's own."""
    shape = core.shape
    courses = F.pad(fields.courses, (0, shape.lags - fields.courses.shape[2]))
    colours = core.spatial.sum((2, 3)).cpu() / core.spatial.abs().sum((1, 2, 3)).cpu()[:, None]
    colours = colours if courses.shape[1] == shape.image_channels else colours.sum(1, keepdim=True)
    likeness = torch.einsum("ncl,kc,kl->nk", courses, colours, F.normalize(core.temporal.cpu()))
    chosen = (10 * likeness).softmax(1).where(fields.is_linear[:, None], 1 / shape.subunits)
    return F.pad(FIRST_WEIGHT * chosen * fields.found[:, None], (0, shape.features - shape.subunits))


def _found_courses(fields: Sequence[Fields]) -> Tensor:
    """(neurons, channels, lags) of all recordings. The LN models' are the surest, where there are any."""
    channels, lags = (max(located.courses.shape[axis] for located in fields) for axis in (1, 2))
    courses = torch.cat(
        [F.pad(located.courses, (0, lags - located.courses.shape[2])).expand(-1, channels, -1) for located in fields]
    )
    found, is_linear = (
        torch.cat([located.found for located in fields]),
        torch.cat([located.is_linear for located in fields]),
    )
    return courses[next(chosen for chosen in (found & is_linear, found, ~found) if chosen.any())]


def _typical_courses(courses: Tensor, count: int) -> Tensor:
    """k-means that takes a course and its negative as one. It starts on either side of their first component."""
    flat = courses.flatten(1)
    axes = F.pad(torch.linalg.svd(flat, full_matrices=False)[2], (0, 0, 0, 1))
    centres = F.normalize(axes[0] + torch.linspace(-0.3, 0.3, count)[:, None] * axes[1])
    for _ in range(10):
        cosines = flat @ centres.T
        members = F.one_hot(cosines.abs().argmax(1), count) * cosines.sign()
        centres = F.normalize(members.T @ flat + 0.1 * F.normalize(axes[:1] + centres))
    return centres.view(count, *courses.shape[1:])
