"""Reading as a user does, and following the advice that comes back."""

import re
import shlex
from pathlib import Path
from unittest import mock

import h5py
import numpy as np
import pytest

import respona
from respona import UserError
from respona.cli import app
from respona.spikes import ReadSettings, SpikeSettings
from respona.spikes.readers import Files, read_recording

PLAIN = SpikeSettings.parse({})


def read(spikes, events=None, sample_rate=None, trials=None, **reading):
    settings = SpikeSettings.parse({"sample_rate": sample_rate})
    return read_recording(Files(spikes, events, trials), settings, ReadSettings.parse(reading))[0]


def assert_holds(recording, session, tolerance=1e-9):
    spikes, onsets = session
    assert [len(times) for times in recording.spikes.values()] == [410] * 3
    np.testing.assert_allclose(np.concatenate(list(recording.spikes.values())), spikes["time"], atol=1e-9, rtol=0)
    if recording.events is not None:
        np.testing.assert_allclose(recording.events.times, onsets, atol=tolerance, rtol=0)


AUTOMATIC = "cluster_id\tKSLabel\n1\tgood\n2\tmua\n3\tgood\n"


class Read(Exception):
    pass


def run(line):
    """The recording that `respona spikes fit` with these arguments would fit."""

    def stop(recording, *_):
        raise Read(recording)

    with mock.patch("respona.workflows.recordings.plan", stop), pytest.raises(Read) as stopped:
        app(["spikes", "fit", *shlex.split(line), "--out", "unwritten"], exit_on_error=False)
    return stopped.value.args[0]


def advised(line, option, choice=0):
    """The line is refused. Returns it with an `option` that the error proposes, as that is written there."""
    with pytest.raises(UserError) as refusal:
        run(line)
    proposed = re.findall(rf"{option} ('[^']*'|[\w.,-]*\w)", str(refusal.value))
    assert proposed, refusal.value
    return f"{line} {option} {proposed[choice]}"


def followed(command, **placeholders):
    """The recording of a command that `inspect` proposed, with its words in capitals filled in."""
    assert command[:2] == ["spikes", "fit"] and command[-2:] == ["--out", "RUN"]
    return run(shlex.join(str(placeholders.get(word, word)) for word in command[2:-2]))


def inspected(path, **placeholders):
    return followed(respona.inspect(path).command, **placeholders)


def assert_same_trials(recording, aligned, event=0.0):
    """Every spike lies where it did relative to its own trial's event, and all of each trial is observed."""
    zeros, units = np.sort(recording.events.times) - event, aligned.groupby("unit")
    assert len(zeros) == len(recording.trials) == aligned["trial"].nunique() and len(recording.spikes) == len(units)
    np.testing.assert_allclose(recording.trials - zeros[:, None], [[-1, 2]] * len(zeros), atol=0.02)
    for times, (_, own) in zip(recording.spikes.values(), units, strict=True):
        times = times[np.searchsorted(recording.trials.ravel(), times) % 2 == 1]
        np.testing.assert_allclose(
            times, zeros[own["trial"].rank(method="dense").astype(int) - 1] + own["time"], atol=1e-6, rtol=0
        )


def cells_of(arrays, shape=None):
    cells = np.empty(len(arrays), object)
    for place, own in enumerate(arrays):
        cells[place] = np.asarray(own)
    return cells.reshape(shape or -1)


def write_matlab_73(path, variables):
    """As MATLAB does: axes reversed, and a cell array as references."""

    def write(group, name, values):
        if (values := np.atleast_2d(values)).dtype != object:
            dataset = group.create_dataset(name, data=values.T.astype(float))
        else:
            parts = [write(file.require_group("#refs#"), f"{name}{at}", own).ref for at, own in enumerate(values.flat)]
            dataset = group.create_dataset(name, data=np.array(parts).reshape(values.shape).T, dtype=h5py.ref_dtype)
        dataset.attrs["MATLAB_class"] = np.bytes_("cell" if values.dtype == object else "double")
        return dataset

    with h5py.File(path, "w", userblock_size=512) as file:
        for name, values in variables.items():
            write(file, name, values)
    with Path(path).open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")
