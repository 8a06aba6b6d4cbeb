"""Newton steps on the fields and on the time courses, each under the prior of the highest evidence."""

import math
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from respona.movies.linear.bases import hermite_functions, warped_cosines
from respona.movies.linear.evidence import Posterior, geometric_shapes, regress
from respona.movies.linear.spectrum import cosines, to_pixels

ORDERS, ORDERS_ALONG_BARS = 10, 24  # Hermite functions for each axis of space
NARROWEST = 0.8  # pixels
MOST_COSINES, SHORTEST_COURSE, LENGTH_RATIO = 20, 4, 1.3
NEURONS_AT_ONCE = 32


@dataclass(frozen=True)
class Window:
    """Of each neuron's Hermite functions. Both are (neurons, 2), down and across, in pixels."""

    centres: Tensor
    widths: Tensor

    def around(self, fields: Tensor) -> "Window":
        """The window in which these (neurons, components, height, width) fields need the fewest functions.

        Its width is the root of their spread in space over their spread in frequency.
        """
        centres, widths = [], []
        energy, total = fields.square().sum(1), fields.square().sum((1, 2, 3)) + 1e-30
        for axis in (0, 1):
            profile, pixels = energy.sum(2 - axis) / total[:, None], torch.arange(float(fields.shape[2 + axis]))
            centres.append(profile @ pixels)
            spread = (profile * (pixels - centres[-1][:, None]).square()).sum(1)
            roughness = fields.diff(dim=2 + axis).square().sum((1, 2, 3)) / total
            widths.append(((spread + 1e-6) / (roughness + 1e-6)).pow(0.25).clamp(NARROWEST, max(len(pixels) / 2, 1)))
        found = (total > 1e-20)[:, None]
        return Window(
            torch.stack(centres, 1).where(found, self.centres), torch.stack(widths, 1).where(found, self.widths)
        )


def solve_fields(targets: Tensor, information: Tensor, window: Window) -> tuple[Tensor, Tensor]:
    """The fields in pixels, and their (neurons, components) degrees of freedom.

    Both inputs are (neurons, components, rows, columns) by frequency, where the log likelihood of a field f is
    `targets * f - information * f**2 / 2`.
    """
    sides = targets.shape[2:]
    counts = [1 if side == 1 else min(ORDERS if min(sides) > 1 else ORDERS_ALONG_BARS, 2 * side) for side in sides]
    shapes = geometric_shapes((torch.arange(counts[0])[:, None] + torch.arange(counts[1])).flatten())
    fields, freedom = [], []
    for some in torch.arange(len(targets)).split(NEURONS_AT_ONCE):
        down, across = (
            (cosines(side) @ hermite_functions(side, window.centres[some, axis], window.widths[some, axis], count))[
                :, None
            ]
            for axis, (side, count) in enumerate(zip(sides, counts, strict=True))
        )
        down_pairs, across_pairs = ((basis[..., None] * basis[..., None, :]).flatten(3) for basis in (down, across))
        curvature = (down_pairs.mT @ information[some] @ across_pairs).view(
            -1, counts[0], counts[0], counts[1], counts[1]
        )
        linear = (down.mT @ targets[some] @ across).view(len(curvature), 1, -1)
        posterior = regress(linear, curvature.transpose(2, 3).reshape(len(linear), *[math.prod(counts)] * 2), shapes)
        fields.append(to_pixels(down @ posterior.means.view(len(some), -1, *counts) @ across.mT))
        freedom.append(posterior.freedom.view(len(some), -1))
    return torch.cat(fields), torch.cat(freedom)


def solve_courses(targets: Tensor, information: Tensor, lengths: list[int]) -> tuple[Tensor, Tensor]:
    """The (neurons, groups, lags) courses, and their (neurons, groups) degrees of freedom.

    `information` is (neurons, groups, groups, lags, lags). Each neuron takes the one of `lengths` with most evidence.
    """
    neurons, groups, lags = targets.shape
    tried: list[tuple[Tensor, Posterior]] = []
    for length in lengths:
        count = min(length + 1, MOST_COSINES)
        basis = F.pad(warped_cosines(length, count, 2 + length / 8), (0, 0, 0, lags - length))
        curvature = (basis.T @ information @ basis).transpose(2, 3).reshape(neurons, *[groups * count] * 2)
        posterior = regress(targets @ basis, curvature, _course_shapes(count))
        tried.append((posterior.means @ basis.T, posterior))
    best = torch.stack([posterior.log_evidence for _, posterior in tried]).argmax(0), torch.arange(neurons)
    return torch.stack([courses for courses, _ in tried])[best], torch.stack([attempt.freedom for _, attempt in tried])[
        best
    ]


def course_lengths(lags: int) -> list[int]:
    steps = range(max(1, math.ceil(math.log(lags / SHORTEST_COURSE, LENGTH_RATIO))))
    return sorted({round(lags / LENGTH_RATIO**step) for step in steps})


def _course_shapes(count: int) -> Tensor:
    """A smooth bump has a flat spectrum that then falls off fast, and a sharp onset one that falls steadily."""
    orders = torch.arange(count).double()
    bumps = (-((orders / torch.logspace(0.2, 1.5, 14).double()[:, None]) ** 4)).exp() + 1e-5
    return torch.cat([bumps[:7], geometric_shapes(orders), bumps[7:]])
