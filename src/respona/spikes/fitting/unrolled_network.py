"""The published unrolled network (Tolooshams and others), for many units at once.

The encoder is FISTA on -log likelihood + penalty * |code|, with the code non-negative unless signed. The decoder turns
the code into a rate. They share the kernels, of unit norm, which backpropagation learns. Units are the last axis.

A code always helps the spikes that it was inferred from, and a kernel that is trained on those bends to their noise.
So each step infers the code from a random part of the spikes, and scores it on the rest.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from respona.spikes.design.timeline import Timeline

TRAINED_LAYERS = 8  # gradients pass through only the last ones
HIGHEST_LOG_RATE = 10.0
SEEN = 0.8  # the share of the data from which a code that is scored is inferred


class _Sums(torch.autograd.Function):
    """A sparse sum of rows, whose gradient is the sum the other way."""

    @staticmethod
    def forward(context: Any, rows: Tensor, there: tuple[Tensor, Tensor], back: tuple[Tensor, Tensor]) -> Tensor:
        context.back = back
        return F.embedding_bag(there[0], rows.contiguous(), there[1], mode="sum")

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return F.embedding_bag(context.back[0], gradient.contiguous(), context.back[1], mode="sum"), None, None


class AtEvents:
    """Convolution with a code that lives on known events, at their exact times."""

    layers = 6

    def __init__(self, timeline: Timeline, device: torch.device) -> None:
        starts, widths = timeline.cuts[:, :-1].ravel(), np.diff(timeline.cuts).ravel()
        offsets, cells = np.cumsum(widths) - widths, np.arange(len(widths)).repeat(widths)
        segments = np.arange(widths.sum()) + (starts - offsets)[cells]
        order = np.argsort(segments, kind="stable")
        firsts = np.searchsorted(segments[order], np.arange(len(timeline.exposure)))
        self.to_cells, self.to_segments = (
            (torch.as_tensor(rows, device=device), torch.as_tensor(bags, device=device))
            for rows, bags in ((segments, offsets), (cells[order], firsts))
        )
        self.kernel_of = torch.as_tensor(timeline.kernel_of, device=device)

    def prepare(self, kernels: Tensor) -> Tensor:
        return kernels if len(kernels) == 1 else kernels[self.kernel_of]

    def decode(self, code: Tensor, prepared: Tensor) -> Tensor:
        return _Sums.apply((code[:, None] * prepared).flatten(0, 1), self.to_segments, self.to_cells)

    def correlate(self, by_segment: Tensor, prepared: Tensor) -> Tensor:
        cells = _Sums.apply(by_segment, self.to_cells, self.to_segments)
        return (cells.unflatten(0, (len(self.kernel_of), -1)) * prepared).sum(1)


class Everywhere:
    """Convolution with a code that has an entry for each bin."""

    layers = 80

    def __init__(self, timeline: Timeline, device: torch.device) -> None:
        from scipy.fft import next_fast_len

        self.segments, self.length = len(timeline.exposure), next_fast_len(len(timeline.exposure), real=True)
        self.kernel_of = torch.as_tensor(timeline.kernel_of, device=device)

    def prepare(self, kernels: Tensor) -> Tensor:
        return torch.fft.rfft(kernels[0], self.length, 0)

    def decode(self, code: Tensor, prepared: Tensor) -> Tensor:
        return torch.fft.irfft(torch.fft.rfft(code, self.length, 0) * prepared, self.length, 0)[: self.segments]

    def correlate(self, by_segment: Tensor, prepared: Tensor) -> Tensor:
        return self.decode(by_segment, prepared.conj())[: len(self.kernel_of)]


@dataclass(frozen=True)
class Data:
    """(segments, units) each. Totals and exposure are divided by the dispersion, and offsets are the baseline."""

    totals: Tensor
    exposure: Tensor
    offsets: Tensor
    slot: float | None  # None for a trace, and zero for Poisson spikes

    def masked(self, segments: Tensor) -> "Data":
        return replace(self, totals=self.totals * segments, exposure=self.exposure * segments)

    def split(self, part: Tensor) -> tuple["Data", "Data"]:
        """Into the SEEN share, whose totals are `part`, and the rest at the weight of the whole."""
        part = part * (self.exposure > 0)
        return replace(self, totals=part, exposure=self.exposure * SEEN), replace(
            self, totals=(self.totals - part) / (1 - SEEN)
        )

    def means(self, linear: Tensor) -> Tensor:
        if self.slot is None:
            return linear
        return (
            torch.sigmoid(linear + np.log(self.slot)) / self.slot
            if self.slot
            else linear.clamp(max=HIGHEST_LOG_RATE).exp()
        )

    def weights(self, linear: Tensor) -> Tensor:
        return self.exposure if self.slot is None else self.exposure * self.means(linear)

    def losses(self, linear: Tensor) -> Tensor:
        """Each unit's negative log likelihood."""
        if self.slot is None:
            normaliser = linear**2 / 2
        else:
            normaliser = F.softplus(linear + np.log(self.slot)) / self.slot if self.slot else self.means(linear)
        return (self.exposure * normaliser - self.totals * linear).sum(0)


