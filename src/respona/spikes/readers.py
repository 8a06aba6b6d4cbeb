"""The plain spikes, traces, events, trials and phase tables."""

from pathlib import Path

import pandas as pd

from respona.errors import about
from respona.sample_tables import read_samples
from respona.spikes.recording import Recording
from respona.spikes.sampled import is_sampled
from respona.spikes.settings import SpikeSettings
from respona.tables import read_table


def read_recording(
    spikes: Path, events: Path | None, trials: Path | None, phase: Path | None, settings: SpikeSettings
) -> Recording:
    # The small tables come first, so that a mistake in them is reported at once.
    event_table = None if events is None else read_events(events)
    trial_table = None if trials is None else read_table(trials, ["start", "stop"])
    phase_table = None if phase is None else read_phase(phase, settings)
    signals = read_samples(spikes) if settings.noise == "gaussian" else read_table(spikes, ["time"], ["unit"])
    with about(spikes, events, trials, phase):
        return Recording.from_arrays(signals, event_table, trial_table, phase_table, settings)


def read_events(path: Path) -> pd.DataFrame:
    return read_table(path, ["time"])


def read_phase(path: Path, settings: SpikeSettings) -> pd.DataFrame:
    """Onset times, or a trace."""
    if settings.phase_rate is None and not is_sampled(
        (table := read_table(path, ["time"]))["time"].sort_values().to_numpy()
    ):
        return table
    return read_samples(path)
