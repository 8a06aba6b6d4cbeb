import numpy as np
import pandas as pd

import respona
from benchmarks.images import LURZ_CORE, fit, write_twin
from benchmarks.measure import ON_DEVICE, SHARED, Figure, command, timed
from respona.images.metrics.sums import correlation

PEER = {0: 4.654, 500: 6.706, 1000: 5.036, 2000: 5.026, 3000: 4.845, 4000: 3.947, 5000: 3.365, 7000: 5.733}


def _mei(runs, out, *options):
    return command("images", "mei", *runs, "--out", out, "--overwrite", *ON_DEVICE, *options)


def published(scratch, seed):
    run, out = scratch / "run", scratch / "meis"
    respona.images.import_checkpoint(SHARED / "data/sensorium-checkpoints/sensorium_sota_model.pth", out=run)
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

    mouse = respona.images.simulate(seed=seed + 100, out=scratch / "mouse")
    fit([scratch / "mouse/scan-1.npz"], run)
    simple = np.flatnonzero(mouse.simple)[:32]
    meis = respona.images.mei(run, neurons=simple).meis.reshape(len(simple), -1)
    likeness = correlation(meis.T, mouse.filters[simple].reshape(len(simple), -1).T)
    yield Figure("simple cells: median correlation with the true filter", np.median(likeness), at_least=0.9)


def figure(scratch, seed):
    """Each model has a core of its own, as in the paper."""
    write_twin(scratch / "twin", 300, 500, seed + 100)
    fit([scratch / "twin"], scratch / "run", "--epochs", 6, "--ensemble", 5)
    yield timed("50 neurons, five default models", _mei([scratch / "run"], scratch / "meis", "--top", 50), "mei")
    fit([scratch / "twin"], scratch / "run", "--core", LURZ_CORE, "--fine-tune", "--epochs", 1, "--ensemble", 5)
    cost = _mei([scratch / "run"], scratch / "meis", "--top", 50, "--starts", 1)
    yield timed("50 neurons, five Lurz models, --starts 1", cost, "mei")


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
