"""Files that lie beside the given one and belong to it: each spike's unit, the frames' times, a control channel."""

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from respona.errors import UserError, about, listed
from respona.io import regions
from respona.io.arrays import load_array
from respona.io.formats import format_of
from respona.io.sample_tables import read_samples
from respona.io.tables import Table
from respona.spikes.data import matrices
from respona.spikes.data.checks import to_seconds
from respona.spikes.data.request import Request
from respona.spikes.data.sorting import Sorting
from respona.spikes.data.trace_tables import seconds_in, time_name
from respona.spikes.readers.array_files import pick, read_variables, vector

MOST_BESIDE = 500  # files of a folder that are looked at
NAMES_UNITS = re.compile(r"clu|unit|neuron|(?<![a-z])(cell|id)s?(?![a-z])|templates?(?![a-z_])|labels?$", re.I)


def named_file(name: str | None, beside: Path) -> Path | None:
    """The file that an option names, from the working folder or from that of the recording."""
    folder = beside if beside.is_dir() else beside.parent
    try:
        return next((path for path in (Path(name), folder / name) if path.is_file()), None) if name else None
    except (OSError, ValueError):  # the name of a column need not be fit for a file
        return None


def arrays_beside(path: Path, length: int) -> dict[Path, np.ndarray]:
    """The other .npy files of its folder that have so many values, in one column."""
    found = {}
    for file in sorted(path.parent.glob("*.npy"))[:MOST_BESIDE]:
        try:
            values = vector(load_array(file)) if file != path and file.stat().st_size >= length else None
        except (UserError, OSError):  # a pickle, say, which is nobody's column
            continue
        if values is not None and len(values) == length and not values.dtype.names:
            found[file] = values
    return found


def units_beside(path: Path, length: int, request: Request) -> np.ndarray | None:
    """For a text file of one column: another that names each spike's unit, such as Klusters' .clu beside its .res."""
    klusters = path.with_name(path.name.replace(".res.", ".clu."))
    alike = [
        file for file in sorted(path.parent.glob(f"*{path.suffix}"))[:MOST_BESIDE] if NAMES_UNITS.search(file.stem)
    ]
    found = {}
    for file in (file for file in ([klusters] if klusters != path else alike) if file != path and file.is_file()):
        try:
            table = Table.open(file)
            values = table.read().iloc[:, 0].to_numpy() if len(table.keys) == 1 else np.empty(0)
        except UserError:
            continue
        values = values[1:] if file == klusters else values  # its first line counts the clusters
        if len(values) == length and could_be_units(values):
            found[file] = values
    if len(found) > 1:
        raise UserError(f"Any of {listed(found)} may say which unit fired. Keep one of them beside the times.")
    request.files += found
    return next(iter(found.values()), None)


def could_be_units(values: np.ndarray) -> bool:
    """Whole numbers or text, which repeat."""
    whole = values.dtype.kind in "iu" or (
        values.dtype.kind == "f" and bool(np.isfinite(values).all() and not (values % 1).any())
    )
    sample = values[:: max(1, len(values) // 1_000_000)]
    return (whole or values.dtype.kind in "USO") and len(set(sample.tolist())) <= len(sample) / 2


def sample_times(path: Path, variables: Mapping[str, np.ndarray], samples: int, request: Request) -> np.ndarray | None:
    """The seconds that --sample-times names: in a file, or among the `variables` of the one at `path`."""
    if (name := request.take("sample_times")) is None:
        return None
    if (file := named_file(name, path)) is None:
        name, values = pick(variables, name, "--sample-times")
        times = to_seconds(values.squeeze(), "Sample times", np.inf) / request.per_second("time_unit", name)
    else:
        request.files.append(file)
        with about(file):
            times = read_times(file, request)
    return regions.times_of_frames(times, samples, request.take("plane"))


def read_times(file: Path, request: Request) -> np.ndarray:
    """A file's only column, or that which is named as a time."""
    if format_of(file) in ("npy", "npz", "matlab"):
        name, values = pick(read_variables(file), None, "a file of its own")
        return to_seconds(values.squeeze(), "Sample times", np.inf) / request.per_second("time_unit", name)
    table = read_samples(Table.open(file))
    if table.shape[1] == 1:
        return seconds_in(table, table.columns[0], request)
    if (clock := time_name(table, Request.of())) is None:
        raise UserError(f"None of the columns {listed(table)} is named as a time. Name one time.")
    return seconds_in(table, clock, request)


def control_file(path: Path, request: Request) -> Path | None:
    """That which --control names, or else such as fp415.csv beside fp470.csv."""
    if request.reading.control is not None or request.reading.photometry == "raw":
        return named_file(request.reading.control, path)
    names = (re.sub(r"(?<!\d)4(65|70)(?!\d)", nanometres, path.name) for nanometres in ("415", "410", "405"))
    return next((path.with_name(name) for name in names if name != path.name and path.with_name(name).is_file()), None)


def imaged_cells(activity: regions.Activity, request: Request) -> Sorting:
    """Regions that are no cells are labelled, so that --keep can bring them back."""
    sorting = matrices.from_matrix(
        activity.values, ["time", "unit"], request, times=activity.times, units=activity.ids.tolist()
    )
    verdicts = np.where(activity.cells, "accepted", "rejected").tolist()
    return replace(sorting, labels=dict(zip(sorting.spikes, verdicts, strict=True)))
