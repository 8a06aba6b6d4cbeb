"""A spike result's tables as arrays with an axis for the units, which are easier to hold against a known truth."""

from functools import cached_property

import numpy as np

COLUMNS = {"p_values": "p_value", "clusters": "cluster", "baselines": "baseline_hz"}


class Arrays:
    """Of a result whose units have the same kernels and events. Other names are units.csv's, or the result's."""

    def __init__(self, result):
        self.result, self.units = result, result.units

    def __getattr__(self, name):
        if (column := COLUMNS.get(name, name)) not in self.units:
            return getattr(self.result, name)
        return self.units[column].to_numpy(
            bool if name == "responsive" else float, na_value=np.nan if name != "responsive" else False
        )

    def _stacked(self, table, *columns):
        """(units, rows, columns), with NaN for a unit that has no rows."""
        groups = {unit: own[list(columns)].to_numpy(float) for unit, own in table.groupby("unit")}
        blank = np.full_like(next(iter(groups.values())), np.nan)
        return np.array([groups.get(unit, blank) for unit in self.result.unit_names])

    @property
    def statuses(self):
        return list(self.units["status"])

    @cached_property
    def kernel_values(self):
        """(units, kernels, lags, 3)."""
        return self._stacked(self.result.kernels, "value", "low", "high").reshape(
            len(self.units), -1, len(self.lags), 3
        )

    @cached_property
    def amplitude_values(self):
        """(units, events, 3)."""
        return self._stacked(self.result.amplitudes, "amplitude", "low", "high")

    @cached_property
    def p_response(self):
        return self._stacked(self.result.amplitudes, "p_response")[..., 0]
