"""Kilosort and phy folders, versions 1 to 4. Samples count from the start of the sorted file."""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from respona.errors import UserError, about, listed
from respona.io.arrays import folder_with, load_array
from respona.io.tables import Table
from respona.spikes.data.checks import by_label
from respona.spikes.data.request import Request, proposal
from respona.spikes.data.sorting import UNLABELLED, Sorting
from respona.spikes.readers import companions, description, sync
from respona.spikes.readers.reader import Reader, found_in
from respona.status import Inspection

TIMES = "spike_times.npy"
# Later files win, but any curated label wins over any automatic one.
LABEL_FILES = ("cluster_info.tsv", "cluster_KSLabel.tsv", "cluster_groups.csv", "cluster_group.tsv")
LABEL_COLUMNS = ("kslabel", "group")
_ADJUSTED = re.compile(r"adj|corr|sync|align|master|tprime", re.I)


def _unit_files(folder: Path) -> list[Path]:
    return [folder / name for name in ("spike_clusters.npy", "spike_templates.npy") if (folder / name).is_file()]


def _matches(path: Path) -> bool:
    """A sorting's own file stands for its folder, since alone it would be one unit, or no times at all."""
    if path.is_dir():
        return found_in(path, TIMES)
    is_kilosorts = path.name == "params.py" or (path.suffix == ".npy" and path.name.startswith(("spike_", "st_")))
    return is_kilosorts and path.with_name(TIMES).is_file() and bool(_unit_files(path.parent))


def _folder(path: Path) -> Path:
    return folder_with(
        path if path.is_dir() else path.parent,
        TIMES,
        absent="Give a Kilosort or phy folder, or a file of spikes",
        several="There are several sortings. Give one, or each in turn",
    )


def _read_spikes(path: Path, request: Request) -> Sorting:
    folder = _folder(path)
    params = read_params(folder / "params.py")
    if not (unit_files := _unit_files(folder)):
        raise UserError("There is no spike_clusters.npy or spike_templates.npy. Copy the whole folder.")
    samples, clusters = _whole_numbers(folder / TIMES), _whole_numbers(unit_files[0])
    if len(samples) != len(clusters):
        raise UserError(
            f"There are {len(samples):,} spike times and {len(clusters):,} in {unit_files[0].name}. Copy it again."
        )
    request.files += [folder / TIMES, unit_files[0], *folder.glob("params.py")]
    times, rate, adjust = _seconds(path, folder, samples, params, request)
    if (early := samples < 0).any():
        request.dropped.append({"what": "spikes", "reason": "before the start of the file", "count": int(early.sum())})
        times, clusters = times[~early], clusters[~early]
    raw_files = raw_files_in(params.get("dat_path", ""))
    return Sorting(
        by_label(times, clusters),
        labels=_labels(folder, request),
        has_unit_table=True,
        continuous=True,
        sample_rate=rate,
        folder=folder,
        raw_files=raw_files,
        channels=int(channels)
        if (channels := params.get("n_channels_dat", "")).isdecimal() and len(channels) < 9
        else None,
        adjust=adjust,
    )


def _seconds(
    path: Path, folder: Path, samples: np.ndarray, params: dict[str, str], request: Request
) -> tuple[np.ndarray, float | None, Callable[[np.ndarray], np.ndarray] | None]:
    """Each spike's time, the sample rate, and what was done to the times, as by TPrime, since the sorting."""
    named = request.take("spike_times") or (
        path.name if re.search("time|sec", path.name) and path.name != TIMES else None
    )
    if (file := _adjusted_file(folder, samples, named)) is None:
        rate = _sample_rate(params.get("sample_rate"), request.settings.sample_rate)
        return samples / rate, rate, None
    request.files.append(file)
    request.notes.append(
        f"The spikes' times are those of {file.name}; {proposal('spike_times', TIMES)} takes the sorter's own."
    )
    times = load_array(file).ravel().astype(float)
    if "sample_rate" not in params and request.settings.sample_rate is None:
        return times, None, None
    rate = _sample_rate(params.get("sample_rate"), request.settings.sample_rate)
    rows = np.linspace(0, len(samples) - 1, 100_000).astype(int)
    rows = rows[np.unique(samples[rows], return_index=True)[1]]
    return times, rate, partial(sync.carried, ours=samples[rows] / rate, theirs=times[rows])


