import numpy as np
import pandas as pd
import pytest

from respona import UserError
from respona.spikes.data.signals import Signal, parse_signals
from respona.spikes.design.sampling import values_at

TIMES, SPEED = np.array([0.0, 0.1, 0.2, 5.0]), np.array([1.0, np.nan, 3.0, 4.0])


def test_every_form_gives_the_same_signal():
    import pynapple as nap

    table = pd.DataFrame({"Time (s)": TIMES, "Speed": SPEED, "remark": "fine"})
    for given in (
        table,
        table[::-1],
        pd.concat([table, table[:1]]),
        table.set_index("Time (s)"),
        table.convert_dtypes(),
        {"time": TIMES, "speed": np.nan_to_num(SPEED, nan=np.inf)},
        {"Speed": (TIMES, SPEED)},
        {"speed": pd.Series(SPEED, TIMES)},
        {"speed": nap.Tsd(TIMES, SPEED)},
        nap.TsdFrame(TIMES, SPEED[:, None], columns=["speed"]),
        parse_signals(table),
    ):
        ((name, signal),) = parse_signals(given).items()
        assert name == "speed"
        np.testing.assert_array_equal([signal.times, signal.values], [TIMES, SPEED])


@pytest.mark.parametrize(
    ("given", "wanted", "cause"),
    [
        ({"speed": (TIMES, SPEED)}, ["Pupil"], "no signal 'pupil', only 'speed'"),
        ({"speed": SPEED}, None, "has no times"),
        (pd.DataFrame({"speed": SPEED}), None, "no column 'time'"),
        ({"xy": (TIMES, np.c_[SPEED, SPEED])}, None, "one value for each"),
        ({"time": np.tile(TIMES, 2), "x": np.arange(8)}, None, "8 samples at only 4 times"),
        ({"time": TIMES, "x": list("abcd")}, ["x"], "must hold numbers"),
    ],
)
def test_a_doubtful_signal_is_refused(given, wanted, cause):
    with pytest.raises(UserError, match=cause):
        parse_signals(given, wanted)


def test_only_the_wanted_signals_are_checked():
    assert list(parse_signals({"speed": (TIMES, SPEED), "bad": (TIMES, SPEED[:2])}, ["SPEED"])) == ["speed"]


def test_signals_of_several_rates_may_share_a_table():
    camera, pupil = np.arange(300) / 30, np.arange(500) / 50 + 0.001
    x = np.where(np.arange(300) == 100, np.nan, np.sin(camera))  # one frame was lost
    table = pd.DataFrame({"time": camera, "x": x}).merge(pd.DataFrame({"time": pupil, "pupil": pupil**2}), how="outer")
    signals, between = parse_signals(table), np.arange(0.01, 9.9, 0.01) + 0.0005
    for name, alone in {"x": Signal(camera, x), "pupil": Signal(pupil, pupil**2)}.items():
        np.testing.assert_allclose(values_at(signals[name], between), values_at(alone, between))
    assert np.isnan(values_at(signals["x"], between)).sum() == 7  # from 3.3 to 3.367 s
