"""A tuning curve: the log rate as a smooth function of one signal, of an angle, or of two signals, as a place field."""

from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import ClassVar, Self

import numpy as np
from scipy import sparse

from respona.errors import UserError
from respona.spikes.design import sampling, shapes
from respona.spikes.design.blocks import Blocks
from respona.spikes.design.inputs import Inputs
from respona.spikes.design.shapes import Shapes
from respona.spikes.design.terms.base import Probes, Term, from_weights, runs_of
from respona.spikes.design.terms.missing import observed_values
from respona.spikes.settings import SpikeSettings

KNOTS = {1: 36, 2: 24}  # along each axis, by the number of axes
OUTLIERS = 0.001  # the share of the time, at either end of a signal's range, that counts as that end
WIDTHS = {1: (0.02, 0.04, 0.08, 0.16, 0.32, 1.0), 2: (0.04, 0.07, 0.12, 0.22, 0.5)}  # as shares of the range
_SAMPLE = 100_000


@dataclass(frozen=True)
class Tuning(Term):
    """Linear between the knots of a grid. Only knots near which the signals ever were have a coefficient."""

    signals: list[str]
    axes: list[np.ndarray]  # the knots along each signal
    periods: list[float]  # zero where a signal is not circular
    step: float  # the seconds for which it holds one value
    visited: np.ndarray  # (coefficients,) flat indices into the grid

    table: ClassVar[str] = "tuning"

    @classmethod
    def planned(cls, settings: SpikeSettings, inputs: Inputs, blocks: Blocks) -> list[Self]:
        curves = []
        for signals in settings.tuned:
            periods = [_period(settings, inputs, name) for name in signals]
            axes = [
                _knots(inputs, name, blocks, period, KNOTS[len(signals)])
                for name, period in zip(signals, periods, strict=True)
            ]
            bins = max(1, int(min(sampling.interval(inputs.signals[name]) for name in signals) / settings.bin))
            fields = ":".join(signals), list(signals), axes, periods, bins * settings.bin
            whole = cls(*fields, np.arange(np.prod([len(axis) for axis in axes])))
            curves.append(cls(*fields, np.flatnonzero(whole.columns(inputs, blocks.sample(_SAMPLE)).sum(axis=0))))
        return curves

    @property
    def size(self) -> int:
        return len(self.visited)

    @property
    def grid_shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.axes))

    def cuts(self, inputs: Inputs, blocks: Blocks) -> np.ndarray:
        return blocks.grid(self.step)

    def columns(self, inputs: Inputs, moments: np.ndarray) -> sparse.csr_array:
        middles, step_of = sampling.step_middles(moments, self.step)
        sides = []  # for each signal, its knots below and above with their weights
        for name, axis, period in zip(self.signals, self.axes, self.periods, strict=True):
            values = sampling.values_at(inputs.signals[name], middles, period)
            knots = np.r_[axis, axis[0] + period] if period else axis
            place = np.interp((values - axis[0]) % period + axis[0] if period else values, knots, np.arange(len(knots)))
            below = np.nan_to_num(place).astype(int).clip(max=len(knots) - 2)
            sides.append([(below, below + 1 - place), ((below + 1) % len(axis), place - below)])
        corners = [list(zip(*corner, strict=True)) for corner in product(*sides)]
        knot_of = np.column_stack([np.ravel_multi_index(knots, self.grid_shape) for knots, _ in corners])
        weights = np.nan_to_num(np.column_stack([np.prod(shares, axis=0) for _, shares in corners]))
        return from_weights(knot_of, weights, int(np.prod(self.grid_shape)))[:, self.visited][step_of]

    def shapes(self) -> Shapes:
        return self._shapes

    @cached_property
    def _shapes(self) -> Shapes:
        places = np.column_stack(np.unravel_index(self.visited, self.grid_shape)) / self.grid_shape
        bases = shapes.over_places(places, WIDTHS[len(self.axes)], np.array(self.periods) > 0)
        return Shapes.of(bases, first=bases[1].T @ bases[1], broad=bases[2])

    def probes(self) -> Probes:
        """Stretches of the axis, or squares of the map."""
        runs = [runs_of(len(axis)) for axis in self.axes]
        boxes, widths = [], []
        for width in np.unique(runs[0].widths)[len(self.axes) - 1 :]:
            along = [run.boxes[run.widths == min(width, run.widths.max())] for run in runs]
            boxes.append((along[0] if len(along) == 1 else np.kron(*along))[:, self.visited])
            widths += [width] * len(boxes[-1])
        covered = np.vstack(boxes).sum(axis=1)
        useful = (covered > 0) & (covered < self.size)
        return Probes(np.vstack(boxes)[useful], np.array(widths)[useful])

    def labels(self) -> dict[str, np.ndarray]:
        indices = np.unravel_index(self.visited, self.grid_shape)
        x, *y = (axis[index] for axis, index in zip(self.axes, indices, strict=True))
        return {"x": x, "y": y[0] if y else np.full(self.size, np.nan)}


def _knots(inputs: Inputs, name: str, blocks: Blocks, period: float, count: int) -> np.ndarray:
    values = observed_values(inputs, name, blocks, period)
    if period:
        return period * (np.arange(count) / count - (0.5 if np.quantile(values, 0.1) < 0 else 0))
    if 1 < len(levels := np.unique(inputs.signals[name].values[np.isfinite(inputs.signals[name].values)])) <= count:
        return levels
    low, high = np.quantile(values, [OUTLIERS, 1 - OUTLIERS])
    return np.linspace(low, high, count) if high > low else np.linspace(values.min(), values.max(), count)


def _period(settings: SpikeSettings, inputs: Inputs, name: str) -> float:
    """As given; or a full turn in radians or in degrees, where the signal's range leaves no doubt."""
    if (period := settings.periods.get(name, 0.0)) is not None:
        return period
    values = inputs.signals[name].values
    span = np.ptp(values[np.isfinite(values)]) if np.isfinite(values).any() else 0.0
    for turn in (2 * np.pi, 360.0):
        if 0.7 * turn <= span <= 1.001 * turn:
            return turn
    raise UserError(
        f"The circular signal {name!r} spans {span:.4g}, which is no full turn in radians or degrees. "
        f"Give its period, as in --circular {name}=180."
    )
