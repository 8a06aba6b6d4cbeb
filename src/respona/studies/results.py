"""A study's tables: a row for each fit, and a row for each condition."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from respona.io import storage
from respona.status import OK
from respona.studies.fits import FITS, Fit
from respona.studies.planning import seeds_of

TO_DO = "to do"
VALIDATION = "validation_correlation"
SUBSET_SEEDS = ["seed_neurons", "seed_images"]


def scores_of(fit: Fit, out: Path) -> dict[str, float | None]:
    manifest = storage.read_manifest(fit.folder(out))
    return manifest["scores"] | ({VALIDATION: manifest["training"][VALIDATION]} if "training" in manifest else {})


def best_of(fits: Sequence[Fit], out: Path) -> Fit | None:
    """Of the finished ones, on validation."""
    finished = [fit for fit in fits if fit.finished(out)]
    return max(finished, key=lambda fit: scores_of(fit, out).get(VALIDATION) or 0, default=None)


def conditions_of(fits: Sequence[Fit]) -> list[str]:
    return ["stage", *dict.fromkeys(key for fit in fits for key in fit.condition)]


@dataclass(frozen=True, repr=False)
class StudyResult:
    results: pd.DataFrame  # as results.csv
    conditions: list[str]  # the columns that tell conditions apart
    scores: list[str]
    seconds_left: float  # an estimate, for one fit at a time
    workers: int = 1

    def __repr__(self) -> str:
        return f"<StudyResult: {self.progress}>"

    @classmethod
    def of(cls, fits: Sequence[Fit], out: Path, workers: int = 1) -> "StudyResult":
        rows, scores, notes = [], dict[str, Any](), [fit.note(out) for fit in fits]
        for fit, note in zip(fits, notes, strict=True):
            scores |= (fit_scores := scores_of(fit, out) if (finished := fit.finished(out)) else {})
            state = {
                "status": OK if finished else "failed" if "error" in note else TO_DO,
                "error": None if finished else note.get("error"),
            }
            place = {"seconds": note.get("seconds"), "run": f"{FITS}/{fit.key}" if finished else None}
            rows.append({"stage": fit.stage} | fit.condition | seeds_of(fit) | fit_scores | state | place)
        conditions = conditions_of(fits)
        columns = [*conditions, *seeds_of(fits[0]), "status", "chosen", *scores, "seconds", "run", "error"]
        types = dict.fromkeys(seeds_of(fits[0]), "Int64") | dict.fromkeys([*scores, "seconds"], float)
        table = pd.DataFrame(rows, columns=columns, dtype=object).astype(types)
        table["chosen"] = table["status"] == OK
        if VALIDATION in scores:
            validated = table[VALIDATION].groupby(_groups(table, conditions + SUBSET_SEEDS))
            table["chosen"] = validated.rank("first", ascending=False) == 1
        timed = [(note["seconds"], note["estimate"]) for note in notes if "seconds" in note]
        pace = float(np.divide(*np.sum(timed, axis=0))) if timed else 1.0
        left = {fit.key: fit.seconds for fit in fits if not fit.finished(out)}
        return cls(table, conditions, list(scores), pace * sum(left.values()), workers)

    @property
    def failed(self) -> pd.DataFrame:
        return self.results[self.results["status"] == "failed"]

    @property
    def errors(self) -> list[str]:
        """A line for each cause of failure, the commonest first."""
        return [f"{count:,} failed: {error}" for error, count in self.failed["error"].value_counts().items()]

    @property
    def progress(self) -> str:
        counts = self.results["status"].value_counts()
        text = f"{counts.get(OK, 0):,} of {len(self.results):,} fits are finished"
        text += f", and {len(self.failed):,} failed." if len(self.failed) else "."
        minutes = f"{self.seconds_left / self.workers / 60:,.1f} minutes, {self.workers} at a time"
        return text + f" The rest take roughly {minutes}." * (TO_DO in counts)

    @cached_property
    def summary(self) -> pd.DataFrame:
        """Each score's mean over the subset seeds, with Student's 95% interval, which one subset does not have."""
        chosen, rows = self.results[self.results["chosen"]], []
        for _, fits in chosen.groupby(_groups(chosen, self.conditions), sort=False):
            subsets = fits[self.scores].groupby([fits[name].fillna(0) for name in SUBSET_SEEDS]).mean()
            row = fits.iloc[0][self.conditions].to_dict() | {"subsets": len(subsets)}
            for name, values in subsets.items():
                reach = half_interval(values.unstack())
                row |= {
                    name: values.mean(),
                    f"{name}_low": values.mean() - reach,
                    f"{name}_high": values.mean() + reach,
                }
            rows.append(row)
        table = pd.DataFrame(rows, columns=None if rows else [*self.conditions, "subsets"], dtype=object)
        return table.astype(
            {name: int if name == "subsets" else float for name in table if name not in self.conditions}
        )


def half_interval(scores: pd.DataFrame) -> float:
    """Of the mean of (neuron seeds, image seeds) scores. Fits that share a seed are not independent.

    Each seed adds the variance of its own means, which counts what is left over twice, and errs wide.
    """
    means = [margin for margin in (scores.mean(axis=1).dropna(), scores.mean(axis=0).dropna()) if len(margin) > 1]
    if not (total := sum(margin.sem() ** 2 for margin in means)):
        return 0.0 if means else np.nan
    freedom = total**2 / sum(margin.sem() ** 4 / (len(margin) - 1) for margin in means)  # Welch and Satterthwaite's
    return float(special.stdtrit(freedom, 0.975) * total**0.5)


def _groups(table: pd.DataFrame, columns: list[str]) -> pd.Series:
    return pd.Series([repr(row) for row in table[columns].itertuples(index=False)], table.index, object)
