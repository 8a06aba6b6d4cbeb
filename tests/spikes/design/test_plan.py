"""What is refused, and what is left out, before a fit."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from respona import UserError
from respona.spikes import SpikeSettings
from respona.spikes.data.recording import Recording
from respona.spikes.design.plan import Design

SPIKES, EVENTS = np.linspace(0, 600, 3001), np.arange(5.0, 595)
BREATHS = np.arange(0, 600, 0.4)
CUT = np.add.outer(np.arange(0, 600, 6), np.arange(0, 2, 0.1)).ravel()  # as if saved trial by trial


def read(spikes, events, trials=None, phase=None, **settings):
    return Recording.from_arrays(spikes, events, trials, phase, SpikeSettings.parse(settings))


def plan(spikes=SPIKES, events=EVENTS, trials=None, phase=None, **settings):
    return Design.plan(read(spikes, events, trials, phase, **settings), SpikeSettings.parse(settings))


def seen(design):
    indices = np.sort(np.concatenate([own.seen(design.inputs, design.blocks) for own in design.kernels.values()]))
    return SimpleNamespace(rows=design.inputs.events.rows[indices], onsets=design.inputs.events.onsets[indices])


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"spikes": {"a": [1, np.nan]}}, "unit a include nan at position 1"),
        ({"spikes": {"a": [1, 1e12]}}, "include 1e\\+12"),
        ({"spikes": {"unit": [1, 2], "time": [1.0]}}, "unequal lengths"),
        ({"spikes": pd.DataFrame({"unit": [1, None], "time": [1, 2]})}, "Row 2 has no unit"),
        ({"spikes": pd.DataFrame({"who": [1], "time": [1]})}, "no column 'unit'"),
        ({"spikes": {1: [1], "1": [2]}}, "same name"),
        ({"spikes": "spikes.csv"}, "respona.spikes.fit"),
        ({"spikes": []}, "no spikes"),
        ({"spikes": SPIKES * 1000}, "milliseconds or samples"),
        ({"spikes": SPIKES[:400] * 1000, "events": EVENTS[:70] * 1000}, "milliseconds or samples"),
        ({"spikes": np.c_[SPIKES, SPIKES]}, "two columns"),
        ({"spikes": [CUT, CUT + 0.01], "events": EVENTS[1::6]}, "silent together for 6.% of the time.*--trials"),
        ({"events": []}, "no events"),
        ({"events": pd.to_timedelta(EVENTS, "s")}, "numbers of seconds"),
        ({"events": EVENTS + 700}, "No event falls within the spikes' 0 to 600 s \\(events: 705 to 1294 s\\)"),
        ({"events": (EVENTS - 5) * 1000}, "Only 1 of 590 events"),
        ({"events": {"time": [1, 2], "type": ["a"]}}, "unequal lengths"),
        ({"events": {"time": [1, 2], "type": ["Cue", "cue"]}}, "letter case"),
        ({"events": None, "kernels": 2}, "--kernels needs the events"),
        ({"events": None, "phase": BREATHS}, "--phase needs the events"),
        ({"events": None, "window": (-1, 1)}, "Start the window at 0"),
        ({"events": None, "trials": [[1000, 2000]]}, "different clocks"),
        ({"events": None, "bin": 0.0001, "window": (0, 0.1)}, "bins to search.*limit"),
        ({"align": True}, "--align needs the breathing"),
        ({"phase": BREATHS + 5000}, "no breath.*different clocks"),
        ({"phase": BREATHS[:400]}, "Most events.*no breath"),
        ({"phase": BREATHS * 1000}, "Breaths last 400 s"),
        ({"phase": BREATHS, "inhalation": "falling"}, "holds onset times"),
        ({"phase": {"time": SPIKES / 10, "a": SPIKES**2, "b": -SPIKES}}, "any of the columns 'a', 'b'"),
        ({"penalty": 1}, "--penalty needs --method unrolled"),
        ({"slot": 0.002}, "--slot needs --noise binomial"),
        ({"sample_rate": 30_000}, "some are not whole"),
        ({"covariates": "dose"}, "no column 'dose'"),
        ({"events": {"time": [3, 1, 2], "dose": ["3 mM", "1", "2"]}, "covariates": "dose"}, "'3 mM' in row 1"),
        ({"events": {"time": [1, 2, 3], "dose": ["1", "2", "3 mM"]}, "covariates": "dose"}, "'3 mM' in row 3"),
        ({"noise": "gaussian"}, "--sample-rate"),
        ({"noise": "gaussian", "spikes": {"unit": [1] * 5, "time": range(5)}}, "leave out --noise gaussian"),
        ({"noise": "gaussian", "spikes": {"time": SPIKES, "a": SPIKES}, "sample_rate": 30}, "5 rows a second"),
        ({"noise": "gaussian", "spikes": {"time_ms": SPIKES, "a": SPIKES}, "sample_rate": 5}, "'time_ms' is in ms"),
        ({"noise": "gaussian", "spikes": np.zeros((3, 900)), "sample_rate": 5}, "a row for each sample"),
        ({"by": "odor"}, "no column 'odor'"),
        ({"trials": [[0, 5], [4, 9]]}, "overlap"),
        ({"trials": [[5, 2]]}, "stop after it starts"),
        ({"trials": [0, 5, 9]}, "a start and a stop"),
        ({"trials": [[1000, 2000]]}, "No event falls within the trials'"),
        ({"trials": [[0, 1e9]]}, "limit"),
        ({"events": {"time": EVENTS, "type": np.arange(len(EVENTS))}}, "bins of 590 kernels"),
        ({"events": np.linspace(1, 3, 40_000)}, "overlapping events"),
    ],
)
def test_mistakes_are_named(change, cause):
    with pytest.raises(UserError, match=cause):
        plan(**change)


def test_what_is_left_out_is_recorded():
    events = {"time": [30, 9.5, 30, 30, 100, 20], "type": ["a", "a", "a", "b", "c", "a"]}
    design = plan(events=events, trials=[[25, 40], [10, 20]])
    assert list(seen(design).rows) == [1, 0, 3]
    assert list(design.kernels) == ["a", "b"]
    assert [entry["which"] for entry in design.dropped] == [[4, 5], [2], ["c"]]


def test_without_trials_time_far_from_the_events_is_not_used():
    blocks = plan(spikes=np.r_[SPIKES, 1e9], events=EVENTS[100:200]).blocks.spans
    assert (blocks.min(), blocks.max()) == (45, 265)


def test_units_come_in_natural_order():
    names = ["u10", "10", "u2", "9", "-1"]
    recording = read(pd.DataFrame({"Unit": names, "Time": range(5)}), [1])
    assert [(name, *times) for name, times in recording.spikes.items()] == [
        ("-1", 4),
        ("9", 3),
        ("10", 1),
        ("u2", 2),
        ("u10", 0),
    ]


def test_units_that_fire_only_after_events_are_not_taken_for_cut():
    assert np.diff(plan([CUT, CUT + 0.01], np.arange(0, 600, 6), window=(0, 2)).blocks.spans).sum() > 595


def test_trials_after_the_recording_stopped_are_not_silence():
    trials = np.arange(0, 700, 10)[:, None] + (1, 9)
    design = plan(trials=trials)
    assert design.blocks.spans.max() == 599 and design.dropped[0]["which"] == trials[60:].tolist()
    assert plan(SPIKES[::100], trials=trials).blocks.spans.max() == 699  # five spikes were due: it may be silence


def test_a_series_keeps_its_units_and_an_empty_by_pools_the_events():
    table = pd.DataFrame({"unit": [7, 9, 7], "time": [1.0, 2, 3]})
    for series in (table.set_index("unit")["time"], table.groupby("unit")["time"].apply(np.array)):
        recording = read(series, {"time": [1, 2], "type": ["a", "b"]}, by="")
        assert {unit: list(times) for unit, times in recording.spikes.items()} == {"7": [1, 3], "9": [2]}
        assert recording.events.names == ["all"]


def test_sample_numbers_become_seconds():
    assert list(read({"a": [30_000, 45_000]}, [1], sample_rate=30_000).spikes["a"]) == [1, 1.5]


def test_fixed_delays_are_named_and_jittered_ones_are_not():
    rng, cue = np.random.default_rng(0), np.arange(2.0, 590, 3)
    jittered, kinds = cue + rng.uniform(0.1, 0.6, len(cue)), ["cue"] * len(cue) + ["reward"] * len(cue)
    assert (
        "'reward' always comes 0.4 s after 'cue'"
        in plan(events={"time": np.r_[cue, cue + 0.4], "type": kinds}).confounds[0].note
    )
    assert "comes 0 s after" in plan(events={"time": np.r_[cue, cue], "type": kinds}).confounds[0].note
    assert "every 0.25 s" in plan(events=np.arange(2, 590, 0.25)).confounds[0].note
    for events in ({"time": np.r_[cue, jittered], "type": kinds}, np.r_[cue, cue + 1.5], rng.uniform(2, 100, 6000)):
        assert not plan(events=events).confounds


def test_aligned_events_wait_for_the_next_breath():
    design = plan(events=[10.1, 10.3, 20.5, 700], trials=[[0, 600]], phase=BREATHS, align=True)
    np.testing.assert_allclose(seen(design).onsets, [10.4, 10.4, 20.8])
    np.testing.assert_allclose(design.inputs.event_phases, np.array([0.25, 0.75, 0.25]) * 2 * np.pi)
