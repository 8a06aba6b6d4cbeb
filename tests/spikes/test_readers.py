import gzip
import json
import zipfile
from contextlib import suppress

import h5py
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.io import savemat

import respona
from respona import UserError
from respona.io import arrays
from respona.spikes import ReadSettings, SpikeModel, SpikeSettings
from respona.spikes.data.recording import Recording
from respona.spikes.readers import Files, read_events, read_recording, read_spike_times
from tests.spikes import rigs

PLAIN = SpikeSettings.parse({})


@pytest.fixture(scope="module")
def session():
    """Times lie on both streams' samples, so that every format holds the same."""
    rng = np.random.default_rng(0)
    onsets = np.cumsum(rng.integers(5, 15, 55)) / 10
    trains = [np.r_[rng.uniform(0, 60, 300), (onsets + rng.gamma(4, 0.04, (2, 55))).ravel()] for _ in range(3)]
    times = np.concatenate([np.sort(train) for train in trains]).round(4)
    return pd.DataFrame({"unit": np.repeat([1, 2, 3], 410), "time": times}), onsets + 0.0125


def read(spikes, events=None, sample_rate=None, trials=None, **reading):
    settings = SpikeSettings.parse({"sample_rate": sample_rate})
    return read_recording(Files(spikes, events, trials), settings, ReadSettings.parse(reading))[0]


def assert_holds(recording, session, tolerance=1e-9):
    spikes, onsets = session
    assert [len(times) for times in recording.spikes.values()] == [410] * 3
    np.testing.assert_allclose(np.concatenate(list(recording.spikes.values())), spikes["time"], atol=1e-9, rtol=0)
    if recording.events is not None:
        np.testing.assert_allclose(recording.events.times, onsets, atol=tolerance, rtol=0)


def test_tables_kilosort_with_open_ephys_and_nwb_give_the_same_kernels(session, tmp_path):
    spikes, onsets = session
    spikes.to_csv(tmp_path / "spikes.csv", index=False)
    pd.DataFrame({"time": onsets}).to_csv(tmp_path / "events.csv", index=False)
    sources = [
        (tmp_path / "spikes.csv", {"events": tmp_path / "events.csv"}),
        (
            rigs.write_kilosort(tmp_path / "ks", spikes),
            {"events": rigs.write_open_ephys(tmp_path / "oe", onsets, 61), "line": 2},
        ),
        (rigs.write_nwb(tmp_path / "a.nwb", spikes, onsets), {"event_times": "odors/valve_time"}),
    ]
    plain, *others = (
        respona.spikes.fit(path, out=tmp_path / str(at), report=False, **more)
        for at, (path, more) in enumerate(sources)
    )
    assert plain.responsive.all()
    for other in others:
        pd.testing.assert_frame_equal(other.kernels, plain.kernels, atol=1e-6)
    written = pd.read_csv(respona.spikes.to_phy(tmp_path / "1", out=tmp_path / "ks"), sep="\t")
    assert list(written["cluster_id"]) == [1, 2, 3] and written["respona_responsive"].all()


@pytest.mark.parametrize("how", [{"old": True}, {"on_card": True}, {"synchronised": False}], ids=str)
def test_open_ephys_events_land_on_the_sorted_files_clock(session, tmp_path, how):
    sorting = rigs.write_kilosort(tmp_path / "ks", session[0], dtype=np.uint64)
    assert_holds(read(sorting, rigs.write_open_ephys(tmp_path / "oe", session[1], 61, **how)), session, 6e-5)


@pytest.mark.parametrize(
    ("how", "reading", "cause"),
    [
        ({"on_card": True, "synchronised": False}, {}, "not synchronised"),
        ({"on_card": True, "old": True}, {}, "not synchronised"),
        ({}, {"line": 1}, r"Line 1 has no events.*\[2\]"),
        ({}, {"stream": "card"}, "sampled at 30000 Hz"),
        ({}, {"time_unit": "ms"}, "--time-unit has no use"),
    ],
)
def test_clocks_that_may_disagree_are_refused(session, tmp_path, how, reading, cause):
    sorting = rigs.write_kilosort(tmp_path / "ks", session[0])
    with pytest.raises(UserError, match=cause):
        read(sorting, rigs.write_open_ephys(tmp_path / "oe", session[1], 61, **how), **reading)


