"""Kilosort and phy folders, versions 1 to 4. Samples count from the start of the sorted file."""

import re
from pathlib import Path

import numpy as np

from respona.errors import UserError, about
from respona.io.arrays import folder_with, load_array
from respona.io.tables import read_table
from respona.spikes.data.checks import by_label
from respona.spikes.readers.sorting import UNLABELLED, Sorting

# Later files win, but any curated label wins over any automatic one.
LABEL_FILES = ("cluster_info.tsv", "cluster_KSLabel.tsv", "cluster_groups.csv", "cluster_group.tsv")
LABEL_COLUMNS = ("kslabel", "group")


def _unit_files(folder: Path) -> list[str]:
    return [name for name in ("spike_clusters.npy", "spike_templates.npy") if (folder / name).is_file()]


def whole_sorting(path: Path) -> Path:
    """A sorting's spike_times.npy stands for its folder, since alone it would be one unit with no sample rate."""
    return path.parent if path.name == "spike_times.npy" and _unit_files(path.parent) else path


def read_kilosort(path: Path, sample_rate: float | None) -> Sorting:
    with about(path):
        folder = folder_with(
            path,
            "spike_times.npy",
            absent="Give a Kilosort or phy folder, or a file of spikes",
            several="There are several sortings. Give one, or each in turn",
        )
        params = read_params(folder / "params.py")
        rate = _sample_rate(params.get("sample_rate"), sample_rate)
        if not (names := _unit_files(folder)):
            raise UserError("There is no spike_clusters.npy or spike_templates.npy. Copy the whole folder.")
    samples, clusters = (_whole_numbers(folder / name) for name in ("spike_times.npy", names[0]))
    if len(samples) != len(clusters):
        raise UserError(
            f"{folder} has {len(samples):,} spike times and {len(clusters):,} in {names[0]}. Copy it again."
        )
    dropped, early = [], samples < 0
    if early.any():
        dropped.append({"what": "spikes", "reason": "before the start of the file", "count": int(early.sum())})
        samples, clusters = samples[~early], clusters[~early]
    label_files = [folder / name for name in LABEL_FILES if (folder / name).is_file()]
    return Sorting(
        spikes=by_label(samples / rate, clusters),
        sample_rate=rate,
        labels=_labels(label_files),
        dropped=dropped,
        origin=f"{folder.resolve().as_posix()}/ " + re.sub(r"\\+", "/", params.get("dat_path", "")),
        channels=int(channels) if (channels := params.get("n_channels_dat", "")).isdecimal() else None,
        files=[folder / "spike_times.npy", folder / names[0], *label_files, *folder.glob("params.py")],
    )


def read_params(path: Path) -> dict[str, str]:
    """The text of each assignment. The file is Python, and is never run."""
    text = path.read_text("utf-8-sig", "replace") if path.is_file() else ""
    return dict(re.findall(r"^(\w+)[ \t]*=[ \t]*([^#\n]*?)[ \t;]*(?:#.*)?$", text, re.MULTILINE))


def _sample_rate(stated: str | None, given: float | None) -> float:
    number = re.fullmatch(r"(?:np\.float\d+\()?([0-9]+\.?[0-9]*(?:[eE]\+?[0-9]{1,2})?)\)?", stated or "")
    if number is None or not 1 <= (rate := float(number[1])) <= 1e6:
        if given is None:
            raise UserError("No params.py states the sample rate as a number of Hz. Give --sample-rate.")
        return given
    if given is not None and abs(given / rate - 1) > 0.01:  # a calibrated rate may refine the nominal one
        raise UserError(
            f"params.py states {rate:g} Hz, and --sample-rate {given:g}. Leave that out, or correct either."
        )
    return given or rate


def _whole_numbers(path: Path) -> np.ndarray:
    """MATLAB writes a column of uint64, in which a negative time wraps round."""
    values = load_array(path)
    whole = values.dtype.kind in "iu" or (
        values.dtype.kind == "f" and np.isfinite(values).all() and not (values % 1).any()
    )
    if not whole or not values.ndim or values.size != max(values.shape):
        raise UserError(f"{path} is {values.shape} of {values.dtype}, where Kilosort has a column of whole numbers.")
    return values.ravel().astype(np.int64)


def _labels(files: list[Path]) -> dict[str, str]:
    tables = [read_table(file, [], allow_empty=True) for file in files]
    return {
        unit: label
        for column in LABEL_COLUMNS
        for table in tables
        if column in table
        for unit, label in zip(table.iloc[:, 0], table[column], strict=True)
        if isinstance(label, str) and label.lower() not in UNLABELLED
    }
