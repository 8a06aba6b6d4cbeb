"""All that the report shows of one unit."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from respona.errors import UserError
from respona.page.panels import BLUE, Mark, Panel
from respona.page.sections import Section
from respona.spikes.design.terms import Kernel, Modulator
from respona.spikes.model.likelihoods import likelihood_of
from respona.spikes.plots.averages import MOST_LEVELS, AroundEvents, EventAverages, conditions_of
from respona.spikes.plots.event_panels import EventPanels
from respona.spikes.plots.poster_panels import PosterPanels, goodness
from respona.spikes.plots.term_panels import MOST_KERNELS, TermPanels
from respona.spikes.plots.verdicts import Verdicts
from respona.spikes.results.activity import UnitActivity
from respona.spikes.results.records import UnitResult
from respona.spikes.results.wording import label_of

POINTS = 60_000  # that all of a unit's panels may hold, unless the page has less room
FEWEST_POINTS, MOST_POINTS = 600, 6000  # of one panel
MOST_COLUMNS = 2  # of the events, against which amplitudes are drawn
TERMS_CAPTION = (
    "What each term adds, with the others held fixed. Blue passes its test, and grey fails. A band is a 95% "
    "interval at each point, so among many terms and lags some leave zero by chance: go by the verdict."
)


@dataclass(frozen=True)
class UnitFigures:
    averages: EventAverages
    unit: UnitResult
    points: int = POINTS

    @cached_property
    def activity(self) -> UnitActivity:
        return UnitActivity.of(self.averages.part, self.unit)

    @cached_property
    def terms(self) -> TermPanels:
        return TermPanels(self.averages.settings, self.activity)

    @property
    def verdicts(self) -> Verdicts:
        return self.terms.verdicts

    @cached_property
    def around(self) -> dict[str, AroundEvents]:
        return self.averages.around(self.activity)

    @cached_property
    def event_types(self) -> list[str]:
        """Those that the unit saw. First come the ones that it encodes, and then those with the most evidence."""
        seen = [name for name, events in self.around.items() if np.isfinite(events.observed).any()]
        places = {name: place for place, name in enumerate(self.verdicts.encoded)}

        def rank(event_type: str) -> tuple[int, float]:
            terms = [event_type, *(term.group for term in self._modulators(event_type))]
            p = min(self.unit.responses[name].p_value for name in self.kernels_of(event_type))
            return min(places.get(term, len(places)) for term in terms), np.nan_to_num(p, nan=1)

        return sorted(seen, key=rank)

    def kernels_of(self, event_type: str) -> list[str]:
        """Its mean response, or its components, and its signed ways."""
        key = self.averages.part.kernels[event_type].key
        return [name for name, response in self.unit.responses.items() if response.term == key]

    def section(self) -> Section:
        shown = self.event_types[: int(np.clip(self.points // (2 * FEWEST_POINTS), 2, MOST_KERNELS))]
        points = int(np.clip(self.points / (2 * len(shown) or 1), FEWEST_POINTS, MOST_POINTS))
        tabs = [self.of_type(name, points) for name in shown] + self._side_by_side()
        caption = self.verdicts.of_unit
        if len(shown) < len(self.event_types):
            caption += (
                f" PSTHs are shown for {len(shown)} of its {len(self.event_types)} event types; plot_fit draws any."
            )
        count = len(self.unit.responses)
        left_out = f" These are the {MOST_KERNELS} of {count:,} kernels with the most evidence." * (
            count > MOST_KERNELS
        )
        panels = self.terms.all()
        parts = [Section("Every term", (TERMS_CAPTION + left_out) * (len(panels) > 1), panels)]
        if checks := [goodness(self.activity)] * (self.unit.goodness is not None) + self.terms.background():
            parts.append(Section("The rest of the model", panels=checks))
        return Section(f"Unit {self.unit.name}", caption, tabs=tabs, parts=parts)

    def of_type(self, event_type: str, points: int = MOST_POINTS) -> Section:
        settings, kernels = self.averages.settings, self.kernels_of(event_type)
        panels, label = self._panels_of(event_type, points), label_of(event_type, settings)
        found = [panels.psth(), panels.raster()]
        with_amplitudes = [name for name in kernels if name in self.unit.singles]
        titles = {name: "Single events" + f": {name}" * (len(kernels) > 1) for name in with_amplitudes}
        if self.is_pulse_train(event_type):
            poster = self._poster(event_type)
            found = [self._with_lone_event(found[0], event_type), found[1]]
            found += [panels.single_events(name, title) for name, title in titles.items()]
            found += [poster.overview(), poster.fitted(), poster.single_events(with_amplitudes[0])]
        else:
            found += [panels.single_events(name, title) for name, title in titles.items()]
        found += self._by_conditions(event_type, panels)
        for name in with_amplitudes:
            found += [
                panels.amplitudes_by(name, f"{titles[name]}, by {column}", column, conditions)
                for column, conditions in self._columns_of(event_type).items()
            ]
        said = [f"{label_of(name, settings)}: {self.verdicts.of_kernel(name)}" for name in kernels]
        if not all(self.unit.responses[name].distinct for name in kernels):
            said += [note for note in self.averages.part.notes if repr(event_type) in note]
        if len(self.averages.part.kernels) > 1:
            said.append("A PSTH also holds the responses to neighbouring events; the kernel below does not.")
        return Section(label, " ".join(said), found)

    def in_full(self, event_type: str, kernel: str | None = None) -> Section:
        """One figure of an event type: for a train of pulses, the six panels of the method's poster."""
        whole, kernels = self.of_type(event_type), self.kernels_of(event_type)
        if self.is_pulse_train(event_type):
            poster, name = self._poster(event_type), kernel if kernel in self.unit.singles else None
            single = poster.single_events(name or next(name for name in kernels if name in self.unit.singles))
            panels = [poster.overview(), poster.fitted(), *whole.panels[:2], single, goodness(self.activity)]
        else:
            kernels += [term.name for term in self._modulators(event_type)]
            panels = [*whole.panels, *(replace(panel, height=1) for panel in self.terms.kernels(kernels))]
        return Section(f"Unit {self.unit.name}, {whole.title}", f"{self.verdicts.of_unit} {whole.caption}", panels)

    def is_pulse_train(self, event_type: str) -> bool:
        """Whether the poster's panels serve it."""
        return self.averages.are_pulse_trains and any(name in self.unit.singles for name in self.kernels_of(event_type))

    def _times(self, event_type: str) -> np.ndarray:
        part = self.averages.part
        if part.events_were_found:
            singles = self.unit.singles[self.kernels_of(event_type)[0]]
            return part.onsets(singles)[~(singles.p_response < 0.5)]
        return part.recorded.inputs.events.onsets[part.recorded.seen[event_type]]

    def _panels_of(self, event_type: str, points: int) -> EventPanels:
        return EventPanels(likelihood_of(self.averages.settings), self.activity, self.around[event_type], points)

    def _poster(self, event_type: str) -> PosterPanels:
        window = self.averages.part.kernels[event_type].seconds
        return PosterPanels(self.averages, self.activity, self._times(event_type), window)

    def _with_lone_event(self, psth: Panel, event_type: str) -> Panel:
        """The kernel on the PSTH's own scale. The gap between the two is what the neighbouring events add."""
        likelihood, term = likelihood_of(self.averages.settings), self.averages.part.kernels[event_type]
        rates = likelihood.mean(likelihood.linear(self.unit.baseline) + self.unit.coefficients[term.key])
        return replace(psth, marks=[*psth.marks, Mark("line", term.lags, rates, BLUE, name="a lone event")])

    def _modulators(self, event_type: str) -> list[Modulator]:
        terms = self.averages.part.terms
        return [term for term in terms if isinstance(term, Modulator) and term.event_type == event_type]

    def _by_conditions(self, event_type: str, panels: EventPanels) -> list[Panel]:
        found = []
        for column, term in {term.covariate.column: term for term in self._modulators(event_type)}.items():
            conditions = conditions_of(self.averages.column(column, event_type, panels.events.indices))
            averages = {name: panels.events.means(chosen) for name, chosen in conditions.items()}
            note = self.verdicts.of_term(term.group)
            if len(term.covariate.levels) > MOST_LEVELS:
                note += f" These are the {MOST_LEVELS} commonest of {len(term.covariate.levels)} labels."
            found += panels.overlaid(f"PSTH by {column}", averages, not term.covariate.levels, note) if averages else []
        return found

    def _columns_of(self, event_type: str) -> dict[str, dict[str, np.ndarray]]:
        """The conditions of its covariates; for signed amplitudes, of any columns that vary among its events."""
        part, settings = self.averages.part, self.averages.settings
        names = [covariate.column for covariate in part.covariates if covariate.event_type == event_type]
        names += list(part.recorded.inputs.events.columns) * (settings.amplitudes == "signed")
        found: dict[str, dict[str, np.ndarray]] = {}
        for name in (name for name in dict.fromkeys(names) if name in part.recorded.inputs.events.columns):
            try:
                conditions = conditions_of(self.averages.column(name, event_type, part.recorded.seen[event_type]))
            except UserError:  # a column that the fit did not use may mix numbers and text
                continue
            found |= {name: conditions} if len(conditions) > 1 else {}
        return dict(list(found.items())[:MOST_COLUMNS])

    def _side_by_side(self) -> list[Section]:
        """The PSTHs of each pair that is compared, and of the strongest types that share a window."""
        settings, kernels = self.averages.settings, self.averages.part.kernels
        if len(self.event_types) < 2:
            return []

        def window(kernel: Kernel) -> tuple[float, int]:
            return kernel.start, kernel.size

        alike = [name for name in self.event_types if window(kernels[name]) == window(kernels[self.event_types[0]])]
        sets = {" and ".join(pair): list(pair) for pair in settings.compared if set(pair) <= set(self.event_types)}
        if len(alike) > 1 and set(alike) not in map(set, sets.values()):
            sets["Event types"] = [name for name in kernels if name in alike[:MOST_LEVELS]]
        panels = []
        for title, names in sets.items():
            averages = {label_of(name, settings): self.around[name].means() for name in names}
            note = f"{len(names)} of {len(kernels)} event types."
            panels += self._panels_of(names[0], 0).overlaid(title, averages, False, note)
        return [Section("side by side", "The PSTHs of several event types.", panels)] if panels else []
