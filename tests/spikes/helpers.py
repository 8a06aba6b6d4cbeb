"""Simulators and measures that owe nothing to the library."""

import numpy as np

STEP = 0.001


def draw(rng, seconds, rate, responses=(), log_drift=0.0):
    """Poisson spikes. `responses` are (event times, kernel at STEP, or one for each event)."""
    log_rate = np.full(round(seconds / STEP), np.log(rate)) + log_drift
    for times, kernel in responses:
        np.add.at(
            log_rate, np.rint(times / STEP).astype(int)[:, None] + np.arange(kernel.shape[-1]), np.atleast_2d(kernel)
        )
    steps = np.arange(len(log_rate)).repeat(rng.poisson(np.exp(log_rate) * STEP))
    return (steps + rng.random(len(steps))) * STEP


def random_events(rng, count, seconds):
    return np.sort(rng.choice(round((seconds - 4) / STEP), count, replace=False)) * STEP + 2


def change(result, unit=0, kernel=0):
    """The kernel in log rate, at the mean amplitude."""
    unit, kernel = result.unit_names[unit], result.kernel_names[kernel]
    shape, amplitudes = (
        own[(own["unit"] == unit) & (own["kernel"] == kernel)] for own in (result.kernels, result.amplitudes)
    )
    return shape["value"].to_numpy() * amplitudes["amplitude"].mean()


def cosine(a, b):
    return a @ b / np.linalg.norm(a) / np.linalg.norm(b)


def bump(rise, delay=0.0):
    since = np.maximum(np.arange(1000) * STEP - delay, 0) / rise
    return since * np.exp(1 - since)


def covered(truth, values):
    return ((values[..., 1] <= truth) & (truth <= values[..., 2])).mean()
