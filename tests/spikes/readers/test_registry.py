import gzip
import zipfile
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import respona
from respona import UserError
from respona.io import arrays
from respona.spikes.data.sorting import Sorting
from respona.spikes.readers import description, read_events, registry
from respona.spikes.readers.reader import Reader
from tests.spikes import rigs
from tests.spikes.readers.helpers import AUTOMATIC, inspected, read, run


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
    assert plain.units["responsive"].all()
    for other in others:
        pd.testing.assert_frame_equal(other.kernels, plain.kernels, atol=1e-6)
    written = pd.read_csv(respona.spikes.to_phy(tmp_path / "1", out=tmp_path / "ks"), sep="\t")
    assert list(written["cluster_id"]) == [1, 2, 3] and written["respona_responsive"].all()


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


def test_a_file_in_the_wrong_role_names_the_option(session, here):
    rigs.write_kilosort(here / "ks", session[0])
    with pytest.raises(UserError, match=r"holds spikes\. Leave out --noise gaussian"):
        run("ks --noise gaussian")
    with pytest.raises(UserError, match="Kilosort or phy folder, and no events"):
        run("ks --events ks")


def test_a_new_reader_serves_both_fit_and_inspect(session, here, monkeypatch):
    def spikes(path, request):
        return Sorting({"a": np.fromfile(path)})

    def describe(path, request):
        return description.of_spikes("Raw seconds", path, spikes(path, request), request)

    reader = Reader("raw seconds", lambda path: path.suffix == ".f64", describe, spikes=spikes)
    monkeypatch.setattr(registry, "READERS", (reader, *registry.READERS))
    session[1].tofile("a.f64")
    np.testing.assert_array_equal(inspected("a.f64", EVENTS="events.csv").spikes["a"], session[1])