def test_what_open_ephys_does_not_settle_is_asked(session, tmp_path):
    sorting, folder = (
        rigs.write_kilosort(tmp_path / "ks", session[0]),
        rigs.write_open_ephys(tmp_path / "oe", session[1][:9], 20),
    )
    with pytest.raises(UserError, match="sorted together"):
        read(sorting, folder)
    session[0].to_csv(tmp_path / "spikes.csv", index=False)
    with pytest.raises(UserError, match="Give --stream"):
        read(tmp_path / "spikes.csv", folder)
    bare = next(folder.rglob("TTL")).rename(tmp_path / "TTL")
    with pytest.raises(UserError, match="--first-sample"):
        read(sorting, bare)
    np.testing.assert_allclose(read(sorting, bare, first_sample=rigs.FIRST_SAMPLE).events.times, session[1][:9])
    rigs.write_open_ephys(folder / "later", session[1][:9], 1)
    with pytest.raises(UserError, match="several recordings"):
        read(sorting, folder)


AUTOMATIC = "cluster_id\tKSLabel\n1\tgood\n2\tmua\n3\tgood\n"


@pytest.mark.parametrize(
    ("labels", "keep", "kept"),
    [
        ({}, (), "123"),
        ({"cluster_group.tsv": AUTOMATIC}, (), "13"),
        ({"cluster_group.tsv": AUTOMATIC}, "Good,MUA", "123"),
        ({"cluster_KSLabel.tsv": AUTOMATIC, "cluster_group.tsv": "cluster_id\tgroup\n2\tgood\n3\tnoise\n"}, (), "12"),
        ({"cluster_KSLabel.tsv": AUTOMATIC, "cluster_group.tsv": "cluster_id\tgroup\n"}, (), "13"),
        ({"cluster_groups.csv": "cluster_id\tgroup\n1\tunsorted\n2\tgood\n3\tnoise\n"}, (), "12"),
    ],
)
def test_curated_labels_win_and_what_is_left_out_is_recorded(session, tmp_path, labels, keep, kept):
    recording = read(rigs.write_kilosort(tmp_path / "ks", session[0], labels), keep=keep)
    assert "".join(recording.spikes) == kept
    assert {unit for entry in recording.dropped for unit in entry["which"]} == set("123") - set(kept)


def test_params_are_never_run_and_early_spikes_are_dropped(session, tmp_path):
    spikes = pd.concat([session[0], pd.DataFrame({"unit": [1], "time": [-0.001]})])
    folder = rigs.write_kilosort(
        tmp_path / "ks", spikes, dtype=np.uint64, params="raise SystemExit\nsample_rate = rate()"
    )
    with pytest.raises(UserError, match="--sample-rate"):
        read(folder)
    assert_holds(recording := read(folder, sample_rate=rigs.RATE), session)
    assert recording.dropped[0]["count"] == 1


def test_a_limit_that_some_units_pass_is_not_taken_for_their_absence(session, tmp_path, monkeypatch):
    spikes, onsets = session
    spikes = spikes[spikes["time"] < np.where(spikes["unit"] == 1, 60, 20)]
    path = rigs.write_nwb(tmp_path / "a.nwb", spikes, onsets, {1: [[0.0, 60.0]], 2: [[0.0, 20.0]], 3: [[0.0, 59.0]]})
    assert respona.spikes.fit(path, event_times="valve_time", out=tmp_path / "a", report=False).statuses == ["ok"] * 3
    monkeypatch.setattr("respona.spikes.design.plan.MAX_CELLS", len(onsets) * 15)
    with pytest.raises(UserError, match="the limit is"):
        respona.spikes.fit(path, event_times="valve_time", out=tmp_path / "b")


