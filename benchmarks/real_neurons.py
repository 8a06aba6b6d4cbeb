"""Default fits where a user's guesses are wrong, and where real units are given causes that never acted."""

import numpy as np
import pandas as pd

from benchmarks.measure import Figure, data, tables
from respona.spikes import SpikeModel
from respona.spikes.simulation.firing import slow_noise

MOMENTS = np.arange(600_000) / 1000
CLICKS = {"windows": "movement=-0.5:0", "modulators": "movement:choice"}


def _spikes(rng, log_rate):
    steps = np.arange(len(log_rate)).repeat(rng.poisson(np.exp(log_rate) / 1000))
    return (steps + rng.random(len(steps))) / 1000


def _rejected(name, p, at_most=0.08):
    return Figure(f"{name}: share of {np.size(p):,} with p < 0.05", (np.array(p) < 0.05).mean(), at_most=at_most)


def simulated(scratch, seed):
    rng, events, lags = np.random.default_rng(seed), np.arange(2, 596, 4.0), (MOMENTS - 2) % 4
    model = SpikeModel().fit([_spikes(rng, np.log(8) + 1.5 * (lags // 1 == 1)) for _ in range(48)], events)
    yield Figure("a response after the window: baseline, Hz", model.units_["baseline_hz"].mean(), 7.2, 8.8)
    yield Figure("the same: share called responsive", model.units_["responsive"].mean(), at_most=0.05)
    model.fit([_spikes(rng, np.log(8) + (lags < 3)) for _ in range(48)], events)
    yield Figure("a response of three windows: share of its size", model.kernels_["change"].mean(), 0.9, 1.1)
    decay = np.exp(-np.arange(400) / 30)
    trace = np.convolve(np.arange(12_000) % 80 == 40, decay)[:12_000] + rng.normal(0, 0.3, (8, 12_000))
    found = SpikeModel(noise="gaussian", sample_rate=20).fit(trace.T, events - 0.025).kernels_["change"].mean()
    yield Figure("a transient that decays in 1.5 s: share of its size", found / decay[:20].mean(), 0.9, 1.1)

    starts = np.arange(0, 600, 6.0)
    spikes = [_spikes(rng, np.log(rng.uniform(5, 30)) - 0.1 * (MOMENTS % 6)) for _ in range(400)]
    model.fit(spikes, starts + rng.uniform(0, 1, 100), np.c_[starts, starts + 5])
    yield _rejected("a rate that falls within each trial", model.units_["p_value"])
    yield Figure("the same: share called responsive", model.units_["responsive"].mean(), at_most=0.05)
    trains = (np.linspace(5, 580, 60)[:, None] + rng.uniform(0, 4, (60, 1)) + np.arange(8) * 0.2).ravel()
    spikes = [_spikes(rng, np.log(15) + 0.4 * slow_noise(MOMENTS, rng.uniform(1, 4), rng)) for _ in range(400)]
    yield _rejected("trains of events, a rate that wanders", model.fit(spikes, trains).units_["p_value"])


def recorded(scratch, seed):
    clicks = SpikeModel().fit(**tables(data("clicks")))
    yield Figure("clicks: share of units that are fitted", (clicks.units_["status"] == "ok").mean(), at_least=1)
    yield Figure("clicks: the deepest peak of a click", clicks.responses_.query("kernel == 'left_click'")["peak"].min())

    odors = SpikeModel(by="odor").fit(**tables(data("piriform-odors")))
    clear = odors.kernels_.eval("change_low > 0 or change_high < 0").groupby(odors.kernels_.index // 20).any()
    yield Figure("piriform: kernels whose band clears zero", clear.sum())
    yield Figure("piriform: responsive kernels", odors.responses_["responsive"].sum())

    tagged = SpikeModel(bin=0.001, window=(0, 0.05)).fit(**tables(data("cases/optotagging"))).responses_.iloc[0]
    yield Figure("optotagging: the rise's latency, ms", 1000 * tagged["rise_latency"], 2, 4)
    yield Figure("optotagging: the fall's latency, ms", 1000 * tagged["fall_latency"], at_least=4)

    whisker = tables(data("whisker-thalamus"))
    model = SpikeModel(bin=0.005, window=(0, 0.125), history=0.05).fit(**whisker)
    times = np.concatenate([np.arange(*span, 0.001) + 0.0005 for span in whisker["trials"].to_numpy()])
    due = model.predict(whisker["events"], trials=whisker["trials"], times=times)["rate"].sum() / 1000
    yield Figure("whisker, --history: spikes predicted over observed", due / model.units_["spikes"].sum(), 0.9, 1.1)

    units = SpikeModel().fit(**tables(data("two-step-task"))).units_
    for column in ("ks_distance", "psth_explained"):
        yield Figure(f"two-step task: {column}, least", units[column].min())
        yield Figure(f"two-step task: {column}, most", units[column].max())

    rng, correlations, sent = np.random.default_rng(seed), [], 0
    for folder in sorted(data("dopamine").iterdir()):
        given = tables(folder)
        rewards = given["events"]["type"] == "reward"
        sent += "--modulators reward:size" in SpikeModel(covariates="size").fit(**given).result_.summary
        given["events"].loc[rewards, "size"] = rng.permutation(given["events"]["size"][rewards])
        found = SpikeModel(covariates="size").fit(**given).amplitudes_.query("kernel == 'reward'")
        correlations += [own["amplitude"].corr(own["size"]) * len(own) ** 0.5 for _, own in found.groupby("unit")]
    yield Figure("dopamine, --covariates size: sessions of 15 that are sent to --modulators", sent, at_least=8)
    yield Figure(
        "the same, shuffled: units of 18 whose amplitudes follow it", (np.abs(correlations) > 1.96).sum(), at_most=3
    )


def shams(scratch, seed):
    rng, task = np.random.default_rng(seed), tables(data("two-step-task"))
    trial_of, steps = (
        np.searchsorted(task["trials"]["start"], task["events"]["time"]) - 1,
        np.arange(len(task["trials"])),
    )
    columns = {
        "a slow column": lambda: slow_noise(steps, 33, rng),
        "a column in blocks of 40": lambda: (steps + rng.integers(80)) // 40 % 2.0,
    }
    modulators = [f"{name}:sham" for name in ("options1", "options2", "outcome_cue", "reward")]
    for name, drawn in columns.items():
        of_modulators, of_covariates = [], []
        for _ in range(12):
            given = task | {"events": task["events"].assign(sham=drawn()[trial_of])}
            found = SpikeModel(modulators=modulators, amplitudes="fixed").fit(**given).contributions_
            of_modulators += list(found["p_value"][found["term"].isin(modulators)])
            of_covariates += list(SpikeModel(covariates="sham").fit(**given).effects_["p_value"])
        yield _rejected(f"two-step task, {name} as a modulator", of_modulators)
        yield _rejected("the same as a covariate", of_covariates)
    rewarded = np.isin(steps, trial_of[task["events"]["type"] == "reward"])[trial_of].astype(float)
    given = task | {"events": task["events"].assign(rewarded=rewarded)}
    for option, value, table in (
        ("modulators", "outcome_cue:rewarded", "contributions_"),
        ("covariates", "rewarded", "effects_"),
    ):
        found = getattr(SpikeModel(**{option: value}).fit(**given), table)
        p = found["p_value"][found.iloc[:, 1].isin(["outcome_cue" if option == "covariates" else value])]
        yield Figure(f"a real effect, the outcome, in --{option}: units of 8 with p < 0.05", (p < 0.05).sum())

    p = []
    for name in ("piriform-odors", "two-step-task"):
        given = tables(data(name))
        first, last = given["trials"]["start"].min(), given["trials"]["stop"].max()
        for _ in range(8):
            sham = rng.uniform(first, last, round((last - first) / 2))
            p += list(SpikeModel(amplitudes="fixed").fit(**given | {"events": sham}).units_["p_value"])
    yield _rejected("piriform and two-step task, events at random", p)

    clicks, p = tables(data("clicks")), []
    events, starts = clicks["events"], clicks["trials"]["start"].to_numpy()
    trial_of, moved = np.searchsorted(starts, events["time"] + 1e-6) - 1, events["type"] != "first_click"
    for shift in rng.integers(100, 558, 3):
        times = events["time"] + moved * (starts[(trial_of + shift) % len(starts)] - starts[trial_of])
        found = SpikeModel(**CLICKS).fit(**clicks | {"events": events.assign(time=times)}).contributions_
        p += list(found.query("term != 'first_click'")["p_value"])
    yield _rejected("clicks, another trial's clicks and movement", p)

    maze, p = maze_tables(), []
    for shift in rng.integers(300 * 60, len(maze["signals"]) - 300 * 60, 6):
        signals = pd.DataFrame(np.roll(maze["signals"], shift, axis=0), columns=maze["signals"].columns)
        model = SpikeModel(tuning="x:y,speed").fit(maze["spikes"], signals=signals.assign(time=maze["signals"]["time"]))
        p += list(model.contributions_["p_value"])
    yield _rejected("w-maze, the path shifted by minutes", p)


def maze_tables():
    """With the speed, in pixels a second, as a lab would take it from the smoothed path."""
    given = tables(data("w-maze"))
    steps = (
        given["signals"][["x", "y"]].rolling(61, win_type="gaussian", center=True, min_periods=1).mean(std=10).diff()
    )
    return given | {
        "signals": given["signals"].assign(speed=(60 * np.hypot(steps["x"], steps["y"])).clip(upper=200).bfill())
    }
