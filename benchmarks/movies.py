"""Movies: a real retina, simulated cells with known filters, drifting cells, and the cost of longer movies."""

import json
import os
import resource
import subprocess
from pathlib import Path

import numpy as np

import respona
from benchmarks.measure import ON_DEVICE, SHARED, Figure, command, timed, tool

SIMULATED = {"neurons": 24, "frames": 18_000, "size": (24, 24)}
DRIFTING_SEEDS = 20
FRESH_SEEDS = 5000  # the constants were chosen on lower seeds, and on these real cells
TUNED_CELLS = [0, 1, 2, 6, 11, 12, 14, 15, 19, 24, 25, 30, 32, 40, 46, 53, 55]
PEER_MODELS = {"LNP": (1, [5, 22, 39, 56]), "LNLN": (4, [5, 39])}  # subunits, and the cells
PEER_REACH = 10  # the peer is told each cell's centre, and gets so many pixels to each side


def _fit(movie, run, *options):
    return command("movies", "fit", movie, "--out", run, "--no-report", *ON_DEVICE, *options)


def retina(scratch, seed):
    tool("retina_movie", "write", movie := scratch / "retina.npz")
    before = _cpu_seconds()
    cost = _fit(movie, run := scratch / "run", "--seed", seed)
    cpu_seconds = _cpu_seconds() - before
    yield timed("66 ganglion cells, 36,000 frames of 96 x 96: fit", cost, "step", yardsticks=70, megabytes=1500)
    yield timed("predict every frame", command("movies", "predict", run, movie, "--out", scratch / "rates.npy"), "step")
    yield timed("report", command("report", run), seconds=15)
    scores = json.loads(tool("retina_movie", "score", movie, scratch / "rates.npy"))
    yield Figure("mean test correlation", scores["correlation"], at_least=round(1.4 * scores["linear_nonlinear"], 4))
    yield Figure("that of the spike-triggered average's LN model", scores["linear_nonlinear"])
    neurons = respona.load(run).neurons
    yield Figure("that of the run's own LN baseline", neurons["ln_correlation"].mean())
    yield Figure("that of the cells that were not tuned on", neurons["correlation"].drop(TUNED_CELLS).mean())
    yield Figure("their own LN baseline's", neurons["ln_correlation"].drop(TUNED_CELLS).mean())
    yield Figure("CPU seconds of the fit", cpu_seconds)
    for model in PEER_MODELS if "RFEST_PYTHON" in os.environ else ():
        yield from beside_rfest(model, movie, neurons, cpu_seconds / len(neurons))


def _cpu_seconds():
    """Of the commands that have ended."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def beside_rfest(model, movie, neurons, cpu_seconds_a_cell):
    """On the same frames. RFEST_PYTHON names a Python that has RFEst."""
    subunits, cells = PEER_MODELS[model]
    recorded, centres = dict(np.load(movie)), np.load(SHARED / "data/retina/cells.npz")["centres"]
    cell_file, fits = movie.with_name("cell.npz"), []
    for cell in cells:
        rows, columns = (slice(at - PEER_REACH, at + PEER_REACH + 1) for at in centres[cell])
        stimulus, counts = recorded["stimulus"][:, rows, columns], recorded["responses"][:, cell]
        np.savez(cell_file, stimulus=stimulus, counts=counts, tiers=recorded["tiers"])
        peer = [os.environ["RFEST_PYTHON"], Path(__file__).with_name("rfest_cell.py"), cell_file, str(subunits)]
        fits.append(json.loads(subprocess.check_output(peer).splitlines()[-1]))
        ahead = round(fits[-1]["correlation"], 4)
        yield Figure(f"cell {cell}: test correlation, against RFEst's {model}", neurons["correlation"][cell], ahead)
    theirs = np.mean([fit["cpu_seconds"] for fit in fits])
    yield Figure(f"RFEst's {model}: CPU seconds a cell", theirs)
    yield Figure("that over ours", theirs / cpu_seconds_a_cell, at_least=10)


def _cosines(found, true):
    lags = min(found.shape[1], true.shape[1])
    products = np.einsum("nlyx,nlyx->n", found[:, :lags, 0], true[:, :lags])
    return products / np.linalg.norm(true.reshape(len(true), -1), axis=1)


def filters(scratch, seed):
    for stimulus in ("noise", "correlated"):
        simulated = respona.movies.simulate(**SIMULATED, stimulus=stimulus, seed=FRESH_SEEDS + seed)
        model = respona.movies.MovieModel(device=ON_DEVICE[1]).fit(**simulated.arrays)
        cosines, gains = _cosines(model.filters_, simulated.truth["filters"]), model.neurons_["gain_over_ln"]
        for kind in ("ln", "subunit"):
            some = simulated.truth["kinds"] == kind
            yield Figure(f"{stimulus}, {kind} cells: worst cosine of a filter", cosines[some].min(), at_least=0.95)
            yield Figure(f"{stimulus}, {kind} cells: worst gain over the LN model", gains[some].min(), at_least=-0.01)
            yield Figure(f"{stimulus}, {kind} cells: mean gain", gains[some].mean())


def drift(scratch, seed):
    """The cells share half of their drift, so their scores do not average out."""
    models = []
    for own in range(DRIFTING_SEEDS):
        options = {
            "neurons": 8,
            "size": (8, 8),
            "cells": "drifting",
            "stimulus": "slow",
            "seed": FRESH_SEEDS + DRIFTING_SEEDS * seed + own,
        }
        models.append(respona.movies.MovieModel(device=ON_DEVICE[1]).fit(**respona.movies.simulate(**options).arrays))
    low, high = np.array([model.intervals_["correlation"] for model in models]).T
    correlations = [model.scores_["correlation"] for model in models]
    yield Figure(f"mean test correlation of {DRIFTING_SEEDS} recordings", np.mean(correlations), -0.02, 0.02)
    yield Figure("its standard error", np.std(correlations, ddof=1) / DRIFTING_SEEDS**0.5)
    yield Figure("share of their intervals that hold zero", np.mean((low < 0) & (high > 0)), at_least=0.85)
    responsive = np.mean([model.neurons_["responsive"].mean() for model in models])
    yield Figure("share of the cells that are called responsive", responsive, at_most=0.02)


def lengths(scratch, seed):
    costs, cpu_seconds, neurons, shorter = [], [], 66, 36_000
    for frames in (shorter, 10 * shorter):
        respona.movies.simulate(
            out=(folder := scratch / str(frames)), neurons=neurons, frames=frames, size=(48, 48), seed=seed
        )
        before = _cpu_seconds()
        costs.append(_fit(folder / "movie.npz", folder / "run"))
        cpu_seconds.append(_cpu_seconds() - before)
        yield timed(f"{neurons} neurons, {frames:,} frames of 48 x 48", costs[-1], "step")
        yield Figure("its CPU seconds", cpu_seconds[-1])
    yield Figure("ratio of the times", costs[1][0] / costs[0][0], at_most=12)
    yield Figure("ratio of the CPU seconds", cpu_seconds[1] / cpu_seconds[0], at_most=12)
    yield Figure("added memory, MB", costs[1][1] - costs[0][1], at_most=round(4 * neurons * 9 * shorter / 1e6))


def many_neurons(scratch, seed):
    respona.movies.simulate(
        out=(folder := scratch / "many"), neurons=2000, frames=18_000, size=(36, 64), stimulus="correlated", seed=seed
    )
    yield timed("2,000 neurons, 18,000 frames of 36 x 64", _fit(folder / "movie.npz", folder / "run"), "step")
    yield timed("report", command("report", folder / "run"), seconds=15)
