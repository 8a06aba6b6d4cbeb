"""Real recordings beside NeMoS, on the same folds and bins.

NeMoS gets a ridge penalty for each unit, chosen on the other folds from a search over several.
"""

import time
import warnings

import numpy as np

from benchmarks.measure import Figure, data, tables
from benchmarks.real_neurons import CLICKS, maze_tables
from respona.spikes import SpikeModel

FOLDS, FEWEST_SPIKES = 5, 50


def _bins(trials, width):
    """The middle of each whole bin, and its trial."""
    counts = ((trials[:, 1] - trials[:, 0]) / width + 1e-6).astype(int)
    trial_of = np.arange(len(trials)).repeat(counts)
    return trials[trial_of, 0] + (np.concatenate([np.arange(count) for count in counts]) + 0.5) * width, trial_of


def _compared(given, settings, trials, width, features, penalties, seed):
    import jax
    import nemos

    jax.config.update("jax_enable_x64", True)
    middles, trial_of = _bins(trials, width)
    trains = {unit: np.sort(own) for unit, own in given["spikes"].groupby("unit")["time"]}
    counts = np.transpose(
        [
            np.diff(np.searchsorted(own, [middles - width / 2, middles + width / 2]), axis=0)[0]
            for own in trains.values()
        ]
    )
    fold_of_trial, design = np.random.default_rng(seed).permutation(len(trials)) % FOLDS, features(nemos.basis, middles)
    inputs, nats, seconds = {name: given[name] for name in ("events", "signals") if name in given}, [], 0.0
    for fold in range(FOLDS):
        held = fold_of_trial[trial_of] == fold
        model = SpikeModel(**settings).fit(trains, trials=trials[fold_of_trial != fold], **inputs)
        rates = model.predict(**inputs, trials=trials, times=middles[held])["rate"].to_numpy()
        expected = [rates.reshape(len(trains), -1).T * width]
        start = time.perf_counter()
        for penalty in penalties:
            peer = nemos.glm.PopulationGLM(regularizer="Ridge", regularizer_strength=penalty, solver_name="LBFGS")
            with warnings.catch_warnings(action="ignore"):  # it may stop at its limit of iterations
                expected.append(np.asarray(peer.fit(design[~held], counts[~held]).predict(design[held])))
        seconds += time.perf_counter() - start
        flat = counts[~held].mean(axis=0)
        nats.append([(counts[held] * np.log(own / flat) - own + flat).sum(axis=0) for own in expected])
    bits = np.array(nats) / counts.sum(axis=0) / np.log(2)  # (folds, models, units)
    ours, searched = bits[:, 0].sum(axis=0), bits[:, 1:]
    chosen = (searched.sum(axis=0) - searched).argmax(axis=1, keepdims=True)
    theirs = np.take_along_axis(searched, chosen, axis=1).sum(axis=(0, 1))
    yield Figure("NeMoS: held-out bits per spike, mean", theirs.mean())
    yield Figure("NeMoS with the one best penalty for all units", best := searched.sum(axis=0).mean(axis=1).max())
    yield Figure("held-out bits per spike, mean", ours.mean(), at_least=max(theirs.mean(), best))
    yield Figure("share of the units that are predicted better", (ours > theirs).mean(), at_least=0.5)
    start = time.perf_counter()
    SpikeModel(**settings).fit(trains, trials=trials, **inputs)
    yield Figure("a fit with all its tests, seconds", own_seconds := time.perf_counter() - start)
    yield Figure("NeMoS's search, seconds", seconds)
    yield Figure("times faster", seconds / own_seconds, at_least=10)


def clicks(scratch, seed):
    given = tables(data("clicks"))
    events = given["events"]

    def features(bases, middles):
        def summed(times, basis, start, stop, weights=1.0):
            """At each bin, the basis at every event's lag. So no event is lost at a trial's edge."""
            times, total = times.to_numpy(), np.zeros((len(middles), basis.n_basis_funcs))
            table, weights = np.asarray(basis.evaluate_on_grid(1001)[1]), np.broadcast_to(weights, times.shape)
            for moment, weight in zip(times, weights, strict=True):
                own = slice(*np.searchsorted(middles, [moment + start, moment + stop]))
                total[own] += weight * table[((middles[own] - moment - start) / (stop - start) * 1000).astype(int)]
            return total

        moves, early, even = events.query("type == 'movement'"), bases.RaisedCosineLogEval(8), bases.BSplineEval(6)
        choices = np.where(moves["choice"] == moves["choice"].iloc[0], 1.0, -1.0)
        names = ("first_click", "left_click", "right_click")
        of_clicks = [summed(events["time"][events["type"] == name], early, 0, 1) for name in names]
        return np.hstack([*of_clicks, *(summed(moves["time"], even, -0.5, 0, weights) for weights in (1.0, choices))])

    yield from _compared(
        given, CLICKS, given["trials"].to_numpy(), 0.01, features, (1e-2, 1e-3, 1e-4, 1e-5, 1e-6), seed
    )


def maze(scratch, seed):
    """While the rat is on the maze. In its rests the tracker stands still, and sleep would pass for a place."""
    given = maze_tables()
    signals = given["signals"]
    starts = np.arange(np.ceil(signals["time"].min()), signals["time"].max() - 20, 20)
    trials = np.array(
        [(own, own + 20) for own in starts if np.ptp(signals["x"][signals["time"].between(own, own + 20)]) > 3]
    )
    given["spikes"] = (
        given["spikes"]
        .groupby("unit")
        .filter(lambda own: np.diff(np.searchsorted(np.sort(own["time"]), trials)).sum() >= FEWEST_SPIKES)
    )

    def features(bases, middles):
        x, y, speed = (np.interp(middles, signals["time"], signals[name]) for name in ("x", "y", "speed"))
        basis = bases.BSplineEval(12, label="x") * bases.BSplineEval(12, label="y") + bases.BSplineEval(
            8, label="speed"
        )
        return np.asarray(basis.compute_features(x, y, speed))

    yield from _compared(given, {"tuning": "x:y,speed"}, trials, 0.05, features, (1e-4, 1e-5, 1e-6), seed)
