import pickle

import numpy as np
import pytest
import torch
from scipy import ndimage, signal
from sklearn.base import clone

import respona
from respona import UserError
from respona.movies import MovieModel
from tests.movies.helpers import biphasic, correlations, cosines, drive, gaussian, quickly


def test_subunit_cells_gain_and_ln_cells_lose_nothing(movie_run, retina):
    result, truth = movie_run[1], retina.truth
    table, pooling = result.neurons, truth["kinds"] == "subunit"
    assert cosines(result.filters(), truth["filters"]).min() > 0.95
    assert table["gain_over_ln"][~pooling].min() > -0.01
    frames = retina.arrays["stimulus"]
    test = result.recording().tiers == 2
    model, linear = (
        correlations(result.predict(frames, baseline=own)[test], truth["counts"][test]) for own in (False, True)
    )
    assert (model - linear)[pooling].mean() > 0.005 and model.min() > 0.95
    assert table["nonlinearity"][pooling].mean() > 2 * table["nonlinearity"][~pooling].mean()


def test_each_neuron_is_described(movie_run, retina):
    table, truth = movie_run[1].neurons, retina.truth
    assert table["responsive"].all() and (table["polarity"] == np.where(truth["polarities"] > 0, "on", "off")).all()
    assert np.hypot(table["x"] - truth["x"], table["y"] - truth["y"]).max() < 0.4
    assert table["latency"].to_numpy() == pytest.approx(np.repeat([0.09, 0.163], 4), abs=0.015)
    assert table["biphasic"][:4].min() > table["biphasic"][4:].max()
    assert table.groupby("cluster")["neuron"].agg(tuple).sort_values().tolist() == [(0, 1), (2, 3), (4, 5), (6, 7)]
    assert movie_run[1].scores["r2_er"] > 0.9 and movie_run[1].recording().test.showings.tolist() == [5] * 271


def test_a_cell_that_answers_light_and_dark_alike_is_found_without_a_linear_field():
    rng = np.random.default_rng(0)
    stimulus = rng.choice([-1.0, 1.0], (10_000, 14, 16))
    subunits = ndimage.gaussian_filter(signal.lfilter(biphasic(3), 1, stimulus, axis=0), (0, 1, 1))
    rate = np.logaddexp(0, 2 * drive(np.abs(subunits), gaussian((14, 16), (4, 10), (1.5, 1.5))[None]) - 1)
    model = quickly({"stimulus": stimulus, "responses": rng.poisson(rate), "frame_rate": 30}, epochs=6)
    (found,) = model.neurons_.to_dict("records")
    assert found["polarity"] == "on-off" and np.hypot(found["x"] - 10, found["y"] - 4) < 1
    assert found["correlation"] > 0.5 > 0.15 > found["ln_correlation"] and found["nonlinearity"] > 0.9


@pytest.mark.parametrize("shape", [(), (20,)])
def test_flicker_and_bars(shape):
    retina = respona.movies.simulate(neurons=4, frames=5000, size=(1, *(shape or (1,))), cells="ln", rate=20, seed=2)
    model = quickly(retina.arrays | {"stimulus": retina.arrays["stimulus"].reshape(-1, *shape)}, lags=None)
    assert cosines(model.filters_, retina.truth["filters"]).min() > 0.95
    assert model.neurons_["y"].isna().all() and model.neurons_["x"].notna().all() == bool(shape)
    assert "Types" in model.result_.figures() and len(model.plot().axes) == 3


def test_cells_that_only_drift_score_zero_under_a_slow_movie():
    retina = respona.movies.simulate(neurons=8, frames=9000, size=(6, 6), cells="drifting", stimulus="slow", seed=4)
    model = quickly(retina.arrays, epochs=3, lags=None)
    low, high = model.intervals_["correlation"]
    assert low < 0 < high and not model.neurons_["responsive"].any() and model.neurons_["latency"].isna().all()


def test_test_responses_never_steer_the_fit_and_the_callers_state_is_kept(tiny):
    state, first = torch.get_rng_state(), quickly(tiny)
    assert torch.equal(state, torch.get_rng_state())
    responses = np.where((first.result_.recording().tiers == 2)[:, None], 7 - tiny["responses"], tiny["responses"])
    second = pickle.loads(pickle.dumps(clone(first).fit(**tiny | {"responses": responses})))
    np.testing.assert_array_equal(first.predict(tiny["stimulus"]), second.predict(tiny["stimulus"]))
    assert second.scores_["correlation"] == pytest.approx(-first.scores_["correlation"])


