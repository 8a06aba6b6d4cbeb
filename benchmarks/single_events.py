"""Signed amplitudes and shared factors, beside a count of spikes."""

import json

import numpy as np
import pandas as pd

import respona
from benchmarks import spikes
from benchmarks.measure import Figure, command, data, tables, timed, tool
from respona.spikes import SpikeModel

WINDOW = {"window": (0, 0.6)}  # the count's


def _spearman(table, measure="amplitude"):
    """The mean over the units of each measure's rank correlation with the size: uncued, and cued."""
    by_unit = table.groupby(["cued", "unit"]).apply(lambda own: own[measure].corr(own["size"], method="spearman"))
    return by_unit.groupby("cued").mean().to_numpy()


def _both(name, values, targets=(None, None)):
    return (Figure(f"{name}, {kind}", *own) for kind, *own in zip(("uncued", "cued"), values, targets, strict=True))


def dopamine(scratch, seed):
    folders = sorted(data("dopamine").iterdir())

    def fitted(folders, **settings):
        files = {name: [next(own.glob(f"{name}.csv*")) for own in folders] for name in ("spikes", "events", "trials")}
        result = respona.spikes.fit(**files, out=scratch / "run", overwrite=True, report=False, seed=seed, **settings)
        return _spearman(result.amplitudes.query("kernel in ('reward', 'reward/1')"))

    counts = []
    for given in map(tables, folders):
        rewards = given["events"].query("type == 'reward'")
        for times in (own.sort_values() for _, own in given["spikes"].groupby("unit")["time"]):
            early, late, end = (np.searchsorted(times, rewards["time"] + lag) for lag in (0, 0.15, 0.6))
            counts.append(rewards.assign(unit=len(counts), whole=end - early, late=end - late))
    yield from _both("count in 0 to 600 ms", _spearman(pd.concat(counts), "whole"))
    yield from _both("count in 150 to 600 ms", _spearman(pd.concat(counts), "late"))
    yield from _both("default", fitted(folders))
    signed = {"amplitudes": "signed"}
    yield from _both("signed, default window", fitted(folders, **signed))
    yield from _both("signed", fitted(folders, **signed, **WINDOW), (0.59, 0.66))
    yield from _both("signed, shared, default window", fitted(folders, **signed, shared=True), (0.615, 0.68))
    yield from _both("signed, shared", fitted(folders, **signed, **WINDOW, shared=True), (0.615, 0.68))
    yield from _both("two shared positive components", fitted(folders, **WINDOW, shared=True, kernels=2))
    yield from _both("unrolled, signed, shared", fitted(folders, **signed, **WINDOW, shared=True, method="unrolled"))

    rng, gains = np.random.default_rng(seed), []
    for half in (own for _ in range(3) for own in np.array_split(rng.permutation(folders), 2)):
        gains.append((fitted(half, **signed, **WINDOW, shared=True) - fitted(half, **signed, **WINDOW)).mean())
    yield Figure("six halves of the sessions: least gain from sharing", min(gains), at_least=-0.01)

    files = [word for own in folders for name in ("events", "trials") for word in (f"--{name}", own / f"{name}.csv")]
    options = "--amplitudes", "signed", "--shared", "--no-report", "--out", scratch / "timed"
    cost = command("spikes", "fit", *(own / "spikes.csv.gz" for own in folders), *files, *options)
    yield timed("signed, shared: whole command", cost, "unrolled", 1)

    found = []
    for given in map(tables, folders):
        events = given["events"].assign(size=np.log(given["events"]["size"]))
        table = SpikeModel(modulators="reward:size").fit(**given | {"events": events}).contributions_
        found += list(table.query("term == 'reward:size'")["encodes"])
    yield Figure("--modulators reward:size, on its log: units of 18 that encode it", sum(found), at_least=16)


def signed(scratch, seed):
    cosines, covered, invented = [], [], []
    for own in range(seed + 10, seed + 15):
        made = respona.spikes.simulate(25, 150, own, signed=True)
        result, differ = made.fit(), made.kernels.any(axis=1)
        cosines += list(made.recovery(result)["kernel_cosine"])
        true = made.amplitudes * np.linalg.norm(made.kernels[:, 25::50], axis=1, keepdims=True)
        low, high = (result.amplitude_matrix(column=name)[0].to_numpy().T for name in ("low", "high"))
        covered.append(((low < true) & (true < high))[differ].mean())
    yield Figure("shapes' cosine, median", np.median(cosines), at_least=0.95)
    yield Figure("shapes' cosine, tenth percentile", np.quantile(cosines, 0.1))
    yield Figure("amplitude intervals, coverage", np.mean(covered), 0.9, 0.99)

    rng, lags = np.random.default_rng(seed), np.arange(1000) / 100
    for bursts in (1, 2):
        events = np.sort(rng.choice(590_000, 500, replace=False))
        log_rate = np.log(10) + np.convolve(np.bincount(events, minlength=600_000), lags * np.exp(1 - lags))[:600_000]
        steps = (np.flatnonzero(rng.random(600_000) < np.exp(log_rate) / 1000) for _ in range(100))
        units = [np.add.outer(own + rng.random(len(own)), 5 * np.arange(bursts)).ravel() / 1000 for own in steps]
        table = SpikeModel(amplitudes="signed").fit(units, events / 1000).responses_
        invented += list(table.query("kernel == 'all/1'")["responsive"])
    yield Figure("events that do not differ: share of 200 units given a way", np.mean(invented), at_most=0.05)


def factors(scratch, seed):
    session, run = scratch / "session", scratch / "run"
    tool("odor_session", "write", session, "--units", 388, "--seed", seed + 10)
    scores = []
    for options in ((), ("--factors", 2)):
        yield timed(f"388 units {' '.join(map(str, options))}", spikes.fit(session, run, "--no-report", *options))
        scores.append(json.loads(tool("odor_session", "score", session, run))["amplitude_correlation_mean"])
        yield Figure("amplitude correlation", scores[-1])
    yield Figure("its gain", scores[1] - scores[0], at_least=0.05)
    shares = respona.load(run).units.query("responsive")["shared_variance"]
    yield Figure("share of a unit's variance that the others predict, held out: median", shares.median())
