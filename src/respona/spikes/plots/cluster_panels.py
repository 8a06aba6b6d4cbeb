"""Clusters of kernels, and of breathing-phase histograms, each with their similarity."""

from dataclasses import replace

import numpy as np

from respona.errors import UserError
from respona.page.panels import BLACK, PALETTE, Mark, Panel, as_one_line, evenly
from respona.spikes.results.tables import phase_middles
from respona.spikes.results.units import Units
from respona.spikes.stats import clusters as population

LINES, POINTS = 60, 6000  # of each cluster
NAMED, COMPARED = 25, 250  # the most units, or kernels, whose names fit along an axis; and the most in a matrix


def kernel_clusters(result: Units) -> list[Panel]:
    if not np.isfinite(result.clusters).any():
        raise UserError("No unit is known to be responsive, so there are no clusters to plot.")
    changes, names = result.changes[..., 0].reshape(len(result.clusters), -1), result.kernel_names
    profiles = changes / np.maximum(np.linalg.norm(changes, axis=1, keepdims=True), 1e-300)
    places, frame = result.lags, Panel("", "Time from event (s)", "Kernel, of unit norm", [_level(0)])
    if len(names) > 1:
        places = (np.arange(profiles.shape[1]) + 0.5) / len(result.lags)
        ticks = [(at + 0.5, name[:10]) for at, name in enumerate(names)] if len(names) <= NAMED else None
        marks = [_level(0), Mark("upright", np.arange(1, len(names)), colour=BLACK, size=0.3)]
        frame = replace(frame, x_label="Each kernel in turn", x_ticks=ticks, marks=marks)
    return _panels(result, result.clusters, places, profiles, profiles, frame)


def phase_clusters(result: Units) -> list[Panel]:
    if not np.isfinite(result.phase_clusters).any():
        raise UserError("No unit has a preferred phase to plot. It takes a fit with --phase, and a unit that is tuned.")
    ticks, histograms = [(at, str(at)) for at in range(0, 361, 90)], result.phase_histograms
    frame = Panel(
        "", "Breathing phase at the event (degrees)", "Relative amplitude", [_level(1)], (0, 360), x_ticks=ticks
    )
    return _panels(result, result.phase_clusters, np.degrees(phase_middles(result)), histograms, histograms - 1, frame)


def _level(height: float) -> Mark:
    return Mark("level", y=[height], colour=BLACK, size=0.5)


def _panels(
    result: Units, clusters: np.ndarray, places: np.ndarray, profiles: np.ndarray, compared: np.ndarray, frame: Panel
) -> list[Panel]:
    order, panels = np.argsort(clusters, kind="stable")[: np.isfinite(clusters).sum()], []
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
    shown, names = order[evenly(len(order), COMPARED)], result.unit_names
    edges, whole = np.flatnonzero(np.diff(clusters[shown])) + 1, (0, len(shown))
    marks = [
        Mark("shades", whole, whole, name="Cosine", values=population.similarity(compared[shown]), scale="signed"),
        Mark("level", y=edges, colour=BLACK),
        Mark("upright", edges, colour=BLACK),
    ]
    ticks = [(at + 0.5, names[unit][-10:]) for at, unit in enumerate(shown)] if len(shown) <= NAMED else []
    label = f"{len(shown):,} units, by cluster"
    return [*panels, Panel("Similarity", label, "", marks, whole, whole[::-1], [], ticks, equal=True)]
