import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

import respona
from benchmarks.images import LURZ_CORE, ONE_ANIMAL, SENSORIUM, TRAINED_CORE, fit, write_twin
from benchmarks.measure import ON_DEVICE, Figure, command, data, timed
from respona.images.metrics.sums import correlation
from respona.images.readers import read_scan

PEER = {0: 4.654, 500: 6.706, 1000: 5.036, 2000: 5.026, 3000: 4.845, 4000: 3.947, 5000: 3.365, 7000: 5.733}


def _mei(runs, out, *options):
    return command("images", "mei", *runs, "--out", out, "--overwrite", *ON_DEVICE, *options)


def published(scratch, seed):
    run, out = scratch / "run", scratch / "meis"
    respona.images.import_checkpoint(data(SENSORIUM), out=run)
    _mei([run], out, "--neurons", ",".join(map(str, PEER)), "--norm", 10, "--seed", seed)
    reached = respona.images.predict(run, out / "meis.npy")[:, list(PEER)].diagonal() / list(PEER.values())
    yield Figure("eight neurons: least share of the peer's activation", reached.min(), at_least=0.99)
    yield Figure("eight neurons: mean share", reached.mean())
    options = ["--neurons", ",".join(map(str, range(3, 7776, 122))), "--norm", 10, "--no-report"]
    yield timed("64 neurons", _mei([run], out, *options), "mei", 8.6)
    usual = pd.read_csv(out / "meis.csv")["activation"]
    yield timed("64 neurons, --starts 1", _mei([run], out, *options, "--starts", 1), "mei")
    shares = pd.read_csv(out / "meis.csv")["activation"] / usual
    yield Figure("--starts 1: median share of the activation", shares.median())
    yield Figure("--starts 1: least share", shares.min())


def speed(scratch, seed):
    fit([data("v4/images_210325.zip")], run := scratch / "run", "--core", "resnet18", "--seed", seed)
    yield timed("8 MEIs of a resnet18 run", _mei([run], scratch / "meis", "--top", 8), "mei", 3)
    yield timed("the same with --controls", _mei([run], scratch / "meis", "--top", 8, "--controls"), "mei")
    respona.images.import_checkpoint(data(SENSORIUM), out=run, overwrite=True, report=False)
    for name, yardsticks in (("tune", 15), ("cluster", None)):
        cost = command("images", name, run, "--out", scratch / name, *ON_DEVICE)
        yield timed(f"{name}, the 7,776 neurons of the Sensorium model", cost, "mei", yardsticks)


def v4(scratch, seed):
    """The method was developed on fits of seed 0."""
    rows = []
    for path in [data("v4/190923.npz"), *(data(f"v4/images_{session}.zip") for session in ONE_ANIMAL)]:
        scan = read_scan(path)
        fit([path], scratch / "judge", *TRAINED_CORE, "--seed", seed, "--no-report")
        judge = respona.load(scratch / "judge")
        natural = judge.predict(scan.images[np.unique(scan.fingerprints, return_index=True)[1]])
        for core in ("resnet18", "vgg16"):
            fit([path], scratch / "run", "--core", core, "--seed", seed, "--no-report")
            found = respona.images.mei(run := respona.load(scratch / "run"), top=8, seed=seed, device=ON_DEVICE[1])
            meis, own = found.meis, (np.arange(8), found.table["neuron"].to_numpy())
            moved = [run.predict(np.roll(meis, shift, axis))[own] for shift in (1, -1) for axis in (2, 3)]
            percentile = 100 * np.median((natural[:, own[1]] < judge.predict(meis)[own]).mean(axis=0))
            kept, fragile = np.mean(moved, axis=0) / run.predict(meis)[own], (found.table["status"] != "ok").sum()
            rows.append((core, percentile, np.median(kept), kept.min(), found.table["over_recorded"].median(), fragile))
            yield Figure(f"{path.stem}, {core}: median percentile for the judge", percentile)
            if not np.ptp(scan.images, axis=1).any():
                yield Figure(
                    f"{path.stem}, {core}: largest colour in grey stimuli", np.ptp(meis, axis=1).max(), at_most=0
                )
    table = pd.DataFrame(rows, columns=["core", "percentile", "kept", "least", "claim", "fragile"])
    for core, sessions in table.groupby("core"):
        yield Figure(f"{core}: mean of the sessions' median percentiles", sessions["percentile"].mean(), at_least=90)
        yield Figure(f"{core}: median share kept when moved by a pixel", sessions["kept"].mean(), at_least=0.9)
        yield Figure(f"{core}: least share kept", sessions["least"].min())
        yield Figure(f"{core}: median activation over the largest response", sessions["claim"].mean())
        yield Figure(f"{core}: fragile, of 32", sessions["fragile"].sum())


