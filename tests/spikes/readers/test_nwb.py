import numpy as np
import pytest
from pynwb import TimeSeries, behavior, ophys
from pynwb.core import DynamicTable

import respona
from respona import UserError
from respona.images.readers import imaging
from respona.io.tables import numbers_or_labels
from respona.spikes import ReadSettings
from respona.spikes.readers import read_events, read_signals
from tests.spikes import rigs
from tests.spikes.readers.helpers import followed, inspected, read, run


def test_a_limit_that_some_units_pass_is_not_taken_for_their_absence(session, tmp_path, monkeypatch):
    spikes, onsets = session
    spikes = spikes[spikes["time"] < np.where(spikes["unit"] == 1, 60, 20)]
    path = rigs.write_nwb(tmp_path / "a.nwb", spikes, onsets, {1: [[0.0, 60.0]], 2: [[0.0, 20.0]], 3: [[0.0, 59.0]]})
    result = respona.spikes.fit(path, event_times="valve_time", out=tmp_path / "a", report=False)
    assert list(result.units["status"]) == ["ok"] * 3
    monkeypatch.setattr("respona.spikes.design.limits.MAX_CELLS", len(onsets) * 15)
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


def test_observed_intervals_do_not_excuse_another_clock(session, tmp_path):
    path = rigs.write_nwb(tmp_path / "a.nwb", session[0], session[1] + 52, dict.fromkeys((1, 2, 3), ((0.0, 60.0),)))
    with pytest.raises(UserError, match="different clocks"):
        respona.spikes.fit(path, event_times="valve_time", out=tmp_path / "run")


def test_an_invalid_time_holds_for_its_own_probe(session, here):
    file = rigs.new_nwb()
    for name in ("probe", "ks2_label"):
        file.add_unit_column(name, "")
    for (unit, times), probe in zip(session[0].groupby("unit")["time"], "AAB", strict=True):
        file.add_unit(
            id=unit, spike_times=times.to_numpy(), probe=f"probe{probe}", ks2_label="mua" if unit == 1 else "good"
        )
    file.add_invalid_time_interval(20.0, 90.0, tags=["EcephysProbe", "2", "probeB"])
    file.add_invalid_time_interval(5.0, 6.0, tags=["EcephysSession", "all_probes"])
    file.add_invalid_time_interval(8.0, 9.0, tags=["EcephysProbe", "3", "probeC"])
    table = file.create_time_intervals("gratings")
    table.add_column("orientation", "")
    for onset, orientation in zip(session[1], np.resize(["0.0", "90.0", "null"], 55).tolist(), strict=True):
        table.add_interval(onset, onset + 0.25, orientation=orientation)
    rigs.save_nwb(file, "a.nwb")
    recording = inspected("a.nwb")
    assert list(recording.spikes) == ["2", "3"] and list(run("a.nwb --where 'probe == probeB'").spikes) == ["3"]
    np.testing.assert_allclose(recording.observed["2"].ravel()[1:], [5, 6, recording.span[1]], atol=0.5)
    np.testing.assert_allclose(recording.observed["3"].ravel()[1:], [5, 6, 20])
    np.testing.assert_allclose(recording.events.columns["duration"], 0.25)
    assert numbers_or_labels(recording.events.columns["orientation"], "").isna().sum() == 18
    assert list(run("a.nwb --units a.nwb").unit_columns["probe"]) == ["probeA", "probeB"]


@pytest.fixture(scope="module")
def imaged(tmp_path_factory):
    """Two planes whose series have the same names, behaviour, and a table of events."""
    file, rng = rigs.new_nwb(), np.random.default_rng(0)
    optics = {"device": file.create_device("scope"), "excitation_lambda": 920.0, "indicator": "GCaMP", "location": "V1"}
    for number, column in enumerate(("Rejected", "is_soma")):
        module, channel = (
            file.create_processing_module(f"plane{number}", ""),
            ophys.OpticalChannel(name="green", description="", emission_lambda=500.0),
        )
        plane = file.create_imaging_plane(name=f"plane{number}", optical_channel=channel, description="", **optics)
        module.add(segmentation := ophys.ImageSegmentation())
        regions = segmentation.create_plane_segmentation(name="regions", description="", imaging_plane=plane)
        regions.add_column(column, "")
        for region in range(3):
            regions.add_roi(pixel_mask=[(region, 1, 1.0)], **{column: region == 1})
        module.add(fluorescence := ophys.Fluorescence())
        rows = regions.create_roi_table_region(description="all", region=[0, 1, 2])
        fluorescence.create_roi_response_series(
            name="dff", data=number + rng.random((600, 3)), rois=rows, unit="", rate=10.0
        )
    place = np.c_[np.arange(50.0), -np.arange(50.0)]
    file.add_acquisition(
        behavior.SpatialSeries(name="Position", data=place, reference_frame="", timestamps=np.arange(50) ** 1.1)
    )
    file.add_acquisition(
        TimeSeries(name="lick", data=np.resize([0] * 19 + [1], 600), unit="", rate=10.0, starting_time=1.0)
    )
    file.add_acquisition(TimeSeries(name="speed", data=np.arange(9), unit="m/s", conversion=0.5, rate=2.0))
    file.create_processing_module("task", "").add(table := DynamicTable(name="rewards", description=""))
    table.add_column("timestamp", "")  # the column of an EventsTable, which older pynwb lacks
    for time in (5.0, 15.0):
        table.add_row(timestamp=time)
    return rigs.save_nwb(file, tmp_path_factory.mktemp("nwb") / "imaged.nwb")


def test_each_planes_accepted_regions_are_traces(imaged):
    (command,) = respona.inspect(imaged).other_commands
    first, second = (followed(command, NAME=f"plane{number}") for number in (0, 1))
    assert (list(first.traces), list(second.traces)) == (["0", "2"], ["1"]) and second.traces["1"].min() >= 1
    assert first.events.times.tolist() == [5, 15]
    assert imaging.read_activity(imaged, "plane1/Fluorescence/dff").cells.tolist() == [False, True, False]
    with pytest.raises(UserError, match="plane0/Fluorescence/dff', 'plane1/"):
        imaging.read_activity(imaged, "dff")


def test_series_are_signals_and_lines(imaged):
    signals = read_signals(imaged)
    assert list(signals) == ["position_x", "position_y", "lick", "speed"]
    np.testing.assert_allclose([signals["speed"].times, signals["speed"].values], [np.arange(9) / 2] * 2)
    assert list(read_signals(imaged, ["Position_Y"])) == ["position_y"]
    with pytest.raises(UserError, match=r"no signal 'pupil', only .*'lick'"):
        read_signals(imaged, ["speed", "pupil"])
    events = read_events(imaged, ReadSettings.parse({"event_times": "lick,rewards"}))
    np.testing.assert_allclose(events["time"][events["type"] == "lick"], 2.9 + 2 * np.arange(30))
