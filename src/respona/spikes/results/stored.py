"""A spike result in a run folder, whose arrays have a place for each recording, or part of one."""

import json
from dataclasses import asdict, fields
from typing import Any

import numpy as np

from respona.io.storage import Stored, prefixed, under
from respona.spikes.design.covariates import Covariate
from respona.spikes.results.pooled import AnyResult, joined, with_recording
from respona.spikes.results.result import TABLES, SpikeResult
from respona.spikes.results.tables import amplitudes_in_pieces
from respona.spikes.settings import SpikeSettings

_FIELDS = ("recording", "unit_names", "statuses", "kernel_names", "dropped", "notes")
_ARRAYS = [field.name for field in fields(SpikeResult) if field.type is np.ndarray]
_MODEL, _DATA = _ARRAYS[: _ARRAYS.index("blocks")], _ARRAYS[_ARRAYS.index("blocks") :]


def to_stored(result: AnyResult) -> Stored:
    settings, parts = result.settings, result.parts
    manifest = {
        "family": "spikes",
        "settings": settings.model_dump(),
        "seed": settings.seed,
        "scores": result.scores,
        "dropped": result.dropped,
        "notes": result.notes,
        "recordings": [
            {name: getattr(part, name) for name in _FIELDS} | {"covariates": [*map(asdict, part.covariates)]}
            for part in parts
        ],
    }
    model, data = dict[str, np.ndarray](), dict[str, np.ndarray]()
    for index, part in enumerate(parts):
        columns = {"event_columns": np.frombuffer(json.dumps(part.event_columns).encode(), np.uint8)}
        model |= prefixed(f"recordings.{index}.", {name: getattr(part, name) for name in _MODEL})
        data |= prefixed(f"recordings.{index}.", {name: getattr(part, name) for name in _DATA} | columns)
    optional = {
        "effects": any(part.covariates for part in parts),
        "history": settings.history,
        "phases": len(parts[0].cycles),
    }
    tables = {name: getattr(result, name) for name in TABLES if name != "amplitudes" and optional.get(name, True)}
    tables["amplitudes"] = (with_recording(piece, part) for part in parts for piece in amplitudes_in_pieces(part))
    return Stored(manifest, model, data, {f"{name}.csv": table for name, table in tables.items()})


def from_stored(stored: Stored) -> AnyResult:
    manifest, parts = stored.manifest, []
    for index, recording in enumerate(manifest["recordings"]):
        given: dict[str, Any] = recording | under(f"recordings.{index}.", stored.model | stored.data)
        if manifest["format"] == 1:  # it had no tests, clusters or covariates, and these stay empty
            given |= {"covariates": [], "held_out_gains": given.pop("bits_per_spike")}
        if manifest["format"] < 3:  # it had one recording, and did not keep the events table
            given |= {"dropped": manifest["dropped"], "notes": manifest.get("notes", [])}
        else:
            given["event_columns"] = json.loads(given["event_columns"].tobytes())
        given["covariates"] = [Covariate(**covariate) for covariate in given["covariates"]]
        parts.append(SpikeResult.of(settings=SpikeSettings.parse(manifest["settings"]), **given))
    return joined(parts)
