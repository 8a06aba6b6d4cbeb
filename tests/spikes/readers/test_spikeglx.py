from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from respona import UserError
from tests.spikes import rigs
from tests.spikes.readers.helpers import inspected, read, run

# True rates, and the true second of each file's first sample. The probe's rate is low, to keep its file small.
STREAMS = {"imec0.ap": (3000.0, 0.0), "nidq": (2500.5, -0.004)}
META = {
    "imec0.ap": "imSampRate=3000\nfirstSample=30000\nnSavedChans=2\n~snsChanMap=(384,384,1)(AP0;0:0)(SY0;768:768)\n",
    "nidq": "niSampRate=2500\nfirstSample=25000\nnSavedChans=2\nsyncNiChan=3\nsyncNiChanType=0\n"
    "~snsChanMap=(0,0,1,1,1)(XA0;0:0)(XD0;1:1)\n",
}


@pytest.fixture
def gate(session, here):
    """A run whose card drifts by 12 ms, with the events on its line 1 and on its analog channel."""
    (folder := here / "run_g0/run_g0_imec0").mkdir(parents=True)
    for name, (rate, start) in STREAMS.items():
        times = start + np.arange(int(61 * rate)) / rate
        wave, pulse = (times - 0.3) % 1 < 0.5, np.searchsorted(np.c_[session[1], session[1] + 0.1].ravel(), times) % 2
        words = np.c_[20_000 * pulse, wave << 3 | pulse << 1] if name == "nidq" else np.c_[0 * pulse, wave << 6]
        path = (folder.parent if name == "nidq" else folder) / f"run_g0_t0.{name}.bin"
        words.astype("<i2").tofile(path)
        path.with_suffix(".meta").write_text(META[name])
    spikes = session[0].assign(time=session[0]["time"] / 10)
    rigs.write_kilosort(folder / "ks", spikes, params="dat_path = 'D:/run_g0_t0.imec0.ap.bin'\nsample_rate = 3000")
    return folder.parent


def assert_aligned(recording, session):
    np.testing.assert_allclose(recording.events.times, session[1], atol=8e-4)


def test_events_cross_to_the_probe_by_the_sync_wave(gate, session):
    for recording in (inspected(gate), run("run_g0 --events run_g0/run_g0_t0.nidq.meta --event-times XA0")):
        assert_aligned(recording, session)
        np.testing.assert_allclose(recording.events.columns["duration"], 0.1, atol=1e-3)
    (gate / "run_g0_imec0/run_g0_t0.imec0.ap.bin").unlink()
    recording = run("run_g0 --events run_g0")
    assert "drift" in recording.notes[0] and np.abs(recording.events.times - session[1]).max() > 0.01
    with pytest.raises(UserError, match="Line 17 was not saved"):
        run("run_g0 --events run_g0 --line 17")
    for file in gate.glob("*nidq*"):
        file.rename(file.with_name(file.name.replace("g0", "g1")))
    with pytest.raises(UserError, match="these events are of run_g1_t0"):
        run("run_g0 --events run_g0/run_g1_t0.nidq.bin")


def test_the_edges_of_catgt_with_and_without_tprime(gate, session):
    def on_card(seconds):
        return (seconds + 0.004) * 2500.5 / 2500

    for file in gate.rglob("*.bin"):
        file.unlink()
    np.savetxt(events := gate / "run_g0_tcat.nidq.xd_1_1_100.txt", on_card(session[1]), "%.6f")
    np.savetxt(ours := gate / "run_g0_tcat.nidq.xd_1_3_500.txt", on_card(np.arange(60) + 0.3), "%.6f")
    np.savetxt(gate / "run_g0_imec0/run_g0_tcat.imec0.ap.xd_1_6_500.txt", np.delete(np.arange(60) + 0.3, 20), "%.6f")
    (gate / "run_g0_imec0/ks/params.py").write_text("dat_path = 'run_g0_tcat.imec0.ap.bin'\nsample_rate = 3000")
    assert_aligned(recording := inspected(events, SORTING=gate), session)
    assert set(recording.events.columns["duration"]) == {0.1}
    samples = np.load(gate / "run_g0_imec0/ks/spike_times.npy")
    np.save(gate / "run_g0_imec0/ks/spike_times_sec_adj.npy", samples / 3000 * 1.001 + 2)  # another probe's clock
    np.savetxt(events.with_suffix(".adj.txt"), session[1] * 1.001 + 2, "%.6f")
    for _ in range(2):  # by the sync waves, and then by TPrime's copy of the events
        np.testing.assert_allclose(run(f"run_g0 --events {events}").events.times, session[1] * 1.001 + 2, atol=6e-4)
        ours.unlink(missing_ok=True)


@settings(max_examples=60)
@given(st.data())
def test_any_damage_to_a_meta_file_gives_the_same_events_or_a_user_error(gate, session, data):
    lines = list(data.draw(st.permutations(META["nidq"].splitlines())))
    damage = st.text("=(;:)x-\0 é", max_size=6) | st.sampled_from(["=1e999", "=nan", "=-1"])
    lines[0] = lines[0].partition("=")[0] + data.draw(damage)
    (gate / "run_g0_t0.nidq.meta").write_text("\r\n".join([*lines, "userNotes=a=b; open('ran', 'w')"]))
    with suppress(UserError):
        recording = read(gate, gate, line=1)
        assert recording.notes[0].startswith("No sync wave") or np.abs(recording.events.times - session[1]).max() < 8e-4
    assert not Path("ran").exists()
