"""The units as a population: how many encode each term and their mean kernels, in all and by group."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Any, Self

import numpy as np
import pandas as pd

from respona.errors import UserError, counted, listed
from respona.spikes.results import membership
from respona.spikes.results.activity import noise_of
from respona.spikes.results.measures import ALL_TERMS, Curves, contrast_curves, flags_of, kernel_curves
from respona.spikes.results.membership import SESSION, Nesting
from respona.spikes.results.records import Part
from respona.spikes.results.verdicts import discoveries
from respona.spikes.results.wording import label_of, p_text
from respona.spikes.settings import SpikeSettings
from respona.spikes.stats import nested

ALL = "all"  # the group, and the value of `by`, of the rows for all units
TABLES = ("fractions", "kernels", "contrasts", "comparisons", "differences")
MAX_COMPARISONS, MOST_SAID = 20_000, 4
Row = dict[str, Any]


@dataclass(frozen=True)
class Grouping:
    by: str
    groups: dict[str, np.ndarray]  # which of the fitted units are in each
    levels: dict[str, np.ndarray]  # that are resampled, from the top down
    compared: bool  # whether its groups may be tested against each other

    @property
    def pairs(self) -> list[tuple[str, str]]:
        return list(combinations(self.groups, 2)) * self.compared


@dataclass(frozen=True, repr=False)
class PopulationRecord:
    """Every fitted unit counts alike. Intervals are 95%, and a kernel's band holds at all its lags at once."""

    settings: SpikeSettings
    parts: Sequence[Part]
    nesting: Nesting
    groupings: list[Grouping]  # the first is that of all units

    @classmethod
    def of(
        cls, parts: Sequence[Part], settings: SpikeSettings, by: str | Sequence[str] | None, animal: str | None
    ) -> Self:
        if len(labels := membership.labels_of(parts)) < 2:
            raise UserError(f"A population needs two fitted units, and the run has {len(labels)}.")
        nesting = Nesting.of(labels, animal)
        groupings = [Grouping(ALL, {ALL: np.ones(len(labels), bool)}, nesting.levels(""), False)]
        for column in membership.usual_columns(labels) if by is None else _column_names(by):
            groups = membership.groups_of(labels, column)
            compared = not nesting.may_be_of_animals(groups, column)
            groupings.append(Grouping(column, groups, nesting.levels(column), compared))
        found = cls(settings, parts, nesting, groupings)
        if (count := sum(len(grouping.pairs) for grouping in groupings) * len(found.kernel_curves)) > MAX_COMPARISONS:
            raise UserError(f"That is {count:,} comparisons, and the limit is {MAX_COMPARISONS:,}. Join some groups.")
        return found

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self.summary}>"

    @cached_property
    def flags(self) -> dict[str, np.ndarray]:
        return flags_of(self.parts)

    @cached_property
    def kernel_curves(self) -> dict[str, Curves]:
        return kernel_curves(self.parts)

    @cached_property
    def contrast_curves(self) -> dict[str, Curves]:
        return contrast_curves(self.parts, self.settings)

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        """Those that have rows, by the name of their file."""
        return {f"population_{name}.csv": table for name in TABLES if len(table := getattr(self, name))}

    @cached_property
    def fractions(self) -> pd.DataFrame:
        """The share of each group's units that encode each term, or that tell the two types of a contrast apart."""
        rows = []
        for grouping, name, members in self._groups():
            for term, flags in self.flags.items():
                if (tested := members & np.isfinite(flags)).any():
                    share, low, high = nested.fraction(flags, list(grouping.levels.values()), members)
                    found = {"fraction": share, "low": low, "high": high, "count": int(flags[tested].sum())}
                    rows.append(
                        {"by": grouping.by, "group": name, "term": term} | found | self._sample(grouping, tested)
                    )
        return _table(rows, "by group term fraction low high count units sessions animals resampled")

    @cached_property
    def kernels(self) -> pd.DataFrame:
        """Each group's mean `change`, with its test against zero."""
        return self._means(self.kernel_curves, "kernel", "change")

    @cached_property
    def contrasts(self) -> pd.DataFrame:
        """Each group's mean difference between the two kernels of each --compare, with its test against zero."""
        return self._means(self.contrast_curves, "contrast", "difference")

    @cached_property
    def comparisons(self) -> pd.DataFrame:
        """A row for each test of one group against another. A time course is given at its clearest lag."""
        rows = []
        for labels, lags, estimate in self._compared:
            values = dict(zip(("difference", "low", "high"), estimate.values[estimate.clearest], strict=True))
            rows.append(labels | {"lag": lags[estimate.clearest]} | values | {"p_value": estimate.p_value})
        return _judged(_table(rows, "by first second term measure lag difference low high p_value resampled"))

    @cached_property
    def differences(self) -> pd.DataFrame:
        """The whole time courses of the comparisons."""
        rows = [
            labels | {"lag": lags} | dict(zip(("difference", "low", "high"), estimate.values.T, strict=True))
            for labels, lags, estimate in self._compared
            if labels["measure"] == "time course"
        ]
        return _at_each_lag(_table(rows, "by first second term lag difference low high"), "difference")

    def _groups(self) -> Iterator[tuple[Grouping, str, np.ndarray]]:
        return ((grouping, name, members) for grouping in self.groupings for name, members in grouping.groups.items())

    def _sample(self, grouping: Grouping, members: np.ndarray) -> Row:
        counts = {f"{level}s": self.nesting.count(level, members) for level in ("unit", SESSION, "animal")}
        return counts | {"resampled": f"{next(iter(grouping.levels))}s"}

    def _mean(
        self, curves: Curves, grouping: Grouping, group: np.ndarray, less: np.ndarray | None = None
    ) -> nested.Estimate:
        noise = nested.Noise(curves.errors, self._noise) if list(grouping.levels) == ["unit"] else None
        return nested.mean(curves.values, list(grouping.levels.values()), group, less, noise)

    @cached_property
    def _noise(self) -> np.ndarray:
        return np.vstack([noise_of(part, self.settings) for part in self.parts if part.fitted])

    def _means(self, curves: dict[str, Curves], what: str, value: str) -> pd.DataFrame:
        rows = []
        for grouping, group, members in self._groups():
            for name, of_term in curves.items():
                if (having := members & of_term.known).any():
                    estimate = self._mean(of_term, grouping, having)
                    row = {
                        "by": grouping.by,
                        "group": group,
                        what: name,
                        "lag": of_term.lags,
                        "p_value": estimate.p_value,
                    }
                    row |= dict(zip((value, "low", "high"), estimate.values.T, strict=True))
                    rows.append(row | self._sample(grouping, having))
        columns = f"by group {what} lag {value} low high p_value units sessions animals resampled"
        return _at_each_lag(_judged(_table(rows, columns)), value)

    @cached_property
    def _compared(self) -> list[tuple[Row, np.ndarray, nested.Estimate]]:
        """Each comparison's labels, lags and estimate."""
        found = []
        for grouping in self.groupings:
            for first, second in grouping.pairs:
                labels = {"by": grouping.by, "first": first, "second": second}
                labels["resampled"] = f"{next(iter(grouping.levels))}s"
                for term, measure, lags, estimate in self._between(grouping, first, second):
                    if np.isfinite(estimate.values[:, 0]).any():
                        found.append((labels | {"term": term, "measure": measure}, lags, estimate))
        return found

    def _between(
        self, grouping: Grouping, first: str, second: str
    ) -> Iterator[tuple[str, str, np.ndarray, nested.Estimate]]:
        sides, levels = (grouping.groups[first], grouping.groups[second]), list(grouping.levels.values())
        for term, flags in self.flags.items():
            yield term, "fraction", np.array([np.nan]), nested.fraction_difference(flags, levels, *sides)
        for term, of_term in (self.kernel_curves | self.contrast_curves).items():
            for measure, curves in (("mean over lags", of_term.averaged()), ("time course", of_term)):
                yield term, measure, curves.lags, self._mean(curves, grouping, *sides)

    @property
    def summary(self) -> str:
        return " ".join([*self._overall(), *self.findings, self.nesting.description])

    @property
    def findings(self) -> list[str]:
        """What the mean contrasts and the comparisons of groups show."""
        said = []
        for name, rows in self.contrasts[self.contrasts["by"] == ALL].groupby("contrast", sort=False):
            if np.isfinite(p := rows["p_value"].iloc[0]):
                verdict = "differs from zero" if rows["differs"].iloc[0] else "does not clearly differ from zero"
                said.append(f"In the mean over all units, {name} {verdict} ({p_text(p)}).")
        return said + [sentence for grouping in self.groupings[1:] for sentence in self.of_groups(grouping)]

    def _overall(self) -> Iterator[str]:
        yield f"The population has {counted(len(self.nesting.clusters['unit']), 'fitted unit')}."
        table = self.fractions
        for row in table[(table["by"] == ALL) & (table["term"] == ALL_TERMS)].itertuples():
            yield f"{row.fraction:.0%} respond (95% interval {row.low:.0%} to {row.high:.0%})."

    def of_groups(self, grouping: Grouping) -> Iterator[str]:
        """What the comparisons of its groups show."""
        by, table = grouping.by, self.comparisons[self.comparisons["by"] == grouping.by]
        if not grouping.compared:
            yield (
                f"The groups of {by!r} are not compared, since they may differ as animals do and no column names the "
                "animal. Name it with `respona spikes population --animal COLUMN`, or give --animal '' to take the "
                "sessions as independent."
            )
            return
        top, clusters = next(iter(grouping.levels.items()))
        if top != next(iter(self.groupings[0].levels)):
            yield f"By {by}, {top}s are resampled, so those results hold only for these very groups."
        if lone := [name for name, members in grouping.groups.items() if len(set(clusters[members])) < 2]:
            yield f"In {by!r}, a group with one {top} gets no interval or test: {listed(lone, 5)}."
        if not len(tested := table.dropna(subset="p_value")):
            return
        if not len(found := tested[tested["differs"].astype(bool)].sort_values("p_value")):
            yield f"By {by}, none of {counted(len(tested), 'comparison')} passes its test."
            return
        shown = "; ".join(self._in_words(row) for row in found.head(MOST_SAID).itertuples())
        rest = "; the others are in population_comparisons.csv" * (len(found) > MOST_SAID)
        yield f"By {by}, {len(found):,} of {len(tested):,} comparisons pass their test: {shown}{rest}."

    def _in_words(self, row: Any) -> str:
        term, p = label_of(row.term, self.settings), p_text(row.p_value)
        higher, lower = (row.first, row.second) if row.difference > 0 else (row.second, row.first)
        if row.measure == "fraction":
            shares = self.fractions.set_index(["by", "term", "group"])["fraction"]
            more, fewer = (shares[row.by, row.term, group] for group in (higher, lower))
            return f"{term} in {more:.0%} of {higher} against {fewer:.0%} of {lower} ({p})"
        when = f"at {row.lag:.3g} s" if row.measure == "time course" else "on average"
        return f"the mean of {term} is higher in {higher} than in {lower} {when} ({p})"


