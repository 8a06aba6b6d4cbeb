import json
import time

import numpy as np
import pandas as pd

import respona
from benchmarks.measure import SHARED, Figure, command, tool, yardstick


def _fit(folder, out, *options):
    tables = [next(folder.glob("spikes.csv*")), "--events", folder / "events.csv", "--trials", folder / "trials.csv"]
    return command("spikes", "fit", *tables, "--out", out, "--overwrite", *options)


def odor(scratch, seed):
    session, run = scratch / "session", scratch / "run"
    tool("odor_session", "write", session, "--seed", seed)
    yield Figure("whole command with its report, seconds", min(_fit(session, run)[0] for _ in range(2)))
    seconds, megabytes = sorted(_fit(session, run, "--no-report") for _ in range(3))[1]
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

    result, truth = respona.load(run), np.load(session / "truth.npz")
    kernels = np.array([np.interp(result.lags, truth["lags"], kernel) for kernel in truth["kernels"]])
    responsive = kernels.any(axis=1)
    norms = np.linalg.norm(kernels[responsive], axis=1, keepdims=True)
    amplitudes, found = truth["amplitudes"][responsive] * norms, result.amplitude_values[responsive]
    yield Figure(
        "kernel intervals, coverage", _coverage(kernels[responsive] / norms, result.kernel_values[responsive, 0])
    )
    yield Figure("amplitude intervals, coverage", _coverage(amplitudes, found))
    slopes = [np.polyfit(estimate, true, 1)[0] for estimate, true in zip(found[..., 0], amplitudes, strict=True)]
    yield Figure("slope of true on estimated amplitude, median unit", np.median(slopes))
    yield Figure("bits per spike, unresponsive units", result.bits_per_spike[~responsive].mean())


def _coverage(truth, estimates):
    return ((estimates[..., 1] <= truth) & (truth <= estimates[..., 2])).mean()


def recordings(scratch, seed):
    for name, options in {
        "piriform-odors": ("--by", "odor"),
        "two-step-task": (),
        "whisker-thalamus": ("--bin", 0.005, "--window", 0, 0.125),
    }.items():
        seconds, megabytes = _fit(SHARED / "data" / name, scratch / name, "--no-report", *options)
        result = respona.load(scratch / name)
        parts = (result.kernel_values, result.amplitude_values, result.bits_per_spike)
        finite = np.mean([all(np.isfinite(part[unit]).all() for part in parts) for unit in range(len(result.statuses))])
        yield Figure(f"{name}: share of units with finite results", finite, at_least=1)
        yield Figure(f"{name}: bits per spike", result.scores["bits_per_spike"])
        yield Figure(f"{name}: seconds", seconds)
        yield Figure(f"{name}: peak memory, MB", megabytes)

    spikes = pd.read_csv(SHARED / "data/whisker-thalamus/spikes.csv.gz")
    for unit, kernel in result.kernels.groupby("unit"):
        lags = np.subtract.outer(spikes["time"][spikes["unit"] == unit].to_numpy(), result.event_times)
        log_psth = np.log(np.histogram(lags, result.settings.lag_edges)[0] + 0.5)
        yield Figure(f"{unit}: peak, ms", 1000 * kernel["lag"][kernel["value"].idxmax()], at_least=5, at_most=20)
        yield Figure(
            f"{unit}: correlation with the log PSTH", np.corrcoef(log_psth, kernel["value"])[0, 1], at_least=0.9
        )


def sizes(scratch, seed):
    for units, trials in ((2, 10), (25, 1500), (388, 150)):
        session = scratch / f"{units}-{trials}"
        tool("odor_session", "write", session, "--units", units, "--trials", trials, "--seed", seed + 100)
        seconds, megabytes = _fit(session, scratch / "run", "--no-report")
        yield Figure(f"{units} units, {trials} trials: seconds", seconds)
        yield Figure(f"{units} units, {trials} trials: peak memory, MB", megabytes)
