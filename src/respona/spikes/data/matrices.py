"""Spikes and traces in matrices and cell arrays, whose axes are told by the user or the file, and never guessed."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from respona.errors import UserError, listed
from respona.spikes.data.checks import to_seconds
from respona.spikes.data.request import Request, Unsettled
from respona.spikes.data.sorting import Sorting
from respona.spikes.data.spike_tables import spike_seconds
from respona.spikes.data.trials import TrialClock, spans_from_spikes

_AXES = {
    "unit": ("unit", "cell", "neuron", "roi"),
    "trial": ("trial", "repeat"),
    "time": ("time", "bin", "sample", "frame"),
}
LONGEST_TRIAL = 30  # seconds; lists of times that all end sooner may be trials as well as units
MAX_SPIKES = 2_000_000_000


def stated_axes(request: Request) -> list[str]:
    words = [word.strip().lower().removesuffix("s") for word in (request.take("axes") or "").split(",") if word.strip()]
    axes = [axis for word in words for axis, spellings in _AXES.items() if word in spellings]
    if len(set(axes)) != len(words):
        raise UserError(f"--axes names {listed(words)}. Give each of unit, trial and time at most once.")
    return axes


def in_order(array: np.ndarray, axes: Sequence[str], order: Sequence[str]) -> np.ndarray:
    """With the axes of `order`. One that it lacks has length 1."""
    array = array.squeeze() if array.ndim > len(axes) else array
    if array.ndim != len(axes) or not set(axes) <= set(order):
        raise UserError(
            f"The array is {array.shape}, and --axes names {listed(axes)}. Name each axis, from {listed(order)}."
        )
    added = [axis for axis in order if axis not in axes]
    return array.reshape(*array.shape, *[1] * len(added)).transpose([[*axes, *added].index(axis) for axis in order])


def are_counts(array: np.ndarray) -> bool:
    """Small whole numbers that go up and down, as times do not."""
    if array.dtype.kind not in "iufb" or array.size < 20:
        return False
    values = array.ravel()[:1_000_000].astype(float)
    values = values[~np.isnan(values)]
    whole = len(values) and values.min() >= 0 and not (values % 1).any()
    return bool(
        whole and len(np.unique(values)) < len(values) / 10 and (np.diff(values) < 0).any() and np.median(values) < 100
    )


def refuse_counts(name: str, shape: tuple[int, ...]) -> None:
    sides = [side for side in shape if side > 1]
    example = {1: "time", 2: "trial,time (or unit,time, or either reversed)"}.get(
        len(sides), "unit,trial,time in its order"
    )
    raise Unsettled(
        f"{name} is {' x '.join(map(str, sides))} small whole numbers, which are no spike times. If they count spikes "
        f"in bins, give --axes {example}, and the bins per second as --sample-rate."
    )


def sample_times(samples: int, given: np.ndarray | None, request: Request) -> np.ndarray:
    """Of bins or samples: those `given`, or from the rate. The first is at 0 s, or at the start of --trial-span."""
    if given is not None:
        return given
    rate, span = request.settings.sample_rate, request.take("trial_span")
    if rate is None and span is None:
        raise UserError("The samples' times are unknown. Give --sample-rate in Hz, or name them with --sample-times.")
    return to_seconds((span[0] if span else 0) + np.arange(samples) / (rate or samples / np.ptp(span)), "Sample times")


def from_matrix(
    array: np.ndarray,
    axes: Sequence[str],
    request: Request,
    *,
    times: np.ndarray | None = None,
    units: Sequence[str] | None = None,
    beside: Mapping[str, np.ndarray] | None = None,
) -> Sorting:
    """Counts, or with Gaussian noise traces. `times` are the bins' starts or the samples'. NaN was not observed.

    Of the vectors `beside` it, those with a value for each trial are the trials' conditions.
    """
    if "time" not in axes:
        raise UserError("--axes must say which axis is time.")
    values = in_order(array, axes, ("unit", "trial", "time"))
    names = list(units or map(str, range(len(values))))
    if len(names) != len(values):
        raise UserError(f"There are {len(values):,} units, and --unit-column names {len(names):,}. Check --axes.")
    of_spikes = request.settings.noise != "gaussian"
    if of_spikes and _are_padded_times(values):
        cells = np.empty(values.shape[:2], object)
        for place in np.ndindex(cells.shape):
            cells[place] = values[place][~np.isnan(values[place].astype(float))]
        return from_cells(cells, ["unit", "trial"] if "trial" in axes else [], request, names, beside)
    times = sample_times(values.shape[2], times, request)
    if len(times) != values.shape[2] or len(times) < 2 or (np.diff(times) <= 0).any():
        raise UserError(f"There are {values.shape[2]:,} samples and {len(times):,} times. Give each a later time.")
    edges = np.r_[times, 2 * times[-1] - times[-2]]
    seen = np.isfinite(values).any(axis=0)
    spans = np.c_[edges[seen.argmax(axis=1)], edges[len(times) - seen[:, ::-1].argmax(axis=1)]]
    spans[~seen.any(axis=1)] = np.nan
    clock = TrialClock.numbered(spans, _conditions(beside, len(spans)), request) if "trial" in axes else None
    zeros = np.zeros(1) if clock is None else clock.zeros
    starts = (zeros[:, None] + times).ravel()
    if not of_spikes:
        traces = {name: samples.ravel().astype(float) for name, samples in zip(names, values, strict=True)}
        return Sorting(dict.fromkeys(names, starts), traces, clock, samples=starts)
    widths = np.tile(np.diff(edges), len(zeros))
    spikes = {
        name: _spread(unit_counts.ravel(), starts, widths)
        for name, unit_counts in zip(names, _counts(values), strict=True)
    }
    whole = np.isfinite(values).all()
    observed = (
        {}
        if whole
        else {
            name: np.c_[starts, starts + widths][np.isfinite(unit_counts.ravel())]
            for name, unit_counts in zip(names, values, strict=True)
        }
    )
    return Sorting(
        spikes, clock=clock, observed=observed, continuous=True, samples=starts, sample_rate=1 / np.median(widths)
    )


def _are_padded_times(values: np.ndarray) -> bool:
    steps = np.diff(values[:100, :100].astype(float))
    return bool((steps > 0).sum() > 0.9 * np.isfinite(steps).sum() and not (steps < 0).any())


def _counts(values: np.ndarray) -> np.ndarray:
    counts = np.nan_to_num(values) if values.dtype.kind == "f" else values
    if counts.min() < 0 or (counts.dtype.kind == "f" and (counts % 1).any()):
        raise UserError("Spike counts must be whole numbers from 0. For rates or traces, give --noise gaussian.")
    if (total := counts.sum(dtype=float)) > MAX_SPIKES:
        raise UserError(f"The counts come to {total:.3g} spikes, and the limit is {MAX_SPIKES:,}. Are they counts?")
    return counts


def _spread(counts: np.ndarray, starts: np.ndarray, widths: np.ndarray) -> np.ndarray:
    """Each bin's spikes evenly within it, so that a lone one lies at its centre."""
    filled = np.flatnonzero(counts)
    sizes = counts[filled].astype(np.int64)
    bins, places = filled.repeat(sizes), np.arange(sizes.sum()) - (np.cumsum(sizes) - sizes).repeat(sizes)
    return starts[bins] + widths[bins] * (places + 0.5) / sizes.repeat(sizes)


