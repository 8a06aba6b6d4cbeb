"""A whole simulated task, whose units are refractory, burst and drift."""

import json

import pandas as pd

from benchmarks.measure import Figure, command, timed, tool

MODEL = (
    "--windows", "cue=0:0.6,move=-0.6:0.3,reward=0:1,lick=0:0.2,sound=0:0.3", "--duration", "duration",
    "--modulators", "cue:contrast,cue:value,move:choice,reward:size", "--filters", "speed=-0.3:0.3,pupil=0:0.3",
    "--tuning", "position",
)  # fmt: skip
TARGETS = {
    "power": (0.88, None),
    "false_share": (None, 0.05),
    "absent_terms_under_0.05": (None, 0.07),
    "slow_shams_under_0.05": (None, 0.08),
    "kernel_cosine_median": (0.97, None),
    "tuning_correlation_median": (0.99, None),
}
FIRST_UNSEEN_SEED = 10


def fitted(scratch, seed, units=60, trials=300):
    session, run = scratch / f"{seed}-{units}-{trials}", scratch / "run"
    tool("task_session", "write", session, "--units", units, "--trials", trials, "--seed", FIRST_UNSEEN_SEED + seed)
    files = [word for name in ("events", "trials", "signals") for word in (f"--{name}", session / f"{name}.csv")]
    cost = command("spikes", "fit", session / "spikes.csv", *files, *MODEL, "--out", run, "--overwrite", "--no-report")
    return json.loads(tool("task_session", "score", session, run)), cost


def accuracy(scratch, seed):
    scores, costs = zip(*(fitted(scratch, own) for own in range(seed, seed + 5)), strict=True)
    for name, values in pd.DataFrame(scores).items():
        yield Figure(f"{name} ({values.min():.3f} to {values.max():.3f})", values.mean(), *TARGETS[name])
    yield timed("60 units, 300 trials, median of five", sorted(costs)[2], "unrolled", 2, megabytes=1000)


def sizes(scratch, seed):
    usual = fitted(scratch, seed)[1]
    for name, size in (("units", {"units": 600}), ("trials", {"trials": 3000})):
        yield timed(f"ten times the {name}", cost := fitted(scratch, seed, **size)[1], "unrolled")
        yield Figure("times the time", cost[0] / usual[0], at_most=12)
