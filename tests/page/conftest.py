"""Runs that have what tripped the report up on real recordings."""

import numpy as np
import pandas as pd
import pytest

import respona
from tests.spikes.helpers import bump, draw


def fitted(folder, name, spikes, events, **settings):
    units = np.repeat(list(spikes), [*map(len, spikes.values())])
    pd.DataFrame({"unit": units, "time": np.concatenate(list(spikes.values()))}).to_csv(
        folder / "spikes.csv", index=False
    )
    events.to_csv(folder / "events.csv", index=False)
    result = respona.spikes.fit(folder / "spikes.csv", events=folder / "events.csv", out=folder / name, **settings)
    return folder / name / "report.html", result


@pytest.fixture(scope="session")
def odors(tmp_path_factory):
    """15 odors of 10 trials, and 22 units. Unit 5 rises to odor 2 and falls to odor 11, unit 1 rises to odor 2, and
    unit 12 rises a little to all."""
    rng = np.random.default_rng(0)
    times, odor = 2 + 4.0 * np.arange(150), rng.permutation(np.arange(150) % 15 + 1)
    responses = {
        5: [(times[odor == 2], 2.5 * bump(0.15, 0.2)), (times[odor == 11], -3 * bump(0.4))],
        1: [(times[odor == 2], 2 * bump(0.15))],
        12: [(times, 0.3 * bump(0.3))],
    }
    spikes = {unit: draw(rng, 604, 15 if unit == 5 else 6, responses.get(unit, ())) for unit in range(22)}
    events = pd.DataFrame({"time": times, "odor": odor})
    return fitted(tmp_path_factory.mktemp("odors"), "piriform", spikes, events, by="odor", bin=0.1)


@pytest.fixture(scope="session")
def task(tmp_path_factory):
    """300 trials, in which the outcome always follows the choice by 0.4 s. Small rewards bring a late dip."""
    rng = np.random.default_rng(1)
    starts = 2 + 5.0 * np.arange(300) + rng.random(300)
    rewards, sizes = starts + 1.7 + rng.random(300), rng.choice([1, 2, 3, 4, 5], 300)
    late = 1.2 * bump(0.05) + 0.5 * (sizes - 3.0)[:, None] * bump(0.15, 0.2)
    names = ["<script>alert(1)</script>", "=1+1", "007", "NA", "<a href='https://example.org'>x</a>", "$a^$"]
    spikes = {
        name: draw(rng, 1506, 12, [(starts, bump(0.05 + 0.05 * at)), (rewards, late)]) for at, name in enumerate(names)
    }
    events = pd.DataFrame({"time": np.r_[starts, starts + 0.4, rewards], "size": np.r_[np.full(600, np.nan), sizes]})
    events["type"] = np.repeat(["choice", "<b>outcome", "reward"], 300)
    folder = tmp_path_factory.mktemp("task")
    pd.DataFrame({"unit": names, "area": ["<i>A", "B"] * 3}).to_csv(folder / "units.csv", index=False)
    model = {"bin": 0.1, "modulators": "reward:size", "compare": "choice,reward", "units": folder / "units.csv"}
    return fitted(folder, "task", spikes, events, **model)