def _true_shares(mouse, meis):
    """Each cell's true drive by its image, over the most that any image of that norm gives."""
    contrasts = (meis - 128).reshape(len(meis), -1)
    pairs = np.stack([mouse.filters, mouse.quadratures], axis=1)[: len(meis)].reshape(len(meis), 2, -1)
    along = np.einsum("np,nfp->nf", contrasts / np.linalg.norm(contrasts, axis=1, keepdims=True), pairs)
    as_simple = (along[:, 0].clip(min=0) / np.linalg.norm(pairs[:, 0], axis=1)) ** 1.5
    as_complex = np.square(along).sum(axis=1) / np.linalg.eigvalsh(pairs @ pairs.mT)[:, -1]
    return np.where(mouse.simple[: len(meis)], as_simple, as_complex)


def _pixels_off(table, mouse):
    half_sides = (np.array(mouse.filters.shape[:0:-1]) - 1) / 2
    return np.median(np.linalg.norm((table[["x", "y"]] - mouse.positions) * half_sides, axis=1))


def simulated(scratch, seed):
    mouse, run = respona.images.simulate(seed=seed + 100, out=scratch / "mouse"), scratch / "run"
    fit([scratch / "mouse/scan-1.npz"], run)
    found, simple = respona.images.mei(run, neurons="0-63", diverse=3, seed=seed), mouse.simple[:64]
    likeness, shares = (
        correlation(*(own[:64].reshape(64, -1).T for own in (found.meis, mouse.filters))),
        _true_shares(mouse, found.meis),
    )
    yield Figure("simple cells: median correlation with the true filter", np.median(likeness[simple]), at_least=0.9)
    waves = (mouse.filters + 1j * mouse.quadratures)[:64]
    phases = np.einsum(
        "nkyx,nyx->nk", np.concatenate([found.meis, found.arrays["diverse"][:, :, 0]], axis=1) - 128, waves
    )
    other_phase = np.abs(np.angle(phases[:, 1:] / phases[:, :1], deg=True)).max(axis=1) > 60
    for name, cells, bound in (("simple", simple, {"at_most": 0.05}), ("complex", ~simple, {"at_least": 0.9})):
        yield Figure(f"{name} cells: median share of the true optimum", np.median(shares[cells]), at_least=0.9)
        yield Figure(f"{name} cells: least share", shares[cells].min())
        yield Figure(
            f"{name} cells: share with a diverse image over 60 degrees of phase away",
            other_phase[cells].mean(),
            **bound,
        )
        yield Figure(
            f"{name} cells: share said to have unlike images", (found.table["diverse_count"][cells] > 0).mean(), **bound
        )
    tuning = respona.images.tune(run).table
    errors = np.abs((tuning["orientation"] - mouse.orientations + 90) % 180 - 90)
    yield Figure("tune: median error of orientation, degrees", errors.median(), at_most=5)
    yield Figure(
        "tune: AUC of complex from simple", roc_auc_score(~mouse.simple, tuning["phase_invariance"]), at_least=0.95
    )
    counts = pd.crosstab(respona.images.cluster(run).neurons["cluster"], mouse.simple)
    yield Figure("cluster: share of cells among their own kind", counts.max(axis=1).sum() / len(mouse.simple))
    for name, options in (("from scratch", ["--readout", "factorized"]), ("on resnet18", ["--core", "resnet18"])):
        fit([scratch / "mouse/scan-1.npz"], run, *options)
        for file, table in (("neurons.csv", respona.load(run).neurons), ("tuning.csv", respona.images.tune(run).table)):
            yield Figure(f"factorized, {name}: median pixels off in {file}", _pixels_off(table, mouse), at_most=1)
        shares = _true_shares(mouse, respona.images.mei(run, neurons="0-31").meis)
        yield Figure(f"factorized, {name}: median share of the true optimum", np.median(shares))


