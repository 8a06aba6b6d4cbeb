"""A unit's fitted terms, each with its verdict: kernels, tuning curves and maps, and contrasts."""

from dataclasses import dataclass, replace

import numpy as np

from respona.page.panels import BLUE, GREY, Mark, Panel, range_of
from respona.spikes.design.terms import Filter, Kernel, Modulator, Tuning
from respona.spikes.design.terms.lagged import Lagged
from respona.spikes.fitting.history import bin_edges
from respona.spikes.model.likelihoods import Likelihood, likelihood_of
from respona.spikes.plots.event_panels import LAG, ZERO
from respona.spikes.plots.verdicts import Verdicts, failed
from respona.spikes.results.activity import UnitActivity
from respona.spikes.results.measures import verdicts_of
from respona.spikes.results.tables import contrast_name, phase_middles
from respona.spikes.results.wording import label_of, p_text, shortened
from respona.spikes.settings import SpikeSettings

SMALL, MOST_KERNELS, LONGEST_TITLE = 0.75, 40, 48
LEAST_CHANGE = 0.2  # in log rate, or a trace's standard deviations: an axis reaches so far, so a flat kernel looks flat
PHASE, PHASE_TICKS = "Breathing phase at the event (degrees)", [(at, str(at)) for at in range(0, 361, 90)]


def lag_label(term: Lagged) -> str:
    return "Lag after the signal (s)" if isinstance(term, Filter) else LAG


def change_label(term: Lagged, likelihood: Likelihood) -> str:
    """A modulator's change is for one unit of its column, and a filter's for one standard deviation of its signal."""
    quantity = likelihood.change_label.removeprefix("Change in ").capitalize()
    if isinstance(term, Filter):
        return f"{quantity} per SD"
    if isinstance(term, Modulator) and term.covariate.level is None:
        return f"{quantity} per 1 of {shortened(term.covariate.column, 12)}"
    return likelihood.change_label


def with_band(x: np.ndarray, values: np.ndarray, passes: bool, band: str = "95% interval at each lag") -> list[Mark]:
    """Of (points, 3) values, lows and highs. What fails its test is grey."""
    colour = BLUE if passes else GREY
    return [
        Mark("band", x, colour=colour, low=values[:, 1], high=values[:, 2], name=band + ", fails" * (not passes)),
        Mark("line", x, values[:, 0], colour, 1.6 if passes else 1, name="estimate" if passes else "fails its test"),
    ]


@dataclass(frozen=True)
class TermPanels:
    settings: SpikeSettings
    activity: UnitActivity

    @property
    def verdicts(self) -> Verdicts:
        return Verdicts(self.settings, self.activity.part, self.activity.unit)

    def all(self) -> list[Panel]:
        """Where kernels are too many, those with the least evidence are left out."""
        part, unit = self.activity.part, self.activity.unit
        kept = sorted(unit.responses, key=lambda name: unit.responses[name].p_value)[:MOST_KERNELS]
        return [
            *self.kernels([name for name in unit.responses if name in kept]),
            *(self.curve(term) for term in part.terms if isinstance(term, Tuning) and term.key in unit.curves),
            *(self.contrast(*pair) for pair in self.settings.compared if contrast_name(*pair) in unit.contrasts),
        ]

    def kernels(self, names: list[str]) -> list[Panel]:
        """Those of events share one scale, so that their sizes compare, unless that would hide one that passes."""
        part, unit, likelihood = self.activity.part, self.activity.unit, likelihood_of(self.settings)
        least = LEAST_CHANGE * (1 if likelihood.of_spikes else np.nanstd(self.activity.data))
        of_events = [
            response.change for response in unit.responses.values() if type(part.lagged[response.term]) is Kernel
        ]
        shared, verdicts, panels = range_of(-least, least, *of_events), self.verdicts, []
        for name in names:
            response = unit.responses[name]
            term = part.lagged[response.term]
            marks = with_band(term.lags, response.change, verdicts.passes(name) or np.isnan(response.p_value))
            panel = self._small(
                name, lag_label(term), change_label(term, likelihood), [ZERO, *marks], verdicts.of_kernel(name)
            )
            scale = range_of(0, response.change)
            if type(term) is Kernel and not (verdicts.passes(name) and np.ptp(scale) < np.ptp(shared) / 4):
                scale = shared
            panels.append(replace(panel, x_range=(term.edges[0], term.edges[-1]), y_range=scale))
        return panels

    def curve(self, term: Tuning) -> Panel:
        rates, label = self.activity.unit.curves[term.key], likelihood_of(self.settings).rate_label
        note = self.verdicts.of_term(term.name)
        if len(term.axes) == 1:
            marks = with_band(
                term.labels()["x"], rates, verdicts_of(self.activity.unit).get(term.name, True), "95% interval"
            )
            scale = range_of(rates, [] if self.activity.is_trace else 0)
            return replace(self._small(f"Tuning to {term.name}", term.name, label, marks, note), y_range=scale)
        grid = np.full(np.prod(term.grid_shape), np.nan)
        grid[term.visited] = rates[:, 0]
        x, y = ((axis[0] - np.diff(axis).mean() / 2, axis[-1] + np.diff(axis).mean() / 2) for axis in term.axes)
        shades = Mark("shades", x, y, name=label, values=grid.reshape(term.grid_shape).T)
        return Panel(f"Map of {term.name}", term.signals[0], term.signals[1], [shades], x, y, note=note)

    def contrast(self, first: str, second: str) -> Panel:
        name, kernel = contrast_name(first, second), self.activity.part.kernels[first]
        found = self.activity.unit.contrasts[name]
        marks = [ZERO, *with_band(kernel.lags, found.difference, found.differs, "95% band for all lags at once")]
        label = likelihood_of(self.settings).change_label.replace("Change", "Difference")
        return self._small(name, LAG, label, marks, self.verdicts.of_contrast(name))

    def background(self) -> list[Panel]:
        """The unit's spike history and preferred phase, where the fit had them."""
        unit, panels = self.activity.unit, []
        if unit.history is not None:
            edges = bin_edges(self.settings.history)
            marks = [ZERO, *with_band((edges[1:] + edges[:-1]) / 2, unit.history, True)]
            panels.append(
                Panel("Spike history", "Time from a spike (s)", likelihood_of(self.settings).change_label, marks)
            )
        if (phase := unit.phase) is not None:
            places, colour = np.degrees(phase_middles(len(phase.histogram))), BLUE if phase.tuned else GREY
            marks = [Mark("level", y=[1], colour=GREY), Mark("line", places, phase.histogram, colour, name="mean")]
            note = (
                f"Prefers {np.degrees(phase.preferred):.0f}° ({p_text(phase.p_value)})."
                if phase.tuned
                else failed(phase.p_value)
            )
            panels.append(
                Panel(
                    "Breathing phase",
                    PHASE,
                    "Relative amplitude",
                    marks,
                    (0, 360),
                    x_ticks=PHASE_TICKS,
                    note=note,
                    own_key=False,
                )
            )
        return panels

    def _small(self, name: str, x_label: str, y_label: str, marks: list[Mark], note: str) -> Panel:
        title = shortened(label_of(name, self.settings), LONGEST_TITLE)
        return Panel(title, x_label, y_label, marks, note=note, own_key=False, height=SMALL)
