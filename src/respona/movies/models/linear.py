"""The linear-nonlinear (LN) model of each neuron."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

COMPONENTS, KNOTS = 2, 49


class LinearNonlinear(nn.Module):
    """A filter is the sum of its components, each a spatial field times a time course for each channel."""

    fields: Tensor  # (neurons, components, height, width)
    courses: Tensor  # (neurons, components, channels, lags); the present frame is lag 0
    bounds: Tensor  # (neurons, 2) the filter's output at the first knot and at the last
    table: Tensor  # (neurons, knots) the standardised response at evenly spaced outputs

    def __init__(self, neurons: int, frame_shape: tuple[int, int, int], lags: int, rectified: bool) -> None:
        super().__init__()
        self.lags, self.rectified = lags, rectified
        self.register_buffer("fields", torch.zeros(neurons, COMPONENTS, *frame_shape[1:]))
        self.register_buffer("courses", torch.zeros(neurons, COMPONENTS, frame_shape[0], lags))
        self.register_buffer("bounds", torch.tensor([-1.0, 1.0]).repeat(neurons, 1))
        self.register_buffer("table", torch.zeros(neurons, KNOTS))

    def forward(self, pixels: Tensor) -> Tensor:
        """From standardised (frames, channels, height, width) to (frames - lags + 1, neurons)."""
        projections = project(pixels, self.fields).flatten(1, 2)
        drives = F.conv1d(projections.flatten(0, 1), self.courses.flatten(1, 2).flip(2), groups=len(self.fields))
        return self.output(drives).T

    def output(self, drives: Tensor, neurons: slice | Tensor = slice(None)) -> Tensor:
        """Of (neurons, frames). Beyond the knots it goes on straight, but a rate stays above zero."""
        rates = interpolate(self.table[neurons], knot_positions(drives, self.bounds[neurons]))
        return rates.clamp(min=0) if self.rectified else rates

    def filters(self, neurons: slice | Tensor = slice(None)) -> Tensor:
        """(neurons, lags, channels, height, width)."""
        return torch.einsum("nrcl,nryx->nlcyx", self.courses[neurons], self.fields[neurons])

    def main_components(self) -> tuple[Tensor, Tensor]:
        """The field and time course whose product is closest to each filter.

        The (neurons, height, width) fields are positive at their peak, and the (neurons, channels, lags) courses have
        unit norm.
        """
        fields, courses = self.fields.flatten(2), self.courses.flatten(2)
        basis, triangle = torch.linalg.qr(courses.mT)
        weighted = triangle @ fields
        mixture = torch.linalg.eigh(weighted @ weighted.mT)[1][..., -1:]
        field, course = (mixture.mT @ weighted)[:, 0], (basis @ mixture)[..., 0]
        signs = field.gather(1, field.abs().argmax(1, keepdim=True)).sign()
        return (signs * field).view_as(self.fields[:, 0]), (signs * course).view_as(self.courses[:, 0])


def project(pixels: Tensor, fields: Tensor) -> Tensor:
    """(neurons, components, channels, frames): each channel of each frame under each field."""
    flat = fields.flatten(2).flatten(0, 1) @ pixels.flatten(2).flatten(0, 1).T
    return flat.view(*fields.shape[:2], *pixels.shape[:2]).mT


def knot_positions(drives: Tensor, bounds: Tensor) -> Tensor:
    """Counted from the first knot."""
    low, high = bounds[:, :1], bounds[:, 1:]
    return (drives - low) * ((KNOTS - 1) / (high - low))


def interpolate(table: Tensor, positions: Tensor) -> Tensor:
    left = positions.detach().clamp(0, KNOTS - 2).long()
    return torch.addcmul(table.gather(1, left), positions - left, table.diff().gather(1, left))
