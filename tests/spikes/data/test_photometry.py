import numpy as np
import pandas as pd
import pytest

from respona.spikes.data import photometry
from tests.spikes.readers.helpers import advised, run

TIMES, ONSETS = np.arange(6000) / 20, np.arange(10, 290, 7.0)
SINCE = TIMES - ONSETS[(np.searchsorted(ONSETS, TIMES, "right") - 1).clip(0)]
TRUTH = 0.03 * np.exp(-SINCE.clip(0) / 0.4) * (SINCE >= 0)  # dF/F


def channels():
    """The signal and its control: both bleach, at different rates, and the animal jerks 2 s after each event."""
    rng = np.random.default_rng(0)
    motion = 1 - 0.04 * np.exp(-(((SINCE - 2) / 0.3) ** 2))
    signal, control = 2 + np.exp(-TIMES / 80), 1 + 0.2 * np.exp(-TIMES / 30)
    return [own * motion + rng.normal(0, 0.002, len(TIMES)) for own in (signal * (1 + TRUTH), control)]


def write_export(kind):
    signal, control = channels()
    turns = pd.DataFrame({"Timestamp": TIMES, "Region0G": np.where(np.arange(6000) % 2, signal, control)})
    if kind == "two files":
        turns[::2].to_csv("fp415.csv", index=False)
    table = {
        "flags": turns.assign(Flags=[16 + 7, *np.resize([18, 17], 5999)]),
        "wavelengths": turns.assign(LED=np.resize(["410 nm", "470 nm"], 6000)),
        "unmarked": turns,
        "unknown marks": turns.assign(k=np.resize([5, 9], 6000)),
        "two files": turns[1::2],
        "columns": pd.DataFrame({"time": TIMES, "CH1-410": control, "CH1-470": signal}),
    }[kind]
    table.to_csv("fp470.csv", index=False)


@pytest.mark.parametrize("kind", ["flags", "wavelengths", "unmarked", "unknown marks", "two files", "columns"])
def test_an_export_gives_the_sensors_own_change(here, kind):
    write_export(kind)
    line = "fp470.csv --noise gaussian"
    line = advised(line, "--leds") if kind.startswith("un") else line
    share, plain, raw = (run(f"{line} {more}") for more in ("--photometry dff", "", "--photometry raw"))
    ((name, found),), rows = share.traces.items(), np.round(next(iter(share.spikes.values())) * 20).astype(int)
    error = found - TRUTH[rows]
    assert error.std() < 0.002 and abs(error[np.abs(SINCE[rows] - 2) < 0.1].mean()) < 0.003  # of a jerk of 0.04
    np.testing.assert_allclose(plain.traces[name] / (1 + found), 2.26, rtol=0.01)
    np.testing.assert_allclose(raw.traces[name], channels()[0][rows])


def test_a_control_that_dips_with_the_sensor_takes_none_of_its_signal():
    control = 1 - 0.2 * TRUTH + np.random.default_rng(0).normal(0, 1e-4, 6000)
    np.testing.assert_allclose(photometry.corrected(TIMES, 2 + 2 * TRUTH, control, as_share=True), TRUTH, atol=1e-3)
