import numpy as np
import pandas as pd
import pytest


@pytest.fixture(scope="module")
def session():
    """Times lie on both streams' samples, so that every format holds the same."""
    rng = np.random.default_rng(0)
    onsets = np.cumsum(rng.integers(5, 15, 55)) / 10
    trains = [np.r_[rng.uniform(0, 60, 300), (onsets + rng.gamma(4, 0.04, (2, 55))).ravel()] for _ in range(3)]
    times = np.concatenate([np.sort(train) for train in trains]).round(4)
    return pd.DataFrame({"unit": np.repeat([1, 2, 3], 410), "time": times}), onsets + 0.0125


@pytest.fixture(scope="module")
def aligned():
    """Spikes of three units in 20 trials, from -1 to 2 s in each, on a grid of bins' centres."""
    rng = np.random.default_rng(1)
    unit, trial, bins = np.nonzero(rng.random((3, 20, 300)) < 0.1)
    return pd.DataFrame({"unit": unit + 1, "trial": trial + 1, "time": (bins / 100 - 0.995).round(3)})


@pytest.fixture
def here(tmp_path, monkeypatch, session):
    """A working folder with spikes.csv and events.csv."""
    monkeypatch.chdir(tmp_path)
    session[0].to_csv("spikes.csv", index=False)
    pd.DataFrame({"time": session[1]}).to_csv("events.csv", index=False)
    return tmp_path
