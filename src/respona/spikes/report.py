"""The report of a spike fit."""

import numpy as np

from respona import page
from respona.errors import listed
from respona.settings import Progress, no_progress
from respona.spikes.result import SpikeResult

MAX_PANELS, IN_FULL = 500, 3


def report(result: SpikeResult, progress: Progress = no_progress) -> str:
    shown = result.ranked[: min(len(result.fitted), max(1, MAX_PANELS // len(result.kernel_names)))]
    pictures = []
    if np.isfinite(result.clusters).sum() > 1:
        pictures.append(page.Picture.of(result.plot_clusters(), "The responsive units' kernels"))
    if np.isfinite(result.phase_clusters).any():
        pictures.append(page.Picture.of(result.plot_phases(), "The units with a preferred phase"))
    for unit in shown[:IN_FULL]:
        pictures.append(
            page.Picture.of(result.plot_fit(result.unit_names[unit]), f"Unit {result.unit_names[unit]} in full")
        )
    for done, unit in enumerate(shown, 1):
        pictures.append(page.Picture.of(result.plot(result.unit_names[unit]), _title(result, unit)))
        progress("Drawing units", done, len(shown))
    caption = (
        "Blue: the change after an event of mean amplitude, with its 95% interval. Grey: the data, one row for each "
        "event, or for an even sample of them, with the earliest on top. Orange: events, and the fitted rate. "
        "The best predicted units come first."
    )
    if len(result.kernel_names) > 1:
        caption += f" The panels are, in order: {listed(result.kernel_names, 40)}."
    if len(shown) < len(result.fitted):
        caption += f" Only {len(shown)} are drawn; respona.load(RUN).plot(unit) draws any other."
    return page.render(
        title="Impulse responses",
        summary=[result.summary],
        caption=caption,
        pictures=pictures,
        table_title="Units",
        table=result.units.dropna(axis="columns", how="all"),
        settings=result.settings.model_dump(),
        dropped=result.dropped,
    )


def _title(result: SpikeResult, unit: int) -> str:
    gain, title = result.held_out_gains[unit], f"Unit {result.unit_names[unit]}"
    if np.isfinite(gain):
        title += f": {gain:.3f} bits per spike" if result.of_spikes else f": {gain:.1%} of the variance"
    return title + ", not responsive" * bool(np.isfinite(result.p_values[unit]) and not result.responsive[unit])
