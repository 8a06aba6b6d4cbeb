import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import respona
from respona import UserError
from respona.spikes import SpikeModel
from tests.spikes.readers.helpers import inspected, run


def test_several_recordings_keep_their_units_and_share_clusters(spike_files, spike_run, tmp_path):
    respona.spikes.simulate(units=4, trials=60, seed=4, out=tmp_path / "day2")
    files = {role: [path, tmp_path / f"day2/{role}.csv"] for role, path in spike_files.items()}
    result = respona.spikes.fit(**files, out=tmp_path / "run")
    units, loaded = pd.read_csv(tmp_path / "run/units.csv"), respona.load(tmp_path / "run")
    assert list(units["unit"][-4:]) == [f"day2/spikes/{unit}" for unit in range(4)] and units["unit"].is_unique
    np.testing.assert_array_equal(loaded.parts[0].kernels["value"], spike_run[1].kernels["value"])
    pd.testing.assert_frame_equal(loaded.units, result.units)
    assert units.groupby("cluster")["recording"].nunique().max() == 2
    assert len(json.loads((tmp_path / "run/run.json").read_text())["inputs"]["recordings"]) == 2
    with pytest.raises(UserError, match="one for each"):
        respona.spikes.fit(files["spikes"], events=files["events"][0], out=tmp_path / "other")


def test_inspect_makes_a_command_of_a_folder_of_tables(spike_files, tmp_path):
    command = respona.inspect(spike_files["spikes"].parent).command
    assert command[:2] == ["spikes", "fit"] and command[2:-2:2] == [*map(str, spike_files.values())]


@pytest.fixture
def study(recording, tmp_path, monkeypatch):
    """Three sessions of two animals. Units' names start with their session's."""
    monkeypatch.chdir(tmp_path)
    spikes, events = recording.spikes.query("unit < 2 and time < 200"), recording.events.query("time < 199")
    animals = {"02_09": "A", "02_13": "A", "03_07": "B"}
    for name in animals:
        Path("data", name).mkdir(parents=True)
        spikes.assign(unit=f"{name}_TT" + spikes["unit"].astype(str)).to_csv(f"data/{name}/spikes.csv", index=False)
        events.assign(side=np.resize([*"LR"], len(events))).to_csv(f"data/{name}/events.csv", index=False)
    rows = [f"{name},{name}/spikes.csv,{name}\\events.csv,,{animal}" for name, animal in animals.items()]
    Path("data/sessions.csv").write_text("\n".join(["Session,Spikes,Events,Trials,Animal", *rows]))
    Path("units.csv").write_text(
        "session,unit,area\n02_09,02_09_TT0,VTA\n02_09,TT1,SNc\n02_13,02_13/TT1,VTA\n03_07,TT0,VTA\n"
    )
    return len(events)


def test_a_table_of_sessions_names_its_recordings_and_their_units(study):
    first = inspected("data/sessions.csv")
    assert (first.name, first.session, list(first.spikes)) == ("02_09", {"animal": "A"}, ["TT0", "TT1"])
    assert run("--sessions data/sessions.csv --units units.csv").unit_columns["area"].to_dict() == {
        "TT0": "VTA",
        "TT1": "SNc",
    }
    where = ["animal == A and area == VTA", "side == L"]
    result = respona.spikes.fit(sessions="data/sessions.csv", units="units.csv", where=where, out="run", report=False)
    assert list(result.units["unit"]) == ["02_09/TT0", "02_13/TT1"] and len(result.amplitudes) == 2 * ((study + 1) // 2)
    Path("own.csv").write_text("recording,unit,area\n02_13,02_13_TT1,VTA\n03_07,03_07_TT0,VTA\n")
    unnamed = run("data/02_13/spikes.csv data/03_07/spikes.csv --units own.csv")
    assert unnamed.unit_columns["area"].isna().tolist() == [True, False]


def test_a_session_without_the_chosen_units_is_left_out(study):
    options = {"sessions": "data/sessions.csv", "units": "units.csv", "out": "run", "report": False}
    with pytest.raises(UserError, match="leaves none of the units"):
        respona.spikes.fit(**options, where="area == V1")
    assert list(respona.spikes.fit(**options, where="area == SNc").units["unit"]) == ["02_09/TT1"]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("--sessions data/sessions.csv --events units.csv", "lists each recording's events"),
        ("--sessions units.csv", "no column 'spikes'"),
        ("--sessions data/sessions.csv --where 'animal == C'", "leaves none of the sessions.*'A', 'B'"),
        ("--sessions data/sessions.csv --where 'mouse == A'", "'mouse', which no one table has.*'side'"),
        ("data/02_09/spikes.csv --units data/sessions.csv", "no column 'unit'"),
        ("", "no spikes to fit"),
    ],
)
def test_a_mistake_in_the_sessions_is_named(study, line, cause):
    with pytest.raises(UserError, match=cause):
        run(line)


def test_new_events_are_read_as_the_fits_were(study):
    events = pd.read_csv("data/02_09/events.csv").assign(dose=lambda table: np.arange(len(table)) % 3.0)
    events.to_csv("events.csv", index=False)
    settings = {"where": "dose < 2 and unit == 02_09_TT0", "by": "side,dose"}
    result = respona.spikes.fit("data/02_09/spikes.csv", events="events.csv", out="run", report=False, **settings)
    assert list(result.kernels["kernel"].unique()) == ["L_0", "L_1", "R_0", "R_1"]
    pd.testing.assert_frame_equal(
        respona.spikes.predict("run", events="events.csv"), result.predict(events.query("dose < 2"))
    )
    model = SpikeModel(by="side,dose").fit(pd.read_csv("data/02_09/spikes.csv"), events, where=settings["where"])
    pd.testing.assert_frame_equal(model.kernels_, result.kernels)
