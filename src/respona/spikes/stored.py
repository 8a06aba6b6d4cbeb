"""A spike result in run format 1, whose arrays have a place for each recording."""

from respona.spikes.result import SpikeResult
from respona.spikes.settings import SpikeSettings
from respona.storage import Stored, prefixed, under

_RECORDING = "recordings.0."
_NAMES = ("unit_names", "statuses", "kernel_names")
_MODEL = (
    "kernel_values",
    "amplitude_values",
    "amplitude_priors",
    "amplitude_grid",
    "block_baselines",
    "bits_per_spike",
)
_DATA = ("blocks", "event_rows", "event_times", "event_kernels", "spike_times", "spike_counts")


def to_stored(result: SpikeResult) -> Stored:
    manifest = {
        "family": "spikes",
        "settings": result.settings.model_dump(),
        "seed": result.settings.seed,
        "scores": result.scores,
        "dropped": result.dropped,
        "recordings": [{name: getattr(result, name) for name in _NAMES}],
    }
    model, data = (prefixed(_RECORDING, {name: getattr(result, name) for name in names}) for names in (_MODEL, _DATA))
    tables = {"units.csv": result.units, "kernels.csv": result.kernels, "amplitudes.csv": result.amplitudes}
    return Stored(manifest, model, data, tables)


def from_stored(stored: Stored) -> SpikeResult:
    return SpikeResult(
        settings=SpikeSettings.parse(stored.manifest["settings"]),
        dropped=stored.manifest["dropped"],
        **stored.manifest["recordings"][0],
        **under(_RECORDING, stored.model | stored.data),
    )