class Network(torch.nn.Module):
    """With known events the encoder starts from a learned mean amplitude, and otherwise from zero.

    A `signed` code starts from zero, and is shrunk toward it from both sides.
    """

    def __init__(
        self,
        convolution: AtEvents | Everywhere,
        kernels: Tensor,
        penalties: Tensor,
        signed: bool = False,
        shared: bool = False,
    ) -> None:
        """`kernels` is (kernels, lags, units), and stays zero where it is. If `shared`, all units have one shape."""
        super().__init__()
        self.convolution, self.penalties, self.signed, self.lags = convolution, penalties, signed, kernels[..., :1] != 0
        sizes = kernels.norm(dim=1).clamp(min=1e-3)
        self.shapes = torch.nn.Parameter(F.normalize(kernels[..., :1] if shared else kernels, dim=1))
        self.log_sizes = torch.nn.Parameter(sizes.log())
        self.log_reach = torch.nn.Parameter(torch.full_like(sizes, -1.5 if signed else -2.5))
        self.levels = torch.nn.Parameter(torch.zeros_like(penalties))

    def chosen(self, columns: Tensor) -> "Network":
        """A network of these units alone."""
        other = Network(self.convolution, self.kernels().detach()[..., columns], self.penalties[columns], self.signed)
        for name in ("log_sizes", "log_reach", "levels"):
            getattr(other, name).data.copy_(getattr(self, name)[..., columns])
        return other

    def kernels(self) -> Tensor:
        return F.normalize(self.shapes * self.lags, dim=1).expand(-1, -1, len(self.penalties))

    def forward(self, data: Data) -> tuple[Tensor, Tensor, Tensor]:
        """The code, the log rate that it decodes to, and the log rate that the encoder started from."""
        convolution, base = self.convolution, data.offsets + self.levels
        prepared, learning = convolution.prepare(self.kernels()), torch.is_grad_enabled()
        from_mean = isinstance(convolution, AtEvents) and not self.signed
        code = ahead = self.log_sizes.exp()[convolution.kernel_of] * from_mean
        first = linear = base + convolution.decode(code, prepared)
        step, threshold = self._longest_step(data, linear), self._threshold(data, linear)
        if isinstance(convolution, AtEvents):  # a short way from the mean is all that a few spikes support
            step = 1 / (1 / step + (-self.log_reach - 2 * self.log_sizes).exp()[convolution.kernel_of])
        for layer in range(convolution.layers):
            with torch.set_grad_enabled(learning and layer >= convolution.layers - TRAINED_LAYERS):
                if layer:
                    linear = base + convolution.decode(ahead, prepared)
                if layer % 8 == 7:
                    step = torch.minimum(step, self._longest_step(data, linear))
                gradient = convolution.correlate(data.totals - data.exposure * data.means(linear), prepared)
                new = F.relu(ahead + step * (gradient - threshold))
                if self.signed:
                    new = new - F.relu(-ahead - step * (gradient + threshold))
                code, ahead = new, new + layer / (layer + 3) * (new - code)
        return code, base + convolution.decode(code, prepared), first

    @torch.no_grad()
    def _longest_step(self, data: Data, linear: Tensor) -> Tensor:
        """For each entry, by Gershgorin's bound on the curvature."""
        convolution, weights = self.convolution, data.weights(linear)
        if data.slot is not None and isinstance(convolution, Everywhere):
            weights = torch.maximum(weights, data.totals)  # the rate will rise to meet a burst
        sizes = convolution.prepare(self.kernels().abs())
        bound = convolution.correlate(
            weights * convolution.decode(torch.ones_like(self.log_sizes[convolution.kernel_of]), sizes), sizes
        )
        return 1 / torch.maximum(bound, 1e-3 * bound.amax(0) + 1e-12)

    @torch.no_grad()
    def _threshold(self, data: Data, linear: Tensor) -> Tensor:
        """The penalty counts in standard deviations of each entry's gradient."""
        squares = self.convolution.prepare(self.kernels() ** 2)
        return self.penalties * self.convolution.correlate(data.weights(linear), squares).clamp(min=0).sqrt()


