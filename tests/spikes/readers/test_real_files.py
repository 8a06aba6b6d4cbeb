import numpy as np
import pandas as pd
import pytest

import respona
from respona import UserError
from respona.cli import main
from respona.spikes import ReadSettings, SpikeModel
from respona.spikes.readers import read_events, read_spike_times
from tests.spikes.readers.helpers import run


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
    assert (len(moth.amplitudes), list(moth.units["responsive"])) == (15, [True])
    path = folder / "sub-4_ses-4_ecephys+image.nwb"
    spikes = read_spike_times(path)["3"]
    events = read_events(path, ReadSettings.parse({"event_times": "boundary1_time"}))
    rates = SpikeModel().fit(spikes, events).predict([0.0], times=[-1, 0.175])["rate"]
    assert rates[0] == pytest.approx(6, abs=1.5) and rates[1] > 15


@pytest.mark.parametrize(
    ("case", "line", "events", "peak_lags"),
    [
        ("trial-aligned", "aligned.csv --events events.csv --window -0.5 1", 30, {"0": 0.125}),
        ("npm-interleaved", "fp.csv --noise gaussian --events events.csv --window 0 2", 46, {"Region0G": 0.025}),
        ("start-stop-log", "spikes.csv --events scored.csv", 46, {"0": 0.125}),
        ("tprime-seconds", "imec0_ks4 --events run_g0_tcat.nidq.xd_8_1_0.txt", 46, {"0": 0.125, "2": 0.625}),
        ("fall-mat-iscell", "Fall.mat --noise gaussian --events events.csv --bin 0.1", 46, {"0": 0.05, "2": 0.35}),
        ("alf-folder", "probe00 --events _ibl_trials.table.pqt --event-times stimOn_times", 46, {"2": 0.625}),
        ("timestamp-column", "guppy_layout.csv --noise gaussian --events guppy_ttl.csv", 46, {"data": 0.025}),
        ("inscopix-two-headers", "traces.csv --noise gaussian --events events.csv --bin 0.1", 46, {"C02": 0.35}),
        (
            "cellexplorer",
            "rat.spikes.cellinfo.mat --events rat.pulses.events.mat --event-times timestamps",
            46,
            {"27": 0.625},
        ),
        ("waveclus", "times_ch1.mat --events events.csv", 46, {"1": 0.125, "2": 0.625}),
    ],
)
def test_everyday_files_give_their_known_kernels(shared, tmp_path, monkeypatch, case, line, events, peak_lags):
    monkeypatch.chdir(shared / "data/cases" / case)
    assert len(run(line).events.times) == events
    assert main(["spikes", "fit", *line.split(), "--out", str(tmp_path / "run"), "--no-report"]) == 0
    found = pd.read_csv(tmp_path / "run/responses.csv", dtype={"unit": str}).set_index("unit")["peak_lag"]
    assert found[list(peak_lags)].to_dict() == pytest.approx(peak_lags)
