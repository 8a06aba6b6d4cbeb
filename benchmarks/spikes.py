import json
import time

import numpy as np
import pandas as pd

import respona
from benchmarks.arrays import Arrays
from benchmarks.measure import ON_DEVICE, Figure, command, data, tool, yardstick


def fit(folder, out, *options):
    tables = [next(folder.glob("spikes.csv*")), "--events", folder / "events.csv", "--trials", folder / "trials.csv"]
    return command("spikes", "fit", *tables, "--out", out, "--overwrite", *options)


def odor(scratch, seed):
    session, run = scratch / "session", scratch / "run"
    tool("odor_session", "write", session, "--seed", seed)
    yield Figure("whole command with its report, seconds", min(fit(session, run)[0] for _ in range(2)))
    seconds, megabytes = sorted(fit(session, run, "--no-report") for _ in range(3))[1]
    yield Figure("whole command, median of three, seconds", seconds)
    yield Figure("`unrolled` yardstick, seconds", yardstick("unrolled"))
    yield Figure("whole command, yardsticks", seconds / yardstick("unrolled"), at_most=0.55)
    yield Figure("peak memory, MB", megabytes, at_most=400)
    tables, start = (
        [pd.read_csv(session / f"{name}.csv") for name in ("spikes", "events", "trials")],
        time.perf_counter(),
    )
    respona.spikes.SpikeModel().fit(*tables)
    yield Figure("SpikeModel.fit, seconds", time.perf_counter() - start)

    scores = json.loads(tool("odor_session", "score", session, run))
    yield Figure("kernel cosine, median", scores["kernel_cosine_median"], at_least=0.993)
    yield Figure("kernel cosine, worst", scores["kernel_cosine_worst"], at_least=0.96)
    yield Figure("amplitude correlation", scores["amplitude_correlation_mean"], at_least=0.455)


def unrolled(scratch, seed):
    session, run = scratch / "session", scratch / "run"
    tool("odor_session", "write", session, "--seed", seed)
    seconds, megabytes = min(fit(session, run, "--no-report", "--method", "unrolled", *ON_DEVICE) for _ in range(2))
    scores = json.loads(tool("odor_session", "score", session, run))
    yield Figure("kernel cosine, median", scores["kernel_cosine_median"], at_least=0.975)
    yield Figure("kernel cosine, worst", scores["kernel_cosine_worst"])
    yield Figure("amplitude correlation", scores["amplitude_correlation_mean"], at_least=0.41)
    yield Figure("whole command, seconds", seconds)
    yield Figure("whole command, yardsticks", seconds / yardstick("unrolled"), at_most=2.6)
    yield Figure("peak memory, MB", megabytes)


def phase(scratch, seed):
    session, run = scratch / "session", scratch / "run"
    tool("odor_session", "write", session, "--seed", seed)
    seconds, megabytes = fit(session, run, "--no-report", "--phase", session / "inhalations.csv")
    scores, truth = json.loads(tool("odor_session", "score", session, run)), np.load(session / "truth.npz")
    errors = np.angle(np.exp(1j * (respona.load(run).units["preferred_phase"].to_numpy() - truth["phase"])), deg=True)
    errors = np.nan_to_num(np.abs(errors[truth["kernels"].any(axis=1)]), nan=180)
    yield Figure("amplitude correlation", scores["amplitude_correlation_mean"], at_least=0.54)
    yield Figure("preferred phase, median error in degrees", np.median(errors), at_most=15)
    yield Figure("whole command, seconds", seconds)
    yield Figure("peak memory, MB", megabytes)

    made = respona.spikes.simulate(100, 150, seed, breathing=1.0)
    result, responds = Arrays(made.fit()), made.kernels.any(axis=1)
    yield Figure(
        "breathing, untuned: share of 80 responsive with phase_p < 0.05", (result.phase_p[responds] < 0.05).mean()
    )
    yield Figure(
        "breathing, untuned: share given a preferred phase", np.isfinite(result.preferred_phase).mean(), at_most=0.05
    )
    made = respona.spikes.simulate(100, 150, seed, breathing=1.0, strength=0)
    for align in (False, True):
        name, result = f"breathing, no response{', aligned' * align}", Arrays(made.fit(align=align))
        yield Figure(f"{name}: share of 100 with p < 0.05", (result.p_values < 0.05).mean())
        yield Figure(f"{name}: share called responsive", result.responsive.mean(), at_most=0.05)


def designs(scratch, seed):
    made = respona.spikes.simulate(25, 150, seed, burst=3)
    result, times = Arrays(made.fit()), made.events["time"].to_numpy()
    yield Figure(
        "bursts of three: kernel cosine, median", made.recovery(result)["kernel_cosine"].median(), at_least=0.97
    )
    cosines = []
    for unit in np.flatnonzero(made.kernels.any(axis=1)):
        spikes = made.spikes["time"][made.spikes["unit"] == unit]
        psth = np.log(np.diff(np.searchsorted(spikes, times[:, None] + np.linspace(0, 1, 21))).sum(0))
        psth, true = psth - psth[-4:].mean(), np.interp(result.lags, made.lags, made.kernels[unit])
        cosines.append(psth @ true / np.linalg.norm(psth) / np.linalg.norm(true))
    yield Figure("bursts of three: the log PSTH's, less its tail", np.median(cosines))

    made, start = respona.spikes.simulate(25, 150, seed, kernels=2), time.perf_counter()
    result = made.fit()
    yield Figure("two components: seconds", time.perf_counter() - start)
    for name, own in made.recovery(result).groupby("kernel"):
        yield Figure(f"two components: cosine of {name}, median", own["kernel_cosine"].median(), at_least=0.9)
        yield Figure(f"two components: cosine of {name}, worst", own["kernel_cosine"].min())
        yield Figure(f"two components: share of {name} at 0.9 or more", (own["kernel_cosine"] >= 0.9).mean())
    yield Figure("two components: share called distinct", result.responses.query("responsive")["distinct"].mean())
    result = respona.spikes.simulate(25, 150, seed).fit(kernels=2)
    yield Figure(
        "one component fitted as two: share called distinct", result.responses.query("responsive")["distinct"].mean()
    )


def recordings(scratch, seed):
    for name, options in {
        "piriform-odors": ("--by", "odor"),
        "two-step-task": (),
        "whisker-thalamus": ("--bin", 0.005, "--window", 0, 0.125),
    }.items():
        seconds, megabytes = fit(data(name), scratch / name, "--no-report", *options)
        result = respona.load(scratch / name)
        yield Figure(f"{name}: share of units that are fitted", (result.units["status"] == "ok").mean(), at_least=1)
        yield Figure(f"{name}: bits per spike, median", result.units["bits_per_spike"].median())
        yield Figure(f"{name}: seconds", seconds)
        yield Figure(f"{name}: peak memory, MB", megabytes)

    spikes = pd.read_csv(data("whisker-thalamus/spikes.csv.gz"))
    for unit, kernel in result.kernels.groupby("unit"):
        lags = np.subtract.outer(spikes["time"][spikes["unit"] == unit].to_numpy(), result.amplitudes["time"].unique())
        log_psth = np.log(np.histogram(lags, np.arange(26) * 0.005)[0] + 0.5)
        yield Figure(f"{unit}: peak, ms", 1000 * kernel["lag"][kernel["change"].idxmax()], at_least=5, at_most=20)
        yield Figure(
            f"{unit}: correlation with the log PSTH", np.corrcoef(log_psth, kernel["change"])[0, 1], at_least=0.9
        )