def test_time_outside_a_units_observed_intervals_is_not_silence(session, tmp_path):
    spikes, onsets = session
    spikes = spikes[(spikes["unit"] == 1) | (spikes["time"] < np.where(spikes["unit"] == 2, 30, 0.3))]
    observed = {1: [[0.0, 60.0]], 2: [[0.0, 30.0]], 3: [[0.0, 0.3]]}
    path = rigs.write_nwb(tmp_path / "a.nwb", spikes, np.r_[np.nan, onsets], observed)
    respona.spikes.fit(path, event_times="valve_time", out=tmp_path / "run")
    result = respona.load(tmp_path / "run")
    units, amplitudes = result.units.set_index("unit"), result.amplitudes
    assert units["status"]["3"] == "not observed during the events"
    assert units["baseline_hz"]["2"] == pytest.approx(5.5, abs=1)  # and half of that if the rest were silence
    assert amplitudes["time"][amplitudes["unit"] == "2"].max() < 30 < amplitudes["time"].max()
    np.testing.assert_allclose(amplitudes["time"], onsets[amplitudes["event"] - 1])
    with pytest.raises(UserError, match="odors/valve_time"):
        read(path, path, event_times="onset")
    assert list(
        read(rigs.write_nwb(tmp_path / "b.nwb", *session, quality={1: "mua", 2: "good", 3: "good"})).spikes
    ) == ["2", "3"]


def write_matlab_73(path, variables):
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, values in variables.items():
            file.create_dataset(name, data=np.atleast_2d(values).astype(float)).attrs["MATLAB_class"] = np.bytes_(
                "double"
            )
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")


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


def test_tables_in_other_shapes(session, tmp_path):
    spikes, onsets = session
    wide = pd.DataFrame({f"n{unit}": own.to_numpy() for unit, own in spikes.groupby("unit")["time"]})
    wide.reindex(range(415)).to_csv(tmp_path / "wide.csv", index=False, na_rep="NA", sep=";", decimal=",")
    spikes.to_parquet(tmp_path / "spikes.parquet")
    with pd.ExcelWriter(tmp_path / "book.xlsx") as book:
        spikes.to_excel(book, sheet_name="Spikes", index=False, startrow=2, startcol=1)
        pd.DataFrame({"Time (s)": onsets}).to_excel(book, sheet_name="events", index=False)
    for name in ("wide.csv", "spikes.parquet", "book.xlsx"):
        assert_holds(read(tmp_path / name, tmp_path / "book.xlsx"), session)

    named = pd.DataFrame({"Cluster": spikes["unit"], "t_ms": spikes["time"] * 1000})
    named.to_csv(path := tmp_path / "named.csv", index=False)
    with pytest.raises(UserError, match="--spike-times"):
        read(path)
    with pytest.raises(UserError, match="--time-unit ms"):
        read(path, spike_times="t_ms", unit_column="cluster")
    assert_holds(read(path, spike_times="t_ms", unit_column="cluster", time_unit="ms"), session)


def test_objects_of_other_packages(session):
    import neo
    import pynapple as nap
    import quantities as pq
    from spikeinterface.core import NumpySorting

    spikes, onsets = session
    trains = {unit: own.to_numpy() for unit, own in spikes.groupby("unit")["time"]}
    given = [
        (
            nap.TsGroup({unit: nap.Ts(own) for unit, own in trains.items()}, time_support=nap.IntervalSet(0, 61)),
            nap.Ts(onsets),
        ),
        ([neo.SpikeTrain(own * 1000, 61_000, "ms") for own in trains.values()], neo.Event(onsets * 1000 * pq.ms)),
        (
            NumpySorting.from_unit_dict({unit: (own * 1e4).round().astype(int) for unit, own in trains.items()}, 1e4),
            onsets,
        ),
    ]
    for own, events in given:
        assert_holds(Recording.from_arrays(own, events, None, None, PLAIN), session)
    result = SpikeModel().fit(*given[0]).result_
    back = result.to_pynapple()
    np.testing.assert_allclose(back["spikes"][2].t, trains[3])
    np.testing.assert_allclose(back["amplitudes"]["all"].values.T, result.amplitude_values[..., 0])
    np.testing.assert_allclose(back["kernels"]["all"].values.T, result.kernel_values[:, 0, :, 0])
    assert list(back["spikes"].responsive) == [True] * 3


