"""A study's scans or recordings: read or simulated, and cut to a fit's neurons and images."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from respona.errors import UserError
from respona.images import simulation as mice
from respona.images.data.scan import Scan, Size
from respona.images.data.split import split_trials
from respona.images.readers import read_scan, scan_hash
from respona.images.settings import MouseSettings
from respona.io import storage
from respona.spikes import readers
from respona.spikes.data.recording import Recording
from respona.spikes.read_settings import ReadSettings
from respona.spikes.settings import SpikeSettings
from respona.spikes.simulation import pulses, task
from respona.studies.schema import MovieSource, RecordingSource, ScanSource, Study


@dataclass(frozen=True)
class Data:
    """One scan or recording. A simulated mouse of several scans gives one for each."""

    name: str
    source: ScanSource | RecordingSource | MovieSource
    folder: Path  # from which its paths count
    number: int = 0

    def paths(self, *given: str | None) -> list[Any]:
        return [None if path is None else self.folder / Path(path).expanduser() for path in given]


@dataclass(frozen=True)
class Subset:
    """So many neurons or training images, or all. The same seed's smaller subsets lie within its larger ones."""

    count: int | None = None
    seed: int | None = None

    def of(self, names: Sequence[object]) -> np.ndarray:
        """Indices, in their order. Each is drawn by its name, so that scans keep the same matched cells."""
        draws = [hashlib.sha256(f"{self.seed} {name}".encode()).digest() for name in names]
        return np.sort(np.argsort(draws, kind="stable")[: self.count])


def data_by_name(study: Study, folder: Path) -> dict[str, list[Data]]:
    """A mouse's name stands for all its scans, and mouse/2 for one."""
    found = {name: [Data(name, source, folder)] for name, source in getattr(study, study.sources).items()}
    for name, source in study.scans.items():
        if source.simulate is not None and source.simulate.scans > 1:
            found[name] = [Data(f"{name}/{at + 1}", source, folder, at) for at in range(source.simulate.scans)]
            found |= {data.name: [data] for data in found[name]}
    return found


@lru_cache(maxsize=1)
def _mouse(settings: MouseSettings) -> mice.SimulatedMouse:
    return mice.simulate(settings)


def load_scan(data: Data, size: Size | None) -> tuple[Scan, str]:
    """With its hash."""
    source = data.source
    assert isinstance(source, ScanSource)
    if source.simulate is not None:
        scan = Scan.from_arrays(**list(_mouse(source.simulate).scans.values())[data.number].arrays, name=data.name)
    else:
        path, responses = data.paths(source.path, source.responses)
        scan = read_scan(path, data.name, responses, source.axes, size)
    return scan, scan_hash(scan)


def cut_scan(scan: Scan, neurons: Subset, images: Subset) -> Scan:
    """The tiers are the same for every seed. Other images only lose their responses, so fits can share features."""
    split, tiers = split_trials(scan, 0), np.full(len(scan.images), "unused", "U10")
    for name, trials in zip(("train", "validation", "test"), split.parts, strict=True):
        tiers[trials] = name
    names = np.array(scan.neuron_ids or range(scan.responses.shape[1]), str)
    cells = names if scan.match_ids is None else np.where(scan.match_ids == "", names, scan.match_ids)
    kept, shown = neurons.of(cells.tolist()), pd.unique(scan.image_of_trial[split.train])
    responses = scan.responses[:, kept]
    responses[(tiers == "train") & ~np.isin(scan.image_of_trial, shown[images.of(shown.tolist())])] = np.nan
    cortex, match_ids = (None if array is None else array[kept] for array in (scan.cortex, scan.match_ids))
    return replace(
        scan, responses=responses, tiers=tiers, neuron_ids=names[kept].tolist(), cortex=cortex, match_ids=match_ids
    )


def load_recording(data: Data, settings: SpikeSettings, reading: ReadSettings) -> tuple[Recording, str]:
    """With its hash."""
    source = data.source
    assert isinstance(source, RecordingSource)
    if source.simulate is not None:
        if idle := reading.changed(*ReadSettings.model_fields):
            raise UserError(f"{idle[0]} is for files, and this is simulated. Leave it out.")
        if source.simulate.task:
            made = task.simulate(source.simulate)
            signals = made.signals if settings.signal_names else None
            recording = Recording.from_arrays(made.spikes, made.events, made.trials, None, settings, signals=signals)
        else:
            simulated = pulses.simulate(source.simulate, None)
            recording = Recording.from_arrays(
                simulated.spikes, simulated.events, simulated.trials, simulated.inhalations, settings
            )
        return recording, hashlib.sha256(source.simulate.model_dump_json().encode()).hexdigest()
    spikes, events, trials, phase, signals = data.paths(
        source.spikes, source.events, source.trials, source.phase, source.signals
    )
    files = readers.Files(spikes, events, trials, phase, (signals,) if signals else ())
    recording, read = readers.read_recording(files, settings, reading)
    return recording, " ".join(f"{role} {storage.file_hash(*paths)}" for role, paths in read.items())


def cut_recording(recording: Recording, neurons: Subset) -> Recording:
    units = list(recording.spikes)
    return recording.only([units[at] for at in neurons.of(units)])
