import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import respona
from respona import UserError
from respona.spikes import SpikeModel
from respona.spikes.readers import kilosort
from tests.spikes import rigs
from tests.spikes.readers.helpers import AUTOMATIC, advised, assert_holds, inspected, read, run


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


@pytest.mark.parametrize("units", ["spike_clusters.npy", "spike_templates.npy"])
def test_a_sortings_spike_times_stand_for_its_folder(session, tmp_path, units):
    folder = rigs.write_kilosort(tmp_path / "ks", session[0])
    (folder / "spike_clusters.npy").replace(folder / units)
    assert_holds(read(folder / "spike_times.npy"), session)
    assert respona.inspect(folder / "spike_times.npy") == respona.inspect(folder)


def test_a_stale_cluster_info_gives_neither_labels_nor_columns(session, tmp_path):
    info = "cluster_id\tgroup\tdepth\tn_spikes\n1\tnoise\t20\t410\n2\tgood\t900\t410\n3\tgood\t40\t{}\n"
    folder = rigs.write_kilosort(tmp_path / "ks", session[0], {"cluster_info.tsv": info.format(410)})
    assert (list(read(folder).spikes), list(read(folder, where="depth < 100").spikes)) == (["2", "3"], ["3"])
    (folder / "cluster_group.tsv").write_text(AUTOMATIC)
    (folder / "cluster_info.tsv").write_text(info.format(7))
    assert list(read(folder).spikes) == ["1", "3"]
    with pytest.raises(UserError, match="'depth', which no one table has"):
        read(folder, where="depth < 100")


@pytest.mark.parametrize("name", ["spike_times_sec_adj.npy", "on_the_rig.npy"])
def test_adjusted_times_belong_to_the_sorting_whatever_their_name(session, here, name):
    spikes = session[0].sort_values("time")
    folder = rigs.write_kilosort(here / "ks", spikes.assign(time=spikes["time"] * 0.9999 + 0.2))
    np.save(folder / "spike_times_sec.npy", np.load(folder / "spike_times.npy") / rigs.RATE)
    np.save(folder / "amplitudes.npy", np.random.default_rng(0).random(len(spikes)))
    np.save(folder / name, spikes["time"])
    for path in (folder, folder / name, folder / "spike_times.npy"):
        assert_holds(inspected(path, EVENTS="events.csv"), session)
    assert name in read(folder).notes[0] and read(folder, spike_times="spike_times.npy").span[0] > 0.2
    np.save(folder / "spike_times_sec_adj.npy", spikes["time"][1:])
    assert run(advised("ks", "--spike-times")).span[0] > 0.2


def test_pauses_of_all_units_are_real_and_phys_copies_go(tmp_path):
    rng = np.random.default_rng(0)
    edges, times = np.cumsum(rng.exponential([3, 1], (80, 2))), rng.uniform(0, 300, 12_000)
    times = times[np.searchsorted(edges, times) % 2 == 0]
    spikes, onsets = (
        pd.DataFrame({"unit": rng.integers(0, 8, len(times)), "time": times}),
        np.sort(rng.uniform(5, 295, 60)),
    )
    np.savetxt(tmp_path / "events.txt", onsets)
    folder = rigs.write_kilosort(tmp_path / "ks", spikes)
    result = respona.spikes.fit(folder, events=tmp_path / "events.txt", out=tmp_path / "run", report=False)
    assert list(result.units["status"]) == list(SpikeModel().fit(spikes, onsets).units_["status"]) == ["ok"] * 8
    for copy in ("cluster_respona_responsive.tsv", "cluster_mine.tsv"):  # phy copies each column on saving
        (folder / copy).write_text("cluster_id\tvalue\n0\tstale\n")
    respona.spikes.to_phy(tmp_path / "run", out=folder, overwrite=True)
    assert sorted(file.name for file in folder.glob("*.tsv")) == ["cluster_mine.tsv", "cluster_respona.tsv"]


@settings(max_examples=200)
@given(
    st.lists(st.text("ab /#\\=:.[]", min_size=1, max_size=12), min_size=1, max_size=3),
    st.sampled_from(["30000", "30000.", "3e4", "np.float64(30000.0)", "30000.0 # Hz", "30000;"]),
    st.lists(st.sampled_from(["", "# sample_rate = 1", "open('ran', 'w')", "offset=0", "  sample_rate = 2", "x = []"])),
    st.sampled_from(["\n", "\r\n"]),
)
def test_params_are_read_as_python_would_and_never_run(here, paths, rate, others, newline):
    listed = repr(paths[0]) if len(paths) == 1 else f"[{f',{newline}'.join(map(repr, paths))}]"
    (here / "params.py").write_bytes(newline.join([*others, f"dat_path = {listed}", f"sample_rate={rate}"]).encode())
    params = kilosort.read_params(here / "params.py")
    assert kilosort.raw_files_in(params["dat_path"]) == tuple(re.sub(r"\\+", "/", path) for path in paths)
    assert kilosort._sample_rate(params["sample_rate"], None) == 30_000 and not (here / "ran").exists()
