import json
import os
import runpy
import subprocess
import sys
import time
import zipfile
from contextlib import ExitStack
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from sklearn.linear_model import RidgeCV

import respona
from benchmarks.measure import ON_DEVICE, Figure, command, data, timed, tool, yardstick
from respona.compute.devices import choose_device, choose_precision
from respona.compute.memory import keep_freed_memory
from respona.compute.waiting import SHORT_SPIN
from respona.images.data.scan import Scan
from respona.images.data.split import split_trials
from respona.images.fused.bridge import fast_operators
from respona.images.fused.sampling import weighted_sample
from respona.images.metrics.sums import correlation
from respona.images.models.trunks import Trunk, TrunkShape
from respona.images.pretrained.transfer import read_source
from respona.images.readers import read_scan
from respona.images.settings import ImageSettings
from respona.images.training.disk_cache import TrialStore
from respona.images.training.feed import Feed
from respona.images.training.member import Member, Route
from respona.images.training.preparation import prepare
from respona.images.training.published import LurzRecipe
from respona.settings import no_progress

BATCH, NEURONS, CPU = 64, 5335, torch.device("cpu")
LURZ_CORE, SENSORIUM = "lurz-checkpoints/lurz_model_core", "sensorium-checkpoints/sensorium_sota_model.pth"
YARDSTICK = Path(__file__).parent / "tools/yardstick.py"
ONE_ANIMAL = ("201017", "201018", "210325")
TRAINED_CORE = ["--readout", "gaussian"]  # which keeps wavelets from taking its place


def readout(scratch, seed):
    torch.manual_seed(seed)
    inputs = [
        torch.randn(shape, requires_grad=True) for shape in ((BATCH, 64, 22, 50), (BATCH, NEURONS, 2), (NEURONS, 64))
    ]
    maps, positions, weights = inputs
    # On a pixel's own row or column the gradient jumps, and rounding decides which side each operator takes.
    pixels = (positions.detach() + 1) * torch.tensor([49 / 2, 21 / 2])
    positions.data += 1e-3 * ((pixels - pixels.round()).abs() < 1e-4)
    plain = (F.grid_sample(maps, positions.clamp(-1, 1)[:, :, None], align_corners=True)[..., 0] * weights.T).sum(1)
    upstream = torch.randn_like(plain)
    with fast_operators():
        fused = weighted_sample(*inputs)
    results = [(out.detach(), *torch.autograd.grad(out, inputs, upstream)) for out in (fused, plain)]
    for name, ours, theirs in zip(
        ("values", "map gradient", "position gradient", "weight gradient"), *results, strict=True
    ):
        yield Figure(
            f"{name}: largest relative difference from grid_sample",
            float((ours - theirs).abs().max() / theirs.abs().max()),
            at_most=1e-5,
        )


@fast_operators()
def _step_seconds(seed, precision, readout="gaussian", frozen=False):
    """Unlike the yardsticks, this step includes the penalties and the optimiser."""
    keep_freed_memory()
    rng, settings, store = np.random.default_rng(seed), ImageSettings(recipe="lurz"), TrialStore(CPU)
    scan = Scan.from_arrays(rng.random((800, 36, 64)), rng.random((800, NEURONS)), cortex=rng.random((NEURONS, 2)))
    prepared = prepare(scan, split_trials(scan, seed), settings, LurzRecipe.core_shape, store)
    feed = Feed(prepared, LurzRecipe.new_core(LurzRecipe.core_shape).requires_grad_(not frozen), precision)
    if frozen:
        feed.freeze(store, no_progress)
    member, seconds = Member(LurzRecipe(settings, [feed], readout), Route(CPU, precision)), []
    for _ in range(15):
        rows, start = prepared.train[torch.randperm(len(prepared.train))[:BATCH]], time.perf_counter()
        member.step(0, rows, 0)
        seconds.append(time.perf_counter() - start)
    return np.median(seconds)


def step(scratch, seed):
    yield Figure("`step` yardstick, seconds", yardstick("step"))
    for precision, target in (("float32", 4), ("bfloat16", 7)):
        if precision not in ("float32", choose_precision("auto", CPU)):
            print(f"  {precision}: not measured, since this CPU has no instructions for it (target >= {target})")
            continue
        seconds = _step_seconds(seed, precision)
        yield Figure(f"{precision}: median step, seconds", seconds)
        yield Figure(f"{precision}: times faster than the yardstick", yardstick("step") / seconds, at_least=target)
        share = _step_seconds(seed, precision, "factorized") / yardstick("step")
        yield Figure(f"{precision}: factorized step, `step` yardsticks", share, at_most=0.4)
    seconds = _step_seconds(seed, "float32", frozen=True)
    yield Figure("frozen core: median step, seconds", seconds)
    yield Figure("frozen core: times faster than `frozen`", yardstick("frozen") / seconds, at_least=12)


