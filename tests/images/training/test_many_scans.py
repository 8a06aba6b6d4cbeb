"""Several scans on one core, matched cells, scans on disk, and fits that are cut off."""

import json
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest
import torch

import respona
from respona import UserError
from respona.images import ImageModel, simulate
from respona.images.training import disk_cache
from respona.images.training.heads import tunings


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mouse")
    np.savez(folder / "a.npz", **simulate(8, 64, (17, 19), seed=1, behavior=True).arrays)
    np.savez(folder / "b.npz", **simulate(5, 100, (20, 28), seed=2, noise="gaussian").arrays)
    return [folder / "a.npz", folder / "b.npz"]


def fit(files, out, **settings):
    return respona.images.fit(
        files, out=out, **{"epochs": 3, "ensemble": 2, "device": "cpu", "report": False} | settings
    )


def assert_same_run(first, second):
    assert (first / "model.safetensors").read_bytes() == (second / "model.safetensors").read_bytes()
    pd.testing.assert_frame_equal(
        *(pd.read_csv(run / "history.csv").drop(columns="seconds") for run in (first, second))
    )


def test_scans_of_any_size_share_a_core_and_keep_their_names(files, tmp_path):
    result = fit(files, run := tmp_path / "run", report=True)
    loaded = respona.load(run)
    assert list(loaded.neurons["scan"]) == ["a"] * 8 + ["b"] * 5
    assert loaded.module("a").cores[1] is loaded.module("b").cores[1]
    for file, stored in zip(files, json.loads((run / "run.json").read_text())["scans"], strict=True):
        assert respona.images.evaluate(run, file, scan=file.stem, device="cpu") == pytest.approx(stored["scores"])
    assert loaded.scores == result.scores
    with pytest.raises(UserError, match="Name one with --scan"):
        respona.images.predict(run, files[0])
    with pytest.raises(UserError, match="one name"):
        fit([files[0]] * 2, tmp_path / "twice")


@pytest.mark.parametrize("frozen", [False, True])
def test_scans_on_disk_give_the_same_fit(files, image_run, tmp_path, monkeypatch, frozen):
    core = image_run[0] if frozen else None
    fit(files, tmp_path / "memory", core=core)
    monkeypatch.setattr(disk_cache, "MEMORY_BYTES", 0)
    fit(files, tmp_path / "disk", core=core)
    assert_same_run(tmp_path / "memory", tmp_path / "disk")


def test_no_scan_trains_on_what_another_tests(small):
    tiers = small["tiers"].copy()
    tiers[moved := np.flatnonzero(tiers == "train")[:9]] = "test"
    model = ImageModel(epochs=1, ensemble=1).fit_scans({"a": small, "b": small | {"tiers": tiers}})
    assert [(entry["scan"], entry["which"]) for entry in model.result_.dropped] == [("a", moved.tolist())]


def test_cells_are_matched_by_name():
    found = tunings([np.array(names) for names in (["1", "", "2", "2"], ["9"], ["", "2", "3"])], 4)
    assert [rows.tolist() for _, rows in found] == [[0, 1, 2, 2], [0], [3, 2, 4]]
    assert found[0][0] is found[2][0] is not found[1][0]


def test_matched_cells_share_weights_and_gain_from_it(image_run):
    scans = {name: own.arrays for name, own in simulate(30, 60, (18, 22), seed=5, scans=4, count=0.5).scans.items()}
    shared, apart = (
        ImageModel(core=image_run[0], epochs=20, feature_sharing=choice, device="cpu").fit_scans(scans).result_
        for choice in ("on", "off")
    )
    assert shared.scores["correlation"] > apart.scores["correlation"] + 0.02
    weights = [shared.module(name).readouts[0].weights for name in scans]
    torch.testing.assert_close(torch.cosine_similarity(weights[0], weights[3]), torch.ones(30))


class Stop(Exception):
    pass


def stop_after(epochs):
    def progress(task, done, total):
        if task == "Training epochs" and done == epochs:
            raise Stop

    return progress


@pytest.mark.parametrize("settings", [{}, {"recipe": "sensorium"}, {"readout": "factorized", "core": True}], ids=str)
def test_a_stopped_fit_resumes_to_the_same_result(files, image_run, tmp_path, settings):
    settings, epochs = settings | {"core": image_run[0] if "core" in settings else None}, []
    fit(files, tmp_path / "whole", **settings)
    with pytest.raises(Stop):
        fit(files, tmp_path / "run", progress=stop_after(2), **settings)
    assert not (tmp_path / "run").exists()
    fit(files, tmp_path / "run", progress=lambda task, done, _: epochs.append((task, done)), **settings)
    assert [done for task, done in epochs if task == "Training epochs"] == [2, 3]
    assert_same_run(tmp_path / "whole", tmp_path / "run")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["run", "whole"]


def test_other_settings_or_inputs_start_anew(files, tmp_path):
    changed = dict(np.load(files[0]))
    np.savez(other := tmp_path / "a.npz", **changed | {"responses": changed["responses"][:, ::-1]})
    fit(files[0], tmp_path / "whole")
    for scan, seed in ((other, 0), (files[0], 1)):
        with pytest.raises(Stop):
            fit(scan, tmp_path / "run", progress=stop_after(2), seed=seed)
    fit(files[0], tmp_path / "run")
    assert_same_run(tmp_path / "whole", tmp_path / "run")


def test_a_killed_command_resumes(files, tmp_path):
    options = ["--epochs", "40", "--ensemble", "1", "--device", "cpu", "--out", tmp_path / "run"]
    with subprocess.Popen([sys.executable, "-m", "respona", "images", "fit", files[0], *options]) as process:
        while process.poll() is None and not list(tmp_path.glob("run.partial/checkpoint-*")):
            time.sleep(0.01)
        process.kill()
    assert not (tmp_path / "run").exists()
    for name in ("run", "whole"):
        fit(files[0], tmp_path / name, epochs=40, ensemble=1)
    assert_same_run(tmp_path / "whole", tmp_path / "run")


def test_an_image_that_any_scan_trained_on_is_never_scored():
    scans = {name: own.arrays for name, own in simulate(4, 40, (12, 12), scans=2).scans.items()}
    model, other = ImageModel(epochs=1, ensemble=1).fit_scans(scans), scans["scan-2"]
    with pytest.raises(UserError, match="nothing to score"):
        model.evaluate(*(other[name][other["tiers"] != "test"] for name in ("images", "responses")), scan="scan-1")
