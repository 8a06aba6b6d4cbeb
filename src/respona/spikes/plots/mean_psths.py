"""What each modulator does to the population: the mean of all units' PSTHs in each of its conditions."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from respona.io.tables import column_key
from respona.page.panels import Panel, evenly
from respona.page.sections import Section
from respona.spikes.model.likelihoods import likelihood_of
from respona.spikes.plots.averages import EventAverages, conditions_of
from respona.spikes.plots.event_panels import overlaid
from respona.spikes.results.activity import UnitActivity
from respona.spikes.results.findings import Findings
from respona.spikes.results.records import Part
from respona.spikes.results.wording import label_of

MOST_UNITS, MOST_MODULATORS = 200, 8
CAPTION = (
    "The mean over units, responsive or not, so units with opposite signs cancel. The level line is their baseline."
)


def mean_psths(result: Findings, averages_of: Callable[[Part], EventAverages]) -> Section | None:
    modulated = result.settings.modulated[:MOST_MODULATORS]
    panels = [panel for event_type, column in modulated for panel in _panels(result, averages_of, event_type, column)]
    return Section("Mean PSTHs by condition", CAPTION, panels) if panels else None


def _panels(
    result: Findings, averages_of: Callable[[Part], EventAverages], event_type: str, column: str
) -> list[Panel]:
    # A recording in which the column does not vary would add its units to one condition only.
    group = f"{event_type}:{column_key(column)}"
    parts = [part for part in result.records if part.fitted and any(term.group == group for term in part.terms)]
    if not parts:
        return []
    # The conditions are the same in all recordings.
    values = [averages_of(part).column(column, event_type, averages_of(part).chosen[event_type]) for part in parts]
    conditions, stops = conditions_of(pd.concat(values)), np.cumsum([len(of_units) for of_units in values])
    units = [(place, unit) for place, part in enumerate(parts) for unit in part.fitted]
    psths, baselines = {name: list[tuple[np.ndarray, np.ndarray]]() for name in conditions}, []
    for place, unit in (units[index] for index in evenly(len(units), MOST_UNITS)):
        events = averages_of(parts[place]).around(UnitActivity.of(parts[place], unit), [event_type])[event_type]
        baselines.append(unit.baseline)
        for name, chosen in conditions.items():
            psths[name].append(events.means(chosen[stops[place] - len(events.times) : stops[place]]))
    means = {name: np.ma.masked_invalid(each).mean(axis=0).filled(np.nan) for name, each in psths.items()}
    title = f"{label_of(event_type, result.settings)} by {column}"
    note = f"All {len(units):,} units." if len(units) <= MOST_UNITS else f"{MOST_UNITS} of {len(units):,} units."
    averages, is_numeric = {name: (pair[0], pair[1]) for name, pair in means.items()}, values[0].dtype.kind == "f"
    label = likelihood_of(result.settings).rate_label
    return overlaid(title, averages, events.edges, label, float(np.mean(baselines)), is_numeric, note)