def test_several_recordings_keep_their_units_and_share_clusters(spike_files, spike_run, tmp_path):
    respona.spikes.simulate(units=4, trials=60, seed=4, out=tmp_path / "day2")
    files = {role: [path, tmp_path / f"day2/{role}.csv"] for role, path in spike_files.items()}
    result = respona.spikes.fit(**files, out=tmp_path / "run")
    units, loaded = pd.read_csv(tmp_path / "run/units.csv"), respona.load(tmp_path / "run")
    assert list(units["unit"][-4:]) == [f"day2/spikes/{unit}" for unit in range(4)] and units["unit"].is_unique
    np.testing.assert_array_equal(loaded.parts[0].kernel_values, spike_run[1].kernel_values)
    pd.testing.assert_frame_equal(loaded.units, result.units)
    assert units.groupby("cluster")["recording"].nunique().max() == 2
    assert len(json.loads((tmp_path / "run/run.json").read_text())["inputs"]["recordings"]) == 2
    with pytest.raises(UserError, match="one for each"):
        respona.spikes.fit(files["spikes"], events=files["events"][0], out=tmp_path / "other")


def test_archives_that_expand_without_end_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(arrays, "SUSPECT_BYTES", 10**6)
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(b"unit,time\n" + b"\n" * 10**7))
    with zipfile.ZipFile(tmp_path / "a.xlsx", "w", zipfile.ZIP_DEFLATED) as zipped:
        zipped.writestr("sheet", b" " * 10**7)
    for name in ("a.csv.gz", "a.xlsx"):
        with pytest.raises(UserError, match="expands"):
            read(tmp_path / name)


@given(
    st.sampled_from(["a.mat", "a.npy", "a.npz", "a.nwb", "a.xlsx", "a.parquet", "a.csv", "a.csv.gz"]),
    st.binary(max_size=300),
)
def test_any_bytes_give_data_or_a_user_error(tmp_path, name, contents):
    (tmp_path / name).write_bytes(contents)
    for attempt in (read, read_events, respona.inspect):
        with suppress(UserError):
            assert attempt(tmp_path / name) is not None


@pytest.fixture(scope="module")
def rig(session, tmp_path_factory):
    folder = tmp_path_factory.mktemp("rig")
    rigs.write_kilosort(folder / "ks", session[0][session[0]["time"] < 3], {"cluster_group.tsv": AUTOMATIC})
    rigs.write_open_ephys(folder / "oe", session[1][:2], 3)
    return folder


@given(st.data())
def test_any_damage_to_a_rigs_folders_gives_data_or_a_user_error(rig, data):
    for file in sorted(filter(type(rig).is_file, rig.rglob("*"))):
        whole, start = file.read_bytes(), data.draw(st.integers(0, 140))
        file.write_bytes(
            whole[:start] + data.draw(st.binary(max_size=6)) + whole[start + data.draw(st.integers(0, 6)) :]
        )
        with suppress(UserError):
            assert np.isfinite(read(rig / "ks", rig / "oe").events.times).all()
        file.write_bytes(whole)


@given(
    st.lists(
        st.lists(st.sampled_from(["1", "2,5", "3.5", "NA", "", "unit", "time", "spikes", "on", "-"]), max_size=4),
        max_size=6,
    )
)
def test_any_table_gives_spikes_or_a_user_error(tmp_path, rows):
    (path := tmp_path / "spikes.csv").write_text("\n".join(map(";".join, rows)))
    with suppress(UserError):
        assert all(np.isfinite(times).all() for times in read(path).spikes.values())


@pytest.mark.parametrize(
    ("name", "facts"),
    [
        ("phy-ks4", {"spikes": 290_360, "units": 403, "labels": {"good": 253, "mua": 150}}),
        ("phy-ks1", {"spikes": 58_544, "units": 295, "labels": "none"}),
        ("phy-tiny", {"spikes": 314, "units": 62, "sample rate": "25000 Hz", "fitted by default": "62 units"}),
        ("sub-4_ses-4_ecephys+image.nwb", {"units": 35, "table trials": "none"}),
        ("ExampleDataZetaTest.mat", {"as spikes, spikes by unit": "1: 9,979, 2: 7,425"}),
        ("moth_21329000.txt", {"units": 1, "column Vanne1 ON": "15 times, from 30.0205 to 879.152"}),
        ("openephys-0.5-ttl", {"line 1": "48 rising edges, in samples 103376 to 1251375"}),
    ],
)
def test_real_files_are_read_as_their_makers_say(shared, name, facts):
    assert respona.inspect(shared / "data/formats" / name).facts.items() >= facts.items()


