"""The records of a fit of any number of recordings, with their tables and predictions."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from respona.errors import UserError, listed
from respona.spikes.results import population, prediction, summary, tables
from respona.spikes.results.records import Part, UnitResult
from respona.spikes.results.verdicts import common_kernels, kernel_profiles
from respona.spikes.settings import SpikeSettings
from respona.spikes.stats import clusters
from respona.status import OK


def _table(name: str) -> Any:
    return property(lambda self: tables.TABLES[name](self.records, self.settings), doc=f"As {name}.csv.")


@dataclass(frozen=True, repr=False)
class Findings:
    settings: SpikeSettings
    records: list[Part]

    family: ClassVar[str] = "spikes"

    units: ClassVar[pd.DataFrame] = _table("units")
    kernels: ClassVar[pd.DataFrame] = _table("kernels")
    responses: ClassVar[pd.DataFrame] = _table("responses")
    amplitudes: ClassVar[pd.DataFrame] = _table("amplitudes")
    contributions: ClassVar[pd.DataFrame] = _table("contributions")
    tuning: ClassVar[pd.DataFrame] = _table("tuning")
    contrasts: ClassVar[pd.DataFrame] = _table("contrasts")
    effects: ClassVar[pd.DataFrame] = _table("effects")
    history: ClassVar[pd.DataFrame] = _table("history")
    phases: ClassVar[pd.DataFrame] = _table("phases")

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self.summary}>"

    @property
    def parts(self) -> list[Self]:
        """A result for each recording, or for each set of its units that were observed together."""
        return [replace(self, records=[part]) for part in self.records]

    @property
    def summary(self) -> str:
        return " ".join([*summary.paragraphs(self.records, self.settings), *self.usual_population[1], *self.notes])

    @cached_property
    def usual_population(self) -> tuple[population.PopulationRecord | None, list[str]]:
        """That which the run and its report hold without being asked, if any, and the sentences about it."""
        if not population.by_default(self.records, self.settings):
            return None, []
        try:
            found = population.PopulationRecord.of(self.records, self.settings, None, None)
        except UserError as error:  # a column that is in doubt must not cost the fit
            return None, [f"The population was not analysed. {error} See `respona spikes population`."]
        return found, found.findings + [found.nesting.description] * bool(found.findings)

    @property
    def notes(self) -> list[str]:
        """What the design or the model leaves in doubt."""
        return list(summary.cautions(self.records, self.settings))

    @property
    def dropped(self) -> list[dict[str, Any]]:
        """What was left out, and why."""
        if len(self.records) == 1:
            return self.records[0].dropped
        titles = [part.recording or f"units {listed([unit.name for unit in part.units], 2)}" for part in self.records]
        return [
            entry | {"of": title} for part, title in zip(self.records, titles, strict=True) for entry in part.dropped
        ]

    @property
    def scores(self) -> dict[str, float | None]:
        """Means over the units that have a score."""
        gains = [unit.gain for _, unit in self.all_units if np.isfinite(unit.gain)]
        name = "bits_per_spike" if self.settings.noise != "gaussian" else "variance_explained"
        return {name: float(np.mean(gains)) if gains else None}

    @property
    def all_units(self) -> list[tuple[Part, UnitResult]]:
        return [(part, unit) for part in self.records for unit in part.units]

    @property
    def unit_names(self) -> list[str]:
        return [unit.name for _, unit in self.all_units]

    @property
    def kernel_names(self) -> list[str]:
        return list(dict.fromkeys(name for _, unit in self.all_units for name in unit.responses))

    @property
    def lags(self) -> np.ndarray:
        """The middles of the bins, where all kernels have the same window."""
        each = {tuple(term.lags) for part in self.records for term in part.lagged.values()}
        if len(each) != 1:
            raise UserError("The run's kernels have no one window. Read the column lag of `kernels`.")
        return np.array(each.pop())

    @property
    def changes(self) -> np.ndarray:
        """(units, kernels, lags, 3) `change` with its interval, as one array. It is NaN where a unit has none."""
        changes = np.full((len(self.all_units), len(names := self.kernel_names), len(self.lags), 3), np.nan)
        for row, (_, unit) in zip(changes, self.all_units, strict=True):
            for name, response in unit.responses.items():
                row[names.index(name)] = response.change
        return changes

    @property
    def ranked(self) -> np.ndarray:
        """Indices of all units, the best predicted first and the unfitted last."""
        p, gains, unfitted = np.array([(unit.p_value, unit.gain, unit.status != OK) for _, unit in self.all_units]).T
        return np.lexsort((p, -gains, unfitted))

    def locate(self, unit: object = None) -> tuple[Part, UnitResult]:
        """A fitted unit's records; by default the best predicted unit's."""
        if unit is not None and str(unit) not in self.unit_names:
            raise UserError(f"There is no unit {str(unit)!r}. The units are {listed(self.unit_names)}.")
        part, found = self.all_units[self.ranked[0] if unit is None else self.unit_names.index(str(unit))]
        if found.status != OK:
            raise UserError(f"Unit {found.name!r} has no kernel: {found.status}.")
        return part, found

    def records_of(self, recording: str | None) -> list[Part]:
        """Those of the named recording, or of the only one."""
        names = list(dict.fromkeys(part.recording for part in self.records))
        if recording is None and len(names) > 1:
            raise UserError(f"The run has the recordings {listed(names)}. Name one with --recording.")
        if recording is not None and recording not in names:
            choice = f"Choose from {listed(names)}" if len(names) > 1 else "It has only one: leave out --recording"
            raise UserError(f"The run has no recording {recording!r}. {choice}.")
        return [part for part in self.records if recording in (None, part.recording)]

    @property
    def similarity(self) -> pd.DataFrame:
        """Cosines between the clustered units' kernels, cluster after cluster."""
        units = sorted((unit for _, unit in self.all_units if unit.cluster), key=lambda unit: unit.cluster or 0)
        return _cosines(units, kernel_profiles(units, common_kernels(self.records)) if units else np.empty((0, 1)))

    @property
    def phase_similarity(self) -> pd.DataFrame:
        """The same for the phase histograms, about their flat level."""
        tuned = [(unit, unit.phase) for _, unit in self.all_units if unit.phase and unit.phase.cluster]
        tuned.sort(key=lambda pair: pair[1].cluster or 0)
        return _cosines(
            [unit for unit, _ in tuned], np.array([phase.histogram - 1 for _, phase in tuned] or np.empty((0, 1)))
        )

    def predict(
        self,
        events: Any = None,
        *,
        phase: Any = None,
        signals: Any = None,
        trials: Any = None,
        times: Any = None,
        recording: str | None = None,
    ) -> pd.DataFrame:
        """Each unit's mean rate under new events and signals, as a table of `unit`, `time` and `rate`.

        They take the forms that the fit took. With `trials`, the baseline follows its course within a trial. By
        default `times` are the middles of bins that cover the signals, and a window before and after the events. With
        `recording`, only its units are predicted.
        """
        parts = self.records if recording is None else self.records_of(recording)
        inputs = prediction.new_inputs(parts, self.settings, events, phase, signals, trials)
        times = prediction.times_to_predict(parts, self.settings, inputs, times)
        return prediction.whole(parts, self.settings, inputs, times)

    def amplitude_matrix(
        self, kernel: str | None = None, *, recording: str | None = None, column: str = "amplitude"
    ) -> tuple[pd.DataFrame, pd.DataFrame]:
        """One kernel's (events, units) amplitudes, and the same events' own columns: X and y for scikit-learn.

        By default the only kernel that has amplitudes. `column` is any of amplitudes.csv, such as added_spikes. A unit
        is NaN at events that it did not see.
        """
        parts = self.records_of(recording)
        names = list(dict.fromkeys(name for part in parts for unit in part.fitted for name in unit.singles))
        if parts[0].events_were_found or not names:
            raise UserError("The run has no amplitudes of given events. Fit with --events and --amplitudes positive.")
        if (kernel is None and len(names) > 1) or kernel not in (None, *names):
            raise UserError(f"Name a kernel that has amplitudes: {listed(names)}.")
        table = tables.amplitudes(parts, self.settings)
        if column not in table:
            raise UserError(f"The amplitudes have no column {column!r}, only {listed(table)}.")
        table = table[table["kernel"] == (kernel or names[0])]
        matrix = table.pivot(index="event", columns="unit", values=column)[table["unit"].unique()]
        last_of_ours = "informed_amplitude" if "informed_amplitude" in table else "added_spikes"
        theirs = table.columns[table.columns.get_loc(last_of_ours) + 1 :]
        return matrix, table.drop_duplicates("event").set_index("event").loc[matrix.index, ["time", *theirs]]


def _cosines(units: list[UnitResult], profiles: np.ndarray) -> pd.DataFrame:
    names = pd.Index([unit.name for unit in units], name="unit")
    return pd.DataFrame(clusters.similarity(profiles), names, names)
