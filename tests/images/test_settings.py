"""Every setting changes the result, where it applies. None is let off by being refused."""

import json
import pickle
from functools import partial

import pytest
import torch

import respona
from respona.compute import devices
from respona.images import ClusterSettings, ImageModel, ImageSettings, MeiSettings, MouseSettings, TuneSettings
from respona.images.experiments import search
from respona.images.models.network import Network
from tests.images.helpers import PublishedModel

TRUNK = {"core": "vgg16", "layer": "conv1_1", "size": 16}
# Each setting's other value, and the settings that it needs beside it.
CHANGES = {
    ImageSettings: {
        "seed": (1, {}), "recipe": ("sensorium", {}), "core": ("checkpoint", {}),
        "fine_tune": (True, {"core": "checkpoint"}), "linear": (True, {"core": "checkpoint"}),
        "layer": ("conv1_2", TRUNK), "size": (24, TRUNK), "readout": ("factorized", {}), "cortex_map": ("mlp", {}),
        "feature_sharing": ("off", {}), "behavior": ("off", {}), "loss": ("gaussian", {}),
        "penalty": (100, {"recipe": "lurz"}), "ensemble": (2, {}), "epochs": (3, {}), "resize": ((12, 12), {}),
        "shrink": (2, {}), "precision": ("bfloat16", {}), "device": ("cpu:0", {}),
    },
    MeiSettings: {
        "seed": (1, {}), "top": (2, {}), "neurons": ("3", {"top": None, "neurons": "2"}), "norm": (2, {}),
        "blur": (1, {}), "starts": (2, {}), "controls": (True, {}), "degrees": (90, {}), "device": ("cpu:0", {}),
        "method": ("plain", {}), "jitter": (2, {}), "diverse": (1, {}), "aperture": (9, {}), "gamma": (2, {}),
        "centre": ((8, 8), {"aperture": 9}), "screen": ((40, 50), {}), "zoom": (1, {"screen": (40, 50)}),
    },
    TuneSettings: {
        "top": (2, {}), "neurons": ("3", {"top": None, "neurons": "2"}), "degrees": (90, {}), "contrast": (0.1, {}),
        "device": ("cpu:0", {}),
    },
    ClusterSettings: {"seed": (1, {}), "clusters": (3, {}), "device": ("cpu:0", {})},
    MouseSettings: {
        "seed": (1, {}), "neurons": (5, {}), "images": (20, {}), "size": ((9, 9), {}), "scans": (2, {}),
        "matched": (0.5, {"scans": 2}), "count": (1, {}), "behavior": (True, {}), "noise": ("gaussian", {}),
    },
}  # fmt: skip


@pytest.fixture
def outcomes(tmp_path, image_run, vgg_file, monkeypatch):
    """For each kind of settings, what gives a result that they can change. cpu:0 stands in for a GPU."""
    monkeypatch.setattr(devices, "_listed", lambda: ["cpu:0"])
    monkeypatch.setitem(search.SCHEDULES, "robust", search.Schedule(1, ((1, 1, 0.4),), (2, 0.3)))
    monkeypatch.setitem(search.SCHEDULES, "plain", search.SCHEDULES["robust"])
    mouse = respona.images.simulate(4, 40, (17, 19), scans=2, behavior=True)
    scans = {name: scan.arrays for name, scan in mouse.scans.items()}
    torch.manual_seed(0)
    (published := PublishedModel())(torch.randn(20, 1, 17, 19))
    torch.save(published.state_dict(), tmp_path / "model.pth")

    def fit(core=None, **settings):
        usual = {"epochs": 2, "ensemble": 1, "precision": "float32", "device": "cpu"}
        core = {"checkpoint": tmp_path / "model.pth", "vgg16": vgg_file}.get(core)
        result = ImageModel(**usual | settings, core=core).fit_scans(scans).result_
        return result.neurons.to_csv(), result.training.device

    def experiment(command, usual, **settings):
        moved_to, out = [], tmp_path / "out"
        monkeypatch.setattr(Network, "to", lambda network, device: moved_to.append(device) or network)
        command(image_run[1], out=out, overwrite=True, report=False, **usual | {"device": "cpu"} | settings)
        return json.loads((out / "run.json").read_text())["sha256"], moved_to

    def simulate(**settings):
        return pickle.dumps(respona.images.simulate(**{"neurons": 2, "images": 16} | settings).scans)

    return {
        ImageSettings: fit,
        MeiSettings: partial(experiment, respona.images.mei, {"top": 1, "starts": 1}),
        TuneSettings: partial(experiment, respona.images.tune, {"top": 1}),
        ClusterSettings: partial(experiment, respona.images.cluster, {"clusters": 2}),
        MouseSettings: simulate,
    }


@pytest.mark.parametrize("schema", CHANGES, ids=lambda schema: schema.__name__)
def test_no_setting_is_silently_ignored(outcomes, schema):
    outcome = outcomes[schema]
    assert CHANGES[schema].keys() == schema.model_fields.keys()
    usual = outcome()
    assert outcome() == usual
    for name, (value, needs) in CHANGES[schema].items():
        assert outcome(**needs | {name: value}) != (outcome(**needs) if needs else usual), name
