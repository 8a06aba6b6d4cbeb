"""Clusters of kernels, and of breathing-phase histograms, each beside their similarity."""

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes

from respona.errors import UserError
from respona.page import NotebookFigure
from respona.spikes.result import SpikeResult
from respona.spikes.result_tables import phase_middles

LINES = 60  # of each cluster
NAMED = 30  # the most units, or kernels, whose names fit along an axis


def plot_kernel_clusters(result: SpikeResult) -> NotebookFigure:
    if not np.isfinite(result.clusters).any():
        raise UserError("No unit is known to be responsive, so there are no clusters to plot.")
    changes, kernels = result.changes[..., 0].reshape(len(result.clusters), -1), len(result.kernel_names)
    profiles = changes / np.maximum(np.linalg.norm(changes, axis=1, keepdims=True), 1e-300)
    places = result.lags if kernels == 1 else (np.arange(profiles.shape[1]) + 0.5) / len(result.lags)
    figure, rows = _plot(result.clusters, places, profiles, 0, result.similarity)
    rows[-1].set_xlabel("Time from event (s)" if kernels == 1 else "Each kernel in turn")
    if kernels > 1:
        for axes in rows:
            axes.vlines(range(1, kernels), 0, 1, "black", linewidth=0.3, transform=axes.get_xaxis_transform())
    if 1 < kernels <= NAMED:
        names = [name[:10] for name in result.kernel_names]
        rows[-1].set_xticks(np.arange(kernels) + 0.5, names, fontsize=7, rotation=30, parse_math=False)
    rows[0].set_title("a  Kernels of unit norm, by cluster", loc="left", fontsize=10)
    return figure


def plot_phase_clusters(result: SpikeResult) -> NotebookFigure:
    if not np.isfinite(result.phase_clusters).any():
        raise UserError("No unit has a preferred phase to plot. It takes a fit with --phase, and a unit that is tuned.")
    degrees = np.degrees(phase_middles(result))
    figure, rows = _plot(result.phase_clusters, degrees, result.phase_histograms, 1, result.phase_similarity)
    rows[-1].set(xlabel="Breathing phase at the event (degrees)", xticks=range(0, 361, 90))
    rows[0].set_title("a  Relative amplitude, by cluster", loc="left", fontsize=10)
    return figure


def _plot(
    clusters: np.ndarray, places: np.ndarray, profiles: np.ndarray, level: float, similarity: pd.DataFrame
) -> tuple[NotebookFigure, list[Axes]]:
    count = int(np.nanmax(clusters))
    figure = NotebookFigure(figsize=(11, max(4.6, 0.8 * count)), layout="constrained")
    grid = figure.add_gridspec(count, 2)
    rows: list[Axes] = []
    for cluster in range(count):
        first = rows[0] if rows else None
        rows.append(axes := figure.add_subplot(grid[cluster, 0], sharex=first, sharey=first))
        members, colour = profiles[clusters == cluster + 1], colormaps["tab10"](cluster % 10)
        axes.axhline(level, color="black", linewidth=0.5)
        axes.plot(places, members[:LINES].T, color=colour, alpha=0.35, linewidth=0.7)
        axes.plot(places, members.mean(axis=0), color=colour, linewidth=2)
        axes.set_ylabel(f"{cluster + 1}: n = {len(members)}", fontsize=9)
        axes.tick_params(labelsize=8, labelbottom=cluster == count - 1)
    matrix = figure.add_subplot(grid[:, 1])
    figure.colorbar(matrix.imshow(similarity, cmap="RdBu_r", vmin=-1, vmax=1), label="Cosine", shrink=0.8)
    for edge in np.cumsum(np.unique(clusters[np.isfinite(clusters)], return_counts=True)[1])[:-1] - 0.5:
        matrix.axhline(edge, color="black", linewidth=0.7)
        matrix.axvline(edge, color="black", linewidth=0.7)
    names = [name[:10] for name in similarity.index] if len(similarity) <= NAMED else []
    matrix.set_yticks(range(len(names)), names, fontsize=7, parse_math=False)
    matrix.set(xticks=[], xlabel="Units, by cluster")
    matrix.set_title("b  Similarity", loc="left", fontsize=10)
    return figure, rows
