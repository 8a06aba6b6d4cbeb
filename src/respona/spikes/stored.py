"""A spike result in a run folder, whose arrays have a place for each recording."""

from dataclasses import asdict, fields

import numpy as np

from respona.spikes.covariates import Covariate
from respona.spikes.result import SpikeResult
from respona.spikes.settings import SpikeSettings
from respona.storage import Stored, prefixed, under

TABLES = ("units", "kernels", "responses", "amplitudes", "effects", "history", "phases")
_RECORDING = "recordings.0."
_NAMES = ("unit_names", "statuses", "kernel_names")
_ARRAYS = [field.name for field in fields(SpikeResult) if field.type is np.ndarray]
_MODEL, _DATA = _ARRAYS[: _ARRAYS.index("blocks")], _ARRAYS[_ARRAYS.index("blocks") :]


def to_stored(result: SpikeResult) -> Stored:
    settings = result.settings
    recording = {name: getattr(result, name) for name in _NAMES}
    manifest = {
        "family": "spikes",
        "settings": settings.model_dump(),
        "seed": settings.seed,
        "scores": result.scores,
        "dropped": result.dropped,
        "notes": result.notes,
        "recordings": [recording | {"covariates": [asdict(covariate) for covariate in result.covariates]}],
    }
    model, data = (prefixed(_RECORDING, {name: getattr(result, name) for name in names}) for names in (_MODEL, _DATA))
    optional = {"effects": result.covariates, "history": settings.history, "phases": len(result.cycles)}
    tables = [name for name in TABLES if optional.get(name, True)]
    return Stored(manifest, model, data, {f"{name}.csv": getattr(result, name) for name in tables})


def from_stored(stored: Stored) -> SpikeResult:
    manifest, arrays = stored.manifest, under(_RECORDING, stored.model | stored.data)
    recording = dict(manifest["recordings"][0])
    if manifest["format"] == 1:  # it had no tests, clusters or covariates, and these stay empty
        manifest, recording["covariates"] = manifest | {"notes": []}, []
        arrays["held_out_gains"] = arrays.pop("bits_per_spike")
    recording["covariates"] = [Covariate(**covariate) for covariate in recording["covariates"]]
    settings = SpikeSettings.parse(manifest["settings"])
    return SpikeResult.of(
        settings=settings, dropped=manifest["dropped"], notes=manifest["notes"], **recording, **arrays
    )
