"""A unit's fit as its rows of the result's arrays. Each kernel's norm moves into its amplitudes."""

from typing import Any

import numpy as np
from scipy import special

from respona.spikes.design.plan import Design
from respona.spikes.fitting import components
from respona.spikes.fitting.fitter import FreeFit
from respona.spikes.fitting.inference import UnitFit
from respona.spikes.fitting.sharing import is_absent
from respona.spikes.loops.grid import GRID
from respona.spikes.model.background import Background
from respona.spikes.model.likelihoods import Noise, Spikes
from respona.spikes.results.result import PHASE_BINS
from respona.spikes.stats import rescaling, significance
from respona.spikes.stats.uncertainty import errors, with_interval


def summarise(free: FreeFit, fit: UnitFit, design: Design, seed: int) -> dict[str, Any]:
    """`fit` is the free one, or one that holds its kernels to given shapes. Events are in the timeline's order."""
    noise, kernel_of, doubts = fit.noise, fit.timeline.kernel_of, errors(fit)
    norms, absent = np.linalg.norm(fit.kernels, axis=1, keepdims=True), is_absent(fit.kernels) & (fit is not free.full)
    events = noise.summarise(fit.sweep, fit.kernels, fit.prior.by_event, fit.sharpness)
    overall, by_kind = significance.p_values(free.single)
    flat = np.array([fit.prior.by_event[kernel_of == kernel].mean(axis=0) for kernel in range(len(norms))])
    arrays = {
        "kernel_values": with_interval(fit.kernels, doubts.kernels) / norms[..., None],
        "amplitude_values": holding(events[:, 0], events[:, 1:3]) * norms[kernel_of] * noise.scale,
        "p_response": events[:, 3].clip(0, 1) * ~absent[kernel_of],
        "amplitude_priors": flat,
        "amplitude_grid": GRID * norms * noise.scale,
        "block_baselines": block_baselines(noise, fit.background),
        "term_values": with_interval(fit.background.coefficients, doubts.terms) * noise.scale,
        "p_values": overall,
        "kernel_p": np.where(absent, 1, by_kind.repeat(len(norms) // len(by_kind))),
    }
    if free.full is not free.single:
        arrays["distinct"] = components.distinct(fit, len(norms) // len(by_kind))
    if isinstance(noise, Spikes):
        arrays["ks_p"], arrays["ks_curves"] = rescaling.ks_test(rescaling.rescaled_intervals(fit, seed))
    if (effects := fit.effects) is not None:
        arrays["effect_values"] = with_interval(effects.coefficients, np.sqrt(np.diag(doubts.effects)))
        arrays["effect_scales"] = effects.by_kernel(effects.unscaled_means())
        arrays["prior_tables"] = fit.prior.table
    if effects is not None and design.event_phases is not None:
        first = np.flatnonzero(effects.harmonic == 1)
        tuning = effects.coefficients[first]
        arrays["phase_p"] = special.chdtrc(
            len(first), tuning @ np.linalg.solve(doubts.effects[np.ix_(first, first)], tuning)
        )
        cosine, sine = np.linalg.norm(
            fit.kernels.reshape(len(by_kind), len(first) // 2, -1), axis=(0, 2)
        ) @ tuning.reshape(-1, 2)
        arrays["preferred_phases"] = np.arctan2(sine, cosine) % (2 * np.pi)
        # Amplitudes that were told of the phase would show their own prior.
        untold = noise.summarise(fit.sweep, fit.kernels, flat[kernel_of], fit.sharpness)[:, 0] * norms[kernel_of, 0]
        arrays["phase_histograms"] = phase_histogram(design.event_phases, untold)
    return arrays


def holding(values: np.ndarray, intervals: np.ndarray) -> np.ndarray:
    """Value, low and high, with the interval widened to hold the value. A mean may lie beyond a quantile."""
    return np.stack([values, np.minimum(intervals[..., 0], values), np.maximum(intervals[..., 1], values)], axis=-1)


def block_baselines(noise: Noise, background: Background) -> np.ndarray:
    """Each block's mean rate without events, or its trace's level."""
    seconds, timeline = noise.timeline.exposure, noise.timeline
    return (
        timeline.sum_blocks(seconds * noise.mean(background.drive(noise))) / timeline.sum_blocks(seconds) * noise.scale
    )


def phase_histogram(phases: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The mean amplitude in each part of the cycle, over that of all events; one where no event came."""
    known = np.isfinite(phases)
    parts = (phases[known] / (2 * np.pi) * PHASE_BINS).astype(int) % PHASE_BINS
    counts, sums = (np.bincount(parts, weights, PHASE_BINS) for weights in (None, sizes[known] / sizes[known].mean()))
    return np.where(counts > 0, sums / np.maximum(counts, 1), 1)
