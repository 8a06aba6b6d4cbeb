"""Fits without events, beside peak picking and OASIS."""

import time

import numpy as np
import pandas as pd
from scipy import ndimage, signal

import respona
from benchmarks.measure import Figure, command, data

PEAK_PICKING = {"Neuron1": 0.886, "Neuron2": 0.629}  # as published with the yardsticks


def _matches(found, true, tolerance):
    """Pairs of a found and a true time, each used once, after the best common shift."""
    found, best = np.sort(found), 0
    for shift in np.linspace(-5, 5, 101) * tolerance:
        place = count = 0
        for moment in true + shift:
            place = max(place, np.searchsorted(found, moment - tolerance))
            hit = place < len(found) and found[place] <= moment + tolerance
            place, count = place + hit, count + hit
        best = max(best, count)
    return best


def whisker(scratch, seed):
    folder = data("whisker-thalamus")
    options = "--trials", folder / "trials.csv", "--bin", 0.005, "--window", 0, 0.125, "--seed", seed, "--no-report"
    seconds, _ = command("spikes", "fit", folder / "spikes.csv.gz", *options, "--out", scratch / "run")
    true, trials = pd.read_csv(folder / "events.csv")["time"].to_numpy(), pd.read_csv(folder / "trials.csv")
    for unit, found in respona.load(scratch / "run").amplitudes.groupby("unit"):
        found = found.sort_values("amplitude")
        largest = found.groupby(np.searchsorted(trials["stop"], found["time"])).tail(16)
        yield Figure(
            f"whisker {unit}: deflections found", _matches(largest["time"], true, 0.01) / len(true), PEAK_PICKING[unit]
        )
    yield Figure("whisker: whole command, seconds", seconds)


def simulated(scratch, seed):
    made = respona.spikes.simulate(20, 100, seed, event_rate=0.6, strength=3, missed=0)
    true, excited, scores = made.events["time"].to_numpy(), made.spikes[made.spikes["unit"] % 5 == 0], []
    result = respona.spikes.SpikeModel(bin=0.025, window=(0, 0.6), seed=seed).fit(excited, None, made.trials).result_
    for unit, own in result.amplitudes.groupby("unit"):
        found, fired = own["time"].to_numpy(), excited["time"][excited["unit"] == int(unit)]
        counts = np.bincount((fired * 1000).astype(int))
        picked = []
        for width in (10, 20, 40, 80):  # peak picking gets its best smoothing, and lists as many
            smooth = ndimage.gaussian_filter1d(counts.astype(float), width)
            peaks = signal.find_peaks(smooth, distance=50)[0]
            picked.append(_matches(peaks[np.argsort(-smooth[peaks])[: len(found)]] / 1000, true, 0.05))
        scores.append(np.divide.outer([_matches(found, true, 0.05), max(picked)], [len(found), len(true)]))
    for name, ours, picked in zip(("precision", "recall"), *np.mean(scores, axis=0), strict=True):
        yield Figure(f"simulated: {name}, against peak picking's", ours, at_least=picked)
    silent = respona.spikes.simulate(40, 100, seed, strength=0)
    yield Figure(
        "simulated: share of 40 plain Poisson units given events",
        (respona.spikes.SpikeModel().fit(silent.spikes, None, silent.trials).units_["status"] == "ok").mean(),
    )


def _correlation(found, counts):
    """The mean over cells, in 40 ms bins, after the best common shift. `found` holds times and sizes."""
    by_shift = []
    for shift in np.arange(-0.15, 0.151, 0.01) + 1e-6:
        cells = []
        for (times, sizes), true in zip(found, counts, strict=True):
            binned = true[: len(true) // 4 * 4].reshape(-1, 4).sum(axis=1)
            cells.append(
                np.corrcoef(np.histogram(times + shift, np.arange(len(binned) + 1) * 0.04, weights=sizes)[0], binned)[
                    0, 1
                ]
            )
        by_shift.append(np.mean(cells))
    return max(by_shift)


def calcium(scratch, seed):
    from oasis.functions import deconvolve

    path = data("calcium/6.train.calcium.csv")
    traces = [trace.dropna().to_numpy() for _, trace in pd.read_csv(path).items()]
    counts = [cell.dropna().to_numpy() for _, cell in pd.read_csv(path.with_name("6.train.spikes.csv")).items()]
    start = time.perf_counter()
    found = [(np.arange(len(trace)) / 100, deconvolve(trace).s) for trace in traces]
    yield Figure("OASIS: seconds", time.perf_counter() - start)
    yield Figure("OASIS: correlation", oasis := _correlation(found, counts))
    options = "--noise", "gaussian", "--sample-rate", 100, "--seed", seed, "--no-report"
    seconds, megabytes = command("spikes", "fit", path, *options, "--out", scratch / "run")
    result = respona.load(scratch / "run")
    found = [(own["time"], own["amplitude"]) for _, own in result.amplitudes.groupby("unit", sort=False)]
    yield Figure("correlation", _correlation(found, counts), at_least=oasis)
    yield Figure("whole command, seconds", seconds)
    yield Figure("peak memory, MB", megabytes)
