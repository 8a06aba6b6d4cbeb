"""Several recordings in one result. Units are fitted apart, and tested and clustered together."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from respona.spikes.results.result import TABLES, SpikeResult
from respona.spikes.results.units import Units
from respona.spikes.stats import clusters as population

_LISTS = ("unit_names", "statuses")
_ARRAYS = ("held_out_gains", "p_values", "phase_p", "responsive", "phase_tuned", "phase_histograms")
_CLUSTERS = ("clusters", "phase_clusters")


class PooledResult(Units):
    """It has the tables of a `SpikeResult`. With several recordings a unit is named recording/unit."""

    def __init__(self, parts: Sequence[SpikeResult]) -> None:
        self.settings, self.parts = parts[0].settings, list(parts)
        # Only responsive units are tested for a phase, so that test comes last.
        for test, source in (("p_values", "p_values"), ("kernel_p", "kernel_p"), ("phase_p", "tested_phase_p")):
            tested = [getattr(part, source).ravel() for part in self.parts]
            self.parts = [
                replace(part, others_p=part.others_p | {test: np.concatenate(tested[:at] + tested[at + 1 :])})
                for at, part in enumerate(self.parts)
            ]

    def __getattr__(self, name: str) -> Any:
        if name not in (*_LISTS, *_ARRAYS, *_CLUSTERS, *TABLES):
            raise AttributeError(f"A result of several parts has no {name!r}. See each of its `parts`.")
        values = [getattr(part, name) for part in self.parts]
        if name in TABLES:
            return pd.concat(map(with_recording, values, self.parts), ignore_index=True)
        return list(chain(*values)) if name in _LISTS else np.concatenate(values)

    @cached_property
    def kernel_names(self) -> list[str]:
        """Those that every part has, by which units are clustered."""
        return [name for name in self.parts[0].kernel_names if all(name in part.kernel_names for part in self.parts)]

    @cached_property
    def changes(self) -> np.ndarray:
        chosen = ([part.kernel_names.index(name) for name in self.kernel_names] for part in self.parts)
        return np.concatenate([part.changes[:, own] for part, own in zip(self.parts, chosen, strict=True)])

    @property
    def dropped(self) -> list[dict[str, Any]]:
        return [entry | {"of": part.title} for part in self.parts for entry in part.dropped]

    @property
    def notes(self) -> list[str]:
        apart = ["The recordings have no event type in common, so their units are not clustered."]
        return [*dict.fromkeys(note for part in self.parts for note in part.notes), *apart * (not self.kernel_names)]

    def predict(self, events: Any, *, phase: Any = None, times: Any = None) -> pd.DataFrame:
        """As `SpikeResult.predict`, for the units of all parts."""
        fitted = [part for part in self.parts if len(part.fitted)] or self.parts
        return pd.concat([part.predict(events, phase=phase, times=times) for part in fitted], ignore_index=True)


AnyResult = SpikeResult | PooledResult


def with_recording(table: pd.DataFrame, part: SpikeResult) -> pd.DataFrame:
    return table.assign(recording=part.recording) if part.recording else table


def joined(parts: Sequence[SpikeResult]) -> AnyResult:
    return parts[0] if len(parts) == 1 else PooledResult(parts)


def clustered(parts: Sequence[SpikeResult]) -> AnyResult:
    result = joined(parts)
    clusters, phase_clusters = np.full((2, len(result.unit_names)), np.nan)
    responsive, tuned = result.responsive & bool(result.kernel_names), result.phase_tuned
    clusters[responsive] = population.cluster(population.similarity_at_best_delay(result.changes[responsive, ..., 0]))
    phase_clusters[tuned] = population.cluster(population.similarity(result.phase_histograms[tuned] - 1))
    ends = np.cumsum([len(part.unit_names) for part in parts])[:-1]
    split = zip(parts, np.split(clusters, ends), np.split(phase_clusters, ends), strict=True)
    return joined([replace(part, clusters=own, phase_clusters=by_phase) for part, own, by_phase in split])
