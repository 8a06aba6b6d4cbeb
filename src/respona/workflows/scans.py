"""`respona spikes to-scan` and `respona images from-imaging`: a scan from a spike fit, or from two-photon output."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from respona.errors import UserError, about, listed
from respona.images.readers import imaging
from respona.images.readers.pictures import shown_images
from respona.images.settings import ImagingSettings, ShownSettings
from respona.io import regions, storage
from respona.io.cells import MISSING, column_key
from respona.io.formats import format_of
from respona.io.tables import label_text
from respona.spikes.data.request import Request
from respona.spikes.read_settings import ReadSettings
from respona.spikes.readers import read_events
from respona.spikes.readers.companions import read_times
from respona.spikes.results.trial_responses import trial_responses
from respona.workflows import runs
from respona.workflows.spikes import load_spike_run


@dataclass(frozen=True, repr=False)
class MadeScan:
    arrays: dict[str, np.ndarray]  # as in a scan .npz, and as ImageModel.fit takes them
    notes: list[str]

    def __repr__(self) -> str:
        return f"<MadeScan: {self.summary}>"

    @property
    def summary(self) -> str:
        (trials, neurons), images = self.arrays["responses"].shape, len(set(self.arrays["image_ids"]))
        tiers = pd.Series(self.arrays.get("tiers", [])).value_counts()
        of_tiers = f": {', '.join(f'{count:,} {tier}' for tier, count in tiers.items())}" * bool(len(tiers))
        return " ".join(
            [f"The scan has {neurons:,} neurons, and {trials:,} trials of {images:,} images{of_tiers}.", *self.notes]
        )


def to_scan(
    run: str | Path,
    *,
    images: str | Path,
    out: str | Path | None = None,
    recording: str | None = None,
    seed: int = 0,
    overwrite: bool = False,
    **settings: Any,
) -> MadeScan:
    """A spike run's amplitudes as a scan, also written to the .npz `out`. `settings` are `ShownSettings`."""
    chosen = ShownSettings.parse(settings)
    if seed < 0:
        raise UserError("The seed must not be negative.")
    _check_files(out, overwrite, runs.as_paths([run, images], "ImageModel"))
    result = load_spike_run(run)
    with about(run):
        trials = trial_responses(result.records_of(recording), chosen.column, seed)
    shown = ~_is_blank(trials.labels.astype(str), Path(images))
    arrays = {
        "responses": trials.responses[shown],
        "tiers": trials.tiers[shown],
        "neuron_ids": np.array(trials.unit_names),
    }
    flipped = (
        f"The events suppress {listed(trials.reversed_units)}, whose amplitudes are reversed to rise with the firing."
    )
    return _finish(arrays, Path(images), trials.labels[shown], chosen, [flipped] * bool(trials.reversed_units), out)


def from_imaging(
    source: str | Path,
    *,
    events: str | Path,
    images: str | Path,
    out: str | Path | None = None,
    frame_times: str | Path | None = None,
    plane: int | None = None,
    cortex: str | Path | None = None,
    overwrite: bool = False,
    **settings: Any,
) -> MadeScan:
    """Each cell's mean in a window after each image, also saved as `out`. `settings` are `ImagingSettings`."""
    chosen, given = ImagingSettings.parse(settings), (source, events, images, frame_times, cortex)
    _check_files(out, overwrite, runs.as_paths([path for path in given if path is not None], "ImageModel"))
    table = read_events(Path(events), ReadSettings.parse({"event_times": chosen.event_times}))
    if (column := column_key(chosen.column)) not in table or table[column].isna().all():
        raise UserError(f"{events} names no image in a column {chosen.column!r}. Choose --column from {listed(table)}.")
    labels = np.array([label_text(label) for label in table[column]])
    blank = table[column].isna().to_numpy() | _is_blank(labels, Path(images))
    table, labels, activity = table[~blank], labels[~blank], imaging.read_activity(Path(source), chosen.series)
    times = _frame_times(activity, frame_times, chosen.frame_rate, plane)
    with about(source, frame_times, events):
        if not activity.cells.any():
            raise UserError("No region is marked as a cell. Mark some in Suite2p.")
        responses = imaging.window_means(activity, times, table["time"].to_numpy(), chosen.window)
    recorded = ~np.isnan(responses).all(axis=1)
    arrays = {"responses": responses[recorded], "neuron_ids": activity.ids[activity.cells]}
    if cortex is not None:
        arrays["cortex"] = imaging.read_cortex(Path(cortex), activity)
    elif activity.cortex is not None:
        arrays["cortex"] = activity.cortex[activity.cells]
    if "tier" in table:
        if table["tier"].isna().any():
            raise UserError(
                f"{events} leaves some tiers blank. Fill in train, validation or test, or remove the column."
            )
        arrays["tiers"] = table["tier"].to_numpy(str)[recorded]
    left_out = {"regions that are not cells": (~activity.cells).sum(), "events outside the frames": (~recorded).sum()}
    left_out["blanks, which show no image"] = blank.sum()
    notes = [f"Left out {what}: {count:,}." for what, count in left_out.items() if count]
    return _finish(arrays, Path(images), labels[recorded], chosen, notes, out)


def _is_blank(labels: np.ndarray, images: Path) -> np.ndarray:
    """Among the numbers of an array's images, -1 is none, as the Allen Institute and others write it."""
    return np.isin(labels, [*MISSING, *["-1", "-1.0"] * (format_of(images) == "npy")])


def _frame_times(
    activity: regions.Activity, path: str | Path | None, rate: float | None, plane: int | None
) -> np.ndarray:
    if path is not None and rate is not None:
        raise UserError("Give --frame-times or --frame-rate, not both.")
    if path is not None:
        with about(path):
            return regions.times_of_frames(read_times(Path(path), Request.of()), len(activity.values), plane)
    if plane is not None:
        raise UserError("--plane chooses among --frame-times. Give those, or leave it out.")
    if rate is not None:
        return np.arange(len(activity.values)) / rate
    if activity.times is None:
        raise UserError("Suite2p's arrays do not say when the frames were taken. Give --frame-times or --frame-rate.")
    return activity.times


def _check_files(out: str | Path | None, overwrite: bool, inputs: list[Path]) -> None:
    storage.check_present(inputs)
    if out is not None:
        storage.check_output_file(Path(out), ".npz", overwrite, [path for path in inputs if path.is_file()])


def _finish(
    arrays: dict[str, np.ndarray],
    images: Path,
    labels: np.ndarray,
    settings: ShownSettings,
    notes: list[str],
    out: str | Path | None,
) -> MadeScan:
    arrays |= {"images": shown_images(images, labels, settings.first, settings.resize), "image_ids": labels.astype(str)}
    if out is not None:
        with storage.new_file(Path(out)) as draft:
            np.savez(draft, allow_pickle=False, **arrays)
    return MadeScan(arrays, notes)
