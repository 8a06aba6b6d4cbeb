from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat

from respona import UserError
from respona.spikes.readers import read_events, read_signals
from tests.spikes.readers.helpers import (
    advised,
    assert_holds,
    assert_same_trials,
    cells_of,
    inspected,
    read,
    run,
    write_matlab_73,
)


def test_matlab_and_numpy_files(session, tmp_path):
    (spikes, onsets), path = session, tmp_path / "a.mat"
    cells = np.empty(3, object)
    cells[:] = [own.to_numpy() * 1000 for _, own in spikes.groupby("unit")["time"]]
    savemat(path, {"units": cells, "stim": {"on": onsets * 1000, "odor": np.arange(55.0) % 2}})
    with pytest.raises(UserError, match=r"--spike-times: units \(3 arrays"):
        read(path)
    assert_holds(recording := read(path, spike_times="units", event_times="on", time_unit="ms"), session)
    assert "odor" in recording.events.columns
    write_matlab_73(path, {"st": spikes["time"], "clu": spikes["unit"], "on": onsets})
    assert_holds(read(path, spike_times="st"), session)
    assert_holds(read(path, spike_times="st", unit_column="clu", event_times="on"), session)
    np.save(tmp_path / "events.npy", onsets)
    for array in (spikes.to_numpy(), spikes.to_numpy()[:, ::-1].T, spikes.to_records(index=False)):
        np.save(tmp_path / "spikes.npy", array)
        assert_holds(read(tmp_path / "spikes.npy", tmp_path / "events.npy"), session)


def test_units_are_never_merged(session, tmp_path):
    spikes = session[0]
    np.savez(tmp_path / "a.npz", times=spikes["time"], who=spikes["unit"].to_numpy().astype(str))
    with pytest.raises(UserError, match="'who' may say which unit"):
        read(tmp_path / "a.npz")
    np.save(tmp_path / "spikes.times.npy", spikes["time"])
    np.save(tmp_path / "spikes.clusters.npy", spikes["unit"])
    assert_holds(read(tmp_path / "spikes.times.npy"), session)


def test_arrays_behind_a_password_are_refused(tmp_path):
    np.savez(path := tmp_path / "events.npz", time=np.arange(9.0))
    contents = bytearray(path.read_bytes())
    contents[contents.index(b"PK\x01\x02") + 8] |= 1  # the flag of encryption, in the zip's directory
    path.write_bytes(contents)
    with pytest.raises(UserError, match="password"):
        read_events(path)


@pytest.mark.parametrize("save", [savemat, write_matlab_73])
def test_cells_of_units_by_trials(aligned, here, save):
    cells = cells_of([own for _, own in aligned.groupby(["unit", "trial"])["time"]], (3, 20))
    save("a.mat", {"spikes": cells, "odor": np.arange(20) % 2})
    recording = run(advised("a.mat --spike-times spikes --event-times 0 --by odor", "--axes"))
    assert_same_trials(recording, aligned)
    assert recording.events.kinds.tolist() == [0, 1] * 10
    save("b.mat", {"spikes": cells.T, "names": [7, 8, 9], "onset": np.zeros(20)})
    assert_same_trials(run("b.mat --spike-times spikes --unit-column names --event-times onset"), aligned)
    save("c.mat", {"spikes": cells[0]})
    assert_same_trials(run(advised("c.mat --event-times 0", "--axes")), aligned.query("unit == 1"))


def test_no_element_of_a_struct_array_is_lost(aligned, here):
    structs = np.zeros((3, 20), [("spikes", object)])
    structs["spikes"] = cells_of([own for _, own in aligned.groupby(["unit", "trial"])["time"]], (3, 20))
    savemat("a.mat", {"data": structs})
    assert_same_trials(run("a.mat --axes unit,trial --event-times 0"), aligned)
    by_unit = [own for _, own in aligned.groupby("unit")]
    savemat("b.mat", {"spike": {name: cells_of([own[name] for own in by_unit]) for name in ("time", "trial")}})
    assert_same_trials(run("b.mat --spike-times spike.time --event-times 0"), aligned)