def whole_fit(scratch, seed):
    """On the chosen device. Plain PyTorch is charged only for its steps: no optimiser, validation or preparation."""
    device = choose_device(ON_DEVICE[1])
    epochs, rng, plain = 2 if device == CPU else 40, np.random.default_rng(seed), runpy.run_path(YARDSTICK)

    def finished(work):
        return lambda: (work(), torch.zeros(1, device=device).item())  # a GPU returns before it is done

    plain["step"].__globals__["fastest"] = lambda work, repeats: plain["fastest"](finished(work), repeats)
    with device:
        step_seconds = plain["step"]()
    arrays = rng.random((5000, 36, 64), np.float32), rng.random((5000, NEURONS), np.float32)
    model, start = respona.images.ImageModel(recipe="lurz", epochs=epochs, device=ON_DEVICE[1]), time.perf_counter()
    result = model.fit(*arrays).result_
    seconds, steps = time.perf_counter() - start, len(result.history) * result.scans[0].trials["train"] / BATCH
    yield Figure(f"{len(result.history)} epochs of --recipe lurz on {device}, seconds", seconds)
    yield Figure("times faster than as many plain steps there", steps * step_seconds / seconds, at_least=5)


def fit(scans, run, *options):
    seconds, megabytes = command("images", "fit", *scans, "--out", run, *ON_DEVICE, "--overwrite", *options)
    return json.loads((run / "run.json").read_text())["scores"]["correlation"], seconds, megabytes


def write_twin(folder, neurons, images, seed):
    """Returns the true rates' test correlation."""
    tool("twin_scan", data(SENSORIUM), folder, "--neurons", neurons, "--train", images, "--seed", seed)
    scan = read_scan(folder)
    test = scan.tiers == "test"
    return np.nanmean(correlation(np.load(f"{folder}.truth.npy")[test], scan.responses[test]))


def twin(scratch, seed):
    ceiling = write_twin(scratch / "twin", 1000, 1000, seed)
    for name, options, share, yardsticks in (
        ("default", [], 0.8, 70),
        ("frozen Lurz core", ["--core", data(LURZ_CORE)], 0.775, 14),
        ("8 epochs", ["--epochs", 8], 0.74, 28),
        ("8 epochs, float32", ["--epochs", 8, "--precision", "float32"], 0.74, 28),
    ):
        score, seconds, megabytes = fit([scratch / "twin"], scratch / "run", *options)
        yield Figure(f"{name}: test correlation", score)
        yield Figure(f"{name}: share of the true rates' correlation", score / ceiling, at_least=share)
        yield timed(f"{name}: whole command", (seconds, megabytes), "step", yardsticks, megabytes=1500)


def twin_seeds(scratch, seed):
    """The recipe was developed on seeds 0 and 1."""
    ceilings = {
        scratch / f"twin-{own}": write_twin(scratch / f"twin-{own}", 1000, 1000, seed + own) for own in (2, 3, 4)
    }
    for name, options, share, yardsticks in (
        ("default", [], 0.82, 45),
        ("frozen Lurz core", ["--core", data(LURZ_CORE)], 0.78, 8),
    ):
        scores, *costs = np.transpose([fit([scan], scratch / "run", *options) for scan in ceilings])
        yield Figure(f"{name}: mean share of three seeds", np.mean(scores / list(ceilings.values())), at_least=share)
        yield timed(f"{name}: whole command", np.mean(costs, axis=1), "step", yardsticks)


def v4_scans(folder):
    """Each session as an .npz, with repeats averaged as they are in the others."""
    for session in ONE_ANIMAL:
        with zipfile.ZipFile(data(f"v4/images_{session}.zip")) as files:
            names = sorted(name for name in files.namelist() if name.endswith(".jpg"))
            images = np.stack([Image.open(files.open(name)).convert("RGB") for name in names])
        responses = np.nanmean(np.atleast_3d(np.load(data(f"v4/responses_{session}.npy"))), axis=2)
        np.savez(folder / f"{session}.npz", images=images, responses=responses.T)
    return [data("v4/190923.npz"), *(folder / f"{session}.npz" for session in ONE_ANIMAL)]


