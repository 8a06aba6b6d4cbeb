"""Whether intervals, probabilities and p values mean what they say."""

from unittest import mock

import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_rand_score

import respona
from benchmarks.arrays import Arrays
from benchmarks.measure import Figure, tables
from benchmarks.tools import odor_session
from respona.spikes import SpikeModel

SEEDS = 10


def _session(folder, seed, units=25, shapes=None):
    with mock.patch.object(odor_session, "SHAPES", shapes or odor_session.SHAPES):
        odor_session.write(folder, units, 150, seed)
    return Arrays(SpikeModel().fit(**tables(folder)).result_), np.load(folder / "truth.npz")


def _coverage(truth, estimates):
    return ((estimates[..., 1] <= truth) & (truth <= estimates[..., 2])).mean()


def _through_dead_time(changes, busy):
    """A unit that is refractory or in a burst for the share `busy` of its time passes less of a rise in its drive."""
    return changes - np.log1p(busy * np.expm1(changes))


def _mean_changes(truth, lags):
    """(units, lags) in the log of the mean rate, which amplitudes that vary raise more than their mean does."""
    factors = [
        np.exp(_through_dead_time(np.outer(sizes, kernel), busy)).mean(axis=0)
        for sizes, kernel, busy in zip(truth["amplitudes"], truth["kernels"], truth["busy"], strict=True)
    ]
    return np.log(np.reshape(factors, (len(factors), len(lags), -1)).mean(axis=2))


def _scores(result, truth):
    truth = {"busy": np.zeros((len(truth["kernels"]), 1)), **truth}
    kernels = np.array([np.interp(result.lags, truth["lags"], kernel) for kernel in truth["kernels"]])
    kernels = _through_dead_time(kernels, truth["busy"])
    real = kernels.any(axis=1)
    norms = np.linalg.norm(kernels[real], axis=1, keepdims=True)
    amplitudes, found = truth["amplitudes"][real] * norms, result.amplitude_values[real]
    answered, p = (amplitudes > amplitudes.mean(axis=1, keepdims=True) / 3).ravel(), result.p_response[real].ravel()
    slopes = [np.polyfit(*pair, 1)[0] for pair in zip(found[..., 0], amplitudes, strict=True)]
    deciles, changes = np.array_split(np.argsort(p), 10), _mean_changes(truth, result.lags)
    return {
        "kernel intervals, coverage": _coverage(kernels[real] / norms, result.kernel_values[real, 0]),
        "intervals on the change, coverage": _coverage(changes[real], result.changes[real, 0]),
        "amplitude intervals, coverage": _coverage(amplitudes, found),
        "true amplitude on its estimate, slope": np.polyfit(found[..., 0].ravel(), amplitudes.ravel(), 1)[0],
        "the same within the median unit": np.median(slopes),
        "p_response, worst decile's error": max(abs((p - answered)[part].mean()) for part in deciles),
        "responsive units flagged": result.responsive[real].mean(),
        "false among the flagged": (~real[result.responsive]).mean(),
        "adjusted Rand index": adjusted_rand_score(np.flatnonzero(real) % 5, np.nan_to_num(result.clusters[real])),
    }  # fmt: skip


def _calibrated(sessions):
    scores = pd.DataFrame([_scores(*session) for session in sessions])
    targets = [
        (0.9, 0.98),
        (0.9, 0.98),
        (0.9, 0.99),
        (0.8, 1.2),
        (0.8, 1.2),
        (None, 0.15),
        (0.95, None),
        (None, 0.05),
        (0.8, None),
    ]
    for (name, values), bounds in zip(scores.items(), targets, strict=True):
        middle = values.median() if "Rand" in name else values.mean()
        yield Figure(f"{name} ({values.min():.3f} to {values.max():.3f})", middle, *bounds)


def unruly(scratch, seed):
    """On units that are refractory, burst and drift, as real ones do."""
    sessions, faults = [], {"refractory": 0.003, "bursting": 0.25, "drift": 0.25}
    dead = faults["refractory"] + faults["bursting"] * 0.005  # after a spike, on average: a burst's come 5 ms apart
    for own in range(seed, seed + SEEDS):
        made = respona.spikes.simulate(25, 150, own, **faults)
        rates = made.spikes.groupby("unit").size().to_numpy()[:, None] / made.trials["stop"].max()
        sessions.append((Arrays(made.fit()), vars(made) | {"busy": rates * dead}))
    yield from _calibrated(sessions)
    p = respona.spikes.simulate(400, 100, seed, strength=0, wander=0.15, **faults).fit().units["p_value"]
    yield Figure("share of 400 unresponsive units with p_value < 0.05", (p < 0.05).mean(), at_most=0.08)


def calibration(scratch, seed):
    sessions = [_session(scratch / str(own), own) for own in range(seed, seed + SEEDS)]
    yield from _calibrated(sessions)
    ks = np.concatenate([result.ks_p for result, _ in sessions])
    yield Figure(f"share of {len(ks)} units with ks_p < 0.05", (ks < 0.05).mean(), 0.02, 0.1)

    result, _ = _session(scratch / "none", seed, 200, ("unresponsive",))
    yield Figure("share of 200 unresponsive units with p_value < 0.05", (result.p_values < 0.05).mean(), at_most=0.08)
    yield Figure("their intervals on the change, coverage", _coverage(0, result.changes), 0.9, 0.98)
    yield Figure("their bits per spike", result.bits_per_spike.mean(), at_most=0)
    yield Figure("their share with ks_p < 0.05", (result.ks_p < 0.05).mean(), 0.02, 0.1)

    data = respona.spikes.simulate(25, 150, seed, strength=1.5)
    responds, moved = data.kernels.any(axis=1), data.events.assign(time=(data.events["time"] + 10) % 1500)
    for name, events, bounds in (("right", data.events, {}), ("another trial's", moved, {"at_least": 0.5})):
        rejected = SpikeModel().fit(data.spikes, events, data.trials).units_["ks_p"][responds] < 0.05
        yield Figure(f"strong responses, {name} events: share with ks_p < 0.05", rejected.mean(), **bounds)
    refractory = respona.spikes.simulate(25, 150, seed, strength=1.5, refractory=0.008).spikes
    for history, bounds in ((0, {"at_least": 0.5}), (0.032, {})):
        rejected = SpikeModel(history=history).fit(refractory, data.events, data.trials).units_["ks_p"] < 0.05
        yield Figure(f"refractory units, --history {history}: share with ks_p < 0.05", rejected.mean(), **bounds)

    data = respona.spikes.simulate(100, 50, seed)
    rng, count = np.random.default_rng(seed), len(data.events)
    events = data.events.assign(skewed=rng.lognormal(0, 1.5, count), label=rng.choice(["a", "b"], count))
    effects = SpikeModel(covariates="skewed,label", since_last=True).fit(data.spikes, events, data.trials).effects_
    covered = ((effects["low"] < 0) & (effects["high"] > 0))[data.kernels.any(axis=1)[effects["unit"].astype(int)]]
    yield Figure(f"covariates without effect: share of {len(covered)} intervals with zero", covered.mean(), 0.9)
