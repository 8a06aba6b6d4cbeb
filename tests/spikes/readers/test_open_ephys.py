import numpy as np
import pytest

from respona import UserError
from tests.spikes import rigs
from tests.spikes.readers.helpers import assert_holds, inspected, read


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


def test_a_sorting_is_refused_beside_another_recording(session, tmp_path):
    for name in ("a", "b"):
        rigs.write_open_ephys(tmp_path / name, session[1][:3], 61)
    inside = rigs.write_kilosort(next(tmp_path.glob("a/*/*/*/continuous/Probe*")) / "kilosort4", session[0])
    named = rigs.write_kilosort(tmp_path / "ks", session[0], params=r"dat_path = 'D:\experiment1\recording2\a.dat'")
    assert len(read(inside, tmp_path / "a").events.times) == 3
    for sorting in (inside, named):
        with pytest.raises(UserError, match="were sorted from"):
            read(sorting, tmp_path / "b", sample_rate=rigs.RATE)


def add_line(folder, line, seconds):
    """Pulses at these true times on both streams, which start together."""
    for name, rate, first in (
        ("Probe-100.A", rigs.RATE, rigs.FIRST_SAMPLE),
        ("Card-102.B", rigs.CARD_RATE + 2, rigs.CARD_FIRST),
    ):
        (ttl := next(folder.rglob("recording1")) / f"events/{name}/TTL").mkdir(parents=True, exist_ok=True)
        edges = first + np.round(np.c_[seconds, seconds + 0.5].ravel() * rate).astype(np.int64)
        new = {
            "sample_numbers": edges,
            "states": np.resize([line, -line], len(edges)),
            "timestamps": 41 + (edges - first) / rate,
        }
        new = {
            key: np.r_[np.load(ttl / f"{key}.npy"), own] if (ttl / f"{key}.npy").exists() else own
            for key, own in new.items()
        }
        for key, own in new.items():
            np.save(ttl / f"{key}.npy", own[np.argsort(new["sample_numbers"], kind="stable")])


def alter_timestamps(folder, stream, change):
    for file in folder.rglob(f"{stream}*/**/timestamps.npy"):
        np.save(file, change(np.load(file)))


@pytest.mark.parametrize(
    ("stream", "change"),
    [
        ("Card", lambda seconds: np.where(seconds > 71, seconds - 31, seconds)),
        ("Probe", lambda seconds: np.where(seconds > 71, seconds - 31, seconds)),
        ("Card", lambda seconds: np.where(seconds < 43, -1, seconds)),
    ],
    ids=["the card's step back", "the probe's step back", "before the second sync pulse"],
)
def test_broken_timestamps_are_bridged_by_the_sample_numbers(session, tmp_path, stream, change):
    folder = rigs.write_open_ephys(tmp_path / "oe", session[1], 61, on_card=True)
    alter_timestamps(folder, stream, change)
    assert_holds(read(rigs.write_kilosort(tmp_path / "ks", session[0]), folder), session, 1e-4)


@pytest.mark.parametrize(
    "change", [lambda seconds: seconds + 0.3, lambda seconds: 0 * seconds - 1], ids=["late", "none"]
)
def test_a_shared_line_overrules_the_timestamps(session, tmp_path, change):
    sorting = rigs.write_kilosort(tmp_path / "ks", session[0])
    for name in ("alone", "shared"):
        folder = rigs.write_open_ephys(tmp_path / name, session[1], 61, on_card=True)
        if name == "shared":
            add_line(folder, 1, np.arange(60) + 0.25)
        alter_timestamps(folder, "Card", change)
    assert_holds(read(sorting, tmp_path / "shared", line=2), session, 2e-4)
    with pytest.raises(UserError, match="not synchronised"):
        read(sorting, tmp_path / "alone")


def test_recordings_that_kilosort_lists_are_laid_end_to_end(session, tmp_path):
    folder = rigs.write_open_ephys(tmp_path / "oe", session[1][:3], 20)
    later = next(rigs.write_open_ephys(tmp_path / "later", session[1][30:] - 20, 41).rglob("recording1"))
    later = later.rename(next(folder.rglob("experiment1")) / "recording2")
    raw = [rf"D:\data\Record Node 101\experiment1\recording{n}\continuous\Probe-100.A\continuous.dat" for n in (1, 2)]
    sorting = rigs.write_kilosort(tmp_path / "ks", session[0], params=f"dat_path = {raw}\nsample_rate = 30000")
    np.testing.assert_allclose(read(sorting, later).events.times, session[1][30:], atol=1e-4)
    np.testing.assert_allclose(read(sorting, later.with_name("recording1")).events.times, session[1][:3], atol=1e-4)
    later.with_name("recording1").rename(tmp_path / "gone")
    with pytest.raises(UserError, match=r"2 files end to end.*--first-sample"):
        read(sorting, later)


def test_inspect_finds_the_events_of_a_sorting_within_its_recording(session, here):
    rigs.write_open_ephys(here / "day", session[1], 61)
    rigs.write_kilosort(here / "day/ks", session[0])
    recording = inspected("day")
    assert_holds(recording, session, 1e-4)
    np.testing.assert_allclose(recording.events.columns["duration"], 0.001, atol=1e-4)
