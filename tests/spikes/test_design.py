"""What is refused, and what is left out, before a fit."""

import numpy as np
import pandas as pd
import pytest

from respona import UserError
from respona.spikes import SpikeSettings
from respona.spikes.design import Design
from respona.spikes.recording import Recording

SPIKES, EVENTS = np.linspace(0, 600, 3001), np.arange(5.0, 595)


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
