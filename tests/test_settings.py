import pytest
from sklearn.base import clone

import respona
from respona.spikes.settings import bins_in


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"bins": 0.1}, "bins.*The settings are.*'bin'"),
        ({"bin": float("nan")}, "finite"),
        ({"bin": 50}, "Are both in seconds"),
        ({"bin": 0.0001}, "1 to 2,000"),
        ({"window": (1, 0)}, "stop after it starts"),
        ({"seed": -1}, "seed = -1"),
    ],
)
def test_bad_settings_are_named(settings, cause):
    with pytest.raises(respona.UserError, match=cause):
        respona.spikes.SpikeSettings.parse(settings)


def test_a_window_is_covered_by_whole_bins():
    assert (bins_in((0, 0.3), 0.1), bins_in((-0.1, 0.2), 0.2)) == (3, 2)


def test_scikit_learn_can_clone_an_estimator():
    model = clone(respona.spikes.SpikeModel(bin=0.01, window=[0, 0.5])).set_params(seed=4)
    assert model.get_params() == type(model)().get_params() | {"bin": 0.01, "window": [0, 0.5], "seed": 4}
    with pytest.raises(AttributeError, match="Call fit first"):
        model.plot()
