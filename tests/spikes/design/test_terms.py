"""Each term's columns against a slow and obvious twin."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.interpolate import RegularGridInterpolator

from respona import UserError
from respona.spikes import SpikeSettings
from respona.spikes.data.clock import ticks
from respona.spikes.data.recording import Recording
from respona.spikes.design.plan import Design, check_names
from respona.spikes.design.terms.base import from_spans

SEEDS = st.integers(0, 2**16)
TIMES = np.arange(0, 100.001, 0.01)


def planned(events=None, signals=None, **settings):
    settings = SpikeSettings.parse(settings)
    recording = Recording.from_arrays(np.linspace(0, 100, 500), events, [[0, 100]], None, settings, signals=signals)
    check_names([design := Design.plan(recording, settings)], settings)
    return design


def columns_at(design, key, times):
    term = next(term for term in design.terms if term.key == key)
    return term, term.columns(design.inputs, ticks(times)).toarray()


@given(SEEDS)
def test_spans_add_up_where_they_overlap(seed):
    rng = np.random.default_rng(seed)
    moments, starts = np.sort(rng.integers(0, 100, 40)), rng.integers(-10, 110, 30)
    stops, column_of, values = starts + rng.integers(0, 30, 30), rng.integers(0, 4, 30), rng.normal(size=30)
    by_hand = ((starts <= moments[:, None]) & (moments[:, None] < stops)) * values @ np.eye(4)[column_of]
    np.testing.assert_allclose(from_spans(moments, starts, stops, column_of, values, 4).toarray(), by_hand, atol=1e-5)


@given(SEEDS)
def test_kernels_and_modulators_count_the_events_at_each_of_their_own_lags(seed):
    rng = np.random.default_rng(seed)
    events = pd.DataFrame({"time": rng.uniform(2, 98, 80), "type": ["a", "b"] * 40, "size": rng.normal(size=80)})
    design, times = (
        planned(events, windows="b=-0.3:0.2", modulators="b:size", bin=0.1),
        np.sort(rng.uniform(0, 100, 99)),
    )
    a, b = (events[events["type"] == name] for name in "ab")
    for key, own, weights, start, size in [
        ("kernel a", a, np.ones(40), 0, 10),
        ("kernel b", b, np.ones(40), -0.3, 5),
        ("modulator b:size", b, (b["size"] - b["size"].mean()) / b["size"].std(), -0.3, 5),
    ]:
        at_lag = np.floor((times[:, None] - own["time"].to_numpy() - start) / 0.1)[..., None] == np.arange(size)
        np.testing.assert_allclose(columns_at(design, key, times)[1], np.array(weights) @ at_lag, atol=1e-5)


def test_an_event_that_lasts_keeps_its_last_value_until_its_end_undoes_it():
    events = {"time": [10, 20, 30], "type": ["tone", "tone", "cue"], "lasts": [2, 0.1, None]}
    design, step_response = planned(events, duration="lasts", window=(0, 0.3), bin=0.1), np.array([3.0, 2, 1])
    times = [9.95, 10.05, 10.15, 10.25, 11.95, 12.05, 12.15, 12.25, 20.05, 20.15, 20.25, 20.35]
    columns = columns_at(design, "kernel tone", np.array(times))[1]
    np.testing.assert_allclose(columns @ step_response, [0, 3, 2, 1, 1, -2, -1, 0, 3, -1, -1, 0])
    assert not design.kernels["cue"].duration


def test_a_filter_holds_the_signals_mean_over_each_bin_of_lag():
    design = planned(signals={"time": TIMES, "wheel": np.sin(3 * TIMES)}, filters="wheel=-0.2:0.3", bin=0.1)
    term, columns = columns_at(design, "filter wheel", times := np.arange(5.05, 90, 1.3))
    by_hand = np.diff(np.cos(3 * (times[:, None] - term.edges))) / 0.3
    np.testing.assert_allclose(columns * term.scale + term.centre, by_hand, atol=1e-3)
    assert term.scale == pytest.approx(0.5**0.5, rel=0.01)


def test_a_map_is_bilinear_between_its_knots_and_says_nothing_in_a_gap():
    x, y = np.where((TIMES > 40) & (TIMES < 50), np.nan, np.sin(TIMES)), np.cos(2.7 * TIMES)
    design = planned(signals={"time": TIMES, "x": x, "y": y}, tuning="x:y")
    term, columns = columns_at(design, "tuning x:y", times := np.arange(1.025, 99, 0.7))
    values, gap = np.zeros(term.grid_shape), (times > 40) & (times < 50)
    values.flat[term.visited] = np.random.default_rng(0).normal(size=term.size)
    at = np.c_[
        np.interp(times, TIMES, x).clip(*term.axes[0][[0, -1]]), np.interp(times, TIMES, y).clip(*term.axes[1][[0, -1]])
    ]
    by_hand = RegularGridInterpolator(term.axes, values)(at[~gap])
    np.testing.assert_allclose(columns[~gap] @ values.flat[term.visited], by_hand, atol=1e-4)
    assert not columns[gap].any()
    np.testing.assert_array_equal(columns_at(design, "missing x", times)[1][:, 0], gap)


@pytest.mark.parametrize("turn", [2 * np.pi, 360])
def test_an_angle_goes_the_short_way_round(turn):
    slow = np.arange(0, 100.1, 0.1)
    design = planned(signals={"time": slow, "heading": (slow / 2.03 % 1) * turn}, tuning="heading", circular="heading")
    term, columns = columns_at(design, "tuning heading", times := np.arange(1.025, 99, 0.05))
    middles = (np.floor(times / term.step) + 0.5) * term.step
    by_hand = np.cos(2 * np.pi * middles / 2.03)
    np.testing.assert_allclose(columns @ np.cos(2 * np.pi * term.labels()["x"] / turn), by_hand, atol=0.01)


def test_the_matrix_is_cut_wherever_a_column_changes():
    rng = np.random.default_rng(0)
    events = {"time": rng.uniform(2, 98, 60), "size": rng.normal(size=60), "lasts": rng.uniform(0.1, 2, 60)}
    signals = {"time": TIMES, "x": np.where(TIMES // 7 == 3, np.nan, np.sin(TIMES))}
    design = planned(events, signals, duration="lasts", modulators="all:size", filters="x=0:0.2", tuning="x")
    matrix, times = design.matrix, np.sort(rng.uniform(0, 100, 3000))
    direct = np.hstack([term.columns(design.inputs, ticks(times)).toarray() for term in design.terms])
    np.testing.assert_allclose(matrix.columns[matrix.rows_of(times)].toarray(), direct, atol=1e-5)
    assert matrix.seconds.sum() == pytest.approx(100)


EVENTS = {"time": np.arange(2.0, 98), "type": ["a", "b"] * 48, "same": [1] * 96, "lasts": [1, -1] * 48}
EVENTS |= {"ms": [500] * 96, "clock": 1.7e9 + EVENTS["time"]}
SIGNALS = {"time": TIMES, "x": np.sin(TIMES), "flat": 0 * TIMES}


@pytest.mark.parametrize(
    ("signals", "settings", "cause"),
    [
        (None, {"windows": "c=0:1"}, "--windows names 'c', and the event types are 'a', 'b'"),
        (None, {"windows": "a=1"}, "needs a start and a stop"),
        (None, {"modulators": "a:dose"}, "no column 'dose'"),
        (None, {"modulators": "a:same"}, "does not vary"),
        (None, {"duration": "ms"}, "Are these milliseconds"),
        (None, {"compare": 3}, "two different event types"),
        (None, {"compare": [["a", "b"], 3, 4]}, "two different event types"),
        (None, {"groups": {"both": 3}}, "two terms or more"),
        (None, {"modulators": [1]}, "needs a type and a column"),
        (SIGNALS, {"tuning": [1]}, "no signal '1'"),
        (None, {"covariates": "same"}, "does not vary"),
        (None, {"duration": "lasts"}, "events of 'b' last"),
        (None, {"compare": "a,b", "windows": "a=0:2"}, "one window"),
        (None, {"groups": "both=a+c"}, "has 'c', and the terms are"),
        (None, {"tuning": "x"}, "no --signals were given"),
        (SIGNALS, {}, "Say how the signals act"),
        (SIGNALS, {"tuning": "flat"}, "does not vary"),
        (SIGNALS, {"tuning": "x", "circular": "x"}, "no full turn"),
        (SIGNALS | {"time": TIMES + 500}, {"filters": "x=0:1"}, "different clocks"),
        (SIGNALS | {"time": TIMES * 1000}, {"tuning": "x"}, "milliseconds or samples"),
        (SIGNALS, {"tuning": "x:X"}, "one signal, or two"),
        (SIGNALS, {"tuning": "x", "circular": "x=turn"}, "a number above zero"),
        (SIGNALS, {"tuning": "x", "circular": "x=inf"}, "a number above zero"),
    ],
)
def test_mistakes_in_a_model_are_named(signals, settings, cause):
    with pytest.raises(UserError, match=cause):
        planned(EVENTS, signals, **settings)


@pytest.mark.parametrize(("name", "settings"), [("a:dose", {"modulators": "a:dose"}), ("a/1", {"kernels": 2})])
def test_an_event_type_may_not_have_another_kernels_name(name, settings):
    with pytest.raises(UserError, match="names both an event type"):
        planned(EVENTS | {"type": ["a", name] * 48, "dose": np.arange(96)}, **settings)


def test_a_column_holds_numbers_for_one_type_and_labels_for_another():
    design = planned(EVENTS | {"value": ["1", "left", "4", "right"] * 24}, modulators="a:value,a:Value,b:value,b:time")
    assert [term.name for term in design.modulators] == ["a:value", "b:value=right", "b:time"]
    numbers, labels, times = (term.weights(design.inputs) * term.covariate.scale for term in design.modulators)
    np.testing.assert_allclose([numbers, labels], [[-1.5, 1.5] * 24, [-0.5, 0.5] * 24])
    np.testing.assert_allclose(times, np.arange(3, 98, 2) - 50)


def test_new_events_may_have_only_the_labels_that_look_like_numbers():
    (term,) = planned(EVENTS | {"odor": ["air", "", "mint", "", "2", ""] * 16}, modulators="a:odor").modulators[:1]
    new = planned({"time": [5, 9], "type": ["a", "a"], "odor": [2, 2]}).inputs
    np.testing.assert_allclose(term.weights(new) * term.covariate.scale, -1 / 3)


def test_a_column_far_from_zero_still_varies():
    assert planned(EVENTS, modulators="a:clock").modulators[0].covariate.scale == pytest.approx(28)


def test_glitches_in_a_filtered_signal_are_named_and_pulses_are_not():
    pulses, noise = (
        5000.0 * np.isin(np.arange(len(TIMES)), [700, 4000]),
        np.random.default_rng(0).normal(size=len(TIMES)),
    )
    signals = {"time": TIMES, "speed": np.sin(TIMES) + pulses, "licks": pulses, "line": pulses + noise, "x": noise}
    (note,) = planned(signals=signals, filters=dict.fromkeys(["speed", "licks", "line", "x"], (0, 0.1))).notes
    assert "of 'speed', such as 5001 at 40 s" in note


def test_terms_that_cannot_be_told_apart_are_named():
    x, other = np.random.default_rng(0).normal(size=(2, len(TIMES)))
    signals = {"time": TIMES, "x": x, "twin": 2 * x + 0.05 * other, "other": other}
    confounds = planned(signals=signals, filters="x=0:0.2,twin=0:0.2,other=0:0.2").confounds
    assert [set(confound.terms) for confound in confounds] == [{"x", "twin"}]
