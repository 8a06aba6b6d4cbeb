"""A study's figures and page."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from respona.errors import UserError, about, listed
from respona.page.html import Page
from respona.page.panels import PALETTE, Mark, Panel
from respona.page.sections import Section
from respona.studies.fits import Fit
from respona.studies.results import VALIDATION, StudyResult, conditions_of
from respona.studies.schema import Figure, Study
from respona.workflows import runs

IMAGE_SCORES = (
    "correlation", "correlation_to_average", "oracle", "explainable_variance", "feve", "r2_er", "snr", "snr_anscombe",
    "fraction_oracle", VALIDATION,
)  # fmt: skip
MOVIE_SCORES = (*IMAGE_SCORES, "ln_correlation", "ln_correlation_to_average", "gain_over_ln")
SPIKE_SCORES = ("bits_per_spike", "variance_explained")
CAPTIONS = {
    "means": "Means over the subset seeds, with 95% intervals. Of several initialisations, the best validated counts.",
    "fits": "Each dot is one fit.",
    "snr": "The neurons of the first fit.",
}


def check_figures(study: Study, stages: dict[str, list[Fit]]) -> None:
    for figure in study.figure:
        fits = [fit for stage in figure.stages or [study.stage[-1].name] for fit in stages[stage]]
        of_spikes = {SPIKE_SCORES[getattr(fit.settings, "noise", "") == "gaussian"] for fit in fits}
        named = (
            (conditions_of(fits), (figure.x, figure.lines, figure.panels)),
            (IMAGE_SCORES if study.scans else MOVIE_SCORES if study.movies else of_spikes, figure.y),
        )
        with about(f"figure {figure.title!r}"):
            for known, given in named:
                if unknown := [name for name in given if name is not None and name not in known]:
                    raise UserError(f"Its stages have no {listed(unknown)}. Choose from {listed(known, 30)}.")
            if figure.kind == "snr" and (not study.scans or figure.changed("x", "y", "lines", "panels")):
                raise UserError("The kind snr is for image fits, and takes no x, y, lines or panels.")
            if [other.title for other in study.figure].count(figure.title) > 1:
                raise UserError("Another has the same title. Name them apart.")


def sections(study: Study, result: StudyResult, out: Path) -> list[Section]:
    found = []
    for figure in study.figure or [Figure.parse({"title": stage.name, "stages": stage.name}) for stage in study.stage]:
        table = result.summary if figure.kind == "means" else result.results.dropna(subset="run")
        if len(table := table[table["stage"].isin(figure.stages or [study.stage[-1].name])]):
            panels = _snr(out / table["run"].iloc[0]) if figure.kind == "snr" else list(_panels(figure, table, result))
            found.append(Section(figure.title, CAPTIONS[figure.kind], panels))
    return found


def _snr(run: Path) -> list[Panel]:
    from respona.images.plots.panels import signal_to_noise
    from respona.images.result import ImageResult

    result = runs.load(run)
    assert isinstance(result, ImageResult)
    return [signal_to_noise(result.neurons)]


def _panels(figure: Figure, table: pd.DataFrame, result: StudyResult) -> Iterator[Panel]:
    """Whatever else varies also parts the lines, so that no two conditions are drawn as one."""
    varying = [name for name in result.conditions if name != figure.panels and table[name].nunique(dropna=False) > 1]
    x = figure.x or next((name for name in varying if _is_numeric(table[name])), (varying or ["stage"])[-1])
    lines = [figure.lines] if figure.lines else []
    for name in (name for name in varying if name != x):
        if (
            table.groupby([x, *lines, *filter(None, [figure.panels])], dropna=False, sort=False)[name]
            .nunique(dropna=False)
            .max()
            > 1
        ):
            lines.append(name)
    table = table.assign(line=[", ".join(_label(name, row[name]) for name in lines) for _, row in table.iterrows()])
    values, numeric = pd.unique(table[x]), _is_numeric(table[x]) and figure.kind == "means"
    places = dict(zip(values, values if numeric else range(len(values)), strict=True))
    log_x = bool(numeric and min(values) > 0 and max(values) >= 4 * min(values))
    colours = {line: PALETTE[at % len(PALETTE)] for at, line in enumerate(pd.unique(table["line"]))}
    for title, of_panel in table.groupby(table[figure.panels].map(str), sort=False) if figure.panels else [("", table)]:
        for score in [name for name in figure.y or result.scores[:1] if name in table]:
            marks = []
            for at, (line, colour) in enumerate(colours.items()):
                rows = (
                    of_panel[of_panel["line"] == line]
                    .assign(place=lambda rows: rows[x].map(places).astype(float))
                    .sort_values("place")
                )
                aside = 0.04 * (at - (len(colours) - 1) / 2)  # so that intervals do not hide each other
                where = rows["place"].to_numpy()
                where = where * (1 + aside / 2) if log_x else where if numeric else where + 2 * aside
                heights, low, high = (
                    rows[name].to_numpy() if name in rows else None for name in (score, f"{score}_low", f"{score}_high")
                )
                marks += [Mark("line", where, heights, colour)] * numeric
                marks.append(Mark("dots", where, heights, colour, 5, 1 if low is not None else 0.6, line, low, high))
            ends = table.filter(regex=f"^{score}(_low|_high)?$").to_numpy(float)
            margin = 0.05 * (np.nanmax(ends) - np.nanmin(ends)) + 1e-6 if np.isfinite(ends).any() else None
            yield Panel(
                f"{figure.panels}: {title}" if figure.panels else figure.title,
                x,
                score.replace("_", " "),
                marks,
                x_range=None if numeric else (-0.5, len(values) - 0.5),
                y_range=margin and (np.nanmin(ends) - margin, np.nanmax(ends) + margin),
                x_ticks=[(place, str(value)) for value, place in places.items()],
                log_x=log_x,
            )


def _is_numeric(values: pd.Series) -> bool:
    return all(type(value) in (int, float) and np.isfinite(value) for value in values)


def _label(name: str, value: Any) -> str:
    plain = isinstance(value, str) and value not in ("on", "off", "auto", "none", "all")
    return str(value) if plain else f"{name} {'unset' if pd.isna(value) else value}"


def report(study: Study, result: StudyResult, drawn: list[Section]) -> str:
    simulated = [name for name, source in getattr(study, study.sources).items() if source.simulate]
    progress = result.progress + f" These data are simulated: {', '.join(simulated)}." * bool(simulated)
    return Page(
        title=study.title,
        summary=[progress, *result.errors[:10]],
        lead=drawn,
        sections=[],
        table_title="Conditions",
        table=result.summary,
    ).render()
