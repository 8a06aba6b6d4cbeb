import pandas as pd
import pytest

from respona.movies.results import findings

NEURONS = pd.DataFrame(
    {
        "responsive": [True, True, True, False],
        "polarity": ["off", "off", "on", None],
        "latency": [0.1, 0.12, 0.2, None],
        "diameter": [4, 5, 9, None],
        "cluster": [1, 1, 2, None],
        "gain_over_ln": [0.1, 0.05, 0.0, 0.3],
    }
)


def test_only_responsive_neurons_are_described():
    text = findings.of_neurons(NEURONS)
    assert all(part in text for part in ("3 of 4", "2 OFF", "1 ON", "120 ms", "5.0 pixels", "2 clusters"))
    assert "clock" not in text and "clock" in findings.of_neurons(NEURONS.assign(responsive=False))


@pytest.mark.parametrize(
    ("interval", "verdict"),
    [
        ((0.02, 0.1), "neurons better"),
        ((0.001, 0.005), "slightly better"),
        ((-0.01, 0.1), "cannot be told apart"),
        ((-0.1, -0.02), "neurons worse"),
    ],
)
def test_the_verdict_follows_the_gains_interval(interval, verdict):
    scores = {"correlation": 0.4, "ln_correlation": 0.35, "gain_over_ln": sum(interval) / 2, "oracle": None}
    text = findings.of_scores(NEURONS, scores, dict.fromkeys(scores) | {"gain_over_ln": interval}, 1000)
    assert verdict in text and "2 of 3 responsive" in text
