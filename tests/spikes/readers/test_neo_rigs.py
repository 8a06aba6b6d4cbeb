import sys
from pathlib import Path

import numpy as np
import pytest

from respona import UserError
from tests.spikes.readers.helpers import assert_holds, inspected, run


def write_plexon(path, spikes, onsets):
    """By the layouts in Neo's source. The first unit is on channel 1, and so are unsorted spikes."""
    from neo.rawio import plexonrawio as plexon

    header, channels = np.zeros(1, plexon.GlobalHeader), np.zeros(2, plexon.DspChannelHeader)
    for name in ("NumEventChannels", "Month", "Day", "SpikePreAmpGain"):
        header[name] = 1
    header["Version"], header["NumDSPChannels"], header["Year"], header["BitsPerSpikeSample"] = 106, 2, 2020, 12
    header["ADFrequency"], header["WaveformFreq"], header["LastTimestamp"] = 40_000, 40_000, 61 * 40_000
    channels["Name"], channels["Channel"], channels["Gain"] = [b"sig001", b"sig002"], [1, 2], 1
    line = np.zeros(1, plexon.EventChannelHeader)
    line["Name"], line["Channel"] = b"Event003", 3
    rows = [(1, 1 + (unit > 1), max(unit - 1, 1), time) for unit, time in spikes.to_numpy()]
    rows += [(1, 1, 0, time) for time in onsets] + [(4, 3, 0, time) for time in onsets]
    rows, blocks = np.array(sorted(rows, key=lambda row: row[3])), np.zeros(len(rows), plexon.DataBlockHeader)
    blocks["Type"], blocks["Channel"], blocks["Unit"], blocks["TimeStamp"] = *rows.T[:3], np.round(rows[:, 3] * 40_000)
    Path(path).write_bytes(b"".join(part.tobytes() for part in (header, channels, line, blocks)))


def test_a_plexon_file_holds_its_sorted_units_and_its_events(session, here, monkeypatch):
    write_plexon("a.plx", *session)
    assert_holds(recording := inspected("a.plx"), session)
    assert recording.dropped[0]["reason"] == "labelled mua" and len(run("a.plx --keep all").spikes) == 4
    monkeypatch.setitem(sys.modules, "neo.rawio", None)
    with pytest.raises(UserError, match=r"pip install 'respona\[neo\]'"):
        run("a.plx")
