"""One model for recordings that differ in their event types, labels and columns."""

import numpy as np
import pandas as pd
import pytest

import respona
from respona import UserError
from tests.spikes.helpers import bump, draw

SECONDS, EFFECTS = 200, {"centre": 1.0, "left": 0.0, "right": 1.0, "up": 0.5}


def session(folder, sides, doses=(1, 2), types=("move",)):
    """Two units, whose response to a move depends on its side."""
    rng, times = np.random.default_rng(len(folder.name)), np.arange(2, SECONDS - 2, 1.5)
    drawn = {"type": types, "side": sides, "dose": doses}
    events = pd.DataFrame({"time": times} | {name: rng.choice(own, len(times)) for name, own in drawn.items()})
    responses = [(times, np.outer(events["side"].map(EFFECTS), bump(0.1)))]
    spikes = [pd.DataFrame({"unit": unit, "time": draw(rng, SECONDS, 30, responses)}) for unit in range(2)]
    signals = pd.DataFrame({"time": np.arange(0, SECONDS, 0.1), "speed": rng.normal(size=10 * SECONDS)})
    folder.mkdir()
    for name, table in {"spikes": pd.concat(spikes), "events": events, "signals": signals}.items():
        table.to_csv(folder / f"{name}.csv", index=False)
    return folder


def fit(folders, roles=("spikes", "events"), **settings):
    files = {role: [folder / f"{role}.csv" for folder in folders] for role in roles}
    return respona.spikes.fit(**files, out=folders[0].parent / "run", **settings)


def test_a_label_is_measured_against_the_same_one_in_every_recording(tmp_path):
    sides = {"a": ["left", "right"], "bb": ["centre", "left", "right"], "ccc": ["right", "up"], "dddd": ["left", "up"]}
    folders = [session(tmp_path / name, own) for name, own in sides.items()]
    result = fit(folders, modulators="move:side", window=(0, 0.5), amplitudes="fixed", report=False)
    peaks = result.kernels[np.isclose(result.kernels["lag"], 0.125)].groupby(["kernel", "recording"], observed=True)
    peaks = peaks["change"].mean()
    assert peaks["move:side=right"].to_dict() == pytest.approx({"a/spikes": 1, "bb/spikes": 1}, abs=0.3)
    assert peaks["move:side=up"].to_dict() == pytest.approx({"dddd/spikes": 0.5}, abs=0.3)
    assert peaks["move:side=up against right"].to_dict() == pytest.approx({"ccc/spikes": -0.5}, abs=0.3)


def test_a_column_need_not_vary_in_every_recording_nor_a_type_occur(tmp_path):
    folders = [
        session(tmp_path / "a", ["left", "right"], types=["move", "cue"]),
        session(tmp_path / "bb", ["right"], doses=[1]),
    ]
    result = fit(folders, modulators="move:side", covariates="dose", window=(0, 0.5))
    assert set(result.contributions.query("term == 'move:side'")["recording"]) == {"a/spikes"}
    assert set(result.effects["recording"]) == {"a/spikes"}
    assert "no effect of 'move:side', 'dose'" in result.summary
    alone = result.parts[0].plot_conditions().numbers
    pd.testing.assert_frame_equal(result.plot_conditions().numbers, alone)
    with pytest.raises(UserError, match="--recording"):
        respona.spikes.predict(tmp_path / "run", events=folders[0] / "events.csv")
    rates = respona.spikes.predict(tmp_path / "run", events=folders[0] / "events.csv", recording="a/spikes")
    assert list(rates["unit"].unique()) == ["a/spikes/0", "a/spikes/1"]
    pd.testing.assert_frame_equal(rates, result.predict(pd.read_csv(folders[0] / "events.csv"), recording="a/spikes"))


def test_factors_serve_the_recordings_that_have_enough_units(tmp_path):
    folders = [session(tmp_path / name, ["left", "right"]) for name in ("a", "bb")]
    pd.read_csv(folders[1] / "spikes.csv").query("unit == 0").to_csv(folders[1] / "spikes.csv", index=False)
    result = fit(folders, factors=1, window=(0, 0.5))
    assert list(result.units["shared_variance"].notna()) == [True, True, False]
    informed = result.amplitudes.groupby("recording", observed=True)["informed_amplitude"].count()
    assert list(informed > 0) == [True, False]


def test_one_model_file_serves_a_simulation_and_its_fit(tmp_path):
    events, model = session(tmp_path / "a", ["left", "right"]) / "events.csv", tmp_path / "model.toml"
    model.write_text('where = "side == left"\nnoise = "gaussian"\nwindow = [0, 0.5]\njobs = 1', "utf-8")
    made = respona.spikes.simulate(units=2, events=events, model=model, out=tmp_path / "made")
    assert len(made.events) == (pd.read_csv(events)["side"] == "left").sum()
    assert made.fit().units["samples"].min() > 1000


def test_recordings_with_only_tuning_get_a_report(tmp_path):
    result = fit([session(tmp_path / name, ["left"]) for name in ("a", "bb")], ("spikes", "signals"), tuning="speed")
    assert (tmp_path / "run/report.html").exists() and len(result.population().plot().numbers)
    with pytest.raises(UserError, match="event types that all of them have"):
        result.plot_clusters()
