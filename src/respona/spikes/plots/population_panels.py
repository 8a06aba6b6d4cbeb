"""A population's fractions and mean kernels, with the tests between its groups."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from respona.page.panels import BLACK, GREY, Mark, Panel, colours_of
from respona.page.sections import Section
from respona.spikes.model.likelihoods import likelihood_of
from respona.spikes.plots.event_panels import LAG, ZERO
from respona.spikes.plots.term_panels import change_label, lag_label
from respona.spikes.plots.verdicts import failed
from respona.spikes.results.population import ALL, Grouping, PopulationRecord
from respona.spikes.results.wording import label_of, p_text, shortened

MOST_TERMS, MOST_KERNELS, MOST_BANDS = 20, 16, 4
CAPTION = "Bars are 95% intervals, and a band holds at all lags at once. Rises and falls cancel in a mean."


def section(population: PopulationRecord, grouping: Grouping) -> Section:
    title = "All units together" if grouping.by == ALL else f"By {grouping.by}"
    said = population.of_groups(grouping) if grouping.by != ALL else []
    panels = [*_fractions(population, grouping), *_means(population, grouping)]
    return Section(title, " ".join([*said, CAPTION, population.nesting.description]), panels)


def _colours(grouping: Grouping) -> dict[str, str]:
    return dict(zip(grouping.groups, colours_of(len(grouping.groups)), strict=True))


def _fractions(population: PopulationRecord, grouping: Grouping) -> Iterator[Panel]:
    table = population.fractions[population.fractions["by"] == grouping.by]
    if not len(counts := table.groupby("term", sort=False)["count"].sum()):
        return
    terms, marks = counts.index[counts.index.isin(counts.nlargest(MOST_TERMS).index)], []
    for place, (group, colour) in enumerate(_colours(grouping).items()):
        of_group = table[table["group"] == group].set_index("term").reindex(terms)
        x = np.arange(len(terms)) + 0.6 * ((place + 0.5) / len(grouping.groups) - 0.5)
        share, low, high = (of_group[name].to_numpy() for name in ("fraction", "low", "high"))
        name = f"{group} ({grouping.groups[group].sum():,} units)"
        marks.append(Mark("dots", x, share, colour, 5, name=name, low=low, high=high))
    tests = _tests(population, grouping, "fraction")
    note = f"The {len(terms)} commonest of {len(counts):,} terms. " * (len(terms) < len(counts))
    if len(starred := np.flatnonzero(terms.isin(tests["term"][tests["differs"].astype(bool)]))):
        marks.append(Mark("ticks", starred, np.full(len(starred), 1.07), BLACK, 8, name="groups differ"))
        note += f"The groups differ in {', '.join(label_of(term, population.settings) for term in terms[starred])}."
    elif len(tests):
        note += "No difference passes its test."
    ticks = [(place, shortened(label_of(term, population.settings), 24)) for place, term in enumerate(terms)]
    yield Panel(
        "Units that encode each term", "", "Fraction of units", marks, (-0.5, len(terms) - 0.5), (-0.03, 1.13), ticks,
        note=note, width=1 + (len(terms) > 3),
    )  # fmt: skip


def _tests(population: PopulationRecord, grouping: Grouping, *measures: str) -> pd.DataFrame:
    table = population.comparisons.dropna(subset="p_value")
    return table[(table["by"] == grouping.by) & table["measure"].isin(measures)]


def _means(population: PopulationRecord, grouping: Grouping) -> Iterator[Panel]:
    likelihood = likelihood_of(population.settings)
    terms = {
        name: part.lagged[response.term]
        for part in population.parts
        for unit in part.fitted
        for name, response in unit.responses.items()
    }
    table = population.kernels[population.kernels["by"] == grouping.by]
    kept = table.groupby("kernel", sort=False)["p_value"].min().fillna(1).nsmallest(MOST_KERNELS).index
    for name, rows in table[table["kernel"].isin(kept)].groupby("kernel", sort=False):
        panel = _mean(population, grouping, str(name), rows, "change")
        yield replace(panel, x_label=lag_label(terms[str(name)]), y_label=change_label(terms[str(name)], likelihood))
    for name, rows in population.contrasts[population.contrasts["by"] == grouping.by].groupby("contrast", sort=False):
        panel = _mean(population, grouping, str(name), rows, "difference")
        yield replace(panel, x_label=LAG, y_label=likelihood.change_label.replace("Change", "Difference"))


def _mean(population: PopulationRecord, grouping: Grouping, name: str, rows: pd.DataFrame, value: str) -> Panel:
    marks, colours = [ZERO], _colours(grouping)
    for group, of_group in rows.groupby("group", sort=False):
        lags, means, low, high = (of_group[column].to_numpy() for column in ("lag", value, "low", "high"))
        marks += [Mark("band", lags, colour=colours[str(group)], low=low, high=high)] * (len(colours) <= MOST_BANDS)
        marks.append(Mark("line", lags, means, colours[str(group)], name="mean" if grouping.by == ALL else str(group)))
    tests = _tests(population, grouping, "mean over lags", "time course")
    tests = tests[tests["term"] == name]
    if grouping.by == ALL and np.isfinite(p := rows["p_value"].iloc[0]):
        note = f"Differs from zero ({p_text(p)})." if rows["differs"].iloc[0] else failed(p)
        marks = marks if rows["differs"].iloc[0] else [replace(mark, colour=GREY) for mark in marks]
    elif len(tests):
        best = tests.loc[tests["p_value"].idxmin()]
        differ = f"{best['first']} and {best['second']} differ ({p_text(best['p_value'])})."
        note = differ if best["differs"] else "No difference between groups passes its test."
    else:
        note = "Not tested."
    return Panel(f"Mean of {shortened(label_of(name, population.settings), 40)}", marks=marks, note=note)
