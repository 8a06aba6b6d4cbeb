"""A result as other tools take it."""

from typing import Any

import numpy as np
import pandas as pd

from respona.errors import UserError, need
from respona.spikes.data.observed import merged
from respona.spikes.results import tables
from respona.spikes.results.records import Part
from respona.spikes.settings import SpikeSettings


def phy_table(parts: list[Part], settings: SpikeSettings) -> pd.DataFrame:
    """Columns for phy's cluster view."""
    units = tables.units(parts, settings)
    if not (ids := units["unit"].str.removeprefix(f"{parts[0].recording}/")).str.fullmatch("[0-9]+").all():
        raise UserError("phy numbers its clusters, and these units have other names. Fit its folder.")
    shown = units[["status", "responsive", "p_value", "bits_per_spike", "cluster"]].add_prefix("respona_")
    return pd.concat([ids.rename("cluster_id"), shown], axis=1)


def to_pynapple(parts: list[Part], settings: SpikeSettings) -> dict[str, Any]:
    nap = need("pynapple", "pynapple")

    def frames(table: pd.DataFrame, time: str, value: str) -> dict[str, Any]:
        wide = {
            name: rows.pivot_table(value, time, "unit", sort=False).sort_index()
            for name, rows in table.groupby("kernel")
        }
        return {
            str(name): nap.TsdFrame(matrix.index.to_numpy(), matrix.to_numpy(), columns=list(matrix))
            for name, matrix in wide.items()
        }

    objects = {
        "kernels": frames(tables.kernels(parts, settings), "lag", "value"),
        "amplitudes": frames(tables.amplitudes(parts, settings), "time", "amplitude"),
    }
    if settings.noise == "gaussian":
        return objects
    support = nap.IntervalSet(merged(np.concatenate([part.recorded.blocks for part in parts])))
    trains = [nap.Ts(spikes, time_support=support) for part in parts for spikes in part.recorded.spikes]
    metadata = tables.units(parts, settings).drop(
        columns="rate", errors="ignore"
    )  # pynapple keeps that name for itself
    return objects | {"spikes": nap.TsGroup(dict(enumerate(trains)), time_support=support, metadata=metadata)}
