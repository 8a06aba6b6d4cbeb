"""The plain spikes, events and trials tables."""

from pathlib import Path

from respona.errors import about
from respona.spikes.recording import Recording
from respona.tables import read_table


def read_recording(spikes: Path, events: Path, trials: Path | None, by: str | None) -> Recording:
    # The small tables come first, so that a mistake in them is reported at once.
    event_table = read_table(events, ["time"])
    trial_table = None if trials is None else read_table(trials, ["start", "stop"])
    spike_table = read_table(spikes, ["time"], ["unit"])
    with about(spikes, events, trials):
        return Recording.from_arrays(spike_table, event_table, trial_table, by)