def test_counts_and_bare_matrices_of_trials(aligned, here):
    counts = np.zeros((3, 20, 300), int)
    counts[aligned["unit"] - 1, aligned["trial"] - 1, (aligned["time"] * 100 + 99.5).round().astype(int)] = 1
    first = aligned.query("unit == 1")
    np.save("one.npy", counts[0])
    assert_same_trials(run(advised("one.npy --sample-rate 100 --event-times 1", "--axes")), first)
    pd.DataFrame(counts[0]).assign(odor="a").to_csv("one.csv", index=False)
    assert_same_trials(run(advised("one.csv --sample-rate 100 --event-times 1", "--axes")), first)
    savemat("all.mat", {"counts": counts.T, "t": np.arange(-1000, 2000, 10)})
    assert_same_trials(
        run("all.mat --spike-times counts --axes time,trial,unit --sample-rate 100 --event-times 0"), aligned
    )
    savemat("cells.mat", {"trials": cells_of([counts[:, at] for at in range(20)])})
    assert_same_trials(run(advised("cells.mat --trial-span -1 2 --event-times 0", "--axes")), aligned)
    np.save("pairs.npy", first[["trial", "time"]].to_numpy())
    np.save(
        "padded.npy", pd.DataFrame([own.reset_index(drop=True) for _, own in first.groupby("trial")["time"]]).to_numpy()
    )
    for name in ("pairs.npy", "padded.npy"):
        assert_same_trials(run(advised(f"{name} --event-times 0", "--axes")), first)


def test_the_time_axis_of_traces_is_never_just_the_longer_one(here):
    traces = np.random.default_rng(0).random((400, 120))
    np.save("many.npy", traces)
    savemat("timed.mat", {"dff": traces, "t": 3 + np.arange(120) / 2})
    for line in (advised("many.npy --noise gaussian --sample-rate 2", "--axes"), "timed.mat --noise gaussian"):
        np.testing.assert_array_equal(list((recording := run(line)).traces.values()), traces)
    assert recording.span == (3, 62.5)


def test_units_beside_the_times_are_found_under_any_name(session, here):
    np.save("st.npy", session[0]["time"])
    np.save("zz.npy", session[0]["unit"])
    assert_holds(run(advised("st.npy", "--unit-column")), session)
    (here / "zz.npy").rename("neuron_ids.npy")
    assert_holds(inspected("st.npy", EVENTS="events.csv"), session)


def test_onsets_with_offsets_and_lines(session, here):
    onsets, line = session[1], np.zeros(60 * 2000, bool)
    line[np.round((onsets[:, None] + np.arange(200) / 2000) * 2000).astype(int)] = True
    savemat("pairs.mat", {"pulses": {"timestamps": np.c_[onsets, onsets + 0.1], "power": np.arange(55)}})
    np.save("line.npy", line)
    np.save("volts.npy", 4.8 * line + np.random.default_rng(0).normal(0, 0.1, len(line)))
    with pytest.raises(UserError, match=r"a sampled line.*--event-rate"):
        run("spikes.csv --events line.npy")
    lines = [run(f"spikes.csv --events {name}.npy --event-rate 2000") for name in ("line", "volts")]
    for recording in (inspected("pairs.mat", SPIKES="spikes.csv"), *lines):
        assert_holds(recording, session)
        np.testing.assert_allclose(recording.events.columns["duration"], 0.1)


def test_the_files_of_sorting_tools(session, here):
    spikes = session[0]
    times = cells_of([own for _, own in spikes.groupby("unit")["time"]])
    fields = {"ts": cells_of([np.round(own * 20_000) for own in times]), "times": times, "UID": [1, 2, 3]}
    savemat("rat.spikes.cellinfo.mat", {"spikes": fields | {"cluID": [14, 3, 27], "shankID": [1, 1, 2]}})
    table = pd.concat([spikes, spikes[:99].assign(unit=0)]).sort_values("time") * [1, 1000]
    savemat("times_1.mat", {"cluster_class": table.to_numpy(), "spikes": np.ones((len(table), 4))})
    tetrodes, empty = np.empty(2, object), np.empty(0)
    tetrodes[0] = np.array([{"time": times[0]}, empty, {"time": times[1]}], object)
    tetrodes[1] = np.array([empty, {"time": times[2]}], object)
    savemat("tetrodes.mat", {"spikes": tetrodes})
    for name, units in (
        ("rat.spikes.cellinfo.mat", "14 3 27"),
        ("times_1.mat", "1 2 3"),
        ("tetrodes.mat", "1_1 1_3 2_2"),
    ):
        assert_holds(recording := inspected(name, EVENTS="events.csv"), session)
        assert list(recording.spikes) == units.split()
    assert list(run("rat.spikes.cellinfo.mat --where 'shankID == 2'").spikes) == ["27"]


def test_signals_take_the_clock_of_their_own_struct(here):
    wheel, eye = (
        {"t": np.arange(100) / 10, "speed": np.ones(100)},
        {"time": np.arange(100) / 4, "xy": np.ones((100, 2))},
    )
    savemat("a.mat", {"wheel": wheel, "eye": eye, "gain": 2})
    signals = read_signals(Path("a.mat"))
    assert {name: own.times[-1] for name, own in signals.items()} == {"speed": 9.9, "xy_1": 24.75, "xy_2": 24.75}