def figure(scratch, seed):
    """Each model has a core of its own, as in the paper."""
    write_twin(scratch / "twin", 300, 500, seed + 100)
    fit([scratch / "twin"], scratch / "run", "--epochs", 6, "--ensemble", 5)
    yield timed("50 neurons, five default models", _mei([scratch / "run"], scratch / "meis", "--top", 50), "mei")
    fit([scratch / "twin"], scratch / "run", "--core", data(LURZ_CORE), "--fine-tune", "--epochs", 1, "--ensemble", 5)
    cost = _mei([scratch / "run"], scratch / "meis", "--top", 50)
    yield timed("50 neurons, five Lurz models", cost, "mei")


def _rapid_session(folder, rates, baseline, rng):
    """Images at 10 Hz, each of which changes the log rate for 300 ms. Returns the onsets, drives and spike trains."""
    drive, onsets = np.sqrt(rates / rates.mean(axis=0)), 5 + 0.1 * np.arange(len(rates))
    lags, ticks, trains = np.arange(300) / 1000, np.arange(round(1000 * onsets[-1]) + 5000), []
    for own in drive.T:
        kernel = (scaled := lags / rng.uniform(0.07, 0.11)) ** 2 * np.exp(2 - 2 * scaled) * (1 - (lags / 0.3) ** 4)
        pulses = np.bincount(np.round(onsets * 1000).astype(int), own, len(ticks))
        hertz = baseline * rng.uniform(0.6, 1.4) * np.exp(0.9 * np.convolve(pulses, kernel)[: len(ticks)])
        spikes = ticks.repeat(rng.poisson(hertz.clip(max=500) / 1000))
        trains.append(np.sort(spikes + rng.random(len(spikes))) / 1000)
    pd.DataFrame({"time": onsets, "image": range(len(onsets))}).to_csv(folder / "events.csv", index=False)
    spikes = pd.concat([pd.DataFrame({"unit": unit, "time": times}) for unit, times in enumerate(trains)])
    spikes.to_csv(folder / "spikes.csv", index=False)
    return onsets, drive, trains


def rapid(scratch, seed):
    for baseline in (5, 15):
        yield from _rapid(scratch, seed, baseline)


def _rapid(scratch, seed, baseline):
    mouse = respona.images.simulate(30, 3000, (16, 20), seed + 100)
    shown = mouse.arrays["tiers"] == "train"
    np.save(scratch / "images.npy", mouse.arrays["images"][shown])
    onsets, drive, trains = _rapid_session(scratch, mouse.rates[shown], baseline, np.random.default_rng(seed))
    files = {"events": scratch / "events.csv", "out": scratch / "run", "overwrite": True, "report": False}
    respona.spikes.fit(scratch / "spikes.csv", bin=0.02, window=(0, 0.32), **files)
    scan = respona.spikes.to_scan(scratch / "run", images=scratch / "images.npy").arrays

    def counts(window):
        return np.transpose([np.diff(np.searchsorted(own, onsets[:, None] + window))[:, 0] for own in trains])

    def score(responses):
        """Over three training seeds, which differ by as much as the two kinds of response may."""
        given, test = scan | {"responses": responses}, scan["tiers"] == "test"
        models = (respona.images.ImageModel(epochs=12, seed=own).fit(**given) for own in range(3))
        return np.nanmean([correlation(model.predict(scan["images"][test]), drive[test]) for model in models])

    # The window that follows the true drive best, which no lab could know.
    windows = [(start / 100, stop / 100) for start in range(0, 20, 2) for stop in range(start + 2, 32, 2)]
    counted = counts(max(windows, key=lambda window: correlation(counts(window), drive).mean()))
    name = f"{sum(map(len, trains)) / len(trains) / np.ptp(onsets):.0f} Hz: correlation with the true drive of"
    yield Figure(f"{name} the counts", correlation(counted, drive).mean())
    yield Figure(f"{name} the amplitudes", correlation(scan["responses"], drive).mean())
    yield Figure(f"{name} the counts' model", best := score(counted))
    yield Figure(f"{name} the amplitudes' model", score(scan["responses"]), at_least=best)