def test_silent_and_partly_missing_neurons_and_stray_values(tiny):
    responses = np.c_[tiny["responses"], np.zeros(2000), np.full(2000, np.nan)]
    responses[:900, 1], responses[1000, 0] = np.nan, 65535
    model = quickly(tiny | {"responses": responses})
    assert model.neurons_["status"].tolist() == ["ok"] * 3 + ["constant responses", "too few responses"]
    assert model.neurons_["correlation"][:3].min() > 0.5 and responses[1000, 0] == 65535
    assert [entry["count"] for entry in model.result_.dropped if entry["what"] == "responses"] == [1]
    assert not model.predict(tiny["stimulus"])[:, 3].any()


def test_behaviour_and_an_ensemble_on_two_recordings_of_matched_cells(tiny):
    rng = np.random.default_rng(0)
    running = rng.normal(size=2000)
    first = tiny | {"responses": rng.poisson((tiny["responses"] + 0.2) * np.exp(running)[:, None]), "behavior": running}
    second = {"stimulus": tiny["stimulus"][::-1, :4], "responses": tiny["responses"][::-1, :2], "frame_rate": 30}
    first |= {"match_ids": [1, 2, 3], "pupil_center": rng.normal(size=(2000, 2))}
    model = MovieModel(epochs=8, lags=8, ensemble=2).fit_recordings({"a": first, "b": second | {"match_ids": [2, -1]}})
    table = model.neurons_.set_index("recording")
    assert table.loc["a", "gain_over_ln"].min() > 0.1 and len(table.loc["b"]) == 2
    validation = model.result_.recording("a").tiers == 1
    at_rest, linear = (model.result_.predict(tiny["stimulus"], recording="a", baseline=own) for own in (False, True))
    without_running = 1 - correlations(at_rest[validation], linear[validation]) ** 2
    assert table.loc["a", "nonlinearity"].to_numpy() == pytest.approx(without_running, abs=1e-3)
    assert "ensemble of 2" in model.result_.summary and "1 matched cells" in model.result_.summary
    with pytest.raises(UserError, match="--recording"):
        model.predict(tiny["stimulus"])
    with pytest.raises(UserError, match="takes behavior"):
        model.score(tiny["stimulus"], first["responses"], recording="a")


@pytest.mark.parametrize(
    "change",
    [
        {"seed": 1},
        {"lags": 9},
        {"subunits": 3},
        {"stride": 2},
        {"loss": "gaussian"},
        {"epochs": 2},
        {"shrink": 2},
        {"precision": "bfloat16"},
    ],
    ids=str,
)
def test_every_setting_acts(tiny, usual_predictions, change):
    assert not np.array_equal(
        quickly(tiny, **{"precision": "float32"} | change).predict(tiny["stimulus"]), usual_predictions
    )


@pytest.fixture(scope="module")
def usual_predictions(tiny):
    return quickly(tiny, precision="float32").predict(tiny["stimulus"])


@pytest.mark.parametrize(
    ("change", "options", "cause"),
    [
        (lambda frames: frames / 255, {}, "on that scale"),
        (lambda frames: frames[:, 1:], {}, "fitted to"),
        (lambda frames: frames, {"frame_rate": 60}, "Resample"),
    ],
)
def test_a_movie_unlike_the_fitted_one_is_refused(movie_run, retina, change, options, cause):
    with pytest.raises(UserError, match=cause):
        movie_run[1].predict(change(retina.arrays["stimulus"]), **options)


def test_real_ganglion_cells_beat_their_ln_models(shared, monkeypatch):
    monkeypatch.syspath_prepend(shared / "tools")
    monkeypatch.setattr("sys.dont_write_bytecode", True)
    from retina_movie import checkerboard

    cells = np.load(shared / "data/retina/cells.npz")
    inside = (np.abs(cells["centres"] - (60, 40)) <= 8).all(axis=1)
    stimulus = checkerboard(12_000)[:, 45:75, 25:55]
    model = MovieModel(epochs=4).fit(stimulus, cells["counts"][:12_000, inside], frame_rate=30)
    assert model.scores_["correlation"] > 1.15 * model.scores_["ln_correlation"] > 0.2
    offsets = model.neurons_[["y", "x"]].to_numpy() + np.array([45, 25]) - cells["centres"][inside]
    assert np.nanmedian(np.abs(offsets)) < 1.5
