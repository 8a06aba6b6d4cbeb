"""Signed amplitudes, shapes that recordings share, and causes that units share."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score

import respona
from respona.spikes import SpikeModel
from tests.spikes.helpers import bump, cosine, draw, random_events

PEAK, LATE = 1.5 * bump(0.02, 0.03), 0.6 * bump(0.1, 0.2)


def dopamine_like(rng, units, count=200):
    """An early peak at every reward, and a late rise or dip with its size."""
    times, size = np.arange(count) * 3 + 2 + rng.random(count).round(3), rng.normal(size=count)
    spikes = [draw(rng, 3 * count + 5, 12, [(times, PEAK + size[:, None] * LATE)]) for _ in range(units)]
    return spikes, pd.DataFrame({"time": times, "size": size})


@pytest.mark.parametrize("method", ["bayesian", "unrolled"])
def test_signed_amplitudes_follow_a_late_rise_or_dip_better_than_a_count(method):
    spikes, events = dopamine_like(np.random.default_rng(0), 4)
    result = SpikeModel(amplitudes="signed", method=method).fit(spikes, events).result_
    assert result.kernel_names == ["all", "all/1"]
    shapes = result.kernels.query("kernel == 'all/1'")["value"].to_numpy().reshape(4, 20)
    assert np.median([cosine(shape, LATE[25::50]) for shape in shapes]) > 0.93
    amplitudes, columns = result.amplitude_matrix()
    counts = [
        np.diff(np.searchsorted(np.sort(own), events["time"].to_numpy()[:, None] + [0, 1]))[:, 0] for own in spikes
    ]
    assert amplitudes.corrwith(columns["size"]).mean() > np.corrcoef(events["size"], counts)[0, 1:].mean()
    assert 0.35 < (amplitudes < 0).mean(axis=None) < 0.7


def test_signed_intervals_cover_and_no_way_is_invented():
    data = respona.spikes.simulate(units=10, trials=100, seed=1, signed=True)
    result, differ = data.fit(), data.kernels.any(axis=1)
    assert list(result.responses.query("kernel == 'all/1'")["responsive"]) == list(differ)
    true = data.amplitudes * np.linalg.norm(data.kernels[:, 25::50], axis=1, keepdims=True)
    low, high = (result.amplitude_matrix(column=name)[0].to_numpy().T for name in ("low", "high"))
    assert 0.9 < ((low < true) & (true < high))[differ].mean() < 0.99

    rng = np.random.default_rng(7)
    events = random_events(rng, 300, 400)
    alike = [draw(rng, 400, 12, [(events, PEAK)]) for _ in range(8)]
    result = SpikeModel(amplitudes="signed").fit([*alike, *(np.r_[own, own + 0.005] for own in alike)], events).result_
    assert not result.responses.query("kernel == 'all/1'")["responsive"].any()
    assert result.amplitudes["amplitude"].abs().median() < 0.01


def test_the_default_names_signed_amplitudes_only_where_events_differ_otherwise(spike_run):
    assert "--amplitudes signed" in SpikeModel().fit(*dopamine_like(np.random.default_rng(2), 3)).result_.summary
    assert "signed" not in spike_run[1].summary


@pytest.mark.parametrize(
    "settings",
    [{"amplitudes": "signed"}, {"amplitudes": "signed", "method": "unrolled"}, {"kernels": 2}],
    ids=["signed", "unrolled", "positive"],
)
def test_recordings_share_one_set_of_shapes(tmp_path, settings):
    rng, files = np.random.default_rng(3), {"spikes": [], "events": []}
    for day in ("mon", "tue", "wed"):
        spikes, events = dopamine_like(rng, 2, 100)
        (tmp_path / day).mkdir()
        table = pd.concat(pd.DataFrame({"unit": unit, "time": own}) for unit, own in enumerate(spikes))
        for name, own in (("spikes", table), ("events", events)):
            own.to_csv(path := tmp_path / day / f"{name}.csv", index=False)
            files[name].append(path)
    result = respona.spikes.fit(**files, shared=True, out=tmp_path / "run", report=False, **settings)
    by_name = {name: own["value"].to_numpy().reshape(6, 20) for name, own in result.kernels.groupby("kernel")}
    shapes = by_name[late := max(result.kernel_names[1:], key=lambda name: by_name[name][0] @ LATE[25::50])]
    np.testing.assert_allclose(shapes, shapes[[0] * 6], atol=1e-4)
    assert cosine(shapes[0], LATE[25::50]) > 0.9
    own = result.amplitudes.query(f"kernel == '{late}'")
    assert own["amplitude"].corr(own["size"]) > 0.5
    means = result.kernels.query("kernel == 'all'")["change"].to_numpy().reshape(6, 20)
    assert np.ptp(means, axis=0).max() > 0.05 and (means.argmax(axis=1) <= 1).all()


def test_units_recorded_together_inform_each_other_only_where_they_share_a_cause():
    rng = np.random.default_rng(4)
    events, common = random_events(rng, 400, 400), rng.gamma(3, 1 / 3, 400)
    sizes = [common * rng.gamma(12, 1 / 12, 400) if unit < 24 else rng.gamma(3, 1 / 3, 400) for unit in range(32)]
    result = (
        SpikeModel(factors=1)
        .fit([draw(rng, 400, 8, [(events, own[:, None] * bump(0.06))]) for own in sizes], events)
        .result_
    )
    blind, informed = (
        np.diag(np.corrcoef(result.amplitude_matrix(column=name)[0].T, sizes), 32)
        for name in ("amplitude", "informed_amplitude")
    )
    assert (informed - blind)[:24].mean() > 0.03 and np.abs(informed - blind)[24:].max() < 0.03
    assert result.units["shared_variance"][:24].median() > 0.4 > result.units["shared_variance"][24:].max()


def test_amplitudes_come_with_their_events_columns_and_added_spikes_and_decode_them():
    rng = np.random.default_rng(5)
    times, is_large = np.arange(2, 598, 2.0), rng.random(298) < 0.5
    responses = np.where(is_large, 1.6, 0.6)[:, None] * bump(0.08)
    events = {"time": times, "odor": np.where(is_large, "007", "=mint"), "low": is_large}
    result = SpikeModel().fit([draw(rng, 600, 10, [(times, responses)]) for _ in range(6)], events).result_
    amplitudes, columns = result.amplitude_matrix()
    assert amplitudes.shape == (298, 6) and list(columns) == ["time", "odor", "event_low"]
    assert cross_val_score(LogisticRegression(), amplitudes, columns["odor"]).mean() > 0.9
    assert result.amplitudes["added_spikes"].mean() == pytest.approx(np.expm1(responses).mean() * 10, rel=0.1)


@pytest.mark.parametrize(("jitter", "settings"), [(0, {}), (0.012, {}), (0, {"history": 0.02}), (0, {"shared": True})])
def test_evenly_spaced_events_get_their_own_amplitude_and_not_their_neighbours(jitter, settings):
    rng, lags = np.random.default_rng(7), np.arange(300) / 1000
    onsets = 5 + np.cumsum(0.1 + rng.uniform(-jitter, jitter, 1500))
    steps, kernel = np.round(onsets * 1000).astype(int), (lags / 0.09) ** 2 * np.exp(2 - 2 * lags / 0.09)
    sizes, trains = rng.gamma(3, 0.29, (4, len(onsets))), []
    for of_unit in sizes:
        hertz = 12 * np.exp(0.9 * np.convolve(np.bincount(steps, of_unit, steps[-1] + 5000), kernel))
        fired = np.arange(len(hertz)).repeat(rng.poisson(hertz.clip(max=500) / 1000))
        trains.append((fired + rng.random(len(fired))) / 1000)
    table = SpikeModel(bin=0.02, window=(0, 0.32), **settings).fit(trains, onsets).amplitudes_
    for true, found in zip(sizes, table["amplitude"].to_numpy().reshape(sizes.shape), strict=True):
        itself, following = np.corrcoef(found, true)[0, 1], np.corrcoef(found[:-1], true[1:])[0, 1]
        assert itself > 0.65 and itself > following + 0.2


def test_amplitudes_that_vary_do_not_pass_for_a_history_that_excites():
    made = respona.spikes.simulate(10, 150, 3, strength=1.5)
    history = SpikeModel(history=0.032).fit(made.spikes, made.events, made.trials).result_.history
    assert abs(history["value"].mean()) < 0.025
