"""A recording, written as rigs and sorters write theirs."""

import json
from datetime import UTC, datetime

import numpy as np
import pynwb

RATE, FIRST_SAMPLE, CARD_RATE, CARD_FIRST = 30_000, 1_234_567, 10_000, 777


def write_kilosort(folder, spikes, labels=None, dtype=np.int64, params=f"n_channels_dat = 32\nsample_rate = {RATE}.\n"):
    folder.mkdir(parents=True)
    spikes = spikes.sort_values("time")
    samples = np.round(spikes["time"].to_numpy() * RATE).astype(np.int64).astype(dtype)
    np.save(folder / "spike_times.npy", samples[:, None] if dtype == np.uint64 else samples)
    np.save(folder / "spike_clusters.npy", spikes["unit"].to_numpy(np.int32))
    if params:
        (folder / "params.py").write_text(params)
    for name, text in (labels or {}).items():
        (folder / name).write_text(text)
    return folder


def write_open_ephys(folder, onsets, seconds, *, old=False, on_card=False, synchronised=True):
    """A probe, and a card whose clock started elsewhere and runs fast. Line 2 holds the events."""
    recording, described = folder / "Record Node 101/experiment1/recording1", []
    streams = {"Probe-100.A": (RATE, RATE, FIRST_SAMPLE, 32), "Card-102.B": (CARD_RATE, CARD_RATE + 2, CARD_FIRST, 8)}
    for name, (stated, rate, first, channels) in streams.items():
        described.append({"folder_name": f"{name}/", "sample_rate": stated, "num_channels": channels})
        parts = {f"continuous/{name}": (first + np.arange(int(seconds * rate)), None)}
        if name.startswith("Card") == on_card:
            edges = first + np.round(np.r_[0.001, np.c_[onsets, onsets + 0.001].ravel()] * rate).astype(np.int64)
            parts[f"events/{name}/TTL{'_1' * old}"] = edges, np.resize(np.int16([-2, 2]), len(edges))
        for place, (samples, states) in parts.items():
            (own := recording / place).mkdir(parents=True)
            np.save(own / ("timestamps.npy" if old else "sample_numbers.npy"), samples)
            if not old:
                np.save(own / "timestamps.npy", 41.0 + (samples - first) / rate if synchronised else 0.0 * samples - 1)
            if states is not None:
                np.save(own / ("channel_states.npy" if old else "states.npy"), states)
    (recording / "structure.oebin").write_text(json.dumps({"continuous": described}))
    return folder


def new_nwb():
    return pynwb.NWBFile("simulated", "one", datetime(2020, 1, 1, tzinfo=UTC))


def save_nwb(file, path):
    with pynwb.NWBHDF5IO(path, "w") as io:
        io.write(file)
    return path


def write_nwb(path, spikes, onsets, observed=None, quality=None):
    file = new_nwb()
    if quality:
        file.add_unit_column("quality", "as curated")
    for unit, times in spikes.groupby("unit")["time"]:
        more = {"obs_intervals": observed[unit]} if observed else {}
        file.add_unit(
            id=int(unit), spike_times=times.to_numpy(), **more, **{"quality": quality[unit]} if quality else {}
        )
    table = file.create_time_intervals("odors")
    table.add_column("valve_time", "when it opened")
    for onset in onsets:
        table.add_interval(start_time=0.0, stop_time=1.0, valve_time=onset)
    return save_nwb(file, path)
