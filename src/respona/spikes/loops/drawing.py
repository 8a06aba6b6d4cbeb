"""What simulated units are drawn with."""

import numpy as np

from respona.compute.compiled import compiled


@compiled
def add_responses(log_rate: np.ndarray, onsets: np.ndarray, sizes: np.ndarray, kernel: np.ndarray) -> None:
    for event, onset in enumerate(onsets):
        for lag in range(min(len(kernel), len(log_rate) - onset)):
            log_rate[np.uintp(onset + lag)] += sizes[event] * kernel[lag]


@compiled
def interacting(times: np.ndarray, refractory: float, bursting: float, rng: np.random.Generator) -> np.ndarray:
    """From sorted Poisson times. Each spike has a chance of one more within 10 ms, and none comes too soon."""
    spikes, last = [0.0][:0], -np.inf
    for time in times:
        while time >= last + refractory:
            spikes.append(last := time)
            if rng.random() >= bursting:
                break
            time += refractory + rng.uniform(0.002, 0.008)
    return np.array(spikes)