def from_cells(
    cells: np.ndarray,
    axes: Sequence[str],
    request: Request,
    units: Sequence[str] | None = None,
    beside: Mapping[str, np.ndarray] | None = None,
    name: str = "",
    first_unit: int = 0,
) -> Sorting:
    """An object array of spike times, for each unit, each trial, or both. Without `axes`, for each unit."""
    grid = in_order(cells, [axis for axis in axes if axis != "time"] or ["unit"], ("unit", "trial"))
    names = list(units or (str(first_unit + unit) for unit in range(len(grid))))
    if not len(grid) == len(names) == len(set(names)):
        raise UserError(f"There are {len(grid):,} units, which --unit-column must name apart. Choose another.")
    sizes = np.vectorize(np.size, [int])(grid)
    every = spike_seconds(
        to_seconds(np.concatenate([np.ravel(cell) for cell in grid.ravel()]), "Spike times", np.inf), name, request
    )
    clock = None
    if "trial" in axes and len(every):
        trial_of = np.tile(np.arange(grid.shape[1]), len(grid)).repeat(sizes.ravel())
        spans, doubt = spans_from_spikes(every, trial_of, grid.shape[1], len(grid))
        clock = TrialClock.numbered(spans, _conditions(beside, len(spans)), request, doubt)
        every = every + clock.zeros[trial_of]
    spikes = dict(zip(names, np.split(every, np.cumsum(sizes.sum(axis=1))[:-1]), strict=True))
    return Sorting(spikes, clock=clock, sample_rate=request.settings.sample_rate)


def _conditions(beside: Mapping[str, np.ndarray] | None, trials: int) -> dict[str, np.ndarray]:
    found = {
        key: column for key, column in (beside or {}).items() if column.shape == (trials,) and not np.ndim(column[0])
    }
    return {
        key: column for key, column in found.items() if key != "time" and (key != "trial" or pd.Index(column).is_unique)
    }