def test_real_streams_agree_once_synchronised(shared):
    folder = shared / "data/formats/openephys-neuropixels"
    probe, card = (
        read_events(folder, ReadSettings.parse({"stream": "AP", "event_stream": name}))["time"]
        for name in ("AP", "DAQ")
    )
    assert len(probe) == 91 and probe[0] == (153_750 - 127_572) / 30_000
    np.testing.assert_allclose(card, probe, atol=1e-4)


def test_real_files_are_fitted_or_refused(shared, tmp_path):
    folder = shared / "data/formats"
    for named in ({}, {"event_times": "stimTimes"}):
        with pytest.raises(UserError, match=r"59\.999.*132\.887 to 1035\.38"):
            respona.spikes.fit(folder / "phy-ks1", events=folder / "phy-ks1/stimInfo.mat", out=tmp_path / "no", **named)
    moth = respona.spikes.fit(
        folder / "moth_21329000.txt", event_times="vanne1 on", out=tmp_path / "moth", report=False
    )
    assert (len(moth.event_rows), list(moth.responsive)) == (15, [True])
    path = folder / "sub-4_ses-4_ecephys+image.nwb"
    spikes = read_spike_times(path)["3"]
    events = read_events(path, ReadSettings.parse({"event_times": "boundary1_time"}))
    rates = SpikeModel().fit(spikes, events).predict([0.0], times=[-1, 0.175])["rate"]
    assert rates[0] == pytest.approx(6, abs=1.5) and rates[1] > 15


def test_a_sorting_is_refused_beside_another_recording(session, tmp_path):
    for name in ("a", "b"):
        rigs.write_open_ephys(tmp_path / name, session[1][:3], 61)
    inside = rigs.write_kilosort(next(tmp_path.glob("a/*/*/*/continuous/Probe*")) / "kilosort4", session[0])
    named = rigs.write_kilosort(tmp_path / "ks", session[0], params=r"dat_path = 'D:\experiment1\recording2\a.dat'")
    assert len(read(inside, tmp_path / "a").events.times) == 3
    for sorting in (inside, named):
        with pytest.raises(UserError, match="were sorted from"):
            read(sorting, tmp_path / "b", sample_rate=rigs.RATE)


def test_observed_intervals_do_not_excuse_another_clock(session, tmp_path):
    path = rigs.write_nwb(tmp_path / "a.nwb", session[0], session[1] + 52, dict.fromkeys((1, 2, 3), ((0.0, 60.0),)))
    with pytest.raises(UserError, match="different clocks"):
        respona.spikes.fit(path, event_times="valve_time", out=tmp_path / "run")


def test_units_are_never_merged(session, tmp_path):
    spikes = session[0]
    np.savez(tmp_path / "a.npz", times=spikes["time"], who=spikes["unit"].to_numpy().astype(str))
    with pytest.raises(UserError, match="'who' may say which unit"):
        read(tmp_path / "a.npz")
    np.save(tmp_path / "spikes.times.npy", spikes["time"])
    np.save(tmp_path / "spikes.clusters.npy", spikes["unit"])
    assert_holds(read(tmp_path / "spikes.times.npy"), session)


