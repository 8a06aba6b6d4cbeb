"""Clusters of kernels, and of breathing-phase histograms, each with their similarity."""

from dataclasses import replace

import numpy as np

from respona.errors import UserError
from respona.page.panels import BLACK, PALETTE, Mark, Panel, as_one_line, evenly
from respona.spikes.results.findings import Findings
from respona.spikes.results.tables import phase_middles
from respona.spikes.results.verdicts import common_kernels, kernel_profiles
from respona.spikes.stats.clusters import similarity

LINES, POINTS = 60, 6000  # of each cluster
NAMED, COMPARED = 25, 250  # the most units, or kernels, whose names fit along an axis; and the most in a matrix


def kernel_clusters(result: Findings) -> list[Panel]:
    if not (clustered := [(part, unit) for part, unit in result.all_units if unit.cluster]):
        raise UserError("No unit is known to be responsive, so there are no clusters to plot.")
    names, units = common_kernels(result.records), [unit for _, unit in clustered]
    changes = kernel_profiles(units, names).reshape(len(units), -1)
    profiles = changes / np.maximum(np.linalg.norm(changes, axis=1, keepdims=True), 1e-300)
    places = clustered[0][0].lagged[units[0].responses[names[0]].term].lags
    frame = Panel("", "Time from event (s)", "Kernel, of unit norm", [_level(0)])
    if len(names) > 1:
        places = (np.arange(profiles.shape[1]) + 0.5) / profiles.shape[1] * len(names)
        ticks = [(at + 0.5, name[:10]) for at, name in enumerate(names)] if len(names) <= NAMED else None
        marks = [_level(0), Mark("upright", np.arange(1, len(names)), colour=BLACK, size=0.3)]
        frame = replace(frame, x_label="Each kernel in turn", x_ticks=ticks, marks=marks)
    return _panels(
        [unit.name for unit in units], np.array([unit.cluster for unit in units]), places, profiles, profiles, frame
    )


def phase_clusters(result: Findings) -> list[Panel]:
    if not (tuned := {unit.name: unit.phase for _, unit in result.all_units if unit.phase and unit.phase.cluster}):
        raise UserError("No unit has a preferred phase to plot. It takes a fit with --phase, and a unit that is tuned.")
    ticks, histograms = [(at, str(at)) for at in range(0, 361, 90)], np.array([own.histogram for own in tuned.values()])
    frame = Panel(
        "", "Breathing phase at the event (degrees)", "Relative amplitude", [_level(1)], (0, 360), x_ticks=ticks
    )
    clusters, places = np.array([own.cluster for own in tuned.values()]), np.degrees(phase_middles(histograms.shape[1]))
    return _panels(list(tuned), clusters, places, histograms, histograms - 1, frame)


def _level(height: float) -> Mark:
    return Mark("level", y=[height], colour=BLACK, size=0.5)


def _panels(
    names: list[str], clusters: np.ndarray, places: np.ndarray, profiles: np.ndarray, compared: np.ndarray, frame: Panel
) -> list[Panel]:
    order, panels = np.argsort(clusters, kind="stable"), []
    low, high = profiles[order].min(), profiles[order].max()
    for cluster in range(1, int(np.nanmax(clusters)) + 1):
        members, colour = profiles[clusters == cluster], PALETTE[(cluster - 1) % len(PALETTE)]
        drawn = members[evenly(len(members), min(LINES, POINTS // len(places)))]
        marks = [
            Mark("line", *as_one_line(places, drawn), colour, 0.6, 0.4),
            Mark("line", places, members.mean(axis=0), colour, 2.2),
        ]
        title, margin = f"Cluster {cluster}: n = {len(members):,}", 0.05 * (high - low) + 1e-9
        panels.append(replace(frame, title=title, marks=[*frame.marks, *marks], y_range=(low - margin, high + margin)))
    shown = order[evenly(len(order), COMPARED)]
    edges, whole = np.flatnonzero(np.diff(clusters[shown])) + 1, (0, len(shown))
    marks = [
        Mark("shades", whole, whole, name="Cosine", values=similarity(compared[shown]), scale="signed"),
        Mark("level", y=edges, colour=BLACK),
        Mark("upright", edges, colour=BLACK),
    ]
    ticks = [(at + 0.5, names[unit][-10:]) for at, unit in enumerate(shown)] if len(shown) <= NAMED else []
    label = f"{len(shown):,} units, by cluster"
    return [*panels, Panel("Similarity", label, "", marks, whole, whole[::-1], [], ticks, equal=True)]
