"""From the files that a command names to recordings that are checked and planned."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from respona.errors import UserError, about
from respona.io import storage
from respona.settings import Progress, no_progress
from respona.spikes import readers
from respona.spikes.fitting.parts import Plan, plan
from respona.spikes.read_settings import ReadSettings
from respona.spikes.settings import SpikeSettings
from respona.workflows import runs


def pair_files(spikes: object, events: object, trials: object, phase: object) -> list[readers.Files]:
    if not (recordings := runs.as_paths(spikes, "SpikeModel")):
        raise UserError("There are no spikes to fit. Give a file or folder.")
    others: list[Sequence[Any]] = []
    for role, given in (("events", events), ("trials", trials), ("phase", phase)):
        if len(paths := [] if given is None else runs.as_paths(given, "SpikeModel")) not in (0, len(recordings)):
            raise UserError(
                f"There are {len(recordings)} recordings and {len(paths)} --{role}. Give one for each, in the same "
                "order, and repeat a file that several share."
            )
        others.append(paths or (None,) * len(recordings))
    return [readers.Files(*own) for own in zip(recordings, *others, strict=True)]


def read_plans(
    recordings: list[readers.Files], settings: SpikeSettings, reading: ReadSettings, progress: Progress = no_progress
) -> tuple[list[Plan], dict[str, Any]]:
    """Every recording is read and checked before any is fitted. Also returns the record of the inputs."""
    if (several := len(recordings) > 1) and settings.shared:
        raise UserError("--shared takes one recording at a time. Leave it out, or fit each apart.")
    names = storage.distinct_names([files.spikes for files in recordings], "recordings") if several else [""]
    plans, inputs = list[Plan](), list[dict[str, Any]]()
    for files, name in zip(recordings, names, strict=True):
        recording, read = readers.read_recording(files, settings, reading)
        with about(*dict.fromkeys(vars(files).values())):
            plans += plan(replace(recording, name=name), settings)
        given = {role: (getattr(files, role) or files.spikes).absolute().name for role in read}
        inputs.append({role: {"name": given[role], "sha256": storage.file_hash(*own)} for role, own in read.items()})
        if several:
            progress("Reading recordings", len(inputs), len(names))
    options = {"reading": changed} if (changed := reading.model_dump(exclude_defaults=True)) else {}
    return plans, ({"recordings": dict(zip(names, inputs, strict=True))} if several else inputs[0]) | options
