"""A spike result in a run folder."""

from dataclasses import is_dataclass, replace

from respona.io import records as stored_records
from respona.io.csv_output import Table
from respona.io.storage import Stored
from respona.spikes.data.signals import Signal
from respona.spikes.design.inputs import EventList
from respona.spikes.design.terms import TERMS
from respona.spikes.results import migration, records, tables
from respona.spikes.results.findings import Findings
from respona.spikes.results.records import Part
from respona.spikes.settings import SpikeSettings

_CLASSES = [
    *(kind for kind in vars(records).values() if isinstance(kind, type) and is_dataclass(kind)),
    *TERMS,
    EventList,
    Signal,
]


def to_stored(result: Findings) -> Stored:
    settings, parts = result.settings, result.records
    manifest = {
        "family": "spikes",
        "settings": settings.model_dump(exclude={"n_jobs"}),
        "seed": settings.seed,
        "scores": result.scores,
        "dropped": result.dropped,
        "notes": result.notes,
        "recordings": [
            {"recording": part.recording, "unit_names": [unit.name for unit in part.units]} for part in parts
        ],
    }
    written: dict[str, Table] = {"amplitudes.csv": tables.amplitudes_in_pieces(parts, settings)}
    for name, table_of in tables.TABLES.items():
        if name != "amplitudes" and (len(table := table_of(parts, settings)) or name in tables.ALWAYS):
            written[f"{name}.csv"] = table
    if (population := result.usual_population[0]) is not None:
        written |= population.tables
    model = stored_records.to_arrays([replace(part, recorded=None) for part in parts])  # type: ignore[arg-type]
    return Stored(manifest, model, stored_records.to_arrays([part.recorded for part in parts]), written)


def records_of(stored: Stored) -> tuple[SpikeSettings, list[Part]]:
    settings = SpikeSettings.parse(stored.manifest["settings"])
    if stored.manifest["format"] < 4:
        return settings, migration.parts_of(stored, settings)
    parts, recorded = (stored_records.from_arrays(arrays, _CLASSES) for arrays in (stored.model, stored.data))
    return settings, [replace(part, recorded=data) for part, data in zip(parts, recorded, strict=True)]
