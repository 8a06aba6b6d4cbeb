"""Functional types among a run's neurons, with a most exciting input for each."""

import numpy as np
import pandas as pd
import torch

from respona.images.experiments.canvas import Canvas
from respona.images.experiments.choice import statuses_of
from respona.images.experiments.cluster_record import ClusterRecord
from respona.images.experiments.clustering import embed, find_types
from respona.images.experiments.meis import find_meis
from respona.images.experiments.probe import Probe
from respona.images.models.prediction import running_networks
from respona.images.results.scan import ScanRecord
from respona.images.settings import ClusterSettings, MeiSettings
from respona.settings import Progress, no_progress
from respona.status import OK

SAMPLED_PLACES = 200


@running_networks()
def embeddings_of(scan: ScanRecord) -> np.ndarray:
    """(neurons, features): each member's embedding, side by side. NaN for a neuron that was not fitted."""
    network, canvas, fitted = scan.network, Canvas.of(scan), np.flatnonzero(scan.fitted)
    places, parts = fitted[:: -(-len(fitted) // SAMPLED_PLACES)].tolist(), []
    pixels = network.scales.pixels(canvas.images(canvas.typical), network.architecture.shrink)
    for core, readout in network.members:
        features = []
        for some in pixels.split(Probe([network], canvas).batch_size):
            states = network.states(len(some))
            maps = core(some, states[:, : network.architecture.behavior])
            features.append(readout.features(maps, states, places))
        samples = (every := torch.cat(features, dim=1)) - every.mean(1, keepdim=True)
        weights = readout.weights * (readout.places.sum((1, 2)).sign()[:, None] if readout.places.ndim == 3 else 1)
        parts.append(embed(weights.cpu().numpy(), samples.flatten(0, 1).cpu().numpy()))
    return np.where(scan.fitted[:, None], np.hstack(parts) / np.float32(len(parts) ** 0.5), np.nan)


def find_clusters(scan: ScanRecord, settings: ClusterSettings, progress: Progress = no_progress) -> ClusterRecord:
    """Neurons that the model does not predict are left out: their weights are the population's prior."""
    embeddings, statuses = embeddings_of(scan), statuses_of([scan])
    rows = np.flatnonzero(statuses == OK)
    types = find_types(embeddings[rows], settings.clusters, settings.seed)
    placed = pd.DataFrame(
        {
            "cluster": pd.array(types.labels + 1, "Int64"),
            "confidence": types.confidences,
            "typicality": types.typicalities,
            "component_1": types.map[:, 0],
            "component_2": types.map[:, 1],
        },
        index=rows,
    )
    neurons = pd.DataFrame({"neuron": range(len(statuses)), "neuron_id": scan.names}).join(placed)
    typical = placed.groupby("cluster")["typicality"].idxmax()
    meis = find_meis([scan], MeiSettings(neurons=",".join(map(str, typical)), seed=settings.seed), progress=progress)
    table = pd.DataFrame({
        "cluster": typical.index.astype(int),
        "neurons": np.bincount(types.labels),
        "group": types.groups + 1,
        "stability": types.stabilities,
        "typicality": placed.groupby("cluster")["typicality"].mean().to_numpy(),
        "typical_neuron": typical.to_numpy(),
        "mei_status": meis.table["status"],
    })  # fmt: skip
    return ClusterRecord(
        settings=settings,
        table=table,
        neurons=neurons.assign(correlation=scan.held_out_correlations, status=statuses),
        embeddings=embeddings,
        meis=meis,
    )