@torch.no_grad()
def _ridge(path):
    """The peer: conv4_1 at 112 pixels, pooled to 4 x 4, fitted to the training and validation trials."""
    scan, trunk = read_scan(path), Trunk(TrunkShape(kind="vgg16", layer="conv4_1", size=112))
    weights = read_source(ImageSettings(core="vgg16")).cores[0].published.state_dict()
    trunk.published.load_state_dict(weights, strict=False)
    mean, sd = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
    images = (torch.tensor(scan.images) / 255 - mean) / sd
    features = torch.cat([F.adaptive_avg_pool2d(trunk(batch), 4).flatten(1) for batch in images.split(32)]).numpy()
    features, split = (features - features.mean(0)) / (features.std(0) + 1e-6), split_trials(scan, 0)
    fitted = np.r_[split.train, split.validation]
    ridge = RidgeCV(np.logspace(2, 7, 21), alpha_per_target=True).fit(features[fitted], scan.responses[fitted])
    return np.nanmean(correlation(ridge.predict(features[split.test]), scan.responses[split.test]))


def v4(scratch, seed):
    gains = []
    for path in v4_scans(scratch):
        (score, seconds, megabytes), ridge = fit([path], scratch / "run", "--core", "vgg16"), _ridge(path)
        yield Figure(f"{path.stem}, vgg16: test correlation", score, at_least=0.61 if path.stem == "190923" else None)
        yield Figure(f"{path.stem}, vgg16: ridge regression's", ridge)
        yield timed(f"{path.stem}, vgg16: whole command", (seconds, megabytes), "step")
        loaded = respona.images.evaluate(scratch / "run", path)["correlation"]
        yield Figure(f"{path.stem}, vgg16: change once the run is loaded", abs(loaded - score), at_most=1e-4)
        gains.append(score - ridge)
    yield Figure("mean gain over ridge regression", np.mean(gains), at_least=0.02)


def v4_means(scratch, seed):
    paths = v4_scans(scratch)
    for name, options, target in (
        ("default", [], 0.48),
        ("--core wavelets", ["--core", "wavelets"], 0.48),
        ("a trained core", TRAINED_CORE, None),
        ("resnet18", ["--core", "resnet18"], 0.63),
        ("resnet18, float32", ["--core", "resnet18", "--precision", "float32"], None),
        ("vgg16, float32", ["--core", "vgg16", "--precision", "float32"], None),
    ):
        scores, *costs = np.transpose([fit([path], scratch / "run", "--seed", seed, *options) for path in paths])
        for path, score in zip(paths, scores, strict=True):
            yield Figure(f"{path.stem}, {name}: test correlation", score)
        yield Figure(f"{name}: mean of the sessions", scores.mean(), at_least=target)
        yield timed(f"{name}: mean session", np.mean(costs, axis=1), "step")


def busy(scratch, seed):
    """One member, so that both cores work on each step."""
    respona.images.simulate(200, 1000, (36, 64), seed, out=scratch / "mouse")

    def seconds():
        return fit([scratch / "mouse/scan-1.npz"], scratch / "run", "--ensemble", 1, "--epochs", 8, "--no-report")[1]

    seconds()  # fills Numba's cache
    yield Figure("alone, seconds", alone := seconds())
    with patch.dict(os.environ, GOMP_SPINCOUNT=SHORT_SPIN):
        yield Figure("alone with the short spin of a busy machine: times as long", seconds() / alone)
    with ExitStack() as others:
        for count in (1, 2, 3):
            others.callback(others.enter_context(subprocess.Popen([sys.executable, "-c", "while True: pass"])).kill)
            yield Figure(f"beside {count} busy: times as long", seconds() / alone, at_most=1.1 * (count + 1))


def joint(scratch, seed):
    paths = v4_scans(scratch)[1:]
    for path in paths:
        yield Figure(
            f"{path.stem} alone: test correlation", fit([path], scratch / "run", "--seed", seed, *TRAINED_CORE)[0]
        )
    fit(paths, scratch / "run", "--seed", seed, *TRAINED_CORE)
    for scan in json.loads((scratch / "run/run.json").read_text())["scans"]:
        yield Figure(f"{scan['name']} joint: test correlation", scan["scores"]["correlation"])


def sharing(scratch, seed):
    respona.images.simulate(200, 500, seed=seed, scans=4, count=0.5, out=scratch / "mouse")
    scans = sorted((scratch / "mouse").glob("*.npz"))
    shared, apart = (fit(scans, scratch / "run", "--feature-sharing", choice)[0] for choice in ("on", "off"))
    yield Figure("without feature sharing: test correlation", apart)
    yield Figure("with it", shared, at_least=apart)


def many_scans(scratch, seed):
    rng = np.random.default_rng(seed)
    for scan in range(13):
        images, responses = rng.integers(256, size=(6000, 36, 64), dtype=np.uint8), rng.random((6000, 8000), np.float32)
        np.savez(scratch / f"{scan}.npz", images=images, responses=responses, cortex=rng.random((8000, 2)))
    _, *cost = fit(sorted(scratch.glob("*.npz")), scratch / "run", "--epochs", 1, "--no-report")
    yield timed("13 scans of 8,000 neurons and 6,000 trials, one epoch", cost, "step", megabytes=4000)
