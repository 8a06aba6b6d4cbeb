"""The default method's three ways through a recording. Each yields the fitted units with their arrays."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from respona.errors import UserError
from respona.spikes.data.clock import TICKS_PER_SECOND
from respona.spikes.fitting import sharing
from respona.spikes.fitting.discovery import EventFinder, SpikeEventFinder, TransientFinder
from respona.spikes.fitting.fitter import Fitter, Unfitted, settled
from respona.spikes.fitting.found_events import list_events
from respona.spikes.fitting.summary import block_baselines, holding, summarise
from respona.spikes.model.likelihoods import Spikes
from respona.spikes.stats import held_out, significance
from respona.spikes.stats.uncertainty import shape_errors, with_interval

Fitted = Iterator[tuple[int, dict[str, Any]]]
NO_EVENTS = "no events found"
OPPOSED_P = 0.01
CLUSTERED_P = 0.01  # a search finds events in any noise, so it runs only where there is more than noise


def own_kernels(fitter: Fitter) -> Fitted:
    return fitter.each_apart("Fitting units", _own_kernels)


def _own_kernels(fitter: Fitter, unit: int) -> dict[str, Any]:
    free = fitter.free_fit(unit)
    arrays = summarise(free, free.full, fitter.design, fitter.settings.seed)
    return arrays | {"held_out_gains": held_out.gain(free.full, fitter.folds)}


def shared_kernels(fitter: Fitter) -> Fitted:
    """Units are fitted twice, since all their fits would not fit in memory."""

    def evidence(unit: int) -> sharing.Evidence:
        fit = fitter.free_fit(unit).full
        return sharing.Evidence(fit.kernels, fit.linear, fit.information)

    units = dict(fitter.each("Pooling units", evidence))
    if len(units) < 2:
        raise UserError(f"--shared needs two units that can be fitted, and there are {len(units)}. Leave it out.")
    pool = sharing.Pool(units, fitter.first_priors(len(fitter.design.kernel_names)))
    norms = np.linalg.norm(pool.kernels, axis=1)[:, None, None]
    kernel_values = with_interval(pool.kernels, shape_errors(pool.kernels, pool.covariance)) / norms

    def fit_unit(unit: int) -> dict[str, Any]:
        free = fitter.free_fit(unit)
        fit = settled(sharing.with_shapes(free.full, pool.kernels))
        arrays = summarise(free, fit, fitter.design, fitter.settings.seed)
        if sharing.is_absent(fit.kernels).all() and arrays["p_values"] < OPPOSED_P:
            raise Unfitted("responds against the shared kernels")
        gain = held_out.gain(sharing.with_shapes(free.full, pool.without(unit)), fitter.folds)
        return arrays | {"kernel_values": kernel_values, "held_out_gains": gain}

    return fitter.each("Fitting units", fit_unit)


def unknown_events(fitter: Fitter) -> Fitted:
    def fit_unit(unit: int) -> dict[str, Any]:
        finder, p = start_search(fitter, unit)
        finder.converge()
        times, events = list_events(finder.tally, search_times(fitter), finder.reach(), finder.recall)
        binning = to_bins(fitter)
        kernel, window = binning @ finder.kernel, binning[: fitter.smoother.lags]
        deviations = shape_errors((window @ finder.kernel)[None], window @ finder.covariance @ window.T)
        return found_arrays(finder, p, kernel, deviations, times, events)

    return fitter.each("Finding events", fit_unit)


def start_search(fitter: Fitter, unit: int) -> tuple[EventFinder, float]:
    noise, seed = fitter.noise(unit), fitter.settings.seed
    if (p := significance.p_clustered(noise, fitter.smoother.lags)) > CLUSTERED_P:
        raise Unfitted(NO_EVENTS)
    return SpikeEventFinder(noise, fitter.smoother, seed) if isinstance(noise, Spikes) else TransientFinder(
        noise, seed
    ), p


def search_times(fitter: Fitter) -> np.ndarray:
    timeline = fitter.design.timeline
    return timeline.edges[: len(timeline.cuts)] / TICKS_PER_SECOND


def to_bins(fitter: Fitter) -> np.ndarray:
    """(bins, the search's steps) averages. A trace's bins run on past the window."""
    timeline = fitter.design.timeline
    parts = round(fitter.settings.bin * TICKS_PER_SECOND / (timeline.edges[1] - timeline.edges[0]))
    bins = np.arange(timeline.cuts.shape[1] - 1) // parts
    return (bins == np.arange(bins[-1] + 1)[:, None]) / parts


def found_arrays(
    finder: EventFinder, p: float, kernel: np.ndarray, deviations: np.ndarray, times: np.ndarray, events: np.ndarray
) -> dict[str, Any]:
    if not len(times):
        raise Unfitted(NO_EVENTS)
    window, tail = np.split(kernel[None], deviations.shape[1:], axis=1)
    norm, kernel_values = np.linalg.norm(window), with_interval(window, deviations)
    kernel_values[..., 0] = window
    return {
        "kernel_values": kernel_values / norm,
        "kernel_tails": tail / norm,
        "found_times": times,
        "amplitude_values": holding(events[:, 0], events[:, 1:3]) * norm * finder.noise.scale,
        "p_response": events[:, 3],
        "block_baselines": block_baselines(finder.noise, finder.background),
        "p_values": p,
        "kernel_p": [p],
    }
