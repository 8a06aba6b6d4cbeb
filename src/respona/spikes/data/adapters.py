"""Objects of pynapple, Neo, SpikeInterface and PyTorch as plain data. They are known by class, and never imported."""

from typing import Any

import numpy as np
import pandas as pd

from respona.errors import UserError
from respona.io.tables import label_text


def _is(value: object, package: str, *names: str) -> bool:
    return any(kind.__module__.split(".")[0] == package and kind.__name__ in names for kind in type(value).__mro__)


def plain_arrays(value: Any) -> Any:
    """Tensors and nullable pandas numbers as NumPy's, also within a table, mapping or list. NA becomes NaN."""
    if _is(value, "torch", "Tensor"):
        value = value.detach().cpu()
        return (value.double() if value.is_floating_point() else value).numpy()
    if isinstance(value, pd.DataFrame):
        return value.astype({name: _plain_type(column) for name, column in value.items() if _is_nullable(column)})
    if _is_nullable(value):
        return value.astype(_plain_type(value))
    if isinstance(value, dict):
        return {name: plain_arrays(member) for name, member in value.items()}
    if isinstance(value, list | tuple) and value and not np.isscalar(value[0]):
        return [plain_arrays(member) for member in value]
    return value


def _is_nullable(value: Any) -> bool:
    dtype = getattr(value, "dtype", None)
    return isinstance(dtype, pd.api.extensions.ExtensionDtype) and dtype.kind in "iuf"


def _plain_type(column: Any) -> type:
    return float if column.dtype.kind == "f" or column.isna().any() else np.int64


def plain_times(value: Any) -> Any:
    value = plain_arrays(value)
    if _is(value, "quantities", "Quantity"):
        return value.rescale("s").magnitude
    return value.t if _is(value, "pynapple", "Ts", "Tsd") else value


def plain_spikes(value: Any) -> tuple[Any, dict[str, np.ndarray]]:
    """The spikes, and the (stretches, 2) that each unit was observed for, where the object says."""
    if _is(value, "pynapple", "TsGroup"):
        spikes = {str(unit): train.t for unit, train in value.items()}
        return spikes, dict.fromkeys(spikes, value.time_support.values)
    if _is(value, "pynapple", "Tsd"):  # as TsGroup.to_tsd makes them, with the units for values
        if (value.values % 1).any():
            raise UserError("The Tsd's values are no numbers of units. For a trace, give noise='gaussian'.")
        spikes = {label_text(float(unit)): value.t[value.values == unit] for unit in np.unique(value.values)}
        return spikes, dict.fromkeys(spikes, value.time_support.values)
    if _is(value, "spikeinterface", "BaseSorting"):
        _check_one(value.get_num_segments(), "sorting")
        return {str(unit): value.get_unit_spike_train(unit, return_times=True) for unit in value.get_unit_ids()}, {}
    if _is(value, "neo", "Block"):
        _check_one(len(value.segments), "block")
        value = value.segments[0]
    if _is(value, "neo", "Segment"):
        value = value.spiketrains
    trains = [value] if _is(value, "neo", "SpikeTrain") else value
    listed = isinstance(trains, list | tuple) or _is(trains, "neo", "SpikeTrainList")
    if not (listed and len(trains) and all(_is(train, "neo", "SpikeTrain") for train in trains)):
        return plain_times(value), {}
    named = len({train.name for train in trains} - {None}) == len(trains)
    by_unit = {str(train.name if named else at): train for at, train in enumerate(trains)}
    return by_unit, {
        unit: np.array([[*map(plain_times, (train.t_start, train.t_stop))]]) for unit, train in by_unit.items()
    }


def plain_traces(value: Any) -> tuple[Any, dict[str, np.ndarray]]:
    """As `plain_spikes`. Traces say themselves which samples are missing."""
    if _is(value, "pynapple", "Tsd"):
        return {"time": value.t, "0": value.values}, {}
    return plain_signals(value) if _is(value, "pynapple", "TsdFrame") else plain_arrays(value), {}


def plain_phase(value: Any) -> Any:
    return plain_traces(value)[0] if _is(value, "pynapple", "Tsd", "TsdFrame") else plain_times(value)


def _check_one(segments: int, what: str) -> None:
    if segments != 1:
        raise UserError(f"The {what} has {segments} segments, each with a clock of its own. Give one of them.")


def plain_events(value: Any) -> Any:
    if _is(value, "pynapple", "IntervalSet"):
        return value.as_dataframe().rename(columns={"start": "time"}).assign(duration=value.end - value.start)
    if _is(value, "pynapple", "Tsd"):  # a sampled line, or times with a value each
        return {"time": value.t, "value": value.values}
    if _is(value, "pynapple", "TsdFrame"):
        return plain_signals(value)
    if _is(value, "neo", "Event", "Epoch"):
        labels = {"label": value.labels} if len(value.labels) else {}
        labels |= {"duration": plain_times(value.durations)} if _is(value, "neo", "Epoch") else {}
        return pd.DataFrame({"time": plain_times(value.times)} | labels | dict(value.array_annotations))
    return plain_times(value)


def plain_trials(value: Any) -> Any:
    if _is(value, "neo", "Epoch"):
        return np.c_[plain_times(value.times), plain_times(value.times + value.durations)]
    return value.values if _is(value, "pynapple", "IntervalSet") else plain_arrays(value)


def plain_signals(value: Any) -> Any:
    if _is(value, "pynapple", "TsdFrame"):
        return {"time": value.t} | {
            str(name): column for name, column in zip(value.columns, value.values.T, strict=True)
        }
    if isinstance(value, dict):
        value = {
            name: (series.t, series.values) if _is(series, "pynapple", "Tsd") else series
            for name, series in value.items()
        }
    return plain_arrays(value)
