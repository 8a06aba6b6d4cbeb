"""What was written loads, and predicts as it did in memory."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import respona
from tests.images.helpers import PublishedModel

FORMAT_3 = Path(__file__).parents[2] / "workflows/format-3"
CORES = ("none", "vgg16", "checkpoint", "run")


def draw_scan(rng):
    def pick(*choices):
        return choices[rng.integers(len(choices))]

    size = rng.integers(16, 27, 2).tolist()
    options = {"behavior": pick(False, True), "noise": pick("poisson", "gaussian")}
    arrays = respona.images.simulate(pick(1, 3, 11), 24, size, int(rng.integers(1000)), **options).arrays
    kept = (arrays["image_ids"] < 36) | (arrays["image_ids"] > 170)
    arrays = {name: values if name == "cortex" else values[kept] for name, values in arrays.items()}
    arrays["images"] = pick(arrays["images"], np.stack([arrays["images"] / 255] * 3, axis=1))
    arrays["responses"][rng.random(arrays["responses"].shape) < pick(0, 0.1)] = np.nan
    return {name: values for name, values in arrays.items() if name != pick("", "cortex", "pupil_center")}


def draw_settings(rng, kind, files):
    def pick(*choices):
        return choices[rng.integers(len(choices))]

    settings = {
        "recipe": pick("default", "default", "lurz", "sensorium"),
        "readout": pick("auto", "gaussian", "factorized"),
        "ensemble": pick(1, 2, 3),
        "resize": pick(None, None, (20, 17)),
        "behavior": pick("on", "on", "off"),
        "core": files.get(kind),
        "fine_tune": kind != "none" and pick(False, False, True),
    }
    return settings | (pick({"layer": "conv1_1"}, {"size": 24}) | {"ensemble": pick(2, 3)} if kind == "vgg16" else {})


def assert_loads_as_it_was(scans, folder, **settings):
    paths = [folder / f"{number}.npz" for number in range(len(scans))]
    for path, arrays in zip(paths, scans, strict=True):
        np.savez(path, **arrays)
    result = respona.images.fit(paths, out=folder / "run", epochs=1, device="cpu", report=False, **settings)
    loaded = respona.load(folder / "run")
    for path, arrays in zip(paths, scans, strict=True):
        given = {name: arrays[name][:5] for name in ("images", "behavior", "pupil_center") if name in arrays}
        np.testing.assert_array_equal(*(fit.predict(**given, scan=path.stem) for fit in (loaded, result)))
    pd.testing.assert_frame_equal(loaded.neurons, result.neurons)
    for name in ("settings", "training", "dropped", "summary"):
        assert getattr(loaded, name) == getattr(result, name)
    return result


@pytest.mark.parametrize("seed", range(12))
def test_any_fit_loads_and_predicts_as_it_did_in_memory(seed, vgg_file, image_run, tmp_path):
    rng = np.random.default_rng(seed)
    torch.manual_seed(seed)
    (model := PublishedModel())(torch.randn(20, 1, 18, 22))
    torch.save(model.state_dict(), tmp_path / "model.pth")
    files = {"vgg16": vgg_file, "checkpoint": tmp_path / "model.pth", "run": image_run[0]}
    scans = [draw_scan(rng) for _ in range(rng.integers(1, 3))]
    assert_loads_as_it_was(scans, tmp_path, **draw_settings(rng, CORES[seed % len(CORES)], files))


def test_members_keep_masks_of_their_own_sizes(vgg_file, tmp_path):
    scan = draw_scan(np.random.default_rng(0))
    result = assert_loads_as_it_was([scan], tmp_path, core=vgg_file, layer="conv1_1", ensemble=2)
    assert len({readout.architecture.mask_cell for readout in result.module().readouts}) == 2


def test_a_run_of_format_3_opens_though_it_kept_only_the_first_members_mask_cell(tmp_path):
    run = shutil.copytree(FORMAT_3 / "images-on-vgg16", tmp_path / "run")
    result = respona.load(run)
    assert len({readout.architecture.mask_cell for readout in result.module().readouts}) == 2
    with np.load(FORMAT_3 / "images-on-vgg16.npz") as then:
        np.testing.assert_allclose(result.predict(then["images"]), then["predictions"], atol=1e-4)
    assert "VGG16" in respona.report(run).read_text("utf-8")