Tie = tuple[Network, int, int]  # one of a network's kernels, and its length


@dataclass(frozen=True)
class Lesson:
    """A network with what it learns from."""

    network: Network
    data: Data
    parts: Callable[[int], Tensor]  # draws the SEEN share of the totals
    precisions: Tensor | None  # of the smoothing prior: (kernels, lags, lags, units)

    def loss(self, step: int) -> Tensor:
        seen, rest = self.data.split(self.parts(step))
        code, linear, first = self.network(seen)
        # The last two terms cancel on average, and take most of the split's noise with them.
        loss = (rest.losses(linear) + self.data.losses(first) - rest.losses(first)).sum()
        if self.precisions is None:
            return loss
        changes = self.network.kernels() * mean_codes(code.detach().abs(), self.network.convolution.kernel_of)[:, None]
        return loss + torch.einsum("klu,klmu,kmu->", changes, self.precisions, changes) / 2


def train(lessons: Sequence[Lesson], steps: int, shape_rate: float = 0.12, tied: Sequence[Sequence[Tie]] = ()) -> None:
    """Shapes that are `tied` start alike and share their gradients, so they stay alike."""
    lags = max(lesson.network.shapes.shape[1] for lesson in lessons)
    rates = {"shapes": shape_rate / lags**0.5, "log_sizes": 0.1, "log_reach": 0.1, "levels": 0.02}
    named = [pair for lesson in lessons for pair in lesson.network.named_parameters()]
    optimiser = torch.optim.Adam(
        [{"params": [parameter], "lr": rates[name]} for name, parameter in named], betas=(0.7, 0.99)
    )
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps)
    for step in range(steps):
        optimiser.zero_grad()
        for lesson in lessons:
            lesson.loss(step).backward()
        for ties in tied:
            gradients = [network.shapes.grad[kernel, :size] for network, kernel, size in ties]  # type: ignore[index]
            total = torch.stack(gradients).sum(0)
            for gradient in gradients:
                gradient.copy_(total)
        optimiser.step()
        schedule.step()
        with torch.no_grad():
            for lesson in lessons:
                lesson.network.shapes.copy_(F.normalize(lesson.network.shapes, dim=1))


def mean_codes(code: Tensor, kernel_of: Tensor) -> Tensor:
    counts = torch.bincount(kernel_of)
    return code.new_zeros(len(counts), code.shape[1]).index_add(0, kernel_of, code) / counts[:, None]