@pytest.mark.parametrize(
    ("text", "reading", "expected"),
    [
        ("001,002\n1.5,2.5\n3.5,4.5\n", {}, {"001": [1.5, 3.5], "002": [2.5, 4.5]}),
        (",a,b,\n0,1.5,2.5,\n1,3.5,4.5,\n", {}, {"a": [1.5, 3.5], "b": [2.5, 4.5]}),
        ("unit,time\ntt1_MS,1.5\n", {}, {"tt1_MS": [1.5]}),
        ("unit,Time (ms)\na,1500\n", {"time_unit": "ms"}, {"a": [1.5]}),
        ("unit,Time (ms)\na,1500\n", {}, "--time-unit ms"),
        ("12,47\n1500,2500\n3500,4500\n", {"time_unit": "ms"}, "might be names or values"),
        ("a,b\n1.5,2.5\n3.5,#DIV/0!\n5.5,6.5\n", {}, "DIV/0"),
        ("ON_1,OFF_1\n1.5,2.5\n3.5,4.5\n", {}, "Say which"),
    ],
)
def test_a_small_table_is_read_rightly_or_names_its_cause(tmp_path, text, reading, expected):
    (path := tmp_path / "spikes.csv").write_text(text)
    if isinstance(expected, str):
        with pytest.raises(UserError, match=expected):
            read(path, **reading)
    else:
        assert {unit: times.tolist() for unit, times in read(path, **reading).spikes.items()} == expected


def test_other_files_units_hold_for_the_fit_and_its_predictions(session, tmp_path):
    spikes, onsets = session
    np.savetxt(tmp_path / "events.txt", onsets * 1000)
    (tmp_path / "trials.csv").write_text("start_time,end_time\n0,60000\n")
    files = {"events": tmp_path / "events.txt", "trials": tmp_path / "trials.csv"}
    result = respona.spikes.fit(
        rigs.write_kilosort(tmp_path / "ks", spikes), **files, time_unit="ms", out=tmp_path / "run"
    )
    np.testing.assert_allclose(result.event_times, onsets)
    pd.testing.assert_frame_equal(
        respona.spikes.predict(tmp_path / "run", events=files["events"]), result.predict(onsets)
    )
    nested = spikes.groupby("unit")["time"].agg(list).reset_index().assign(waveform=[[1.0, 2.0]] * 3)
    nested.set_index("unit", drop=False).to_parquet(tmp_path / "units.parquet")
    assert_holds(read(tmp_path / "units.parquet"), session)


def test_inspect_makes_a_command_of_a_folder_of_tables(spike_files, tmp_path):
    command = respona.inspect(spike_files["spikes"].parent).command
    assert command[:2] == ["spikes", "fit"] and command[2:-2:2] == [*map(str, spike_files.values())]


@pytest.mark.parametrize("units", ["spike_clusters.npy", "spike_templates.npy"])
def test_a_sortings_spike_times_stand_for_its_folder(session, tmp_path, units):
    folder = rigs.write_kilosort(tmp_path / "ks", session[0])
    (folder / "spike_clusters.npy").replace(folder / units)
    assert_holds(read(folder / "spike_times.npy"), session)
    assert respona.inspect(folder / "spike_times.npy") == respona.inspect(folder)


def test_inspect_asks_no_rate_of_traces_that_state_their_seconds(tmp_path):
    traces = pd.DataFrame(np.random.default_rng(0).random((300, 2)), columns=["a", "b"])
    traces.assign(**{"Time (s)": np.arange(300) / 30}).to_csv(tmp_path / "traces.csv", index=False)
    assert respona.inspect(tmp_path / "traces.csv").command[3:] == [
        "--noise",
        "gaussian",
        "--events",
        "EVENTS",
        "--out",
        "RUN",
    ]


def test_inspect_tells_slow_traces_from_rapid_events(tmp_path):
    rng, times = np.random.default_rng(0), np.arange(300) / 10
    for values, kind in ((rng.random(300), "traces"), (rng.permutation(300), "events"), (["a.png"] * 300, "events")):
        pd.DataFrame({"time": times, "other": values}).to_csv(tmp_path / "table.csv", index=False)
        assert respona.inspect(tmp_path / "table.csv").kind.endswith(kind)


def test_arrays_behind_a_password_are_refused(tmp_path):
    np.savez(path := tmp_path / "events.npz", time=np.arange(9.0))
    contents = bytearray(path.read_bytes())
    contents[contents.index(b"PK\x01\x02") + 8] |= 1  # the flag of encryption, in the zip's directory
    path.write_bytes(contents)
    with pytest.raises(UserError, match="password"):
        read_events(path)
