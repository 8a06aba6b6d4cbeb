"""What a fit found of all its units together, whether they come from one recording or several."""

from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd

from respona.errors import UserError, listed, need
from respona.page.panels import draw
from respona.spikes.data.observed import merged
from respona.spikes.results import tables as result_tables
from respona.spikes.settings import SpikeSettings
from respona.status import OK

if TYPE_CHECKING:
    from respona.page.figures import NotebookFigure
    from respona.spikes.results.result import SpikeResult


class Units:
    """`parts` are fits that each have one set of events and of observed time. Arrays have an entry for each unit."""

    family: ClassVar[str] = "spikes"
    if TYPE_CHECKING:
        settings: SpikeSettings

        def __getattr__(self, name: str) -> Any: ...

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self.summary}>"

    @property
    def lags(self) -> np.ndarray:
        """The middle of each bin, in seconds from the event."""
        return np.round(np.array(self.settings.lag_edges[:-1]) + self.settings.bin / 2, 9)

    @property
    def of_spikes(self) -> bool:
        return self.settings.noise != "gaussian"

    @property
    def fitted(self) -> np.ndarray:
        """Indices of the units whose status is ok."""
        return np.flatnonzero([status == OK for status in self.statuses])

    @property
    def ranked(self) -> np.ndarray:
        """Indices of all units, the best predicted first and the unfitted last."""
        return np.lexsort((self.p_values, -self.held_out_gains, np.array(self.statuses) != OK))

    similarity = property(result_tables.similarity)
    phase_similarity = property(result_tables.phase_similarity)

    @property
    def scores(self) -> dict[str, float | None]:
        """Means over the units that have a score."""
        gains = self.held_out_gains[np.isfinite(self.held_out_gains)]
        return {
            "bits_per_spike" if self.of_spikes else "variance_explained": float(gains.mean()) if len(gains) else None
        }

    @property
    def summary(self) -> str:
        parts, sentences = self.parts, []
        events = {part.recording: set[int]() for part in parts}
        for part in parts:
            events[part.recording].update(part.event_rows.tolist())
        fitted = f"{len(self.fitted):,} of {len(self.unit_names):,} units" + f" of {len(events)} recordings" * (
            len(events) > 1
        )
        if parts[0].events_were_found:
            likely = sum(part.likely.sum() for part in parts)
            sentences.append(f"Found {likely:,} events in {fitted}.")
            if doubtful := sum(np.isfinite(part.found_times).sum() for part in parts) - likely:
                sentences.append(f"Another {doubtful:,} candidates are listed, with p_response under 0.5.")
        else:
            sentences.append(f"Fitted {fitted} to {sum(map(len, events.values())):,} events.")
            if np.isfinite(self.p_values).any():
                sentences.append(f"Responsive: {self.responsive.sum():,}, with false discoveries held to 5%.")
        if np.isfinite(self.phase_p).any():
            sentences.append(f"With a preferred phase: {self.phase_tuned.sum():,}.")
        if (gain := next(iter(self.scores.values()))) is not None:
            size = f"{gain:.3f} bits per spike" if self.of_spikes else f"{gain:.1%} of the variance"
            sentences.append(f"On held-out time the kernels gain a mean of {size} over the baseline alone.")
        alike = sum((part.distinct[part.responsive] == 0).any(axis=1).sum() for part in parts)
        if self.settings.kernels > 1 and alike:
            sentences.append(f"In {alike:,} responsive units, components cannot be told apart: see responses.csv.")
        return " ".join(sentences + self.notes)

    def plot(self, unit: object = None) -> "NotebookFigure":
        """A unit's kernels over its rasters; by default the best predicted unit's."""
        from respona.spikes.plots.unit_panels import UnitPanels

        return draw(UnitPanels(*self.locate(self.index_of(unit))).kernels(), columns=5)

    def plot_fit(self, unit: object = None, kernel: str | None = None) -> "NotebookFigure":
        """The six panels of the method's poster, by default for the unit's largest kernel."""
        from respona.spikes.plots.unit_panels import UnitPanels

        part, index = self.locate(self.index_of(unit))
        if kernel is not None and kernel not in part.kernel_names:
            raise UserError(f"There is no kernel {kernel!r}. The kernels are {listed(part.kernel_names)}.")
        return draw(UnitPanels(part, index).poster(None if kernel is None else part.kernel_names.index(kernel)))

    def plot_clusters(self) -> "NotebookFigure":
        """The responsive units' kernels by cluster, and their similarity."""
        from respona.spikes.plots.cluster_panels import kernel_clusters

        return draw(kernel_clusters(self))

    def plot_phases(self) -> "NotebookFigure":
        """The tuned units' breathing-phase histograms by cluster, and their similarity."""
        from respona.spikes.plots.cluster_panels import phase_clusters

        return draw(phase_clusters(self))

    def figures(self) -> dict[str, "NotebookFigure"]:
        """Those of the report, by their titles, with the best predicted unit's."""
        from respona.spikes.plots.report import sections

        best = {"Best unit": self.plot_fit()} if len(self.fitted) else {}
        return {section.title: section.figure() for section in sections(self)} | best

    def index_of(self, unit: object = None) -> int:
        """Of a fitted unit; by default the best predicted."""
        if unit is not None and str(unit) not in self.unit_names:
            raise UserError(f"There is no unit {str(unit)!r}. The units are {listed(self.unit_names)}.")
        index = self.ranked[0] if unit is None else self.unit_names.index(str(unit))
        if self.statuses[index] != OK:
            raise UserError(f"Unit {self.unit_names[index]!r} has no kernel: {self.statuses[index]}.")
        return index

    def locate(self, unit: int) -> tuple["SpikeResult", int]:
        """A unit's part, and its index there."""
        for part in self.parts:
            if unit < len(part.unit_names):
                return part, unit
            unit -= len(part.unit_names)
        raise IndexError(unit)

    def parts_of(self, recording: str | None) -> list["SpikeResult"]:
        """Those of the named recording, or of the only one."""
        names = list(dict.fromkeys(part.recording for part in self.parts))
        if recording is None and len(names) > 1:
            raise UserError(f"The run has the recordings {listed(names)}. Name one with --recording.")
        if recording is not None and recording not in names:
            choice = f"Choose from {listed(names)}" if len(names) > 1 else "It has only one: leave out --recording"
            raise UserError(f"The run has no recording {recording!r}. {choice}.")
        return [part for part in self.parts if recording in (None, part.recording)]

    def phy_table(self, recording: str | None = None) -> pd.DataFrame:
        """Columns for phy's cluster view."""
        parts = self.parts_of(recording)
        units = pd.concat([part.units for part in parts], ignore_index=True)
        if not (ids := units["unit"].str.removeprefix(f"{parts[0].recording}/")).str.fullmatch("[0-9]+").all():
            raise UserError("phy numbers its clusters, and these units have other names. Fit its folder.")
        shown = units[["status", "responsive", "p_value", "bits_per_spike", "cluster"]].add_prefix("respona_")
        return pd.concat([ids.rename("cluster_id"), shown], axis=1)

    def to_pynapple(self, recording: str | None = None) -> dict[str, Any]:
        """`spikes`, with the units table as its metadata, and each kernel's `kernels` and `amplitudes` by unit."""
        nap, parts = need("pynapple", "pynapple"), self.parts_of(recording)
        kernels, amplitudes, units = (
            pd.concat([getattr(part, name) for part in parts], ignore_index=True)
            for name in ("kernels", "amplitudes", "units")
        )

        def frames(table: pd.DataFrame, time: str, value: str) -> dict[str, Any]:
            wide = {
                name: own.pivot_table(value, time, "unit", sort=False).sort_index()
                for name, own in table.groupby("kernel")
            }
            return {
                str(name): nap.TsdFrame(own.index.to_numpy(), own.to_numpy(), columns=list(own))
                for name, own in wide.items()
            }

        objects = {"kernels": frames(kernels, "lag", "value"), "amplitudes": frames(amplitudes, "time", "amplitude")}
        if not self.of_spikes:
            return objects
        support = nap.IntervalSet(merged(np.concatenate([part.blocks for part in parts])))
        trains = [
            nap.Ts(part.spikes_of(unit), time_support=support) for part in parts for unit in range(len(part.statuses))
        ]
        return objects | {"spikes": nap.TsGroup(dict(enumerate(trains)), time_support=support, metadata=units)}
