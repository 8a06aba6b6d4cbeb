"""Which group, session and animal each fitted unit belongs to."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from respona.errors import UserError, counted, listed
from respona.io.cells import MISSING, column_key
from respona.io.tables import in_natural_order, label_text
from respona.spikes.results.records import Part

SESSION = "session"
ANIMAL = re.compile(r"(animal|subject|mouse|rat|monkey)([ _.-]?(id|name|number|no))?")
MAX_GROUPS = 30
# Without being asked, units are grouped by a few columns that make a few groups, of some units on average.
USUAL_COLUMNS, USUAL_GROUPS, USUAL_GROUP_SIZE = 3, 6, 3


def labels_of(parts: Sequence[Part]) -> pd.DataFrame:
    """A row for each fitted unit: its session and the columns of --sessions and --units, as text or missing."""
    rows = []
    for part in parts:
        fitted = {unit.name for unit in part.fitted}
        for index, unit in enumerate(part.units):
            of_unit = {name: values[index] for name, values in part.unit_columns.items()}
            given = [(SESSION, part.recording), *part.session.items(), *of_unit.items()]
            if unit.name in fitted:
                rows.append({name: label_text(value) for name, value in given if not _is_blank(value)})
    return pd.DataFrame(rows, index=range(len(rows)), dtype=object).assign(
        **{SESSION: [part.recording for part in parts for _ in part.fitted]}
    )


def _is_blank(value: object) -> bool:
    return bool(pd.isna(value)) or str(value) in ("", *MISSING)


def column_of(name: object) -> str:
    """As users may type it. Tables call the session `recording`."""
    return SESSION if (key := column_key(name)) == "recording" else key


def usual_columns(labels: pd.DataFrame) -> list[str]:
    """Those that look like groups, such as the area or the genotype, and not like measurements or names."""
    return [
        name
        for name, column in labels.items()
        if name != SESSION
        and not ANIMAL.fullmatch(name)
        and 1 < column.nunique() <= min(USUAL_GROUPS, column.count() / USUAL_GROUP_SIZE)
    ][:USUAL_COLUMNS]


def groups_of(labels: pd.DataFrame, column: str) -> dict[str, np.ndarray]:
    """By label, which units have it. A unit with a blank is in no group."""
    names = in_natural_order(_checked(labels, column).dropna().unique())
    if len(names) > MAX_GROUPS:
        raise UserError(
            f"The column {column!r} has {len(names):,} different values, and the limit is {MAX_GROUPS} groups. "
            "Add a column that joins them, such as deep and shallow."
        )
    return {name: (labels[column] == name).to_numpy(bool) for name in names}


def _checked(labels: pd.DataFrame, column: str) -> pd.Series:
    if column not in labels:
        raise UserError(
            f"The units have no column {column!r}, only {listed(labels)}. A fit takes them from --units and --sessions."
        )
    names = pd.Series(labels[column].dropna().unique(), dtype=object)
    if (alike := names.str.casefold().duplicated(keep=False)).any():
        raise UserError(
            f"In the column {column!r}, {listed(names[alike])} differ only in letter case. Spell them alike."
        )
    return labels[column]


@dataclass(frozen=True)
class Nesting:
    """Units within sessions within animals."""

    clusters: dict[str, np.ndarray]  # each unit's, as numbers, for the levels animal (if known), session and unit
    animal_column: str = ""
    animals_unknown: bool = False  # whether there are several sessions, and nothing says which animals they are from

    @classmethod
    def of(cls, labels: pd.DataFrame, animal: str | None) -> Self:
        """`animal` is its column, or empty to leave animals out. By default it is recognised by its name."""
        column = _animal_column(labels) if animal is None else column_of(animal)
        sessions, units = pd.factorize(labels[SESSION])[0], np.arange(len(labels))
        if not column:
            return cls({SESSION: sessions, "unit": units}, animals_unknown=animal is None and sessions.any())
        if (blank := _checked(labels, column).isna()).any():
            raise UserError(
                f"The column {column!r} does not name the animal of {counted(blank.sum(), 'unit')}. "
                "Fill it in and fit again, or name another column with --animal."
            )
        animals = pd.factorize(labels[column])[0]
        # One recording may hold several animals, as in photometry.
        sessions = pd.factorize(animals * len(labels) + sessions)[0]
        return cls({"animal": animals, SESSION: sessions, "unit": units}, column)

    def levels(self, by: str) -> dict[str, np.ndarray]:
        """Those to resample, from the top down. If the groups are animals or sessions, only those within."""
        names = list(self.clusters)
        if by == SESSION:
            names = ["unit"]
        elif by and by == self.animal_column:
            names.remove("animal")
        return {name: self.clusters[name] for name in names if self.clusters[name].any() or name == "unit"}

    def count(self, level: str, members: np.ndarray | slice = slice(None)) -> int | None:
        return len(np.unique(self.clusters[level][members])) if level in self.clusters else None

    def may_be_of_animals(self, groups: dict[str, np.ndarray], by: str) -> bool:
        """Whether these groups, as genotypes would, may differ only as animals that we cannot tell apart do."""
        sessions = sum(self.count(SESSION, members) or 0 for members in groups.values())
        is_by_session = sessions == self.count(SESSION, np.any(list(groups.values()), axis=0))
        return self.animals_unknown and is_by_session and by != SESSION

    @property
    def description(self) -> str:
        """What is resampled, and so what the conclusions hold for."""
        animals, sessions = self.count("animal"), self.count(SESSION)
        if animals and animals > 1:
            return (
                f"Intervals and tests resample the {animals} animals (the column {self.animal_column!r}), each with "
                "its sessions and units, so they hold for such animals."
            ) + " Two animals leave them very wide; --animal '' gives those that hold for these two." * (animals == 2)
        if sessions == 1:
            return (
                "Intervals and tests resample the units of this one session, so they hold for it and its trials, "
                "and not for other sessions or animals."
            )
        scope = f"Intervals and tests resample the {sessions} sessions, each with its units, so they hold for "
        if self.animals_unknown:
            return scope + "the animals recorded, and not for others. No column names the animal."
        return scope + ("this one animal." if animals else "the animals recorded, and not for others.")


def _animal_column(labels: pd.DataFrame) -> str:
    found = [name for name in labels if ANIMAL.fullmatch(name)]
    if len({tuple(pd.factorize(labels[name])[0]) for name in found}) > 1:
        raise UserError(
            f"The columns {listed(found)} may each name the animal, and they disagree. Choose with --animal."
        )
    return found[0] if found else ""
