"""The MATLAB files of two sorting tools, CellExplorer and Wave_clus, whose variables have fixed meanings."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from respona.errors import UserError
from respona.spikes.data.checks import by_label
from respona.spikes.data.request import Request
from respona.spikes.data.sorting import Sorting
from respona.spikes.readers import array_spikes, description
from respona.spikes.readers.array_files import is_cells, last_name, matlab_names, read_variables, unit_labels
from respona.spikes.readers.reader import Reader
from respona.status import Inspection


def _unit_variable(contents: dict[str, np.ndarray], request: Request) -> str | None:
    """The sorter's own numbers, unless those start again on each shank."""
    apart = [name for name in ("spikes.cluID", "spikes.UID") if name in contents and pd.Index(contents[name]).is_unique]
    return request.take("unit_column") or next(iter(apart), None)


def _read_cell_explorer(path: Path, request: Request) -> Sorting:
    contents = read_variables(path)
    name, units = request.take("spike_times") or "spikes.times", _unit_variable(contents, request)
    if "spikes.times" in contents and not is_cells(contents["spikes.times"]):  # a lone unit's cell comes unwrapped
        cell = np.empty(1, object)
        cell[0] = contents["spikes.times"]
        contents["spikes.times"] = cell
    return replace(
        array_spikes.spikes_in(contents, name, units, path, request, ["unit"]), continuous=True, has_unit_table=True
    )


def _cell_explorer_units(path: Path, request: Request) -> pd.DataFrame:
    contents = read_variables(path)
    count, units = np.size(contents.get("spikes.UID", [])), _unit_variable(contents, request)
    table = pd.DataFrame(
        {
            last_name(name): variable
            for name, variable in contents.items()
            if variable.shape == (count,) and not is_cells(variable)
        }
    )
    return table.assign(unit=unit_labels(contents, units) if units else np.arange(1, count + 1))


def _describe_cell_explorer(path: Path, request: Request) -> Inspection:
    return description.of_spikes("CellExplorer's spikes", path, _read_cell_explorer(path, request), request)


def _read_wave_clus(path: Path, request: Request) -> Sorting:
    """cluster_class holds each spike's class and its milliseconds. Class 0 is what no cluster took."""
    if (
        request.take("spike_times") not in (None, "cluster_class")
        or request.take("time_unit") not in (None, "ms")
        or request.settings.sample_rate
    ):
        raise UserError("Wave_clus keeps its spikes in cluster_class, in ms. Leave out the options that say otherwise.")
    if (table := np.atleast_2d(read_variables(path)["cluster_class"])).shape[1:] != (2,) or is_cells(table):
        raise UserError(f"cluster_class is {table.shape}, where Wave_clus has a class and a time in each row.")
    spikes = by_label(table[:, 1] / 1000, table[:, 0])
    return Sorting(spikes, labels={unit: "noise" if unit == "0" else "good" for unit in spikes}, continuous=True)


def _describe_wave_clus(path: Path, request: Request) -> Inspection:
    return description.of_spikes("A Wave_clus sorting", path, _read_wave_clus(path, request), request)


CELL_EXPLORER = Reader(
    "CellExplorer's spikes",
    lambda path: path.name.lower().endswith(".spikes.cellinfo.mat"),
    _describe_cell_explorer,
    spikes=_read_cell_explorer,
    units=_cell_explorer_units,
)
WAVE_CLUS = Reader(
    "a Wave_clus sorting",
    lambda path: "cluster_class" in matlab_names(path),
    _describe_wave_clus,
    spikes=_read_wave_clus,
)
