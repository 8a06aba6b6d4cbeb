from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import respona
from respona import UserError
from respona.spikes import ReadSettings
from respona.spikes.readers import read_signals
from tests.spikes import rigs
from tests.spikes.readers.helpers import advised, assert_holds, assert_same_trials, inspected, read, run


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
    np.testing.assert_allclose(result.amplitudes["time"].unique(), onsets)
    pd.testing.assert_frame_equal(
        respona.spikes.predict(tmp_path / "run", events=files["events"]), result.predict(onsets)
    )
    nested = spikes.groupby("unit")["time"].agg(list).reset_index().assign(waveform=[[1.0, 2.0]] * 3)
    nested.set_index("unit", drop=False).to_parquet(tmp_path / "units.parquet")
    assert_holds(read(tmp_path / "units.parquet"), session)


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


def test_trials_are_never_stacked(aligned, here):
    odors = aligned.assign(odor=np.where(aligned["trial"] % 2, "a", "b"))
    odors.to_csv("aligned.csv", index=False)
    Path("zero.csv").write_text("time\n0\n")
    pd.DataFrame({"Trial": range(20, 0, -1), "time": 0.5}).to_csv("each.csv", index=False)
    assert_same_trials(run("aligned.csv --events zero.csv"), aligned)
    assert_same_trials(inspected("aligned.csv", SECONDS=0.25), aligned, 0.25)
    assert run("aligned.csv --events each.csv --by odor").events.kinds.tolist() == [1, 0] * 10
    assert_same_trials(run("aligned.csv --event-times 0 --where 'odor == b'"), odors.query("odor == 'b'"))
    assert_same_trials(run("aligned.csv --event-times 0 --where 'unit > 1'"), odors.query("unit > 1"))
    pd.DataFrame({"time": 50.0 + 7 * np.arange(20), "dose": np.arange(20) // 10}).to_csv("far.csv", index=False)
    recording = run(advised("aligned.csv --events far.csv --where 'dose == 1'", "--event-times"))
    assert_same_trials(recording, aligned.query("trial > 10"))
    aligned.rename(columns={"trial": "k"}).to_csv("renamed.csv", index=False)
    assert_same_trials(run(advised("renamed.csv --event-times 0", "--trial-column")), aligned)
    aligned.drop(columns="trial").to_csv("bare.csv", index=False)
    with pytest.raises(UserError, match="run back from"):
        run("bare.csv --events zero.csv")


def test_repeats_that_are_numbered_for_each_stimulus(aligned, here):
    repeats = aligned.assign(dose=(aligned["trial"] - 1) // 5, trial=(aligned["trial"] - 1) % 5)
    repeats.to_csv("repeats.csv", index=False)
    assert_same_trials(run(advised("repeats.csv --event-times 0", "--trial-column")), aligned)
    repeats.assign(time=aligned["time"] + 3 * aligned["trial"]).to_csv("one_clock.csv", index=False)
    assert run("one_clock.csv --events events.csv").trials is None
    first = aligned.query("unit == 1")
    wide = pd.DataFrame({f"trial {n}": own.reset_index(drop=True) for n, own in first.groupby("trial")["time"]})
    wide.to_csv("wide.csv", index=False)
    assert_same_trials(run(advised("wide.csv --event-times 0", "--axes")), first)


def test_silent_and_short_trials(aligned, here):
    aligned[::25].query("trial != 7").to_csv("sparse.csv", index=False)
    assert len(run("sparse.csv --event-times 0 --trial-span -1 2").trials) == 20
    aligned.query("trial != 7").to_csv("removed.csv", index=False)
    assert len(run("removed.csv --event-times 0").trials) == 19
    aligned.query("trial % 4 != 0 or time < 0.5").to_csv("short.csv", index=False)
    np.testing.assert_allclose(np.diff(run("short.csv --event-times 0").trials)[:, 0], [3, 3, 3, 1.5] * 5, atol=0.15)


def test_events_within_trials_beside_spikes_on_one_clock(session, here):
    starts = np.floor(session[1] * 2) / 2 - 0.001
    pd.DataFrame({"trial": range(55), "time": session[1] - starts}).to_csv("within.csv", index=False)
    pd.DataFrame({"start": starts, "stop": starts + 1.5}).to_csv("trials.csv", index=False)
    with pytest.raises(UserError, match=r"count within each 'trial'.*--trials"):
        run("spikes.csv --events within.csv")
    with pytest.raises(UserError, match="--merge-trials"):
        run("spikes.csv --events within.csv --trials trials.csv")
    assert_holds(recording := run("spikes.csv --events within.csv --trials trials.csv --merge-trials"), session)
    np.testing.assert_allclose(
        inspected("trials.csv", SPIKES="spikes.csv", EVENTS="events.csv").trials, recording.trials
    )
    assert recording.trials[[0, -1], [0, 1]].tolist() == pytest.approx([starts[0], starts[-1] + 1.5])


def test_channels_and_sessions_are_never_merged(session, here):
    spikes = session[0]
    spikes.assign(Channel=spikes["unit"] // 2, unit=spikes["unit"] % 2).sort_values("time").to_csv("a.csv", index=False)
    recording = run(advised("a.csv", "--unit-column"))
    assert list(recording.spikes) == ["0_1", "1_0", "1_1"] and list(recording.unit_columns["channel"]) == [
        "0",
        "1",
        "1",
    ]
    assert_holds(recording, session)
    assert len(run(advised("a.csv", "--unit-column", 1)).spikes) == 2
    pd.concat([spikes.assign(day="May 1"), spikes[::2].assign(day="May 2")]).to_csv("b.csv", index=False)
    assert_holds(run(advised("b.csv", "--where")), session)
    spikes.assign(mouse=np.where(spikes["unit"] == 3, "B", "A")).to_csv("mice.csv", index=False)
    assert list(run(advised("mice.csv", "--where")).spikes) == ["1", "2"]
    harmless = spikes.assign(amplitude=np.random.default_rng(0).random(len(spikes)), block=spikes["time"] // 20)
    harmless.assign(burst=spikes.index % 2, area=spikes["unit"].map({1: "V1", 2: "V1", 3: "LM"})).to_csv(
        "c.csv", index=False
    )
    assert_holds(run("c.csv"), session)
    assert list(run("c.csv --where 'area == v1'").spikes) == ["1", "2"]
    np.testing.assert_allclose(run("c.csv --where 'block != 1'").observed["1"], [[0, 20], [40, 60]], atol=0.3)


def test_a_column_of_units_in_a_file_beside(session, here):
    for times, units, header in (("a.res.1", "a.clu.1", [3]), ("spike_times.txt", "spike_clusters.txt", [])):
        spikes = session[0].sort_values("time")
        np.savetxt(times, spikes["time"] * 10_000, "%.0f")
        np.savetxt(units, [*header, *spikes["unit"]], "%d")
        assert_holds(run(f"{times} --sample-rate 10000"), session)
    session[0].groupby("unit")["time"].agg(list).to_csv("lists.csv")
    assert_holds(run("lists.csv"), session)


SAMPLES = np.arange(0, 60, 0.0125)
LOGS = {
    "start and stop rows": lambda both: {"Time": both.ravel(), "Behavior": "Laser", "Status": ["START", "STOP"] * 55},
    "a state's changes": lambda both: {"Timestamp": both.ravel(), "Value": [True, False] * 55},
    "onsets and offsets": lambda both: {"Event": "tone", "Onset": both[:, 0], "Offset": both[:, 1]},
    "start and end": lambda both: {"start_time": both[:, 0], "end_time": both[:, 1], "odor": "a"},
    "a sampled line": lambda both: {"time": SAMPLES, "TTL": np.searchsorted(both.ravel(), SAMPLES + 1e-6) % 2},
}


@pytest.mark.parametrize("log", LOGS)
def test_events_that_last_have_their_duration(session, here, log):
    pd.DataFrame(LOGS[log](np.c_[session[1], session[1] + 0.25])).to_csv("log.csv", index=False)
    assert_holds(recording := inspected("log.csv", SPIKES="spikes.csv"), session)
    np.testing.assert_allclose(np.asarray(recording.events.columns["duration"], float), 0.25)


def test_what_a_log_leaves_open_is_asked(session, here):
    onsets = session[1]
    pd.DataFrame({"time": np.c_[onsets, onsets + 0.25].ravel(), "laser": ["on", "off"] * 55}).to_csv(
        "a.csv", index=False
    )
    assert_holds(run(advised("spikes.csv --events a.csv", "--where")), session)
    assert run(advised("spikes.csv --events a.csv", "--by")).events.names == ["off", "on"]
    pd.DataFrame({"time": np.r_[onsets, onsets[:30] * 1.37], "session": [1] * 55 + [2] * 30}).to_csv(
        "b.csv", index=False
    )
    assert_holds(run(advised("spikes.csv --events b.csv", "--where")), session)
    pd.read_csv("b.csv")[["time"]].to_csv("c.csv", index=False)
    assert len(run(advised("spikes.csv --events c.csv", "--trial-column", -1)).events.times) == 85
    pd.DataFrame({"time": onsets.repeat(3), "probe": [*"abc"] * 55}).to_csv("d.csv", index=False)
    assert run(advised("spikes.csv --events d.csv", "--by")).events.names == ["a", "b", "c"]


def test_kinds_of_event_in_columns_and_in_rows(session, here):
    onsets = session[1]
    table = pd.DataFrame(
        {"cue": onsets, "reward": np.where(np.arange(55) % 5, onsets + 0.2, np.nan), "side": np.resize([*"LR"], 55)}
    )
    table.to_csv("wide.csv", index=False)
    events = run("spikes.csv --events wide.csv --event-times cue,reward --by type,side").events
    assert events.names == ["cue_L", "cue_R", "reward_L", "reward_R"] and np.bincount(events.kinds).tolist() == [
        28,
        27,
        22,
        22,
    ]
    table.melt("side", var_name="Event", value_name="time").dropna().to_csv("long.csv", index=False)
    assert run("spikes.csv --events long.csv").events.names == ["cue", "reward"]


@pytest.mark.parametrize("style", ["%H:%M:%S.%f", "%Y-%m-%dT%H:%M:%S.%f", "%d/%m/%Y %H:%M:%S.%f", "%I:%M:%S.%f %p"])
def test_wall_clocks_run_on_past_midnight(session, here, style):
    def clock(seconds):
        return (pd.Timestamp("2024-02-01 23:59:30") + pd.to_timedelta(seconds, "s")).strftime(style)

    values = np.random.default_rng(0).random(600)
    pd.DataFrame({"Clock": clock(np.arange(600) / 10), "a": values}).to_csv("traces.csv", index=False)
    pd.DataFrame({"Time": clock(session[1])}).to_csv("clocked.csv", index=False)
    recording = run("traces.csv --noise gaussian --events clocked.csv")
    np.testing.assert_allclose(recording.events.times - recording.span[0], session[1], atol=1e-5)
    np.testing.assert_allclose(np.diff(recording.spikes["a"]), 0.1, atol=1e-5)


TIMES, VALUES = 12.3 + np.arange(200) / 10, np.random.default_rng(0).random((200, 2)).round(4)
A, B = VALUES.T


@pytest.mark.parametrize(
    ("header", "columns", "options"),
    [
        ("Timestamp,a,b", [TIMES, A, B], "--sample-rate 10"),
        ("timestamps,a,b,sampling_rate", [TIMES, A, B, [10] + [None] * 199], ""),
        (" , a, x, b\nTime(s)/Cell Status, accepted, rejected, undecided", [TIMES, A, A[::-1], B], ""),
        ("Mouse 3\nTime,a,b\nms,mV,mV", [TIMES * 1000, A, B], "--time-unit ms"),
        ("---,Analog In,Analog In,Digital\nTime(s),a,b,DI/O-1", [TIMES, A, B, np.arange(200) // 20 % 2], ""),
        ("Frame,SystemTime,ComputerTime,a,b", [np.arange(200), TIMES, TIMES * 1000, A, B], "--sample-times SystemTime"),
        ("t,a,pupil,b", [TIMES, A, A[::-1], B], "--traces a,b"),
        ("time,cell,dff", [TIMES.repeat(2), [*"ab"] * 200, VALUES.ravel()], ""),
    ],
)
def test_traces_keep_their_clock_under_any_header(here, header, columns, options):
    Path("traces.csv").write_text(
        f"{header}\n" + pd.DataFrame(dict(enumerate(columns))).to_csv(header=False, index=False)
    )
    recording = (
        run(f"traces.csv --noise gaussian {options}") if options else inspected("traces.csv", EVENTS="events.csv")
    )
    assert list(recording.traces) == ["a", "b"]
    np.testing.assert_allclose([recording.spikes["a"], *recording.traces.values()], [TIMES, A, B])


def test_traces_within_trials(here):
    table = pd.DataFrame({"trial": np.arange(200) // 20, "time": np.arange(200) % 20 / 10, "a": A})
    table.assign(odor=table["trial"] % 2).to_csv("traces.csv", index=False)
    recording = run("traces.csv --noise gaussian --event-times 0.5 --by odor")
    assert list(recording.traces) == ["a"] and recording.events.kinds.tolist() == [0, 1] * 5
    np.testing.assert_allclose(recording.spikes["a"][5::20], recording.events.times)


def test_signals_of_a_tracker_and_of_several_files(here):
    rows = pd.DataFrame(np.c_[VALUES, VALUES]).to_csv(header=False)
    Path("pose.csv").write_text(f"scorer,net,net,net,net\nbodyparts,nose,nose,tail,tail\ncoords,x,y,x,y\n{rows}")
    pd.DataFrame({"Time (s)": TIMES, "Wheel": A}).to_csv("wheel.csv", index=False)
    signals = read_signals(
        [Path("pose.csv"), Path("wheel.csv")], ["tail_y", "wheel"], ReadSettings.parse({"signal_rate": 20})
    )
    assert (signals["tail_y"].times[-1], signals["wheel"].times[0], len(signals)) == (9.95, 12.3, 2)


@pytest.mark.parametrize(
    ("times", "cause"),
    [(np.arange(3000) % 3, "only 3 different times"), (np.random.default_rng(0).random(9000) * 2, "as no neuron does")],
)
def test_times_that_no_neuron_has_are_refused(here, times, cause):
    pd.DataFrame({"unit": 1, "time": times}).to_csv("a.csv", index=False)
    with pytest.raises(UserError, match=cause):
        run("a.csv")


def test_stray_columns_and_spellings_change_nothing(session, here):
    session[0].astype({"unit": float}).to_csv("floats.csv", index=False)
    Path("units.csv").write_text("unit,area\n1,V1\n2.0,LM\n")
    assert list(run("floats.csv --units units.csv --where 'area == V1'").spikes) == ["1"]
    session[0].rename(columns={"unit": "cluster"}).to_csv("clusters.csv", index=False)
    assert (
        list((chosen := run("clusters.csv --where 'cluster > 1'")).spikes) == ["2", "3"] and chosen.unit_columns.empty
    )
    both = np.c_[session[1], session[1] + 0.25]
    pd.DataFrame(LOGS["a sampled line"](both)).assign(rig="A", blank=None).to_csv("line.csv", index=False)
    assert_holds(run("spikes.csv --events line.csv"), session)
    log = pd.DataFrame(LOGS["start and stop rows"](both))
    log.replace({"Status": {"STOP": "stop"}}).assign(Status=["?", *log["Status"][1:]]).to_csv("log.csv", index=False)
    assert_holds(run("spikes.csv --events log.csv"), session)
    rows = pd.DataFrame({"a": A, "time": TIMES, "b": B, "remark": "ok"}).to_csv(header=False, index=False)
    Path("traces.csv").write_text(f"a,,b,remark\naccepted,Time(s)/Cell Status,rejected,ok\n{rows}")
    assert list(run("traces.csv --noise gaussian").traces) == ["a"]
