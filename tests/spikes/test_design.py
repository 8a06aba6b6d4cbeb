"""What is refused, and what is left out, before a fit."""

import numpy as np
import pandas as pd
import pytest

from respona import UserError
from respona.spikes import SpikeSettings
from respona.spikes.design import Design
from respona.spikes.recording import Recording

SPIKES, EVENTS = np.linspace(0, 600, 3001), np.arange(5.0, 595)
CUT = np.add.outer(np.arange(0, 600, 6), np.arange(0, 2, 0.1)).ravel()  # as if saved trial by trial


def plan(spikes=SPIKES, events=EVENTS, trials=None, **settings):
    return Design.plan(Recording.from_arrays(spikes, events, trials, settings.get("by")), SpikeSettings(**settings))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"spikes": {"a": [1, np.nan]}}, "unit a include nan at position 1"),
        ({"spikes": {"a": [1, 1e12]}}, "include 1e\\+12"),
        ({"spikes": {"unit": [1, 2], "time": [1.0]}}, "unequal lengths"),
        ({"spikes": pd.DataFrame({"unit": [1, None], "time": [1, 2]})}, "Row 2 has no unit"),
        ({"spikes": pd.DataFrame({"cell": [1], "time": [1]})}, "no column 'unit'"),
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
        ({"by": "odor"}, "no column 'odor'"),
        ({"trials": [[0, 5], [4, 9]]}, "overlap"),
        ({"trials": [[5, 2]]}, "stop after it starts"),
        ({"trials": [0, 5, 9]}, "a start and a stop"),
        ({"trials": [[1000, 2000]]}, "No event falls within the trials'"),
        ({"trials": [[0, 1e9]]}, "limit"),
        ({"events": {"time": EVENTS, "type": np.arange(len(EVENTS))}}, "590 kernels of 20 bins"),
        ({"events": np.linspace(1, 2, 20_000)}, "overlapping events"),
    ],
)
def test_mistakes_are_named(change, cause):
    with pytest.raises(UserError, match=cause):
        plan(**change)


def test_what_is_left_out_is_recorded():
    events = {"time": [30, 9.5, 30, 30, 100, 20], "type": ["a", "a", "a", "b", "c", "a"]}
    design = plan(events=events, trials=[[25, 40], [10, 20]])
    assert list(design.event_rows) == [1, 0, 3]
    assert design.kernel_names == ["a", "b"]
    assert [entry["which"] for entry in design.dropped] == [[4, 5], [2], ["c"]]


def test_without_trials_time_far_from_the_events_is_not_used():
    blocks = plan(spikes=np.r_[SPIKES, 1e9], events=EVENTS[100:200]).blocks
    assert (blocks.min(), blocks.max()) == (45, 265)


def test_units_come_in_natural_order():
    names = ["u10", "10", "u2", "9", "-1"]
    recording = Recording.from_arrays(pd.DataFrame({"Unit": names, "Time": range(5)}), [1])
    assert [(name, *times) for name, times in recording.spikes.items()] == [
        ("-1", 4),
        ("9", 3),
        ("10", 1),
        ("u2", 2),
        ("u10", 0),
    ]


def test_units_that_fire_only_after_events_are_not_taken_for_cut():
    assert np.diff(plan([CUT, CUT + 0.01], np.arange(0, 600, 6), window=(0, 2)).blocks).sum() > 595


def test_trials_after_the_recording_stopped_are_not_silence():
    trials = np.arange(0, 700, 10)[:, None] + (1, 9)
    design = plan(trials=trials)
    assert design.blocks.max() == 599 and design.dropped[0]["which"] == trials[60:].tolist()
    assert plan(SPIKES[::100], trials=trials).blocks.max() == 699  # five spikes were due: it may be silence


def test_a_series_keeps_its_units_and_an_empty_by_pools_the_events():
    table = pd.DataFrame({"unit": [7, 9, 7], "time": [1.0, 2, 3]})
    for series in (table.set_index("unit")["time"], table.groupby("unit")["time"].apply(np.array)):
        recording = Recording.from_arrays(series, {"time": [1, 2], "type": ["a", "b"]}, by="")
        assert {unit: list(times) for unit, times in recording.spikes.items()} == {"7": [1, 3], "9": [2]}
        assert recording.kernel_names == ["all"]
