"""Whole tasks: windows, durations, modulators, signals, contributions and contrasts."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from sklearn.model_selection import GridSearchCV, KFold

import respona
from benchmarks.arrays import Arrays
from respona.spikes import SpikeModel, by_trial
from respona.spikes.simulation.firing import slow_noise
from tests.spikes.helpers import STEP, bump, cosine, draw, random_events

MOMENTS = (np.arange(400_000) + 0.5) * STEP


def sampled(**signals):
    return {"time": MOMENTS[::20]} | {name: values[::20] for name, values in signals.items()}


@pytest.fixture(scope="module")
def task(tmp_path_factory):
    folder = tmp_path_factory.mktemp("task") / "session"
    data = respona.spikes.simulate(16, 150, 1, task=True, bursting=0.2, refractory=0.003, drift=0.2, out=folder)
    files = {name: folder / f"{name}.csv" for name in ("spikes", "events", "trials", "signals")}
    respona.spikes.fit(**files, model=folder / "model.toml", out=folder.with_name("run"), groups="both=cue+move")
    return data, respona.load(folder.with_name("run")), files


def test_the_terms_that_drive_a_unit_are_found_with_their_shapes(task):
    data, result, _ = task
    table = data.recovery(result)
    assert table[table["drives"]]["encodes"].mean() > 0.85 and table[table["encodes"]]["drives"].mean() > 0.92
    true = data.values.astype({"unit": str}).dropna(subset="lag").rename(columns={"term": "kernel"})
    both = result.kernels.merge(true, on=["unit", "kernel", "lag"], suffixes=("", "_true"))
    cosines = [
        cosine(own["change"], own["change_true"])
        for _, own in both.groupby(["unit", "kernel"])
        if own["change_true"].any()
    ]
    assert np.median(cosines) > 0.95 and both["kernel"].nunique() == 8


def test_a_group_is_worth_what_its_terms_are_worth_together(task):
    bits = task[1].contributions.pivot(index="unit", columns="term", values="bits")
    assert (bits["both"] >= bits[["cue", "move"]].max(axis=1) - 0.001).all() and bits["both"].max() > 0.002


def test_a_prediction_from_files_follows_the_spikes(task, tmp_path):
    data, result, files = task
    run, given = files["spikes"].parent.with_name("run"), {name: files[name] for name in ("events", "signals")}
    assert not len(respona.spikes.predict(run, **given, out=tmp_path / "rates.csv", keep=False))
    rates = pd.read_csv(tmp_path / "rates.csv")
    np.testing.assert_allclose(rates["rate"], result.predict(data.events, signals=data.signals)["rate"], rtol=1e-5)
    for unit, own in list(rates[rates["time"].between(0, 1490)].groupby("unit"))[:4]:
        spikes = data.spikes["time"][data.spikes["unit"] == unit]
        counts = np.histogram(spikes, np.r_[own["time"], 1490.025] - 0.025)[0]
        assert np.polyfit(own["rate"] * 0.05, counts, 1)[0] == pytest.approx(1, abs=0.3)


def test_with_much_data_a_filter_and_a_modulator_agree_with_a_poisson_glm():
    rng = np.random.default_rng(0)
    signal, bins = rng.normal(size=8000), np.sort(rng.choice(np.arange(20, 7980), 1500, replace=False))
    size = rng.normal(2, 3, 1500)
    trains = [np.bincount(bins, weights, 8000) for weights in (None, size - size.mean())]
    design = np.column_stack([np.ones(8000), *(np.roll(own, lag) for own in (*trains, signal) for lag in range(3))])
    counts = rng.poisson(np.exp(design @ [1.5, 0.2, 0.5, -0.2, 0.05, -0.1, 0.1, 0.1, 0.3, -0.2]))
    glm = sm.GLM(counts, design, sm.families.Poisson()).fit()
    model = SpikeModel(
        bin=0.1, window=(0, 0.3), modulators="all:size", filters={"x": (-0.05, 0.25)}, amplitudes="fixed"
    )
    spikes, steps = (np.arange(8000).repeat(counts) + rng.random(counts.sum())) / 10, np.arange(800_000) / 1000
    model.fit(spikes, {"time": bins / 10, "size": size}, [[0, 800]], signals={"time": steps, "x": signal.repeat(100)})
    np.testing.assert_allclose(model.kernels_["change"], glm.params[1:], atol=0.012)
    widths = (model.kernels_["change_high"] - model.kernels_["change_low"]) / 3.92
    np.testing.assert_allclose(widths, glm.bse[1:], rtol=0.3)


def test_a_contribution_is_the_held_out_likelihood_that_refitting_loses():
    rng = np.random.default_rng(1)
    times = [random_events(rng, 400, 600) for _ in range(2)]
    events = {"time": np.concatenate(times), "type": ["a"] * 400 + ["b"] * 400}
    spikes = draw(rng, 600, 15, [(times[0], bump(0.1)), (times[1], 0.4 * bump(0.1))])
    model, trials = SpikeModel(amplitudes="fixed"), np.arange(0, 600, 10)[:, None] + [0, 10]
    bits, folds = model.fit(spikes, events, trials).contributions_["bits"], KFold(5, shuffle=True, random_state=0)

    def held_out(events):
        return np.mean(
            [model.fit(spikes, events, trials[a]).score(spikes, events, trials[b]) for a, b in folds.split(trials)]
        )

    both = held_out(events)
    np.testing.assert_allclose(bits, [both - held_out(times[1]), both - held_out(times[0])], rtol=0.2)


def test_no_held_out_spike_informs_its_own_prediction():
    """Many free coefficients fit noise well, so any leak shows as a gain."""
    rng = np.random.default_rng(2)
    events = {"time": random_events(rng, 300, 200), "type": rng.integers(0, 6, 300)}
    for smoothing in ("off", "auto"):
        model = SpikeModel(smoothing=smoothing, amplitudes="fixed").fit([draw(rng, 200, 5) for _ in range(16)], events)
        assert model.units_["bits_per_spike"].mean() < 0 and model.contributions_["bits"].mean() < 0


def test_tuning_curves_on_a_line_a_circle_and_a_plane_are_in_hertz():
    rng = np.random.default_rng(3)
    x, y, speed = (np.tanh(slow_noise(MOMENTS, 1, rng)) for _ in range(3))
    heading = np.degrees(4 * slow_noise(MOMENTS, 2, rng)) % 360
    shapes = {
        "x:y": lambda x, y: 5 * np.exp(1.5 * np.exp(-((x - 0.3) ** 2 + y**2) / 0.18)),
        "heading": lambda angle, _: 8 * np.exp(np.cos(np.radians(angle - 350))),
        "speed": lambda speed, _: 10 + 6 * speed,
    }
    rates = [shapes["x:y"](x, y), shapes["heading"](heading, None), shapes["speed"](speed, None)]
    model = SpikeModel(tuning="x:y,heading,speed", circular="heading").fit(
        [draw(rng, 400, 1, log_drift=np.log(rate)) for rate in rates],
        signals=sampled(x=x, y=y, heading=heading, speed=speed),
    )
    assert (model.contributions_["encodes"].to_numpy().reshape(3, 3) >= np.eye(3)).all()
    assert model.contributions_["encodes"].sum() <= 4
    covered = []
    for unit, (term, shape) in enumerate(shapes.items()):
        own = model.tuning_.query(f"unit == '{unit}' and term == '{term}'")
        true = shape(own["x"], own["y"])
        assert np.median(np.abs(own["rate"] / true - 1)) < 0.1
        covered.append(true.between(own["low"], own["high"]).mean())
    assert np.mean(covered) > 0.85


def test_traces_take_signals_and_events_that_last():
    rng = np.random.default_rng(4)
    speed, starts, lasts = slow_noise(MOMENTS, 0.3, rng), np.arange(2, 390, 5.0), rng.uniform(0.5, 3, 78)
    is_on = ((MOMENTS[::20, None] > starts) & (MOMENTS[::20, None] < starts + lasts)).any(axis=1)
    trace = 100 + 2 * is_on + speed[::20] ** 2 + rng.normal(0, 1, 20_000)
    model = SpikeModel(noise="gaussian", duration="lasts", window=(0, 0.3), tuning="speed")
    model.fit({"time": MOMENTS[::20], "cell": trace}, {"time": starts, "lasts": lasts}, signals=sampled(speed=speed))
    np.testing.assert_allclose(model.kernels_["change"], 2, atol=0.25)
    assert np.polyfit(model.tuning_["x"], model.tuning_["rate"], 2)[0] == pytest.approx(1, abs=0.1)
    assert model.contributions_["encodes"].all() and (model.contributions_["variance_explained"] > 0.1).all()


def test_a_contrast_has_a_band_that_holds_at_all_lags_at_once():
    rng, kernel = np.random.default_rng(5), 0.8 * bump(0.1)
    times, is_left = random_events(rng, 400, 300), rng.random(400) < 0.5
    extras = np.arange(48) % 3 == 0
    spikes = [draw(rng, 300, 12, [(times, kernel), (times[is_left], extra * kernel)]) for extra in extras]
    model = SpikeModel(compare=["left", "right"], amplitudes="fixed")
    table = model.fit(spikes, {"time": times, "type": np.where(is_left, "left", "right")}).contrasts_
    true = np.outer(extras, kernel.reshape(20, 50).mean(axis=1)).ravel()
    holds = ((table["low"] <= true) & (true <= table["high"])).to_numpy().reshape(48, 20).all(axis=1)
    p = table["p_value"].to_numpy()[::20]
    assert holds.mean() >= 0.87 and (p[extras] < 0.001).all() and (p[~extras] < 0.05).mean() <= 0.13


def test_scikit_learn_chooses_a_window_by_cross_validation():
    rng = np.random.default_rng(6)
    events, trials = random_events(rng, 300, 200), np.arange(0, 200, 10)[:, None] + [0, 10]
    spikes = draw(rng, 200, 10, [(events, 1.5 * bump(0.03, 0.3))])
    search = GridSearchCV(SpikeModel(amplitudes="fixed"), {"window": [(-1, -0.5), (0, 0.6)]}, cv=2)
    assert search.fit(by_trial(spikes, events, trials)).best_params_ == {"window": (0, 0.6)}
    assert Arrays(search.best_estimator_.result_).responsive.all() and search.best_score_ > 0.05


def test_durations_are_in_the_unit_of_their_events(task, tmp_path):
    data, result, files = task
    events = data.events.assign(time=data.events["time"] * 1000, lasts=data.events["duration"] * 1000)
    events.drop(columns="duration").to_csv(tmp_path / "events.csv", index=False)
    model = {"duration": "lasts", "event_unit": "ms", "where": "type == tone", "window": (0, 0.3), "report": False}
    fitted = respona.spikes.fit(files["spikes"], events=tmp_path / "events.csv", out=tmp_path / "run", **model)
    np.testing.assert_allclose(
        fitted.records[0].recorded.inputs.events.columns["lasts"].astype(float), data.events["duration"].dropna()
    )
    assert fitted.kernel_names == ["tone"] and "tone" in result.kernel_names
