"""All units in one figure: which encode which term, and each kernel as a heat map. A row is the same unit in all."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from respona.errors import counted
from respona.page.panels import BLACK, BLUE, GREEN, GREY, ORANGE, PALE, Mark, Panel, as_one_line, coarsened, evenly
from respona.page.sections import Section
from respona.spikes.design.terms import Kernel, Tuning
from respona.spikes.model.likelihoods import likelihood_of
from respona.spikes.plots.event_panels import ZERO
from respona.spikes.plots.term_panels import LEAST_CHANGE, TermPanels, change_label, lag_label
from respona.spikes.plots.verdicts import Verdicts
from respona.spikes.results.activity import UnitActivity
from respona.spikes.results.findings import Findings
from respona.spikes.results.measures import kernel_curves, verdicts_of
from respona.spikes.results.wording import label_of, shortened, sign_of_term
from respona.status import OK

NAMED_ROWS, MOST_ROWS, MOST_COLUMNS, MOST_TERMS = 40, 500, 80, 60
IN_A_ROW, MOST_HEAT_MAPS, MOST_MAPS, MOST_LINES = 7, 21, 8, 60
OWN_SCALE = 5  # a kernel that passes in so many units has a colour scale of its own. Noise alone must look pale.


@dataclass(frozen=True)
class Rows:
    """Units in the order in which a heat map shows them."""

    units: np.ndarray  # indices among the fitted units
    label: str
    ticks: list[tuple[float, str]]
    borders: tuple[float, ...] = ()  # between groups

    @property
    def height(self) -> float:
        return float(np.clip(0.5 + len(self.units) / 28, 0.8, 1.75))


@dataclass(frozen=True)
class Overview:
    result: Findings

    @cached_property
    def verdicts(self) -> list[Verdicts]:
        """Of each fitted unit."""
        return [Verdicts(self.result.settings, part, unit) for part in self.result.records for unit in part.fitted]

    @cached_property
    def table_rows(self) -> np.ndarray:
        """Of each fitted unit, in the report."""
        return np.argsort(self.result.ranked)[[unit.status == OK for _, unit in self.result.all_units]]

    @cached_property
    def counts(self) -> dict[str, int]:
        """Of the units that encode each term."""
        counts: dict[str, int] = {}
        for verdict in (verdict for verdict in self.verdicts if not verdict.part.events_were_found):
            for term, passes in verdicts_of(verdict.unit).items():
                counts[term] = counts.get(term, 0) + passes
        return counts

    @cached_property
    def order(self) -> np.ndarray:
        """By the term that matters most to each unit on held-out time, by its sign, and by how much it matters.

        Sorting by the time of the peak would draw a sequence even in noise.
        """
        places = {term: place for place, term in enumerate(self.counts)}

        def key(index: int) -> tuple[int, int, float, int]:
            unit, encoded = self.verdicts[index].unit, self.verdicts[index].encoded
            if not encoded or not places:
                return len(places), not unit.responsive, 0, self.table_rows[index]
            worth = np.nan_to_num(unit.contributions[encoded[0]].gain) if unit.contributions else 0
            return places[encoded[0]], -sign_of_term(unit, encoded[0]), -worth, self.table_rows[index]

        return np.array(sorted(range(len(self.verdicts)), key=key), int)

    def rows_of(self, units: np.ndarray, groups: dict[str, np.ndarray] | None = None) -> Rows:
        """These units in their order, or group after group. Names are shown where they fit."""
        shown = units[evenly(len(units), MOST_ROWS)]
        label = counted(len(units), "unit") if len(shown) == len(units) else f"{len(shown)} of {len(units):,} units"
        if groups is None:
            names = [shortened(self.verdicts[index].unit.name, 16) for index in shown]
            return Rows(shown, label, list(enumerate(names)) if len(shown) <= NAMED_ROWS else [])
        each = {name: shown[members[shown]] for name, members in groups.items() if members[shown].any()}
        stops = np.cumsum([len(members) for members in each.values()]) - 0.5
        ticks = [
            (stop - len(members) / 2, shortened(name, 16))
            for stop, (name, members) in zip(stops, each.items(), strict=True)
        ]
        return Rows(np.concatenate(list(each.values())), "", ticks, tuple(stops[:-1]))

    def sections(self, title: str, caption: str, groups: dict[str, np.ndarray] | None = None) -> list[Section]:
        """One row of panels; and if they are too many for that, a second section with those that fewer units encode."""
        rows = self.rows_of(self.order, groups)
        maps, panels = list(self._heat_maps(rows)), [self.units_by_terms(rows)] * (len(self.counts) > 1)
        if len(panels) + len(maps) <= IN_A_ROW:
            panels += [panel for _, panel in maps] + self._lone_kernel(rows) * (len(maps) == 1)
            return [self.in_rows(title, caption, panels, rows)] if panels else []
        commonest, room = [panel for _, panel in sorted(maps, key=lambda ranked: -ranked[0])], IN_A_ROW - 2
        others = commonest[room:][:MOST_HEAT_MAPS]
        caption += f" These are the {room} of {len(maps):,} heat maps that the most units encode."
        return [
            self.in_rows(title, caption, panels + commonest[:room], rows),
            self.in_rows(f"{title}, continued", f"The next {len(others)} heat maps.", others, rows),
        ]

    def in_rows(self, title: str, caption: str, panels: list[Panel], rows: Rows) -> Section:
        """Only the first of a row names the units."""
        for first in range(0, len(panels), IN_A_ROW):
            room = 0.15 + 0.04 * max((len(name) for _, name in rows.ticks), default=0)
            panels[first] = replace(
                panels[first], y_label=rows.label, y_ticks=rows.ticks, width=panels[first].width + room
            )
        counts = [min(IN_A_ROW, len(panels) - first) for first in range(0, len(panels), IN_A_ROW)]
        return Section(title, caption, panels, rows=counts)

    def units_by_terms(self, rows: Rows) -> Panel:
        """Each cell's value is the held-out gain that the term gives the unit."""
        kept = sorted(self.counts, key=lambda term: -self.counts[term])[:MOST_TERMS]
        terms = [term for term in self.counts if term in kept]
        kinds = {1: ("more", ORANGE), -1: ("less", BLUE), 0: ("passes", GREEN), None: ("fails", PALE)}
        cells = {kind: np.full((len(rows.units), len(terms)), np.nan) for kind in kinds}
        for row, unit in enumerate(self.verdicts[index].unit for index in rows.units):
            passes = verdicts_of(unit)
            for column, term in ((column, term) for column, term in enumerate(terms) if term in passes):
                gain = np.nan_to_num(unit.contributions[term].gain) if unit.contributions else 0
                cells[sign_of_term(unit, term) if passes[term] else None][row, column] = gain
        across = (-0.5, len(terms) - 0.5)
        marks = [
            self.shades(rows, across, cells[kind], scale="flat", name=name, colour=colour)
            for kind, (name, colour) in kinds.items()
            if np.isfinite(cells[kind]).any()
        ]
        marks.append(Mark("upright", np.arange(1, len(terms)) - 0.5, colour="#ffffff", size=1))
        ticks = [(column, shortened(label_of(term, self.result.settings), 18)) for column, term in enumerate(terms)]
        title = "Units by terms" + f" ({len(terms)} of {len(self.counts):,})" * (len(terms) < len(self.counts))
        return replace(self.strip(title, "", marks, across, rows), x_ticks=ticks, width=max(1, len(terms) / 10))

    def _heat_maps(self, rows: Rows) -> Iterator[tuple[int, Panel]]:
        """Each with the number of units in which it passes its test."""
        likelihood, curves = likelihood_of(self.result.settings), kernel_curves(self.result.records)
        peaks = {name: np.abs(np.nan_to_num(of_term.values)).max(axis=1) for name, of_term in curves.items()}
        terms = {
            name: verdict.part.lagged[response.term]
            for verdict in self.verdicts
            for name, response in verdict.unit.responses.items()
        }
        passing = {
            name: np.array([name in verdict.unit.responses and verdict.passes(name) for verdict in self.verdicts])
            for name in curves
        }
        of_events = [name for name in curves if type(terms[name]) is Kernel]
        for name, of_term in curves.items():
            term, passes = terms[name], passing[name]
            if passes.sum() >= OWN_SCALE or name not in of_events:
                limit = _limit(peaks[name], passes)
            else:
                limit = _limit(*(np.concatenate([each[other] for other in of_events]) for each in (peaks, passing)))
            values, across = (
                coarsened(of_term.values[rows.units], MOST_COLUMNS, axis=1),
                (term.edges[0], term.edges[-1]),
            )
            shades = self.shades(rows, across, values, name=change_label(term, likelihood), limit=limit)
            panel = self._with_passes(name, lag_label(term), shades, passes, of_term.known, rows)
            yield int(passes.sum()), replace(panel, note=panel.note + self._remarks(name))
        yield from self._tuning_maps(rows)

    def _remarks(self, kernel: str) -> str:
        """Its typical latency where it passes, and whether it can be told from the others."""
        having = [verdict for verdict in self.verdicts if kernel in verdict.unit.responses]
        latencies = np.array(
            [verdict.unit.responses[kernel].features.latency for verdict in having if verdict.passes(kernel)]
        )
        latencies = latencies[np.isfinite(latencies)]
        said = f" Median latency {np.median(latencies):.2g} s." if self.counts and len(latencies) else ""
        return said + ("" if all(verdict.unit.responses[kernel].distinct for verdict in having) else " Confounded.")

    def _lone_kernel(self, rows: Rows) -> list[Panel]:
        """The same as lines, if the run has only one kernel."""
        if len(curves := kernel_curves(self.result.records)) != 1:
            return []
        (name, of_term), marks = *curves.items(), [ZERO]
        term = next(
            each.part.lagged[each.unit.responses[name].term] for each in self.verdicts if name in each.unit.responses
        )
        passes = np.array([each.unit.responsive or not self.counts for each in self.verdicts])
        for label, colour, chosen in (("not responsive", GREY, ~passes), ("responsive", BLUE, passes)):
            lines = of_term.values[chosen][evenly(chosen.sum(), MOST_LINES)]
            marks += [Mark("line", *as_one_line(of_term.lags, lines), colour, 0.8, 0.6, label)] * bool(chosen.any())
        note = "Blue units respond, and grey ones do not." * bool(self.counts)
        note += f" At most {MOST_LINES} of each." * (len(passes) > MOST_LINES)
        label = change_label(term, likelihood_of(self.result.settings))
        return [Panel("Each unit's kernel", lag_label(term), label, marks, note=note, width=1.3, height=rows.height)]

    def _tuning_maps(self, rows: Rows) -> Iterator[tuple[int, Panel]]:
        """Of curves over one signal. Recordings have their own knots, so each is read off at the first one's."""
        of_spikes, curves = likelihood_of(self.result.settings).of_spikes, dict[str, tuple[np.ndarray, np.ndarray]]()
        for row, verdict in enumerate(self.verdicts):
            for term in (term for term in verdict.part.terms if isinstance(term, Tuning) and len(term.axes) == 1):
                if term.name not in curves:
                    x = np.linspace(term.axes[0][0], term.axes[0][-1], len(term.axes[0]))
                    curves[term.name] = x, np.full((len(self.verdicts), len(x)), np.nan)
                (x, values), rates = curves[term.name], verdict.unit.curves[term.key][:, 0]
                if np.isfinite(rates).any():
                    change = np.log(rates / np.nanmean(rates)) if of_spikes else rates - np.nanmean(rates)
                    values[row] = np.interp(x, term.labels()["x"], change, np.nan, np.nan)
        for name, (x, values) in curves.items():
            passes = np.array([verdicts_of(verdict.unit).get(name, False) for verdict in self.verdicts])
            across, limit = (
                (1.5 * x[0] - x[1] / 2, 1.5 * x[-1] - x[-2] / 2),
                _limit(np.abs(np.nan_to_num(values)).max(axis=1), passes),
            )
            label = "Log rate, less its mean" if of_spikes else "Trace, less its mean"
            shades = self.shades(rows, across, values[rows.units], name=label, limit=limit)
            yield (
                int(passes.sum()),
                self._with_passes(f"Tuning to {name}", name, shades, passes, np.isfinite(values).any(axis=1), rows),
            )

    def _with_passes(
        self, name: str, x_label: str, shades: Mark, passes: np.ndarray, having: np.ndarray, rows: Rows
    ) -> Panel:
        """A black edge marks the units in which it passes its test."""
        (start, stop), marks, title = shades.x, [shades], shortened(label_of(name, self.result.settings), 32)
        edge = start - 0.06 * (stop - start), start - 0.015 * (stop - start)
        if self.counts and passes[rows.units].any():
            values = np.where(passes[rows.units], 1, np.nan)[:, None]
            marks.append(self.shades(rows, edge, values, scale="flat", colour=BLACK))
        note = f"Passes in {passes.sum():,} of {having.sum():,}." if self.counts else ""
        return replace(self.strip(title, x_label, marks, (edge[0], stop), rows), note=note)

    def shades(self, rows: Rows, across: tuple[float, float], values: np.ndarray, **look: Any) -> Mark:
        names = [self.verdicts[index].unit.name for index in rows.units]
        links = {"rows": self.table_rows[rows.units], "labels": names, "scale": "signed"}
        return Mark("shades", across, (-0.5, len(rows.units) - 0.5), values=values, **links | look)

    def strip(self, title: str, x_label: str, marks: list[Mark], across: tuple[float, float], rows: Rows) -> Panel:
        borders = [Mark("level", y=rows.borders, colour=BLACK, size=1)] * bool(rows.borders)
        down = len(rows.units) - 0.5, -0.5
        return Panel(title, x_label, "", [*marks, *borders], across, down, y_ticks=[], height=rows.height)

    def maps(self) -> Iterator[Section]:
        """For each map over two signals, those of the units to which it matters most."""
        having: dict[str, list[tuple[Verdicts, Tuning]]] = {}
        for verdict in self.verdicts:
            for term in (term for term in verdict.part.terms if isinstance(term, Tuning) and len(term.axes) == 2):
                having.setdefault(term.name, []).append((verdict, term))
        for name, units in having.items():
            units.sort(
                key=lambda pair: (name not in pair[0].encoded, -np.nan_to_num(pair[0].unit.contributions[name].gain))
            )
            panels = [
                replace(
                    TermPanels(verdict.settings, UnitActivity.of(verdict.part, verdict.unit)).curve(term),
                    title=f"Unit {verdict.unit.name}",
                    height=0.85,
                )
                for verdict, term in units[:MOST_MAPS]
            ]
            caption = (
                f"{self.counts[name]:,} of {counted(len(units), 'unit')} encode {name}. These are the {len(panels)} to "
                "which it matters most on held-out time, each on its own scale. Blank places were never visited."
            )
            yield Section(f"Maps of {name}", caption, panels)

    def gains(self) -> Panel:
        order = np.argsort(self.table_rows)
        gains, responsive = (
            np.array([getattr(verdict.unit, name) for verdict in self.verdicts])[order]
            for name in ("gain", "responsive")
        )
        names, median = np.array([verdict.unit.name for verdict in self.verdicts])[order], np.nanmedian(gains)
        marks = [
            Mark("level", y=[0], colour=GREY),
            Mark("line", [0, len(order) - 1], [median] * 2, ORANGE, 1, name="median"),
        ]
        for name, colour, chosen in (("responsive", BLUE, responsive), ("other units", GREY, ~responsive)):
            if len(ranks := np.flatnonzero(chosen & np.isfinite(gains))):
                links: Any = {"rows": self.table_rows[order[ranks]], "labels": names[ranks].tolist()}
                marks.append(Mark("dots", ranks, gains[ranks], colour, name=name, **links))
        ticks = [(place, shortened(name, 16)) for place, name in enumerate(names)] if len(order) <= NAMED_ROWS else []
        label = "Bits per spike" if self.result.settings.noise != "gaussian" else "Share of the variance"
        return Panel(
            "Each unit's gain", f"{counted(len(order), 'unit')}, the best first", label, marks, x_ticks=ticks, width=2
        )


def _limit(peaks: np.ndarray, passes: np.ndarray) -> float:
    """Where a colour scale ends: near the largest responses that pass, or well beyond those that do not."""
    limit = np.quantile(peaks[passes], 0.8) if passes.any() else 2 * max(peaks.max(), LEAST_CHANGE / 2)
    return float(f"{limit:.2g}") or 1.0