def _adjusted_file(folder: Path, samples: np.ndarray, named: str | None) -> Path | None:
    """Whatever its name: an array of seconds that follows the samples, but is not just those over a constant rate."""
    if named is not None and (file := folder / Path(named).with_suffix(".npy").name).name == TIMES:
        return None
    rows = np.linspace(0, len(samples) - 1, min(len(samples), 10_000)).astype(int)
    in_seconds = {
        file: values[rows].astype(float)
        for file, values in companions.arrays_beside(folder / TIMES, len(samples)).items()
        if values.dtype.kind == "f" and len(rows) > 2 and _follows(samples[rows], values[rows].astype(float))
    }
    if named is not None:
        if file not in in_seconds:
            raise UserError(
                f"{file.name} holds no seconds for this sorting's spikes. Give {proposal('spike_times', TIMES)}."
            )
        return file
    if stale := [
        file.name
        for file in folder.glob("spike*.npy")
        if _ADJUSTED.search(file.name) and "time" in file.name and file not in in_seconds
    ]:
        raise UserError(
            f"{listed(stale)} does not match the sorting's spikes. Adjust them again, or give "
            f"{proposal('spike_times', TIMES)}."
        )
    found = [file for file in in_seconds if _ADJUSTED.search(file.name)] or [
        file
        for file, times in in_seconds.items()
        if np.abs(times - samples[rows] * (times[-1] / max(samples[-1], 1))).max() > 1e-4 + 2e-7 * times[-1]
    ]
    if len(found) > 1:
        raise UserError(
            f"Any of {listed(file.name for file in found)} may hold the adjusted times. Name one with --spike-times."
        )
    return found[0] if found else None


def _follows(samples: np.ndarray, times: np.ndarray) -> bool:
    """Whether these are the same moments in seconds, on a clock that may start elsewhere and drift."""
    if not np.isfinite(times).all() or not np.ptp(samples) > 100 * np.ptp(times) > 0:
        return False
    return bool(np.abs(np.polyval(np.polyfit(samples, times, 1), samples) - times).max() < 0.01 * np.ptp(times))


def read_params(path: Path) -> dict[str, str]:
    """The text of each assignment. The file is Python, and is never run."""
    text = path.read_text("utf-8-sig", "replace")[:1_000_000] if path.is_file() else ""
    quoted = r"'[^'\n]*'|\"[^\"\n]*\""  # a path may hold a # or a bracket
    value = rf"\[(?:{quoted}|[^\]'\"])*+\]|(?:{quoted}|[^#\n])*+"  # a list may take several lines
    return {
        name: text.strip().rstrip(" \t;")
        for name, text in re.findall(rf"^(\w+)[ \t]*=[ \t]*({value})", text, re.MULTILINE)
    }


def raw_files_in(dat_path: str) -> tuple[str, ...]:
    """One path, or the list of those that were sorted end to end."""
    return tuple(
        re.sub(r"\\+", "/", single or double) for single, double in re.findall(r"'([^']+)'|\"([^\"]+)\"", dat_path)
    )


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
        raise UserError(
            f"{path.name} is {values.shape} of {values.dtype}, where Kilosort has a column of whole numbers."
        )
    return values.ravel().astype(np.int64, copy=False)


def _cluster_table(file: Path) -> pd.DataFrame:
    """Indexed by cluster."""
    with about(file):
        table = Table.open(file, expected=["cluster_id", "id"]).read(allow_empty=True)
    return table.set_index(table.iloc[:, 0].astype(object).rename(None)).iloc[:, 1:]


def _current(files: list[Path]) -> list[Path]:
    """phy only writes cluster_info.tsv. Sorting again leaves it stale, beside a new cluster_group.tsv."""
    superseded = any(file.name == "cluster_group.tsv" for file in files)
    return [file for file in files if file.name != "cluster_info.tsv" or not superseded]


def _labels(folder: Path, request: Request) -> dict[str, str]:
    request.files += (files := _current([folder / name for name in LABEL_FILES if (folder / name).is_file()]))
    tables = [_cluster_table(file) for file in files]
    return {
        unit: label
        for column in LABEL_COLUMNS
        for table in tables
        if column in table
        for unit, label in table[column].items()
        if isinstance(label, str) and label.lower() not in UNLABELLED
    }


def _read_units(path: Path, request: Request) -> pd.DataFrame:
    """The columns that phy shows. Those of cluster_info.tsv, such as depth, count only if its spike counts hold."""
    folder, columns = _folder(path), dict[str, pd.Series]()
    for file in sorted(folder.glob("cluster_*.tsv"), key=lambda file: file.name != "cluster_info.tsv"):
        table = _cluster_table(file)
        table = table[~table.index.duplicated()]
        if file.name == "cluster_info.tsv" and "n_spikes" in table and _unit_files(folder):
            counts = pd.Series(_whole_numbers(_unit_files(folder)[0])).value_counts().rename(index=str)
            if (
                not counts.reindex(table.index)
                .eq(pd.to_numeric(table["n_spikes"].astype(object), errors="coerce"))
                .all()
            ):
                continue
        request.files.append(file)
        columns |= {str(key): column.astype(object) for key, column in table.items()}
    return pd.DataFrame(columns).rename_axis("unit").reset_index()


def _describe(path: Path, request: Request) -> Inspection:
    return description.of_spikes(
        "A Kilosort or phy folder", path.parent if path.name == TIMES else path, _read_spikes(path, request), request
    )


READER = Reader("a Kilosort or phy folder", _matches, _describe, spikes=_read_spikes, units=_read_units)
