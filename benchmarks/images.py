import json
import time

import numpy as np
import torch
import torch.nn.functional as F

from benchmarks.measure import SHARED, Figure, command, tool, yardstick
from respona.hardware import choose_precision
from respona.images.fused.sampling import weighted_sample
from respona.images.metrics import correlation
from respona.images.readers import read_scan
from respona.images.recipes.lurz import LurzRecipe
from respona.images.scan import Scan
from respona.images.split import split_trials
from respona.images.training import Trainer
from respona.images.training_data import TrainingData

BATCH, NEURONS, CPU = 64, 5335, torch.device("cpu")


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
    results = [(out.detach(), *torch.autograd.grad(out, inputs, upstream)) for out in (weighted_sample(*inputs), plain)]
    for name, ours, theirs in zip(
        ("values", "map gradient", "position gradient", "weight gradient"), *results, strict=True
    ):
        yield Figure(
            f"{name}: largest relative difference from grid_sample",
            float((ours - theirs).abs().max() / theirs.abs().max()),
            at_most=1e-5,
        )


def step(scratch, seed):
    """Unlike the yardstick, this step includes the penalties and the optimiser."""
    rng = np.random.default_rng(seed)
    scan = Scan.from_arrays(rng.random((200, 36, 64)), rng.random((200, NEURONS)), cortex=rng.random((NEURONS, 2)))
    data = TrainingData.prepare(scan, split_trials(scan, seed), None)
    yield Figure("`step` yardstick, seconds", yardstick("step"))
    for precision, target in (("float32", 4), ("bfloat16", 5)):
        if precision not in ("float32", choose_precision("auto", CPU)):
            print(f"  {precision}: not measured, since this CPU has no instructions for it (target >= {target})")
            continue
        trainer, seconds = Trainer(LurzRecipe(data, None), data, CPU, precision), []
        for _ in range(15):
            start = time.perf_counter()
            trainer.step(torch.arange(BATCH), 0)
            seconds.append(time.perf_counter() - start)
        yield Figure(f"{precision}: median step, seconds", np.median(seconds))
        yield Figure(
            f"{precision}: times faster than the yardstick", yardstick("step") / np.median(seconds), at_least=target
        )


def _fit(scan, run):
    seconds, megabytes = command("images", "fit", scan, "--out", run, "--device", "cpu")
    return json.loads((run / "run.json").read_text())["scores"]["correlation"], seconds, megabytes


def _fit_twin(folder, neurons, images, seed):
    tool("twin_scan", folder, "--neurons", neurons, "--train", images, "--seed", seed)
    scan = read_scan(folder)
    test = scan.tiers == "test"
    ceiling = np.nanmean(correlation(np.load(f"{folder}.truth.npy")[test], scan.responses[test]))
    return ceiling, *_fit(folder, folder.with_suffix(".run"))


def twin(scratch, seed):
    ceiling, score, seconds, megabytes = _fit_twin(scratch / "twin", 1000, 1000, seed)
    yield Figure("test correlation", score)
    yield Figure("share of the true rates' correlation", score / ceiling, at_least=0.77)
    yield Figure("whole command, seconds", seconds)
    yield Figure("whole command, `step` yardsticks", seconds / yardstick("step"), at_most=70)
    yield Figure("peak memory, MB", megabytes, at_most=1500)


def v4(scratch, seed):
    score, seconds, megabytes = _fit(SHARED / "data/v4/190923.npz", scratch / "run")
    yield Figure("test correlation", score, at_least=0.35)
    yield Figure("whole command, seconds", seconds)
    yield Figure("peak memory, MB", megabytes)


def sizes(scratch, seed):
    for neurons, images in ((100, 200), (5335, 4472)):
        folder, name = scratch / str(neurons), f"{neurons} neurons, {images} images"
        ceiling, score, seconds, megabytes = _fit_twin(folder, neurons, images, seed + 100)
        yield Figure(f"{name}: share of the true rates' correlation", score / ceiling)
        yield Figure(f"{name}: fit, seconds", seconds)
        yield Figure(f"{name}: fit, peak memory, MB", megabytes)
        seconds, megabytes = command("images", "predict", folder.with_suffix(".run"), folder, "--out", f"{folder}.npy")
        yield Figure(f"{name}: predict, seconds", seconds)
        yield Figure(f"{name}: predict, peak memory, MB", megabytes)