def by_default(parts: Sequence[Part], settings: SpikeSettings) -> bool:
    """Whether a run gets the population's tables without being asked: it has sessions, groups or contrasts."""
    labels = membership.labels_of(parts)
    if len(labels) < 2 or parts[0].events_were_found:
        return False
    return bool(labels[SESSION].nunique() > 1 or membership.usual_columns(labels) or settings.compared)


def _column_names(by: str | Sequence[str]) -> list[str]:
    names = (name for text in ([by] if isinstance(by, str) else by) for name in str(text).split(","))
    return list(dict.fromkeys(filter(None, map(membership.column_of, names))))


def _table(rows: list[Row], columns: str) -> pd.DataFrame:
    table = pd.DataFrame(rows, columns=columns.split())
    types = {"animals": "Int64", "p_value": "float"}  # also without rows, as in a run that has no kernel
    return table.astype({name: kind for name, kind in types.items() if name in table})


def _judged(table: pd.DataFrame) -> pd.DataFrame:
    """With `differs` after the p value. False ones are held to 5% of those of each grouping."""
    differs = pd.Series(pd.NA, table.index, "boolean")
    for _, p in table["p_value"].dropna().groupby(table["by"]):
        differs[p.index] = discoveries(p.tolist())
    table.insert(table.columns.get_loc("p_value") + 1, "differs", differs)
    return table


def _at_each_lag(table: pd.DataFrame, value: str) -> pd.DataFrame:
    """From one with an array in each row."""
    arrays = ["lag", value, "low", "high"]
    return table.explode(arrays, ignore_index=True).astype(dict.fromkeys(arrays, float))
