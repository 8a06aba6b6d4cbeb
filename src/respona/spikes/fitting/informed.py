"""Amplitudes whose prior is told of each event's columns and phase. The fit that was told nothing stays as it is."""

import copy
from dataclasses import replace

import numpy as np

from respona.spikes.fitting.amplitude_fit import AmplitudeFit
from respona.spikes.model import amplitudes
from respona.spikes.model.amplitudes import AmplitudePrior
from respona.spikes.model.effects import Effects

SWEEPS, STEPS_IN_SWEEP = 4, 4
TOLERANCE = 0.3  # in posterior standard deviations


def informed(blind: AmplitudeFit, effects: Effects) -> tuple[AmplitudeFit, Effects]:
    """The effects are learned from each event's likelihood, which is cheap. A sweep then passes them on to the
    neighbours, and to the kernels' sizes."""
    fit, kernel_of = copy.copy(blind), blind.timeline.kernel_of
    fit.prior = replace(AmplitudePrior.first(kernel_of, with_covariates=True), siblings=blind.prior.siblings)
    for _ in range(SWEEPS):
        start = effects.coefficients
        for _ in range(STEPS_IN_SWEEP):
            scales, surprises = _surprises(fit)
            effects, length = effects.improved(surprises, fit.coupling())
            fit.prior = replace(fit.prior.relearned(fit.sweep.cavity, scales), event_means=effects.means())
            if length < TOLERANCE**2:
                break
        fit.kernels = fit.kernels * _surprises(fit)[0][:, None]
        fit.sweep_events()
        assert effects.information is not None
        if (moved := effects.coefficients - start) @ effects.information @ moved < 1:
            break
    return fit, effects


def surprises(fit: AmplitudeFit) -> np.ndarray:
    """Each amplitude's posterior mean less its prior one."""
    return _surprises(fit)[1]


def _surprises(fit: AmplitudeFit) -> tuple[np.ndarray, np.ndarray]:
    """With the factor by which each kernel's amplitudes run high, which is taken out."""
    posterior, kernel_of = fit.prior.by_event * fit.sweep.cavity, fit.timeline.kernel_of
    means, expected = amplitudes.means_of(posterior) / posterior.sum(axis=1), amplitudes.means_of(fit.prior.by_event)
    scales = np.clip(np.bincount(kernel_of, means) / np.bincount(kernel_of, expected), 0.5, 2)
    return scales, means / scales[kernel_of] - expected
