"""Spikes, traces and the frames' times, through the readers of `respona.spikes`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from respona.errors import UserError, about
from respona.movies.data.spike_counts import count_spikes, sample_traces
from respona.movies.data.timeline import Timeline
from respona.movies.settings import MovieReading
from respona.spikes import readers
from respona.spikes.read_settings import ReadSettings
from respona.spikes.settings import SpikeSettings

OPTIONS = ("traces", "sample_times", "spike_times", "unit_column", "keep", "where", "time_unit", "sample_rate")


@dataclass(frozen=True)
class Recorded:
    responses: np.ndarray  # (frames, neurons)
    names: list[str]
    dropped: list[dict[str, Any]]
    notes: list[str]


def read_frame_times(path: Path, time_unit: str | None) -> np.ndarray:
    if path.is_dir():
        raise UserError(f"{path} is a folder. Give the frames' times as a table or an .npy, on the responses' clock.")
    return readers.read_events(path, ReadSettings.parse({"time_unit": time_unit}))["time"].to_numpy(float)


def read_responses(spikes: Path | None, calcium: Path | None, reading: MovieReading, timeline: Timeline) -> Recorded:
    """From whichever of the two is given."""
    path, options = spikes or calcium, reading.model_dump(include=set(OPTIONS))
    assert path is not None
    settings = SpikeSettings.parse(
        {"sample_rate": options.pop("sample_rate"), "noise": "poisson" if spikes else "gaussian"}
    )
    recording, _ = readers.read_recording(readers.Files(path), settings, ReadSettings.parse(options))
    with about(path):
        if recording.trials is not None:
            raise UserError("Its times count within trials. Put them on one clock with the frames' times.")
        if recording.traces is None:
            responses = count_spikes(recording.spikes, timeline, recording.observed)
        else:
            responses = sample_traces(list(recording.traces.values()), next(iter(recording.spikes.values())), timeline)
    return Recorded(responses, list(recording.spikes), recording.dropped, recording.notes)
