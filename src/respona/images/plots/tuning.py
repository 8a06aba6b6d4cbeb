"""Receptive fields and tuning curves as figures and as a page."""

from collections.abc import Iterator
from importlib.metadata import version

import numpy as np
import pandas as pd

from respona.images.experiments.tuning_record import TuningRecord
from respona.images.plots.panels import dots
from respona.page.html import Page
from respona.page.panels import GREY, ORANGE, Mark, Panel, histogram
from respona.page.sections import Section
from respona.status import OK

MOST_DETAILED, MAP_SIDE = 400, 40


def _scale(result: TuningRecord) -> tuple[float, str]:
    """A pixel's length, and its unit."""
    degrees = result.settings.degrees
    return (degrees / result.fields.shape[2], "degree") if degrees else (1, "pixel")


def _extent(result: TuningRecord) -> tuple[tuple[float, float], tuple[float, float]]:
    """The image's left and right, and its bottom and top."""
    (pixel, _), (_, height, width) = _scale(result), result.fields.shape
    if result.settings.degrees:
        return (-width * pixel / 2, width * pixel / 2), (-height * pixel / 2, height * pixel / 2)
    return (-0.5, width - 0.5), (height - 0.5, -0.5)


def neuron_panels(result: TuningRecord, row: int) -> list[Panel]:
    """The receptive field and the five curves of the table's row."""
    (pixel, unit), neuron, (across, down) = _scale(result), result.table.iloc[row], _extent(result)
    step = -(-max(result.fields.shape[1:]) // MAP_SIDE)
    field = Mark("shades", across, down[::-1], values=result.fields[row, ::step, ::step], scale="ink")
    panels = [Panel("Receptive field", f"x ({unit}s)", f"y ({unit}s)", [field], across, down, equal=True)]
    axes = {
        "orientation": ("Orientation (degrees)", 1.0),
        "frequency": (f"Cycles per {unit}", 1 / pixel),
        "phase": ("Phase (degrees)", 1.0),
        "size": (f"Diameter ({unit}s)", pixel),
        "contrast": ("Contrast", 1.0),
    }
    for name, curve in result.curves[result.curves["neuron"] == neuron["neuron"]].groupby("curve", sort=False):
        (label, factor), beyond = axes[name], curve["beyond_training"].to_numpy(bool)
        x, y = curve["value"].to_numpy() * factor, curve["response"].to_numpy()
        marks = [Mark("level", y=[neuron["blank_response"]], colour=GREY), Mark("line", x, y)]
        if result.members > 1:
            marks.insert(0, Mark("band", x, low=curve["low"].to_numpy(), high=curve["high"].to_numpy()))
        if beyond.any():
            marks.append(Mark("dots", x[beyond], y[beyond], ORANGE, name="beyond training"))
        logarithmic = name not in ("orientation", "phase")
        ticks = [(at, f"{at:.3g}") for at in x[::-2].tolist()] if logarithmic else None
        panels.append(Panel(name.capitalize(), label, "Response", marks, x_ticks=ticks, log_x=logarithmic))
    return panels


def _ranked(result: TuningRecord) -> pd.DataFrame:
    """With each one's `row` in the result."""
    table = result.table.assign(row=range(len(result.table)), unmeasured=result.table["status"] != OK)
    order = table.sort_values(["unmeasured", "correlation"], ascending=[True, False], kind="stable", ignore_index=True)
    return order.drop(columns="unmeasured")


def best_row(result: TuningRecord) -> int:
    return int(_ranked(result)["row"][0])


def sections(result: TuningRecord) -> list[Section]:
    table, (pixel, unit) = _ranked(result), _scale(result)
    if not len(tuned := table[table["status"] == OK]):
        return []

    def counts(title: str, label: str, values: pd.Series, low: float, high: float) -> Panel:
        bars = histogram(values.to_numpy(float), np.linspace(low, high, 19))
        return Panel(title, label, "Neurons", [bars], y_range=(0, 1.05 * max(1, bars.y.max())))

    diameters, frequencies = tuned["diameter"] * pixel, tuned["frequency"] / pixel
    centres = dots(tuned, f"x_{unit}s", f"y_{unit}s", "orientation", "Orientation (degrees)")
    places = [
        Panel("Centres", f"x ({unit}s)", f"y ({unit}s)", [centres], *_extent(result), equal=True),
        counts("Sizes", f"Diameter ({unit}s)", diameters, 0, 1.05 * diameters.max()),
    ]
    indices = [
        counts("Orientation", "Degrees from horizontal", tuned["orientation"], 0, 180),
        counts("Orientation selectivity", "1 - circular variance", tuned["orientation_selectivity"], 0, 1),
        counts("Spatial frequency", f"Cycles per {unit}", frequencies, 0, 1.05 * frequencies.max()),
        counts("Phase invariance", "0 is simple, and 1 complex", tuned["phase_invariance"], 0, 1),
        counts("Surround suppression", "Share of the peak that is lost", tuned["suppression"], 0, 1),
        counts("Contrast", "At half the largest response", tuned["c50"], 0, 1),
    ]
    return [
        Section("Receptive fields", "Choose a dot to see its neuron.", places),
        Section("Tuning", "At each neuron's best grating.", indices),
    ]


def _details(result: TuningRecord, table: pd.DataFrame) -> Iterator[Section]:
    spread = " The band runs from the lowest member to the highest." * (result.members > 1)
    for neuron in table.head(MOST_DETAILED).itertuples():
        caption = f"The grey line is the response to a blank.{spread}" if neuron.status == OK else f"{neuron.status}."
        panels = neuron_panels(result, neuron.row) if result.fields[neuron.row].any() else []
        yield Section(f"Neuron {neuron.neuron}", caption.capitalize() if neuron.status != OK else caption, panels)


def page(result: TuningRecord) -> str:
    table = _ranked(result)
    methods = (
        f"Tuning was measured on the mean prediction of {result.members} model{'s' * (result.members > 1)}, with "
        f"Respona {version('respona')}. A receptive field is the energy of the response's gradient at typical images. "
        f"Orientation and spatial frequency are from full-field gratings of contrast {result.contrast:.2f}, averaged "
        "over phase. Each neuron's best grating was then shown at other phases, in discs of other sizes on its "
        "receptive field, and at other contrasts. Any behaviour and pupil position were held at their medians."
    )
    return Page(
        title="Tuning",
        summary=[result.summary],
        lead=(found := sections(result))[:1],
        sections=found[1:],
        table_title="Neurons",
        table=table.drop(columns=["row", *table.filter(regex="_sd$")]),
        details=_details(result, table),
        no_detail="The page has no room to draw this neuron. Its curves are in curves.csv.",
        methods=methods,
        settings=result.settings.model_dump(),
    ).render()
