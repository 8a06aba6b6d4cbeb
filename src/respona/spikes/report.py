"""The report of a spike fit."""

from respona import page
from respona.errors import listed
from respona.settings import Progress, no_progress
from respona.spikes.plots import plot_unit
from respona.spikes.result import SpikeResult

MAX_PANELS = 500


def report(result: SpikeResult, progress: Progress = no_progress) -> str:
    shown = result.ranked[: min(len(result.fitted), max(1, MAX_PANELS // len(result.kernel_names)))]
    pictures = []
    for unit in shown:
        name, bits = result.unit_names[unit], result.bits_per_spike[unit]
        pictures.append(page.Picture.of(plot_unit(result, name), f"Unit {name}: {bits:.3f} bits per spike"))
        progress("Drawing units", len(pictures), len(shown))
    caption = (
        "Blue: the change in log rate after an event of mean amplitude, with its 95% interval. Grey: spikes, one row "
        "for each event, or for an even sample of them, with the earliest on top. The best predicted units come first."
    )
    if len(result.kernel_names) > 1:
        caption += f" The panels are, in order: {listed(result.kernel_names, 40)}."
    if len(shown) < len(result.fitted):
        caption += f" Only {len(shown)} are drawn; respona.load(RUN).plot(unit) draws any other."
    return page.render(
        title="Impulse responses",
        summary=[
            result.summary,
            "A unit near or below zero bits per spike shows no response that predicts its spikes.",
        ],
        caption=caption,
        pictures=pictures,
        table_title="Units",
        table=result.units,
        settings=result.settings.model_dump(),
        dropped=result.dropped,
    )
