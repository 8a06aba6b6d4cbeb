"""Clusters of kernels, and of breathing-phase histograms, each with their similarity."""

from dataclasses import replace

import numpy as np

from respona.errors import UserError, counted, listed
from respona.page.panels import BLACK, PALETTE, Mark, Panel, as_one_line, evenly, range_of
from respona.spikes.plots.event_panels import LAG, ZERO
from respona.spikes.plots.term_panels import PHASE, PHASE_TICKS
from respona.spikes.results.findings import Findings
from respona.spikes.results.tables import phase_middles
from respona.spikes.results.verdicts import common_kernels, kernel_profiles
from respona.spikes.results.wording import label_of, shortened
from respona.spikes.stats.clusters import similarity

LINES, POINTS = 60, 6000  # of each cluster
NAMED, COMPARED = 25, 250  # the most units whose names fit along an axis, and the most in a matrix
MOST_KERNELS = 6  # side by side in one panel
ALIKE = 0.5  # the median cosine from which a group of units has one shape


def has_kernel_clusters(result: Findings) -> bool:
    """Whether the responsive units fall into groups, of which the largest has one shape and several units."""
    cosines = result.similarity.to_numpy()
    largest = sum(unit.cluster == 1 for _, unit in result.all_units)
    pairs = _pairs(cosines[:largest, :largest])
    return 2 < largest < len(cosines) and bool(np.median(pairs) >= ALIKE and np.quantile(pairs, 0.05) > 0)


def kernel_clusters(result: Findings) -> list[Panel]:
    if any(part.fitted for part in result.records) and not common_kernels(result.records):
        raise UserError("Units are clustered by the event types that all of them have, and there is none.")
    if not (clustered := [(part, unit) for part, unit in result.all_units if unit.cluster]):
        raise UserError("No unit is known to be responsive, so there are no clusters to plot.")
    names, units = common_kernels(result.records), [unit for _, unit in clustered]
    changes = kernel_profiles(units, names)
    changes /= np.maximum(np.linalg.norm(changes, axis=(1, 2), keepdims=True), 1e-300)
    lags = [clustered[0][0].lagged[units[0].responses[name].term].lags for name in names]
    frame, places, profiles = Panel("", LAG, "Kernel, of unit norm", [ZERO]), lags[0], changes[:, 0]
    if len(names) > 1:  # the largest kernels, each in a stretch of its own with a gap after it
        shown = np.sort(np.argsort(-(changes**2).sum(axis=(0, 2)))[:MOST_KERNELS])
        places = np.concatenate(
            [np.r_[at + np.linspace(-0.45, 0.45, len(lags[kernel])), np.nan] for at, kernel in enumerate(shown)]
        )
        gap = np.full((len(units), 1), np.nan)
        profiles = np.hstack([piece for kernel in shown for piece in (changes[:, kernel, : len(lags[kernel])], gap)])
        ticks = [(at, shortened(label_of(names[kernel], result.settings), 16)) for at, kernel in enumerate(shown)]
        label = f"The {len(shown)} largest of {len(names)} kernels" if len(shown) < len(names) else "Each kernel"
        frame = replace(frame, x_label=f"{label}, over its window", x_ticks=ticks, width=1 + (len(shown) > 2))
    clusters = np.array([unit.cluster for unit in units])
    return _panels([unit.name for unit in units], clusters, places, profiles, similarity(changes), frame)


def phase_clusters(result: Findings) -> list[Panel]:
    if not (tuned := {unit.name: unit.phase for _, unit in result.all_units if unit.phase and unit.phase.cluster}):
        raise UserError("No unit has a preferred phase to plot. It takes a fit with --phase, and a unit that is tuned.")
    histograms, flat = np.array([phase.histogram for phase in tuned.values()]), replace(ZERO, y=[1])
    frame = Panel("", PHASE, "Relative amplitude", [flat], (0, 360), x_ticks=PHASE_TICKS)
    clusters, places = (
        np.array([phase.cluster for phase in tuned.values()]),
        np.degrees(phase_middles(histograms.shape[1])),
    )
    return _panels(list(tuned), clusters, places, histograms, similarity(histograms - 1), frame)


def _pairs(cosines: np.ndarray) -> np.ndarray:
    return cosines[np.triu_indices(len(cosines), 1)]


def _panels(
    names: list[str], clusters: np.ndarray, places: np.ndarray, profiles: np.ndarray, cosines: np.ndarray, frame: Panel
) -> list[Panel]:
    panels = []
    for cluster in range(1, clusters.max() + 1):
        members, colour = np.flatnonzero(clusters == cluster), PALETTE[(cluster - 1) % len(PALETTE)]
        drawn = profiles[members[evenly(len(members), min(LINES, max(POINTS // len(places), 2)))]]
        marks = [*frame.marks, Mark("line", *as_one_line(places, drawn), colour, 0.6, 0.4)]
        title, note = (
            f"Cluster {cluster}: {counted(len(members), 'unit')}",
            f"{listed([names[at] for at in members], 4)}.",
        )
        if len(pairs := _pairs(cosines[np.ix_(members, members)])):
            note += f" Their cosines run from {pairs.min():.2f} to {pairs.max():.2f}."
            marks += [Mark("line", places, profiles[members].mean(axis=0), colour, 2.2)] * bool(
                np.median(pairs) >= ALIKE
            )
            if np.quantile(pairs, 0.05) < 0:
                title = f"Group {cluster}: {counted(len(members), 'unit')} with no one shape"
        panels.append(replace(frame, title=title, marks=marks, y_range=range_of(profiles), note=note))
    shown = np.argsort(clusters, kind="stable")[evenly(len(clusters), COMPARED)]
    edges, whole = np.flatnonzero(np.diff(clusters[shown])) + 0.5, (-0.5, len(shown) - 0.5)
    labels = [names[unit] for unit in shown]
    marks = [
        Mark(
            "shades", whole, whole, name="Cosine", values=cosines[np.ix_(shown, shown)], scale="signed", labels=labels
        ),
        Mark("level", y=edges, colour=BLACK),
        Mark("upright", edges, colour=BLACK),
    ]
    ticks = [(at, shortened(name, 16)) for at, name in enumerate(labels)] if len(shown) <= NAMED else []
    label = f"{len(shown):,} of {len(clusters):,} units, by cluster"
    return [*panels, Panel("Similarity", label, "", marks, whole, whole[::-1], [], ticks, equal=True)]
